"""Trained encoders in memory: whole ones, or the tops of a shared trunk."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tokenizers import Tokenizer

from wel_jax.annotations import Text
from wel_jax.config.groups import TRUNK, TextPlan
from wel_jax.errors import WelError
from wel_jax.members import forward
from wel_jax.members.parallel import stacked
from wel_jax.models.adapters import adapted
from wel_jax.models.encoder import Encoder, params_of_part, trunk_and_top
from wel_jax.models.heads import BUILT_IN, Crowd, Head
from wel_jax.models.layers import Batch, Compute, Params
from wel_jax.models.precision import compute_type
from wel_jax.models.saved_head import SavedHead
from wel_jax.models.text import tokenize, window_width
from wel_jax.questions import task_for
from wel_jax.runtime import sharding
from wel_jax.runtime.files import write_text
from wel_jax.storage import checkpoint
from wel_jax.storage.group_entry import GroupEntry, HeadEntry
from wel_jax.storage.group_folder import FROZEN, HEAD_PROGRAM, TOKENIZER, read_tokenizer


@dataclasses.dataclass(frozen=True, eq=False)
class EncoderGroup:
    """Trained members that have one architecture and one tokenizer, with their arrays on the host.

    Each member is a whole encoder, or only the top layers and the head over a trunk that all share,
    or adapters and a head on a frozen encoder that all share.
    """

    tokenizer: Tokenizer
    text: TextPlan
    encoder: Encoder
    members: Mapping[str, Params]
    trunk: Params | None
    """The parameters of the shared encoder, or None where each member has its own."""
    frozen: Params | None = None
    """Those of the pretrained encoder, where each member is only its adapters and its head."""
    head: Head | None = None
    """None for the crowd's linear head, which is part of the encoder."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """Return every member's logits for these texts, as [members, texts, classes]."""
        outputs = self.outputs(texts)
        if self.head is None:
            return outputs
        pairs = zip(self.members.values(), outputs)
        return np.stack(
            [self.head.crowd_logits(params["head"], vectors) for params, vectors in pairs]
        )

    def outputs(self, texts: Sequence[Text]) -> np.ndarray:
        """Return the [members, texts, ...] logits, or the vectors that their `head` takes."""
        corpus = tokenize(self.tokenizer, self.text, texts)
        mesh = sharding.mesh_for(members=1, local=True)
        if self.trunk is not None:
            return forward.logits(self._trunk_and_tops, corpus, mesh)
        if len(self.members) == 1:
            return forward.logits(self._lone_member, corpus, mesh)
        # Whole encoders are large, so each is on the device only while it runs.
        by_member = []
        for params in self.members.values():
            run_member = forward.bind(self.encoder, stacked([adapted(self.frozen, params)]), mesh)
            by_member.append(forward.logits(run_member, corpus, mesh))
            del run_member
        return np.concatenate(by_member)

    @property
    def whole_encoder(self) -> Params:
        """The parameters of the shared trunk, or else all those of the first member."""
        return self.trunk or adapted(self.frozen, next(iter(self.members.values())))

    @cached_property
    def _lone_member(self) -> forward.Forward:
        """The forward pass of the only member, whose arrays stay on the device."""
        mesh = sharding.mesh_for(members=1, local=True)
        return forward.bind(self.encoder, stacked([self.whole_encoder]), mesh)

    @cached_property
    def _trunk_and_tops(self) -> forward.Forward:
        """The forward pass that runs the shared lower layers once, and then every member's own."""
        assert self.trunk is not None
        mesh = sharding.mesh_for(members=1, local=True)
        # The trunk itself may be among the members. Its top is then cut from the whole.
        top_layers = min(_count_layers(params) for params in self.members.values())
        trunk, top = trunk_and_top(self.encoder, top_layers)
        top_params = [params_of_part(top, params) for params in self.members.values()]
        run_trunk = forward.bind(trunk, stacked([params_of_part(trunk, self.trunk)]), mesh)
        run_tops = forward.bind(top, stacked(top_params), mesh)

        def run_all(batch: Batch) -> jax.Array:
            """Return every member's [members, rows, slots, classes] logits for a batch."""
            states = run_trunk(batch)[0]
            return run_tops(batch._replace(inputs=states))

        return run_all

    def save(self, folder: Path) -> None:
        """Write the tokenizer and every checkpoint into a group's folder."""
        write_text(folder / TOKENIZER, self.tokenizer.to_str())
        if self.trunk is not None:
            checkpoint.save(folder / TRUNK, self.trunk, notes={})
        if self.frozen is not None:
            checkpoint.save(folder / FROZEN, self.frozen, notes={})
        if self.head and isinstance(self.head.module, SavedHead):
            (folder / HEAD_PROGRAM).write_bytes(self.head.module.program)
        for name, params in self.members.items():
            checkpoint.save(folder / name, params, notes={})

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields alone, since the cached forward passes cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def load(folder: Path, entry: GroupEntry, precision: str) -> EncoderGroup:
    """Read the encoders that an entry names from their group's folder, with any trunk.

    Args:
        folder: The group's folder.
        entry: What `ensemble.json` says of the group.
        precision: What to predict in: the name of a dtype, or `auto`.
    """
    if entry.encoder is None:
        raise WelError(f"the record of {folder} is damaged. {checkpoint.REMEDY}")
    saved = entry.encoder
    members = {name: checkpoint.load(folder / name) for name in entry.members}
    trunk = None
    if saved.shares_trunk:
        trunk = members.get(TRUNK) or checkpoint.load(folder / TRUNK)
    frozen = checkpoint.load(folder / FROZEN) if saved.has_adapters else None
    encoder = Encoder(
        saved.model.architecture,
        classes=saved.head.classes
        if saved.head
        else len(members[entry.members[0]]["head"]["bias"]),
        pooling=saved.pooling,
        compute=Compute(compute_type(precision)),
        window=window_width(saved.text),
        gives_vectors=saved.head is not None,
    )
    head = _load_head(folder, saved.head) if saved.head else None
    return EncoderGroup(read_tokenizer(folder), saved.text, encoder, members, trunk, frozen, head)


def _load_head(folder: Path, saved: HeadEntry) -> Head:
    """Return the head that an entry describes. A user's own is read from the group's folder."""
    module: Any
    if saved.name in BUILT_IN:
        module = BUILT_IN[saved.name](saved.classes, saved.annotators)
    else:
        module = SavedHead.read(folder / HEAD_PROGRAM, checkpoint.REMEDY)
    classes = [str(number) for number in range(saved.classes)]
    task = task_for(classes, multi_label=saved.multi_label)
    return Head(module, task, Crowd(tuple(saved.crowd), tuple(saved.weights)))


def _count_layers(params: Params) -> int:
    """Return how many transformer layers these parameters have."""
    return sum(name.startswith("layer_") for name in params)

"""Fine-tuned encoders: each member a whole one, or the top layers of a shared trunk."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tokenizers import Tokenizer

from wel_jax.annotations import Annotations, Text
from wel_jax.config.keys import GROUP_SECTIONS, as_json, flatten
from wel_jax.config.plan import GroupPlan, TextPlan
from wel_jax.errors import Fault, WelError, blaming, first_line
from wel_jax.members import forward, loop, optimisers
from wel_jax.members.inputs import for_whole_encoder, without_trunk
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Entry
from wel_jax.members.parallel import stacked
from wel_jax.members.saving import train_and_save
from wel_jax.members.trunk import (
    TRUNK,
    above_trunk,
    members_on,
    train_trunk,
    training_of_members,
    trunk_member,
)
from wel_jax.members.views import draw
from wel_jax.models.encoder import Encoder, own_params, trunk_and_top
from wel_jax.models.hub import load_pretrained, local_files
from wel_jax.models.language import resolve_encoder
from wel_jax.models.layers import Architecture, Compute, Params
from wel_jax.models.precision import compute_type
from wel_jax.models.text import tokenize
from wel_jax.runtime import checkpoint, devices, fingerprints, hosts
from wel_jax.runtime.files import read_json, write_text
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

_TOKENIZER, _ARCHITECTURE = "tokenizer.json", "architecture.json"
PINNED = "pretrained"
"""The key of a saved architecture that has the model's name and commit on the hub."""
# These change the memory or the speed of training, and its result only by rounding.
_NEUTRAL = ("members.count", "train.accumulate", "train.remat", "train.attention")
_OF_TOPS = ("members.layers", "members.epochs", "members.learning_rate", "members.weight_decay")


def settings(plan: GroupPlan, train: Annotations) -> dict[str, Any]:
    """The keys that saved members depend on. Functions and a folder's encoder go by content."""
    name, reason = resolve_encoder(plan.encoder.name, train.texts)
    log.info("Encoder: %s%s", name, reason and f", because {reason} (see encoder.name)")
    unused = _NEUTRAL + _OF_TOPS * (plan.members.trunk != "shared")
    unused += ("members.view", *_OF_TOPS) * (not plan.views)
    unused += ("train.also_weight",) * (not train.also)
    sections = flatten({key[:-1]: vars(getattr(plan, key[:-1])) for key in GROUP_SECTIONS})
    keys = {key: as_json(value) for key, value in sections if key not in unused}
    keys["encoder.name"] = name
    if (windows := keys.pop("text.windows")) > 1:  # Folders from before that key have this one.
        keys["text.max_length"] = f"{plan.text.max_length} in each of {windows} text.windows"
    if train.also and len(weights := plan.train.also_weight) not in (1, len(train.also)):
        raise WelError(
            f"train.also_weight has {len(weights)} numbers, for {len(train.also)} --also columns."
            " Give one for all, or one for each."
        )
    keys["train.loss"] = _loss_fingerprint(plan.train.loss, len(train.questions[0].classes))
    keys["train.optimiser"] = optimisers.fingerprint(plan.train, plan.chosen - {*unused})
    keys |= weight_settings(plan.train, train)
    if plan.views and callable(plan.members.view):
        keys["members.view"] = "your own"
    for view, count in plan.views:
        for m, one in enumerate(draw(view, train, count, plan.seed) if callable(view) else ()):
            keys[f"members.view.result.{m}"] = fingerprints.of_arrays(one.items, one.labels)
    if files := local_files(name):
        keys["encoder.name.checksum"] = fingerprints.of_files(files)
    return keys


def _loss_fingerprint(loss: Callable[..., jax.Array], classes: int) -> dict[str, Any]:
    wanted = "It must map [items, classes] logits and labels to [items] losses."
    rng = np.random.default_rng(0)
    sample = np.array([rng.normal(0, 2, (7, classes)), rng.dirichlet([1] * classes, 7)], "f4")

    def with_gradient(logits: jax.Array, labels: jax.Array) -> jax.Array:
        losses, pull = jax.vjp(lambda x: loss(x, labels), logits)
        return jnp.concatenate([losses, pull(jnp.ones_like(losses))[0].ravel()])

    with blaming("train.loss", loss, wanted):
        if (shape := jax.eval_shape(loss, *sample).shape) != (7,):
            raise Fault(f"returns shape {shape} for 7 items")
        where = "as a loss or a gradient, on ordinary logits"
        found = fingerprints.of_function(loss, with_gradient, *sample, finite=where)
        certain = np.eye(classes, dtype=np.float32)[np.arange(7) % classes]
        if not np.isfinite(jax.jit(with_gradient)(sample[0], certain)).all():
            raise Fault("gives NaN or infinity as a loss or a gradient, where a label's share is 0")
    return found


def prepare(
    plan: GroupPlan, train: Annotations, dev: Annotations, folder: Path | None
) -> Callable[[Workdir], Entry]:
    """Draw the views and load the encoder, unless `folder` lacks nothing."""
    how, shared = training_of_members(plan), plan.members.trunk == "shared"
    members = [x for pair in plan.views for x in members_on(*pair, plan.seed, how, train)]
    names = [member.view.name for member in members] or [TRUNK]
    entry: dict[str, Any] = {"kind": plan.members.trunk if members else "independent"}
    entry["members"] = names
    rules = {key: value for key, value in vars(plan.text).items() if (key, value) != ("windows", 1)}
    entry |= {"rules": rules, "pooling": plan.encoder.pooling}
    missing, architecture = hosts.on_leader(_on_disk, folder, names, shared)
    if architecture and not missing:
        log.info("Using the %s in %s.", f"{len(names)} members" if members else TRUNK, folder)
        return lambda workdir: {**entry, "architecture": architecture}
    # Members that are added later start from the revision that the first ones did.
    name = (architecture or {}).get(PINNED) or resolve_encoder(plan.encoder.name, train.texts)[0]
    pretrained = load_pretrained(name)
    tokenizer = pretrained.tokenizer.to_str()
    architecture = {**vars(pretrained.architecture), PINNED: pretrained.pinned}
    whole = for_whole_encoder(pretrained, plan, train, dev)
    loop.training_encoder(whole, plan.train, 1)  # Refuses an attention kernel that cannot run.
    if shared:
        loop.rehearse(whole, [trunk_member(plan, train)], plan.train)
    if members:
        loop.rehearse(without_trunk(whole, plan.members.layers) if shared else whole, members, how)

    def run(workdir: Workdir) -> Entry:
        hosts.on_leader(workdir.write_text, _TOKENIZER, tokenizer)
        hosts.on_leader(workdir.write_json, _ARCHITECTURE, architecture)
        hosts.on_leader(workdir.remove, missing)
        if shared:
            train_trunk(workdir, plan, whole, train)
        if members:
            inputs = above_trunk(workdir, plan, whole) if shared else whole
            train_and_save(workdir, inputs, members, how)
        return {**entry, "architecture": architecture}

    return run


def _on_disk(folder: Path | None, names: list[str], shared: bool) -> tuple[list[str], Any]:
    """The members that are missing or damaged, and the architecture if all else is sound."""
    if folder is None or (shared and not checkpoint.is_sound(folder / TRUNK)):
        return names, None
    missing = [name for name in names if not checkpoint.is_sound(folder / name)]
    try:
        _read_tokenizer(folder)
        sizes = read_json(folder / _ARCHITECTURE)
        return missing, sizes if {"layers", "heads", "epsilon"} <= set(sizes) else None
    except (WelError, TypeError):
        return missing, None


@dataclasses.dataclass(frozen=True, eq=False)
class EncoderGroup:
    """Members of one encoder, with their arrays on the host."""

    tokenizer: Tokenizer
    text: TextPlan
    encoder: Encoder
    members: Mapping[str, Params]
    trunk: Params | None
    """The encoder that the members are tops of, or None where each is a whole one."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[members, texts, classes]"""
        corpus, mesh = tokenize(self.tokenizer, self.text, texts), devices.mesh_for(1, local=True)
        if self.trunk is not None:
            return forward.logits(self._trunk_and_tops, corpus, mesh)
        if len(self.members) == 1:
            return forward.logits(self._alone, corpus, mesh)
        # Whole encoders are large, so each is on the device only while it runs.
        each = (forward.bind(self.encoder, stacked([x]), mesh) for x in self.members.values())
        return np.concatenate([forward.logits(one, corpus, mesh) for one in each])

    @cached_property
    def _alone(self) -> forward.Forward:
        mesh = devices.mesh_for(1, local=True)
        return forward.bind(self.encoder, stacked([*self.members.values()]), mesh)

    @cached_property
    def _trunk_and_tops(self) -> forward.Forward:
        tops, mesh = list(self.members.values()), devices.mesh_for(1, local=True)
        # The trunk's own top may run among them, cut from the whole.
        layers = min(sum(name.startswith("layer_") for name in own) for own in tops)
        trunk, top = trunk_and_top(self.encoder, layers)
        tops = [own_params(top, own) for own in tops]
        below = forward.bind(trunk, stacked([own_params(trunk, self.trunk or {})]), mesh)
        above = forward.bind(top, stacked(tops), mesh)
        return lambda batch: above(batch._replace(inputs=below(batch)[0]))

    def save(self, folder: Path) -> None:
        """Write the tokenizer and the checkpoints."""
        write_text(folder / _TOKENIZER, self.tokenizer.to_str())
        for name, params in {TRUNK: self.trunk, **self.members}.items():
            if params is not None:
                checkpoint.save(folder / name, params, {})

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def load(folder: Path, entry: Entry, precision: str) -> EncoderGroup:
    """Read the members that the entry names, and their trunk."""
    members = {name: checkpoint.load(folder / name) for name in entry["members"]}
    shared = entry["kind"] == "shared"
    trunk = (members.get(TRUNK) or checkpoint.load(folder / TRUNK)) if shared else None
    whole, sizes = trunk or next(iter(members.values())), dict(entry["architecture"])
    if "hidden" not in sizes:  # The first release saved only what the arrays do not show.
        sizes |= {name: len(whole["embeddings"][name]) for name in ("words", "positions", "types")}
        sizes["hidden"], sizes["intermediate"] = whole["layer_0"]["up"]["kernel"].shape
    classes, compute = len(whole["head"]["bias"]), Compute(compute_type(precision))
    sizes.pop(PINNED, None)
    sizes["options"] = tuple(map(tuple, sizes.get("options", ())))
    text = TextPlan(**entry["rules"])
    encoder = Encoder(Architecture(**sizes), classes, entry["pooling"], compute)
    encoder = encoder.clone(windowed=text.windows > 1)
    return EncoderGroup(_read_tokenizer(folder), text, encoder, members, trunk)


def _read_tokenizer(folder: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / _TOKENIZER))
    except Exception as error:  # The Rust tokenizers raise a bare Exception.
        raise WelError(
            f"{folder / _TOKENIZER} is missing or damaged ({first_line(error)})."
            f" {checkpoint.REMEDY}"
        ) from error

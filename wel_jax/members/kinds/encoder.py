"""Fine-tuned encoders: each member a whole one, or the top layers of a shared trunk."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tokenizers import Tokenizer

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import GroupPlan, TextPlan
from wel_jax.config.keys import as_json, flatten
from wel_jax.errors import Fault, WelError, blaming
from wel_jax.members import folds, forward, loop, optimisers, pretrained
from wel_jax.members.inputs import for_whole_encoder, tuned_on, without_trunk
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Entry
from wel_jax.members.parallel import stacked
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import train_and_save
from wel_jax.members.trunk import (
    TRUNK,
    above_trunk,
    members_on,
    train_trunk,
    training_of_members,
    trunk_member,
    without,
)
from wel_jax.members.views import draw
from wel_jax.models.encoder import Encoder, own_params, trunk_and_top
from wel_jax.models.layers import Architecture, Compute, Params
from wel_jax.models.precision import compute_type
from wel_jax.models.text import tokenize
from wel_jax.runtime import checkpoint, devices, fingerprints, hosts
from wel_jax.runtime.files import write_text
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

# These change the memory or the speed of training, and its result only by rounding.
_NEUTRAL = ("members.count", "train.accumulate", "train.remat", "train.attention")
_OF_TOPS = ("members.layers", "members.epochs", "members.learning_rate", "members.weight_decay")


def settings(plan: GroupPlan, train: Annotations) -> dict[str, Any]:
    """The keys that saved members depend on. Functions and a folder's encoder go by content."""
    unused = _NEUTRAL + _OF_TOPS * (plan.members.trunk != "shared")
    unused += ("members.view", *_OF_TOPS) * (not plan.views)
    unused += ("train.also_weight",) * (not train.also)
    sections = flatten(
        {name: vars(getattr(plan, name)) for name in ("encoder", "members", "train")}
    )
    keys = {key: as_json(value) for key, value in sections if key not in unused}
    keys |= pretrained.settings(plan, train)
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
    shared = plan.members.trunk == "shared"
    held = folds.deal(plan, train) if plan.members.folds else None
    views = [view for part, count in plan.views for view in draw(part, train, count, plan.seed)]
    members = [view.name for view in views]
    if held is not None:
        members = [f"{name}-fold{fold}" for fold in range(len(held)) for name in members]
    names = members or [TRUNK]
    entry: dict[str, Any] = {"kind": plan.members.trunk if members else "independent"}
    entry |= {"members": names, "rules": pretrained.rules(plan), "pooling": plan.encoder.pooling}
    missing, saved = hosts.on_leader(_on_disk, folder, names, shared)
    scored = (
        held is None or hosts.on_leader(lambda: folder and folds.saved(folder, names)) is not None
    )
    if saved and scored and not missing:
        log.info("Using the %s in %s.", f"{len(names)} members" if members else TRUNK, folder)
        return lambda workdir: {**entry, "architecture": saved}
    model = pretrained.start(plan, train, saved)
    plan = with_recipe(plan, model.architecture)
    how = training_of_members(plan)
    drawn = [x for pair in plan.views for x in members_on(*pair, plan.seed, how, train)]
    waves = [drawn] if held is None else [[without(x, *k) for x in drawn] for k in enumerate(held)]
    trained = [member for wave in waves for member in wave]
    tokenizer = model.tokenizer.to_str()
    whole = for_whole_encoder(model, plan, train, dev)
    loop.training_encoder(whole, plan.train, 1)  # Refuses an attention kernel that cannot run.
    if shared:
        loop.rehearse(whole, [trunk_member(plan, train)], plan.train)
    if members:
        loop.rehearse(without_trunk(whole, plan.members.layers) if shared else whole, trained, how)

    def run(workdir: Workdir) -> Entry:
        done = {
            **entry,
            "architecture": hosts.on_leader(pretrained.save, workdir, tokenizer, model),
        }
        hosts.on_leader(workdir.remove, [*missing, folds.OUT_OF_FOLD])
        if shared:
            train_trunk(workdir, plan, whole, train)
        if held is not None:
            for wave, own in zip(waves, held):
                train_and_save(workdir, tuned_on(whole, own), wave, how)
            hosts.on_leader(_score_out_of_fold, workdir, done, train, held, plan.train.precision)
        elif members:
            inputs = above_trunk(workdir, plan, whole) if shared else whole
            train_and_save(workdir, inputs, trained, how)
        return done

    return run


def _on_disk(folder: Path | None, names: list[str], shared: bool) -> tuple[list[str], Any]:
    """The members that are missing or damaged, and the architecture if all else is sound."""
    if folder is None or (shared and not checkpoint.is_sound(folder / TRUNK)):
        return names, None
    missing = [name for name in names if not checkpoint.is_sound(folder / name)]
    return missing, pretrained.saved_architecture(folder)


def _score_out_of_fold(
    workdir: Workdir, entry: Entry, pool: Annotations, held: np.ndarray, precision: str
) -> None:
    """Give each member, for every item, the logits of its sibling that held that item out."""
    names = np.reshape(entry["members"], (len(held), -1)).tolist()
    logits = np.empty((len(names[0]), len(pool), len(pool.classes)), np.float32)
    for wave, own in zip(names, held):
        texts = [*compress(pool.texts, own)]
        for m, name in enumerate(wave):
            member = load(workdir.path, {**entry, "members": [name]}, precision)
            logits[m, own] = member.logits(texts)[0]
    folds.save(workdir, entry["members"], np.tile(logits, (len(held), 1, 1)))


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
        write_text(folder / pretrained.TOKENIZER, self.tokenizer.to_str())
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
    sizes.pop(pretrained.PINNED, None)
    sizes["options"] = tuple(map(tuple, sizes.get("options", ())))
    text = TextPlan(**entry["rules"])
    encoder = Encoder(Architecture(**sizes), classes, entry["pooling"], compute)
    encoder = encoder.clone(windowed=text.windows > 1)
    return EncoderGroup(pretrained.read_tokenizer(folder), text, encoder, members, trunk)

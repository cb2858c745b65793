"""A run: the stages in order, each skipped when its result is on disk."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from wel_jax import devices, ensemble, scoring, settings, workdir
from wel_jax.annotations import Annotations
from wel_jax.decisions import choose_threshold, class_to_catch
from wel_jax.ensemble import Ensemble
from wel_jax.errors import WelError
from wel_jax.files import remove
from wel_jax.members import build
from wel_jax.members.group import EncoderGroup
from wel_jax.members.views import VIEWS, View
from wel_jax.progress import progress_bar
from wel_jax.search.objective import Evidence, check_terms, resolve
from wel_jax.search.solve import Options, search
from wel_jax.stack import HELD_OUT, Split, Stack
from wel_jax.summary import summarise

log = logging.getLogger(__name__)

GROUP = Path("members", "encoder")
REPORT = "report.json"


class Run(NamedTuple):
    ensemble: Ensemble
    stack: Stack
    report: dict[str, Any]
    data: Annotations


def run(
    config: ConfigDict,
    data: Annotations,
    folder: Path,
    overwrite: bool = False,
    arguments: list[str] | None = None,
) -> Run:
    """Train, stack, search and score, and save the ensemble. The caller holds the folder's lock."""
    started, train = time.perf_counter(), data.part("train")
    options = Options.of(config)
    rehearse_losses(config, data)
    wanted = class_to_catch(config.threshold.label, data.part("dev"))
    views = VIEWS[config.members.view](train, config.members.count, config.seed)
    if len(views) < config.members.count:
        log.warning("train has %d annotators, so there are that many members.", len(views))
    group, stack = stacked_members("run", config, data, views, folder, overwrite, arguments)

    solution = search(stack, dict(config.loss), dict(config.terms), options)
    threshold, aims = None, (config.threshold.recall, config.threshold.precision)
    if any(aims):
        dev = stack.splits["dev"]
        probs = scoring.mixture(dev.probs, solution.weights).probs[:, wanted]
        threshold = choose_threshold(data.classes[wanted], probs, dev.hard == wanted, *aims)
    names = data.classes, data.values, data.fields
    model = Ensemble(*names, solution.weights, (group,), train.prior, threshold)
    report = summarise(config, data, stack, model, solution.loss, time.perf_counter() - started)

    def write() -> None:
        remove(folder / REPORT)
        ensemble.save(model, folder)

    devices.on_leader(write)
    return Run(model, stack, report, data)


def warn_if_slow(config: ConfigDict, members: int) -> None:
    """Tell a CPU user what they are in for, before anything is downloaded."""
    if config.cpu_minutes and jax.default_backend() == "cpu":
        minutes = config.cpu_minutes * config.train.epochs * members
        log.warning(
            "there is no accelerator. On two CPU cores, training %d members may take about %s."
            " --config %s:fast is made for laptops, and takes minutes.",
            members,
            f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours",
            config.data.name,
        )


def rehearse_losses(config: ConfigDict, data: Annotations) -> None:
    """Find a faulty loss now, on a stack of the class prior, and not after hours of training."""
    dev = data.part("dev")
    logits = np.tile(np.log(data.part("train").prior + 1e-6), (config.members.count, len(dev), 1))
    logits += np.random.default_rng(0).normal(size=logits.shape)
    stack = Stack({"dev": Split.of(logits, dev)}, (), data.classes, data.values)
    names = [name for name, coef in config.loss.items() if coef or name in config.terms]
    terms = resolve(names, dict(config.terms), data.values is not None)
    check_terms(terms, Evidence.of(stack, "dev"))


def stacked_members(
    command: str,
    config: ConfigDict,
    data: Annotations,
    views: Sequence[View],
    folder: Path,
    overwrite: bool,
    arguments: list[str] | None = None,
) -> tuple[EncoderGroup, Stack]:
    """The members of these views, and their stack, from disk as far as they are there."""
    train = data.part("train")
    plan = settings.blueprint(config, train)
    identity = settings.identity(command, config, plan, data)
    if not overwrite:
        workdir.check(folder, identity)
    # All that can be refused is loaded before the folder is touched.
    ready = not overwrite and build.is_built(folder / GROUP, plan, views)
    start = None if ready else build.prepare(plan, train, data.part("dev"))
    workdir.claim(folder, identity, overwrite, arguments)
    if start is None:
        log.info("Using the %d members in %s.", len(views), folder)
    else:
        build.build(folder / GROUP, plan, views, start, train)
    group = build.open_group(folder / GROUP, plan, views)
    return group, _stack(group, data, folder / "stack.npz")


def _stack(group: EncoderGroup, data: Annotations, path: Path) -> Stack:
    texts = [text for name in HELD_OUT for text in data.part(name).texts]
    known = _stacked_before(path)
    missing = [name for name in group.members if name not in known]
    # Independent members are read one at a time, so memory does not grow with their number.
    batches = [missing] if group.kind == "shared" else [[name] for name in missing]
    with progress_bar("Stacking", len(missing)) as bar:
        for names in filter(None, batches):
            known.update(zip(names, group.only(names).logits(texts)))
            bar.advance(len(names))
    stack = Stack.of(np.stack([known[name] for name in group.members]), group.members, data)
    devices.on_leader(lambda: stack.save(path))
    return stack


def _stacked_before(path: Path) -> dict[str, np.ndarray]:
    try:
        stack = Stack.load(path)
    except WelError:  # Missing or damaged, it is made again from the members.
        return {}
    logits = np.concatenate([split.logits for split in stack.splits.values()], 1)
    return dict(zip(stack.members, logits))

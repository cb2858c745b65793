"""A run: the stages in order, each skipped when its result is on disk."""

import logging
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from wel_jax import devices, ensemble, scoring, settings
from wel_jax.annotations import Annotations
from wel_jax.assembly import assemble
from wel_jax.decisions import choose_threshold, class_to_catch
from wel_jax.ensemble import Ensemble
from wel_jax.files import remove
from wel_jax.search.objective import Evidence, check_terms, resolve
from wel_jax.search.solve import Options, search
from wel_jax.stack import Split, Stack
from wel_jax.summary import summarise

log = logging.getLogger(__name__)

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
    lineup = settings.lineup(config, train)
    identity = settings.identity("run", config, {g.name: g.plan for g in lineup.encoders}, data)
    groups, stack = assemble(lineup, identity, data, folder, overwrite, arguments)

    solution = search(stack, dict(config.loss), dict(config.terms), options)
    threshold, aims = None, (config.threshold.recall, config.threshold.precision)
    if any(aims):
        dev = stack.splits["dev"]
        probs = scoring.mixture(dev.probs, solution.weights).probs[:, wanted]
        threshold = choose_threshold(data.classes[wanted], probs, dev.hard == wanted, *aims)
    names = data.classes, data.values, data.fields
    model = Ensemble(*names, solution.weights, groups, train.prior, threshold)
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

"""A run for each of several seeds, on one split, and the mean and the spread of their scores."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.errors import WelError
from wel_jax.evaluation.report import Results
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import Experiment
from wel_jax.pipeline.results import RunResult
from wel_jax.report import tables
from wel_jax.runtime.files import FORMAT
from wel_jax.storage import names
from wel_jax.storage.run_folder import Occupied, RunFolder

log = logging.getLogger(__name__)

_TABLES = ("seeds.md", "seeds.csv", "seeds.tex")

SeedScores = dict[str, dict[str, dict[str, list[float]]]]
"""Each seed's score, by method, split and metric."""


class SeedsResult(NamedTuple):
    """What several seeds give."""

    first_run: RunResult
    table: tables.Table
    """The mean and the deviation of every score."""


def run_seeds(experiment: Experiment, count: int) -> SeedsResult:
    """Do `count` runs, with the plan's seed and the next ones, and save a summary of their scores.

    Each run has a subfolder of its own.
    """
    plan, folder = experiment.plan, experiment.folder
    seeds = range(plan.seed, plan.seed + count)
    plan.seeded(seeds[-1])  # It refuses a seed that is too large.
    if folder.has(names.RECORD):
        raise WelError(
            f"{folder.root} holds a single run, and --seeds makes a subfolder for each. Pass"
            " another --workdir. To keep this run as one of them, move it there, as seed0 for"
            " seed 0."
        )
    folder.check(names.SEEDS, *_TABLES)
    runs: list[RunResult] = []
    for seed in seeds:
        log.info("Seed %d, %d of %d.", seed, len(runs) + 1, count)
        runs.append(_run_seed(experiment, seed))
        folder.remove([names.SEEDS, *_TABLES])  # An earlier summary is now out of date.
    table = save_summary(folder, {seed: run.report.results for seed, run in zip(seeds, runs)})
    return SeedsResult(runs[0], table)


def save_summary(folder: RunFolder, results_by_seed: Mapping[int, Results]) -> tables.Table:
    """Write the mean and the deviation of some seeds' scores beside their runs, and return them."""
    scores = _scores_by_seed(list(results_by_seed.values()))
    table = _table_of(scores, len(results_by_seed))
    files = tables.files_for({"seeds": table}, document="")
    for name in _TABLES:
        folder.write_text(name, files[name])
    summary = {"format": FORMAT, "seeds": list(results_by_seed), "results": _with_means(scores)}
    folder.write_json(names.SEEDS, summary)
    return table


def _run_seed(experiment: Experiment, seed: int) -> RunResult:
    """Run one seed in its subfolder. The flags that are recorded there repeat this seed alone.

    A seed that already has these settings is kept even with `--overwrite`, so that replacing many
    seeds can be stopped and resumed.
    """
    flags = [flag for flag in experiment.arguments or () if not flag.startswith("--config.seed=")]
    of_seed = dataclasses.replace(
        experiment,
        plan=experiment.plan.seeded(seed),
        folder=experiment.folder.of_seed(seed),
        arguments=[*flags, f"--config.seed={seed}"],
    )
    with of_seed.folder.lock():
        try:
            return stages.run(dataclasses.replace(of_seed, overwrite=False))
        except Occupied:
            if not experiment.overwrite:
                raise
            return stages.run(of_seed)


def _scores_by_seed(results: Sequence[Results]) -> SeedScores:
    """Return every run's score for each method that all of the runs have."""
    scores: SeedScores = {}
    for method, by_split in results[0].items():
        if not all(method in of_run for of_run in results):
            continue
        scores[method] = {split: {} for split in by_split}
        for split, by_metric in by_split.items():
            for metric in by_metric:
                scores[method][split][metric] = [
                    of_run[method][split][metric] for of_run in results
                ]
    return scores


def _with_means(scores: SeedScores) -> dict[str, object]:
    """Return the scores as `seeds.json` has them: each a `mean`, a `deviation` and `values`."""

    def summary(values: list[float]) -> dict[str, object]:
        """Return one score's value for each seed, with their mean and standard deviation."""
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return {"mean": float(np.mean(values)), "deviation": deviation, "values": values}

    return _for_each_score(scores, summary)


def _table_of(scores: SeedScores, seed_count: int) -> tables.Table:
    """Return a row per split and method, with each score's mean and deviation over the seeds."""
    table = tables.scores_table(_for_each_score(scores, tables.spread))
    title = f"Mean and standard deviation over {seed_count} seeds" if seed_count > 1 else "One seed"
    return table._replace(title=title)


def _for_each_score(
    scores: SeedScores, summarise: Callable[[list[float]], object]
) -> dict[str, Any]:
    """Return the same nested dicts, with each list of the seeds' scores summarised."""
    summaries: dict[str, Any] = {method: {} for method in scores}
    for method, by_split in scores.items():
        for split, by_metric in by_split.items():
            summaries[method][split] = {
                name: summarise(values) for name, values in by_metric.items()
            }
    return summaries

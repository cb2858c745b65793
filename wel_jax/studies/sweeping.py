"""A sweep over any keys: a run for each setting and seed, and the tables of their scores."""

import functools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wel_jax.config.load import Loader
from wel_jax.evaluation.judgements import ANNOTATOR_ERROR
from wel_jax.metrics import ANNOTATOR_F1, Criterion
from wel_jax.pipeline import seeds as several_seeds
from wel_jax.pipeline.cells import Cell, Outcome, check_cells, run_missing
from wel_jax.pipeline.experiment import Experiment, read_experiment
from wel_jax.report import sweep_tables
from wel_jax.report.summary import reported_metrics
from wel_jax.report.sweep_tables import ScoredRun, Summary
from wel_jax.runtime.leader import leader_only
from wel_jax.runtime.reuse import reusing
from wel_jax.storage import names
from wel_jax.storage.run_folder import RunFolder
from wel_jax.storage.workdir import Workdir
from wel_jax.studies.grid import Setting

log = logging.getLogger(__name__)

_SLOWEST_FIRST = ("data.", "encoder.", "text.", "params.", "train.", "seed", "members.")
"""Runs are made in the order of these keys' values, so that those which share work are together."""


class Request(NamedTuple):
    """What a sweep is asked to do."""

    loader: Loader
    settings: Sequence[Setting]
    seeds: Sequence[int]
    folder: Path
    overwrite: bool
    flags: Sequence[str]
    """Those that give the config and the data, so that each run's command can be shown."""

    def folder_of(self, setting: Setting) -> RunFolder:
        """Return the folder that has a setting's run for each seed."""
        return RunFolder(self.folder / names.CELLS / setting.folder_name)

    def flags_of(self, setting: Setting) -> list[str]:
        """Return the flags with which `wel run` trains a setting."""
        return [*self.flags, *(f"--config.{key}={value}" for key, value in setting.changes.items())]


def sweep_over(request: Request) -> Summary:
    """Make the runs that a sweep's folder lacks, and write and return the tables of all."""
    plan = request.loader.plan({})
    keys = list(request.settings[0].values)
    pairs = [(setting, seed) for setting in request.settings for seed in request.seeds]
    pairs.sort(key=_order_of_work)
    cells = [_cell(request, setting, seed) for setting, seed in pairs]
    with reusing():
        first = cells[0].experiment()
        criterion = _criterion(first)
        folder = Workdir(request.folder, first.folder.inputs, purpose="a sweep")
        folder.check(*sweep_tables.outputs(keys, plan.sweep.plots))
        earlier = check_cells(cells)
        with folder.lock():
            outcomes = run_missing(cells, earlier, request.folder)
            by_run = {
                (setting.name, seed): outcome for (setting, seed), outcome in zip(pairs, outcomes)
            }
            runs = _collect(request, by_run)
            leader_only(_log_other_runs)(request.folder, len(runs))
            summary = sweep_tables.summarise(runs, criterion)
            leader_only(sweep_tables.save)(folder, runs, summary, plan.sweep.plots)
    return summary


def _order_of_work(pair: tuple[Setting, int]) -> list[tuple[int, str, str]]:
    """Return a key that sorts a setting and a seed beside those with which it shares the most."""
    setting, seed = pair
    ranked = []
    for key, value in {**setting.values, "seed": f"{seed:010}"}.items():
        within_group = re.sub(r"^groups\.\w+\.", "", key)
        ranks = [
            rank for rank, start in enumerate(_SLOWEST_FIRST) if within_group.startswith(start)
        ]
        ranked.append((min(ranks, default=len(_SLOWEST_FIRST)), key, value))
    return sorted(ranked)


def _cell(request: Request, setting: Setting, seed: int) -> Cell:
    """Return the cell of one setting and one seed."""
    name = ", ".join(filter(None, [setting.name, f"seed {seed}"]))
    return Cell(name, functools.partial(_experiment, request, setting, seed))


def _experiment(request: Request, setting: Setting, seed: int) -> Experiment:
    """Return the plan, the data and the folder of one setting and one seed."""
    plan = request.loader.plan({**setting.changes, "seed": seed})
    flags = [flag for flag in request.flags_of(setting) if not flag.startswith("--config.seed=")]
    path = request.folder_of(setting).of_seed(seed).root
    return read_experiment(plan, "run", path, request.overwrite, [*flags, f"--config.seed={seed}"])


def _criterion(experiment: Experiment) -> Criterion:
    """Return the metric that picks the best setting, or refuse one that a run would not report."""
    plan, data = experiment.plan, experiment.data
    of_people = [ANNOTATOR_ERROR] if data.annotators else []
    if plan.metrics.get(ANNOTATOR_F1):
        of_people.append(ANNOTATOR_F1)
    return Criterion.of(plan.sweep.select, reported_metrics(plan, data), of_people)


def _log_other_runs(folder: Path, in_tables: int) -> None:
    """Say if a sweep's folder has runs of an earlier grid, which the new tables leave out."""
    others = len(list(folder.glob(f"{names.CELLS}/*/seed*/{names.OUTCOME}"))) - in_tables
    if others > 0:
        log.warning(
            f"the folder has {others:,} more runs, of other settings or seeds. They are kept, and"
            " the tables leave them out. To have them there, list them in --over and --seeds."
        )


@leader_only
def _collect(request: Request, outcomes: dict[tuple[str, int], Outcome]) -> list[ScoredRun]:
    """Read each run's scores, and write each setting's summary over its seeds, for `wel compare`.

    `outcomes` are by the setting's name and the seed.
    """
    runs = []
    for setting in request.settings:
        home = request.folder_of(setting)
        results_by_seed = {}
        for seed in request.seeds:
            status, _ = outcomes[setting.name, seed]
            run = ScoredRun(setting.values, seed, status, home.of_seed(seed).root, {}, {})
            if status == "done":
                report = home.of_seed(seed).report()
                results_by_seed[seed] = report["results"]
                run = run._replace(
                    scores=report["results"]["wel"], intervals=report["intervals"]["wel"]
                )
            runs.append(run)
        if results_by_seed:
            several_seeds.save_summary(home, results_by_seed)
    return runs

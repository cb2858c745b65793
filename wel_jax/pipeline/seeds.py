"""A run for each of several seeds, on one split, and the mean and the spread of their scores."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from wel_jax.errors import WelError
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report import tables
from wel_jax.runtime import hosts
from wel_jax.runtime.claim import IDENTITY, Occupied, held
from wel_jax.runtime.files import FORMAT
from wel_jax.runtime.seeds import SEEDS, seed_folder
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

_TABLES = [f"seeds.{suffix}" for suffix in ("md", "csv", "tex")]


def run_seeds(experiment: Experiment, count: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Run `count` seeds from the plan's up, each in its subfolder.

    Returns:
        The content of `seeds.json`, and the first seed's report.
    """
    plan, home = experiment.plan, experiment.home
    seeds, reports = range(plan.seed, plan.seed + count), list[Any]()
    plan.seeded(seeds[-1])  # Refuses one that is too large.
    hosts.on_leader(_check_free, home)
    for seed in seeds:
        log.info("Seed %d, %d of %d.", seed, len(reports) + 1, count)
        with held(place := Workdir(seed_folder(home.root, seed), home.inputs)):
            own = dataclasses.replace(experiment, plan=plan.seeded(seed), home=place)
            own = dataclasses.replace(own, notes=_notes(own))
            try:  # A seed that has these settings is kept, so that replacing many can resume.
                reports.append(stages.run(dataclasses.replace(own, overwrite=False)))
            except Occupied:
                if not own.overwrite:
                    raise
                reports.append(stages.run(own))
        hosts.on_leader(home.remove, [SEEDS, *_TABLES])  # They are of the seeds as they were.
    results = _gathered([report["results"] for report in reports])
    summary = {"format": FORMAT, "seeds": list(seeds), "results": results}
    files = tables.files_for({"seeds": table_of(summary)}, "")
    for name in _TABLES:
        hosts.on_leader(home.write_text, name, files[name])
    hosts.on_leader(home.write_json, SEEDS, summary)
    return summary, reports[0]


def _notes(own: Experiment) -> dict[str, Any]:
    """What a seed's `run.json` keeps, so that its flags repeat that seed alone."""
    flags = [x for x in own.notes["arguments"] if not x.startswith("--config.seed=")]
    flags.append(f"--config.seed={own.plan.seed}")
    return {**own.notes, "arguments": flags, "config": own.plan.keys.record()}


def _check_free(home: Workdir) -> None:
    if (home.root / IDENTITY).exists():
        raise WelError(
            f"{home.root} holds a single run, and --seeds makes a subfolder for each. Pass another"
            " --workdir. To keep this run as one of them, move it there, as seed0 for seed 0."
        )
    home.check(SEEDS, *_TABLES)


def _gathered(each: list[Any]) -> dict[str, Any]:
    """The seeds' nested scores as one, with each one's `mean`, `deviation` and `values`."""
    if isinstance(each[0], dict):
        shared = (key for key in each[0] if all(key in own for own in each))
        return {key: _gathered([own[key] for own in each]) for key in shared}
    deviation = float(np.std(each, ddof=1)) if len(each) > 1 else None
    return {"mean": float(np.mean(each)), "deviation": deviation, "values": each}


def table_of(summary: Mapping[str, Any]) -> tables.Table:
    """A row per split and method, from the content of `seeds.json`."""
    results: Any = {
        method: {x: {m: tables.spread(own[x][m]["values"]) for m in own[x]} for x in own}
        for method, own in summary["results"].items()
    }
    title = f"Mean and standard deviation over {len(summary['seeds'])} seeds"
    return tables.scores_table(results)._replace(
        title=title if summary["seeds"][1:] else "One seed"
    )

"""`wel study`"""

import argparse
import logging

from wel_jax.cli import common
from wel_jax.pipeline.experiment import warn_if_slow
from wel_jax.studies.paper import study

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Write and print the paper's tables."""
    plan = common.start(args)
    warn_if_slow(plan, (2 * plan.groups[0].members.count + 1) * plan.study.seeds)
    with common.experiment_for(args, plan, "study") as experiment:
        seeds = range(plan.seed, plan.seed + plan.study.seeds)
        runs = (common.default_folder(args, x) for x in ("seeds", *(f"seed{s}" for s in seeds)))
        tables = study(experiment, list(runs))
    log.info(
        "Wrote Markdown, CSV and LaTeX in %s. tables.tex has them all.",
        experiment.home.path / "tables",
    )
    common.show(*tables)

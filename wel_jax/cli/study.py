"""The command `wel study`."""

import argparse
import logging

from wel_jax.cli import common
from wel_jax.config.groups import PAPERS_COUNT
from wel_jax.pipeline.experiment import warn_if_slow
from wel_jax.studies.paper import study

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Write and print the paper's tables."""
    plan = common.start(args)
    members_per_view = plan.values["members.count"] or PAPERS_COUNT
    # Each seed has Random members, TopAnn members, and one on the soft labels.
    warn_if_slow(plan, (2 * members_per_view + 1) * plan.study.seeds)
    seeds = range(plan.seed, plan.seed + plan.study.seeds)
    # `wel run` may have trained the same members in its default folders, and those are used again.
    folder_endings = ["seeds", *(f"seed{seed}" for seed in seeds)]
    default_runs = [common.default_folder(args, ending) for ending in folder_endings]
    with common.experiment_for(args, plan, "study") as experiment:
        tables = study(experiment, default_runs)
    tables_path = experiment.folder.path / "tables"
    log.info("Wrote Markdown, CSV and LaTeX in %s. tables.tex has them all.", tables_path)
    common.show(*tables)

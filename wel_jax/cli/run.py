"""`wel run`"""

import argparse

from wel_jax import devices, experiment, workdir
from wel_jax.cli import job
from wel_jax.data.sources import load
from wel_jax.report.tables import scores_table, weights_table


def main(args: argparse.Namespace) -> None:
    config = job.configure(args)
    devices.announce(config.require_accelerator)
    experiment.warn_if_slow(config, config.members.count)
    data, folder = load(config.data), job.folder_for(args, config)
    with workdir.held(folder):
        run = experiment.run(config, data, folder, args.overwrite, job.repeatable(args))
    job.show(scores_table(run.report["results"]), weights_table(run.stack.members, run.ensemble.weights))

"""The command `wel tune`."""

import argparse

from wel_jax.cli import common
from wel_jax.errors import WelError
from wel_jax.studies.tuning import trials_table, tune


def main(args: argparse.Namespace) -> None:
    """Run the trials, and print them and the flags of the best."""
    plan = common.start(args)
    with common.experiment_for(args, plan, f"tune-{plan.tune.target}") as experiment:
        trials = tune(experiment)
    finished = [trial for trial in trials if trial.dev_loss is not None]
    if not finished:
        raise WelError("every trial diverged. Lower tune.learning_rate, in another --workdir.")
    best = min(finished, key=lambda trial: trial.dev_loss or 0)
    flags = " ".join(f"--config.{key}={value:.6g}" for key, value in best.values.items())

    table = trials_table(trials, plan)
    tuned_keys = len(best.values)
    rows = [
        [*(f"{value:.4g}" for value in row[:tuned_keys]), *row[tuned_keys:]] for row in table.rows
    ]
    note = "A trial with no loss was pruned." if len(finished) < len(trials) else ""
    common.show(table._replace(rows=rows, note=note), f"To use the best:\n{flags}")

"""The tables of a comparison of runs, for a terminal or a paper."""

from collections.abc import Mapping
from typing import Any

from wel_jax.report.tables import TITLES, Chance, Spread, Table

Comparison = Mapping[str, Any]
"""What `evaluation.comparison.compare` gives."""


def counted(found: Comparison) -> str:
    """What the intervals count, as a sentence."""
    if max(found["seeds"].values()) == 1:
        return "Intervals are 95%, over the items. Each run is one seed, whose luck is not counted."
    lone = " A run of one seed is taken to vary as the other does." * (1 in found["seeds"].values())
    return f"Intervals are 95%, and count the variation of both the items and the seeds.{lone}"


def scores_table(found: Comparison, names: Mapping[str, str]) -> Table:
    """A row per run, under its name in `names`, with its mean and deviation over its seeds."""

    def figure(run: str, metric: str) -> float | Spread:
        mean, deviation = found["results"][run][metric], found["deviations"][run][metric]
        return mean if deviation is None else Spread(mean, deviation)

    metrics = list(next(iter(found["results"].values())))
    rows = [
        [x, found["seeds"][run], *(figure(run, m) for m in metrics)] for run, x in names.items()
    ]
    note = "Mean and standard deviation over the seeds. " * (max(found["seeds"].values()) > 1)
    header = ["run", "seeds", *(TITLES.get(name, name) for name in metrics)]
    title = f"Scores on {found['items']:,} items"
    return Table(header, rows, title, f"{note}F1 should be high, and the rest low.")


def differences_table(found: Comparison, names: Mapping[str, str]) -> Table:
    """A row per later run and metric, with its paired difference from the first run."""
    rows = [
        [names[run], TITLES.get(metric, metric), x["difference"], *x["interval"], Chance(x["p"])]
        for run, own in found["paired"].items()
        for metric, x in own.items()
    ]
    header = ["run", "metric", "difference", "95% from", "to", "p"]
    return Table(header, rows, f"Less {next(iter(names.values()))}, paired", counted(found))

"""The tables and the verdicts of a comparison of runs, for a terminal or a paper."""

from collections.abc import Mapping

from wel_jax.evaluation.comparison import FEWEST_ITEMS, UNCLEAR, Comparison
from wel_jax.losses import TERMS
from wel_jax.report.tables import PValue, Spread, Table, title_of


def scores_table(comparison: Comparison, titles: Mapping[str, str]) -> Table:
    """Return a row per run, with each metric's mean and deviation over its seeds.

    `titles` maps each run's name in the comparison to what the table calls it.
    """
    rows = []
    for run, title in titles.items():
        row: list[object] = [title, comparison.seeds[run]]
        for metric, mean in comparison.results[run].items():
            deviation = comparison.deviations[run][metric]
            row.append(mean if deviation is None else Spread(mean, deviation))
        rows.append(row)
    metrics = next(iter(comparison.results.values()))
    header = ["run", "seeds", *(title_of(metric) for metric in metrics)]
    note = which_way_is_better(comparison)
    if has_seeds(comparison):
        note = f"Mean and standard deviation over the seeds. {note}"
    return Table(header, rows, f"Scores on {comparison.items:,} items", note)


def which_way_is_better(comparison: Comparison) -> str:
    """Say which of a comparison's scores should be high."""
    metrics = next(iter(comparison.results.values()))
    if all(metric in TERMS for metric in metrics):
        return "F1 should be high, and the rest low."
    return "F1 and correlations should be high, and CE and distances low."


def differences_table(comparison: Comparison, titles: Mapping[str, str]) -> Table:
    """Return a row per later run and metric, with its paired difference from the first run."""
    rows = []
    for run, by_metric in comparison.paired.items():
        for metric, paired in by_metric.items():
            figures = [paired["difference"], *paired["interval"], PValue(paired["p"])]
            rows.append([titles[run], title_of(metric), *figures])
    header = ["run", "metric", "difference", "95% from", "to", "p"]
    first_title = next(iter(titles.values()))
    return Table(header, rows, f"Less {first_title}, paired", _what_intervals_count(comparison))


def has_seeds(comparison: Comparison) -> bool:
    """Return whether any of the runs has several seeds."""
    return max(comparison.seeds.values()) > 1


def _what_intervals_count(comparison: Comparison) -> str:
    """Say which kinds of variation the intervals of the differences count."""
    if not has_seeds(comparison):
        return "Intervals are 95%, over the items. Each run is one seed, whose luck is not counted."
    note = "Intervals are 95%, and count the variation of both the items and the seeds."
    if 1 in comparison.seeds.values():
        note += " A run of one seed is taken to vary as the other does."
    return note


def describe_difference(comparison: Comparison, run: str, titles: Mapping[str, str]) -> str:
    """Say in a few sentences whether a run is better than the first one of a comparison.

    The verdict goes by cross-entropy, which is what a run is fitted for. Letting any of several
    metrics decide would find wins by chance. A metric that clearly disagrees is mentioned.
    """
    first = next(iter(comparison.seeds))
    opening = f"{titles[run]} against {titles[first]}:"
    if comparison.items < FEWEST_ITEMS:
        return f"{opening} {UNCLEAR}, as {comparison.items} items are too few to tell."
    verdicts = {metric: paired["verdict"] for metric, paired in comparison.paired[run].items()}
    both_have_seeds = min(comparison.seeds[run], comparison.seeds[first]) > 1
    if verdicts["ce"] == UNCLEAR:
        sentences = [f"{opening} {UNCLEAR}, by CE."]
    else:
        subject = "this setting" if both_have_seeds else "this model"
        sentences = [f"{opening} {subject} is {verdicts['ce']}, by CE."]
    dissent = [
        f"its {title_of(metric)} is {verdict}"
        for metric, verdict in verdicts.items()
        if verdict not in (verdicts["ce"], UNCLEAR)
    ]
    if dissent:
        sentences.append(f"Yet {' and '.join(dissent)}.")
    if not both_have_seeds and (dissent or verdicts["ce"] != UNCLEAR):
        sentences.append(
            "That may be one seed's luck. To compare settings, train each with --seeds 3."
        )
    return " ".join(sentences)

"""The tables of Huang et al. (2025), from what each seed's members show."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.evaluation.comparison import estimate, scored
from wel_jax.evaluation.resampling import Resamples
from wel_jax.evaluation.scores import per_item
from wel_jax.report.tables import PValue, Table, spread, title_of
from wel_jax.studies.findings import METRICS, Findings, Rows, metrics_of

NAMES = (
    *("1-data", "3-views", "4-losses", "6-regulariser"),
    *("7-correlations", "8-comparison", "9-aggregation", "11-coefficients"),
)
_BASELINE = "BERT-CE"


def make_tables(
    findings: Sequence[Findings], data: Annotations, seeds: range, plan: Plan
) -> tuple[list[Table], Table]:
    """Return the tables of `NAMES`, and the comparison again with a row per method, for its CSV.

    Args:
        findings: What each seed's members show.
        data: The annotations, which were split.
        seeds: Those seeds.
        plan: The study's plan.
    """
    metrics = [title_of(name) for name in metrics_of(plan)]
    scope = "On test" if len(data.indices("test")) else "On dev"
    if len(seeds) > 1:
        scope += f", mean and deviation over {len(seeds)} seeds"
    coefs = ", ".join(f"{name} {coef:g}" for name, coef in plan.loss.items() if coef)
    chosen_by = f"Coefficients are chosen by {plan.sweep.select} on dev."
    trunk_note = ""
    if plan.groups[0].trunk:
        trunk_note = " Members share a trunk, which has seen every annotator's labels."

    def table(by_seed: list[Rows], first_columns: list[str], title: str, note: str) -> Table:
        """Return a table of the metrics over the seeds, after the columns that name a row."""
        rows = _over_seeds(by_seed, len(metrics))
        return Table([*first_columns, *metrics], rows, title, f"{scope}. {note}")

    views = table(
        [of_seed.views for of_seed in findings],
        ["view"],
        "Random against TopAnn (Table 3)",
        f"Coefficients: {coefs}.{trunk_note}",
    )
    losses = table(
        [of_seed.losses for of_seed in findings],
        ["terms"],
        "Combinations of losses (Tables 4, 5, 12 and 13)",
        "Random members, no regulariser.",
    )
    regulariser = table(
        [of_seed.regulariser for of_seed in findings],
        ["terms"],
        "The regulariser (Table 6)",
        "The score with l2 at 1, less the score without.",
    )
    correlations = table(
        [of_seed.correlations for of_seed in findings],
        ["parameter", "over"],
        "Spearman correlations (Tables 7 and 14)",
        "Random members. The paper correlates the mean score at each value, which flatters."
        + (" Each p is the largest of any seed's." if len(seeds) > 1 else ""),
    )
    p_columns = [f"p {metric}" for metric in metrics]
    correlations = correlations._replace(header=[*correlations.header, *p_columns])
    aggregation = table(
        [of_seed.aggregation for of_seed in findings],
        ["view", "method"],
        "Aggregation (Table 9)",
        f"Optimised with {coefs}.",
    )
    comparison, comparison_by_method = _comparison(findings, plan)
    note = f"{scope}. {chosen_by} {_what_tests_count(len(seeds))}{trunk_note}"
    tables = [
        _statistics(data),
        views,
        losses,
        regulariser,
        correlations,
        comparison._replace(note=note),
        aggregation,
        _best_coefficients(findings, seeds)._replace(note=chosen_by),
    ]
    return tables, comparison_by_method


def _what_tests_count(seeds: int) -> str:
    """Return a sentence on what the intervals and tests account for, given the number of seeds."""
    subject = f"The intervals and the paired tests against {_BASELINE}"
    if seeds > 1:
        return f"{subject} count the variation of both the items and the seeds."
    return f"{subject} are over the items, so they compare these models and not the methods."


def _statistics(data: Annotations) -> Table:
    """Return the sizes of the splits, and the numbers of annotators and of votes on an item."""
    sizes = [len(data.indices(split)) for split in ("train", "dev", "test")]
    people_in_train = np.count_nonzero(data.part("train").workloads) or None
    people = np.count_nonzero(data.workloads) or None
    votes = data.votes.sum(1)
    header = ["train", "dev", "test", "annotators in train", "in all", "fewest per item", "most"]
    row = [*sizes, people_in_train, people, f"{votes.min():g}", f"{votes.max():g}"]
    return Table(header, [row], "The data (Table 1)")


def _best_coefficients(findings: Sequence[Findings], seeds: range) -> Table:
    """Return a row for each seed and view, with the coefficients that dev chose."""
    rows = []
    for seed, of_seed in zip(seeds, findings):
        for method, coefs in of_seed.best.items():
            rows.append([method, seed, *(f"{coef:g}" for coef in coefs.values())])
    terms = next(iter(findings[0].best.values()))
    return Table(["method", "seed", *terms], rows, "The best coefficients (Table 11)")


def _over_seeds(by_seed: Sequence[Rows], figures: int) -> list[list[object]]:
    """Return a table's rows, with each figure as its mean and deviation over the seeds.

    Args:
        by_seed: Each seed's rows.
        figures: How many numbers at the start of a row are averaged. The rest are p-values, which
            cannot be. Their largest is shown, which tests the claim that all seeds show the effect.
    """
    rows: list[list[object]] = []
    for words in by_seed[0]:
        numbers = np.array([of_seed[words] for of_seed in by_seed])
        spreads = [spread(column.tolist()) for column in numbers.T[:figures]]
        p_values = [PValue(column.max()) for column in numbers.T[figures:]]
        rows.append([*words, *spreads, *p_values])
    return rows


def _comparison(findings: Sequence[Findings], plan: Plan) -> tuple[Table, Table]:
    """Return the methods' scores and tests against BERT-CE, in two layouts.

    The first has a row per metric and method, and the second a row per method.
    """
    first = findings[0]
    metrics = metrics_of(plan)
    resamples = Resamples.of(len(first.targets.hard), first.clusters)
    by_method = {}
    for method in first.methods:
        predictions = [of_seed.methods[method] for of_seed in findings]
        by_method[method] = scored(predictions, first.targets, metrics, resamples)

    # The paper's t-test assumes one seed and independent items, and for F1 that no item is a tie.
    # Where that does not hold, the bootstrap gives the p-value.
    t_tested = (
        set(METRICS) if len(findings) == 1 and resamples.clusters == resamples.items else set()
    )
    if first.targets.has_majority is not None:
        t_tested.discard("f1")

    def cells(method: str, metric: str) -> list[object]:
        """Return a method's score, the ends of its interval, and its p-value against BERT-CE."""
        ours = by_method[method][metric]
        if method == _BASELINE:
            p = None
        elif metric in t_tested:
            p = PValue(_paired_t_test(first, method, metric))
        else:
            p = PValue(estimate(ours, by_method[_BASELINE][metric]).p)
        return [spread(ours.seeds.tolist()), *estimate(ours).interval, p]

    long_rows = []
    wide_rows: dict[str, list[object]] = {method: [method] for method in by_method}
    wide_header = ["method"]
    for metric in metrics:
        title = title_of(metric)
        wide_header += [title, f"{title} low", f"{title} high", f"{title} p"]
        for method in by_method:
            figures = cells(method, metric)
            long_rows.append([title, method, *figures])
            wide_rows[method] += figures
    long_header = ["metric", "method", "score", "95% from", "to", "p"]
    long = Table(long_header, long_rows, "Against the baselines (Table 8)")
    return long, Table(wide_header, list(wide_rows.values()))


def _paired_t_test(findings: Findings, method: str, metric: str) -> float:
    """Return the p-value of a method's difference from BERT-CE in a metric, over the items."""
    ours = per_item(findings.methods[method], findings.targets)[metric]
    theirs = per_item(findings.methods[_BASELINE], findings.targets)[metric]
    if (ours == theirs).all():
        return 1.0
    with warnings.catch_warnings(action="ignore"):
        return stats.ttest_rel(ours, theirs).pvalue

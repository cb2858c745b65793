"""The tables of Huang et al. (2025), from what each seed's members show."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.evaluation.comparison import estimate, scored
from wel_jax.evaluation.resampling import Resamples
from wel_jax.evaluation.scores import per_item
from wel_jax.report.tables import TITLES, Chance, Table, spread
from wel_jax.studies.findings import METRICS, Findings, Rows, metrics_of

NAMES = ["1-data", "3-views", "4-losses", "6-regulariser", "7-correlations", "8-comparison"]
NAMES += ["9-aggregation", "11-coefficients"]
_BASELINE = "BERT-CE"


def of(
    found: Sequence[Findings], data: Annotations, seeds: range, plan: Plan
) -> tuple[list[Table], Table]:
    """The tables of `NAMES`, and the comparison again with a row per method, for its CSV."""
    metrics, several = [TITLES.get(name, name) for name in metrics_of(plan)], len(seeds) > 1
    over = f"On {'test' if len(data.indices('test')) else 'dev'}"
    over += f", mean and deviation over {len(seeds)} seeds" * several
    coefs = ", ".join(f"{name} {coef:g}" for name, coef in plan.loss.items() if coef)
    chosen_by = f"Coefficients are chosen by {plan.sweep.select} on dev."
    shared = " Members share a trunk, which has seen every annotator's labels."
    shared *= plan.groups[0].members.trunk == "shared"

    def table(field: str, title: str, words: list[str], note: str) -> Table:
        rows = _merged([getattr(f, field) for f in found], len(metrics))
        return Table([*words, *metrics], rows, title, f"{over}. {note}")

    title, note = "Random against TopAnn (Table 3)", f"Coefficients: {coefs}.{shared}"
    tables = [_statistics(data), table("views", title, ["view"], note)]
    title = "Combinations of losses (Tables 4, 5, 12 and 13)"
    tables.append(table("losses", title, ["terms"], "Random members, no regulariser."))
    title, note = "The regulariser (Table 6)", "The score with l2 at 1, less the score without."
    tables.append(table("regulariser", title, ["terms"], note))
    note = "Random members. The paper correlates the mean score at each value, which flatters."
    note += " Each p is the largest of any seed's." * several
    last = table(
        "correlations", "Spearman correlations (Tables 7 and 14)", ["parameter", "over"], note
    )
    tables.append(last._replace(header=[*last.header, *(f"p {name}" for name in metrics)]))
    long, wide = _comparison(found, plan)
    test = (
        "count the variation of both the items and the seeds"
        if several
        else "are over the items, so they compare these models and not the methods"
    )
    note = f"{over}. {chosen_by} The intervals and the paired tests against {_BASELINE} {test}."
    tables.append(long._replace(note=note + shared))
    title = "Aggregation (Table 9)"
    tables.append(table("aggregation", title, ["view", "method"], f"Optimised with {coefs}."))
    each = [(name, seed, best) for seed, f in zip(seeds, found) for name, best in f.best.items()]
    rows = [[name, seed, *(f"{c:g}" for c in best.values())] for name, seed, best in each]
    title = "The best coefficients (Table 11)"
    return [*tables, Table(["method", "seed", *each[0][2]], rows, title, chosen_by)], wide


def _statistics(data: Annotations) -> Table:
    sizes, votes = [len(data.indices(s)) for s in ("train", "dev", "test")], data.votes.sum(1)
    people = [np.count_nonzero(part.workloads) or None for part in (data.part("train"), data)]
    header = ["train", "dev", "test", "annotators in train", "in all", "fewest per item", "most"]
    row = [*sizes, *people, f"{votes.min():g}", f"{votes.max():g}"]
    return Table(header, [row], "The data (Table 1)")


def _merged(seeds: Sequence[Rows], figures: int) -> list[list[Any]]:
    """Each row over the seeds. After so many `figures` come p-values.

    A mean of p-values is not one. Their largest is, for the claim that all seeds show the effect.
    """
    columns = {key: list(zip(*(rows[key] for rows in seeds))) for key in seeds[0]}
    return [
        [*key, *map(spread, x[:figures]), *(Chance(np.max(p)) for p in x[figures:])]
        for key, x in columns.items()
    ]


def _comparison(found: Sequence[Findings], plan: Plan) -> tuple[Table, Table]:
    """With a row per metric and method, and with one per method."""
    targets, metrics, first = found[0].targets, metrics_of(plan), found[0].methods
    resamples = Resamples.of(len(targets.hard), found[0].clusters)
    # A t-test takes every item for independent, and for having a majority.
    t_tested = set(METRICS) if resamples.clusters == resamples.items else set()
    if targets.has_majority is not None:
        t_tested.discard("f1")
    each = {x: scored([f.methods[x] for f in found], targets, metrics, resamples) for x in first}

    def p(method: str, metric: str) -> float:
        if len(found) > 1 or metric not in t_tested:
            return estimate(each[method][metric], each[_BASELINE][metric]).p
        ours, theirs = (per_item(first[x], targets)[metric] for x in (method, _BASELINE))
        with warnings.catch_warnings(action="ignore"):
            return 1.0 if (ours == theirs).all() else stats.ttest_rel(ours, theirs).pvalue

    def cells(method: str, metric: str) -> list[Any]:
        own, chance = (
            each[method][metric],
            None if method == _BASELINE else Chance(p(method, metric)),
        )
        return [spread(own.seeds.tolist()), *estimate(own).interval, chance]

    titles, title = {m: TITLES.get(m, m) for m in metrics}, "Against the baselines (Table 8)"
    long = [[titles[m], method, *cells(method, m)] for m in metrics for method in each]
    wide = [[method, *(x for m in metrics for x in cells(method, m))] for method in each]
    header = [f"{name}{part}" for name in titles.values() for part in ("", " low", " high", " p")]
    return (
        Table(["metric", "method", "score", "95% from", "to", "p"], long, title),
        Table(["method", *header], wide),
    )

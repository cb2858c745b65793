"""What one seed's members show, for the tables of Huang et al. (2025). Arithmetic on a stack."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from wel_jax.config.plan import Plan
from wel_jax.evaluation.scores import Prediction, averaging, mixture, score, voting
from wel_jax.losses import TERMS, Loss, Targets
from wel_jax.search.sweep import Settings, Sweep, settings_from, sweep
from wel_jax.stack import Stack

METRICS = ("f1", "ce", "md")
VIEWS = {"random": "Random", "topann": "TopAnn", "own": "Own"}
_AXIS = (0.0, 1e-4, 1e-3, 0.01, 0.1, 1.0)

Rows = dict[tuple[str, ...], list[float]]
"""A table's numbers, by the words that start each row."""


class Findings(NamedTuple):
    """The numbers of the paper's tables, for one seed."""

    targets: Targets
    """Of test, or of dev where there is no test."""
    clusters: np.ndarray | None
    """Of those items."""
    methods: dict[str, Prediction]
    views: Rows
    losses: Rows
    regulariser: Rows
    correlations: Rows
    """Each metric's coefficient, and then each one's p-value."""
    aggregation: Rows
    best: dict[str, dict[str, float]]
    """Each view's coefficients, chosen on dev."""


def metrics_of(plan: Plan) -> dict[str, Loss]:
    """The paper's three, any other built-in term that is in use, and all of the user's own."""
    used = (x for x in TERMS if x != "l2" and (plan.loss.get(x) or any(plan.sweep.grid.get(x, ()))))
    return {name: TERMS[name] for name in (*METRICS, *used)} | plan.terms


def examine(stack: Stack, single: Stack, plan: Plan) -> Findings:
    """Run the paper's sweeps on a stack of members on several views. `single` is BERT-CE."""
    split, options, own = list(stack.splits)[-1], plan.search, plan.terms
    targets, metrics = stack.targets(split), metrics_of(plan)

    def members(view: str, count: int) -> Stack:
        return stack.select([m for m, x in enumerate(stack.members) if x.startswith(view)][:count])

    def row(said: Prediction) -> list[float]:
        return list(score(said, targets, metrics).values())

    def scores(swept: Sweep) -> np.ndarray:
        return np.stack([swept.scores[split][name] for name in metrics], 1)

    def settings(more: Mapping[str, Sequence[float]]) -> Settings:
        return settings_from({**plan.sweep.grid, **more}, plan.loss, plan.sweep.sample, plan.seed)

    def swept_over(chosen: Stack, grid: Settings, *sizes: int) -> Sweep:
        return sweep(chosen, grid, own, options, sizes, plan.sweep.subsets, list(metrics))

    grid, plain, count = settings({}), settings_from({}, plan.loss), plan.groups[0].members.count
    stacks = {view: chosen for view in VIEWS if (chosen := members(view, count)).members}
    methods = {"BERT-CE": averaging(single.splits[split].probs)}
    if "topann" in stacks:
        methods["Top-5 Voting"] = voting(members("topann", 5).splits[split].probs)
    views: Rows = {}
    aggregation: Rows = {}
    best, sweeps = {}, {}
    for view, chosen in stacks.items():
        name, probs = VIEWS[view], chosen.splits[split].probs
        sweeps[view] = swept = swept_over(chosen, grid)
        winner = swept.ranked(plan.sweep.select)[0]
        best[f"WEL-{name}"] = dict(zip(grid.names, grid.coefs[winner].tolist()))
        methods[f"WEL-{name}"] = mixture(probs, swept.weights[winner])
        views[name,] = row(mixture(probs, swept_over(chosen, plain).weights[0]))
        aggregation[name, "voting"] = row(voting(probs))
        aggregation[name, "averaging"] = row(averaging(probs))
        aggregation[name, "optimised"] = views[name,]
        aggregation[name, "optimised, best on dev"] = row(methods[f"WEL-{name}"])

    random, correlations = stacks["random"], Rows()
    for name in dict.fromkeys([*grid.names, *metrics]):
        swept = sweeps["random"]
        if name not in METRICS and name in metrics and not plan.sweep.grid.get(name):
            swept = swept_over(random, settings({name: _AXIS}))  # It has no axis of its own.
        if name in swept.settings.names:
            coefs = swept.settings.coefs[:, swept.settings.names.index(name)]
            correlations |= _correlations(name, coefs, scores(swept))
    by_size = swept_over(random, plain, *range(1, len(random.members) + 1))
    correlations["size", "means"] = _spearman(np.asarray(by_size.sizes), scores(by_size))

    cases = _combinations(list(metrics))
    coefs = np.array(
        [[*(x in case for x in metrics), l2] for l2 in (0, 1) for case in cases], float
    )
    without, added = np.split(scores(swept_over(random, Settings([*metrics, "l2"], coefs))), 2)
    names: list[Any] = [
        (" + ".join(x.upper() if x in METRICS else x for x in case),) for case in cases
    ]
    losses, change = (dict(zip(names, x.tolist())) for x in (without, added - without))
    return Findings(
        targets,
        stack.splits[split].clusters,
        methods,
        views,
        losses,
        change,
        correlations,
        aggregation,
        best,
    )


def _combinations(terms: Sequence[str]) -> list[tuple[str, ...]]:
    """The paper's seven combinations, and each further term alone and with each of those."""
    cases = [case for size in range(4) for case in itertools.combinations(METRICS, size)]
    return cases[1:] + [(*case, term) for term in terms if term not in METRICS for case in cases]


def _correlations(name: str, coefs: np.ndarray, scores: np.ndarray) -> Rows:
    """Over the mean score at each value, as the paper does, and over all settings."""
    if len(values := np.unique(coefs)) < 2:
        return {}
    means = np.stack([scores[coefs == value].mean(0) for value in values])
    return {
        (name, "means"): _spearman(values, means),
        (name, "all settings"): _spearman(coefs, scores),
    }


def _spearman(values: np.ndarray, scores: np.ndarray) -> list[float]:
    with warnings.catch_warnings(action="ignore"):  # A constant score has no correlation: NaN.
        results = [stats.spearmanr(values, column.round(7)) for column in scores.T]
    return [float(r.statistic) for r in results] + [float(r.pvalue) for r in results]

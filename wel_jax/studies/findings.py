"""What one seed's members show, for the tables of Huang et al. (2025). Arithmetic on a stack."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from wel_jax.config.plan import Plan
from wel_jax.evaluation.scores import Prediction, averaging, mixture, score, voting
from wel_jax.losses import TERMS, Loss, TaskTargets
from wel_jax.metrics import chosen_metrics
from wel_jax.search.sweep import Settings, Sweep, settings_from, sweep
from wel_jax.stack import Stack

METRICS = ("f1", "ce", "md")
VIEWS = {"random": "Random", "topann": "TopAnn", "own": "Own"}
VOTERS = 5
"""How many TopAnn members the paper's Top-5 Voting needs."""
_AXIS = (0.0, 1e-4, 1e-3, 0.01, 0.1, 1.0)

Rows = dict[tuple[str, ...], list[float]]
"""A table's numbers, by the words that start each row."""


class Findings(NamedTuple):
    """The numbers of the paper's tables, for one seed."""

    targets: TaskTargets
    """The labels of test, or of dev where there is no test."""
    clusters: np.ndarray | None
    """The clusters of those items."""
    methods: dict[str, Prediction]
    views: Rows
    losses: Rows
    regulariser: Rows
    correlations: Rows
    """Each metric's coefficient, and then each one's p-value."""
    aggregation: Rows
    best: dict[str, dict[str, float]]
    """Each view's coefficients, chosen on dev."""


def terms_of(plan: Plan) -> dict[str, Loss]:
    """Return the paper's three metrics, any other built-in term in use, and all the user's own."""
    metrics = {name: TERMS[name] for name in METRICS}
    for name, term in TERMS.items():
        is_used = plan.loss.get(name) or any(plan.sweep.grid.get(name, ()))
        if is_used and name != "l2":
            metrics[name] = term
    return metrics | plan.terms


def metrics_of(plan: Plan) -> dict[str, Loss]:
    """Return what the tables show: those terms, and the config's `metrics`."""
    return terms_of(plan) | chosen_metrics(plan.metrics)


class _Bench:
    """Runs one seed's sweeps with a plan's settings, and scores them on one held-out split."""

    def __init__(self, plan: Plan, split: str, targets: TaskTargets) -> None:
        """Score on the split named `split`, whose labels are `targets`."""
        self.plan = plan
        self.split = split
        self.targets = targets
        self.metrics = metrics_of(plan)
        self.configured = settings_from(grid={}, fixed=plan.loss)
        """The one setting of the plan's own coefficients."""

    def grid(self, added_axes: Mapping[str, Sequence[float]]) -> Settings:
        """Return the settings of the plan's `sweep.grid`, with further coefficients by term."""
        plan = self.plan
        axes = {**plan.sweep.grid, **added_axes}
        return settings_from(axes, plan.loss, plan.sweep.sample, plan.seed)

    def sweep(self, stack: Stack, settings: Settings, sizes: Sequence[int] = ()) -> Sweep:
        """Search a stack's weights for each setting, and for each number of members in `sizes`."""
        plan = self.plan
        subsets = plan.sweep.subsets
        return sweep(stack, settings, plan.terms, plan.search, sizes, subsets, self.metrics)

    def scores(self, swept: Sweep) -> np.ndarray:
        """Return a sweep's scores as [rows, metrics]."""
        return np.stack([swept.scores[self.split][name] for name in self.metrics], axis=1)

    def row(self, prediction: Prediction) -> list[float]:
        """Return a prediction's score in each metric."""
        return list(score(prediction, self.targets, self.metrics).values())


def examine(stack: Stack, single: Stack, plan: Plan) -> Findings:
    """Run the paper's sweeps and comparisons for one seed.

    Args:
        stack: The members of all views. A member's name starts with its view, as in `random-00`.
        single: The stack of BERT-CE alone, which is one encoder trained on the soft labels.
        plan: The joint loss, its search and its grid.
    """
    split = list(stack.splits)[-1]
    bench = _Bench(plan, split, stack.targets(split))
    stacks = {view: _first_members(stack, view, plan.values["members.count"]) for view in VIEWS}
    stacks = {view: of_view for view, of_view in stacks.items() if of_view.members}
    methods = {"BERT-CE": averaging(single.splits[split].distributions)}
    if "topann" in stacks:
        voters = _first_members(stack, "topann", count=VOTERS)
        methods["Top-5 Voting"] = voting(voters.splits[split].distributions)

    grid = bench.grid(added_axes={})
    views: Rows = {}
    aggregation: Rows = {}
    best = {}
    sweeps = {}
    for view, of_view in stacks.items():
        name = VIEWS[view]
        probs = of_view.splits[split].distributions
        sweeps[view] = bench.sweep(of_view, grid)
        winner = sweeps[view].ranked(plan.sweep.select)[0]
        best[f"WEL-{name}"] = dict(zip(grid.names, grid.coefs[winner].tolist()))
        methods[f"WEL-{name}"] = mixture(probs, sweeps[view].weights[winner])
        (configured_weights,) = bench.sweep(of_view, bench.configured).weights
        optimised = bench.row(mixture(probs, configured_weights))
        views[(name,)] = optimised
        aggregation[name, "voting"] = bench.row(voting(probs))
        aggregation[name, "averaging"] = bench.row(averaging(probs))
        aggregation[name, "optimised"] = optimised
        aggregation[name, "optimised, best on dev"] = bench.row(methods[f"WEL-{name}"])

    losses, regulariser = _loss_rows(bench, stacks["random"])
    return Findings(
        targets=bench.targets,
        clusters=stack.splits[split].clusters,
        methods=methods,
        views=views,
        losses=losses,
        regulariser=regulariser,
        correlations=_correlation_rows(bench, stacks["random"], sweeps["random"]),
        aggregation=aggregation,
        best=best,
    )


def _first_members(stack: Stack, view: str, count: int) -> Stack:
    """Return the stack of the first `count` members with this view, or of as many as there are."""
    indices = [index for index, name in enumerate(stack.members) if name.startswith(view)]
    return stack.select(indices[:count])


def _loss_rows(bench: _Bench, stack: Stack) -> tuple[Rows, Rows]:
    """Search the weights with each combination of loss terms, each at a coefficient of 1.

    Returns:
        The scores of each combination, and how much they change when the term `l2` is added.
    """
    terms = list(terms_of(bench.plan))
    combinations = _combinations(terms)
    uses_term = np.array([[term in used for term in terms] for used in combinations], float)
    without_l2 = np.column_stack([uses_term, np.zeros(len(combinations))])
    with_l2 = np.column_stack([uses_term, np.ones(len(combinations))])
    settings = Settings([*terms, "l2"], np.concatenate([without_l2, with_l2]))
    plain, regularised = np.split(bench.scores(bench.sweep(stack, settings)), 2)
    losses: Rows = {}
    changes: Rows = {}
    for used, scores, change in zip(combinations, plain, regularised - plain):
        name = " + ".join(term.upper() if term in METRICS else term for term in used)
        losses[(name,)] = scores.tolist()
        changes[(name,)] = change.tolist()
    return losses, changes


def _combinations(terms: Sequence[str]) -> list[tuple[str, ...]]:
    """List the sets of loss terms to compare.

    The paper's seven are the non-empty subsets of F1, CE and MD. Any other of the `terms` is tried
    alone, and added to each of those seven.
    """
    papers = [used for size in (1, 2, 3) for used in itertools.combinations(METRICS, size)]
    combinations = list(papers)
    for term in terms:
        if term not in METRICS:
            combinations += [(*used, term) for used in [(), *papers]]
    return combinations


def _correlation_rows(bench: _Bench, stack: Stack, grid_sweep: Sweep) -> Rows:
    """Return the Spearman correlations of the scores with each coefficient, and with ensemble size.

    Args:
        bench: What sweeps and scores.
        stack: The Random members.
        grid_sweep: Their sweep over the plan's grid.
    """
    rows: Rows = {}
    terms = terms_of(bench.plan)
    for term in dict.fromkeys([*grid_sweep.settings.names, *terms]):
        swept = grid_sweep
        is_further_metric = term in terms and term not in METRICS
        if is_further_metric and not bench.plan.sweep.grid.get(term):
            swept = bench.sweep(stack, bench.grid({term: _AXIS}))  # It has no axis of its own.
        if term in swept.settings.names:
            coefs = swept.settings.coefs[:, swept.settings.names.index(term)]
            rows |= _correlations(term, coefs, bench.scores(swept))
    sizes = range(1, len(stack.members) + 1)
    by_size = bench.sweep(stack, bench.configured, sizes)
    rows["size", "means"] = _spearman(np.array(sizes), bench.scores(by_size))
    return rows


def _correlations(term: str, coefs: np.ndarray, scores: np.ndarray) -> Rows:
    """Correlate a term's [settings] coefficients with the [settings, metrics] scores, if they vary.

    One row takes the mean score at each value, as the paper does, and one takes all settings.
    """
    values = np.unique(coefs)
    if len(values) < 2:
        return {}
    mean_scores = np.stack([scores[coefs == value].mean(0) for value in values])
    return {
        (term, "means"): _spearman(values, mean_scores),
        (term, "all settings"): _spearman(coefs, scores),
    }


def _spearman(values: np.ndarray, scores: np.ndarray) -> list[float]:
    """Correlate [rows] values with each column of [rows, metrics] scores, by rank.

    Returns:
        Each metric's correlation, followed by each metric's p-value.
    """
    with warnings.catch_warnings(action="ignore"):  # A constant score has no correlation: NaN.
        tests = [stats.spearmanr(values, column.round(7)) for column in scores.T]
    return [float(test.statistic) for test in tests] + [float(test.pvalue) for test in tests]

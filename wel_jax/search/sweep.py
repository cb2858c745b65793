"""Many settings of the joint loss on one stack."""

import itertools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from wel_jax.config.plan import SearchPlan
from wel_jax.errors import WelError, listing
from wel_jax.losses import Loss, metrics_for
from wel_jax.method import search_and_prune
from wel_jax.metrics import Criterion
from wel_jax.runtime.progress import progress_bar
from wel_jax.search.objective import SplitArrays, check_terms, evaluate, resolve
from wel_jax.search.solve import solve
from wel_jax.stack import Stack

MAX_SETTINGS = 10_000_000
_CHUNK = 8192
"""How many searches run at once."""
_PAPERS_TERMS = ("f1", "ce", "md", "l2")


class Settings(NamedTuple):
    """Settings of the joint loss: its terms' names, and their coefficients in each."""

    names: list[str]
    coefs: np.ndarray
    """[settings, names]"""


class Sweep(NamedTuple):
    """One row per setting, and per size where sizes are swept."""

    settings: Settings
    sizes: np.ndarray | None
    loss: np.ndarray
    members: np.ndarray
    """How many were not pruned."""
    scores: dict[str, dict[str, np.ndarray]]
    """By split and metric."""
    weights: np.ndarray
    metrics: Mapping[str, Loss]

    def ranked(self, select: str) -> np.ndarray:
        """Return the rows' indices from best to worst by a `sweep.select`, and then by dev CE."""
        dev = self.scores["dev"]
        metric, sign = Criterion.of(select, self.metrics)
        return np.lexsort((dev["ce"], (sign * dev[metric]).round(7)))

    def scores_of(self, row: int) -> dict[str, dict[str, float]]:
        """Return one row's scores, by split and metric."""
        return {
            split: {metric: values[row] for metric, values in by_metric.items()}
            for split, by_metric in self.scores.items()
        }

    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns of `sweep.csv`, by their names."""
        columns = {}
        for name, coefficients in zip(self.settings.names, self.settings.coefs.T):
            columns[f"coef_{name}"] = coefficients
        if self.sizes is not None:
            columns["size"] = self.sizes
        columns["loss"] = self.loss
        columns["members"] = self.members
        for split, by_metric in self.scores.items():
            for metric, values in by_metric.items():
                columns[f"{split}_{metric}"] = values
        for member, weights in enumerate(self.weights.T):
            columns[f"w_{member}"] = weights
        return columns


def settings_from(
    grid: Mapping[str, Sequence[float]], fixed: Mapping[str, float], sample: int = 0, seed: int = 0
) -> Settings:
    """Return every point of a grid of coefficients, or a random sample from its ranges.

    A setting whose coefficients are all 0 is left out.

    Args:
        grid: The coefficients to try, by term.
        fixed: The coefficient of each term that has none in the grid.
        sample: How many settings to draw from the grid's ranges, or 0 for all of its points.
        seed: The seed of that draw.

    >>> settings_from({"ce": [0, 1]}, {"md": 2}).coefs.tolist()
    [[0.0, 2.0], [1.0, 2.0]]
    """
    axes = _axes(grid, fixed)
    count = sample or math.prod(len(axis) for axis in axes.values())
    if count > MAX_SETTINGS:
        raise WelError(
            f"the sweep has {count:,} settings, and the limit is {MAX_SETTINGS:,}. Shorten"
            " sweep.grid, or draw some with --config.sweep.sample=10000."
        )
    if not any(axis.any() for axis in axes.values()):
        raise WelError("every coefficient in sweep.grid is 0. Give a term a value above 0.")
    if sample:
        return Settings(list(axes), _draw_settings(list(axes.values()), sample, seed))
    points = np.array(list(itertools.product(*axes.values())))
    return Settings(list(axes), points[points.any(1)])


def _axes(grid: Mapping[str, Sequence[float]], fixed: Mapping[str, float]) -> dict[str, np.ndarray]:
    """Return the coefficients to try for each term: its entry in `grid`, or else its `fixed` one.

    The paper's terms come first. Any other term is left out if all its coefficients are 0.
    """
    names = {**fixed, **grid}
    papers_terms = [name for name in _PAPERS_TERMS if name in names]
    other_terms = [name for name in names if name not in _PAPERS_TERMS]
    axes = {}
    for name in papers_terms + other_terms:
        axis = np.atleast_1d(np.array(grid.get(name, ()), float))
        if not len(axis):
            axis = np.array([fixed.get(name, 0.0)], float)
        if axis.any() or name in papers_terms:
            axes[name] = axis
    return axes


def _draw_settings(axes: Sequence[np.ndarray], count: int, seed: int) -> np.ndarray:
    """Return [count, axes] random coefficients, of which no row is all zeros."""
    rng = np.random.default_rng(seed)
    settings = np.empty((0, len(axes)))
    while len(settings) < count:
        drawn = np.stack([_draw_coefficients(axis, count, rng) for axis in axes], axis=1)
        settings = np.concatenate([settings, drawn[drawn.any(1)]])
    return settings[:count]


def _draw_coefficients(axis: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` coefficients for one term, whose values in the grid are `axis`.

    They are log-uniform between its least and its greatest positive value. A coefficient is 0
    instead with the same chance as a value picked from `axis` is.
    """
    if not axis.any():
        return np.zeros(count)
    logs = np.log(axis[axis > 0])
    values = np.exp(rng.uniform(logs.min(), logs.max(), count))
    # Three digits are short enough to type, so the printed command gives the same setting.
    rounded = np.array([float(f"{value:.3g}") for value in values])
    is_positive = rng.choice(axis, count) > 0
    return rounded * is_positive


def sweep_metrics(
    stack: Stack, names: Sequence[str], own_terms: Mapping[str, Loss]
) -> dict[str, Loss]:
    """Return what to score a stack by: the usual metrics, the named terms and the user's own."""
    is_ordered = stack.values is not None
    terms = resolve([*names, *own_terms], own_terms, is_ordered)
    return metrics_for(is_ordered, terms)


def sweep(
    stack: Stack,
    settings: Settings,
    own_terms: Mapping[str, Loss],
    plan: SearchPlan,
    sizes: Sequence[int] = (),
    subsets: int = 1,
    scored: Mapping[str, Loss] | None = None,
) -> Sweep:
    """Search the members' weights for every setting of the joint loss, and score them.

    Args:
        stack: The members' logits.
        settings: The coefficients to try.
        own_terms: The user's own terms, by name.
        plan: The optimiser and its budget.
        sizes: Numbers of members to try each setting with. By default it has all of them.
        subsets: How many random subsets of the members are searched for each size. The row of that
            size has their mean.
        scored: Further metrics to score, by name.
    """
    metrics = sweep_metrics(stack, settings.names, own_terms) | dict(scored or {})
    terms = resolve(settings.names, own_terms, ordered=stack.values is not None)
    splits = {name: SplitArrays.of(stack, name) for name in stack.splits}
    check_terms(metrics, splits["dev"])
    masks = _member_masks(len(stack.members), sizes, subsets, plan.seed)
    searches_per_row = subsets if sizes else 1
    searches = len(settings.coefs) * len(masks)
    searches_at_once = max(1, _CHUNK // searches_per_row) * searches_per_row

    pieces = []
    label = f"Sweeping {len(settings.coefs):,} settings"
    with progress_bar(label, searches) as bar, ThreadPoolExecutor(max_workers=1) as spare_core:
        # The scores' programs compile on another core, while the search's does.
        spare_core.submit(evaluate, list(terms.values()), splits["dev"], masks[:1])
        for split in splits.values():
            spare_core.submit(evaluate, list(metrics.values()), split, masks[:1])
        for first in range(0, searches, searches_at_once):
            numbers = np.arange(first, min(first + searches_at_once, searches))
            setting, mask = np.divmod(numbers, len(masks))
            coefs, allowed = settings.coefs[setting], masks[mask]
            weights, loss = solve(terms, splits["dev"], coefs, allowed, plan, search_and_prune)
            scores = _score_weights(weights, metrics, splits)
            by_search = np.column_stack([loss, np.count_nonzero(weights, axis=1), *scores, weights])
            pieces.append(by_search.reshape(-1, searches_per_row, by_search.shape[1]).mean(1))
            bar.update(len(numbers))

    # The columns are taken in the order in which `by_search` stacked them.
    columns = iter(np.concatenate(pieces).T)
    return Sweep(
        settings=Settings(settings.names, settings.coefs.repeat(len(sizes) or 1, axis=0)),
        sizes=np.tile(sizes, len(settings.coefs)) if sizes else None,
        loss=next(columns),
        members=next(columns),
        scores={split: {metric: next(columns) for metric in metrics} for split in splits},
        weights=np.stack(list(columns), axis=1),
        metrics=metrics,
    )


def _score_weights(
    weights: np.ndarray, metrics: Mapping[str, Loss], splits: Mapping[str, SplitArrays]
) -> list[np.ndarray]:
    """Return each split's [searches, metrics] scores of [searches, members] weights.

    Many searches end at the same weights, which are scored once.
    """
    distinct, distinct_of_search = np.unique(weights, axis=0, return_inverse=True)
    functions = list(metrics.values())
    return [evaluate(functions, split, distinct)[distinct_of_search] for split in splits.values()]


def _member_masks(members: int, sizes: Sequence[int], subsets: int, seed: int) -> np.ndarray:
    """Return masks of the members that each search may use, as [len(sizes) * subsets, members].

    For each size there are `subsets` random subsets of that many members. With no sizes there is
    one mask, of all members.
    """
    if not sizes:
        return np.ones((1, members), bool)
    too_large = [size for size in sizes if size > members]
    if too_large:
        raise WelError(
            f"sweep.sizes has {listing(too_large)}, and the stack has only {members} members."
            " Remove the larger sizes."
        )
    in_order = np.tile(np.arange(members), (subsets, 1))
    masks = []
    for size in sizes:
        shuffled = np.random.default_rng([seed, size]).permuted(in_order, axis=1)
        masks.append(shuffled < size)
    return np.concatenate(masks)

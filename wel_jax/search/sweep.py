"""Many settings of the joint loss on one stack."""

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from wel_jax.config.plan import SearchPlan
from wel_jax.errors import WelError, listing
from wel_jax.losses import Loss, metrics_for, sign
from wel_jax.runtime.progress import progress_bar
from wel_jax.search.objective import SplitArrays, check_terms, evaluate, resolve
from wel_jax.search.solve import solve
from wel_jax.stack import Stack

MAX_SETTINGS = 10_000_000
_CHUNK = 8192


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

    def ranked(self, metric: str) -> np.ndarray:
        """The rows from best to worst on dev. Ties go to the lower CE."""
        dev = self.scores["dev"]
        return np.lexsort((dev["ce"], (sign(metric) * dev[metric]).round(7)))

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of `sweep.csv`."""
        found = {f"coef_{name}": c for name, c in zip(self.settings.names, self.settings.coefs.T)}
        found |= {} if self.sizes is None else {"size": self.sizes}
        found |= {"loss": self.loss, "members": self.members}
        found |= {f"{s}_{m}": v for s, scores in self.scores.items() for m, v in scores.items()}
        return found | {f"w_{member}": weights for member, weights in enumerate(self.weights.T)}


def settings_from(
    grid: Mapping[str, Sequence[float]], fixed: Mapping[str, float], sample: int = 0, seed: int = 0
) -> Settings:
    """Every point of the grid, or a random sample, less the all-zero setting.

    A term with no axis keeps its `fixed` coefficient. A sample is log-uniform over an axis's
    positive range, and 0 as often as the axis is.
    """
    axes = {name: np.atleast_1d(np.array(values, float)) for name, values in grid.items()}
    empty = [name for name in {**fixed, **grid} if not len(axes.get(name, ()))]
    axes |= {name: np.array([fixed.get(name, 0.0)]) for name in empty}
    usual = ("f1", "ce", "md", "l2")
    order = sorted(
        {**fixed, **grid}, key=lambda name: usual.index(name) if name in usual else len(usual)
    )
    axes = {name: axes[name] for name in order if axes[name].any() or name in usual}
    if (count := sample or np.prod([len(a) for a in axes.values()], dtype=float)) > MAX_SETTINGS:
        raise WelError(
            f"the sweep has {count:,.0f} settings, and the limit is {MAX_SETTINGS:,}. Shorten"
            " sweep.grid, or draw some with --config.sweep.sample=10000."
        )
    if not any(axis.any() for axis in axes.values()):
        raise WelError("every coefficient in sweep.grid is 0. Give a term a value above 0.")
    if sample:
        coefs, rng = np.empty((0, len(axes))), np.random.default_rng(seed)
        while len(coefs) < sample:
            drawn = np.stack([_draw(axis, sample, rng) for axis in axes.values()], 1)
            coefs = np.concatenate([coefs, drawn[drawn.any(1)]])[:sample]
    else:
        coefs = np.array(list(itertools.product(*axes.values())))
    return Settings(list(axes), coefs[coefs.any(1)])


def _draw(axis: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if not len(logs := np.log(axis[axis > 0])):
        return np.zeros(count)
    values = np.exp(rng.uniform(logs.min(), logs.max(), count))
    # Three digits are short enough to type, so the printed command gives the same setting.
    rounded = np.array([float(f"{value:.3g}") for value in values])
    return rounded * (rng.choice(axis, count) > 0)


def sweep_metrics(stack: Stack, names: Sequence[str], own: Mapping[str, Loss]) -> dict[str, Loss]:
    """The usual metrics, the swept terms, and all of the user's own."""
    ordered = stack.values is not None
    return metrics_for(ordered, resolve([*names, *own], own, ordered))


def sweep(
    stack: Stack,
    settings: Settings,
    own: Mapping[str, Loss],
    plan: SearchPlan,
    sizes: Sequence[int] = (),
    subsets: int = 1,
    scored: Sequence[str] = (),
) -> Sweep:
    """Search every setting. With `sizes`, a row is the mean over seeded subsets of that size.

    The terms in `scored` are scored even if no setting uses them.
    """
    metrics = sweep_metrics(stack, [*settings.names, *scored], own)
    terms = resolve(settings.names, own, stack.values is not None)
    arrays = {split: SplitArrays.of(stack, split) for split in stack.splits}
    check_terms(metrics, arrays["dev"])
    masks = _subsets(len(stack.members), sizes, subsets, plan.seed)
    draws, searches = masks.shape[1], len(settings.coefs) * masks[..., 0].size
    chunk, masks, pieces = max(1, _CHUNK // draws) * draws, masks.reshape(-1, masks.shape[2]), []
    label = f"Sweeping {len(settings.coefs):,} settings"
    with progress_bar(label, searches) as bar, ThreadPoolExecutor(1) as spare:
        # The scores' programs compile on another core, while the search's does.
        for used, split in [(terms, arrays["dev"]), *((metrics, x) for x in arrays.values())]:
            spare.submit(evaluate, list(used.values()), split, masks[:1])
        for first in range(0, searches, chunk):
            setting, mask = np.divmod(np.arange(first, min(first + chunk, searches)), len(masks))
            weights, loss = solve(terms, arrays["dev"], settings.coefs[setting], masks[mask], plan)
            distinct, place = np.unique(weights, axis=0, return_inverse=True)
            scores = [evaluate(list(metrics.values()), e, distinct)[place] for e in arrays.values()]
            table = np.column_stack([loss, (weights > 0).sum(1), *scores, weights])
            pieces.append(table.reshape(-1, draws, table.shape[1]).mean(1))
            bar.update(len(setting))
    loss, members, *rest = np.concatenate(pieces).T
    columns = iter(rest)
    by_split = {split: {name: next(columns) for name in metrics} for split in arrays}
    rows = Settings(settings.names, settings.coefs.repeat(len(sizes) or 1, 0))
    size = np.tile(sizes, len(settings.coefs)) if sizes else None
    return Sweep(rows, size, loss, members, by_split, np.stack(list(columns), 1))


def _subsets(members: int, sizes: Sequence[int], count: int, seed: int) -> np.ndarray:
    """[sizes, count, members]: which members each search may use."""
    if not sizes:
        return np.ones((1, 1, members), bool)
    if max(sizes) > members:
        raise WelError(
            f"sweep.sizes has {listing(s for s in sizes if s > members)}, and the stack has only"
            f" {members} members. Remove the larger sizes."
        )
    ranks = np.tile(np.arange(members), (count, 1))
    return np.stack([np.random.default_rng([seed, n]).permuted(ranks, axis=1) < n for n in sizes])

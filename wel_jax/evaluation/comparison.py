"""Several methods on the same items, each against the first, over one seed or several."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import Prediction, bootstrap, score
from wel_jax.losses import Loss, Targets, metrics_for, sign

BETTER, WORSE, UNCLEAR = "better", "worse", "no clear difference"
FEWEST_ITEMS = 30
"""On fewer items than this, a bootstrap interval is too narrow to rest a verdict on."""


class Scored(NamedTuple):
    """One metric of one method."""

    seeds: np.ndarray
    """[seeds]: its value."""
    resamples: np.ndarray
    """[seeds, resamples]: its value on resampled items, which are the same for all methods."""

    @property
    def deviation(self) -> float | None:
        """The standard deviation over the seeds, if there are several."""
        return float(self.seeds.std(ddof=1)) if len(self.seeds) > 1 else None


class Estimate(NamedTuple):
    """A mean over the seeds, its 95% interval, and the two-sided p-value of its being 0."""

    value: float
    interval: list[float]
    p: float


def scored(
    seeds: Sequence[Prediction], targets: Targets, metrics: Mapping[str, Loss], resamples: Resamples
) -> dict[str, Scored]:
    """Each metric of one method's predictions, of which there is one per seed."""
    values = [score(said, targets, metrics) for said in seeds]
    drawn = [bootstrap(said, targets, metrics, resamples) for said in seeds]
    return {
        m: Scored(*(np.array([x[m] for x in each]) for each in (values, drawn))) for m in metrics
    }


def estimate(ours: Scored, theirs: Scored | None = None) -> Estimate:
    """A method's score, or its paired difference from another's.

    With one seed each, this is the percentile bootstrap over items. With more, the variance is
    that of the bootstrap plus each method's variance over its seeds, divided by their number. The
    interval is then Student's, with Satterthwaite's degrees of freedom. A method with one seed is
    taken to vary as the other does.
    """
    sides = [ours] if theirs is None else [ours, theirs]
    value = float(sum(s * x.seeds.mean() for s, x in zip((1, -1), sides)))
    drawn: Any = sum(s * x.resamples.mean(0) for s, x in zip((1, -1), sides))
    if not (several := [x.seeds for x in sides if len(x.seeds) > 1]):
        tail = min((drawn < 1e-6).sum(), (drawn > -1e-6).sum())
        return Estimate(value, interval(drawn), min(1.0, 2 * (tail + 1) / (len(drawn) + 1)))
    alone = len(sides) - len(several)
    parts = [(x.var(ddof=1) * (1 / len(x) + alone), len(x) - 1) for x in several]
    if (variance := drawn.var(ddof=1) + sum(part for part, _ in parts)) < 1e-14:
        return Estimate(value, [value, value], float(abs(value) < 1e-6))
    student = stats.t(variance**2 / max(sum(part**2 / n for part, n in parts), 1e-6 * variance**2))
    half = float(student.ppf(0.975) * variance**0.5)
    p = float(2 * student.sf(abs(value) / variance**0.5))
    return Estimate(value, [value - half, value + half], p)


def judge(ends: Sequence[float]) -> str:
    """Return the verdict on a difference of which less is better, from the ends of its interval."""
    if max(ends) < -1e-6:
        return BETTER
    return WORSE if min(ends) > 1e-6 else UNCLEAR


def compare(
    predictions: Mapping[str, Sequence[Prediction]],
    targets: Targets,
    clusters: np.ndarray | None = None,
) -> dict[str, Any]:
    """Each method's `results`, `deviations` and `intervals`, and its `paired` difference.

    That is from the first method. A `verdict` is clear where its 95% interval leaves out 0. The
    items of one of the `clusters` are resampled together.
    """
    metrics = metrics_for(targets.values is not None)
    resamples = Resamples.of(len(targets.hard), clusters)
    each = {name: scored(seeds, targets, metrics, resamples) for name, seeds in predictions.items()}
    first, *others = predictions

    def paired(name: str, metric: str) -> dict[str, Any]:
        difference, ends, p = estimate(each[name][metric], each[first][metric])
        verdict = judge([sign(metric) * end for end in ends])
        if resamples.items < FEWEST_ITEMS:
            verdict = UNCLEAR
        return {"difference": difference, "interval": ends, "p": p, "verdict": verdict}

    def of_each(figure: Any) -> dict[str, Any]:
        return {name: {m: figure(x) for m, x in own.items()} for name, own in each.items()}

    return {
        "items": resamples.items,
        "clusters": resamples.clusters,
        "seeds": {name: len(seeds) for name, seeds in predictions.items()},
        "results": of_each(lambda x: float(x.seeds.mean())),
        "deviations": of_each(lambda x: x.deviation),
        "intervals": of_each(lambda x: estimate(x).interval),
        "paired": {name: {metric: paired(name, metric) for metric in metrics} for name in others},
    }

"""Figures that are reported and never optimised: the field's usual ones, and a user's own.

Each is a function of `(probs, targets, weights)`, as a term in `losses.py` is.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from wel_jax.errors import WelError, listing
from wel_jax.losses import TERMS, Loss, Targets, entropy_cells, macro_f1, micro_f1, total_variation
from wel_jax.questions import AnyArray, library_of

ANNOTATOR_F1 = "annotator_f1"
"""It scores single judgements, so it is not among the functions here."""
_LEAST_VARIANCE = 1e-10


def soft_f1(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return macro F1 with shares in place of labels (Kurniawan et al., 2025).

    A class scores `2 * sum(min(p, soft)) / sum(p + soft)` over the items. One that has no share on
    either side is left out of the mean.
    """
    arrays = library_of(probs)
    overlaps = arrays.minimum(probs, targets.soft).sum(0)
    sizes = (probs + targets.soft).sum(0)
    is_present = sizes > 0
    return (2 * overlaps / arrays.where(is_present, sizes, 1)).sum() / is_present.sum()


def entropy_correlation(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return Pearson's correlation of the items' predicted and observed entropies.

    That is the measure of Uma et al. (2021). It is 0 if either is the same for all items.
    """
    arrays = library_of(probs)
    predicted = entropy_cells(probs).sum(-1)
    observed = entropy_cells(targets.soft).sum(-1)
    covariance = ((predicted - predicted.mean()) * (observed - observed.mean())).mean()
    both_vary = arrays.minimum(predicted.var(), observed.var()) > _LEAST_VARIANCE
    spreads = arrays.where(both_vary, predicted.std() * observed.std(), arrays.inf)
    return covariance / spreads


BUILT_IN: Mapping[str, Loss] = {
    "js": TERMS["js"],
    "kl": TERMS["kl"],
    "tv": total_variation,
    "brier": TERMS["brier"],
    "ece": TERMS["ece"],
    "soft_f1": soft_f1,
    "entropy_correlation": entropy_correlation,
}


def chosen_metrics(section: Mapping[str, object]) -> dict[str, Loss]:
    """Return the functions of a config's `metrics`: those that are turned on, and the user's own.

    >>> list(chosen_metrics({"js": True, "kl": False, "mine": lambda probs, targets, weights: 0}))
    ['js', 'mine']
    """
    built_in = {name: metric for name, metric in BUILT_IN.items() if section.get(name) is True}
    return built_in | {name: value for name, value in section.items() if callable(value)}


def direction(metric: Loss) -> float | None:
    """Return -1 if higher is better, 1 if lower is, and None for a user's own metric."""
    if metric in (micro_f1, macro_f1, soft_f1, entropy_correlation):
        return -1.0
    return 1.0 if metric in (*TERMS.values(), total_variation) else None


class Criterion(NamedTuple):
    """The dev metric that picks the best of several settings."""

    metric: str
    sign: float
    """What to multiply it by, so that less is better."""

    @classmethod
    def of(
        cls, select: str, metrics: Mapping[str, Loss], of_people: Collection[str] = ()
    ) -> "Criterion":
        """Return the criterion that `sweep.select` names, or refuse it.

        Args:
            select: A metric's name. A user's own is minimised, or with a `-` before it maximised.
            metrics: The functions that are scored, by name.
            of_people: The names of any scores on single judgements.

        >>> Criterion.of("f1", TERMS)
        Criterion(metric='f1', sign=-1.0)
        """
        name = select.removeprefix("-")
        if name not in (*metrics, *of_people):
            raise WelError(
                f'sweep.select is "{select}". Choose from {listing([*metrics, *of_people])}.'
            )
        if name in metrics:
            known_sign = direction(metrics[name])
        else:
            known_sign = -1.0 if name == ANNOTATOR_F1 else 1.0
        if name == select:
            return cls(name, known_sign or 1.0)
        if known_sign:
            raise WelError(
                f'sweep.select is "{select}". Only a metric of your own takes a sign. Write {name}.'
            )
        return cls(name, -1.0)

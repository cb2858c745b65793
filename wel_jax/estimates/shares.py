"""Each class's share in a pool, and in each of its groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.estimates.pool import Grouping
from wel_jax.estimates.predictors import Predictions
from wel_jax.estimates.regression import Design, Predicted, Share, corrected_share, fit_slopes


class Sample(NamedTuple):
    """People's labels of some rows of a pool."""

    rows: np.ndarray
    answers: np.ndarray
    """[sampled items, questions, answers], each one's shares."""
    strata: Grouping
    """The parts of the pool that were each sampled at a rate of their own."""


class GroupShare(NamedTuple):
    """One class in one group of the pool."""

    group: str | None
    """None for the whole pool."""
    label: str
    items: int
    labelled: int
    estimate: Share | None
    """None if the sample has no item of the group, or of a stratum that is part of it."""
    alone: Share | None
    """What the sample says without the predictions."""


def by_majority(data: Annotations) -> np.ndarray:
    """Return [items, questions, answers]: 1 for the majority's answer, shared out in a tie."""
    is_leading = np.isclose(data.tallies, data.tallies.max(-1, keepdims=True))
    return is_leading / is_leading.sum(-1, keepdims=True)


class _Part(NamedTuple):
    """The whole pool, or one of its groups."""

    name: str | None
    sampled: np.ndarray
    """The indices of its items among those of the sample."""
    design: Design
    can_be_estimated: bool


def estimate_shares(
    sample: Sample, predictions: Predictions, by: Grouping | None
) -> list[GroupShare]:
    """Estimate each class's share in the whole pool, and then in each group of `by`."""
    task = predictions.task
    whole = Grouping.whole(len(sample.strata.group))
    groupings = [whole, by] if by else [whole]
    parts = [part for grouping in groupings for part in _parts(sample, grouping, grouping is whole)]
    stratum = sample.strata.group[sample.rows]

    shares_by_part: list[list[GroupShare]] = [[] for _ in parts]
    for question in range(len(task.questions)):
        predictors, means_by_part = _summarise(predictions, question, sample.rows, groupings)
        observed = sample.answers[:, question]
        fit = fit_slopes(predictors, observed, stratum)
        for index in np.flatnonzero(task.question_of_class == question):
            answer = task.answer_of_class[index]
            for part, means, shares in zip(parts, means_by_part, shares_by_part):
                predicted = Predicted(
                    explained=fit.explained[part.sampled, answer],
                    held_out=fit.held_out[part.sampled, answer],
                    pool_mean=means @ fit.slopes[:, answer],
                )
                shares.append(_share(part, task.classes[index], observed[:, answer], predicted))
    return [share for shares in shares_by_part for share in shares]


def _parts(sample: Sample, grouping: Grouping, is_whole: bool) -> Iterator[_Part]:
    """Yield each group of a grouping, with how its items were sampled."""
    strata = sample.strata
    stratum = strata.group[sample.rows]
    labelled_by_stratum = np.bincount(stratum, minlength=len(strata.names))
    weights = strata.sizes[stratum] / labelled_by_stratum[stratum]
    has_unsampled_stratum = grouping.means(labelled_by_stratum[strata.group] == 0) > 0
    for group, (name, size) in enumerate(zip(grouping.names, grouping.sizes.tolist())):
        sampled = np.flatnonzero(grouping.group[sample.rows] == group)
        # Only in the whole pool is it fixed how many items each stratum gives.
        fixed_stratum = stratum if is_whole else np.zeros(len(sampled), int)
        design = Design(weights[sampled], fixed_stratum, pool_size=size)
        can_be_estimated = len(sampled) > 0 and not has_unsampled_stratum[group]
        yield _Part(None if is_whole else name, sampled, design, can_be_estimated)


def _share(part: _Part, label: str, observed: np.ndarray, predicted: Predicted) -> GroupShare:
    """Estimate a class's share in one part, given people's shares of it in the whole sample."""
    estimate = alone = None
    if part.can_be_estimated:
        estimate = corrected_share(observed[part.sampled], part.design, predicted)
        alone = corrected_share(observed[part.sampled], part.design)
    return GroupShare(part.name, label, part.design.pool_size, len(part.sampled), estimate, alone)


def _summarise(
    predictions: Predictions, question: int, rows: np.ndarray, groupings: list[Grouping]
) -> tuple[np.ndarray, np.ndarray]:
    """Return all that the regression needs of a question's predictors.

    Returns:
        Their [sampled items, predictors] values on these rows, and their [groups, predictors] means
        in the groups of one grouping after another.
    """
    group_count = sum(len(grouping.names) for grouping in groupings)
    of_sample, means = [np.zeros((len(rows), 0))], [np.zeros((group_count, 0))]
    for _, values in predictions.predictors(question):
        of_sample.append(values[rows])
        means.append(np.concatenate([grouping.means(values) for grouping in groupings]))
    return np.column_stack(of_sample), np.column_stack(means)

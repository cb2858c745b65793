"""The stage that models the annotators. It needs only the stack, so it never trains a member."""

import logging
from collections.abc import Sequence

import jax
import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators import fitting
from wel_jax.annotators.model import AnnotatorModel
from wel_jax.annotators.panels import fit_concentration
from wel_jax.annotators.traits import Roster
from wel_jax.config.plan import AnnotatorsPlan
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.people import People
from wel_jax.evaluation.report import PeopleFacts

log = logging.getLogger(__name__)


def fit_people(
    plan: AnnotatorsPlan, data: Annotations, roster: Roster | None, dev_probs: np.ndarray
) -> tuple[People | None, PeopleFacts | None]:
    """Fit the annotator model, which says how each annotator differs from the crowd.

    Args:
        plan: Whether to fit one, and any fixed shrinkage.
        data: Annotations that were split.
        roster: The annotators and their traits, or None where they are not named.
        dev_probs: [dev items, questions, answers], the crowd's predicted distributions.

    Returns:
        The model with its people, and what the report says of it. Both are None if the plan asks
        for no model, or the annotators are not named.
    """
    if not (plan.model and roster):
        return None, None
    train = data.part("train")
    dev = data.part("dev")
    shrinks_to_try = (plan.shrink,) if plan.shrink else fitting.SHRINKS
    model, shrinks = _fit_each_question(train, dev, dev_probs, roster, shrinks_to_try)
    if not any(shrinks):
        log.info("Knowing the annotator does not help on dev, so each is predicted as the crowd.")
    # The roster ends with any people who have only a profile.
    judged = np.pad(train.workloads > 0, (0, len(roster.names) - len(train.workloads)))
    people = People(roster, model, judged)

    audience = Audience.of_judgements(people, dev)
    means = audience.shares(dev_probs)
    sizes = audience.sizes(len(dev))
    concentration = fit_concentration(means, sizes, dev.distributions, dev.values)
    people = people._replace(concentration=concentration)

    is_stranger = (data.workloads > 0) & ~people.known[: len(data.workloads)]
    facts: PeopleFacts = {
        "known": int(people.known.sum()),
        "unknown": int(is_stranger.sum()),
        "shrink": data.task.for_report(shrinks) if any(shrinks) else None,
    }
    return people, facts


def _fit_each_question(
    train: Annotations,
    dev: Annotations,
    dev_probs: np.ndarray,
    roster: Roster,
    shrinks_to_try: Sequence[float],
) -> tuple[AnnotatorModel, list[float | None]]:
    """Fit an annotator model to each question, and stack them along an axis of questions.

    Returns:
        That model, and for each question the shrinkage that dev chose: the strength of the penalty
        on the corrections, or None where no correction helped.
    """
    models = []
    shrinks = []
    for index, question in enumerate(train.questions):
        model, shrink = fitting.fit(
            question, dev.questions[index], dev_probs[:, index], roster.memberships, shrinks_to_try
        )
        models.append(model)
        shrinks.append(shrink)
    joint = jax.tree.map(lambda *by_question: np.stack(by_question, axis=-2), *models)
    return joint, shrinks

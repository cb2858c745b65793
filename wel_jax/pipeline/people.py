"""The stage that models the annotators. It never trains a member."""

import logging
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators import fitting
from wel_jax.annotators.model import AnnotatorModel
from wel_jax.annotators.panels import fit_concentration
from wel_jax.annotators.traits import Roster
from wel_jax.config.plan import AnnotatorsPlan
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.people import People
from wel_jax.ensemble.viewpoints import Viewpoints
from wel_jax.evaluation.report import PeopleFacts
from wel_jax.members.kinds import load_group
from wel_jax.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


def viewpoints_by_split(
    folder: RunFolder, model: Manifest, data: Annotations, splits: Iterable[str]
) -> dict[str, Viewpoints | None]:
    """Run any of a run's members that know the annotators on the texts of these splits."""
    entries = [entry for entry in model.groups if entry.knows_annotators]
    groups = {entry.name: load_group(folder.root, entry) for entry in entries}
    return {name: Viewpoints.of(model, groups, data.part(name).texts) for name in splits}


def fit_people(
    plan: AnnotatorsPlan,
    data: Annotations,
    roster: Roster | None,
    dev_probs: np.ndarray,
    dev_viewpoints: Viewpoints | None = None,
) -> tuple[People | None, PeopleFacts | None]:
    """Fit the annotator model, which says how each annotator differs from the crowd.

    Args:
        plan: Whether to fit one, and any fixed shrinkage.
        data: Annotations that were split.
        roster: The annotators and their traits, or None where they are not named.
        dev_probs: [dev items, questions, answers], the crowd's predicted distributions.
        dev_viewpoints: Those of any members that know the annotators. They need the people's
            names, so if the plan asks for no model they get one that corrects nothing.

    Returns:
        The model with its people, and what the report says of it. Both are None if nothing
        predicts single annotators.
    """
    if not (roster and (plan.model or dev_viewpoints)):
        return None, None
    train = data.part("train")
    dev = data.part("dev")
    shrinks_to_try = (plan.shrink,) if plan.shrink else fitting.SHRINKS
    model, shrinks = _fit_each_question(
        train, dev, dev_probs, roster, shrinks_to_try if plan.model else ()
    )
    if not any(shrinks) and not dev_viewpoints:
        log.info("Knowing the annotator does not help on dev, so each is predicted as the crowd.")
    # The roster ends with any people who have only a profile.
    judged = np.pad(train.workloads > 0, (0, len(roster.names) - len(train.workloads)))
    people = People(roster, model, judged)

    audience = Audience.of_judgements(people, dev, dev_viewpoints)
    means = audience.shares(dev_probs)
    sizes = audience.sizes(len(dev))
    concentration = fit_concentration(means, sizes, dev.distributions, dev.values)
    people = people._replace(concentration=concentration)

    is_stranger = (data.workloads > 0) & ~people.known[: len(data.workloads)]
    facts: PeopleFacts = {
        "known": int(people.known.sum()),
        "unknown": int(is_stranger.sum()),
        "shrink": data.task.for_report(shrinks) if any(shrinks) else None,
        "heads": dev_viewpoints is not None,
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

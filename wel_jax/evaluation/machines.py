"""The methods that a report adds where machines labelled the scored items too."""

import logging

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.machine_classes import answers_of
from wel_jax.ensemble.manifest import Manifest
from wel_jax.evaluation.scores import Prediction, ballots_for
from wel_jax.machines.teaching import from_machines_alone

log = logging.getLogger(__name__)

WITHOUT_MACHINES = "people_only"
"""The ensemble without the members that machines taught."""
GIVEN_MACHINES = "given_machines"
"""The ensemble when it is also given the machines' labels of each scored item."""
RIVAL_PREFIX = "machine:"


def given_machines(
    text_probs: np.ndarray, items: Annotations, model: Manifest
) -> Prediction | None:
    """Return a model's prediction from the texts and the machines' labels, if it has both."""
    if not (model.machines and items.machines):
        return None
    if not set(items.machines.names) & set(model.machines.names):
        known, given = model.machines.names[0], items.machines.names[0]
        message = "the run does not know the machine %s. If that is its %s, pass --machine %s=%s."
        log.warning(message, given, known, known, given)
        return None
    probs = model.machines.combine(text_probs, items.machines, model.task)
    return Prediction(probs, model.readout.weights, ballots_for(model.decide(probs), model))


def machines_as_rivals(data: Annotations, items: Annotations) -> dict[str, Prediction]:
    """Return each machine as a method, by a name such as `machine:gpt-4o`.

    Its label is its own. Its shares are what people say on train where it says that, since a bare
    label has no finite CE. Where it gave no usable label, it predicts as the prior does.

    Args:
        data: A run's annotations, which were split.
        items: Those of dev or of test.
    """
    if not (data.machines and items.machines):
        return {}
    has_held_out_label = (data.machines.said[data.split != "train"] != "").any(0)
    _, answer_count = data.task.shape
    train = data.part("train")
    rivals = {}
    for name in np.array(items.machines.names, object)[has_held_out_label]:
        labels = items.machines.only([name])
        probs = from_machines_alone(train, labels)
        answers = answers_of(labels, data.task)[:, 0]
        ballots = np.eye(answer_count)[np.where(answers >= 0, answers, probs.argmax(-1))]
        rivals[RIVAL_PREFIX + name] = Prediction(probs, np.ones(1), ballots)
    return rivals

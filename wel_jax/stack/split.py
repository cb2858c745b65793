"""One split of a stack, and its labels as the losses take them."""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.losses import TaskTargets
from wel_jax.questions import Task

HELD_OUT = ("dev", "test")


class Split(NamedTuple):
    """The members' logits on one split, and its items' labels, in the shapes of a stack's file."""

    logits: np.ndarray
    """[members, items, classes]. For multi-label data they are the log-odds of each class."""
    soft: np.ndarray
    """[items, classes]: the share of the annotators who chose each class."""
    hard: np.ndarray
    """[items], or for multi-label data [items, classes]."""
    task: Task
    ids: np.ndarray | None = None
    """[items]"""
    votes: np.ndarray | None = None
    """[items, classes]"""
    has_majority: np.ndarray | None = None
    """Shaped like `hard`: False for a tie, which no score of labels counts."""
    clusters: np.ndarray | None = None
    """[items]: items with one number are resampled together, for intervals."""

    @classmethod
    def of(cls, logits: np.ndarray, labels: Annotations) -> "Split":
        """Return the split of these annotations, with [members, items, classes] logits for them."""
        return cls(
            logits=logits.astype(np.float32),
            soft=labels.soft.astype(np.float32),
            hard=labels.hard.astype(np.int32),
            task=labels.task,
            ids=np.array(labels.ids, str),
            votes=labels.votes.astype(np.float32),
            has_majority=labels.has_majority,
            clusters=labels.cluster,
        )

    @property
    def distributions(self) -> np.ndarray:
        """[members, items, questions, answers]: what each member predicts."""
        return self.task.predicted(self.logits)

    @property
    def probs(self) -> np.ndarray:
        """[members, items, classes]: the `distributions` as users see them.

        For multi-label data they are [members, items, classes, 2], of no and yes.
        """
        return self.task.for_users(self.distributions, question_axis=2)

    @property
    def targets(self) -> TaskTargets:
        """The items' labels, as the losses take them."""
        has_majority = None
        if self.has_majority is not None:
            has_majority = self.task.with_question_axis(self.has_majority)
        soft = self.task.distributions(self.soft)
        hard = self.task.with_question_axis(self.hard)
        return TaskTargets.of(self.task, soft, hard, has_majority)


def targets_of(data: Annotations) -> TaskTargets:
    """Return the labels of these annotations, as the losses take them."""
    soft = data.distributions.astype(np.float32)
    hard = data.hard_by_question.astype(np.int32)
    return TaskTargets.of(data.task, soft, hard, data.has_majority_by_question)

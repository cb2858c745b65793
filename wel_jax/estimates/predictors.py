"""What is known of every row of a pool, as columns of numbers for the regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wel_jax.data.machine_classes import answers_of
from wel_jax.machine_labels import MachineLabels
from wel_jax.questions import Task


class Predictor(NamedTuple):
    """A number for each row of the pool."""

    meaning: str
    """What it measures, in words that complete "the sample differs from the pool in"."""
    values: np.ndarray


class Predictions(NamedTuple):
    """What a run and machines say of each row of a pool. Either may be absent."""

    task: Task
    probs: np.ndarray | None
    """[rows, questions, answers], from a run."""
    machine_names: tuple[str, ...]
    answers: np.ndarray
    """[rows, machines, questions], below 0 where a machine gave none of the classes."""
    confidence: np.ndarray
    """[rows, machines], NaN where it is unknown."""

    @classmethod
    def of(
        cls, task: Task, probs: np.ndarray | None, machines: MachineLabels | None
    ) -> "Predictions":
        """Return the predictions, with the machines' labels matched to the task's classes."""
        if machines is None:
            return cls(task, probs, (), np.zeros((0, 0, 0), int), np.zeros((0, 0)))
        return cls(task, probs, machines.names, answers_of(machines, task), machines.confidence)

    def predictors(self, question: int) -> Iterator[Predictor]:
        """Yield the predictors of one question's answers, one at a time to save memory.

        They are a run's share of each answer, whether each machine gave that answer, and how much
        surer than usual it then was.
        """
        names = self.task.questions[question].classes
        for answer, name in enumerate(names):
            if self.probs is not None:
                yield Predictor(f'the run\'s share of "{name}"', self.probs[:, question, answer])
        for index, machine in enumerate(self.machine_names):
            sureness = _sureness(self.confidence[:, index])
            for answer, name in enumerate(names):
                is_said = (self.answers[:, index, question] == answer).astype(np.float32)
                yield Predictor(f'how often {machine} says "{name}"', is_said)
                if sureness.any():
                    yield Predictor(f"the confidence of {machine}", is_said * sureness)


def _sureness(confidence: np.ndarray) -> np.ndarray:
    """Return [rows] confidences as ranks from -1/2 to 1/2, and 0 where they are unknown.

    Ranks make no assumption about what a machine means by 0.9.
    """
    is_known = ~np.isnan(confidence)
    _, level, counts = np.unique(confidence[is_known], return_inverse=True, return_counts=True)
    middle_ranks = counts.cumsum() - counts / 2
    sureness = np.zeros(len(confidence), np.float32)
    sureness[is_known] = middle_ranks[level] / max(counts.sum(), 1) - 0.5
    return sureness

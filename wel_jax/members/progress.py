"""How far members' training has come: their dev scores, their best epochs, and who has stopped."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import log_softmax

from wel_jax.members.step import TrainState
from wel_jax.models.layers import Params
from wel_jax.questions import F1Counts, Task

_TIE_BREAK = 1e-4
"""F1 is often the same in two epochs. This much of the CE then decides."""
_TEMPERATURES = np.geomspace(0.5, 5, 31)
"""Those from which `calibrated_ce` takes the best."""


class Progress(NamedTuple):
    """All that is needed to go on training, as host arrays with an axis of members."""

    epoch: int
    """How many epochs are finished."""
    state: TrainState | None
    """None unless this progress is to be saved, or was."""
    best: Params
    """Each member's parameters at its best epoch on dev."""
    dev_ce: np.ndarray
    """[members, epochs so far], NaN once a member has stopped."""
    dev_scores: np.ndarray
    """The same for the figure that picks the best epoch, where less is better. It is infinite in
    an epoch in which a member diverged."""
    losses: np.ndarray
    """[members, epochs so far, steps], NaN past a member's own last step."""
    open_losses: np.ndarray
    """[members, steps so far] of an epoch that is not finished."""
    dev_logits: np.ndarray | None = None
    """[members, dev items, classes], if an epoch has just ended. They are not saved."""

    @classmethod
    def at_start(cls, params: Params, members: int, steps: int) -> "Progress":
        """Return the progress before any step, of members whose longest epoch has these steps."""
        nothing = np.empty((members, 0), np.float32)
        no_losses = np.empty((members, 0, steps), np.float32)
        return cls(0, None, params, nothing, nothing, no_losses, nothing)

    @property
    def step(self) -> int:
        """How many steps of the next epoch have been taken."""
        return self.open_losses.shape[1]

    @property
    def best_epochs(self) -> np.ndarray:
        """[members]: the number of each one's best epoch, from 1."""
        return np.nan_to_num(self.dev_scores, nan=np.inf).argmin(1) + 1

    @property
    def has_diverged(self) -> np.ndarray:
        """[members]"""
        return np.asarray(np.isinf(self.dev_scores).any(1))

    def is_training(self, patience: int) -> np.ndarray:
        """Return [members]: whether each has neither diverged nor stopped improving."""
        if not (patience and self.epoch):
            return ~self.has_diverged
        return ~self.has_diverged & (self.epoch - self.best_epochs < patience)

    def after_epoch(
        self, params: Params, dev_ce: np.ndarray, dev_scores: np.ndarray, losses: np.ndarray
    ) -> "Progress":
        """Return the progress after one more epoch, without a `state`.

        Args:
            params: The members' parameters after it.
            dev_ce: [members], their cross-entropy on dev.
            dev_scores: [members], the figure that picks the best epoch.
            losses: [members, steps], their losses in it.
        """
        least_so_far = np.nan_to_num(self.dev_scores, nan=np.inf).min(1, initial=np.inf)
        has_improved = dev_scores < least_so_far

        def keep_better(latest: np.ndarray, best_so_far: np.ndarray) -> np.ndarray:
            """Take the latest [members, ...] parameters for the members who improved."""
            by_member = has_improved.reshape(-1, *[1] * (latest.ndim - 1))
            return np.where(by_member, latest, best_so_far)

        return Progress(
            epoch=self.epoch + 1,
            state=None,
            best=params if has_improved.all() else jax.tree.map(keep_better, params, self.best),
            dev_ce=np.hstack([self.dev_ce, dev_ce[:, None]]),
            dev_scores=np.hstack([self.dev_scores, dev_scores[:, None]]),
            losses=np.hstack([self.losses, losses[:, None]]),
            open_losses=losses[:, :0],
        )


def score_on_dev(
    logits: np.ndarray, soft: np.ndarray, task: Task, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's cross-entropy on dev, and its score there in a metric, as a loss.

    Args:
        logits: [members, dev items, classes]
        soft: [dev items, questions, answers], the annotators' distributions.
        task: The questions.
        metric: `ce`, `calibrated_ce`, `md`, `f1` or `macro_f1`.
    """
    answer_logits = task.answer_logits(logits)
    logs = _log_softmax(answer_logits)
    cross_entropy = _cross_entropy(logs, soft)
    if metric == "ce":
        return cross_entropy, cross_entropy
    if metric == "calibrated_ce":
        tried = [_cross_entropy(_log_softmax(answer_logits / each), soft) for each in _TEMPERATURES]
        return cross_entropy, np.min(tried, axis=0)
    if metric == "md":
        return cross_entropy, abs(np.exp(logs) - soft).sum(-1).mean((1, 2))
    has_majority = np.isclose(soft, soft.max(-1, keepdims=True)).sum(-1) == 1
    counted = has_majority.astype(float)
    by_member = [task.f1_counts(labels, soft.argmax(-1), counted) for labels in logs.argmax(-1)]
    totals = F1Counts(
        hits=np.stack([by_item.hits.sum(0) for by_item in by_member]),
        sizes=np.stack([by_item.sizes.sum(0) for by_item in by_member]),
    )
    if metric == "macro_f1":
        f1 = task.macro_f1(totals)
    else:
        f1 = totals.hits.sum(1) / np.maximum(totals.sizes.sum(1), 1)
    return cross_entropy, _TIE_BREAK * cross_entropy - f1


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Return log-probabilities, which are NaN for a member that has diverged."""
    with np.errstate(invalid="ignore"):
        return np.asarray(log_softmax(logits, -1))


def _cross_entropy(logs: np.ndarray, soft: np.ndarray) -> np.ndarray:
    """Return the [members] CE of [members, items, questions, answers] log-probabilities."""
    with np.errstate(invalid="ignore"):
        return np.asarray(-(soft * logs).sum(-1).mean((1, 2)))

"""Noticing that a member's training has diverged, and saying what to check."""

from collections.abc import Callable, Sequence

import numpy as np

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import Diverged, function_name
from wel_jax.members.member import Member
from wel_jax.members.progress import Progress

_DIVERGED_LOSS = 1e3
"""A loss of this size or more means that training has diverged. Layer normalisation can keep a
ruined model's loss finite, but not small."""


class DivergenceWatch:
    """Reports each member of a wave once, when its loss first shows that it has diverged.

    Args:
        members: Those who train together.
        plan: How they are trained.
        on_diverged: Is told the number of a member that diverges, with the error to report.
    """

    def __init__(
        self,
        members: Sequence[Member],
        plan: TrainPlan,
        on_diverged: Callable[[int, Diverged], object],
    ) -> None:
        """Begin with every member sound."""
        self._members = members
        self._plan = plan
        self._on_diverged = on_diverged
        self.is_sound = np.ones(len(members), bool)

    def check(self, losses: np.ndarray, is_training: np.ndarray, epoch: int) -> None:
        """Report the members still in training whose [members] losses are too large, or NaN."""
        is_ruined = ~(abs(losses) < _DIVERGED_LOSS)
        for member in np.flatnonzero(self.is_sound & is_training & is_ruined).tolist():
            self._report(member, epoch, f"its loss is {losses[member]:.3g}")

    def check_resumed(self, progress: Progress, steps: np.ndarray) -> None:
        """Report the members that had diverged before a checkpoint was saved.

        Args:
            progress: What the checkpoint holds.
            steps: [members], how many steps each takes in an epoch.
        """
        symptom = "its loss was NaN or far too large"
        for member, epochs_before in np.argwhere(np.isinf(progress.dev_scores)).tolist():
            self._report(member, epochs_before + 1, symptom)

        # In an unfinished epoch, a member's losses are NaN from the step at which it diverged.
        had_a_batch = np.arange(progress.step) < steps[:, None]
        lacks_a_loss = (had_a_batch & np.isnan(progress.open_losses)).any(axis=1)
        is_training = progress.is_training(self._plan.patience)
        for member in np.flatnonzero(is_training & lacks_a_loss).tolist():
            self._report(member, progress.epoch + 1, symptom)

    def _report(self, number: int, epoch: int, symptom: str) -> None:
        """Mark the member of this number as diverged, and pass on the error that says so."""
        self.is_sound[number] = False
        member, plan = self._members[number], self._plan
        suspects = f"train.loss ({function_name(plan.loss)})"
        if callable(plan.optimiser):
            suspects += f" and train.optimiser ({function_name(plan.optimiser)})"
        error = Diverged(
            f"member {member.view.name} diverged in epoch {epoch}: {symptom} at a learning rate of"
            f" {member.learning_rate:g}. Lower the rate, or check {suspects}."
        )
        self._on_diverged(number, error)

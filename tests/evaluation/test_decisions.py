import numpy as np
import pytest

from wel_jax.evaluation.decisions import referrals
from wel_jax.losses import TaskTargets
from wel_jax.questions import OneLabel


def test_referrals_by_hand():
    probs, hard = np.array([[0.5, 0.5], [0.9, 0.1], [0.6, 0.4], [0.0, 1.0]]), np.array([1, 0, 1, 1])
    probs, hard = probs[:, None], hard[:, None]
    targets = TaskTargets.of(OneLabel(("a", "b")), np.eye(2)[hard], hard)
    points = {p["share"]: p for p in referrals(probs, probs.argmax(-1), targets)}
    assert points[0]["error"] == 0.5
    assert points[0.5] == pytest.approx({"share": 0.5, "above": 0.18, "error": 0, "md": 0.1})

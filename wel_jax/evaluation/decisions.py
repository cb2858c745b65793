"""Acting on predictions: each class's scores, and what to leave to people."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import disagreement, krippendorff_alpha
from wel_jax.losses import FLOOR, Targets
from wel_jax.questions import as_shares, chosen, per_question


def per_class(
    data: Annotations, probs: np.ndarray, labels: np.ndarray, prior: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Each class's precision, recall and PR-AUC. A score is None where it is undefined.

    Where each is a question of its own, it has its F1, CE and MD too, with the `prior`'s CE and
    the annotators' agreement.
    """
    predicted, actual = (chosen(x, len(data.classes)) for x in (labels, data.hard))

    def scores(c: int) -> dict[str, Any]:
        counted = data.has_majority[:, c] if data.multi_label else data.has_majority
        said, true = predicted[counted, c], actual[counted, c]
        shares = as_shares(probs)[counted, c]
        found = {
            "items": int(true.sum()),
            "precision": float(true[said].mean()) if said.any() else None,
            "recall": float(said[true].mean()) if true.any() else None,
            "pr_auc": float(average_precision_score(true, shares)) if true.any() else None,
        }
        if not data.multi_label:
            return found
        soft, sizes = data.questions[c].soft, said.sum() + true.sum()
        logs = (np.log(np.maximum(p, FLOOR)) for p in (probs[:, c], prior[c]))
        ces = (abs(soft * x).sum(1).mean() for x in logs)
        return found | {
            "f1": float(2 * (said & true).sum() / sizes) if sizes else None,
            **dict(zip(("ce", "prior_ce"), map(float, ces))),
            "md": float(abs(probs[:, c] - soft).sum(1).mean()),
            "alpha": krippendorff_alpha(data.questions[c]),
        }

    return {name: scores(c) for c, name in enumerate(data.classes)}


def referrals(probs: np.ndarray, labels: np.ndarray, targets: Targets) -> list[dict[str, float]]:
    """The error on the items left, when those expected to be most contested go to people."""
    expected = disagreement(probs)
    order = np.argsort(-expected, kind="stable")
    wrong = per_question((labels != targets.hard) * targets.counted) > 0
    counted = per_question(targets.counted) > 0
    distance = per_question(abs(probs - targets.soft).sum(-1))

    def point(share: float) -> dict[str, float]:
        kept = order[int(share * len(order)) :]
        error = wrong[kept].sum() / max(counted[kept].sum(), 1)
        errors = {"error": float(error), "md": float(distance[kept].mean())}
        return {"share": share, "above": float(expected[kept[0]]), **errors}

    return [point(share) for share in (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)]

"""Fitting how the members' distributions become the ensemble's, on held-out items alone."""

import numpy as np
from scipy.special import xlogy

from wel_jax.config.groups import TRUNK
from wel_jax.config.plan import ReadoutPlan
from wel_jax.ensemble.calibration import averaged, calibrated, sharpened
from wel_jax.ensemble.readout import Readout, read_out
from wel_jax.stack import Stack


def fit_readout(
    stack: Stack, group_of_member: np.ndarray, plan: ReadoutPlan, searched: np.ndarray | None
) -> Readout:
    """Fit the weights, the calibration and the sharper read-outs on a stack's dev split.

    Args:
        stack: The members' logits.
        group_of_member: [members], the number of each one's group.
        plan: The method, and how firmly calibration is held to no change.
        searched: The [members] weights that the search found, or None unless the method is
            `search`.
    """
    probs = stack.splits["dev"].distributions.astype(float)
    soft = stack.targets("dev").soft
    shape = stack.task.shape
    if searched is not None:
        readout = Readout.plain(searched, shape)
        if plan.calibrate:
            readout = calibrated(readout, probs, soft, plan.shrink)
    elif plan.method == "average":
        one_pool = np.zeros_like(group_of_member)
        readout = averaged(one_pool, shape)
    else:
        readout = calibrated(averaged(group_of_member, shape), probs, soft, plan.shrink)
        # The pull toward equal weights must not leave the ensemble worse than its trunk alone.
        ensemble_likelihood = xlogy(soft, read_out(probs, readout)).sum()
        if stack.members[0] == TRUNK and ensemble_likelihood < xlogy(soft, probs[0]).sum():
            all_weight_on_trunk = np.eye(len(probs))[0]
            trunk_alone = Readout.plain(all_weight_on_trunk, shape)
            readout = calibrated(trunk_alone, probs, soft, plan.shrink)
    return sharpened(readout, read_out(probs, readout), soft, stack.values)

"""One member about to be trained: what sets it apart from others, and its first parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wel_jax.members.head_choice import first_params
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.views import View
from wel_jax.models.adapters import ADAPTERS, new_adapters
from wel_jax.models.layers import Params

_HEAD_DEVIATION = 0.02
"""The standard deviation of a new head's weights, as in BERT."""


class Member(NamedTuple):
    """What may differ between members who train together."""

    view: View
    seed: int
    learning_rate: float
    weight_decay: float
    dropout: float = 0.0
    loss_params: Mapping[str, float] = {}
    """Those numbers of `config.params` that the training loss takes, by name."""

    def rng(self, epoch: int) -> np.random.Generator:
        """Return the member's random generator for an epoch's order of items and its dropout.

        Epochs count from 1. The generator of epoch 0 draws the head's first weights.
        """
        return np.random.default_rng([self.seed, *self.view.stream, epoch])


def starting_params(inputs: TrainInputs, member: Member) -> Params:
    """Return what a member trains: the inputs' parameters, with new heads where those have none.

    `head` gives the logits, and `also` those of any further questions, which serve only training.
    On a frozen encoder the member gets new adapters too.
    """
    task = inputs.encoder.task
    assert task is not None
    view = member.view
    totals = view.labels.sum(0) if view.weights is None else view.weights @ view.labels
    # Starting at the class prior spares the first steps from learning the imbalance.
    biases = {"head": task.starting_bias(totals, len(view.items))}
    if inputs.also is not None:
        biases["also"] = np.log(inputs.also.mean(0) + 1e-4)
    rng = member.rng(epoch=0)
    hidden = inputs.encoder.architecture.hidden
    new_params = {}
    for name, bias in biases.items():
        kernel = rng.normal(scale=_HEAD_DEVIATION, size=(hidden, len(bias)))
        new_params[name] = {"kernel": kernel.astype(np.float32), "bias": bias}

    if inputs.head and "head" not in inputs.params:
        head = first_params(inputs.head, hidden, seed=int(rng.integers(2**31)))
        if np.shape(head.get("bias", 0))[-1:] == biases["head"].shape:
            head["bias"] = (head["bias"] + biases["head"]).astype(np.float32)
        new_params["head"] = head
    if inputs.frozen:
        new_params[ADAPTERS] = new_adapters(inputs.frozen, inputs.adapter_rank, rng)
    return {**new_params, **inputs.params}

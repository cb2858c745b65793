"""An annotator as a small correction to the crowd's prediction, in pure functions.

With `signal` for what a text moves the crowd's logits by, a person's distribution is

    softmax(centre + (1 + scale) * signal + bias)

A correction is `[answers + 1]`: the bias and then the scale. At zero it gives the crowd. A model
has one for each question. While one question is being fitted, its arrays lack the axis of them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_FLOOR = 1e-9


class AnnotatorModel(NamedTuple):
    """Corrections, which add up to a person's."""

    centre: Any
    """[questions, answers]: the logarithm of the class prior."""
    shared: Any
    """[questions, answers + 1]: one person is not the crowd's average, and is more decided."""
    own: Any
    """[people, questions, answers + 1]"""
    by_group: Any
    """[1 + groups, questions, answers + 1]. The first row is 0, for a trait that is not known."""


class Judgements(NamedTuple):
    """Who gave which label, how many times."""

    person: Any
    label: Any
    times: Any


def corrections(model: AnnotatorModel, memberships: Array) -> Array:
    """Return [people, questions, answers + 1]: the sum of all that corrects each person.

    Args:
        model: The model.
        memberships: [people, traits], the row of `by_group` for each of a person's groups.
    """
    return model.shared + model.own + model.by_group[memberships].sum(1)


@jax.jit
def signal(probs: Array, centre: Array) -> Array:
    """Return how far the logits of [..., answers] distributions are from the prior's `centre`."""
    logits = jnp.log(jnp.maximum(probs, _FLOOR)) - centre
    return logits - logits.mean(-1, keepdims=True)


def personal_logits(centre: Array, signals: Array, correction: Array) -> Array:
    """Return a person's [..., answers] logits, by the formula at the top of this module.

    Args:
        centre: [answers], the logarithm of the prior.
        signals: [..., answers], from `signal`.
        correction: [..., answers + 1], the person's bias and then their scale.
    """
    bias, scale = correction[..., :-1], correction[..., -1:]
    return centre + (1 + scale) * signals + bias


@jax.jit
def personal(centre: Array, probs: Array, correction: Array) -> Array:
    """Return a person's [..., answers] distributions, given the crowd's `probs`.

    The other arguments are those of `personal_logits`.
    """
    return jax.nn.softmax(personal_logits(centre, signal(probs, centre), correction))


def negative_log_likelihood(logits: Array, judged: Judgements) -> Array:
    """Return the summed loss of some judgements, under their [judgements, answers] logits."""
    log_probs = jax.nn.log_softmax(logits)
    of_given_labels = jnp.take_along_axis(log_probs, judged.label[:, None], axis=1)[:, 0]
    return -(judged.times * of_given_labels).sum()

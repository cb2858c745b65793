"""Heads other than the crowd's linear one: those that know the annotators, and users' own.

A head is a Flax module on the texts' [items, hidden] vectors. One that knows the annotators also
takes each vector's `annotator`, and is trained on single judgements. Its prediction for the crowd
is the mean of its predictions for the people who labelled train.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wel_jax.models.layers import Params
from wel_jax.models.precision import exact_if_float32
from wel_jax.questions import Task

_FIRST_KERNEL = nn.initializers.normal(0.02)  # As in BERT.
_MOST_IN_A_CROWD = 256
_ROWS_AT_ONCE = 1024
_FEWEST_ROWS = 16


class PerAnnotator(nn.Module):
    """A linear head for each annotator (Davani, Díaz and Prabhakaran, 2022)."""

    classes: int
    annotators: int

    @nn.compact
    def __call__(self, vectors: Array, annotator: Array) -> Array:
        """Return [judgements, classes] logits, each from its own annotator's head."""

        def all_alike(key: Array) -> Array:
            """Return one random kernel for all, so that they differ only by what they learn."""
            kernel = _FIRST_KERNEL(key, (1, vectors.shape[-1], self.classes))
            return kernel.repeat(self.annotators, axis=0)

        kernel = self.param("kernel", all_alike)
        bias = self.param("bias", nn.initializers.zeros, (self.annotators, self.classes))
        return jnp.einsum("jh,jhc->jc", vectors, kernel[annotator]) + bias[annotator]


class AnnotatorEmbedding(nn.Module):
    """One linear head on `LayerNorm(text's vector + annotator's vector)` (Mokhberian et al., 2024).

    It lacks that paper's contrastive term.
    """

    classes: int
    annotators: int
    penalty: float = 0.01
    """The weight in the loss of the squared norm of an annotator's vector."""

    @nn.compact
    def __call__(self, vectors: Array, annotator: Array) -> tuple[Array, Array]:
        """Return [judgements, classes] logits, and the [judgements] penalties."""
        hidden = vectors.shape[-1]
        table = self.param("embedding", nn.initializers.zeros, (self.annotators, hidden))
        kernel = self.param("kernel", _FIRST_KERNEL, (hidden, self.classes))
        bias = self.param("bias", nn.initializers.zeros, (self.classes,))
        own_vectors = table[annotator]
        logits = nn.LayerNorm()(vectors + own_vectors) @ kernel + bias
        return logits, self.penalty * jnp.square(own_vectors).sum(-1)


BUILT_IN = {"per_annotator": PerAnnotator, "annotator_embedding": AnnotatorEmbedding}


class Crowd(NamedTuple):
    """The annotators over whom a head's predictions are averaged."""

    annotators: tuple[int, ...] = ()
    """Empty for a head that does not know them."""
    weights: tuple[float, ...] = ()

    @classmethod
    def of(cls, workloads: np.ndarray) -> "Crowd":
        """Return the annotators of train, weighted by their [annotators] workloads.

        Of very many, those at even steps through all the judgements stand for the rest.
        """
        if np.count_nonzero(workloads) > _MOST_IN_A_CROWD:
            steps = (np.arange(_MOST_IN_A_CROWD) + 0.5) / _MOST_IN_A_CROWD * workloads.sum()
            workloads = np.bincount(workloads.cumsum().searchsorted(steps))
        annotators = np.flatnonzero(workloads)
        weights = workloads[annotators] / workloads.sum()
        return cls(tuple(annotators.tolist()), tuple(weights.tolist()))


@dataclasses.dataclass(frozen=True)
class Head:
    """A head, with all that is needed to run it but its parameters."""

    module: Any
    """A Flax module, or a saved program that has the same `apply`."""
    task: Task
    crowd: Crowd
    origin: object = None
    """The config's value that made it. A module from another loading is compiled again."""

    @property
    def knows_annotators(self) -> bool:
        """Whether it predicts each annotator's own label."""
        return bool(self.crowd.annotators)

    def arguments(self, vectors: Any, annotator: Any) -> tuple[Any, ...]:
        """Return what the module is called with."""
        return (vectors, annotator) if self.knows_annotators else (vectors,)

    def apply(self, params: Params, vectors: Array, annotator: Any) -> tuple[Array, Array]:
        """Return the [rows, classes] logits of [rows, hidden] vectors, and a penalty for each row.

        `annotator` is [rows] indices. A head that does not know them ignores it.
        """
        with exact_if_float32(jnp.float32):
            output = self.module.apply({"params": params}, *self.arguments(vectors, annotator))
        return output if isinstance(output, tuple) else (output, jnp.zeros(len(vectors)))

    def personal_logits(
        self, params: Params, vectors: np.ndarray, annotator: np.ndarray, texts: np.ndarray
    ) -> np.ndarray:
        """Return the [pairs, classes] logits of some annotators for some texts.

        Args:
            params: The head's parameters.
            vectors: [texts, hidden]
            annotator: [pairs], the annotators' numbers.
            texts: [pairs], the indices of the texts.
        """
        annotator = annotator.astype(np.int32)
        return _in_pieces(
            lambda pairs: _logits(self, params, vectors[texts[pairs]], annotator[pairs]), len(texts)
        )

    def crowd_logits(self, params: Params, vectors: np.ndarray) -> np.ndarray:
        """Return the crowd's [texts, classes] logits for [texts, hidden] vectors."""
        if not self.knows_annotators:
            texts = np.arange(len(vectors))
            return self.personal_logits(params, vectors, np.zeros_like(texts), texts)
        probs = _in_pieces(
            lambda texts: _crowd_distributions(self, params, vectors[texts]), len(vectors)
        )
        return self.task.head_outputs(np.log(np.maximum(probs, 1e-30)))


@functools.partial(jax.jit, static_argnums=0)
def _logits(head: Head, params: Params, vectors: Array, annotator: Array) -> Array:
    """Return a head's [rows, classes] logits."""
    logits, _ = head.apply(params, vectors, annotator)
    return logits


@functools.partial(jax.jit, static_argnums=0)
def _crowd_distributions(head: Head, params: Params, vectors: Array) -> Array:
    """Return the crowd's [rows, questions, answers] distributions, one annotator at a time."""

    def add_annotator(total: Array, annotator_and_weight: Any) -> tuple[Array, None]:
        """Add one annotator's weighted distributions to the total, as a step of `lax.scan`."""
        annotator, weight = annotator_and_weight
        logits, _ = head.apply(params, vectors, jnp.full(len(vectors), annotator))
        return total + weight * jax.nn.softmax(head.task.answer_logits(logits)), None

    nothing = jnp.zeros((len(vectors), *head.task.shape))
    crowd = jnp.array(head.crowd.annotators, jnp.int32), jnp.array(head.crowd.weights)
    total, _ = jax.lax.scan(add_annotator, nothing, crowd)
    return total


def _in_pieces(compute: Callable[[np.ndarray], Array], row_count: int) -> np.ndarray:
    """Call a function of rows' indices on all rows, in pieces of few sizes to compile few."""
    size = int(np.clip(2 ** (row_count - 1).bit_length(), _FEWEST_ROWS, _ROWS_AT_ONCE))
    outputs = []
    for first in range(0, row_count, size):
        rows = np.arange(first, first + size).clip(max=row_count - 1)
        outputs.append(np.asarray(compute(rows)))
    return np.concatenate(outputs)[:row_count]

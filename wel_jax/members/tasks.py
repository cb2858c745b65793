"""Setting up what members train on: a whole encoder, or the top of a frozen trunk."""

import logging
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.errors import WelError
from wel_jax.hub import Params, Pretrained
from wel_jax.members import forward
from wel_jax.members.packing import tokenize
from wel_jax.members.train import Recipe, Task, reader
from wel_jax.text import Preprocessing

log = logging.getLogger(__name__)


class Vocabulary(NamedTuple):
    """The rows of the embedding table that train and dev use.

    No other row would ever get a gradient, so the optimiser is spared them: that is most of a
    small or multilingual encoder's parameters.
    """

    table: np.ndarray
    used: np.ndarray

    def shrink(self, params: Params) -> Params:
        return _with_words(params, params["embeddings"]["words"][self.used])

    def expand(self, params: Params) -> Params:
        table = self.table.copy()
        table[self.used] = params["embeddings"]["words"]
        return _with_words(params, table)


def _with_words(params: Params, words: np.ndarray) -> Params:
    return {**params, "embeddings": {**params["embeddings"], "words": words}}


def whole_task(
    pretrained: Pretrained, rules: Preprocessing, pooling: str, train: Annotations, dev: Annotations
) -> tuple[Task, Vocabulary]:
    """Fine-tuning all of an encoder."""
    embeddings = pretrained.params["embeddings"]
    if rules.max_length > (positions := len(embeddings["positions"])):
        raise WelError(
            f"text.max_length is {rules.max_length}, and the encoder has only {positions}"
            f" positions. Pass --config.text.max_length={positions}."
        )
    corpora = [tokenize(pretrained.tokenizer, rules, part.texts) for part in (train, dev)]
    if cut := sum(corpus.cut for corpus in corpora):
        log.info("%d train and dev texts were cut to text.max_length=%d.", cut, rules.max_length)
    used = np.unique(np.concatenate([corpus.inputs for corpus in corpora]))
    seen, held = (c._replace(inputs=used.searchsorted(c.inputs).astype(np.int32)) for c in corpora)
    vocabulary = Vocabulary(embeddings["words"], used)
    params = vocabulary.shrink(pretrained.params)
    return Task(pretrained.architecture, pooling, params, seen, held, dev.soft), vocabulary


def check_top_layers(layers: int, depth: int) -> None:
    if layers > depth:
        raise WelError(
            f"members.layers is {layers}, and the encoder has only {depth}."
            f" Pass --config.members.layers={depth} or less."
        )


def top_task(task: Task, trunk: Params, layers: int, recipe: Recipe) -> Task:
    """Fine-tuning a trained trunk's top `layers` and head, on the activations of the rest."""
    depth = task.architecture.layers
    check_top_layers(layers, depth)
    names = ["head", *(f"layer_{i}" for i in range(depth - layers, depth))]
    lower = {name: params for name, params in trunk.items() if name not in names}
    encoder = reader(task, recipe)
    return task._replace(
        params={name: trunk[name] for name in names},
        train=forward.activations(encoder, lower, task.train),
        dev=forward.activations(encoder, lower, task.dev),
    )

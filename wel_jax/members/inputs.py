"""What members start from and learn on: a whole encoder, or the top of a frozen trunk."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations, Extra
from wel_jax.config.groups import GroupPlan, TextPlan
from wel_jax.errors import WelError
from wel_jax.members.forward import trunk_states
from wel_jax.models.encoder import Encoder, own_params, trunk_and_top
from wel_jax.models.hub import Pretrained
from wel_jax.models.layers import Architecture, Compute, Params
from wel_jax.models.precision import compute_type
from wel_jax.models.text import Corpus, cut_notice, tokenize

log = logging.getLogger(__name__)

_LONGEST = 8192


class Vocabulary(NamedTuple):
    """The rows of the embedding table that train and dev use.

    No other row would ever get a gradient, so the optimiser is spared them: that is most of a
    small or multilingual encoder's parameters.
    """

    table: np.ndarray
    used: np.ndarray

    def shrink(self, params: Params) -> Params:
        """The parameters with only the used rows."""
        return _with_words(params, params["embeddings"]["words"][self.used])

    def expand(self, params: Params) -> Params:
        """Shrunk parameters, with the pretrained rows put back around theirs."""
        table = self.table.copy()
        table[self.used] = params["embeddings"]["words"]
        return _with_words(params, table)


def _with_words(params: Params, words: np.ndarray) -> Params:
    return {**params, "embeddings": {**params["embeddings"], "words": words}}


class TrainInputs(NamedTuple):
    """What members who train together have in common."""

    encoder: Encoder
    params: Params
    """Where they start. Without a head, each draws its own."""
    train: Corpus
    dev: Corpus
    dev_soft: np.ndarray
    vocabulary: Vocabulary | None
    """None for the top of a trunk."""
    also: np.ndarray | None = None
    """[train items, answers]: the further questions' distributions, times their weights."""


def check_lengths(sizes: Architecture, text: TextPlan) -> None:
    """Refuse to read more than an encoder can."""
    if text.max_length > sizes.positions:
        raise WelError(
            f"text.max_length is {text.max_length}, and the encoder has only {sizes.positions}"
            f" positions. Pass --config.text.max_length={sizes.positions}."
        )
    if text.windows > 1 and text.windows * text.max_length > _LONGEST:
        raise WelError(f"text.windows times text.max_length is over {_LONGEST:,}. Lower one.")


def for_whole_encoder(
    pretrained: Pretrained, plan: GroupPlan, train: Annotations, dev: Annotations
) -> TrainInputs:
    """Tokenise train and dev, to fine-tune all of an encoder."""
    check_lengths(sizes := pretrained.architecture, plan.text)
    if plan.members.trunk == "shared" and plan.members.layers > sizes.layers:
        raise WelError(
            f"members.layers is {plan.members.layers}, and the encoder has only {sizes.layers}."
            f" Pass --config.members.layers={sizes.layers} or less."
        )
    corpora = [tokenize(pretrained.tokenizer, plan.text, part.texts) for part in (train, dev)]
    if cut := sum(corpus.cut for corpus in corpora):
        log.info("In training, %s", cut_notice(cut, len(train) + len(dev), plan.text))
    used = np.unique(np.concatenate([corpus.inputs for corpus in corpora]))
    seen, held = (c._replace(inputs=used.searchsorted(c.inputs).astype(np.int32)) for c in corpora)
    vocabulary = Vocabulary(pretrained.params["embeddings"]["words"], used)
    sizes, dtype = dataclasses.replace(sizes, words=len(used)), compute_type(plan.train.precision)
    encoder = Encoder(sizes, len(train.classes), plan.encoder.pooling, Compute(dtype))
    encoder = encoder.clone(windowed=plan.text.windows > 1)
    also = _further_questions(train.also, plan.train.also_weight)
    encoder = encoder.clone(multi_label=train.multi_label, also=tuple(x.shape[1] for x in also))
    params, answers = vocabulary.shrink(pretrained.params), np.hstack(also) if also else None
    return TrainInputs(encoder, params, seen, held, dev.distributions, vocabulary, answers)


def _further_questions(extras: Sequence[Extra], weights: Sequence[float]) -> list[np.ndarray]:
    """Each one's weighted [items, answers]. The classes of a multi-label one share its weight."""
    found: list[np.ndarray] = []
    for extra, weight in zip(extras, itertools.cycle(weights)):
        if not extra.distributions.any():
            raise WelError(f"--also {extra.name} has no answer on a train item. Leave it out.")
        shape = extra.distributions.shape
        each = extra.distributions.reshape(shape[0], -1, shape[-1])
        found += [*(weight / each.shape[1] * each.swapaxes(0, 1)).astype(np.float32)]
    return found


def tuned_on(whole: TrainInputs, kept: np.ndarray) -> TrainInputs:
    """The inputs with only some of their dev items."""
    dev = whole.dev._replace(lengths=whole.dev.lengths[kept], offsets=whole.dev.offsets[kept])
    return whole._replace(dev=dev, dev_soft=whole.dev_soft[kept])


def for_top(whole: TrainInputs, trained: Params, layers: int) -> TrainInputs:
    """Run a trained encoder's trunk once, to fine-tune its top `layers` and head on the states."""
    assert whole.vocabulary is not None
    trunk, top = trunk_and_top(whole.encoder, layers)
    frozen = own_params(trunk, whole.vocabulary.shrink(trained))
    train, dev = (trunk_states(trunk, frozen, corpus) for corpus in (whole.train, whole.dev))
    return TrainInputs(top, own_params(top, trained), train, dev, whole.dev_soft, None, whole.also)


def without_trunk(whole: TrainInputs, layers: int) -> TrainInputs:
    """Inputs with the shapes of a top's parameters, before there is a trunk to train one on."""
    _, top = trunk_and_top(whole.encoder, layers)
    return whole._replace(encoder=top, params=own_params(top.clone(classes=0), whole.params))

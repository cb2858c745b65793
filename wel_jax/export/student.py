"""Distilling an ensemble: a small encoder learns its calibrated shares on many texts."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from tokenizers import Tokenizer

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import TextPlan
from wel_jax.config.load import load_plan
from wel_jax.ensemble.model import Ensemble, encoders_of, main_encoder, mix
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.encoder_group import EncoderGroup
from wel_jax.members.inputs import for_whole_encoder
from wel_jax.members.parallel import unstacked
from wel_jax.members.recipes import is_small
from wel_jax.members.saving import memory_advice
from wel_jax.members.views import draw
from wel_jax.models.hub import Pretrained, load_pretrained
from wel_jax.models.language import resolve_encoder
from wel_jax.models.layers import Compute
from wel_jax.runtime.progress import progress_bar

log = logging.getLogger(__name__)

FAMILIES = ("bert", "distilbert")
"""Those that can be written as transformers' BERT."""
_ENOUGH_TEXTS = 8000
"""Variants of the texts are added to make so many in all."""
_MOST_VARIANTS_PER_TEXT = 8
_RATE = 384e-4
"""The learning rate times the hidden size, since a narrow encoder takes larger steps."""
_TEXTS_AT_ONCE = 1024
_STUDENT = "student"
_TRAINING = {"train.epochs": 2, "train.batch_size": 32, "train.dropout": 0.0}


class Start(NamedTuple):
    """What a student starts from, and how it reads."""

    pretrained: Pretrained
    text: TextPlan
    origin: str
    """In words."""


def starting_point(teacher: Ensemble, name: str, texts: Sequence[Text]) -> Start:
    """Choose the encoder that a student starts from, and how much of a text it reads.

    Args:
        teacher: The ensemble. If it has a small encoder, that is the default.
        name: The user's `--encoder`, or nothing.
        texts: The train texts. For want of both, a MiniLM for their language is taken.
    """
    own_encoder = None if name else _own_small_encoder(teacher)
    pretrained, origin = own_encoder or _load_encoder(name, texts)
    if pretrained.architecture.family not in FAMILIES:
        raise WelError(
            f"--encoder {name} is of the family {pretrained.architecture.family}. A student must be"
            " a BERT, RoBERTa, XLM-R, CamemBERT or DistilBERT, such as a MiniLM."
        )
    main = main_encoder(teacher)
    teachers_text = main.text if main else TextPlan()
    teachers_length = teachers_text.max_length * teachers_text.windows
    length = min(teachers_length, pretrained.architecture.positions)
    if length < teachers_length:
        log.warning("the student reads only %d tokens, which is fewer than the run does.", length)
    return Start(pretrained, TextPlan("none", teachers_text.join, length), origin)


def _own_small_encoder(teacher: Ensemble) -> tuple[Pretrained, str] | None:
    """Return the first of an ensemble's encoders that can be a student, and its origin in words."""
    groups = encoders_of(teacher)
    for entry in teacher._manifest.groups:
        if entry.encoder is None or entry.name not in groups:
            continue
        architecture, pinned = entry.encoder.model
        if architecture.family in FAMILIES and is_small(architecture):
            group = groups[entry.name]
            whole = group.trunk or next(iter(group.members.values()))
            params = {name: part for name, part in whole.items() if name not in ("head", "also")}
            tokenizer = Tokenizer.from_str(group.tokenizer.to_str())
            origin = f"the run's own {pinned or 'small encoder'}"
            return Pretrained(architecture, params, tokenizer), origin
    return None


def _load_encoder(name: str, texts: Sequence[Text]) -> tuple[Pretrained, str]:
    """Load the named encoder, or a MiniLM for these texts, and return it with its origin."""
    try:
        resolved_name, _ = resolve_encoder(name or "auto", texts)
        pretrained = load_pretrained(resolved_name)
    except WelError as error:
        # The message is worded for a config, and offers families that a student cannot be.
        message = re.sub(r"(--config\.)?encoder\.name", "--encoder", str(error))
        raise WelError(re.sub(r" to one of the types .*,", " to a BERT,", message)) from error
    return pretrained, pretrained.pinned or "an encoder in a folder"


def variants(texts: Sequence[Text], count: int) -> list[Text]:
    """Make so many new texts, each from one of these with words left out or taken from another.

    The ensemble has learned its own train texts by heart, and shows how it generalises on these.
    """
    rng = np.random.default_rng(0)
    originals = np.resize(rng.permutation(len(texts)), count)
    donors = rng.integers(len(texts), size=count)
    new_texts = []
    for original, donor in zip(originals.tolist(), donors.tolist()):
        field_pairs = zip(texts[original], texts[donor])
        new_texts.append(tuple(_vary(field, other, rng) for field, other in field_pairs))
    return new_texts


def _vary(field: str, donor: str, rng: np.random.Generator) -> str:
    """Drop about a quarter of a field's words, or replace a stretch by one of the donor's."""
    words = field.split()
    if rng.random() < 0.5:
        words = [word for word in words if rng.random() > 0.25]
    else:
        start, end = np.sort(rng.integers(len(words) + 1, size=2))
        length = max(end - start, 2)
        donor_words = donor.split()
        donor_start = rng.integers(max(len(donor_words) - length, 0) + 1)
        words[start:end] = donor_words[donor_start : donor_start + length]
    return " ".join(words) or field


def distil(
    teacher: Ensemble, start: Start, texts: Sequence[Text], dev: Sequence[Text]
) -> EncoderGroup:
    """Train a student on an ensemble's shares, and return it as a group of one member.

    Args:
        teacher: The ensemble.
        start: What the student starts from.
        texts: The texts to learn on. Variants of them are added.
        dev: The student's epoch and temperature are those nearest to the teacher on these.
    """
    wanted_variants = max(_ENOUGH_TEXTS - len(texts), len(texts))
    added = variants(texts, min(wanted_variants, _MOST_VARIANTS_PER_TEXT * len(texts)))
    message = "Distilling into %s, on %d texts and %d variants."
    log.info(message, start.origin, len(texts), len(added))
    distinct_texts = list(dict.fromkeys([*texts, *added]))
    train = _labelled_by(teacher, distinct_texts)
    taught_dev = _labelled_by(teacher, dev)
    student = _train_student(start, train, taught_dev)

    logits = teacher.task.answer_logits(student.logits(dev)[0])

    def cross_entropy(scale: float) -> float:
        return -(taught_dev.distributions * log_softmax(scale * logits, -1)).sum()

    best_scale = np.float32(minimize_scalar(cross_entropy, bounds=(0.5, 2)).x)
    params = student.members[_STUDENT]
    scaled_head = jax.tree.map(lambda array: array * best_scale, params["head"])
    return dataclasses.replace(student, members={_STUDENT: {**params, "head": scaled_head}})


def _train_student(start: Start, train: Annotations, dev: Annotations) -> EncoderGroup:
    """Fine-tune the starting encoder on soft labels, with the pooler of transformers' BERT."""
    group = dataclasses.replace(load_plan("base", _TRAINING).groups[0], text=start.text)
    inputs = for_whole_encoder(start.pretrained, group, train, dev)
    hidden = inputs.encoder.architecture.hidden
    pooler = {"kernel": np.eye(hidden, dtype=np.float32), "bias": np.zeros(hidden, np.float32)}
    inputs = inputs._replace(
        encoder=inputs.encoder.clone(pooling="pooler"), params={**inputs.params, "pooler": pooler}
    )
    (view,) = draw("soft", train, 1, 0)
    member = loop.Member(view, 0, _RATE / hidden, group.train.weight_decay)
    with progress_bar("Distilling", group.train.epochs) as bar, memory_advice():
        for progress in loop.fit(inputs, [member], group.train, on_step=bar.update):
            best = progress.best
    assert inputs.vocabulary is not None
    params = inputs.vocabulary.expand(unstacked(best, 0))
    encoder = inputs.encoder.clone(architecture=start.pretrained.architecture, compute=Compute())
    return EncoderGroup(start.pretrained.tokenizer, start.text, encoder, {_STUDENT: params}, None)


def _labelled_by(teacher: Ensemble, texts: Sequence[Text]) -> Annotations:
    """Return the texts as annotations, with the teacher's shares as their soft labels."""
    task = teacher.task
    pieces = []
    with progress_bar("Asking the ensemble", len(texts)) as bar:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            distributions, _ = mix(teacher, texts[first : first + _TEXTS_AT_ONCE])
            pieces.append(task.shares(distributions))
            bar.update(len(distributions))
    soft = np.concatenate(pieces, dtype=np.float32)
    return Annotations(
        ids=[""] * len(texts),
        texts=texts,
        classes=task.classes,
        item=np.arange(len(texts)),
        label=task.for_users(task.distributions(soft).argmax(-1)),
        count=np.ones(len(texts)),
        stored_soft=soft,
    )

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
from wel_jax.ensemble.model import Ensemble, mix
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.encoder_group import EncoderGroup
from wel_jax.members.inputs import for_whole_encoder
from wel_jax.members.member import Member
from wel_jax.members.memory import fitting_wave, memory_advice
from wel_jax.members.parallel import unstacked
from wel_jax.members.recipes import is_small
from wel_jax.members.views import draw
from wel_jax.models.hub import Pretrained, load_pretrained
from wel_jax.models.language import resolve_encoder
from wel_jax.models.layers import Compute
from wel_jax.questions import Task
from wel_jax.runtime.progress import progress_bar

log = logging.getLogger(__name__)

FAMILIES = ("bert", "distilbert")
"""Those that can be written as transformers' BERT."""
_ENOUGH_TEXTS = 8000
"""How many texts to aim for, with their variants. More texts than half of this get one each."""
_MOST_VARIANTS_PER_TEXT = 8
_RATE_TIMES_HIDDEN_SIZE = 384e-4
"""A narrower encoder takes larger steps. This gives 1e-4 to a MiniLM, whose hidden size is 384."""
_TEXTS_AT_ONCE = 1024
_STUDENT = "student"
_MEMORY_REMEDY = "Pass a smaller --encoder, or export on a machine with more memory."
_TRAINING = {"train.epochs": 2, "train.batch_size": 32, "train.dropout": 0.0}


class Start(NamedTuple):
    """What a student starts from, and how it reads."""

    pretrained: Pretrained
    text: TextPlan
    origin: str
    """Where the encoder came from, in words for the log and the model card."""


def starting_point(teacher: Ensemble, name: str, texts: Sequence[Text]) -> Start:
    """Choose the encoder that a student starts from, and how much of a text it reads.

    The student is the small model that will learn to imitate the ensemble. It starts from the
    encoder that the user names. If none is named, it starts from the ensemble's own small encoder,
    and if there is none of those, from a MiniLM.

    Args:
        teacher: The ensemble.
        name: The user's `--encoder`, or an empty string if none was given.
        texts: The train texts, whose language decides which MiniLM is taken.
    """
    own_encoder = None if name else _own_small_encoder(teacher)
    pretrained, origin = own_encoder or _load_encoder(name, texts)
    if pretrained.architecture.family not in FAMILIES:
        raise WelError(
            f"--encoder {name} is of the family {pretrained.architecture.family}. A student must be"
            " a BERT, RoBERTa, XLM-R, CamemBERT or DistilBERT, such as a MiniLM."
        )
    main = next(iter(_encoders_of(teacher).values()), None)
    teachers_text = main.text if main else TextPlan()
    teachers_length = teachers_text.max_length * teachers_text.windows
    length = min(teachers_length, pretrained.architecture.positions)
    if length < teachers_length:
        log.warning("the student reads only %d tokens, which is fewer than the run does.", length)
    # A server has only the tokenizer, so the student must learn from texts that are not cleaned.
    text_plan = TextPlan(clean="none", join=teachers_text.join, max_length=length)
    return Start(pretrained, text_plan, origin)


def _encoders_of(ensemble: Ensemble) -> dict[str, EncoderGroup]:
    """Return the groups of encoders that have any weight, by name, with the main one first."""
    groups = ensemble._groups.items()
    return {name: group for name, group in groups if isinstance(group, EncoderGroup)}


def _own_small_encoder(teacher: Ensemble) -> tuple[Pretrained, str] | None:
    """Find the ensemble's first fine-tuned or frozen encoder that is a small BERT.

    Returns:
        That encoder without its heads, and words on where it came from. None if there is none.
    """
    groups = _encoders_of(teacher)
    for entry in teacher._manifest.groups:
        if entry.encoder is None or entry.name not in groups:
            continue
        architecture, pinned = entry.encoder.model
        if architecture.family in FAMILIES and is_small(architecture):
            group = groups[entry.name]
            whole = group.whole_encoder
            params = {name: part for name, part in whole.items() if name not in ("head", "also")}
            tokenizer = Tokenizer.from_str(group.tokenizer.to_str())
            origin = f"the run's own {pinned or 'small encoder'}"
            return Pretrained(architecture, params, tokenizer), origin
    return None


def _load_encoder(name: str, texts: Sequence[Text]) -> tuple[Pretrained, str]:
    """Load the encoder of this name, or for an empty name a MiniLM for the texts' language.

    Returns:
        The encoder, and words on where it came from.
    """
    try:
        resolved_name, _ = resolve_encoder(name or "auto", texts)
        pretrained = load_pretrained(resolved_name)
    except WelError as error:
        # The message is worded for a config, and offers families that a student cannot be.
        message = re.sub(r"(--config\.)?encoder\.name", "--encoder", str(error))
        raise WelError(re.sub(r" to one of the types .*,", " to a BERT,", message)) from error
    return pretrained, pretrained.pinned or "an encoder in a folder"


def variants(texts: Sequence[Text], count: int) -> list[Text]:
    """Make `count` new texts, each by dropping or replacing some words of one of the `texts`.

    The ensemble has learned its train texts by heart. Its predictions for these variants show the
    student how it generalises.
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
    """Return a field with random changes. Two kinds are equally likely.

    Either about a quarter of its words are dropped, or a stretch of them is replaced by a stretch
    of `donor`, the same field of another text. If nothing is left, the field is returned whole.
    """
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
    teacher: Ensemble,
    start: Start,
    texts: Sequence[Text],
    dev: Sequence[Text],
    dev_shares: np.ndarray,
) -> EncoderGroup:
    """Train a small encoder, the student, to predict an ensemble's shares.

    Its logits are then scaled to fit the ensemble's on dev. It is returned as a group of one
    member.

    Args:
        teacher: The ensemble.
        start: What the student starts from.
        texts: The texts to learn on. Variants of them are added.
        dev: The dev texts. The student's epoch and temperature are those at which it is nearest to
            the ensemble on them.
        dev_shares: [dev texts, classes], the ensemble's held-out shares for those.
    """
    wanted_variants = max(_ENOUGH_TEXTS - len(texts), len(texts))
    added = variants(texts, min(wanted_variants, _MOST_VARIANTS_PER_TEXT * len(texts)))
    message = "Distilling into %s, on %d texts and %d variants."
    log.info(message, start.origin, len(texts), len(added))
    distinct_texts = list(dict.fromkeys([*texts, *added]))
    train = _as_annotations(distinct_texts, _shares_by(teacher, distinct_texts), teacher.task)
    taught_dev = _as_annotations(dev, dev_shares, teacher.task)
    student = _train_student(start, train, taught_dev)

    logits = teacher.task.answer_logits(student.logits(dev)[0])

    def cross_entropy(scale: float) -> float:
        """Return the student's CE against the ensemble on dev, with its logits times `scale`."""
        return -(taught_dev.distributions * log_softmax(scale * logits, -1)).sum()

    best_scale = np.float32(minimize_scalar(cross_entropy, bounds=(0.5, 2)).x)
    params = student.members[_STUDENT]
    # Scaling the head scales the logits, so the exported files need no temperature.
    scaled_head = jax.tree.map(lambda array: array * best_scale, params["head"])
    return dataclasses.replace(student, members={_STUDENT: {**params, "head": scaled_head}})


def _train_student(start: Start, train: Annotations, dev: Annotations) -> EncoderGroup:
    """Fine-tune the starting encoder on soft labels, and return it at its best epoch on dev.

    It gets a pooler, the dense layer with tanh before the head, because transformers' BERT has one.
    """
    group = dataclasses.replace(load_plan("base", _TRAINING).groups[0], text=start.text)
    inputs = for_whole_encoder(start.pretrained, group, train, dev)
    hidden = inputs.encoder.architecture.hidden
    # The pooler starts as the identity, so that it passes on the pretrained states.
    pooler = {"kernel": np.eye(hidden, dtype=np.float32), "bias": np.zeros(hidden, np.float32)}
    inputs = inputs._replace(
        encoder=inputs.encoder.clone(pooling="pooler"), params={**inputs.params, "pooler": pooler}
    )
    (view,) = draw("soft", train, count=1, seed=0)
    learning_rate = _RATE_TIMES_HIDDEN_SIZE / hidden
    member = Member(view, 0, learning_rate, group.train.weight_decay, float(group.train.dropout))
    _, plan = fitting_wave(inputs, [member], group.train, remedy=_MEMORY_REMEDY)
    with progress_bar("Distilling", plan.epochs) as bar, memory_advice(_MEMORY_REMEDY):
        for progress in loop.fit(inputs, [member], plan, on_step=bar.update):
            best = progress.best
    assert inputs.vocabulary is not None
    # Training had only the embeddings of its own tokens. New texts need the whole table.
    params = inputs.vocabulary.expand(unstacked(best, member=0))
    encoder = inputs.encoder.clone(architecture=start.pretrained.architecture, compute=Compute())
    return EncoderGroup(
        start.pretrained.tokenizer, start.text, encoder, members={_STUDENT: params}, trunk=None
    )


def _shares_by(teacher: Ensemble, texts: Sequence[Text]) -> np.ndarray:
    """Return the teacher's [texts, classes] shares."""
    pieces = []
    with progress_bar("Asking the ensemble", len(texts)) as bar:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            distributions, _ = mix(teacher, texts[first : first + _TEXTS_AT_ONCE])
            pieces.append(teacher.task.shares(distributions))
            bar.update(len(distributions))
    return np.concatenate(pieces)


def _as_annotations(texts: Sequence[Text], shares: np.ndarray, task: Task) -> Annotations:
    """Return the texts as annotations, with these [texts, classes] shares as their soft labels."""
    soft = shares.astype(np.float32)
    # Annotations need a judgement on each item, but training reads only `stored_soft`.
    return Annotations(
        ids=[""] * len(texts),
        texts=texts,
        classes=task.classes,
        item=np.arange(len(texts)),
        label=task.for_users(task.distributions(soft).argmax(-1)),
        count=np.ones(len(texts)),
        stored_soft=soft,
    )

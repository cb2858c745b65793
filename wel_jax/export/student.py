"""Distilling an ensemble: a small encoder learns its calibrated shares on many texts."""

import dataclasses
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from tokenizers import Tokenizer

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import TextPlan
from wel_jax.config.load import load_plan
from wel_jax.ensemble.model import Ensemble, encoders_of, mix
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.inputs import for_whole_encoder
from wel_jax.members.kinds.encoder import EncoderGroup
from wel_jax.members.parallel import unstacked
from wel_jax.members.pretrained import PINNED
from wel_jax.members.saving import memory_advice
from wel_jax.members.views import draw
from wel_jax.models.hub import Pretrained, load_pretrained
from wel_jax.models.language import resolve_encoder
from wel_jax.models.layers import Compute
from wel_jax.questions import as_shares, by_answer
from wel_jax.runtime.progress import progress_bar

log = logging.getLogger(__name__)

FAMILIES = ("bert", "distilbert")
"""Those that can be written as transformers' BERT."""
_SMALL = 25_000_000
"""Parameters in a small encoder's layers. A MiniLM of twelve has 21 million."""
_ENOUGH, _MOST_VARIANTS = 8000, 8
"""Variants of the texts are added to make so many in all, but no more than so many of each."""
_RATE = 384e-4
"""The learning rate times the hidden size, since a narrow encoder takes larger steps."""
_TRAINING = {"train.epochs": 2, "train.batch_size": 32, "train.dropout": 0.0}


class Start(NamedTuple):
    """What a student starts from, and how it reads."""

    pretrained: Pretrained
    text: TextPlan
    origin: str
    """In words."""


def starting_point(teacher: Ensemble, name: str, texts: Sequence[Text]) -> Start:
    """The named encoder, or else the ensemble's own small one, or else a MiniLM."""
    groups = encoders_of(teacher)
    small = [x for x in groups if _can_start(x) and not name]
    if small:
        whole = small[0].trunk or next(iter(small[0].members.values()))
        params = {key: x for key, x in whole.items() if key not in ("head", "also")}
        tokenizer = Tokenizer.from_str(small[0].tokenizer.to_str())
        pretrained = Pretrained(small[0].encoder.architecture, params, tokenizer)
        (entry,) = (
            x for x in teacher._manifest.groups if teacher._groups.get(x["folder"]) is small[0]
        )
        origin = f"the run's own {entry['architecture'].get(PINNED) or 'small encoder'}"
    else:
        try:
            pretrained = load_pretrained(resolve_encoder(name or "auto", texts)[0])
        except WelError as error:
            message = re.sub(r"(--config\.)?encoder\.name", "--encoder", str(error))
            raise WelError(re.sub(r" to one of the types .*,", " to a BERT,", message)) from error
        origin = pretrained.pinned or "an encoder in a folder"
    if pretrained.architecture.family not in FAMILIES:
        raise WelError(
            f"--encoder {name} is of the family {pretrained.architecture.family}. A student must be"
            " a BERT, RoBERTa, XLM-R, CamemBERT or DistilBERT, such as a MiniLM."
        )
    read = groups[0].text if groups else TextPlan()
    length = min(read.max_length * read.windows, pretrained.architecture.positions)
    if length < read.max_length * read.windows:
        log.warning("the student reads only %d tokens, which is fewer than the run does.", length)
    return Start(pretrained, TextPlan("none", read.join, length), origin)


def _can_start(group: EncoderGroup) -> bool:
    sizes = group.encoder.architecture
    layer = sizes.hidden * (4 * sizes.hidden + 2 * sizes.intermediate)
    return sizes.family in FAMILIES and sizes.layers * layer <= _SMALL


def variants(texts: Sequence[Text], count: int) -> list[Text]:
    """New texts: one with some of its words left out, or with some of another's put in.

    The ensemble has learned its own train texts by heart, and shows how it generalises on these.
    """
    rng = np.random.default_rng(0)

    def varied(own: str, other: str) -> str:
        words, others = own.split(), other.split()
        if rng.random() < 0.5:
            words = [word for word in words if rng.random() > 0.25]
        else:
            start, end = np.sort(rng.integers(len(words) + 1, size=2))
            first = rng.integers(max(len(others) - (size := max(end - start, 2)), 0) + 1)
            words[start:end] = others[first : first + size]
        return " ".join(words) or own

    pairs: Any = zip(
        np.resize(rng.permutation(len(texts)), count), rng.integers(len(texts), size=count)
    )
    return [tuple(map(varied, texts[a], texts[b])) for a, b in pairs]


def distil(
    teacher: Ensemble, start: Start, texts: Sequence[Text], dev: Sequence[Text]
) -> EncoderGroup:
    """The student. Its epoch and its temperature are those nearest to the teacher on `dev`."""
    added = variants(texts, min(_MOST_VARIANTS * len(texts), max(_ENOUGH - len(texts), len(texts))))
    log.info(
        "Distilling into %s, on %d texts and %d variants.", start.origin, len(texts), len(added)
    )
    train, held = _taught(teacher, [*dict.fromkeys([*texts, *added])]), _taught(teacher, dev)
    plan = load_plan("base", _TRAINING).groups[0]
    plan = dataclasses.replace(plan, text=start.text)
    inputs = for_whole_encoder(start.pretrained, plan, train, held)
    hidden = inputs.encoder.architecture.hidden
    pooler = {"kernel": np.eye(hidden, dtype=np.float32), "bias": np.zeros(hidden, np.float32)}
    inputs = inputs._replace(
        encoder=inputs.encoder.clone(pooling="pooler"), params={**inputs.params, "pooler": pooler}
    )
    rates = _RATE / hidden, plan.train.weight_decay
    member = loop.Member(draw("soft", train, 1, 0)[0], 0, *rates)
    with progress_bar("Distilling", plan.train.epochs) as bar, memory_advice():
        for progress in loop.fit(inputs, [member], plan.train, on_step=bar.update):
            best = progress.best
    assert inputs.vocabulary is not None
    params = inputs.vocabulary.expand(unstacked(best, 0))
    encoder = inputs.encoder.clone(architecture=start.pretrained.architecture, compute=Compute())

    def student(scale: float) -> EncoderGroup:
        head = jax.tree.map(lambda x: x * np.float32(scale), params["head"])
        members = {"student": {**params, "head": head}}
        return EncoderGroup(start.pretrained.tokenizer, start.text, encoder, members, None)

    logits = by_answer(student(1).logits(dev)[0], teacher.multi_label)
    return student(_least(lambda x: -(held.distributions * log_softmax(x * logits, -1)).sum()))


def _least(loss: Callable[[float], float]) -> float:
    return float(minimize_scalar(loss, bounds=(0.5, 2)).x)


def _taught(teacher: Ensemble, texts: Sequence[Text]) -> Annotations:
    """The texts, with the teacher's shares as their soft labels."""
    shares, size = [], len(texts)
    with progress_bar("Asking the ensemble", size) as bar:
        for first in range(0, size, 1024):
            shares.append(as_shares(mix(teacher, texts[first : first + 1024])[0]))
            bar.update(len(shares[-1]))
    soft = np.concatenate(shares, dtype=np.float32)
    label = soft > 0.5 if teacher.multi_label else soft.argmax(1)
    judgements = np.arange(size), label, np.ones(size)
    return Annotations([""] * size, texts, teacher.classes, *judgements, stored_soft=soft)

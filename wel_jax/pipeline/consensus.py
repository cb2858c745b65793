"""From annotations to final labels, doubtful votes and the annotators' quality."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from wel_jax import questions
from wel_jax.annotations import Annotations
from wel_jax.annotators.consensus import TextModel, doubts, estimate, gains, quality
from wel_jax.data.controls import person_key
from wel_jax.data.gold import read_gold
from wel_jax.data.read import Reading, logged, read
from wel_jax.errors import WelError
from wel_jax.report.audit import whole


class Consensus(NamedTuple):
    """The tables that `wel consensus` writes, as DataFrames."""

    labels: pd.DataFrame
    """`id`, `label` and `p_<class>`, for each item."""
    suspects: pd.DataFrame
    """`id`, `annotator`, `label` and `doubt`, for each judgement, the most doubtful first."""
    annotators: pd.DataFrame
    """Each one's `quality`, the lowest `quality_high` first. It is empty if they are not named."""
    revisit: pd.DataFrame
    """The items, with the most to `gain` from one more vote first."""
    notes: list[str]
    """What was used, and what could not be."""


def consensus(
    source: Any, *, gold: Any = None, encoder: str = "", use_text: bool = True, **reading: Any
) -> Consensus:
    """Infer each item's right answer, as `wel consensus` does.

    Args:
        source: `Annotations`, or anything that `read_annotations` takes. It need not have texts.
        gold: A file or a table of known answers: a label, with the item's id or text.
        encoder: An encoder whose vectors join the character n-grams, or `auto`.
        use_text: Whether the texts may count.
        reading: Keywords of `read_annotations`.

    >>> votes = {"id": [1, 1, 1, 2], "rater": [*"abca"], "label": ["ok", "ok", "rude", "ok"]}
    >>> consensus(votes).labels["label"].tolist()
    ['ok', 'ok']
    """
    return infer(read_votes(source, reading), gold, encoder, use_text, reading)


def read_votes(source: Any, options: Mapping[str, Any]) -> Reading:
    """Read annotations that may lack texts, and log how."""
    if options.get("also"):
        raise WelError("--also is for training. Run consensus on each question, with --label.")
    if isinstance(source, Annotations):
        if options:
            raise WelError(f"{min(options)} is set, and these Annotations are read. Leave it out.")
        return Reading(source, [], {})
    own = {key: value for key, value in options.items() if key not in ("dev", "test")}
    dev, test = options.get("dev", ()), options.get("test", ())
    return logged(read(source, dev, test, own, needs_text=False))


def infer(
    reading: Reading, gold: Any, encoder: str, use_text: bool, options: Mapping[str, Any]
) -> Consensus:
    """The consensus of annotations that were read with these `options`."""
    data, notes = reading.annotations, list[str]()
    if len(data.questions[0].classes) < 2:
        raise WelError(f'every vote is "{data.classes[0]}", so there is nothing to settle.')
    if (data.times_given % 1 > 0).any() and data.judges.max() < 1.1:
        raise WelError("these are shares, which do not say how many voted. Give the votes' counts.")
    if encoder and not (use_text and data.fields):
        raise WelError("--encoder reads the texts, and none are used. Leave it out.")
    known = np.full(data.hard.shape, -1) if gold is None else read_gold(gold, data, options, notes)
    checks = None
    if reading.checks and data.annotators:
        checks = np.array([reading.checks.get(person_key(x), (0, 0)) for x in data.annotators])
        notes.append(f"Answers to control tasks count toward quality: {checks[:, 1].sum():,}.")
    text_model = _text_model(data, encoder) if use_text and data.fields else None
    # A control task is right or wrong as a whole, which says little of any one class.
    own = zip(data.questions, known.reshape(len(data), -1).T)
    found = [estimate(x, text_model, y, None if data.multi_label else checks) for x, y in own]
    notes += _limits(data, [x.text_weight > 0 for x in found], bool(text_model))
    if not (informed := any(x.informed for x in found)):
        notes.append(
            "No item has two votes, so each stands unchecked, with an assumed chance of 0.8."
        )
    if data.values and data.annotators:
        notes.append(
            "Quality counts a steady offset as error, though the consensus allows for it. Judge"
            " carelessness by the audit's noise."
        )

    posterior = questions.joined([x.posterior for x in found], data.multi_label)
    right = np.prod([1 - doubts(q, x.posterior) for q, x in zip(data.questions, found)], 0)
    texts = {name: np.array(x, object) for name, x in zip(data.fields, zip(*data.texts))}
    ids, labels = np.array(data.ids, object), _named(posterior.argmax(-1), data)
    shares = dict(zip((f"p_{x}" for x in data.classes), questions.as_shares(posterior).T))
    who = data.item * 0 if data.annotator is None else data.annotator
    people = np.array(data.annotators or [""], object)[who]
    suspects = {"id": ids[data.item], "annotator": people, "label": _named(data.label, data)}
    suspects |= {"doubt": np.maximum(1 - right, 0), "consensus": labels[data.item]}
    revisit = {"id": ids, "label": labels, "gain": sum(map(gains, found))}
    return Consensus(
        _frame({"id": ids, "label": labels, **shares}, texts),
        _frame(suspects, {name: x[data.item] for name, x in texts.items()}, "doubt"),
        _annotators(data, right if informed else right * np.nan, checks),
        _frame(revisit, texts, "gain"),
        notes,
    )


def _text_model(data: Annotations, encoder: str) -> TextModel:
    from wel_jax.baselines.out_of_fold import folds_of, ngrams, out_of_fold

    features = ngrams(data.texts)
    if encoder:
        from wel_jax.members.embedding import embed

        features = sparse.hstack([features, embed(encoder, data.texts)], "csr")
    return functools.partial(out_of_fold, features, folds_of(data.texts))


def _limits(data: Annotations, helped: list[bool], has_text: bool) -> list[str]:
    notes = ["The annotators are not named, so all votes weigh the same."] * (not data.annotators)
    if not has_text:
        return [*notes, "No texts were used, so the votes alone decide."]
    if not any(helped):
        return [*notes, "The texts did not predict the votes, so they were left out."]
    some = f" for {sum(helped)} of the {len(helped)} classes" * (not all(helped))
    return [*notes, f"The texts predict the votes, and count as each item's prior{some}."]


def _named(labels: np.ndarray, data: Annotations) -> np.ndarray:
    return np.fromiter(questions.named(labels, data.classes), object, len(labels))


def _frame(own: Mapping[str, Any], texts: Mapping[str, Any], highest: str = "") -> pd.DataFrame:
    """The columns and then the texts, with the rows that are `highest` in one column first."""
    columns = {**own, **{f"input_{k}" if k in own else k: x for k, x in texts.items()}}
    # As objects, the rows of one item share its text.
    frame = pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})
    if highest:
        return frame.sort_values(highest, ascending=False, kind="stable", ignore_index=True)
    return frame


def _annotators(data: Annotations, right: np.ndarray, checks: np.ndarray | None) -> pd.DataFrame:
    names = ["quality", "quality_low", "quality_high"]
    if not data.annotators:
        return pd.DataFrame(columns=["annotator", "workload", *names])
    columns = {"annotator": data.annotators, "workload": whole(data.workloads)}
    frame = pd.DataFrame(columns | dict(zip(names, quality(data, right, checks))))
    return frame.sort_values("quality_high", kind="stable", ignore_index=True)

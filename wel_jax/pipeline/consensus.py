"""From annotations to final labels, doubtful votes and the annotators' quality."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wel_jax.annotations import Annotations
from wel_jax.annotators.consensus import Estimate, doubts, estimate, gains, quality
from wel_jax.annotators.item_prior import Machines, TextModel
from wel_jax.annotators.outcome import Consensus
from wel_jax.data.controls import person_key
from wel_jax.data.gold import read_gold
from wel_jax.data.machine_classes import NO_ANSWER, answers_of
from wel_jax.data.read import TO_COUNT_VOTES, Reading, logged, read
from wel_jax.errors import WelError
from wel_jax.report.audit import whole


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
    """Read annotations that may lack texts, by the keywords of `read_annotations`, and log how."""
    if options.get("also"):
        raise WelError("--also is for training. Run consensus on each question, with --label.")
    if isinstance(source, Annotations):
        if options:
            raise WelError(f"{min(options)} is set, and these Annotations are read. Leave it out.")
        return Reading(source, [], {})
    flags = {key: value for key, value in options.items() if key not in ("dev", "test")}
    dev, test = options.get("dev", ()), options.get("test", ())
    return logged(read(source, dev, test, flags, needs=TO_COUNT_VOTES))


def infer(
    reading: Reading, gold: Any, encoder: str, use_text: bool, options: Mapping[str, Any]
) -> Consensus:
    """Infer the consensus of annotations that were read.

    Args:
        reading: The annotations, and the annotators' results on any control tasks.
        gold: A file or a table of known answers, or None.
        encoder: An encoder whose vectors join the character n-grams, or empty.
        use_text: Whether the texts may count.
        options: The options that the annotations were read with, which apply to `gold` too.
    """
    data = reading.annotations.with_machine_only_items()
    reads_texts = bool(use_text and data.fields)
    _refuse_unsuitable(data, encoder, reads_texts)
    notes: list[str] = []
    known = np.full(data.hard.shape, -1) if gold is None else read_gold(gold, data, options, notes)
    checks = None
    if reading.checks and data.annotators:
        checks = np.array(
            [reading.checks.get(person_key(name), (0, 0)) for name in data.annotators]
        )
        notes.append(f"Answers to control tasks count toward quality: {checks[:, 1].sum():,}.")
    text_model = _text_model(data, encoder) if reads_texts else None
    estimates = _estimate_questions(data, text_model, known, checks)
    notes += _notes_on_evidence(data, estimates, has_texts=bool(text_model))
    notes += _notes_on_machines(data, estimates, known)
    is_informed = any(fitted.informed for fitted in estimates)
    if not is_informed:
        notes.append(
            "No item has two votes, so each stands unchecked, with an assumed chance of 0.8."
        )
    if data.values and data.annotators:
        notes.append(
            "Quality counts a steady offset as error, though the consensus allows for it. Judge"
            " carelessness by the audit's noise."
        )

    posterior = np.stack([fitted.posterior for fitted in estimates], axis=1)
    doubt_by_question = [
        doubts(question, fitted.posterior) for question, fitted in zip(data.questions, estimates)
    ]
    chance_right = np.prod(1 - np.array(doubt_by_question), axis=0)
    gain = sum(gains(fitted) for fitted in estimates)
    labels, suspects, revisit = _item_tables(data, posterior, chance_right, np.asarray(gain))
    annotators = _quality_table(
        data, chance_right if is_informed else chance_right * np.nan, checks
    )
    return Consensus(labels, suspects, annotators, revisit, notes)


def _estimate_questions(
    data: Annotations,
    text_model: TextModel | None,
    known: np.ndarray,
    checks: np.ndarray | None,
) -> list[Estimate]:
    """Infer the true answers to each question.

    Args:
        data: People's judgements, of which an item may have none, and any machines' labels.
        text_model: Scores each item's answers from its text, or None.
        known: The known answers, shaped like `data.hard`, and -1 for the others.
        checks: [annotators, 2], how many control tasks each got right, of how many.
    """
    machines: list[Machines | None] = [None] * len(data.questions)
    if data.machines:
        answers = answers_of(data.machines, data.task).clip(NO_ANSWER).astype(int)
        confidence = data.machines.confidence.astype(float)
        machines = [Machines(to_question, confidence) for to_question in np.moveaxis(answers, 2, 0)]
    # A control task is right or wrong as a whole, which says little of any one class of a set.
    question_checks = None if data.multi_label else checks
    known_by_question = data.task.with_question_axis(known).T
    return [
        estimate(question, text_model, known_answers, question_checks, machine_answers)
        for question, known_answers, machine_answers in zip(
            data.questions, known_by_question, machines, strict=True
        )
    ]


def _refuse_unsuitable(data: Annotations, encoder: str, reads_texts: bool) -> None:
    """Refuse votes that leave nothing to infer, and an encoder that would have nothing to read."""
    _, answer_count = data.task.shape
    if answer_count < 2:
        raise WelError(f'every vote is "{data.classes[0]}", so there is nothing to settle.')
    if (data.times_given % 1 > 0).any() and data.judges.max() < 1.1:
        raise WelError("these are shares, which do not say how many voted. Give the votes' counts.")
    if encoder and not reads_texts:
        raise WelError("--encoder reads the texts, and none are used. Leave it out.")


def _item_tables(
    data: Annotations, posterior: np.ndarray, chance_right: np.ndarray, gain: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the tables `labels`, `suspects` and `revisit` of a `Consensus`.

    Args:
        data: The annotations.
        posterior: [items, questions, answers], the chance that each answer is the right one.
        chance_right: [judgements], the chance that each is right on all questions.
        gain: [items], what one more vote would gain.
    """
    ids = np.array(data.ids, object)
    texts = {
        field: np.array([text[index] for text in data.texts], object)
        for index, field in enumerate(data.fields)
    }
    labels = _named(posterior.argmax(-1), data)
    shares = data.task.shares(posterior)
    share_columns = {f"p_{name}": shares[:, index] for index, name in enumerate(data.classes)}
    annotator = np.zeros_like(data.item) if data.annotator is None else data.annotator
    suspects = {
        "id": ids[data.item],
        "annotator": np.array(data.annotators or [""], object)[annotator],
        "label": _named(data.answers, data),
        "doubt": np.maximum(1 - chance_right, 0),
        "consensus": labels[data.item],
    }
    judged_texts = {field: column[data.item] for field, column in texts.items()}
    return (
        _frame({"id": ids, "label": labels, **share_columns}, texts),
        _frame(suspects, judged_texts, "doubt"),
        _frame({"id": ids, "label": labels, "gain": gain}, texts, "gain"),
    )


def _text_model(data: Annotations, encoder: str) -> TextModel:
    """Return the function that predicts each item from the others' texts.

    Its features are character n-grams, and the vectors of the encoder if one is named.
    """
    from wel_jax.baselines.out_of_fold import folds_of, ngrams, out_of_fold

    features = ngrams(data.texts)
    if encoder:
        from wel_jax.members.embedding import embed

        features = sparse.hstack([features, embed(encoder, data.texts)], "csr")
    return functools.partial(out_of_fold, features, folds_of(data.texts))


def _notes_on_evidence(data: Annotations, estimates: list[Estimate], has_texts: bool) -> list[str]:
    """Say whether names and texts counted, given the estimate of each question."""
    texts_helped = [fitted.text_counted for fitted in estimates]
    machines_helped = any(any(fitted.machines_counted) for fitted in estimates)
    notes = []
    if not data.annotators:
        notes.append("The annotators are not named, so all votes weigh the same.")
    if not has_texts and machines_helped:
        notes.append("No texts were used.")
    elif not has_texts:
        notes.append("No texts were used, so the votes alone decide.")
    elif not any(texts_helped):
        notes.append("The texts did not predict the votes, so they were left out.")
    elif all(texts_helped):
        notes.append("The texts predict the votes, and count as each item's prior.")
    else:
        notes.append(
            "The texts predict the votes, and count as each item's prior for"
            f" {sum(texts_helped)} of the {len(texts_helped)} classes."
        )
    return notes


def _notes_on_machines(
    data: Annotations, estimates: list[Estimate], known: np.ndarray
) -> list[str]:
    """Say how many machines counted, and how the items that no person judged got their labels."""
    notes = []
    counted_by_question = [
        fitted.machines_counted for fitted in estimates if fitted.machines_counted
    ]
    is_counted = [any(by_question) for by_question in zip(*counted_by_question)]
    if any(is_counted):
        notes.append(
            "Machines whose labels predict people's votes, and count in each item's prior:"
            f" {sum(is_counted)} of {len(is_counted)}."
        )
    elif is_counted:
        notes.append("The machines' labels did not predict people's votes, so they were left out.")

    is_known = (data.task.with_question_axis(known) >= 0).any(1)
    unjudged_count = int(((data.judges == 0) & ~is_known).sum())
    if unjudged_count:
        has_prior = any(is_counted) or any(fitted.text_counted for fitted in estimates)
        source = "their prior alone" if has_prior else "how common each answer is, and say little"
        notes.append(
            f"Items that no person judged: {unjudged_count:,}. Their labels follow from {source}."
        )
    return notes


def _named(labels: np.ndarray, data: Annotations) -> np.ndarray:
    """Return [rows, questions] labels as a column of classes, or of lists of classes."""
    return np.fromiter(data.task.named(labels), object, len(labels))


def _frame(
    results: Mapping[str, np.ndarray], texts: Mapping[str, np.ndarray], highest_first: str = ""
) -> pd.DataFrame:
    """Return columns of results and then of texts as one table.

    Args:
        results: The first columns.
        texts: The last columns. One that has a result's name gets `input_` before it.
        highest_first: The column to sort the rows by, if any.
    """
    columns = dict(results)
    for name, cells in texts.items():
        columns[f"input_{name}" if name in results else name] = cells
    # As objects, the rows of one item share its text.
    series = {name: pd.Series(cells, dtype=cells.dtype) for name, cells in columns.items()}
    frame = pd.DataFrame(series)
    if highest_first:
        return frame.sort_values(highest_first, ascending=False, kind="stable", ignore_index=True)
    return frame


def _quality_table(
    data: Annotations, chance_right: np.ndarray, checks: np.ndarray | None
) -> pd.DataFrame:
    """Return the table `annotators` of a `Consensus`.

    Args:
        data: The annotations.
        chance_right: [judgements], the chance that each is right.
        checks: [annotators, 2], how many control tasks each got right, of how many.
    """
    quality_columns = ["quality", "quality_low", "quality_high"]
    if not data.annotators:
        return pd.DataFrame(columns=["annotator", "workload", *quality_columns])
    frame = pd.DataFrame({"annotator": data.annotators, "workload": whole(data.workloads)})
    for name, values in zip(quality_columns, quality(data, chance_right, checks)):
        frame[name] = values
    return frame.sort_values("quality_high", kind="stable", ignore_index=True)

"""Tell what an answer is: one label, several labels, or something that is no class at all."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from wel_jax.data.cells import as_cell, as_structure, distinct, number, tidy
from wel_jax.data.labels import JOINER, label_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

MAX_CLASSES = 200

_SAMPLE_LABELS = 5000
# The keys by which a tool's answer shows that it is no class, and what messages call such answers.
_KIND_BY_KEY = {
    "start": "spans",
    "start_offset": "spans",
    "rank": "a ranking",
    "text": "free text",
    "slider": "a slider's values",
}
# A `#` or a line break with no space around it, which only a tool writes.
_TOOL_SEPARATOR = re.compile(r"\S[#\n]\S")
# A comma within a final number, as in 2,5 or 1,000.
_COMMA_IN_NUMBER = re.compile(r"\d,\d+$")


class SeveralLabels(WelError):
    """Multi-label data, where one label was expected."""


def as_label(answer: Any) -> str:
    """Return the one label in an answer, however a tool wraps it. Anything more stays, as JSON.

    >>> as_label({"choices": ["rude"]})
    'rude'
    >>> as_label({"choices": ["rude", "spam"]})
    '["rude", "spam"]'
    """
    return tidy(as_cell(_unwrap(answer)))


def as_set(answer: Any) -> str:
    """Return an answer's labels as a JSON list, even if it has one or none. Plain text stays plain.

    >>> as_set({"rude": True, "spam": False})
    '["rude"]'
    >>> as_set("rude, spam")
    'rude, spam'
    """
    structure = as_structure(answer) if isinstance(answer, str) else answer
    if not isinstance(structure, list | dict):
        return as_label(answer)
    content = _unwrap(structure)
    is_list_of_labels = isinstance(content, list) and not other_kind(content)
    entries = content if is_list_of_labels else [content]
    labels = [as_label(entry) for entry in entries]
    return json.dumps([label for label in labels if label])


def _unwrap(answer: Any) -> Any:
    """Peel off the lists of one and the dicts that tools put around an answer.

    What is left is a single value, a list of several, or an answer that is no class, such as spans.
    """
    if isinstance(answer, str):
        structure = as_structure(answer)
        if structure is None:
            return answer
        answer = structure
    while isinstance(answer, list | dict) and not other_kind(answer):
        if isinstance(answer, dict):
            answer = _dict_content(answer)
        elif len(answer) > 1:
            break
        else:
            answer = answer[0] if answer else ""
    return answer


def _dict_content(answer: dict[Any, Any]) -> Any:
    """Return what a tool's dict chooses: taxonomy paths, ticked keys, choices, or a rating.

    Any other dict gives the list of its values.
    """
    paths = answer.get("taxonomy")
    if isinstance(paths, list):
        # Leaves may share a name, so the label is the whole path.
        return [" > ".join(map(str, path)) if isinstance(path, list) else path for path in paths]
    if len(answer) > 1 and all(isinstance(mark, bool) for mark in answer.values()):
        return [name for name, is_ticked in answer.items() if is_ticked]
    if "choices" in answer:
        return answer["choices"]
    if "rating" in answer:
        return answer["rating"]
    return list(answer.values())


def other_kind(answer: Any) -> str:
    """Name the kind of an answer whose form shows that it is no class, or return an empty string.

    >>> other_kind({"rank": 1})
    'a ranking'
    >>> other_kind([0, 5, "PERSON"])
    'spans'
    >>> other_kind(["rude"])
    ''
    """
    if isinstance(answer, dict):
        for key, kind in _KIND_BY_KEY.items():
            if key in answer:
                return kind
    elif isinstance(answer, list) and [type(entry) for entry in answer] == [int, int, str]:
        return "spans"
    return ""


def check_classes(judged: Table, items: int, ordered: bool, split: bool = False) -> None:
    """Refuse labels that are not one class each.

    Args:
        judged: The judgements, with the columns `label` and `count`.
        items: The number of items that they are on.
        ordered: Whether --order vouches for the labels, so that many numbers are no slider.
        split: Whether the labels are the parts of sets that have been split already.

    Raises:
        SeveralLabels: If a judgement has several labels.
        WelError: If the labels look like spans, rankings, free text, ids or a slider's values.
    """
    labels = distinct(judged["label"])
    sample = labels[:_SAMPLE_LABELS]
    for label in sample:
        if as_structure(label):
            raise _structured_label_error(judged, label, split)
    joined_label = None if split else _find_joined_label(sample)
    if joined_label:
        raise _several_labels_error(
            _place_of(judged, joined_label),
            joined_label,
            " If it is one class, give it a name without that separator, with --merge OLD=NEW.",
        )
    _refuse_too_many_classes(judged, labels, items, ordered)


def _refuse_too_many_classes(
    judged: Table, labels: Sequence[str], item_count: int, ordered: bool
) -> None:
    """Refuse judgements with so many distinct `labels` that they are free text, ids or a slider.

    If `ordered`, --order vouches for numbers that would otherwise be taken for a slider's.
    """
    class_count = len(labels)
    judgement_count = int(max(len(judged), judged["count"].sum()))
    place = _place_of(judged, labels[-1])
    evidence = (
        f"{class_count:,} different labels in {judgement_count:,} judgements, such as"
        f" {listing(labels[-3:])}"
    )
    sample = labels[:_SAMPLE_LABELS]
    numbers = [value for value in map(number, sample) if value is not None]

    rarely_repeat = class_count > 12 and class_count > 0.6 * judgement_count
    one_per_item = class_count > 30 and class_count >= item_count
    if class_count > MAX_CLASSES or rarely_repeat or one_per_item:
        kind = "a slider's values" if len(numbers) > len(sample) / 2 else "free text"
        remedy = f", or --merge some. The limit is {MAX_CLASSES} classes"
        raise _no_class_error(place, f"what looks like {kind} or ids ({evidence})", remedy)
    if len(numbers) > 30 and not ordered and _is_slider(numbers):
        order = "numeric" if len(numbers) == class_count else "none"
        remedy = f", or round them to a few steps. To keep each as a class, pass --order {order}"
        raise _no_class_error(place, f"a slider's values ({evidence})", remedy)


def _is_slider(values: Sequence[float]) -> bool:
    """Tell whether distinct numbers look like a slider's values, and not like numbered classes.

    Numbered classes have no fractions and no gaps. A slider usually ends at 100, and one of
    which every step from 0 to 100 was used is a slider too.
    """
    has_fractions = any(value % 1 for value in values)
    ends_near_100 = 90 <= max(values) <= 100
    steps_in_range = max(values) - min(values) + 1
    has_gaps = len(values) < steps_in_range
    is_every_percent = sorted(values) == list(range(101))
    return has_fractions or (ends_near_100 and has_gaps) or is_every_percent


def _find_joined_label(labels: Sequence[str]) -> str | None:
    """Return the first label that is really several, such as `a,b` beside `a` and `b`, or None.

    A separator alone proves nothing: in `No, somewhat`, the second part is a qualifier.
    """
    parts_by_label = {
        label: [label_key(part) for part in JOINER.split(label.rstrip(";,|"))] for label in labels
    }
    spellings_per_set = Counter(frozenset(parts) for parts in parts_by_label.values())
    compounds = {
        label: parts for label, parts in parts_by_label.items() if len(parts) > 1 and all(parts)
    }
    first_parts = {parts[0] for parts in compounds.values()}
    if len(first_parts) > MAX_CLASSES:
        return None

    for label, parts in compounds.items():
        occurs_alone = [frozenset([part]) in spellings_per_set for part in parts]
        if all(occurs_alone):
            return label
        if _COMMA_IN_NUMBER.search(label):
            continue
        has_other_spelling = spellings_per_set[frozenset(parts)] > 1  # As `a,b` has in `b,a`.
        # A qualifier never comes first.
        last_part_leads_elsewhere = parts[-1] != parts[0] and parts[-1] in first_parts
        looks_like_list = last_part_leads_elsewhere or _TOOL_SEPARATOR.search(label)
        if has_other_spelling or (any(occurs_alone) and looks_like_list):
            return label
    return None


def _place_of(judged: Table, label: str) -> str:
    """Return the file and the row of the first judgement that has this label."""
    return judged.place(judged["label"] == label)


def _structured_label_error(judged: Table, label: str, is_part_of_set: bool) -> WelError:
    """Build the error for a label that is still a list or a dict, saying what it seems to be."""
    place = _place_of(judged, label)
    answer = as_structure(label)
    for part in [answer, *answer]:
        kind = other_kind(part)
        if kind:
            return _no_class_error(place, f"{kind}, as in {label[:80]}")
    if is_part_of_set:
        return _no_class_error(place, f"lists within one judgement, as in {label[:80]}")
    return _several_labels_error(place, label)


def _several_labels_error(place: str, labels: str, other_remedy: str = "") -> SeveralLabels:
    """Build the error for a judgement with several labels. `other_remedy` is a last sentence."""
    return SeveralLabels(
        f"{place}, has several labels in one judgement: {labels[:80]}. This is multi-label data."
        f" Pass --multi-label to read it as that.{other_remedy}"
    )


def _no_class_error(place: str, kind: str, other_remedy: str = "") -> WelError:
    """Build the error for answers of a kind that is no class. `other_remedy` is a last clause."""
    return WelError(
        f"{place}, has {kind}. Name a question that has classes with --label{other_remedy}."
    )

"""The Le-Wi-Di shared tasks' files, in the 2023 and the 2025 edition."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from wel_jax.errors import WelError

TURNS = ("prev_agent", "prev_user", "agent", "user")
"""The text fields of a ConvAbuse dialogue, in order."""
SOFT = "Le-Wi-Di soft label"
"""The column of the organisers' soft labels."""
HARD = "Le-Wi-Di hard label"
"""The column of the organisers' hard labels."""
PANEL = "Le-Wi-Di panel"
"""The column of those who were asked about an item. A test file has it, and no labels."""


class Record(NamedTuple):
    """One item, with its judgements and the organisers' labels."""

    id: str
    text: dict[str, str]
    """The text fields, by name."""
    annotators: list[str]
    """Who gave each of the `labels`."""
    labels: list[str]
    soft: dict[str, float]
    """Each class's share."""
    hard: str
    """Empty in the 2025 edition."""
    split: str
    panel: list[str]
    """Who was asked about the item, whether or not the file has their labels."""


def is_lewidi(document: Any) -> bool:
    """Return whether a JSON file is a Le-Wi-Di file of either edition, judging by its first item.

    Args:
        document: The parsed file.
    """
    if not isinstance(document, dict):
        return False
    first_item = next(iter(document.values()), None)
    return isinstance(first_item, dict) and "text" in first_item and "annotation task" in first_item


def records(document: dict[str, dict[str, Any]]) -> Iterator[Record]:
    """Yield the items of a Le-Wi-Di file, in order.

    Args:
        document: The parsed file, which maps ids to items.
    """
    for item_id, item in document.items():
        text = _text_fields(item["text"])
        annotators, labels = _annotators_and_labels(item)
        if tuple(text) == TURNS:
            # ConvAbuse's votes run from -3 to 1, and below 0 is abusive.
            labels = ["1" if float(label) < 0 else "0" for label in labels]
        yield Record(
            id=item_id,
            text=text,
            annotators=annotators,
            labels=labels,
            soft=item.get("soft_label") or {},
            hard=str(item.get("hard_label", "")),
            split=item.get("split", ""),
            panel=_listed_annotators(item) or annotators,
        )


def _text_fields(text: Any) -> dict[str, str]:
    """Return an item's text as named fields. ConvAbuse holds its turns as a string of JSON."""
    if isinstance(text, str) and text.startswith('{"prev_agent"'):
        text = json.loads(text)
    if isinstance(text, dict):
        return {name: str(value) for name, value in text.items()}
    return {"text": str(text)}


def _annotators_and_labels(item: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Return an item's annotators, and the label that each of them gave.

    The 2025 edition maps annotators to labels. That of 2023 has two comma-separated strings.
    """
    votes = item.get("annotations")
    if not votes:
        return [], []
    if isinstance(votes, dict):
        return list(votes), [str(vote) for vote in votes.values()]
    return str(item["annotators"]).split(","), str(votes).split(",")


def _listed_annotators(item: dict[str, Any]) -> list[str]:
    """Return the distinct names in an item's comma-separated `annotators`, in order."""
    names = [name.strip() for name in str(item.get("annotators") or "").split(",")]
    return list(dict.fromkeys(name for name in names if name))


def table_rows(document: dict[str, Any], file_name: str) -> list[dict[str, Any]]:
    """Return a row for each item of a Le-Wi-Di file, with lists of its annotators and labels.

    Args:
        document: The parsed file.
        file_name: Its name, for the message if an item is faulty.
    """
    try:
        return [
            {
                "id": record.id,
                **record.text,
                "annotators": record.annotators,
                "annotations": record.labels,
                "split": record.split,
                SOFT: json.dumps({**record.soft}),  # Unpacking raises if it is no object.
                HARD: record.hard,
                PANEL: record.panel,
            }
            for record in records(document)
        ]
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise WelError(
            f"{file_name} looks like a Le-Wi-Di file, and has a faulty item ({error!r}). Fetch it"
            " again."
        ) from error

"""What the pages share. They have no scripts, and all that goes into them is escaped."""

import functools
from collections.abc import Mapping
from typing import Any, TypedDict

import jinja2

from wel_jax.report import escape, tables

_MOST_CHARACTERS_SHOWN = 300
_SMALLEST_SHARE_SHOWN = 0.1


class ShownItem(TypedDict):
    """An item as a page shows it."""

    id: str
    text: str
    votes: list[tuple[str, str]]
    """Each class that got votes, and their number, as in "2" or "2 of 5"."""
    shares: list[tuple[str, str]]
    """Each class with a sizeable predicted share, and that share, as in "40%"."""


@functools.cache
def template(name: str) -> jinja2.Template:
    """Load a page's template, which escapes every value that is put into it.

    Args:
        name: The name of a template file in this folder.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wel_jax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spell_out_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = functools.partial(tables.cell, places=3)
    return environment.get_template(name)


def _spell_out_controls(value: object) -> object:
    """Spell out the control characters of a plain string, and return any other value as it is."""
    # Not `isinstance`: the HTML that a template has already made is a subclass of `str`.
    if type(value) is str:
        return escape.terminal(value)
    return value


def as_item(record: Mapping[str, Any], classes: tuple[str, ...]) -> ShownItem:
    """Format a row of `items.csv` for a page.

    Args:
        record: The row, with `id`, `text` and `votes_CLASS` for each class. It may also have the
            predicted shares as `p_CLASS`, and the item's number of `judgements`.
        classes: The names of the classes.
    """
    text = record["text"]
    if len(text) > _MOST_CHARACTERS_SHOWN:
        text = text[:_MOST_CHARACTERS_SHOWN] + "…"

    out_of = f" of {record['judgements']}" if "judgements" in record else ""
    votes = []
    shares = []
    for name in classes:
        vote_count = record[f"votes_{name}"]
        if vote_count:
            votes.append((name, f"{vote_count:g}{out_of}"))
        share = record.get(f"p_{name}", 0)
        if share >= _SMALLEST_SHARE_SHOWN:
            shares.append((name, f"{share:.0%}"))
    return ShownItem(id=record["id"], text=text, votes=votes, shares=shares)

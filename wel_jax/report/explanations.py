"""The words that moved predictions, as a table's cell and as a page."""

from collections.abc import Sequence
from typing import NamedTuple

from wel_jax.annotations import Text
from wel_jax.ensemble.explanation import MOST_WORDS, Explanation
from wel_jax.report.html import template

ROWS_ON_PAGE = 500
_FULL_COLOUR_AT_LEAST = 0.05
"""The strongest word of a text has the full colour, but only if its effect is at least this."""


class ExplainedRow(NamedTuple):
    """One row of the predictions, with its explanations."""

    name: str
    """Its id, or else its number."""
    text: Text
    label: str
    is_unfamiliar: bool
    explanations: list[Explanation]


class _Stretch(NamedTuple):
    """A word of a text on the page, or what lies between two."""

    text: str
    effect: float = 0.0
    strength: float = 0.0
    """How strongly it is coloured, from 0 to 1."""


def as_cell(explanations: Sequence[Explanation]) -> str:
    """Return a row's explanations as in `rude: idiot (+0.310), thanks (-0.042)`."""
    parts = []
    for explanation in explanations:
        words = ", ".join(f"{word} ({effect:+.3f})" for word, effect in explanation.strongest())
        parts.append(f"{explanation.subject}: {words or 'no word stands out'}")
    return "; ".join(parts)


def render(name: str, fields: Sequence[str], rows: Sequence[ExplainedRow], row_count: int) -> str:
    """Return the page as HTML.

    Args:
        name: That of the file with the texts.
        fields: The names of the model's text fields.
        rows: The rows to show.
        row_count: How many were predicted in all.
    """
    return template("explanations.html").render(
        name=name,
        fields=fields,
        rows=rows,
        row_count=row_count,
        most_words=MOST_WORDS,
        stretches=_stretches,
    )


def _stretches(text: Text, field: int, explanation: Explanation) -> list[_Stretch]:
    """Return one field of a text in order, cut at the ends of its words."""
    strongest = max(abs(explanation.effects).max(initial=0), _FULL_COLOUR_AT_LEAST)
    effect_by_span = {
        span: effect
        for word, effect in zip(explanation.words, explanation.effects.tolist())
        for span in word.spans
        if word.field == field
    }
    stretches = []
    position = 0
    for (start, end), effect in sorted(effect_by_span.items()):
        stretches.append(_Stretch(text[field][position:start]))
        stretches.append(_Stretch(text[field][start:end], effect, abs(effect) / strongest))
        position = end
    return [*stretches, _Stretch(text[field][position:])]

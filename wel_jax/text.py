"""Cleaning, and the ways in which an item's fields become a model's input."""

import dataclasses
import html
import re
import unicodedata

from wel_jax.annotations import Text

_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,500}>|https?://\S+|www\.\S+|[#@]\w+")
_APOSTROPHES = re.compile("['\u2019]")
_ARABIC_MARKS = re.compile("[\u064b-\u065f\u0670\u0640]")
_NOT_LETTERS = {
    "ascii": re.compile("[^A-Za-z]+"),
    "arabic": re.compile("[^A-Za-z\u0621-\u064a\u0671-\u06d3]+"),
}
CLEANINGS = ("none", "ascii", "arabic", "letters")
JOININGS = ("auto", "concat", "last")


def clean(text: str, keep: str) -> str:
    """Drop tags, URLs, hashtags, mentions, and all but letters (Huang et al., 2025).

    `keep` names the letters that stay: `ascii` as in the paper, `arabic` besides those, or
    the `letters` of any script. With `none` the text is returned as it is.
    """
    if keep == "none":
        return text
    text = _APOSTROPHES.sub("", _MARKUP.sub(" ", html.unescape(text)))
    if keep == "letters":
        text = "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in text)
    else:
        text = _NOT_LETTERS[keep].sub(" ", _ARABIC_MARKS.sub("", text))
    return " ".join(text.split())


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The rules that a group of members applies to its input, saved with it."""

    clean: str = "none"
    join: str = "auto"
    """`concat` joins the fields, `last` keeps the last one, `auto` keeps two as a pair."""
    max_length: int = 128

    def __call__(self, text: Text) -> Text:
        """One string, or a pair."""
        fields = tuple(clean(field.strip(), self.clean) for field in text)
        if self.join == "last":
            return fields[-1:]
        if self.join == "auto" and len(fields) == 2:
            return fields
        return (" ".join(filter(None, fields)),)

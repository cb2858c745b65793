"""From an item's fields to tokens: cleaning, joining and cutting."""

import html
import re
import threading
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from wel_jax.annotations import Text
from wel_jax.config.groups import TextPlan

MAX_CHARACTERS = 200_000
"""Of one field. No model reads further."""

_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,500}>|https?://\S+|www\.\S+|[#@]\w+")
_APOSTROPHES = re.compile("['\u2019]")
_ARABIC_MARKS = re.compile("[\u064b-\u065f\u0670\u0640]")
_NOT_LETTERS = {
    "ascii": re.compile("[^A-Za-z]+"),
    "arabic": re.compile("[^A-Za-z\u0621-\u064a\u0671-\u06d3]+"),
}
_SURROGATES = re.compile("[\ud800-\udfff]")
# Cutting a huge cell before it is tokenised bounds the work. No token is nearly this long.
_CHARACTERS_PER_TOKEN = 40
# A tokenizer holds its truncation as state, so threads must take turns.
_TRUNCATION = threading.Lock()


class Corpus(NamedTuple):
    """All items' tokens, end to end."""

    inputs: np.ndarray
    """[tokens] ids, or [tokens, hidden] states of a frozen trunk."""
    types: np.ndarray
    lengths: np.ndarray
    """[items]"""
    offsets: np.ndarray
    """[items]: where each item's tokens begin."""
    cut: int = 0
    """How many items were too long."""
    positions: np.ndarray | None = None
    """[tokens]: each one's place in its window, where an item may have several."""


def readable(text: str, limit: int = MAX_CHARACTERS, from_end: bool = False) -> str:
    """At most `limit` characters, less any half of an emoji, which no tokenizer or file takes."""
    return _SURROGATES.sub("\ufffd", text[-limit:] if from_end else text[:limit])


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


def model_input(text: Text, plan: TextPlan) -> Text:
    """An item's fields as one cleaned string, or as a pair."""
    text, joined = text[-1:] if plan.join == "last" else text, is_joined(text, plan)
    fields = tuple(clean(readable(x.strip(), from_end=joined), plan.clean) for x in text)
    fields = (" ".join(filter(None, fields)),) if joined else fields
    limit = plan.windows * plan.max_length * _CHARACTERS_PER_TOKEN
    return tuple(readable(x, limit, joined) for x in fields)


def is_joined(text: Text, plan: TextPlan) -> bool:
    """Whether its fields become one string, of which the end is kept."""
    return plan.join != "last" and len(text) > (2 if plan.join == "auto" else 1)


def tokenize(tokenizer: Tokenizer, plan: TextPlan, texts: Sequence[Text]) -> Corpus:
    """Clean and encode. A pair loses tokens from its longer side, a dialogue from its start."""
    windows: list[list[Encoding]] = [[]] * len(texts)
    cut = 0
    for side in ("right", "left"):
        chosen = [i for i, text in enumerate(texts) if is_joined(text, plan) == (side == "left")]
        inputs = [model_input(texts[i], plan) for i in chosen]
        with _TRUNCATION:
            tokenizer.no_padding()
            tokenizer.enable_truncation(plan.max_length, direction=side)
            encodings = tokenizer.encode_batch([x if len(x) == 2 else x[0] for x in inputs])
            for i, fields, encoding in zip(chosen, inputs, encodings):
                shortened = False
                if plan.windows > 1 and fields[1:] and encoding.overflowing:
                    encoding, shortened = _along_the_longer(tokenizer, fields, plan.max_length)
                rest = encoding.overflowing
                windows[i] = [encoding, *rest[: plan.windows - 1]]
                cut += shortened or len(rest) >= plan.windows

    def flat(of: Callable[[Encoding], Iterable[int]]) -> np.ndarray:
        return np.fromiter(chain.from_iterable(map(of, chain.from_iterable(windows))), np.int32)

    lengths = np.fromiter((sum(map(len, own)) for own in windows), np.int32)
    tokens = flat(lambda x: x.ids), flat(lambda x: x.type_ids)
    positions = flat(lambda x: range(len(x))) if plan.windows > 1 else None
    return Corpus(*tokens, lengths, lengths.cumsum() - lengths, cut, positions)


def _along_the_longer(tokenizer: Tokenizer, pair: Text, length: int) -> tuple[Encoding, bool]:
    """A pair whose shorter side is in every window, and whether that was cut to half of one."""
    tokenizer.no_truncation()
    sides = [tokenizer.encode(side, add_special_tokens=False) for side in pair]
    short, half = int(len(sides[1]) <= len(sides[0])), (length - 4) // 2
    texts, shortened = list(pair), len(sides[short]) > half
    if shortened:
        texts[short] = pair[short][: sides[short].offsets[half - 1][1]]
    tokenizer.enable_truncation(length, strategy="only_first" if short else "only_second")
    return tokenizer.encode(texts[0], texts[1]), shortened


def cut_notice(cut: int, total: int, plan: TextPlan) -> str:
    """What is said of texts that are too long."""
    limit = f"{plan.windows} windows of " * (plan.windows > 1) + f"{plan.max_length} tokens"
    return (
        f"{cut:,} of {total:,} texts ({cut / total:.1%}) were cut to {limit}. To read more, train"
        " with a larger text.max_length or text.windows."
    )

"""From an item's fields to tokens: cleaning, joining and cutting."""

import html
import math
import re
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from wel_jax.annotations import Text
from wel_jax.config.groups import TextPlan

MAX_CHARACTERS = 200_000
"""The most characters of one field that any model reads."""

_MARKUP = re.compile(
    r"</?[A-Za-z][^<>]{0,500}>"  # An HTML tag.
    r"|https?://\S+|www\.\S+"  # A URL.
    r"|[#@]\w+"  # A hashtag or a mention.
)
_APOSTROPHES = re.compile("['\u2019]")
# Arabic's vowel marks, and the tatweel, which only stretches a word.
_ARABIC_MARKS = re.compile("[\u064b-\u065f\u0670\u0640]")
_NOT_LETTERS = {
    "ascii": re.compile("[^A-Za-z]+"),
    "arabic": re.compile("[^A-Za-z\u0621-\u064a\u0671-\u06d3]+"),
}
_SURROGATES = re.compile("[\ud800-\udfff]")
_REPLACEMENT_CHARACTER = "\ufffd"
# Cutting a huge cell before it is tokenised bounds the work. No token is nearly this long.
_CHARACTERS_PER_TOKEN = 40
_MOST_SPECIAL_TOKENS_IN_A_PAIR = 4
_PARTS_OF_A_WINDOW = 8
# A tokenizer holds its truncation as state, so threads must take turns.
_TRUNCATION_LOCK = threading.Lock()


class Corpus(NamedTuple):
    """All items' tokens, end to end."""

    inputs: np.ndarray
    """[tokens] ids, or [tokens, hidden] states of a frozen trunk."""
    types: np.ndarray
    """[tokens]: each token's type, which tells the two texts of a pair apart."""
    lengths: np.ndarray
    """[items]: how many tokens each item has."""
    offsets: np.ndarray
    """[items]: where each item's tokens begin."""
    cut: int = 0
    """How many items were too long."""
    windows: "Windows | None" = None
    """None unless an item may have several."""

    @property
    def width_step(self) -> int:
        """The number of which a row's width must be a multiple."""
        return self.windows.width if self.windows else 1


class Windows(NamedTuple):
    """How the items of a corpus divide into windows.

    Each window is padded to the whole width, or to a half, a quarter or an eighth of it. Sorted by
    that size, any windows then fill rows of that width with none cut in two. The padding counts
    among the corpus's tokens.
    """

    width: int
    positions: np.ndarray
    """[tokens]: each one's place in its window, or -1 for padding."""
    sizes: np.ndarray
    """[tokens]: the padded size of its window."""


class _EncodedItem(NamedTuple):
    """One item's tokens, in windows of at most `text.max_length`, and whether any were lost."""

    windows: list[Encoding]
    was_cut: bool


def readable(text: str, limit: int = MAX_CHARACTERS, from_end: bool = False) -> str:
    """Shorten a text, and replace any half of an emoji, which no tokenizer or file takes.

    Args:
        text: Any string. Its lone surrogates become the replacement character, U+FFFD.
        limit: The most characters to keep.
        from_end: Whether to keep the end of the text, and not its beginning.

    >>> readable("abcdef", 4), readable("abcdef", 4, from_end=True)
    ('abcd', 'cdef')
    """
    shortened = text[-limit:] if from_end else text[:limit]
    return _SURROGATES.sub(_REPLACEMENT_CHARACTER, shortened)


def clean(text: str, keep: str) -> str:
    """Drop tags, URLs, hashtags, mentions, and all but letters (Huang et al., 2025).

    Args:
        text: The text to clean.
        keep: The letters that stay: `ascii` as in the paper, `arabic` besides those, or the
            `letters` of any script. With `none` the text is returned as it is.

    >>> clean("@ann It's <b>great</b>, 10/10!", "ascii")
    'Its great'
    """
    if keep == "none":
        return text
    text = html.unescape(text)
    text = _MARKUP.sub(" ", text)
    text = _APOSTROPHES.sub("", text)
    if keep == "letters":
        # Unicode's categories of letters begin with L, and those of combining marks with M.
        text = "".join(char if unicodedata.category(char)[0] in "LM" else " " for char in text)
    else:
        text = _ARABIC_MARKS.sub("", text)
        text = _NOT_LETTERS[keep].sub(" ", text)
    return " ".join(text.split())


def model_input(text: Text, plan: TextPlan) -> Text:
    """Clean an item's fields, and reduce them to the one or two strings that a tokenizer takes.

    Args:
        text: The item's fields: one text, a pair, or a dialogue's turns.
        plan: How to clean and join them, and how many tokens the model reads.

    Returns:
        A tuple of one string, or of two for a pair. A string that is far too long for the model
        loses its end, or its beginning if it was joined from several fields.
    """
    joined = is_joined(text, plan)
    if plan.join == "last":
        text = text[-1:]
    fields = [clean(readable(field.strip(), from_end=joined), plan.clean) for field in text]
    if joined:
        fields = [" ".join(field for field in fields if field)]
    character_limit = plan.windows * plan.max_length * _CHARACTERS_PER_TOKEN
    return tuple(readable(field, character_limit, from_end=joined) for field in fields)


def is_joined(text: Text, plan: TextPlan) -> bool:
    """Tell whether an item's several fields are joined into one string, whose end is kept.

    Args:
        text: The item's fields.
        plan: Its `join` decides. `last` reads only the last field, `auto` keeps two fields as a
            pair and joins more, and `concat` joins two or more.
    """
    if plan.join == "last":
        return False
    if plan.join == "auto":
        return len(text) > 2
    return len(text) > 1


def tokenize(tokenizer: Tokenizer, plan: TextPlan, texts: Sequence[Text]) -> Corpus:
    """Clean and encode texts, and lay their tokens end to end.

    A single text that is too long loses its end, a pair loses tokens from its longer side, and a
    dialogue loses its start.

    Args:
        tokenizer: The encoder's tokenizer. Its settings for padding and truncation are changed.
        plan: How to clean, join and cut the texts.
        texts: Each item's fields.
    """
    joined_items = [item for item, text in enumerate(texts) if is_joined(text, plan)]
    other_items = [item for item, text in enumerate(texts) if not is_joined(text, plan)]
    encoded_by_item: dict[int, _EncodedItem] = {}
    for items, side_to_cut in ((other_items, "right"), (joined_items, "left")):
        inputs = [model_input(texts[item], plan) for item in items]
        encoded = _encode_in_windows(tokenizer, plan, inputs, side_to_cut)
        encoded_by_item.update(zip(items, encoded))
    in_order = [encoded_by_item[item] for item in range(len(texts))]
    return _build_corpus(in_order, window_width(plan))


def window_width(plan: TextPlan) -> int:
    """Return the width of the rows in which windows are encoded, or 0 if a text is one window."""
    if plan.windows == 1:
        return 0
    return math.ceil(plan.max_length / _PARTS_OF_A_WINDOW) * _PARTS_OF_A_WINDOW


def _encode_in_windows(
    tokenizer: Tokenizer, plan: TextPlan, inputs: Sequence[Text], side_to_cut: str
) -> list[_EncodedItem]:
    """Encode cleaned texts or pairs, each as up to `plan.windows` windows of tokens.

    What does not fit into those is lost from the `side_to_cut`, which is `left` or `right`.
    """
    strings_or_pairs = [fields if len(fields) == 2 else fields[0] for fields in inputs]
    items = []
    with _TRUNCATION_LOCK:
        tokenizer.no_padding()
        tokenizer.enable_truncation(plan.max_length, direction=side_to_cut)
        for fields, encoding in zip(inputs, tokenizer.encode_batch(strings_or_pairs)):
            shorter_side_cut = False
            is_pair = len(fields) > 1
            if plan.windows > 1 and is_pair and encoding.overflowing:
                encoding, shorter_side_cut = _encode_long_pair(tokenizer, fields, plan.max_length)
            windows = [encoding, *encoding.overflowing]
            was_cut = shorter_side_cut or len(windows) > plan.windows
            items.append(_EncodedItem(windows[: plan.windows], was_cut))
    return items


def _encode_long_pair(tokenizer: Tokenizer, pair: Text, max_length: int) -> tuple[Encoding, bool]:
    """Encode a pair in windows that each hold its shorter text and a stretch of the longer one.

    The shorter text may fill at most half of a window, and loses its end if it is longer.

    Returns:
        The first window, with the others in its `overflowing`, and whether the shorter text was
        cut.
    """
    tokenizer.no_truncation()
    encodings = [tokenizer.encode(text, add_special_tokens=False) for text in pair]
    shorter = 0 if len(encodings[0]) < len(encodings[1]) else 1
    texts = list(pair)
    half_window = (max_length - _MOST_SPECIAL_TOKENS_IN_A_PAIR) // 2
    shorter_side_cut = len(encodings[shorter]) > half_window
    if shorter_side_cut:
        _, end_of_last_token = encodings[shorter].offsets[half_window - 1]
        texts[shorter] = texts[shorter][:end_of_last_token]
    split_the_longer = "only_second" if shorter == 0 else "only_first"
    tokenizer.enable_truncation(max_length, strategy=split_the_longer)
    return tokenizer.encode(texts[0], texts[1]), shorter_side_cut


def _build_corpus(items: Sequence[_EncodedItem], width: int) -> Corpus:
    """Lay the tokens of all items' windows end to end, and record where each item begins.

    With a `width` above 0, each window is padded as `Windows` describes.
    """
    windows = [window for item in items for window in item.windows]
    inputs = _concatenate(window.ids for window in windows)
    types = _concatenate(window.type_ids for window in windows)
    sizes = np.array([len(window) for window in windows], np.int32)
    layout = None
    if width:
        token_counts = sizes
        fractions = 2 ** np.log2(width / token_counts).astype(int)
        sizes = (width // np.minimum(fractions, _PARTS_OF_A_WINDOW)).astype(np.int32)
        places = _concatenate(range(size) for size in sizes)
        is_token = places < token_counts.repeat(sizes)
        # Padding repeats the token before it, and is in no item.
        source = is_token.cumsum() - 1
        inputs, types = inputs[source], types[source]
        layout = Windows(width, np.where(is_token, places, -1), sizes.repeat(sizes))
    item_of_window = np.repeat(np.arange(len(items)), [len(item.windows) for item in items])
    lengths = np.bincount(item_of_window, sizes, len(items)).astype(np.int32)
    cut = sum(item.was_cut for item in items)
    return Corpus(inputs, types, lengths, lengths.cumsum() - lengths, cut, layout)


def _concatenate(sequences: Iterable[Iterable[int]]) -> np.ndarray:
    """Join sequences of integers into one flat int32 array."""
    return np.fromiter(chain.from_iterable(sequences), np.int32)


def cut_notice(cut: int, total: int, plan: TextPlan) -> str:
    """Write the message that tells the user how many texts were too long, and what to change.

    Args:
        cut: The number of texts that lost tokens.
        total: The number of all texts.
        plan: The settings that they were cut by.
    """
    limit = f"{plan.max_length} tokens"
    if plan.windows > 1:
        limit = f"{plan.windows} windows of {limit}"
    return (
        f"{cut:,} of {total:,} texts ({cut / total:.1%}) were cut to {limit}. To read more, train"
        " with a larger text.max_length or text.windows."
    )

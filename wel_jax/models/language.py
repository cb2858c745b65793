"""Telling English from other text, with no model and the same answer on every machine."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wel_jax.annotations import Text


class _EncoderChoice(NamedTuple):
    """The encoder to use for English text, and the one for any other language."""

    english: str
    multilingual: str


_AUTOMATIC_ENCODERS = {
    "auto": _EncoderChoice(
        english="sentence-transformers/all-MiniLM-L6-v2",
        multilingual="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ),
    "auto-large": _EncoderChoice(
        english="FacebookAI/roberta-base",
        multilingual="FacebookAI/xlm-roberta-base",
    ),
}
_FROZEN_ENCODERS = _EncoderChoice(
    english="sentence-transformers/all-mpnet-base-v2",
    multilingual="FacebookAI/xlm-roberta-large",
)

# Common English words that are rare in other languages. "a", "in", "is" and "was" are not.
_COMMON = """the and you that this with for are not have it what they but your from just like about
would there their how why who when can should be been were has had does did my she our of all very
really because which them these than people"""
_COMMON_ENGLISH_WORDS = frozenset(_COMMON.split())
_ARABIC_CHARACTER = re.compile("[\u0600-\u06ff]")
_WORD = re.compile(r"[^\W\d_]+")  # A run of letters, of any script.

_SAMPLE_TEXTS = 5000
_SAMPLE_CHARACTERS = 1000
_WORDS_IN_A_LONG_TEXT = 15

# Texts count as English only if they meet all three. The first two are shares of the words.
_LEAST_ASCII_SHARE = 0.95
_LEAST_COMMON_WORD_SHARE = 0.05
_MOST_FOREIGN_TEXT_SHARE = 0.1


def detect(texts: Sequence[Text]) -> str:
    """Return the language of a set of texts: `english`, `arabic` or `other`.

    Args:
        texts: Each item's fields. Their order does not affect the answer.

    >>> detect([("What is the time?",)]), detect([("Wie viel Uhr ist es?",)])
    ('english', 'other')
    """
    words_by_text = _sample_words(texts)
    words = [word for text_words in words_by_text for word in text_words]
    arabic_count = sum(1 for word in words if _ARABIC_CHARACTER.match(word))
    if arabic_count > len(words) / 2:
        return "arabic"

    ascii_count = sum(word.isascii() for word in words)
    mostly_ascii = ascii_count >= _LEAST_ASCII_SHARE * len(words)
    common_count = sum(word in _COMMON_ENGLISH_WORDS for word in words)
    has_common_words = common_count >= _LEAST_COMMON_WORD_SHARE * len(words)
    # Short English texts may have none of the common words, but long ones hardly ever lack them.
    long_texts = [text for text in words_by_text if len(text) >= _WORDS_IN_A_LONG_TEXT]
    foreign_count = sum(_COMMON_ENGLISH_WORDS.isdisjoint(text) for text in long_texts)
    few_foreign_texts = foreign_count <= _MOST_FOREIGN_TEXT_SHARE * len(words_by_text)
    return "english" if mostly_ascii and has_common_words and few_foreign_texts else "other"


def _sample_words(texts: Sequence[Text]) -> list[list[str]]:
    """Split an evenly spaced sample of the texts into lower-case words, with a list per text.

    Texts without words are left out. Sorting first makes the sample independent of their order.
    """
    stride = max(1, len(texts) // _SAMPLE_TEXTS)
    words_by_text = []
    for fields in sorted(texts)[::stride]:
        beginning = " ".join(fields)[:_SAMPLE_CHARACTERS]
        words = _WORD.findall(beginning.lower())
        if words:
            words_by_text.append(words)
    return words_by_text


def resolve_encoder(name: str, texts: Sequence[Text], kind: str = "encoder") -> tuple[str, str]:
    """Replace the names `auto` and `auto-large` by an encoder that suits the texts' language.

    Args:
        name: The config's `encoder.name`. Any other name is returned as it is.
        texts: Each item's fields.
        kind: The kind of member. `frozen` members have their own pair of encoders.

    Returns:
        The encoder's name, and the reason for the choice, which is "" if there was no choice.
    """
    if name not in _AUTOMATIC_ENCODERS:
        return name, ""
    choice = _FROZEN_ENCODERS if kind == "frozen" else _AUTOMATIC_ENCODERS[name]
    if detect(texts) == "english":
        return choice.english, "the text is English"
    return choice.multilingual, "the text is not clearly English"

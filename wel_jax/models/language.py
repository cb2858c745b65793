"""Telling English from other text, with no model and the same answer on every machine."""

import re
from collections.abc import Sequence

from wel_jax.annotations import Text

# For English, and for any other language.
_MINI = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
_AUTOMATIC = {"auto": [f"sentence-transformers/{name}" for name in _MINI]}
_AUTOMATIC["auto-large"] = ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
_FROZEN = ["sentence-transformers/all-mpnet-base-v2", "FacebookAI/xlm-roberta-large"]

# Common English words that are rare in other languages. "a", "in", "is" and "was" are not.
_COMMON = """the and you that this with for are not have it what they but your from just like about
would there their how why who when can should be been were has had does did my she our of all very
really because which them these than people"""
_ENGLISH = frozenset(_COMMON.split())
_ARABIC = re.compile("[\u0600-\u06ff]")


def detect(texts: Sequence[Text]) -> str:
    """`english`, `arabic` or `other`. It does not depend on the texts' order."""
    stride = max(1, len(texts) // 5000)
    sample = [" ".join(text)[:1000].lower() for text in sorted(texts)[::stride]]
    worded = [words for text in sample if (words := re.findall(r"[^\W\d_]+", text))]
    words = [word for text in worded for word in text]
    if sum(bool(_ARABIC.match(word)) for word in words) > len(words) / 2:
        return "arabic"
    # Short English texts may have none of the common words, but long ones hardly ever lack them.
    long = [text for text in worded if len(text) >= 15]
    foreign = sum(_ENGLISH.isdisjoint(text) for text in long) > 0.1 * len(worded)
    plain = sum(word.isascii() for word in words) >= 0.95 * len(words)
    common = sum(word in _ENGLISH for word in words) >= 0.05 * len(words)
    return "english" if plain and common and not foreign else "other"


def resolve_encoder(name: str, texts: Sequence[Text], kind: str = "encoder") -> tuple[str, str]:
    """The encoder that a config's name means for these texts, and why if it was left to choose."""
    if name not in _AUTOMATIC:
        return name, ""
    english, other = _FROZEN if kind == "frozen" else _AUTOMATIC[name]
    if detect(texts) == "english":
        return english, "the text is English"
    return other, "the text is not clearly English"

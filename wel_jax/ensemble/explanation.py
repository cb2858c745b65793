"""Which words moved a prediction. Each is left out in turn, and the text is predicted again."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Text
from wel_jax.ensemble.model import Ensemble, mix
from wel_jax.questions import Task

MOST_WORDS = 300
"""Only this many of a text's different words are tried, from its start."""
_VARIANTS_AT_ONCE = 4096
_WORDS_FOR, _WORDS_AGAINST = 5, 3
_SMALLEST_EFFECT_SHOWN = 0.0005
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, in which two characters stand for a word."""
_TOKEN = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")


class Word(NamedTuple):
    """A word of one of a text's fields, with every place where it stands there."""

    field: int
    spelling: str
    spans: list[tuple[int, int]]


class Explanation(NamedTuple):
    """How far each word of a text moves one figure of its prediction."""

    subject: str
    """The class whose share is that figure, or `rating` for the mean on a scale."""
    figure: float
    words: list[Word]
    effects: np.ndarray
    """[words]: the figure, less what it would be without the word."""

    def strongest(self) -> list[tuple[str, float]]:
        """Return the few words that raise the figure most, and then those that lower it most."""
        highest_first = np.argsort(-self.effects, kind="stable").tolist()
        raising = [word for word in highest_first if self.effects[word] >= _SMALLEST_EFFECT_SHOWN]
        lowering = [word for word in highest_first if self.effects[word] <= -_SMALLEST_EFFECT_SHOWN]
        shown = raising[:_WORDS_FOR] + lowering[::-1][:_WORDS_AGAINST]
        return [(self.words[word].spelling, float(self.effects[word])) for word in shown]


def explain(model: Ensemble, texts: Sequence[Text], labels: np.ndarray) -> list[list[Explanation]]:
    """Explain the crowd's prediction for each text. That takes a prediction for each of its words.

    Args:
        model: The model.
        texts: The texts.
        labels: [texts, questions], the labels that they were given.

    Returns:
        For each text, one explanation, or in multi-label data one for each class of its label.
    """
    words_by_text = [words_of(text) for text in texts]
    variants = (
        variant
        for text, words in zip(texts, words_by_text)
        for variant in (text, *(without(text, word) for word in words))
    )
    predictions = _predict_each(model, variants)
    explanations = []
    for words, label in zip(words_by_text, labels):
        shares = np.array(list(itertools.islice(predictions, 1 + len(words))))
        of_text = []
        for subject, class_weights in _subjects(model.task, label, shares[0]).items():
            whole, *without_each = shares @ class_weights
            of_text.append(Explanation(subject, whole, words, whole - np.array(without_each)))
        explanations.append(of_text)
    return explanations


def _predict_each(model: Ensemble, texts: Iterator[Text]) -> Iterator[np.ndarray]:
    """Yield each text's [classes] shares. They are predicted in chunks, to bound the memory."""
    while chunk := list(itertools.islice(texts, _VARIANTS_AT_ONCE)):
        distributions, _ = mix(model, chunk)
        yield from model.task.shares(distributions)


def _subjects(task: Task, label: np.ndarray, shares: np.ndarray) -> dict[str, np.ndarray]:
    """Return the figures to explain by name, each as [classes] weights on the shares.

    On a scale that is the mean rating. Otherwise it is the share of each class of the [questions]
    label, or if the label has no class, that of the likeliest.
    """
    if task.values:
        return {"rating": np.array(task.values)}
    classes = np.flatnonzero(task.marks(label)).tolist() or [int(shares.argmax())]
    return {task.classes[index]: np.arange(len(shares)) == index for index in classes}


def words_of(text: Text) -> list[Word]:
    """Return the different words of each field of a text, in any case and without punctuation.

    A word that stands twice is left out of both places at once, or each would cover for the other.

    >>> [(word.spelling, word.spans) for word in words_of(("No, no way!",))]
    [('No', [(0, 2), (4, 6)]), ('way', [(7, 10)])]
    """
    words: dict[tuple[int, str], Word] = {}
    # The last field is the one that a dialogue is judged on, so its words come first.
    for field in reversed(range(len(text))):
        for token in _TOKEN.finditer(text[field]):
            start, end = _without_punctuation(token)
            spelling = text[field][start:end]
            key = field, spelling.casefold()
            if key in words or len(words) < MOST_WORDS:
                words.setdefault(key, Word(field, spelling, [])).spans.append((start, end))
    return list(words.values())


def _without_punctuation(token: re.Match[str]) -> tuple[int, int]:
    """Return a token's span less the punctuation at its ends, unless that is all that it has."""
    places = [
        place
        for place, character in enumerate(token[0], token.start())
        if character in "@#" or not unicodedata.category(character).startswith("P")
    ]
    return (places[0], places[-1] + 1) if places else token.span()


def without(text: Text, word: Word) -> Text:
    """Return a text with one of its words left out."""
    field = text[word.field]
    for start, end in reversed(word.spans):
        field = field[:start] + field[end:]
    return (*text[: word.field], " ".join(field.split()), *text[word.field + 1 :])

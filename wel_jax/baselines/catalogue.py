"""The features that a config asks for, as far as they are at hand."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wel_jax.annotations import Text
from wel_jax.baselines import features
from wel_jax.baselines.ngrams import CharacterTfidf
from wel_jax.baselines.vectors import SOURCES, read_vectors
from wel_jax.errors import WelError, closest, listing
from wel_jax.models.text import readable

log = logging.getLogger(__name__)


class Feature(NamedTuple):
    """One way to turn texts into vectors."""

    transformer: Any
    """Not yet fitted."""
    texts: list[str]
    """Its input, for every item."""
    slow: tuple[str, ...]
    """The learners that only the full grid runs on it."""


def check_names(names: Sequence[str], known: Sequence[str], key: str) -> None:
    """Refuse a name in a config key that is not known."""
    for name in names:
        if name not in known:
            raise WelError(
                f'{key} has "{name}". Choose from {listing(known)}.{closest(name, known)}'
            )


def catalogue(
    texts: Sequence[Text],
    language: str,
    encoder: str,
    vectors: Mapping[str, str],
    wanted: Sequence[str],
) -> dict[str, Feature]:
    """The `wanted` features, or else all, by name. One whose file is missing is skipped."""
    check_names(wanted, known := ["tfidf", "chars", "tokens", *vectors], "baselines.features")
    features.stemmer(language)
    joined = [" ".join(readable(field, features.CHARACTERS) for field in text) for text in texts]
    raw = [features.judged_text(text) for text in texts]
    wide = ("gaussian_nb", "mlp", "random_forest", "extra_trees")
    found = {
        "tfidf": Feature(features.word_tfidf(language), joined, ()),
        "chars": Feature(CharacterTfidf(), raw, wide),
    }
    if encoder:
        found["tokens"] = Feature(features.SifVectorizer(encoder=encoder), raw, ("random_forest",))
    cleaned = features.TextCleaner(language, stem=False).transform(joined)
    for name in wanted or known:
        if path := on_disk(vectors, name):
            table, _ = read_vectors(path, {word for text in cleaned for word in text.split()})
            found[name] = Feature(features.SifVectorizer(table), cleaned, ("random_forest",))
        elif name in vectors:
            _note_missing(name, vectors[name], asked=bool(wanted), language=language)
    if not (found := {name: found[name] for name in wanted or known if name in found}):
        raise WelError("none of baselines.features is at hand. Add tfidf, which needs no file.")
    return found


def on_disk(vectors: Mapping[str, str], name: str) -> Path | None:
    """The file of this vector set, if there is one."""
    path = Path(vectors.get(name, "")).expanduser()
    return path if path.is_file() else None


def _note_missing(name: str, path: str, asked: bool, language: str) -> None:
    get = f"get {SOURCES[name]}, and " if name in SOURCES else ""
    remedy = f"{get}pass --config.baselines.vectors.{name}=FILE."
    if path or asked:
        log.warning("skipping %s, since %s is not a file: %s", name, path or "its path", remedy)
    elif get and language == ("arabic" if name == "arabic" else "english"):
        log.info("Skipping %s: %s", name, remedy)

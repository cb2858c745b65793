"""Texts as the vectors of an encoder that is not trained further."""

from collections.abc import Sequence

import numpy as np

from wel_jax.annotations import Text
from wel_jax.config.groups import TextPlan
from wel_jax.members.forward import trunk_states
from wel_jax.models.encoder import Encoder
from wel_jax.models.hub import load_pretrained
from wel_jax.models.language import resolve_encoder
from wel_jax.models.text import tokenize
from wel_jax.runtime.progress import progress_bar

_CHUNK = 2048


def embed(name: str, texts: Sequence[Text]) -> np.ndarray:
    """[texts, hidden]: the mean of each one's states, less that of all, at length 1."""
    pretrained, means = load_pretrained(resolve_encoder(name, texts)[0]), []
    rules = TextPlan(max_length=min(128, pretrained.architecture.positions))
    with progress_bar("Encoding", len(texts)) as bar:
        for first in range(0, len(texts), _CHUNK):
            corpus = tokenize(pretrained.tokenizer, rules, texts[first : first + _CHUNK])
            states = trunk_states(
                Encoder(pretrained.architecture), pretrained.params, corpus
            ).inputs
            sums = np.add.reduceat(states.astype(np.float32), corpus.offsets)
            means.append(sums / corpus.lengths[:, None])
            bar.update(len(sums))
    vectors = np.concatenate(means, dtype=np.float32)
    vectors -= vectors.mean(0)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

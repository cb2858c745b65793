"""Texts as the vectors of an encoder that is not trained further."""

from collections.abc import Sequence

import numpy as np

from wel_jax.annotations import Text
from wel_jax.config.groups import TextPlan
from wel_jax.members.forward import trunk_states
from wel_jax.models.encoder import Encoder
from wel_jax.models.hub import Pretrained, load_pretrained
from wel_jax.models.language import resolve_encoder
from wel_jax.models.text import tokenize
from wel_jax.runtime.progress import progress_bar

_TEXTS_PER_CHUNK = 2048  # Only one chunk's token states are in memory at a time.
_MOST_TOKENS = 128
_SMALLEST_NORM = 1e-9


def embed(name: str, texts: Sequence[Text]) -> np.ndarray:
    """Return a vector for each text, as [texts, hidden].

    A text's vector is the mean of its tokens' states. The vectors are then centred on their mean
    over all these texts, and scaled to length 1.

    Args:
        name: The encoder's folder or Hugging Face name, or "auto" to choose one for the texts.
        texts: The texts to embed.
    """
    encoder_name, _ = resolve_encoder(name, texts)
    pretrained = load_pretrained(encoder_name)
    chunk_vectors = []
    with progress_bar("Encoding", len(texts)) as bar:
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = texts[start : start + _TEXTS_PER_CHUNK]
            chunk_vectors.append(_mean_token_states(pretrained, chunk))
            bar.update(len(chunk))
    vectors = np.concatenate(chunk_vectors, dtype=np.float32)
    vectors -= vectors.mean(axis=0)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.maximum(norms, _SMALLEST_NORM)


def _mean_token_states(pretrained: Pretrained, texts: Sequence[Text]) -> np.ndarray:
    """Return the mean of the encoder's last states over each text's tokens, as [texts, hidden]."""
    text_plan = TextPlan(max_length=min(_MOST_TOKENS, pretrained.architecture.positions))
    corpus = tokenize(pretrained.tokenizer, text_plan, texts)
    encoder = Encoder(pretrained.architecture)
    states = trunk_states(encoder, pretrained.params, corpus).inputs
    sums_by_text = np.add.reduceat(states.astype(np.float32), corpus.offsets)
    return sums_by_text / corpus.lengths[:, None]

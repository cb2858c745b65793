"""A pretrained model's tokenizer, and an embedding for every token that it can give."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from wel_jax.errors import WelError, first_line

log = logging.getLogger(__name__)

_REMEDY = "Put the model's own tokenizer.json, vocab.txt or SentencePiece model beside its weights."
_VOCABULARY_FILES = ("tokenizer.json", "vocab.*", "*.model")
# A tokenizer with more words than this for each row of embeddings belongs to another model.
_MOST_WORDS_PER_ROW = 1.01
_END_OF_WORD = "</w>"


def has_vocabulary(folder: Path) -> bool:
    """Tell whether a folder has a file that a tokenizer can be made from.

    Args:
        folder: A pretrained model's folder.
    """
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARY_FILES)


def read_tokenizer(name: str, folder: Path, table: np.ndarray) -> tuple[Tokenizer, np.ndarray]:
    """Load a model's tokenizer, and make sure that each of its token ids has an embedding.

    Args:
        name: The model's name, for error messages.
        folder: The folder with the tokenizer's files.
        table: The model's [words, hidden] word embeddings.

    Returns:
        The tokenizer, and the table with rows added for any ids that had none.

    Raises:
        WelError: If the tokenizer is missing or broken, or has so many more tokens than the table
            that it must be another model's.
    """
    from transformers import AutoTokenizer

    # Without this check transformers silently makes a tokenizer of five special tokens.
    if not has_vocabulary(folder):
        raise WelError(f"{name} has no vocabulary. {_REMEDY}")
    try:
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        is_python_bpe = hasattr(loaded, "bpe_ranks")
        tokenizer = _convert_python_bpe(loaded) if is_python_bpe else loaded.backend_tokenizer
    except Exception as error:  # The Rust tokenizers raise a bare Exception.
        raise WelError(f"{name}'s tokenizer fails ({first_line(error)}). {_REMEDY}") from error
    if is_python_bpe:
        # The conversion gives the ids after the vocabulary to new pieces, which have no rows yet.
        table = table[: len(loaded)]

    tokenizer.no_padding()
    too_many_words = loaded.vocab_size > _MOST_WORDS_PER_ROW * len(table)
    special_ids = tokenizer.encode("", "").ids  # An empty pair gives only the special tokens.
    if too_many_words or max(special_ids, default=0) >= len(table):
        raise WelError(
            f"{name}'s tokenizer has more tokens than its weights do: {len(loaded):,} and"
            f" {len(table):,}. {_REMEDY}"
        )
    rows_needed = max(tokenizer.get_vocab().values()) + 1
    return tokenizer, _extend_table(table, rows_needed, loaded.unk_token_id)


def _extend_table(table: np.ndarray, rows_needed: int, unknown_id: int | None) -> np.ndarray:
    """Add rows to a [words, hidden] table of embeddings until it has `rows_needed`.

    Models often list a few tokens that have no row, such as those added after training. They get
    the unknown token's embedding, or the mean embedding if that token has no row either.
    """
    missing_rows = rows_needed - len(table)
    if missing_rows <= 0:
        return table
    unknown_has_row = unknown_id is not None and unknown_id < len(table)
    new_row = table[unknown_id] if unknown_has_row else table.mean(0)
    return np.vstack([table, np.tile(new_row, (missing_rows, 1))])


def _convert_python_bpe(original: Any) -> Tokenizer:
    """Rebuild BERTweet's byte-pair tokenizer with the `tokenizers` library.

    transformers has it only in Python, and so cannot save it as JSON.
    """
    if getattr(original, "normalization", False):
        log.warning("BERTweet's normalisation of tweets is not applied. Normalise the texts first.")
    special_ids = {
        token: original.convert_tokens_to_ids(token) for token in original.all_special_tokens
    }
    vocabulary = {
        _mark_end_of_word(piece): piece_id
        for piece, piece_id in original.encoder.items()
        if piece not in special_ids
    }
    vocabulary.update(special_ids)

    by_rank = sorted(original.bpe_ranks, key=original.bpe_ranks.get)
    merges = [pair for pair in by_rank if len(pair) == 2]
    # A piece on the way to a word needs an id too, and is unknown if the merging stops there.
    pieces_in_merges: set[str] = set()
    for left, right in merges:
        pieces_in_merges.update((left, right, left + right))
    pieces_without_id = sorted(pieces_in_merges - set(vocabulary))
    first_free_id = max(vocabulary.values()) + 1
    for piece_id, piece in enumerate(pieces_without_id, start=first_free_id):
        vocabulary[piece] = piece_id

    tokenizer = Tokenizer(
        models.BPE(
            vocabulary, merges, unk_token=original.unk_token, end_of_word_suffix=_END_OF_WORD
        )
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    end_token = (original.sep_token, special_ids[original.sep_token])
    start_token = (original.cls_token, special_ids[original.cls_token])
    tokenizer.post_processor = processors.RobertaProcessing(end_token, start_token)
    tokenizer.add_special_tokens(list(special_ids))
    return tokenizer


def _mark_end_of_word(piece: str) -> str:
    """Respell one of BERTweet's word pieces in the way that `tokenizers` expects.

    BERTweet marks the pieces that a word goes on after, where `tokenizers` marks the last one.

    >>> _mark_end_of_word("walk@@"), _mark_end_of_word("ing")
    ('walk', 'ing</w>')
    """
    if piece.endswith("@@"):
        return piece.removesuffix("@@")
    return piece + _END_OF_WORD

"""Word-vector files: GloVe text, fastText and word2vec text, and word2vec binary.

Only the words that are asked for are parsed and kept. A library's reader holds them all, which is
gigabytes for fastText's files.
"""

import codecs
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from wel_jax.errors import WelError, first_line

SOURCES = {
    "crawl": "crawl-300d-2M.vec.zip from fasttext.cc/docs/en/english-vectors.html",
    "news": "wiki-news-300d-1M.vec.zip from fasttext.cc/docs/en/english-vectors.html",
    "arabic": "cc.ar.300.vec.gz from fasttext.cc/docs/en/crawl-vectors.html",
    "extvec": "wiki_extvec.gz from www.cs.york.ac.uk/nlp/extvec",
    "glove": "glove.6B.100d.txt from nlp.stanford.edu/projects/glove",
    "twitter": "glove.twitter.27B.100d.txt from nlp.stanford.edu/projects/glove",
    "turian": "a text export of WordEmbeddings('turian') from flair",
}
"""Where to get the paper's seven sets."""

_REMEDY = "Download the file again."
_ZIP_SIGNATURE = b"PK\x03\x04"
_GZIP_SIGNATURE = b"\x1f\x8b"
_LONGEST_FIRST_LINE = 2**20
_BYTES_TO_PEEK = 4096
# A decimal number, such as 3, -.5 or 1.2e-3.
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# The characters of numbers that are written out, "nan" and "inf" included, and of the gaps.
_NUMBERS_AS_TEXT = re.compile(rb"[-+.\deEnaif \t\r]+")


@dataclass(slots=True)  # Quicker to make than a NamedTuple, and a file has millions of entries.
class _Entry:
    """One word of a file and its vector, which is parsed only if the word is wanted."""

    line_number: int
    word: bytes
    dimension: int
    numbers: bytes | np.ndarray
    """The rest of the line in a text file, or the array in a binary one."""


def read_vectors(path: str | Path, words: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
    """Read the vectors of some words from a file.

    A word with no entry of its own takes the first one that differs from it only in case.

    Args:
        path: A file of word vectors, as text or in word2vec's binary format. It may be compressed
            with zip or gzip.
        words: The lower-case words to look for.

    Returns:
        The [dimension] vector of each of those words that the file has, and the dimension.

    Raises:
        WelError: If the file is missing, empty or damaged.
    """
    vectors: dict[str, np.ndarray] = {}
    dimension = 0
    try:
        with Path(path).expanduser().open("rb") as file:
            for entry in _read_entries(path, _decompress(path, file)):
                dimension = entry.dimension
                word = entry.word.decode(errors="replace")
                lower_case = word.lower()
                if word in words or (lower_case in words and lower_case not in vectors):
                    vectors[lower_case] = _parse_vector(path, entry)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise WelError(f"cannot read {path} ({first_line(error)}). {_REMEDY}") from error
    if not dimension:
        raise WelError(f"{path} has no vectors. {_REMEDY}")
    return vectors, dimension


def _parse_vector(path: str | Path, entry: _Entry) -> np.ndarray:
    """Return an entry's numbers as a float32 vector, or raise a WelError if any is not finite."""
    if isinstance(entry.numbers, bytes):
        fields = [field if _NUMBER.fullmatch(field) else "nan" for field in entry.numbers.split()]
        vector = np.array(fields, np.float32)
    else:
        vector = np.array(entry.numbers, np.float32)
    if np.isfinite(vector).sum() != entry.dimension:
        raise WelError(
            f"{path}, line {entry.line_number}, lacks {entry.dimension} finite numbers. {_REMEDY}"
        )
    return vector


def _decompress(path: str | Path, file: io.BufferedReader) -> "io.BufferedReader[Any]":
    """Return a reader of what is inside a gzip or zip file, or the file itself if it is neither.

    A zip archive must hold exactly one file of vectors. `path` is for the error message.
    """
    first_bytes = file.peek(len(_ZIP_SIGNATURE))
    if first_bytes.startswith(_GZIP_SIGNATURE):
        return io.BufferedReader(gzip.open(file))
    if not first_bytes.startswith(_ZIP_SIGNATURE):
        return file
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if "__MACOSX" not in name]
    vector_names = [name for name in names if name.endswith((".txt", ".vec", ".bin"))]
    candidates = vector_names or names
    if len(candidates) != 1:
        raise WelError(f"{path} holds {', '.join(candidates)}. Unzip it, and name one of them.")
    return io.BufferedReader(archive.open(candidates[0]))  # type: ignore[type-var]


def _read_entries(path: str | Path, file: io.BufferedReader) -> Iterator[_Entry]:
    """Work out which format a file of word vectors is in, and yield each of its entries.

    fastText's and word2vec's files begin with a header of two integers: the number of words and the
    dimension. GloVe's have none, and the dimension is the count of numbers on the first line.
    """
    opening_line = file.readline(_LONGEST_FIRST_LINE).removeprefix(codecs.BOM_UTF8)
    fields = opening_line.split()
    has_header = len(fields) == 2 and all(field.isdigit() for field in fields)
    if not has_header:
        dimension = _count_trailing_numbers(fields[1:])
        all_lines = itertools.chain([opening_line], file)
        yield from _read_text_entries(path, all_lines, dimension, first_line_number=1)
        return

    promised_words = int(fields[0])
    dimension = int(fields[1])
    if _next_entry_is_text(file, dimension):
        entries = _read_text_entries(path, file, dimension, first_line_number=2)
    else:
        entries = _read_binary_entries(file, dimension)
    words_read = 0
    for entry in entries:
        words_read += 1
        yield entry
    if words_read < promised_words:
        raise WelError(
            f"{path} ends at line {words_read + 1}, of {promised_words + 1:,}. {_REMEDY}"
        )


def _count_trailing_numbers(fields: list[bytes]) -> int:
    """Count how many fields in a row at the end of a list are numbers.

    >>> _count_trailing_numbers([b"7", b"days", b"0.5", b"-1"])
    2
    """
    count = 0
    for field in reversed(fields):
        if not _NUMBER.fullmatch(field):
            break
        count += 1
    return count


def _next_entry_is_text(file: io.BufferedReader, dimension: int) -> bool:
    """Tell whether the next word's vector is written as text, without moving on in the file."""
    upcoming = file.peek(_BYTES_TO_PEEK)[:_BYTES_TO_PEEK]
    _word, _, after_word = upcoming.partition(b" ")
    # As text, each number takes at least two bytes: a digit and a space.
    start_of_vector, _, _ = after_word[: 2 * dimension].partition(b"\n")
    return _NUMBERS_AS_TEXT.fullmatch(start_of_vector) is not None


def _read_text_entries(
    path: str | Path, lines: Iterable[bytes], dimension: int, first_line_number: int
) -> Iterator[_Entry]:
    """Split each line into a word and the `dimension` numbers after it, and skip blank lines.

    A line with too few or too many numbers is a WelError, which names `path` and the line.
    """
    for line_number, raw_line in enumerate(lines, first_line_number):
        line = raw_line.rstrip(b" \r\n").replace(b"\t", b" ")
        if not line:
            continue
        # A few words have spaces in them, which gives their lines extra fields.
        extra_fields = line.count(b" ") - dimension
        too_few_numbers = extra_fields < 0
        *word_parts, numbers = line.split(b" ", extra_fields + 1)
        # But a word that seems to end in a decimal is a ragged line.
        too_many_numbers = extra_fields > 0 and _is_decimal(word_parts[-1])
        if dimension == 0 or too_few_numbers or too_many_numbers:
            raise WelError(
                f"{path}, line {line_number}, has {dimension + extra_fields} numbers after its"
                f" word, where the file has {dimension}. It is cut short, or is no file of word"
                f" vectors. {_REMEDY}"
            )
        yield _Entry(line_number, b" ".join(word_parts), dimension, numbers)


def _is_decimal(field: bytes) -> bool:
    """Tell whether a field is a number with a decimal point."""
    return b"." in field and _NUMBER.fullmatch(field) is not None


def _read_binary_entries(file: IO[bytes], dimension: int) -> Iterator[_Entry]:
    """Yield the entries that follow the header of a binary word2vec file, while they are whole.

    Each is a word, a space, and `dimension` little-endian float32 numbers.
    """
    if dimension == 0:
        return
    vector_bytes = 4 * dimension
    for line_number in itertools.count(2):  # The header is line 1.
        word = _read_until_space(file).strip()
        numbers = file.read(vector_bytes)
        if len(numbers) < vector_bytes:
            return
        yield _Entry(line_number, word, dimension, np.frombuffer(numbers, "<f4"))


def _read_until_space(file: IO[bytes]) -> bytes:
    """Read past the next space, or to the end of the file, and return the bytes before it."""
    word = bytearray()
    while True:
        byte = file.read(1)
        if byte in (b" ", b""):
            return bytes(word)
        word += byte

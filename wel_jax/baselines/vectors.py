"""Word-vector files: GloVe text, fastText and word2vec text, and word2vec binary."""

import contextlib
import gzip
import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from wel_jax.errors import WelError, first_line


class Source(NamedTuple):
    language: str
    file: str
    where: str


_FASTTEXT = "fasttext.cc/docs/en"
SOURCES = {
    "crawl": Source("english", "crawl-300d-2M.vec.zip", f"{_FASTTEXT}/english-vectors.html"),
    "news": Source("english", "wiki-news-300d-1M.vec.zip", f"{_FASTTEXT}/english-vectors.html"),
    "arabic": Source("arabic", "cc.ar.300.vec.gz", f"{_FASTTEXT}/crawl-vectors.html"),
    "extvec": Source("english", "wiki_extvec.gz", "www.cs.york.ac.uk/nlp/extvec"),
    "glove": Source("english", "glove.6B.100d.txt", "nlp.stanford.edu/projects/glove"),
    "twitter": Source("english", "glove.twitter.27B.100d.txt", "nlp.stanford.edu/projects/glove"),
    "turian": Source("english", "a text export of WordEmbeddings('turian')", "flair"),
}
"""The paper's seven sets."""

_AGAIN = "Download the file again."


def read_vectors(path: str | Path, words: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
    """The vectors of these lower-case words, and the dimension. Nothing else is kept in memory.

    A word with no entry of its own takes the first one that differs from it only in case.
    """
    found: dict[str, np.ndarray] = {}
    size = 0
    try:
        with _opened(Path(path).expanduser()) as file:
            for place, raw, size, numbers in _entries(str(path), file):
                word = raw.decode(errors="replace")
                if word in words or (word.lower() in words and word.lower() not in found):
                    found[word.lower()] = _parse(place, numbers, size)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise WelError(f"cannot read {path} ({first_line(error)}). {_AGAIN}") from error
    if not size:
        raise WelError(f"{path} has no vectors. {_AGAIN}")
    return found, size


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if file.peek(2)[:2] == b"\x1f\x8b":
            yield io.BufferedReader(gzip.GzipFile(fileobj=file))
        elif file.peek(4)[:4] == b"PK\x03\x04":
            archive = zipfile.ZipFile(file)
            inside = [n for n in archive.namelist() if n.endswith((".txt", ".vec", ".bin"))]
            inside = [n for n in inside or archive.namelist() if not n.startswith("__MACOSX")]
            if len(inside) != 1:
                raise WelError(f"{path} holds {', '.join(inside)}. Unzip it, and name one of them.")
            yield io.BufferedReader(archive.open(inside[0]))  # type: ignore[type-var]
        else:
            yield file


_Entry = tuple[str, bytes, int, bytes | memoryview]
"""The place, the word, the dimension, and the numbers: as text, or as a view of raw float32."""


def _entries(path: str, file: IO[bytes]) -> Iterator[_Entry]:
    first = file.readline(2**20).removeprefix(b"\xef\xbb\xbf")
    header = first.split()
    if not (len(header) == 2 and all(field.isdigit() for field in header)):
        numeric = [_is_number(field) for field in header[:0:-1]] + [False]
        yield from _text_entries(path, enumerate(chain([first], file), 1), numeric.index(False))
        return
    promised, size = map(int, header)
    ahead = file.peek(4096)[:4096].partition(b" ")[2][: 2 * size].partition(b"\n")[0]  # type: ignore[attr-defined]
    if ahead and all(byte in b"0123456789+-.eEnaif \t\r" for byte in ahead):
        entries = _text_entries(path, enumerate(file, 2), size)
    else:
        entries = _binary_entries(path, file, size)
    count = 0
    for entry in entries:
        count += 1
        yield entry
    if count < promised:
        raise WelError(
            f"{path} ends at line {count + 1}, after {count:,} of the {promised:,} words that its"
            f" header promises. {_AGAIN}"
        )


def _text_entries(path: str, lines: Iterator[tuple[int, bytes]], size: int) -> Iterator[_Entry]:
    for number, line in lines:
        if not (line := line.rstrip(b" \r\n").replace(b"\t", b" ")):
            continue
        extra = line.count(b" ") - size
        *word, numbers = line.split(b" ", max(extra, 0) + 1)
        # A few words have spaces in them, but a word that ends in a decimal is a ragged line.
        if not size or extra < 0 or (extra and b"." in word[-1] and _is_number(word[-1])):
            raise WelError(
                f"{path}, line {number}, has {size + extra} numbers after its word, where the file"
                f" has {size}. It is cut short, or is no file of word vectors. {_AGAIN}"
            )
        yield f"{path}, line {number},", b" ".join(word), size, numbers


def _binary_entries(path: str, file: IO[bytes], size: int) -> Iterator[_Entry]:
    number = 1
    while True:
        word = bytearray()
        while (byte := file.read(1)) not in (b" ", b""):
            word += byte
        if not byte and not word.strip():
            return
        number += 1
        if len(numbers := file.read(4 * size)) < 4 * size:
            raise WelError(f"{path} ends inside the vector on line {number}. {_AGAIN}")
        yield f"{path}, line {number},", bytes(word.strip()), size, memoryview(numbers)


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _parse(place: str, numbers: bytes | memoryview, size: int) -> np.ndarray:
    if isinstance(numbers, memoryview):
        vector = np.frombuffer(numbers, "<f4")
    else:
        vector = np.array([float(x) if _is_number(x) else np.nan for x in numbers.split()], "f4")
    if len(vector) != size or not np.isfinite(vector).all():
        raise WelError(f"{place} has something other than {size} finite numbers. {_AGAIN}")
    return vector

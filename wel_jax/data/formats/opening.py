"""Opening a user's file: compression, text encoding, and limits on its size."""

import contextlib
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from wel_jax.data.cells import Inherited
from wel_jax.errors import WelError, closest, first_line

MAX_BYTES = 2 * 2**30
"""The limit on one file's size, on disk and again when it is unpacked."""

_GZIP_SIGNATURE = b"\x1f\x8b"
_MAX_GZIP_RATIO = 1100
"""Deflate cannot shrink anything by as large a factor as this."""

_REPLACEMENT_CHARACTER = "\ufffd"
"""What a lenient decoder puts in the place of bytes that it cannot decode."""
_UTF8_NAME = re.compile("(?i)^utf.?8$")
"""Any spelling of the name UTF-8."""
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("ascii", "cp1252", "cp1251", "cp1256", "gb18030", "cp932"),
)
"""Unicode's, and those of Windows for Western languages, Cyrillic, Arabic, Chinese and Japanese."""
_LINES_TO_DETECT_BY = 2000
_WORD = re.compile(rb"(?:[\x80-\xff][0-9]?|[@-~])+")
"""A run of letters in any of these encodings. Digits are only ever the second byte of a letter."""


def check_size(path: Path | str, size: int, state: str = "when unpacked") -> None:
    """Refuse a file whose size is over `MAX_BYTES`.

    Args:
        path: The file, for the message.
        size: Its size in bytes.
        state: In what state it has that size, for the message.
    """
    if size > MAX_BYTES:
        raise WelError(
            f"{path} is over {MAX_BYTES / 2**30:g} GB {state}, the limit for one file. Split it,"
            " or remove the columns that are not needed."
        )


@contextlib.contextmanager
def reporting_damage(path: Path, *error_types: type[BaseException]) -> Iterator[None]:
    """Turn a library's errors within the block into a `WelError` that calls the file damaged.

    Args:
        path: The file that is being read.
        *error_types: The errors that mean damage. A `WelError` always passes unchanged.
    """
    try:
        yield
    except WelError:
        raise
    except error_types as error:
        raise WelError(f"{path} is damaged ({first_line(error)}). Export it again.") from error


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file to read its bytes, which are unpacked if it is gzipped.

    Args:
        path: The file.

    Yields:
        A `BufferedReader` or a `GzipFile`. Both can `peek` and `seek`.

    Raises:
        WelError: If the file is missing, unreadable, too large or damaged.
    """
    _check_is_file(path)
    size_on_disk = path.stat().st_size
    check_size(path, size_on_disk, "on disk")
    try:
        file = path.open("rb")
    except PermissionError as error:
        raise WelError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error
    with file, reporting_damage(path, EOFError, zlib.error, gzip.BadGzipFile):
        if file.peek(2).startswith(_GZIP_SIGNATURE):
            _check_declared_gzip_size(path, file, size_on_disk)
            with gzip.open(file) as unpacked:
                _check_real_gzip_size(path, unpacked)
                yield unpacked
        else:
            yield file


def _check_is_file(path: Path) -> None:
    """Refuse a folder, or a path with no file. Suggest a file with a similar name, if any."""
    if path.is_dir():
        raise WelError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if not path.is_file():
        suggestion = closest(path.name, [other.name for other in path.parent.glob("*")])
        raise WelError(f"{path} is not a file.{suggestion or ' Check the path.'}")


def _check_declared_gzip_size(path: Path, file: IO[bytes], size_on_disk: int) -> None:
    """Refuse a gzip file that says it is too large, without unpacking it. Then rewind it.

    Its last four bytes hold the unpacked size modulo 4 GB. A size past deflate's best ratio is
    garbage, and is ignored.
    """
    file.seek(max(size_on_disk - 4, 0))
    declared_size = int.from_bytes(file.read(), "little")
    file.seek(0)
    if declared_size < _MAX_GZIP_RATIO * size_on_disk:
        check_size(path, declared_size, "when unpacked, or else cut short")


def _check_real_gzip_size(path: Path, unpacked: gzip.GzipFile) -> None:
    """Unpack a gzip file 4 MB at a time, and refuse it once it is too large. Then rewind it."""
    while unpacked.read(4 * 2**20):
        check_size(path, unpacked.tell())
    unpacked.seek(0)


@contextlib.contextmanager
def open_text(path: Path, file: IO[bytes], encoding: str, notes: list[str]) -> Iterator[TextIO]:
    """Decode an open file as text, with its line ends left as they are.

    Args:
        path: The file's path, for messages.
        file: Its bytes.
        encoding: The encoding that the user named. It is detected if this is blank.
        notes: Receives a note if the detected encoding is not UTF-8.

    Raises:
        WelError: If the encoding is unknown, or if the block reads bytes that are not valid in it.
    """
    chosen_encoding = _choose_encoding(path, file, encoding)
    if not encoding and not chosen_encoding.startswith("utf-8"):
        notes.append(f"decoded as {chosen_encoding}; if letters look wrong, pass --encoding")
    codec = _UTF8_NAME.sub("utf-8-sig", chosen_encoding)  # This one skips a byte order mark.
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, codec, newline="")
    except LookupError as error:
        raise WelError(f'there is no encoding "{encoding}". Check its name.') from error
    try:
        yield text
    except UnicodeError as error:
        raise WelError(
            f"{path}, line {_first_undecodable_line(text)}, is not valid {chosen_encoding}. Save"
            " the file as UTF-8, or name the encoding that it was saved in with --encoding."
        ) from error


def _first_undecodable_line(text: io.TextIOWrapper) -> int:
    """Read a file again to find the number of its first line that cannot be decoded, or else 1."""
    with contextlib.suppress(UnicodeError):
        text.seek(0)
        text.reconfigure(errors="replace")
        for number, line in enumerate(text, 1):
            if _REPLACEMENT_CHARACTER in line:
                return number
    return 1


def _choose_encoding(path: Path, file: IO[bytes], given_encoding: str) -> str:
    """Return the encoding that the user gave, or else the detected one.

    An encoding that is only inherited from a saved run is used unless the file looks like UTF.
    """
    if given_encoding and not isinstance(given_encoding, Inherited):
        return given_encoding
    detected_encoding = _detect_encoding(path, file)
    if detected_encoding.startswith("utf"):
        return detected_encoding
    return given_encoding or detected_encoding


def _detect_encoding(path: Path, file: IO[bytes]) -> str:
    """Return the encoding that chardet finds for a file, and refuse a file that is not text."""
    sample = _telling_sample(file)
    detected = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)
    if detected["encoding"] is None:
        raise WelError(f"{path} is not a table. Save it as CSV, TSV, JSON, JSONL, Parquet or xlsx.")
    return detected["encoding"].lower().replace("ascii", "utf-8")


def _telling_sample(file: IO[bytes]) -> bytes:
    """Return a file's first line, and once each the words of its lines that are not plain ASCII.

    chardet weighs only the first 16 kB that it gets, and many digits mislead it. Bytes with many
    zeros, as UTF-16 has, are given as they stand.
    """
    start = file.read(4096)
    if start.count(0) > len(start) / 100:
        return start
    file.seek(0)
    header = file.readline()
    telling_lines = (line for line in file if not line.isascii())
    words = _WORD.findall(b"".join(itertools.islice(telling_lines, _LINES_TO_DETECT_BY)))
    return header + b" ".join(dict.fromkeys(words))

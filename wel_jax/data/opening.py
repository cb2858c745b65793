"""Opening a user's file: compression, text encoding, and limits on its size."""

import codecs
import contextlib
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TextIO

from wel_jax.errors import WelError, closest, first_line

MAX_BYTES = 2 * 2**30
"""On disk, and again when unpacked."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def check_size(path: Path, size: int, state: str) -> None:
    if size > MAX_BYTES:
        raise WelError(
            f"{path} is over {MAX_BYTES / 2**30:g} GB {state}, the limit for one file. Split it,"
            " or remove the columns that are not needed."
        )


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzipped."""
    if path.is_dir():
        raise WelError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if not path.is_file():
        near = [str(p) for p in path.parent.glob("*")] if path.parent.is_dir() else []
        raise WelError(f"{path} is not a file.{closest(str(path), near) or ' Check the path.'}")
    check_size(path, path.stat().st_size, "on disk")
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] != b"\x1f\x8b":
                yield file
                return
            # The trailer has the size, modulo 4 GB. `chunks` catches what that misses.
            file.seek(max(0, path.stat().st_size - 4))
            claimed = int.from_bytes(file.read(4), "little")
            if claimed < 1100 * path.stat().st_size:  # Past deflate's best ratio, it is garbage.
                check_size(path, claimed, "when unpacked, or else cut short")
            file.seek(0)
            with gzip.open(file) as unpacked:
                yield unpacked  # type: ignore[misc]
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise WelError(f"{path} is damaged ({first_line(error)}). Export it again.") from error
    except PermissionError as error:
        raise WelError(f"cannot read {path}: {error.strerror}. Check its permissions.") from error


def chunks(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(2**22):
        check_size(path, file.tell(), "when unpacked")
        yield chunk
    file.seek(0)


def seekable(path: Path, file: IO[bytes]) -> IO[bytes]:
    """Parquet and xlsx are read from their ends, which is slow through gzip."""
    if isinstance(file, io.BufferedReader):
        return file
    return io.BytesIO(b"".join(chunks(path, file)))


def decoded(path: Path, file: IO[bytes], encoding: str, notes: list[str]) -> TextIO:
    """The file as text. Unless it is told the encoding, it notes any other than UTF-8."""
    head = file.read(4096)
    chosen = encoding or _by_its_start(path, head) or "utf-8-sig"
    try:
        bad, good, line = _undecodable(path, file, chosen)
    except LookupError as error:
        raise WelError(f'there is no encoding "{encoding}". Try --encoding cp1256.') from error
    # Text in a one-byte encoding is almost never valid UTF-8 by chance.
    if bad > good and chosen == "utf-8-sig":
        chosen = "cp1252"
        bad, good, line = _undecodable(path, file, chosen)
    if bad:
        raise WelError(
            f"{path}, line {line}, is not valid {chosen.removesuffix('-sig')}. Save the file as"
            " UTF-8, or name its encoding, as in --encoding cp1256."
        )
    if chosen != "utf-8-sig" and not encoding:
        notes.append(f"decoded as {chosen}; if letters look wrong, pass --encoding")
    return io.TextIOWrapper(file, "utf-8-sig" if chosen == "utf-8" else chosen, newline="")


def _by_its_start(path: Path, head: bytes) -> str:
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[::2].count(0), head[1::2].count(0)
    if min(even, odd) == 0 and even + odd > len(head) / 20:
        return "utf-16-le" if odd else "utf-16-be"
    if even + odd > len(head) / 100 or head.startswith((b"\xd0\xcf\x11\xe0", b"%PDF")):
        raise WelError(f"{path} is not a table. Save it as CSV, TSV, JSON, JSONL, Parquet or xlsx.")
    return ""


def _undecodable(path: Path, file: IO[bytes], encoding: str) -> tuple[int, int, int]:
    """How many characters fail, how many non-ASCII ones do not, and the first failure's line."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    own = "\ufffd".encode(encoding.removesuffix("-sig"), "ignore")
    bad = good = lines = first = 0
    strict = codecs.getincrementaldecoder(encoding)()
    for chunk in chunks(path, file):
        text = decoder.decode(chunk)
        if not first:
            try:
                strict.decode(chunk)
            except UnicodeError as error:
                first = lines + chunk[: getattr(error, "start", 0)].count(b"\n") + 1
        if not text.isascii():
            replaced = text.count("\ufffd")
            bad += max(0, replaced - (chunk.count(own) if own else 0))
            good += len(text) - len(text.encode("ascii", "ignore")) - replaced
        lines += text.count("\n")
    if decoder.decode(b"", final=True):  # The file ends inside a character.
        return bad + 1, good, first or lines + 1
    return bad if first else 0, good, first

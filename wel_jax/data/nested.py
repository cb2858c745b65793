"""JSON and JSONL, as flat records."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from wel_jax.data import lewidi, names
from wel_jax.data.cells import as_cell, column_key
from wel_jax.errors import WelError

MAX_DEPTH = 64

_DECODER = json.JSONDecoder(strict=False)  # People leave real line breaks and tabs in strings.

Record = tuple[int, dict[str, str]]


def records(path: Path, file: TextIO) -> tuple[str, Iterator[Record]]:
    """What a record's number counts, and the records. JSONL is read a line at a time."""
    first = next((line for line in file if line.strip()), "")
    more = any(line.strip() for line in file)
    file.seek(0)
    if more and _is_object(first):
        lines = ((n, line) for n, line in enumerate(file, 1) if line.strip())
        return "line", ((n, flat(f"{path}, line {n},", _parse(path, x, n))) for n, x in lines)
    document = _parse(path, file.read(), 1)
    try:
        listed = enumerate(list(_listed(document)), 1)
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise WelError(
            f"{path} looks like a Le-Wi-Di file, and has a faulty item ({error!r}). Fetch it again."
        ) from error
    return "record", ((n, flat(f"{path}, record {n},", record)) for n, record in listed)


def _is_object(line: str) -> bool:
    return line.lstrip().startswith("{") and line.rstrip().endswith("}")


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise WelError(_too_deep(str(path))) from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1 if "\n" in text.strip() else 0
        raise WelError(
            f"{path}, line {line}, is not valid JSON ({getattr(error, 'msg', error)}). Correct"
            " it, or export the file again if it was cut short."
        ) from error


def _too_deep(where: str) -> str:
    return f"{where} is nested more than {MAX_DEPTH} levels deep. Export flat records."


def _listed(document: Any) -> Iterator[Any]:
    if lewidi.is_lewidi(document):
        yield from map(lewidi.as_row, lewidi.records(document))
    elif not isinstance(document, dict):
        yield from document if isinstance(document, list) else [document]
    elif len(tables := [v for v in document.values() if _is_table(v)]) == 1 and not (
        {"text", "annotations"} & set(document)
    ):
        yield from tables[0]
    elif document and all(isinstance(value, dict) for value in document.values()):
        if names.USUAL.isdisjoint(map(column_key, document)):  # Keyed by id.
            yield from ({"id": key, **value} for key, value in document.items())
        else:  # By column, as pandas writes by default.
            rows = next(iter(document.values()))
            yield from ({name: cells.get(row) for name, cells in document.items()} for row in rows)
    else:
        yield document


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def flat(where: str, record: Any, prefix: str = "", depth: int = 0) -> dict[str, str]:
    """Nested objects as dotted columns. Lists, and labels by annotator, stay whole as JSON."""
    if isinstance(record, str):
        return {"text": as_cell(record)}
    if not isinstance(record, dict):
        raise WelError(f'{where} is not an object. Write records such as {{"text": "..."}}.')
    if depth > MAX_DEPTH:
        raise WelError(_too_deep(where))
    cells = {}
    for key, value in record.items():
        if not isinstance(value, (list, dict)):
            cells[f"{prefix}{key}"] = as_cell(value)
        elif isinstance(value, dict) and column_key(str(key)) not in names.LABEL:
            cells.update(flat(where, value, f"{prefix}{key}.", depth + 1))
        elif _depth(value) + depth > MAX_DEPTH:
            raise WelError(_too_deep(where))
        else:
            cells[f"{prefix}{key}"] = as_cell(value)
    return cells


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level and depth <= MAX_DEPTH:
        children = (x.values() if isinstance(x, dict) else x for x in level)
        level = [y for x in children for y in x if isinstance(y, list | dict)]
        depth += 1
    return depth

"""Turning JSON, JSONL and other records into flat columns."""

import contextlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

import pyjson5

from wel_jax.data import names
from wel_jax.data.cells import as_cell, by_key, column_key
from wel_jax.data.formats import documents, grid
from wel_jax.data.table import Account
from wel_jax.errors import WelError

MAX_DEPTH = 64
"""How many levels deep a record may be nested."""

_DECODER = json.JSONDecoder(strict=False)  # People leave real line breaks and tabs in strings.


def json_pieces(
    file: TextIO, known_names: Collection[str], account: Account
) -> Iterator[grid.Piece]:
    """Yield the records of a JSON or JSONL file as columns, a piece at a time.

    JSON is parsed whole, and JSONL only as its pieces are asked for.

    Args:
        file: The file, at its start.
        known_names: Column names, as `column_key` spells them, that help to find the records.
        account: Is told whether the rows are lines or records, and counts empty lines.
    """
    first_line = next((line.strip() for line in file if line.strip()), "")
    starts_with_whole_object = first_line.startswith("{") and first_line.endswith("}")
    is_jsonl = starts_with_whole_object and any(line.strip() for line in file)
    file.seek(0)
    account.unit = "line" if is_jsonl else "record"
    if is_jsonl:
        yield from _jsonl_pieces(file, account)
    elif first_line:
        document = _parse_json(file.read(), account.name)
        yield from pieces(documents.records_in(document, known_names, account), account)


def _jsonl_pieces(file: TextIO, account: Account) -> Iterator[grid.Piece]:
    """Yield the records of a JSONL file as columns, a piece at a time. Count its empty lines."""
    first_number = 1
    while True:
        lines = [line.strip() for line in islice(file, grid.PIECE)]
        if not lines:
            return
        numbers = [number for number, line in enumerate(lines, first_number) if line]
        filled_lines = [line for line in lines if line]
        account.skipped["empty rows"] += len(lines) - len(filled_lines)
        first_number += len(lines)
        if filled_lines:
            records = _parse_lines(filled_lines, numbers, account.name)
            yield _as_piece(numbers, records, account)


def _parse_lines(lines: list[str], numbers: list[int], file_name: str) -> list[Any]:
    """Parse lines that each hold a JSON value.

    They are parsed as one list, which is faster. If that fails, they are parsed one by one, so that
    the error can name the line that is at fault by its number.
    """
    with contextlib.suppress(ValueError, RecursionError):
        values = _DECODER.decode(f"[{','.join(lines)}]")
        if len(values) == len(lines):
            return values
    return [_parse_json(line, file_name, number) for number, line in zip(numbers, lines)]


def _parse_json(text: str, file_name: str, line_number: int | None = None) -> Any:
    """Parse JSON that may have trailing commas, or raise a `WelError` that names the faulty line.

    Pass `line_number` if the text is one line of the file, and not all of it.
    """
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise _too_deep_error(file_name) from None
    except ValueError as error:
        with contextlib.suppress(pyjson5.Json5Exception):  # JSON5 allows trailing commas.
            return pyjson5.decode(text, maxdepth=MAX_DEPTH)
        line_number = line_number or getattr(error, "lineno", 1)
        cause = getattr(error, "msg", error)
        raise WelError(
            f"{file_name}, line {line_number}, is not valid JSON ({cause}). Correct it, or export"
            " the file again."
        ) from error


def pieces(records: Iterable[Any], account: Account) -> Iterator[grid.Piece]:
    """Yield records as flat columns, a piece at a time. The records are numbered from 1.

    Args:
        records: Dicts, which may be nested. A bare string stands for `{"text": string}`.
        account: The source's account, to name a faulty record's place.
    """
    remaining = iter(records)
    first_number = 1
    while True:
        batch = list(islice(remaining, grid.PIECE))
        if not batch:
            return
        numbers = range(first_number, first_number + len(batch))
        yield _as_piece(numbers, batch, account)
        first_number += len(batch)


def _as_piece(numbers: Sequence[int], records: list[Any], account: Account) -> grid.Piece:
    """Return some records as flat columns of strings, after their `numbers` in the file."""
    all_are_dicts = set(map(type, records)) == {dict}
    if not all_are_dicts:
        records = [_as_dict(record, number, account) for number, record in zip(numbers, records)]
    return numbers, flatten(by_key(records), account.name)


def _as_dict(record: Any, number: int, account: Account) -> dict[Any, Any]:
    """Return a dict as it is, and a string as `{"text": string}`. Refuse any other record."""
    if isinstance(record, str):
        return {"text": record}
    if isinstance(record, dict):
        return record
    raise WelError(f'{account.place(number)}, is no record, such as {{"text": "..."}}.')


def flatten(
    columns: dict[Any, list[Any]], source_name: str, prefix: str = "", depth: int = 0
) -> dict[str, Any]:
    """Turn columns of any values into columns of strings, with a dotted column per nested key.

    Lists stay whole, as JSON. So do objects in a column of labels, whose keys are annotators.

    Args:
        columns: Each column's values, one per row.
        source_name: Where they come from, for messages.
        prefix: What to put before each column's name.
        depth: How many objects these columns are nested in.

    >>> flatten({"meta": [{"year": 2020}], "labels": [{"ann": 1}]}, "a.json")
    {'meta.year': ['2020'], 'labels': ['{"ann": 1}']}
    """
    flat_columns: dict[str, Any] = {}
    for key, values in columns.items():
        name = prefix + as_cell(str(key))
        value_types = set(map(type, values))
        is_nested = any(issubclass(value_type, list | dict) for value_type in value_types)
        if is_nested:
            if depth + _nesting_depth(values) > MAX_DEPTH + 1:  # The column's own list adds one.
                raise _too_deep_error(f'{source_name}, in "{name}",')
            objects = [value if isinstance(value, dict) else {} for value in values]
            if any(objects) and column_key(str(key)) not in names.LABEL:
                flat_columns.update(flatten(by_key(objects), source_name, f"{name}.", depth + 1))
                # The column itself stays only if some rows have something else than an object.
                values = [None if isinstance(value, dict) else value for value in values]
                if all(value is None for value in values):
                    continue
        to_string = str if value_types <= {str, int} else as_cell  # `str` is faster.
        flat_columns[name] = list(map(to_string, values))
    return flat_columns


def _nesting_depth(outer: list[Any]) -> int:
    """Count a list's levels of lists and dicts, itself included. Stop once they are too many.

    >>> _nesting_depth([1, {"a": [2]}])
    3
    """
    depth = 0
    containers: list[Any] = [outer]
    while containers and depth <= MAX_DEPTH + 1:
        inner_containers = []
        for container in containers:
            children = container.values() if isinstance(container, dict) else container
            for child in children:
                if isinstance(child, list | dict):
                    inner_containers.append(child)
        containers = inner_containers
        depth += 1
    return depth


def _too_deep_error(place: str) -> WelError:
    """Return the error for records that are nested more than `MAX_DEPTH` levels deep."""
    return WelError(f"{place} is nested more than {MAX_DEPTH} levels deep. Export flat records.")

"""Turning JSON, JSONL and other records into flat columns."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

from wel_jax.data import lewidi, names
from wel_jax.data.cells import as_cell, by_key, column_key
from wel_jax.data.formats import grid
from wel_jax.data.table import Account
from wel_jax.errors import WelError

MAX_DEPTH = 64
"""How many levels deep a record may be nested."""

_DECODER = json.JSONDecoder(strict=False)  # People leave real line breaks and tabs in strings.
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.?)*+"?)|,(?=\s*+[}\]])', re.DOTALL)
"""A JSON string, as group 1, or else a comma before a closing bracket."""


def json_pieces(file: TextIO, account: Account) -> Iterator[grid.Piece]:
    """Yield the records of a JSON or JSONL file as columns, a piece at a time.

    JSON is parsed whole, and JSONL only as its pieces are asked for.

    Args:
        file: The file, at its start.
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
        records = _document_records(_parse_json(file.read(), account.name), account.name)
        yield from pieces(records, account)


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
        with contextlib.suppress(ValueError):
            return _DECODER.decode(text)
        without_trailing_commas = _STRING_OR_TRAILING_COMMA.sub(r"\1", text)
        return _DECODER.decode(without_trailing_commas)
    except RecursionError:
        raise _too_deep_error(file_name) from None
    except ValueError as error:
        line_number = line_number or getattr(error, "lineno", 1)
        cause = getattr(error, "msg", error)
        raise WelError(
            f"{file_name}, line {line_number}, is not valid JSON ({cause}). Correct it, or export"
            " the file again."
        ) from error


def _document_records(document: Any, file_name: str) -> list[Any]:
    """Return the records of a parsed JSON file, in whichever common layout it holds them."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    if lewidi.is_lewidi(document):
        return lewidi.table_rows(document, file_name)
    return _object_records(document)


def _object_records(document: dict[str, Any]) -> list[Any]:
    """Return the records of a JSON file that is one object, judging its layout by its values.

    >>> _object_records({"text": ["Hi", "Bye"]})  # A list per column.
    [{'text': 'Hi'}, {'text': 'Bye'}]
    >>> _object_records({"version": 2, "data": [{"text": "Hi"}]})  # A wrapper around the records.
    [{'text': 'Hi'}]
    >>> _object_records({"text": "Hi"})  # One record.
    [{'text': 'Hi'}]
    >>> _object_records({"text": {"0": "Hi"}})  # An object per column, as pandas writes by default.
    [{'text': 'Hi'}]
    >>> _object_records({"a1": {"text": "Hi"}})  # Records by their ids.
    [{'id': 'a1', 'text': 'Hi'}]
    """
    values = list(document.values())
    keys_are_columns = any(column_key(key) in names.USUAL for key in document)
    record_lists = [value for value in values if _is_record_list(value)]

    if keys_are_columns and _are_lists_of_one_length(values):
        # A wrapper's key may be a column's name too, as in {"annotations": [{...}, {...}]}.
        if record_lists == values[:2]:
            return record_lists[0]
        return [dict(zip(document, row)) for row in zip(*values)]

    has_fields_of_record = "text" in document or "annotations" in document
    if len(record_lists) == 1 and not has_fields_of_record:
        return record_lists[0]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if keys_are_columns:
        row_keys = values[0].keys()
        return [{name: cells.get(row) for name, cells in document.items()} for row in row_keys]
    return [{"id": key, **record} for key, record in document.items()]


def _is_record_list(value: Any) -> bool:
    """Return whether a JSON value is a list that starts with an object."""
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def _are_lists_of_one_length(values: list[Any]) -> bool:
    """Return whether all values are lists, and as long as the first."""
    return all(isinstance(value, list) and len(value) == len(values[0]) for value in values)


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
    """Return the records' numbers, and the records as flat columns of strings."""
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

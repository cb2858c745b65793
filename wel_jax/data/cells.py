"""Spell, parse and compare cells, which are strings whichever format they came from.

The first functions take one cell. Those from `as_texts` on take whole columns, which are NumPy
arrays of objects, and are fast because they do their work about once per distinct cell.
"""

import ast
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np
import pandas as pd

# A decimal number, with an exponent of at most two digits.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_TO_ASCII_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
# Half of a UTF-16 pair, which is no character on its own.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Spaces, underscores and hyphens between words. A hyphen before a digit may be a minus, and stays.
_WORD_GAP = re.compile(r"[ _-]+(?!\d)|[ _]+")
# An array of two or more strings or numbers as NumPy prints it, and one entry of such an array.
_NUMPY_ARRAY = re.compile(r"\[\s*(('[^']*'|[-\d.]+)\s+)+('[^']*'|[-\d.]+)\s*\]")
_NUMPY_ENTRY = re.compile(r"'[^']*'|[-\d.]+")


def as_cell(value: Any) -> str:
    """Spell any value as a cell: a missing value is empty, and a list or a dict is its JSON.

    >>> as_cell(None), as_cell(1.0), as_cell(["a", 2])
    ('', '1', '["a", 2]')
    """
    if isinstance(value, str):
        # JSON can hold half of an emoji, which no tokenizer or file takes.
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if type(value) is int:  # This is only a shortcut, for speed.
        return str(value)
    if isinstance(value, np.generic | np.ndarray):
        return as_cell(value.tolist())
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=as_cell, skipkeys=True)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or value is pd.NA or value != value:  # NaN and NaT differ from themselves.
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def tidy(cell: str) -> str:
    """Strip a cell's stray spaces, and give its accents and line ends one spelling."""
    cell = cell.replace("\xa0", " ").replace("\0", "")
    cell = cell.replace("_x000D_", "\r").strip()  # That is how Excel writes a carriage return.
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    if cell.isascii():
        return cell
    # Byte order marks and zero-width spaces are invisible, but `strip` alone leaves them.
    return unicodedata.normalize("NFC", cell).strip("\ufeff\u200b ")


def tidy_id(cell: str) -> str:
    """Tidy an id, and drop the `.0` of a whole number.

    Other numbers stay as they are written, since `007` and long ids are names.

    >>> tidy_id(" 7.0"), tidy_id("007")
    ('7', '007')
    """
    if cell.isascii() and cell.isalnum():  # Most ids have nothing to tidy.
        return cell
    cell = tidy(cell)
    if cell.endswith(".0") and cell[:-2].isdigit():
        return cell[:-2]
    return cell


def plain_time(cell: str) -> str:
    """Return the digits of an ISO time up to its seconds, which all of its spellings share.

    >>> plain_time("2024-03-01T10:00:00.5Z") == plain_time("2024-03-01 10:00:00")
    True
    """
    return "".join(filter(str.isdigit, cell))[:14]


def folded(cell: str) -> str:
    """Return the form that spellings of a name share, whatever their case, spacing and quotes.

    >>> folded("  Not   SURE ")
    'not sure'
    """
    cell = tidy(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_TO_ASCII_PUNCTUATION)
    return " ".join(cell.casefold().split())


@functools.lru_cache(2**14)
def column_key(name: str) -> str:
    """Return the form that spellings of a column's name share: lower case, with underscores.

    >>> column_key("Worker ID"), column_key("worker-id"), column_key("votes -1")
    ('worker_id', 'worker_id', 'votes_-1')
    """
    return _WORD_GAP.sub("_", folded(name))


def number(cell: str) -> float | None:
    """Return the number that a cell spells, or None. Words such as `nan` and `inf` are none."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell) if _NUMBER.fullmatch(cell) else None


def as_structure(cell: str) -> Any:
    """Parse the list or dict that a cell spells in JSON's, Python's or NumPy's way, or return None.

    A set becomes a sorted list, and bare words between brackets are split at their commas.

    >>> as_structure("['a' 'b']"), as_structure("[a,b]"), as_structure("a,b")
    (['a', 'b'], ['a', 'b'], None)
    """
    cell = cell.strip()
    outer_characters = cell[:1] + cell[-1:]
    if outer_characters not in ("[]", "{}"):
        return None
    # NumPy prints no commas, and Python would read ['a' 'b'] as one string.
    if _NUMPY_ARRAY.fullmatch(cell):
        return [entry.strip("'") for entry in _NUMPY_ENTRY.findall(cell)]
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, set):
            return sorted(as_cell(entry) for entry in value)
        return value
    if outer_characters == "[]" and "," in cell:
        return cell[1:-1].split(",")
    return None


def split_list(cell: str) -> Any:
    """Return a cell's entries: the list or dict that it spells, or else its separated parts.

    Plain text is split at `|` if it has one, or else at `;`, or else at `,`.

    >>> split_list("a, b|c"), split_list("[1, 2]"), split_list(" ")
    (['a, b', 'c'], [1, 2], [])
    """
    structure = as_structure(cell)
    if structure is not None:
        return structure
    for separator in "|;,":
        if separator in cell:
            return cell.split(separator)
    return [cell] if cell.strip() else []


def by_key(records: Sequence[Any]) -> dict[Any, list[Any]]:
    """Turn a list of dicts into a dict of lists, with None where a record lacks a key.

    >>> by_key([{"a": 1}, {"a": 2, "b": 3}])
    {'a': [1, 2], 'b': [None, 3]}
    """
    keys = dict.fromkeys(chain.from_iterable(records))
    # This is `record.get(key)` for each record, without the cost of a loop in Python.
    return {key: list(map(dict.get, records, repeat(key))) for key in keys}


def as_texts(column: np.ndarray) -> np.ndarray:
    """Tidy a column of texts. If its first cells are all lists of tokens, join those by spaces."""
    sample = [cell for cell in column[:20] if cell not in ("", "[]")]
    if sample and all(cell.startswith(('["', "['")) and as_structure(cell) for cell in sample):
        return recode(column, _join_tokens)
    return recode(column, tidy)


def _join_tokens(cell: str) -> str:
    """Join a cell's list of tokens into a tidy text. A cell that is no list is only tidied."""
    tokens = as_structure(cell)
    if isinstance(tokens, list):
        return tidy(" ".join(map(as_cell, tokens)))
    return tidy(cell)


def _distinct_objects(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Group a column's cells by identity, which is quicker than comparing their values.

    A table's equal cells are mostly one object, so few values come up twice.

    Returns:
        Each row's index into the distinct objects, and those objects, by first appearance.
    """
    # The bytes of an array of objects are the objects' addresses.
    addresses = np.frombuffer(column.tobytes(), np.intp)
    if (addresses == addresses[:1]).all():  # A blank column is common, and needs no hashing.
        return np.zeros(len(column), np.intp), column[:1].tolist()
    codes, distinct_addresses = pd.factorize(addresses)
    row_of_object = np.empty(len(distinct_addresses), np.intp)
    row_of_object[codes] = np.arange(len(column))
    return codes, column[row_of_object].tolist()


def distinct(column: np.ndarray) -> list[Any]:
    """Return the different cells of a column, in the order of their first appearance."""
    _, objects = _distinct_objects(column)
    return list(dict.fromkeys(objects))


def recode(column: np.ndarray, function: Callable[[Any], Any], dtype: type = object) -> np.ndarray:
    """Apply a function to every cell of a column, calling it about once per distinct cell.

    Args:
        column: An array of objects, of shape `[rows]`.
        function: From a cell to its new value.
        dtype: That of the result, which has the shape `[rows]`.
    """
    codes, objects = _distinct_objects(column)
    new_values: np.ndarray = np.fromiter(map(function, objects), dtype, len(objects))
    return new_values[codes]


def numbered(column: np.ndarray, key: Callable[[Any], Any] | None = None) -> np.ndarray:
    """Number a column's cells from 0 by first appearance, with one number for equal cells.

    Args:
        column: An array of objects, of shape `[rows]`.
        key: From a cell to what is compared. By default, the cell itself.

    >>> numbered(np.array(["b", "a", "B"], object), str.lower).tolist()
    [0, 1, 0]
    """
    codes, objects = _distinct_objects(column)
    keys = objects if key is None else list(map(key, objects))
    number_by_key = dict(zip(dict.fromkeys(keys), count()))
    numbers: np.ndarray = np.fromiter(map(number_by_key.__getitem__, keys), int, len(keys))
    return numbers[codes]


def codes_of(*columns: Any) -> np.ndarray:
    """Number the rows from 0 by first appearance, with one number for rows equal in all columns.

    Args:
        *columns: One or more arrays of shape `[rows]`, of any dtype.

    >>> codes_of([7, 7, 7, 8], [1, 2, 1, 1]).tolist()
    [0, 1, 0, 2]
    """
    codes = _column_codes(columns[0])
    for column in columns[1:]:
        next_codes = _column_codes(column)
        if codes.any():
            # As with two digits in this base, each pair of codes makes a different number.
            base = next_codes.max(initial=0) + 1
            codes, _ = pd.factorize(codes * base + next_codes)
        else:  # All rows were equal so far, so only this column tells them apart.
            codes = next_codes
    return codes


def _column_codes(column: Any) -> np.ndarray:
    """Number the values of one column of any dtype from 0, by first appearance."""
    array = np.asarray(column)
    if array.dtype == object:
        return numbered(array)
    codes, _ = pd.factorize(array)
    return codes


def repeated(*columns: Any) -> np.ndarray:
    """Return a mask of the rows that equal an earlier row in all of these columns.

    >>> repeated([7, 8, 7]).tolist()
    [False, False, True]
    """
    # Codes count up by first appearance, so only a new row raises the highest code so far.
    highest_so_far = np.maximum.accumulate(codes_of(*columns))
    return np.diff(highest_so_far, prepend=-1) == 0


def varies(column: Any, within: Any) -> bool:
    """Tell whether any two rows that are equal in `within` differ in `column`.

    >>> varies([1, 1, 2], within=[7, 7, 8]), varies([1, 2, 2], within=[7, 7, 8])
    (False, True)
    """
    return bool(repeated(within).sum() > repeated(within, column).sum())


class Inherited(str):
    """A flag's value that comes from a saved run. It applies where it can, and is never refused."""

"""Finding the records in a JSON file that is one object, in whichever layout it holds them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wel_jax.data import hints, lewidi, names
from wel_jax.data.answers import MAX_CLASSES
from wel_jax.data.cells import as_cell, column_key
from wel_jax.data.table import Account
from wel_jax.errors import WelError, listing

_OUTER_KEY, _INNER_KEY = "outer_key", "inner_key"
"""What flags call the two levels of keys in an object of objects of labels."""
NO_LABELS = "(no_labels)"
"""A caller lists this among the names that it wants if its file has no labels, as with profiles."""
_NUMBERED_ITEM = re.compile(r"(item|id|text|doc|instance|task|example|sample|tweet|post)_?\d+")
"""A key that names an item, as `column_key` spells it."""
_SAMPLE_KEYS = 200
_PARTICLES = {"van", "von", "der", "den", "de", "del", "di", "da", "dos", "la", "le", "al", "bin"}


def records_in(document: Any, known_names: Collection[str], account: Account) -> list[Any]:
    """Return the records of a parsed JSON file.

    Args:
        document: The file's content.
        known_names: Usual column names and those that the user gave, as `column_key` spells them.
        account: Gets a note on what was inferred or is not read.

    >>> def records(document):
    ...     return records_in(document, names.USUAL, Account("a.json"))
    >>> records({"text": ["Hi", "Bye"]})  # A list per column.
    [{'text': 'Hi'}, {'text': 'Bye'}]
    >>> records({"text": {"0": "Hi"}})  # An object per column, as pandas writes by default.
    [{'text': 'Hi'}]
    >>> records({"a1": {"text": "Hi"}})  # Records by their ids.
    [{'id': 'a1', 'text': 'Hi'}]
    >>> records({"ann": {"Hi there": "ok"}})  # Annotator, then item, then label.
    [{'annotator': 'ann', 'text': 'Hi there', 'label': 'ok'}]
    >>> records({"version": 2, "data": [{"text": "Hi"}]})  # A wrapper around the records.
    [{'text': 'Hi'}]
    >>> records({"text": "Hi"})  # One record.
    [{'text': 'Hi'}]
    """
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return [document] if document else []
    if lewidi.is_lewidi(document):
        return lewidi.table_rows(document, account.name)
    if document.keys() == {"columns", "index", "data"}:  # pandas writes this with orient="split".
        return [dict(zip(document["columns"], row)) for row in document["data"]]
    if _has_list_per_column(document, known_names):
        return [dict(zip(document, row)) for row in zip(*document.values())]
    for wrapper in (document, _one_level_opened(document)):
        wrapped = _wrapped_tables(wrapper, known_names)
        if wrapped:
            return _unwrap(wrapped, wrapper, known_names, account)
    if all(isinstance(value, dict) for value in document.values()):
        return _records_of_objects(document, known_names, account)
    if _is_one_column(document, known_names):
        return _rows_of_one_column(document)
    return [document]


def _one_level_opened(document: Mapping[str, Any]) -> dict[str, Any]:
    """Lift the lists of records that lie one object deeper, as `result.records`, beside a status.

    An object of nothing but objects may be records by their ids, and stays as it is.
    """
    opened = dict(document)
    if all(isinstance(value, dict) for value in document.values()):
        return opened
    for key, value in document.items():
        if isinstance(value, dict) and any(map(_is_record_list, value.values())):
            del opened[key]
            opened.update({f"{key}.{inner_key}": inner for inner_key, inner in value.items()})
    return opened


def _is_one_column(document: Mapping[str, Any], known_names: Collection[str]) -> bool:
    """Return whether an object has one plain value for each item, and is no single record."""
    are_plain = not any(isinstance(value, dict | list) for value in document.values())
    column_names = _known(document, {*known_names, "name", "email", "timestamp"})
    has_column_names = len(column_names) > len(document) / 50
    return are_plain and len(document) >= 5 and not has_column_names


def _rows_of_one_column(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of `{text: label}`, `{id: label}` or `{id: text}`."""
    values = {as_cell(value) for value in document.values()}
    key_column = "text" if _are_texts(list(document)) else "id"
    are_texts = len(values) > len(document) / 2 and _are_texts(sorted(values))
    value_column = "text" if key_column == "id" and are_texts else "label"
    return [{key_column: key, value_column: value} for key, value in document.items()]


def _known(keys: Iterable[Any], known_names: Collection[str]) -> set[str]:
    """Return those of some keys that are known column names, or the start of a dotted one."""
    starts = {name.partition(".")[0] for name in known_names}
    return {column_key(str(key)[:80]) for key in keys} & starts


def _is_record_list(value: Any) -> bool:
    """Return whether a JSON value is a list that starts with an object."""
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def _is_object_of_objects(value: Any) -> bool:
    """Return whether a JSON value is an object, all of whose values are objects."""
    is_object = isinstance(value, dict) and len(value) > 0
    return is_object and all(isinstance(entry, dict) for entry in value.values())


def _has_list_per_column(document: Mapping[str, Any], known_names: Collection[str]) -> bool:
    """Return whether an object's values are lists of one length, which are not all of records."""
    columns = list(document.values())
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return False
    are_plain = not any(_is_record_list(column) for column in columns)
    are_all_records = all(_is_record_list(column) for column in columns)
    return are_plain or (bool(_known(document, known_names)) and not are_all_records)


def _wrapped_tables(document: Mapping[str, Any], known_names: Collection[str]) -> dict[str, Any]:
    """Return the values of an object that are whole tables, by their keys.

    A table is a list of records, or an object of objects that stands alone or beside a description.
    An object that is itself one record, or one table, has none.
    """
    tables = {key: value for key, value in document.items() if _is_record_list(value)}
    has_description = not all(isinstance(value, dict) for value in document.values())
    is_named_table = {column_key(key) for key in document} & {"data", "annotations", "items"}
    if not tables and (has_description or (is_named_table and "text" not in document)):
        tables = {key: value for key, value in document.items() if _is_object_of_objects(value)}
    # One record may list its judgements, and then has a text where they have none.
    data = document.get("data")
    is_task = "annotations" in document and isinstance(data, dict)
    has_own_text = is_task or not {"text", "displayed_text"}.isdisjoint(document)
    tables_have_texts = any(_known(_first(table), names.TEXT) for table in tables.values())
    return {} if has_own_text and not tables_have_texts else tables


def _first(table: Any) -> dict[str, Any]:
    """Return the first object in a list or an object of objects."""
    return table[0] if isinstance(table, list) else next(iter(table.values()))


def _unwrap(
    tables: Mapping[str, Any],
    document: Mapping[str, Any],
    known_names: Collection[str],
    account: Account,
) -> list[Any]:
    """Return the records of the table that has the known column names, among an object's tables.

    Lists of records with the same keys are one table in parts, such as its splits.

    Raises:
        WelError: If several tables with different columns may be the annotations.
    """
    known_by_key = {key: _known(_first(table), known_names) for key, table in tables.items()}
    candidates = [key for key in tables if len(known_by_key[key]) >= 2]
    if not candidates:
        most_known = max(len(known) for known in known_by_key.values())
        candidates = [key for key in tables if len(known_by_key[key]) == most_known]
    if len(candidates) > 1 and not any(known_by_key.values()):
        # With no names to go by, a description is the one that is much shorter.
        longest = max(len(tables[key]) for key in candidates)
        candidates = [key for key in candidates if len(tables[key]) > longest / 4]
    unread = [key for key in document if key not in candidates]
    if unread:
        account.notes.append(f"read under {listing(candidates)}; not read: {listing(unread)}")
    if len(candidates) == 1:
        return records_in(tables[candidates[0]], known_names, account)

    are_parts = all(
        isinstance(tables[key], list) and known_by_key[key] == known_by_key[candidates[0]]
        for key in candidates
    )
    if not are_parts:
        raise WelError(
            f"{account.name} has different tables under {listing(candidates)}. Save each as a file"
            " of its own, and name them all."
        )
    column = "split" if all(column_key(key) in names.SPLITS for key in candidates) else _OUTER_KEY
    if column == _OUTER_KEY:
        account.notes.append(f"if {listing(candidates)} are annotators, pass --annotator {column}")
    return [
        {column: key, **record} if isinstance(record, dict) else record
        for key in candidates
        for record in tables[key]
    ]


def _records_of_objects(
    document: Mapping[str, dict[str, Any]], known_names: Collection[str], account: Account
) -> list[Any]:
    """Return the records of an object of objects: of columns, of records by id, or of labels."""
    inner_keys = list(dict.fromkeys(key for inner in document.values() for key in inner))
    if {_OUTER_KEY, _INNER_KEY} & set(known_names):
        return _row_per_label(document, _OUTER_KEY, _INNER_KEY)
    is_row_numbers = inner_keys == [str(number) for number in range(len(inner_keys))]
    # Among many keys, one may be a usual name by chance, as the text "review" is.
    inner_are_columns = len(_known(inner_keys, known_names)) > len(inner_keys) / 50
    if _known(document, known_names) and not inner_are_columns:
        return _row_per_inner_key(document, inner_keys, is_row_numbers)
    may_be_labels = not inner_are_columns and NO_LABELS not in known_names
    if may_be_labels and (_holds_labels(document) or _holds_judgements(document)):
        return _row_per_label(document, *_roles_of_keys(list(document), inner_keys, account))
    if is_row_numbers:
        return _row_per_inner_key(document, inner_keys, is_row_numbers)
    return [{"id": key, **record} for key, record in document.items()]


def _row_per_inner_key(
    columns: Mapping[str, dict[str, Any]], index: list[str], is_row_numbers: bool
) -> list[dict[str, Any]]:
    """Return the rows of a table that has an object per column, each keyed by the table's index.

    The index becomes the texts or the ids, if the table lacks those and it is more than a count.
    """
    rows = [{name: cells.get(key) for name, cells in columns.items()} for key in index]
    index_name = "text" if _are_texts(index) else "id"
    usual_names = names.TEXT if index_name == "text" else names.ITEM
    if is_row_numbers or _known(columns, usual_names):
        return rows
    return [{index_name: key, **row} for key, row in zip(index, rows)]


def _holds_labels(document: Mapping[str, dict[str, Any]]) -> bool:
    """Return whether all values of an object's objects are labels: few, short, and no objects."""
    labels: set[str] = set()
    count = 0
    for inner in document.values():
        if any(isinstance(value, dict) or _is_record_list(value) for value in inner.values()):
            return False
        for value in inner.values():
            labels.update(map(as_cell, value if isinstance(value, list) else [value]))
        count += len(inner)
    # Labels that hardly repeat may be the fields of records, unless the keys rule that out.
    are_no_records = len(document) == 1 or _are_texts(list(next(iter(document.values()))))
    are_few = len(labels) <= min(MAX_CLASSES, count if are_no_records else max(3, count / 3))
    return are_few and hints.mean_word_count(labels) < 5


def _holds_judgements(document: Mapping[str, dict[str, Any]]) -> bool:
    """Return whether all values of an object's objects are records with a usual name for labels."""
    values = (value for inner in document.values() for value in inner.values() if value is not None)
    return all(isinstance(value, dict) and _known(value, names.LABEL) for value in values)


def _are_texts(keys: list[str]) -> bool:
    """Return whether some keys are texts. People's full names are shorter."""
    return hints.mean_word_count(set(keys[:_SAMPLE_KEYS])) > 1.5 and not _are_full_names(keys)


def _are_full_names(keys: list[str]) -> bool:
    """Return whether all keys look like "Ann Lee", "Rater 2" or "Kim van der Berg"."""
    for key in keys:
        words = key.split()
        first_and_last = " ".join(words[:1] + words[-1:])
        if len(words) > 4 or not first_and_last.istitle() or key.endswith((".", "!", "?")):
            return False
        if not all(word.istitle() or word in _PARTICLES or word.isdigit() for word in words):
            return False
    return True


def _all_match(pattern: re.Pattern[str], keys: list[str]) -> bool:
    """Return whether a pattern matches each of the first keys whole, as `column_key` spells it."""
    return all(pattern.fullmatch(column_key(key)) for key in keys[:_SAMPLE_KEYS])


def _roles_of_keys(outer: list[str], inner: list[str], account: Account) -> tuple[str, str]:
    """Return the columns that the outer and the inner keys of an object of labels become.

    One is `annotator`, and the other `text` or `id`. Keys that are texts, or have usual names such
    as `rater_1` or `item_7`, decide. Otherwise it is pandas' layout, a column for each annotator,
    if the inner keys are many more.

    Raises:
        WelError: If none of that tells.
    """
    if _are_texts(inner) != _are_texts(outer):
        return ("annotator", "text") if _are_texts(inner) else ("text", "annotator")
    if _all_match(names.ANNOTATOR_COLUMN, outer) or _all_match(_NUMBERED_ITEM, inner):
        return "annotator", "id"
    if _all_match(names.ANNOTATOR_COLUMN, inner) or _all_match(_NUMBERED_ITEM, outer):
        return "id", "annotator"
    outer_annotators = f"--annotator {_OUTER_KEY} --item {_INNER_KEY}"
    inner_annotators = f"--item {_OUTER_KEY} --annotator {_INNER_KEY}"
    only_outer_are_numbers = "".join(outer).isdigit() and not "".join(inner).isdigit()
    if len(inner) >= 2 * len(outer) and not only_outer_are_numbers:
        account.notes.append(f"the outer keys are annotators; if items, pass {inner_annotators}")
        return "annotator", "id"
    readings = [
        f"If {listing(outer, 3)} are annotators, pass {outer_annotators}.",
        f"If {listing(inner, 3)} are annotators, pass {inner_annotators}.",
    ]
    if len(inner) < len(outer) or only_outer_are_numbers:
        readings.reverse()
    raise WelError(f"{account.name} has labels under two levels of keys. {' '.join(readings)}")


def _row_per_label(
    document: Mapping[str, dict[str, Any]], outer_column: str, inner_column: str
) -> list[dict[str, Any]]:
    """Return a record for each label of an object of objects, with its two keys in these columns.

    pandas writes a null where someone did not judge an item, and that is no record.
    """
    records = []
    for outer_key, inner in document.items():
        for inner_key, answer in inner.items():
            is_record = isinstance(answer, dict) and _known(answer, names.LABEL)
            fields = answer if is_record else {"label": answer}
            if answer is not None:
                records.append({outer_column: outer_key, inner_column: inner_key, **fields})
    return records

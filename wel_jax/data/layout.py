"""Which columns are what: from the flags, else inferred where that is safe, else refused."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from wel_jax.data import names
from wel_jax.data.cells import (
    as_structure,
    codes_of,
    column_key,
    factorize,
    folded,
    number,
    recode,
    tidy_id,
)
from wel_jax.data.exports import Export
from wel_jax.data.sheet import Sheet
from wel_jax.errors import WelError, listing


class Columns(NamedTuple):
    """Column names by role: as the flags give them, or as they were resolved for a sheet."""

    text: Sequence[str] = ()
    item: Sequence[str] = ()
    annotator: str = ""
    label: Sequence[str] = ()
    counts: Sequence[str] = ()
    split: str = ""
    group: str = ""

    def names(self) -> list[str]:
        single = filter(None, [self.annotator, self.split, self.group])
        return [*self.text, *self.item, *self.label, *self.counts, *single]


def resolve(export: Export, given: Columns) -> tuple[str, Columns]:
    """The sheet's shape (`long`, `wide`, `lists` or `counts`) and its columns."""
    sheet = export.sheet
    if given.label and given.counts:
        raise WelError("--label and --counts both say where the labels are. Pass one of them.")

    def find(role: str, value: Sequence[str] | str) -> Any:
        if isinstance(value, str):
            return value and sheet.column(value, f"--{role}")
        return [sheet.column(name, f"--{role}") for name in value]

    found = Columns(*(find(*pair) for pair in given._asdict().items()))
    if not found.label and not found.counts:
        found = found._replace(**_labels(export, _unused(sheet, found)))
    _refuse_suggestions(sheet, [*found.label, *found.counts])
    found = found._replace(text=found.text or text_columns(export, _unused(sheet, found)))
    if set(found.text) & {*found.label, *found.counts}:
        raise WelError(f"{sheet.name}: one column cannot be both --text and --label. Name two.")
    if not found.split and (splits := sheet.matching(names.SPLIT, _unused(sheet, found))):
        found = found._replace(split=splits[0])
    if not found.annotator and len(found.label) < 2:
        found = found._replace(annotator=export.annotator or _annotator(sheet, found))
    shape = _shape(export, found)
    if not found.item:
        one_row_each = shape != "long" and not (shape == "counts" and found.annotator)
        item = export.item or _item(sheet, found, one_row_each)
        found = found._replace(item=[item] if item else [])
    return shape, found


def _unused(sheet: Sheet, found: Columns) -> list[str]:
    return [column for column in sheet.columns if column not in found.names()]


def flags(flag: str, columns: Sequence[str]) -> str:
    shown = " ".join(f"{flag} {shlex.quote(column)}" for column in columns[:12])
    return shown + " and so on" * (len(columns) > 12)


def _only(sheet: Sheet, candidates: Sequence[str], what: str, flag: str) -> str:
    if len(candidates) > 1:
        raise WelError(
            f"{sheet.name} has several columns that may be {what}: {listing(candidates, 40)}."
            f" Choose one, as in {flags(flag, candidates[:1])}."
        )
    return sheet.column(candidates[0], flag) if candidates else ""


def text_columns(export: Export, free: Sequence[str]) -> list[str]:
    sheet = export.sheet
    if export.tool == "Le-Wi-Di" or len(export.texts) == 1:
        return list(export.texts)
    free = [column for column in free if column in export.texts] or free
    for pair in names.PAIRS:
        if all(halves := [sheet.matching([half], free) for half in pair]):
            return [half[0] for half in halves]
    usual = sheet.matching(["text"], free) or sheet.matching(names.TEXT, free)
    if text := _only(sheet, usual, "the text", "--text"):
        return [text]
    wordy = sorted(free, key=lambda c: -sum(x.count(" ") for x in sheet[c][:200]))
    raise WelError(
        f"{sheet.name} has no column with a usual name for the text. Its columns are"
        f" {listing(sheet.columns, 40)}. Name it, as in {flags('--text', wordy[:1] or ['text'])}."
    )


def _refuse_suggestions(sheet: Sheet, columns: Sequence[str]) -> None:
    for column in columns:
        if ".suggestion" in folded(column):
            raise WelError(
                f"{sheet.name}: {column} holds a model's suggestions, not people's judgements."
                " Export the responses, and name their column with --label."
            )


def _labels(export: Export, free: Sequence[str]) -> dict[str, Any]:
    sheet = export.sheet
    if export.questions:
        return {"label": [_only(sheet, export.questions, "the label", "--label")]}
    keys = {column: column_key(column) for column in free}
    plain = [c for c in free if not names.DECOY.search(keys[c])]
    single = sheet.matching(names.LABEL, free) + [c for c in free if keys[c].endswith(".responses")]
    wide = [c for c in plain if names.ANNOTATOR_COLUMN.fullmatch(keys[c])]
    if not single:
        named = [c for c in plain if names.NAMED_ANNOTATOR_COLUMN.fullmatch(keys[c])]
        wide = wide or _alike(sheet, [c for c in named if not keys[c].startswith("label")])
    if len(wide) > 1 and single:
        raise WelError(
            f"{sheet.name} may have its labels in {single[0]}, or in a column per annotator."
            f" Pass {flags('--label', single[:1])}, or {flags('--label', wide)}."
        )
    if single or len(wide) > 1:
        return {"label": [_only(sheet, single, "the label", "--label")] if single else wide}
    counted = {c: k.replace("count", "").replace("votes", "") for c, k in keys.items()}
    counts = [c for c in free if names.COUNT_COLUMN.fullmatch(keys[c])]
    counts = [c for c in counts if counted[c].strip("n_.") and not names.DECOY.search(counted[c])]
    if len(counts) > 1 and all(_is_numeric(sheet, column) for column in counts):
        return {"counts": counts}
    _refuse_suggestions(sheet, free)
    raise WelError(
        f"{sheet.name} has no column with a usual name for the labels. Its columns are"
        f" {listing(sheet.columns, 40)}. {_advice(sheet, plain)}"
    )


def _values(sheet: Sheet, column: str) -> set[str]:
    return {folded(tidy_id(cell)) for cell in pd.unique(sheet[column][:5000])} - {""}


def _is_numeric(sheet: Sheet, column: str) -> bool:
    """Mostly so. A stray cell is better named where it is read than taken for another shape."""
    cells = [folded(cell).replace(",", ".") for cell in sheet[column][:200] if cell.strip()]
    return sum(number(cell) is not None for cell in cells) >= len(cells) / 2


def _alike(sheet: Sheet, columns: Sequence[str]) -> list[str]:
    """The columns that share a small set of values with another."""
    few = {c: values for c in columns[:200] if 0 < len(values := _values(sheet, c)) <= 30}
    return [c for c in few if any(few[c] & few[other] for other in few if other != c)]


def _advice(sheet: Sheet, plain: Sequence[str]) -> str:
    plain = [column for column in plain if column_key(column) not in names.USUAL]
    if len(alike := _alike(sheet, plain)) < 2:
        few = sorted(plain, key=lambda column: len(_values(sheet, column)))
        return f"Name it, as in {flags('--label', few[:1] or ['label'])}."
    advice = f"If each is an annotator, pass {flags('--label', alike)}."
    if all(_is_numeric(sheet, column) for column in alike):
        advice += f" If each counts a class's votes, pass {flags('--counts', alike)}."
    return advice + " If each is a question, pass one --label."


def _annotator(sheet: Sheet, found: Columns) -> str:
    free = _unused(sheet, found)
    named = sheet.matching(names.ANNOTATOR, free)
    if found.counts:  # Beside counts, "annotators" is their number.
        named = [column for column in named if not column_key(column).endswith("s")]
    named += [column for column in free if found.label and column == f"{found.label[0]}.users"]
    # An id and a name for the same people are no real choice.
    if all((codes_of(sheet[c]) == codes_of(sheet[named[0]])).all() for c in named[1:]):
        named = named[:1]
    if named:
        return _only(sheet, named, "the annotator", "--annotator")
    user = _only(sheet, sheet.matching(names.USER, free), "the annotator", "--annotator")
    texts = codes_of(*(sheet[column] for column in found.text))
    if user and texts.max() == codes_of(texts, sheet[user]).max() < len(texts) - 1:
        sheet.notes.append(f"{user} never varies within a text, so it is not the annotator")
        return ""
    return user


def _shape(export: Export, found: Columns) -> str:
    if found.counts or len(found.label) > 1:
        return "counts" if found.counts else "wide"
    if export.tool:
        return "lists" if export.tool == "Le-Wi-Di" else "long"
    sheet = export.sheet
    cells = [cell for cell in factorize(sheet[found.label[0]])[1][:2000] if cell.strip()]
    if found.annotator:
        people = factorize(sheet[found.annotator])[1][:2000]
        several = any(isinstance(as_structure(x), list) for x in people) or any(
            len(split_list(who)) == len(split_list(what)) > 1
            for who, what in zip(sheet[found.annotator][:2000], sheet[found.label[0]])
        )
        return "lists" if several else "long"
    lists = [split_list(cell) for cell in cells]
    if sheet.decimal_comma and all(number(cell.replace(",", ".")) is not None for cell in cells):
        return "long"
    # People often agree, so a list of judgements repeats a label somewhere. A set of tags never.
    repeats = any(len({folded(str(label)) for label in x}) < len(x) for x in lists)
    keyed = any(isinstance(x, dict) or any(isinstance(y, dict) for y in x) for x in lists)
    plural = column_key(found.label[0]).endswith("s") and len(sheet.frame) < 10
    return "lists" if repeats or keyed or (plural and any(len(x) > 1 for x in lists)) else "long"


def split_list(cell: str) -> list[object] | dict[str, object]:
    """A cell's entries, whether it is JSON or only has separators."""
    if (structure := as_structure(cell)) is not None:
        return structure
    separator = next((mark for mark in "|;," if mark in cell), ",")
    return list(cell.split(separator)) if cell.strip() else []


def _item(sheet: Sheet, found: Columns, one_row_each: bool) -> str:
    free, rows = _unused(sheet, found), len(sheet.frame)
    texts = codes_of(*(sheet[column] for column in found.text))
    usual = [column for name in names.ITEM for column in sheet.matching([name], free)]
    usual = [c for c in usual if not names.RECORD.fullmatch(column_key(c))]
    if one_row_each and not usual:
        ending = [column for column in free if column_key(column).endswith("id")]
        return next((c for c in ending if len(pd.unique(sheet[c])) == rows), "")
    keys = {column: codes_of(recode(sheet[column], tidy_id)) for column in usual}
    # A column called "task" may name the job, and one called "id" may number the judgements.
    fitting = [c for c in usual if 2 * (keys[c].max() + 1) > texts.max() + 1]
    if not one_row_each and texts.max() + 1 < 0.8 * rows:
        numbering = [c for c in fitting if keys[c].max() + 1 >= 0.9 * rows]
        sheet.notes += [f"{c} numbers the rows, so it is not the item" for c in numbering]
        fitting = [column for column in fitting if column not in numbering]
    if len(fitting) > 1:
        fitting = [c for c in fitting if codes_of(keys[c], texts).max() == keys[c].max()] or fitting
    if all((keys[column] == keys[fitting[0]]).all() for column in fitting):
        fitting = fitting[:1]
    return _only(sheet, fitting, "the item's id", "--item")

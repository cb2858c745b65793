"""Several sheets as one table of rows and one of judgements, joined on the item."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wel_jax.data import lewidi, names, shapes
from wel_jax.data.cells import codes_of, column_key, folded, number, recode, tidy, tidy_id
from wel_jax.data.exports import Export
from wel_jax.data.layout import Columns
from wel_jax.data.sheet import Sheet
from wel_jax.errors import WelError


class Part(NamedTuple):
    """One sheet, understood."""

    export: Export
    shape: str
    columns: Columns
    split: str
    """The split that the whole file is, or nothing."""

    @property
    def sheet(self) -> Sheet:
        return self.export.sheet

    def without(self, dropped: np.ndarray, reason: str) -> "Part":
        sheet = self.sheet.without(dropped, reason)
        return self._replace(export=dataclasses.replace(self.export, sheet=sheet))

    def describe(self) -> str:
        roles = {role: value for role, value in self.columns._asdict().items() if value}
        shown = {
            r: v if isinstance(v, str) else ", ".join(v[:12]) + ", ..." * (len(v) > 12)
            for r, v in roles.items()
        }
        shown.setdefault("item", "by text" if self.by_text else "by row")
        if self.split:
            shown["split"] = f"all {self.split}"
        kind = f"a {self.export.tool} file" if self.export.tool else f"a table, shape {self.shape}"
        return f"{self.sheet.name}: {kind}; " + "; ".join(f"{r}: {v}" for r, v in shown.items())

    @property
    def by_text(self) -> bool:
        """Whether a row is one judgement, so that rows with one text are one item."""
        return self.shape == "long" or (self.shape == "counts" and bool(self.columns.annotator))


def split_by_name(files: Sequence[str]) -> list[str]:
    """`train.csv` and `dev.csv` are those splits, if every file is named in that way."""
    words = [re.split(r"[^a-z]+", Path(file).name.lower()) for file in files]
    found = [{names.SPLITS[word] for word in name if word in names.SPLITS} for name in words]
    if all(len(one) == 1 for one in found) and len(set().union(*found)) > 1:
        return [one.pop() for one in found]
    return [""] * len(files)


def without_total(part: Part) -> Part:
    """Spreadsheets of votes often end in a row that adds them up."""
    cells = [folded(cell) for cell in part.sheet.frame.iloc[-1] if cell.strip()]
    if part.by_text or not cells or cells[0].rstrip(":") not in ("total", "totals", "sum"):
        return part
    last = np.arange(len(part.sheet.frame)) == len(part.sheet.frame) - 1
    return part.without(last & all(number(cell) is not None for cell in cells[1:]), "a total row")


def without_copies(parts: Sequence[Part]) -> list[Part]:
    """Drop the records that were exported twice, in one file or in two.

    A bare repeated row of item, annotator and label has nothing to tell it from a second
    judgement, so within one file it stays, and is counted as a repeat.
    """
    seen, kept = pd.Index([], np.uint64), []
    for part in parts:
        sheet, columns = part.sheet, part.columns
        stamped = any(names.RECORD.fullmatch(column_key(name)) for name in sheet.columns)
        numbered = bool(sheet.matching(["id"])) and not sheet.matching(["id"], columns.item)
        identified = bool(
            part.export.record or stamped or numbered or (columns.item and not part.by_text)
        )
        comparable = len(parts) > 1 and bool(columns.annotator or part.shape == "wide")
        if identified or comparable:
            cells = sheet.frame[list(part.export.record) or sheet.columns].assign(_=part.split)
            hashes = pd.util.hash_pandas_object(cells, index=False)
            copies = hashes.duplicated().to_numpy() & identified
            if comparable:
                copies |= hashes.isin(seen).to_numpy()
                seen = seen.append(pd.Index(hashes))
            part = part.without(copies, "records exported twice")
        kept.append(part)
    return kept


def join(parts: Sequence[Part]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All rows, each with its `item` number, and all judgements, whose `row` points to them."""
    first = parts[0]
    for part in parts:
        if len(part.columns.text) != len(first.columns.text):
            raise WelError(
                f"{first.sheet.name} and {part.sheet.name} have different numbers of text fields."
                " Name the same ones for both with --text."
            )
    by_id = all(part.columns.item for part in parts)
    rows = pd.concat([_rows(p, i, by_id) for i, p in enumerate(parts)], ignore_index=True)
    texts = [rows[column] for column in text_columns(rows)]
    keys = [rows["id"]] if by_id else [*texts, rows["copy"]]
    rows["item"] = codes_of(rows["split"], *keys)
    starts = np.cumsum([0, *(len(part.sheet.frame) for part in parts)])

    def place(row: int) -> str:
        part = int(rows["part"].iloc[row])
        return parts[part].sheet.place(row - starts[part])

    if by_id:
        _check_one_text_each(rows, place)
    if any(part.columns.split for part in parts):
        _check_one_split_each(rows, codes_of(*keys, *texts), parts, place)
    judged = [shapes.judgements(part.sheet, part.shape, part.columns) for part in parts]
    _name_by_file(parts, rows, judged)
    moved = [frame.assign(row=frame["row"] + start) for frame, start in zip(judged, starts)]
    return rows, pd.concat(moved, ignore_index=True)


def text_columns(rows: pd.DataFrame) -> list[str]:
    return [column for column in rows.columns if column.startswith("text")]


def _rows(part: Part, index: int, by_id: bool) -> pd.DataFrame:
    sheet, columns = part.sheet, part.columns
    cells = {f"text{i}": recode(sheet[name], tidy) for i, name in enumerate(columns.text)}
    ids = [recode(sheet[name], tidy_id) for name in columns.item if by_id]
    texts = None if part.by_text else pd.Series(codes_of(*cells.values()))
    if ids:
        cells["id"] = (
            ids[0] if len(ids) == 1 else np.array(["|".join(x) for x in zip(*ids)], object)
        )
        if (nameless := (cells["id"] == "") & (cells["text0"] != "")).any():
            raise WelError(
                f"{sheet.place(int(nameless.argmax()))}, has no {columns.item[0]}. Fill it in, or"
                f" group the rows by their text with --item {columns.text[0]}."
            )
    stored = {name: sheet[name] for name in (lewidi.SOFT, lewidi.HARD) if name in sheet.frame}
    group = recode(sheet[columns.group], tidy_id) if columns.group else ""
    frame = pd.DataFrame(
        {**cells, **stored, "split": part.split or _splits(sheet, columns.split), "group": group},
        dtype=object,
    )
    copy = 0 if texts is None else texts.groupby(texts).cumcount().to_numpy()
    return frame.assign(part=index, copy=copy)


def _splits(sheet: Sheet, column: str) -> np.ndarray | str:
    def split(cell: str) -> str:
        if cell.strip() and folded(cell) not in names.SPLITS:
            raise WelError(
                f'{sheet.place(int((sheet[column] == cell).argmax()))}, has "{cell[:40]}" in'
                f" {column}. Write train, dev or test, or rename the column to have a split made."
            )
        return names.SPLITS.get(folded(cell), "")

    return recode(sheet[column], split) if column else ""


def _check_one_text_each(rows: pd.DataFrame, place: Callable[[int], str]) -> None:
    for column in text_columns(rows):
        spellings = rows[~pd.Series(codes_of(rows["item"], rows[column])).duplicated()]
        filled = spellings[spellings["item"].duplicated(keep=False) & (spellings[column] != "")]
        variants = filled[["item"]].assign(text=codes_of(recode(filled[column], folded)))
        variants = variants.drop_duplicates()
        if (clash := variants["item"].duplicated()).any():
            row = clash.idxmax()
            earlier = (variants["item"] == variants["item"][row]).idxmax()
            raise WelError(
                f'{place(row)}, gives the item "{rows["id"][row][:40]}" another text than'
                f" {place(earlier)}. Correct it, or name what identifies an item with --item:"
                " that may be the text column."
            )


def _check_one_split_each(
    rows: pd.DataFrame, same: np.ndarray, parts: Sequence[Part], place: Callable[[int], str]
) -> None:
    by_column = np.array([not part.split and not part.export.tool for part in parts])[rows["part"]]
    seen = rows[["split"]].assign(same=same)[by_column].drop_duplicates()
    if (clash := seen["same"].duplicated()).any():
        raise WelError(
            f"{place(clash.idxmax())}, puts an item in another split than an earlier row does."
            " Give all of an item's rows the same split."
        )


def _name_by_file(parts: Sequence[Part], rows: pd.DataFrame, judged: list[pd.DataFrame]) -> None:
    """Some tools write a file per annotator. Those have the same items, and no annotator column."""
    bare = [
        i for i, part in enumerate(parts) if part.shape == "long" and not part.columns.annotator
    ]
    if len(parts) < 2 or not rows[["item", "part"]].drop_duplicates()["item"].duplicated().any():
        return
    files = [Path(part.sheet.name) for part in parts]
    stems = [file.name.partition(".")[0] for file in files]
    for i in bare:
        name = stems[i] if stems.count(stems[i]) == 1 else str(files[i])
        judged[i]["annotator"] = pd.Series(name, judged[i].index, object)
        parts[i].sheet.notes.append(f'no annotator column, so the file is the annotator "{name}"')

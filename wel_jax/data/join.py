"""Several tables as one table of judgements, joined on the item."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax.data import copies, lewidi, names, own_tables, sets, shapes
from wel_jax.data.cells import (
    as_structure,
    as_texts,
    codes_of,
    distinct,
    folded,
    recode,
    split_list,
    tidy_id,
    varies,
)
from wel_jax.data.export import Columns, Export
from wel_jax.data.hints import flags
from wel_jax.data.table import Table, concatenate
from wel_jax.data.tools.label_studio import with_tasks_matched
from wel_jax.errors import WelError, listing


def describe(part: Export) -> str:
    """Its kind, and the role of each column, in one line."""
    roles = {role: x for role, x in part.columns._asdict().items() if x}
    shown = {role: x if isinstance(x, str) else listing(x, 12) for role, x in roles.items()}
    shown.setdefault("item", "by row" if part.by_row else "by text")
    shown |= {"split": f"all {part.split}"} if part.split else {}
    kind = f"{part.tool} file" if part.tool else f"table, shape {part.shape}"
    article = "an" if kind.startswith("A") else "a"
    return f"{article} {kind}; " + "; ".join(f"{role}: {x}" for role, x in shown.items())


def split_by_name(files: Sequence[str]) -> list[str]:
    """`train.csv` and `dev.csv` are those splits, if every file is named in that way."""
    words = [re.split(r"[^a-z]+", Path(file).name.lower()) for file in files]
    found = [{names.SPLITS[word] for word in name if word in names.SPLITS} for name in words]
    if all(len(one) == 1 for one in found) and len(set().union(*found)) > 1:
        return [one.pop() for one in found]
    return [""] * len(files)


def join(parts: Sequence[Export], also: Sequence[str] = (), empty: str = "") -> list[Table]:
    """All judgements, each with its `item` number, `id`, `split`, `group` and `text0` onwards.

    There is a table for the main question, and then one for each that `also` names. `empty` is
    the rule for an empty set.
    """
    if len({len(part.columns.text) for part in parts}) > 1:
        files = listing(part.table.account.name for part in parts)
        raise WelError(f"{files} differ in their number of text fields. Name them with --text.")
    by_id = all(part.columns.item for part in parts)
    kept = [(part, _items(part, by_id)) for part in copies.without_copied_rows(parts)]
    kept = with_tasks_matched(kept) if by_id and kept[1:] else kept
    tables = [_judgements(part, items, empty) for part, items in kept]
    for number, name in enumerate(also, 1):
        if not any(part.table.has(name) for part in parts):
            parts[0].table.column(name, "--also")
        asked = [(_asking(part, name), items) for part, items in kept if part.table.has(name)]
        own = concatenate([_judgements(part, items, empty or "unasked") for part, items in asked])
        tables.append(own.assign({"question": np.full(len(own), str(number), object)}))
    judged = concatenate(tables)
    texts = [judged[f"text{i}"] for i in range(len(parts[0].columns.text))]
    keys = [judged["id"]] if by_id else [*texts, judged["copy"]]
    if (own := judged["own split"] != "").any():
        rows = judged.take(own)
        agreed(rows, codes_of(*(key[own] for key in keys + texts)), "own split", "split")
    judged = judged.assign({"item": codes_of(judged["split"], *keys)})
    if len(parts) > 1:
        judged = copies.without_earlier_exports(judged)
        _name_people_after_files(judged, parts)
    if not also:
        return [judged]
    return [judged.take(judged["question"] == str(n or "")) for n in range(len(also) + 1)]


def _name_people_after_files(judged: Table, parts: Sequence[Export]) -> None:
    """Fill in the annotator where each person has a file of the same items, as some tools write.

    A file with several votes on most of its items is not one person's.
    """
    if not varies(judged.origins, judged["item"]):
        return
    stems = [Path(part.table.account.name).name.partition(".")[0] for part in parts]
    for part, stem in zip(parts, stems):
        account = part.table.account
        in_file = judged.origins == account
        if part.shape != "long" or part.columns.annotator or not in_file.any():
            continue
        if not part.multi_label and copies.has_several_voters(judged.take(in_file)):
            continue
        name = stem if stems.count(stem) == 1 else account.name
        judged["annotator"][in_file] = name
        account.notes.append(f'no annotator column, so the file is the annotator "{name}"')


def _asking(part: Export, name: str) -> Export:
    """The export with a further question's answers as its labels, each read as a set."""
    table, found = part.table.unaccounted(), part.table.columns(name, "--also")
    if found[1:] and part.by_row and not sets.are_marks(table, found):  # One for each annotator.
        return Export(table, part.tool, Columns(label=found), shape="wide", multi_label=True)
    cells = sets.from_marks(table, found) if found[1:] else table[found[0]]
    # Beside a list of judgements may stand another, or the one answer for the item.
    entries = split_list if part.shape == "lists" else as_structure
    sample = distinct(cells)[:200] if part.by_row and not found[1:] else []
    listed = any(as_structure(cell) or len(entries(cell) or ()) > 1 for cell in sample)
    who = part.columns.annotator * (listed or not part.by_row)
    columns = part.columns._replace(label=[name], counts=(), annotator=who)
    shape = "lists" if listed else "long"
    return Export(table.assign({name: cells}), part.tool, columns, shape=shape, multi_label=True)


def ids_of(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Each row's id, from one column or several."""
    return functools.reduce(lambda a, b: a + "|" + b, (recode(table[c], tidy_id) for c in columns))


def agreed(table: Table, item: np.ndarray, column: str, what: str, remedy: str = "") -> np.ndarray:
    """Per item, the first cell of its rows that is not blank. The others must not contradict it."""
    cells, found = table[column], np.full(item.max(initial=-1) + 1, "", object)
    backwards = np.flatnonzero(filled := cells.astype(bool))[::-1]
    found[item[backwards]] = cells[backwards]
    for row in np.flatnonzero(filled & (cells != found[item])):
        if (new := folded(cells[row])) != (old := folded(found[item[row]])):
            raise WelError(
                f"{table.place(row)}, gives the item another {what} than"
                f' {table.place(filled & (item == item[row]))}: "{new[:40]}" and not "{old[:40]}".'
                f" Give all of its rows the same one{remedy}."
            )
    return found


def _items(part: Export, by_id: bool) -> Table:
    """What each row says of its item."""
    table, columns = part.table, part.columns
    cells = {f"text{i}": as_texts(table[name]) for i, name in enumerate(columns.text)}
    if by_id:
        cells["id"] = ids_of(table, columns.item)
        if nameless := [n for n in np.flatnonzero(cells["id"] == "") if cells["text0"][n]]:
            raise WelError(
                f"{table.place(nameless[0])}, has no {columns.item[0]}. Fill it in, or group the"
                f" rows by their text with {flags('--item', columns.text)}."
            )
    else:  # Where a row is a whole item, two rows with one text are two items.
        texts = pd.Series(codes_of(*cells.values()))
        cells["copy"] = texts.groupby(texts).cumcount().to_numpy() * part.by_row
    whole = np.full(len(table), part.split, object)
    cells["split"] = whole if part.split or not columns.split else _splits(table, columns.split)
    if columns.split and not part.split and part.tool != "Le-Wi-Di":  # Its ids restart.
        cells["own split"] = recode(cells["split"], lambda split: split or "none")
    cells |= {"group": recode(table[columns.group], tidy_id)} if columns.group else {}
    cells |= own_tables.picking_marks(table)
    cells |= copies.occasions(part)
    return table.only({lewidi.SOFT, lewidi.HARD} & set(table.cells)).assign(cells)


def _judgements(part: Export, items: Table, empty: str) -> Table:
    table, columns = part.table, part.columns
    if part.multi_label and columns.counts:
        marked = table.assign({columns.counts[0]: sets.from_marks(table, columns.counts)})
        part = part._replace(table=marked, columns=columns._replace(label=columns.counts[:1]))
    rows, judged = shapes.judgements(part)
    loose = (items["id"] == "")[rows] & (judged["label"] != "") & ("id" in items.cells)
    if loose.sum() > 0.3 * len(rows):
        raise WelError(
            f"{table.place(rows[loose][0])}, has a label with no item, as do many rows. If cells"
            " were merged, give the workbook itself, or fill in the id on every row."
        )
    found = items.take(rows).assign(judged)
    return sets.with_empty_read(part, found, empty) if part.multi_label else found


def _splits(table: Table, column: str) -> np.ndarray:
    if (odd := ~table.says(column, "", *names.SPLITS)).any():
        raise WelError(
            f'{table.place(odd)}, has "{table[column][odd][0][:40]}" in {column}. Write train, dev'
            " or test, or rename the column to have a split made."
        )
    return recode(table[column], lambda cell: names.SPLITS.get(folded(cell), ""))

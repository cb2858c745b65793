"""Join several tables on the item, as one table of judgements."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax.data import copies, lewidi, machines, missing, names, own_tables, people, sets, shapes
from wel_jax.data.cells import (
    Inherited,
    as_structure,
    as_texts,
    codes_of,
    column_key,
    distinct,
    folded,
    recode,
    split_list,
    tidy_id,
)
from wel_jax.data.controls import Controls
from wel_jax.data.export import NO_TEXT, Columns, Export
from wel_jax.data.hints import flags
from wel_jax.data.table import Table, concatenate, plain_name
from wel_jax.data.tools.label_studio import with_one_name_each, with_tasks_matched
from wel_jax.errors import WelError, listing

BY = "by "
"""The start of the name under which a column of `--by` stands beside the judgements."""
_NOT_LETTERS = re.compile(r"[^a-z]+")
# The column with the split that a row itself names, where its file as a whole is no split.
_ROW_SPLIT = "own split"
# The column that marks the rows whose id is a word for a missing value, such as NA.
_MARKED = "id is marked missing"
# If more of a file's judgements than this have a label and no id, its ids are taken to be lost.
_MAX_SHARE_WITHOUT_ID = 0.3
# What R, Excel and pandas write in the place of a missing text.
_NO_TEXTS = {"NA", "#N/A", "<NA>"}
# How many distinct cells are looked at to tell whether a column holds lists.
_SAMPLE_CELLS = 200


def describe(export: Export) -> str:
    """Say in one line what kind of file this is, and which role each of its columns has."""
    roles = {}
    for role, columns in export.columns._asdict().items():
        if columns:
            roles[role] = columns if isinstance(columns, str) else listing(columns, 12)
    if NO_TEXT in export.columns.text:
        roles["text"] = "none"
    if "item" not in roles:
        roles["item"] = "by row" if export.by_row else "by text"
    if export.split:
        roles["split"] = f"all {export.split}"
    kind = f"{export.tool} file" if export.tool else f"table, shape {export.shape}"
    article = "an" if kind.startswith("A") else "a"
    return f"{article} {kind}; " + "; ".join(f"{role}: {shown}" for role, shown in roles.items())


def split_by_name(files: Sequence[str]) -> list[str]:
    """Return the split that each file's name says, or blanks if the names do not divide the data.

    Every name must say exactly one split, and they must not all say the same.

    >>> split_by_name(["train.csv", "tweets_dev.csv"]), split_by_name(["train.csv", "more.csv"])
    (['train', 'dev'], ['', ''])
    """
    no_splits = [""] * len(files)
    splits = []
    for file in files:
        words = _NOT_LETTERS.split(Path(file).name.lower())
        named_splits = {names.SPLITS[word] for word in words if word in names.SPLITS}
        if len(named_splits) != 1:
            return no_splits
        splits.append(named_splits.pop())
    return splits if len(set(splits)) > 1 else no_splits


def join(exports: Sequence[Export], also: Sequence[str], controls: Controls) -> list[Table]:
    """Gather the judgements of all files, and number their items across the files.

    Items are matched by id if every file has ids, and otherwise by text.

    Args:
        exports: The files, with their columns resolved.
        also: The columns of further questions.
        controls: The flags, for how to read an empty set of labels and who is who.

    Returns:
        A table of machines' answers, one of people's to the main question, and then one for each
        further question. A row is one judgement, with its item's number in `item`, and its `id`,
        `split`, `group` and texts, which are in `text0` onwards.
    """
    _check_same_widths(exports)
    by_id = all(export.columns.item for export in exports)
    exports = [copies.without_copied_rows(export) for export in with_one_name_each(exports)]
    exports_and_items = [(export, _item_columns(export, by_id)) for export in exports]
    if by_id and len(exports) > 1:
        exports_and_items = with_tasks_matched(exports_and_items)

    # All questions go into one table, so that an item has the same number in each.
    tables = []
    for export, items in exports_and_items:
        if export.columns.label or export.columns.counts:
            tables.append(_judgements(export, items, controls.empty))
        for answers in machines.column_judgements(export, items, controls.empty):
            lacks_id = (answers["id"] == "") & by_id
            tables.append(answers.without(lacks_id, "machines' labels with no id"))
    question_tags = [str(number) for number in range(1, len(also) + 1)]
    for tag, column in zip(question_tags, also):
        if not any(export.table.has(column) for export in exports):
            exports[0].table.column(column, "--also")  # Raises, and lists the columns there are.
        answers = _further_judgements(exports_and_items, column, controls.empty)
        tables.append(answers.assign({"question": np.full(len(answers), tag, object)}))
    judged = machines.with_machines_marked(concatenate(tables), controls)
    machines.check_all_are_found(judged, exports, controls)
    judged = machines.with_names_given(judged, controls)
    judged = _with_item_numbers(judged, by_id, len(exports[0].columns.text))

    of_machines = judged.take(np.zeros(0, int))
    if machines.MACHINE in judged.cells:
        is_machines = judged[machines.MACHINE] != ""
        of_machines = judged.take(is_machines & (judged["question"] == ""))
        judged = judged.take(~is_machines)
    files_of_people = set(distinct(judged.origins))
    with_people = [export for export in exports if export.table.account in files_of_people]
    if len(with_people) > 1:
        judged = people.identify_people(judged, with_people, controls.people)
    elif len(exports) == 1 and controls.people and not isinstance(controls.people, Inherited):
        raise WelError("--people is for several files of judgements. Leave it out.")
    if not also:
        return [of_machines, judged]
    # The main question's rows have a blank tag.
    return [of_machines, *(judged.take(judged["question"] == tag) for tag in ["", *question_tags])]


def _check_same_widths(exports: Sequence[Export]) -> None:
    """Refuse files that differ in how many columns make their text, or their items' key."""
    files = listing(export.table.account.name for export in exports)
    if len({len(export.columns.text) for export in exports}) > 1:
        raise WelError(f"{files} differ in their number of text fields. Name them with --text.")
    keys = {len(export.columns.item): export.columns.item for export in exports}
    if len(keys) > 1 and 0 not in keys:
        shown = " and ".join(" + ".join(key) for key in keys.values())
        raise WelError(f"{files} have the keys {shown}. Name as many columns of each with --item.")


def _with_item_numbers(judged: Table, by_id: bool, field_count: int) -> Table:
    """Add the column `item`, which numbers the distinct ids, or else texts, of each split.

    A row that names no split takes the one that another row gives its item.

    Raises:
        WelError: If a split column puts rows with the same id and texts into different splits.
    """
    text_columns = [f"text{field}" for field in range(field_count)]
    key_columns = ["id"] if by_id else [*text_columns, "copy"]
    if machines.MACHINE in judged.cells:
        judged = machines.on_peoples_items(judged, key_columns, text_columns)
    texts = [judged[name] for name in text_columns]
    keys = [judged[name] for name in key_columns]
    if (judged[_ROW_SPLIT] != "").any():
        item = codes_of(*keys, *texts)
        named_split = cell_per_item(judged, item, _ROW_SPLIT, "split")[item]
        lacks_split = (judged["split"] == "") & (named_split != "none")
        judged = judged.assign({"split": np.where(lacks_split, named_split, judged["split"])})
    return judged.assign({"item": codes_of(judged["split"], *keys)})


def _further_judgements(
    exports_and_items: Sequence[tuple[Export, Table]], column: str, empty: str
) -> Table:
    """Gather the answers to a further question from the files that have its column.

    Unless `empty` gives another rule, an empty cell means that the question was not asked.
    """
    tables = []
    for export, items in exports_and_items:
        if export.table.has(column):
            tables.append(_judgements(_with_labels_from(export, column), items, empty or "unasked"))
    return concatenate(tables)


def _with_labels_from(export: Export, name: str) -> Export:
    """Return the export with a further question's answers as its labels, each read as a set.

    `name` is the question's column, or a pattern for a column per class or per annotator.
    """
    table = export.table.unaccounted()
    answer_columns = export.table.columns(name, "--also")
    if len(answer_columns) == 1:
        cells = table[answer_columns[0]]
        has_list_per_item = export.by_row and _holds_lists(cells, export.shape)
    elif export.by_row and not sets.are_marks(table, answer_columns):  # One for each annotator.
        columns = Columns(label=answer_columns)
        return Export(table, export.tool, columns, shape="wide", multi_label=True)
    else:  # One for each class.
        cells = sets.from_marks(table, answer_columns)
        has_list_per_item = False

    # Beside a list of judgements may stand another, or the one answer for the item.
    has_one_answer_per_item = export.by_row and not has_list_per_item
    annotator = "" if has_one_answer_per_item else export.columns.annotator
    columns = export.columns._replace(label=[name], counts=(), annotator=annotator)
    shape = "lists" if has_list_per_item else "long"
    return Export(table.assign({name: cells}), export.tool, columns, shape=shape, multi_label=True)


def _holds_lists(cells: np.ndarray, file_shape: str) -> bool:
    """Tell whether any of a column's first distinct cells is a list or a dict with entries.

    Plain text such as `a,b` counts only in a file whose main labels are lists too.
    """
    for cell in distinct(cells)[:_SAMPLE_CELLS]:
        if as_structure(cell):
            return True
        if file_shape == "lists" and len(split_list(cell)) > 1:
            return True
    return False


def ids_of(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Return each row's id: its tidied cells in these columns, joined by `|`."""
    ids = recode(table[columns[0]], tidy_id)
    for column in columns[1:]:
        ids = ids + "|" + recode(table[column], tidy_id)
    return ids


def slice_names(cells: np.ndarray) -> np.ndarray:
    """Return a column of `--by` with its cells tidied, and blank where one is missing."""
    return recode(missing.blanked(cells), tidy_id)


def cell_per_item(
    table: Table, item: np.ndarray, column: str, what: str, remedy: str = ""
) -> np.ndarray:
    """Return each item's first filled cell in a column, and check that its other rows agree.

    Args:
        table: The rows.
        item: The number of each row's item, of shape `[rows]`.
        column: The column's name in the table.
        what: What the error message calls the column.
        remedy: A further remedy to end the message with, starting with a comma.

    Returns:
        An array of shape `[items]`, which is blank for an item with no filled cell.

    Raises:
        WelError: If two filled cells of one item differ in more than case and spacing.
    """
    cells = table[column]
    is_filled = cells.astype(bool)
    first_cells = np.full(item.max(initial=-1) + 1, "", object)
    # The last write to a place wins, so writing backwards leaves each item's first cell.
    backwards = np.flatnonzero(is_filled)[::-1]
    first_cells[item[backwards]] = cells[backwards]

    for row in np.flatnonzero(is_filled & (cells != first_cells[item])):
        cell = folded(cells[row])
        first_cell = folded(first_cells[item[row]])
        if cell != first_cell:
            first_place = table.place(is_filled & (item == item[row]))
            raise WelError(
                f"{table.place(row)}, gives the item another {what} than {first_place}:"
                f' "{cell[:40]}" and not "{first_cell[:40]}".'
                f" Give all of its rows the same one{remedy}."
            )
    return first_cells


def _item_columns(export: Export, by_id: bool) -> Table:
    """Return what each row of a file says of its item, such as its texts, id, split and group."""
    table = export.table
    columns = export.columns
    texts = [as_texts(table[name]) for name in columns.text]
    cells = {f"text{field}": text for field, text in enumerate(texts)}
    if by_id:
        cells["id"] = ids_of(table, columns.item)
        cells[_MARKED] = _has_marker_for_id(export)
        if cells[_MARKED].any():
            cells["id"] = np.where(cells[_MARKED], "", cells["id"])
        if NO_TEXT not in columns.text:
            _refuse_text_without_id(export, cells["id"], texts[0])
    elif export.by_row:  # Where a row is a whole item, two rows with one text are two items.
        text_codes = pd.Series(codes_of(*texts))
        cells["copy"] = text_codes.groupby(text_codes).cumcount().to_numpy()
    else:
        cells["copy"] = np.zeros(len(table), int)
        if len(texts) == 1:  # The text is the key here, so a marker would pool unrelated items.
            cells["text0"] = np.where(recode(texts[0], _NO_TEXTS.__contains__, bool), "", texts[0])

    if columns.split and not export.split:
        cells["split"] = _read_splits(table, columns.split)
        if export.tool != "Le-Wi-Di":  # Its ids restart in each split.
            cells[_ROW_SPLIT] = recode(cells["split"], lambda split: split or "none")
    else:
        cells["split"] = np.full(len(table), export.split, object)

    if columns.group:
        cells["group"] = recode(missing.blanked(table[columns.group]), tidy_id)
    cells |= {machines.CONFIDENCE + name: table[name] for name in columns.confidence}
    cells |= {BY + column_key(plain_name(name)): slice_names(table[name]) for name in columns.by}
    cells |= own_tables.picking_marks(table)
    cells |= copies.record_columns(export)
    stored_labels = [name for name in (lewidi.SOFT, lewidi.HARD) if name in table.cells]
    return table.only(stored_labels).assign(cells)


def _has_marker_for_id(export: Export) -> np.ndarray:
    """Return a mask of the rows whose whole key is a word for a missing value, as R's `NA` is.

    A key that is the text itself may be any word.
    """
    columns = export.columns
    if set(columns.item) & set(columns.text):
        return np.zeros(len(export.table), bool)
    return np.all([missing.is_marker(export.table[name]) for name in columns.item], axis=0)


def _refuse_text_without_id(export: Export, ids: np.ndarray, texts: np.ndarray) -> None:
    """Refuse a file in which a row has a text and no id. Both arrays have the shape `[rows]`."""
    for row in np.flatnonzero(ids == ""):
        if texts[row]:
            raise WelError(
                f"{export.table.place(row)}, has no {export.columns.item[0]}. Fill it in, or group"
                f" the rows by their text with {flags('--item', export.columns.text)}."
            )


def _judgements(export: Export, items: Table, empty: str) -> Table:
    """Return a row for each judgement in a file, with the columns of its item.

    Args:
        export: The file.
        items: What each of its rows says of its item.
        empty: How to read an empty set of labels.
    """
    table = export.table
    columns = export.columns
    if export.multi_label and columns.counts:
        # A column per class marks one person's ticks. The first of them is given the whole set.
        label_sets = sets.from_marks(table, columns.counts)
        export = export._replace(
            table=table.assign({columns.counts[0]: label_sets}),
            columns=columns._replace(label=columns.counts[:1]),
        )
    source_rows, judgement_cells = shapes.judgements(export)

    if "id" in items.cells:
        is_blank = (items["id"] == "") & ~items[_MARKED]
        has_label_and_no_id = is_blank[source_rows] & (judgement_cells["label"] != "")
        if has_label_and_no_id.sum() > _MAX_SHARE_WITHOUT_ID * len(source_rows):
            raise WelError(
                f"{table.place(source_rows[has_label_and_no_id][0])}, has a label with no item, as"
                " do many rows. If cells were merged, give the workbook itself, or fill in the id"
                " on every row."
            )

    judged = items.take(source_rows).assign(judgement_cells)
    if export.multi_label:
        judged = sets.resolve_empty_answers(export, judged, empty)
    if "id" in items.cells:
        judged = judged.only(name for name in judged.cells if name != _MARKED)
        judged = judged.without((judged["id"] == "") & (judged["label"] == ""), "blank labels")
        judged = judged.without(judged["id"] == "", "judgements with no id")
        keys = ["id"]
    else:
        keys = [*(f"text{field}" for field in range(len(columns.text))), "copy"]
    if not len(judged):
        return judged
    item = codes_of(judged["split"], *(judged[key] for key in keys))
    return copies.without_repeated_columns(judged.assign({"item": item}), export)


def _read_splits(table: Table, column: str) -> np.ndarray:
    """Read a column as `train`, `dev`, `test` or blank, and refuse a cell that is none of these."""
    is_unknown = has_unknown_split(table, column)
    if is_unknown.any():
        cell = table[column][is_unknown][0]
        raise WelError(
            f'{table.place(is_unknown)}, has "{cell[:40]}" in {column}. Write train, dev or test.'
            " To have a split drawn, pass --split none."
        )
    return recode(table[column], lambda cell: names.SPLITS.get(folded(cell), ""))


def has_unknown_split(table: Table, column: str) -> np.ndarray:
    """Return a mask of the rows whose cell in a column is neither a split's name nor missing."""
    return ~table.is_one_of(column, "", *names.SPLITS) & ~missing.is_marker(table[column])

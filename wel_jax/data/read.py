"""Read users' files and tables as `Annotations`, with an account of how they were read."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wel_jax.annotations import Annotations
from wel_jax.data import forms, hints, layout, machines, own_tables, people, tools
from wel_jax.data.assemble import assemble, check_any_left, with_stored_labels
from wel_jax.data.cells import Inherited, as_texts, codes_of, varies
from wel_jax.data.controls import Controls, person_key
from wel_jax.data.export import NO_TEXT, Columns, Export
from wel_jax.data.formats import read_table
from wel_jax.data.join import describe, has_unknown_split, ids_of, split_by_name
from wel_jax.data.nested import with_objects_opened
from wel_jax.data.options import Options, parse_options
from wel_jax.data.table import Account, Table, plain_name
from wel_jax.data.textless import check_items_are_known, with_ids_for_texts
from wel_jax.data.texts import has_texts, lend_texts
from wel_jax.errors import WelError

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    """The annotations, and what was learned in reading them."""

    annotations: Annotations
    account: list[str]
    """How each file was read, and all that was dropped or merged."""
    checks: Mapping[str, tuple[int, int]]
    """For each annotator who met control tasks, how many they got right, of how many."""
    has_ids: bool = True
    """Whether the files give the items' ids. If not, the ids only number the items."""


class Needs(NamedTuple):
    """What a command uses of the data beside the votes. It is asked for nothing else."""

    texts: bool = True
    """Whether there must be texts. Without any, the annotations have no `fields`."""
    split: bool = True
    """Whether a column of splits must be understood."""
    drops_textless: bool = True
    """Whether an item that lacks a text, where others have one, is left out as in training."""


TO_TRAIN = Needs()
TO_SCORE = Needs(split=False)
TO_AUDIT = Needs(texts=False, split=False)
TO_COUNT_VOTES = Needs(texts=False, split=False, drops_textless=False)


def read_annotations(source: Any, *, dev: Any = (), test: Any = (), **options: Any) -> Annotations:
    """Read a file, a list of files, a DataFrame, a dict of columns or a list of records.

    Args:
        source: The annotations.
        dev: Further sources, which make up the dev split.
        test: Further sources, which make up the test split.
        **options: The reading flags of `wel inspect`: `text`, `item`, `annotator`, `label`,
            `counts`, `multi_label`, `empty`, `also`, `split`, `group`, `exclude`, `drop`, `merge`,
            `order`, `repeats`, `people`, `machine`, `confidence` and `encoding`, and the `seed` for
            ties.

    >>> rows = {"review": ["Hi", "Hi"], "rater": ["ann", "bo"], "tone": ["ok", "unsure"]}
    >>> read_annotations(rows, label="tone", merge={"unsure": "rude"}).votes.tolist()
    [[1.0, 1.0]]
    """
    return logged(read(source, dev, test, options, needs=Needs(texts=False))).annotations


def logged(reading: Reading) -> Reading:
    """Log a reading's account, and return the reading."""
    for line in reading.account:
        log.info("%s", line)
    return reading


def read(
    source: Any,
    dev: Any,
    test: Any,
    options: Mapping[str, Any],
    inherited: Any = None,
    needs: Needs = TO_TRAIN,
) -> Reading:
    """Read files or tables as annotations, and write an account of how they were read.

    Args:
        source: A file or a table in memory, or a list of them.
        dev: Further sources, which make up the dev split.
        test: Further sources, which make up the test split.
        options: The reading flags, as `read_annotations` lists them.
        inherited: A saved run's flags, if any. They fill in for those that `options` lacks, as far
            as the data has what they name.
        needs: What the caller will use.
    """
    flags = parse_options(options, inherited or {})
    exports = _read_exports(source, dev, test, flags)

    # Some files may hold only the texts, to which the others refer by id.
    files = lend_texts(exports, _named_columns(exports, flags))
    text_tables = [file for file in files if isinstance(file, Table)]
    exports = _with_splits_from_file_names([file for file in files if isinstance(file, Export)])

    given = _named_columns(exports, flags, text_tables)
    uses_texts = needs.texts or any(map(has_texts, exports, given))
    exports = _resolve(exports, given) if uses_texts else _resolve_without_texts(exports, given)
    labels_are_named = any(columns.label or columns.counts for columns in given)
    layout.check_rivals(exports, text_tables, labels_are_named)
    if flags.ignores_split:
        exports = [_without_split(export) for export in exports]
    elif not needs.split and not flags.given.split:
        exports = [_without_unusable_split(export) for export in exports]

    notes: list[str] = []
    annotations, judgements, items = assemble(exports, flags, needs.drops_textless, notes)
    _refuse_unused_empty_flag(annotations, flags.controls)
    if _is_unchanged_benchmark(exports, flags.controls) and not annotations.multi_label:
        annotations = with_stored_labels(annotations, items)
    if not uses_texts:
        annotations = dataclasses.replace(annotations, fields=())

    account = _write_account(exports, text_tables, judgements, notes)
    checks = _control_task_scores(exports, flags.controls)
    return Reading(annotations, account, checks, has_ids="id" in items.cells)


def _named_columns(
    exports: Sequence[Export], flags: Options, other_tables: Sequence[Table] = ()
) -> list[Columns]:
    """Return the columns that the flags name in each file. `other_tables` are read with them."""
    tables = [*(export.table for export in exports), *other_tables]
    return [flags.columns_for(export.table, tables) for export in exports]


def _resolve(exports: Sequence[Export], given: Sequence[Columns]) -> list[Export]:
    """Settle each file's columns and shape, given the columns that flags name in each."""
    label_columns = []
    for export, columns in zip(exports, given):
        table = export.table
        named = [name for name in (*columns.label, *columns.counts) if table.has(name)]
        label_columns.append([column for name in named for column in table.columns(name)])
    all_labels = dict.fromkeys(column for of_file in label_columns for column in of_file)
    resolved = []
    for export, columns in zip(exports, given):
        other_labels = [name for name in all_labels if not export.table.has(plain_name(name))]
        resolved.append(layout.resolve(export, columns, other_labels, len(exports) == 1))
    return resolved


def _resolve_without_texts(exports: Sequence[Export], given: Sequence[Columns]) -> list[Export]:
    """Do as `_resolve` does for files that have no texts, whose ids stand in for those."""
    with_stand_ins = list(map(with_ids_for_texts, exports, given))
    resolved = _resolve(with_stand_ins, [columns._replace(text=[NO_TEXT]) for columns in given])
    for export, columns in zip(resolved, given):
        check_items_are_known(export, columns, len(exports))
    return resolved


def _without_split(export: Export) -> Export:
    """Return the export with no column of splits, which joins its key if the ids restart."""
    table, columns = export.table, export.columns
    if not columns.split:
        return export
    table.account.notes.append(f"{columns.split} is not read as the split")
    if columns.item and not export.tool:
        ids = ids_of(table, columns.item)
        if NO_TEXT in columns.text and varies(table[columns.split], ids):
            raise WelError(
                f"{table.account.name} has one {columns.item[0]} under two values of"
                f" {columns.split}, and no texts. If those are two items, pass"
                f" {hints.flags('--item', [columns.split, *columns.item])}. If they are one, remove"
                " that column."
            )
        if varies(as_texts(table[columns.text[0]]), ids):
            columns = columns._replace(item=[columns.split, *columns.item])
    return export._replace(columns=columns._replace(split=""))


def _without_unusable_split(export: Export) -> Export:
    """Return the export without its column of splits, if that has other words or cuts an item."""
    table, columns = export.table, export.columns
    if not columns.split or export.tool == "Le-Wi-Di":
        return export
    item_codes = codes_of(*(table[name] for name in (*columns.item, *columns.text)))
    cuts_an_item = NO_TEXT not in columns.text and varies(table[columns.split], item_codes)
    if cuts_an_item or has_unknown_split(table, columns.split).any():
        return _without_split(export)
    return export


def _read_exports(source: Any, dev: Any, test: Any, flags: Options) -> list[Export]:
    """Read every file or table, and mark those of `dev` and `test` as these splits."""
    if not list_sources(source):
        raise WelError("there is nothing to read. Name a file, or pass a table with rows.")
    exports = []
    for split, sources in [("", source), ("dev", dev), ("test", test)]:
        for file_or_table in list_sources(sources):
            export = _read_export(file_or_table, flags)
            exports.append(export._replace(split=split))
    return exports


def list_sources(source: Any) -> list[Any]:
    """List the files, each once, and then the tables in memory. A list of dicts is one table."""
    is_list = isinstance(source, list | tuple)
    is_several = is_list and not any(isinstance(entry, dict) for entry in source)
    entries = source if is_several else [source]

    files = {}
    tables = []
    for entry in entries:
        if isinstance(entry, str | Path):
            files[Path(entry).resolve()] = Path(entry)
        else:
            tables.append(entry)
    return [*files.values(), *tables]


def _read_export(source: Any, flags: Options) -> Export:
    """Read one file or table, and undo the layout of the tool or the form that wrote it."""
    controls = flags.controls
    named_columns = [
        *flags.given.names(),
        *flags.given.by,
        *flags.inherited.names(),
        *machines.patterns(controls),
    ]
    table = read_table(source, named_columns, controls.encoding)
    export = tools.recognise(table)
    if not export.tool:
        export = export._replace(table=with_objects_opened(table, named_columns))
    check_any_left(export.table)
    export = own_tables.without_mark_as_a_role(export)
    if controls.multi_label:
        export = export._replace(table=own_tables.with_sets_as_lists(export.table))
    given = flags.columns_for(export.table, [export.table])
    export = machines.with_machines_named(export, given, controls)
    judgement_columns = given._replace(split="", group="", also=())
    export = forms.convert(export, judgement_columns.names())
    return export._replace(multi_label=controls.multi_label)


def _with_splits_from_file_names(exports: Sequence[Export]) -> list[Export]:
    """Give the exports that have no split yet the one that their file's name says, if any."""
    without_split = [index for index, export in enumerate(exports) if not export.split]
    file_names = [exports[index].table.account.name for index in without_split]
    updated = list(exports)
    for index, split in zip(without_split, split_by_name(file_names)):
        updated[index] = exports[index]._replace(split=split)
    return updated


def _refuse_unused_empty_flag(data: Annotations, controls: Controls) -> None:
    """Refuse the user's --empty if no question is answered with sets of labels."""
    of_sets = data.multi_label or any(extra.task.multi_label for extra in data.also)
    if controls.empty and not (of_sets or isinstance(controls.empty, Inherited)):
        raise WelError("--empty is for sets of labels. Pass --multi-label too, or leave it out.")


def _is_unchanged_benchmark(exports: Sequence[Export], controls: Controls) -> bool:
    """Tell whether all the files are Le-Wi-Di's, and no flag removes or changes their votes."""
    if machines.patterns(controls):
        return False
    if controls.exclude or controls.drop or controls.merge or controls.repeats != "keep":
        return False
    return all(export.tool == "Le-Wi-Di" for export in exports)


def _write_account(
    exports: Sequence[Export], text_tables: Sequence[Table], judgements: Table, notes: list[str]
) -> list[str]:
    """Write the lines that tell the user how their data was read.

    Args:
        exports: The files of judgements.
        text_tables: The files that only gave texts to the others.
        judgements: The judgements that were kept, from all files.
        notes: Remarks on the data as a whole, which come last.
    """
    lines = []
    for export in exports:
        lines += _lines_on_file(export.table.account, describe(export), judgements)
    for table in text_tables:
        lines += _lines_on_file(table.account, "texts for other files", table)
    return lines + [f"  {note}" for note in notes]


def _lines_on_file(account: Account, description: str, kept_rows: Table) -> list[str]:
    """Write a heading for one file, and under it what became of its rows."""
    is_from_file = kept_rows.origins == account
    details = account.lines(kept_rows.numbers[is_from_file])
    return [f"{account.name}: {description}", *(f"  {line}" for line in details)]


def _control_task_scores(
    exports: Sequence[Export], controls: Controls
) -> dict[str, tuple[int, int]]:
    """Count each annotator's right answers, and all answers, to the question's control tasks."""
    scores: dict[str, tuple[int, int]] = {}
    has_own_people = controls.people == "per-file" and len(exports) > 1
    for export, file in zip(exports, people.file_names(exports).values()):
        question = export.columns.label[0] if export.columns.label else ""
        for annotator, is_right in export.checks.get(question, ()):
            key = person_key(f"{file}/{annotator}" if has_own_people else annotator)
            right, total = scores.get(key, (0, 0))
            scores[key] = (right + int(is_right), total + 1)
    return scores

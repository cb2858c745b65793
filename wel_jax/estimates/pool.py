"""The pool whose shares are wanted. Of each row, only what an estimate needs is kept in memory."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Text
from wel_jax.data import inputs, names
from wel_jax.data.cells import codes_of, recode, repeated
from wel_jax.data.clusters import text_hashes
from wel_jax.data.controls import Controls
from wel_jax.data.export import Columns
from wel_jax.data.groupings import values_in_order
from wel_jax.data.join import ids_of, slice_names
from wel_jax.data.machine_answers import of_new_rows
from wel_jax.data.machines import confidence_flags, fits, with_machine_columns
from wel_jax.data.table import Table, concatenate, plain_name
from wel_jax.errors import WelError, listing
from wel_jax.machine_labels import MachineLabels

log = logging.getLogger(__name__)


class Wanted(NamedTuple):
    """What to read of a pool. Each of the first five is a flag, and may be empty."""

    text: Sequence[str] = ()
    item: Sequence[str] = ()
    machine: Sequence[str] = ()
    confidence: Sequence[str] = ()
    encoding: str = ""
    groupings: Sequence[str] = ()
    """The columns that divide it into groups."""
    fields: Sequence[str] = ()
    """The names of the texts that a run or the labels have."""
    texts: str = "hashed"
    """`hashed` keeps only what tells texts apart, `kept` keeps any, and `needed` requires them."""
    multi_label: bool = False
    keep: Sequence[str] = ()
    """Further columns, or patterns, to carry into a drawn sample."""


class Grouping(NamedTuple):
    """A division of the pool's rows into groups."""

    names: list[str]
    group: np.ndarray
    """[rows]: an index into `names`."""

    @property
    def sizes(self) -> np.ndarray:
        """[groups]: how many rows each has."""
        return np.bincount(self.group, minlength=len(self.names))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return [groups]: the mean of [rows] values in each."""
        return np.bincount(self.group, values, len(self.names)) / np.maximum(self.sizes, 1)

    @classmethod
    def whole(cls, rows: int) -> "Grouping":
        """Return the grouping in which all the rows are one group."""
        return cls([""], np.zeros(rows, np.int32))


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """The items of a pool. Every array has an entry for each of its rows."""

    name: str
    size: int
    id_columns: Sequence[str]
    ids: np.ndarray | None
    text_columns: Sequence[str]
    hashes: np.ndarray | None
    """A number that a text shares with its copies, or None if there are no texts."""
    lengths: np.ndarray | None
    texts: list[Text]
    """Empty unless they were asked for."""
    groupings: Mapping[str, Grouping]
    """By the name that was given for each column."""
    machines: MachineLabels | None
    kept: Mapping[str, np.ndarray]
    """The cells of any further columns that were asked for."""

    @cached_property
    def copies(self) -> np.ndarray:
        """[rows]: how many rows have each one's text."""
        if self.hashes is None:
            return np.ones(self.size, int)
        text_number = codes_of(self.hashes)
        return np.bincount(text_number)[text_number]


def hashes_of(texts: Sequence[Text]) -> np.ndarray:
    """Return the numbers by which a pool knows these texts."""
    return text_hashes("pool", texts)


def read_pool(source: Any, wanted: Wanted) -> Pool:
    """Read a pool from a file's `Path` or from a table in memory, a piece at a time."""
    named = [*wanted.text, *wanted.item, *wanted.groupings, *wanted.keep]
    tables = inputs.tables_of(source, wanted.fields or ["text"], named, wanted.encoding)
    first = next(tables)
    text_columns = _text_columns(first, wanted)
    named_ids = [first.column(name, "--item") for name in wanted.item]
    id_columns = named_ids or inputs.id_columns(first)[:1]
    kept_columns = [name for pattern in wanted.keep for name in first.columns(pattern, "--keep")]
    group_columns = {name: first.column(name, "--by") for name in wanted.groupings}
    machine_columns = _machine_columns(first, wanted)
    shown = f"text: {listing(text_columns) or 'none'}; id: {listing(id_columns) or 'none'}"
    log.info("%s: the pool; %s", first.account.name, shown)

    small_columns = {*group_columns.values(), *itertools.chain(*machine_columns.values())} - {""}
    small_columns.update(kept_columns)
    ids, hashes, lengths, all_texts, small_tables = [], [], [], [], []
    for table in itertools.chain([first], tables):
        small_tables.append(table.only(small_columns))
        if id_columns:
            ids.append(ids_of(table, id_columns))
        if text_columns:
            texts = inputs.row_texts(table, text_columns)
            hashes.append(hashes_of(texts))
            lengths.append(np.array([sum(map(len, text)) for text in texts], np.int32))
            all_texts += texts if wanted.texts != "hashed" else []

    rows = concatenate(small_tables)
    pool = Pool(
        name=first.account.name,
        size=len(rows),
        id_columns=id_columns,
        ids=np.concatenate(ids) if ids else None,
        text_columns=text_columns,
        hashes=np.concatenate(hashes) if hashes else None,
        lengths=np.concatenate(lengths) if lengths else None,
        texts=all_texts,
        groupings={name: _grouping(rows, column) for name, column in group_columns.items()},
        machines=of_new_rows(rows, machine_columns, wanted.multi_label)
        if machine_columns
        else None,
        kept={name: rows[name] for name in kept_columns},
    )
    return _with_distinct_ids(pool, rows)


def _text_columns(table: Table, wanted: Wanted) -> list[str]:
    """Return the pool's columns of texts. Unless a run needs them, it may have none."""
    fields = wanted.fields or wanted.text or ["text"]
    # The labels' file may have the columns that --text names, and the pool other ones or none.
    is_for_labels_alone = list(wanted.text) == list(wanted.fields) and not table.has(*wanted.text)
    given = () if is_for_labels_alone else wanted.text
    if wanted.texts == "needed" or given:
        return inputs.find_text_columns(table, fields, given)
    choices = [inputs.usual_text_names(table, fields), *([] if wanted.fields else names.PAIRS)]
    usual = next((choice for choice in choices if table.has(*choice)), [])
    return [table.column(name, "--text") for name in usual]


def _machine_columns(table: Table, wanted: Wanted) -> dict[str, tuple[str, str]]:
    """Return, by machine, the pool's column of its labels, and that of its confidence or ""."""
    columns = {}
    for word in wanted.machine:
        name, _, _ = word.rpartition("=")
        controls = Controls(machine=[word], confidence=wanted.confidence)
        for column in with_machine_columns(Columns(), table, controls).machine:
            columns[name or plain_name(column)] = column, ""
    for pattern, confidence in confidence_flags(wanted.confidence):
        for name, (column, _) in columns.items():
            if fits(name, pattern):
                columns[name] = column, table.column(confidence, "--confidence")
    return columns


def _grouping(rows: Table, column: str) -> Grouping:
    """Return the groups into which a column divides the rows."""
    cells = slice_names(rows[column])
    values = values_in_order(cells, column)
    index_by_value = {value: index for index, value in enumerate(values)}
    return Grouping(values, recode(cells, index_by_value.get, int))


def _with_distinct_ids(pool: Pool, rows: Table) -> Pool:
    """Return the pool without its ids if they repeat, or refuse it if its items may repeat."""
    if pool.ids is None or not repeated(pool.ids).any():
        return pool
    keys = [pool.ids] if pool.hashes is None else [pool.ids, pool.hashes]
    is_repeated = repeated(*keys) & ((pool.ids != "") | (pool.hashes is None))
    if is_repeated.any():
        raise WelError(
            f'{rows.place(is_repeated)}, repeats the item "{pool.ids[is_repeated][0][:40]}". A pool'
            " has one row for each item. Remove the others, or name the columns that tell its rows"
            " apart with --item."
        )
    return dataclasses.replace(pool, ids=None, id_columns=[])

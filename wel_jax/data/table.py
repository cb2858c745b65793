"""A table of strings whose rows know their place in a file, and the account of those rows."""

import dataclasses
import fnmatch
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wel_jax.data.cells import column_key, folded, recode
from wel_jax.errors import WelError, closest, listing

# What annotation tools add to a column's name: a prefix such as `data.`, or `.responses`.
_TOOL_AFFIX = re.compile(
    r"^(data\.|fields\.|input[.:]|answer\.|output:)|\.responses$", re.IGNORECASE
)


def plain_name(column: str) -> str:
    """Return a column's name without what an annotation tool's export adds to it.

    >>> plain_name("Input.text")
    'text'
    """
    return _TOOL_AFFIX.sub("", column)


class Account:
    """A record of how one file was read, and of what became of each of its rows.

    Attributes:
        name: What messages call the file.
        unit: What messages call one of its rows, such as `row` or `line`.
        delimiter: The character between its cells, if it has one.
        notes: Remarks for the user on how it was read.
        skipped: The number of rows that never reached the table, by reason.
        dropped: For each time that rows left the table, the reason and their numbers in the file.
    """

    def __init__(self, name: str) -> None:
        """Start an empty account of the file with this name."""
        self.name = name
        self.unit = "row"
        self.delimiter = ""
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.dropped: list[tuple[str, np.ndarray]] = []

    def blank(self) -> "Account":
        """Return a new account of the same file, with no notes and no losses."""
        account = Account(self.name)
        account.unit = self.unit
        account.delimiter = self.delimiter
        return account

    def place(self, number: int) -> str:
        """Name the row with this number for a message, as in `votes.csv, row 7`."""
        return f"{self.name}, {self.unit} {number}"

    def lines(self, kept: Any = ()) -> list[str]:
        """Write the account for the user: the sum of the rows, each reason for a loss, the notes.

        A row with several judgements is lost with the last of them, and under that one's reason.

        Args:
            kept: The numbers in the file of the rows that were kept. They may repeat.
        """
        counted_rows = pd.unique(np.array(kept, int))
        kept_count = len(counted_rows)
        lost_count = self.skipped.total()
        dropped_lines: list[str] = []
        for reason, row_numbers in reversed(self.dropped):
            lost_rows = pd.unique(row_numbers[~np.isin(row_numbers, counted_rows)])
            counted_rows = np.concatenate([counted_rows, lost_rows])
            lost_count += len(lost_rows)
            line = f"{reason}, left out: {len(row_numbers):,}"
            if len(lost_rows) != len(row_numbers):
                line += f" (whole rows: {len(lost_rows):,})"
            dropped_lines.insert(0, line)
        skipped_lines = [
            f"{reason}, left out: {count:,}" for reason, count in self.skipped.items() if count
        ]
        total = f"{kept_count + lost_count:,} rows: {kept_count:,} kept, {lost_count:,} left out"
        return [total, *skipped_lines, *dropped_lines, *dict.fromkeys(self.notes)]


@dataclasses.dataclass(frozen=True)
class Table:
    """Named columns of one length. Rows leave only through `without`, which counts them.

    Attributes:
        cells: Each column by its name, as an array of shape `[rows]`.
        numbers: Each row's number in its file.
        origins: The `Account` of each row's file.
        account: The account of the first file.
    """

    cells: Mapping[str, np.ndarray]
    numbers: np.ndarray
    origins: np.ndarray
    account: Account

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.numbers)

    def __getitem__(self, column: str) -> np.ndarray:
        """Return the column with exactly this name, or empty strings if the table lacks it."""
        if column in self.cells:
            return self.cells[column]
        return np.full(len(self), "", object)

    def place(self, rows: Any) -> str:
        """Name a row's file and its number there, for a message.

        Args:
            rows: The row's index, or a mask of shape `[rows]`, whose first true row is meant.
        """
        is_mask = np.ndim(rows) > 0
        row = rows.argmax() if is_mask else rows
        return self.origins[row].place(self.numbers[row])

    def matching(self, wanted: Collection[str], among: Iterable[str] | None = None) -> list[str]:
        """Return the columns with one of these names, in any case, with or without a tool's prefix.

        Args:
            wanted: The names, as `column_key` spells them.
            among: The columns to look at. By default, all.
        """
        candidates = self.cells if among is None else among
        keys = {column: column_key(column) for column in candidates}
        return [
            column for column, key in keys.items() if key in wanted or plain_name(key) in wanted
        ]

    def has(self, *columns: str) -> bool:
        """Tell whether each of these names, or patterns such as `type.*`, matches a column."""
        return all(
            self.matching([column_key(name)]) or self._matching_pattern(name) for name in columns
        )

    def _matching_pattern(self, pattern: str) -> list[str]:
        """Return the columns that fit a pattern with a `*`. A column's own name is no pattern."""
        if "*" not in pattern or pattern in self.cells:
            return []
        key_pattern = column_key(pattern)
        return [name for name in self.cells if fnmatch.fnmatchcase(column_key(name), key_pattern)]

    def starting(self, prefix: str) -> list[str]:
        """Return the columns whose names start, in any case, with this lower-case prefix."""
        return [column for column in self.cells if column.casefold().startswith(prefix)]

    def column(self, name: str, flag: str = "") -> str:
        """Return the exact name of the one column that a name stands for.

        Args:
            name: The name, in any case, with or without a tool's prefix.
            flag: The flag that gave the name, for the error message.

        Raises:
            WelError: If no column has the name, or several have.
        """
        matches = [name] if name in self.cells else self.matching([column_key(name)])
        if not matches:
            plain_names = [plain_name(column) for column in self.cells]
            hint = closest(name, plain_names, f"{flag} ") or f" Name one with {flag}."
            raise WelError(
                f'{self.account.name} has no column "{name}". Its columns are'
                f" {listing(self.cells, 40)}.{hint}"
            )
        # A header that a file has twice is read as `label` and `label (2)`.
        if len(matches) > 1 or f"{matches[0]} (2)" in self.cells:
            raise WelError(f'{self.account.name} has two columns named "{name}". Rename one.')
        return matches[0]

    def columns(self, pattern: str, flag: str = "") -> list[str]:
        """Return all the columns that fit a pattern, or else the one that a name stands for.

        Args:
            pattern: A pattern such as `type.*`, or a name.
            flag: The flag that gave it, for the error message if nothing fits.
        """
        return self._matching_pattern(pattern) or [self.column(pattern, flag)]

    def is_one_of(self, column: str, *words: str) -> np.ndarray:
        """Return a mask of the rows whose cell in a column is one of these words.

        Args:
            column: The column's name, in any case. One that the table lacks counts as blank.
            *words: The words, as `folded` spells them.
        """
        exact_name = self.column(column) if self.has(column) else column
        return recode(self[exact_name], lambda cell: folded(cell) in words, bool)

    def assign(self, cells: Mapping[str, Any]) -> "Table":
        """Return the table with these columns added or replaced. Each is an array or a list."""
        columns = dict(self.cells)
        for name, values in cells.items():
            columns[name] = values if isinstance(values, np.ndarray) else np.array(values, object)
        return dataclasses.replace(self, cells=columns)

    def only(self, columns: Iterable[str]) -> "Table":
        """Return the table with only these columns, in this order. Any that it lacks are blank."""
        return dataclasses.replace(self, cells={name: self[name] for name in columns})

    def take(self, rows: Any) -> "Table":
        """Return the rows that a mask or an array of indices selects, without counting any loss."""
        cells = {name: column[rows] for name, column in self.cells.items()}
        return Table(cells, self.numbers[rows], self.origins[rows], self.account)

    def unaccounted(self) -> "Table":
        """Return the table with new accounts, so that rows it drops are not lost to their files."""
        origins = recode(self.origins, Account.blank)
        return dataclasses.replace(self, origins=origins, account=self.account.blank())

    def without(self, dropped: np.ndarray, reason: str) -> "Table":
        """Return the table without some rows, and record their loss in their files' accounts.

        Args:
            dropped: A mask of shape `[rows]`, true for the rows to drop.
            reason: What the account calls these rows, such as `a total row`.
        """
        if not dropped.any():
            return self
        for account in set(self.origins[dropped]):
            dropped_from_file = dropped & (self.origins == account)
            account.dropped.append((reason, self.numbers[dropped_from_file]))
        return self.take(~dropped)


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack the rows of several tables. A column is blank in the rows of a table that lacks it."""
    if len(tables) == 1:
        return tables[0]
    column_names = dict.fromkeys(name for table in tables for name in table.cells)
    cells = {name: np.concatenate([table[name] for table in tables]) for name in column_names}
    numbers = np.concatenate([table.numbers for table in tables])
    origins = np.concatenate([table.origins for table in tables])
    return Table(cells, numbers, origins, tables[0].account)

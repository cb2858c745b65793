"""One kind of table, written for the terminal, Markdown, CSV or LaTeX."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from wel_jax.files import staged
from wel_jax.report import escape

TITLES = {
    "f1": "F1",
    "macro_f1": "macro F1",
    "ce": "CE",
    "md": "MD",
    "wasserstein": "Wasserstein",
    "balanced_accuracy": "bal. acc.",
}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""


class Spread(NamedTuple):
    """A figure over several seeds."""

    mean: float
    deviation: float


def from_columns(columns: Mapping[str, Any], order: Iterable[int]) -> Table:
    """From lists or arrays of one length, with the rows in this order."""
    rows = list(zip(*(c.tolist() if hasattr(c, "tolist") else c for c in columns.values())))
    return Table(list(columns), [rows[i] for i in order])


def cell(value: Any) -> str:
    if isinstance(value, Spread):
        return cell(value.mean) and f"{cell(value.mean)} ± {cell(value.deviation)}"
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _cells(table: Table) -> list[list[str]]:
    return [[cell(value) for value in row] for row in (table.header, *table.rows)]


def as_text(table: Table) -> str:
    rows = [[escape.terminal(text) for text in row] for row in _cells(table)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    words = [
        all(isinstance(row[i], str) for row in table.rows) and not rows[-1][i][:1].isdigit()
        for i in range(len(widths))
    ]

    def line(row: list[str]) -> str:
        padded = (x.ljust(w) if left else x.rjust(w) for x, w, left in zip(row, widths, words))
        return "  ".join(padded).rstrip()

    lines = [escape.terminal(table.title), *map(line, rows), escape.terminal(table.note)]
    return "\n".join(filter(None, lines)) + "\n"


def as_markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(map(escape.markdown, row)) + " |" for row in _cells(table))
    body = "\n".join([header, "|---" * len(table.header) + "|", *rows])
    title = table.title and f"## {escape.markdown(table.title)}"
    return "\n\n".join(filter(None, [title, body, escape.markdown(table.note)])) + "\n"


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(map(escape.latex, row)) + r" \\" for row in _cells(table))
    lines = [
        r"\begin{table}",
        r"\centering",
        r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        r"\caption{" + escape.latex(f"{table.title}. {table.note}".strip()) + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """CSV in which no cell is a formula, and a missing number is empty."""

    def safe(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.8g}"
        if not isinstance(value, str):
            return value
        # The writer quotes only its own line ending, and a bare return would start a new row.
        value = escape.spreadsheet(value).replace("\r\n", "\n").replace("\r", "\n")
        return value if value.isprintable() else "\n".join(map(escape.terminal, value.split("\n")))

    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerows([safe(value) for value in row] for row in rows)


def as_csv(table: Table) -> str:
    """A `Spread` takes two columns, so that both stay numbers."""
    double = [any(isinstance(value, Spread) for value in column) for column in zip(*table.rows)]
    header = [(name, f"{name} sd") if two else (name,) for name, two in zip(table.header, double)]
    rows = [[value if two else (value,) for value, two in zip(row, double)] for row in table.rows]
    write_rows(text := io.StringIO(), [list(chain(*row)) for row in (header, *rows)])
    return text.getvalue()


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with staged(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [header])
        write_rows(file, rows)


def scores_table(results: dict[str, dict[str, dict[str, float]]]) -> Table:
    """From `results[method][split][metric]`."""
    splits = next(iter(results.values()))
    metrics = list(next(iter(splits.values())))
    rows = [
        [split, method, *results[method][split].values()] for split in splits for method in results
    ]
    return Table(["split", "method", *(TITLES.get(name, name) for name in metrics)], rows)


def weights_table(members: Sequence[str], weights: Iterable[float]) -> Table:
    rows = [[name, float(w), "" if w else "pruned"] for name, w in zip(members, weights)]
    return Table(["member", "weight", ""], rows)


def classes_table(classes: Mapping[str, Mapping[str, Any]], title: str = "") -> Table:
    """From `decisions.per_class`."""
    rows = [[name, *scores.values()] for name, scores in classes.items()]
    return Table(["class", "items", "precision", "recall", "PR-AUC"], rows, title)


def referral_table(points: Sequence[Mapping[str, float]], title: str = "") -> Table:
    """From `decisions.referrals`."""
    rows = [[f"{p['share']:.0%}", p["above"], f"{p['error']:.1%}", p["md"]] for p in points]
    return Table(["sent to people", "disagreement above", "wrong labels", "MD"], rows, title)

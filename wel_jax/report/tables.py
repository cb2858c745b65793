"""One kind of table, written for the terminal, Markdown, CSV or LaTeX."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TextIO

import numpy as np
from tabulate import tabulate

from wel_jax import spreadsheet
from wel_jax.report import escape
from wel_jax.runtime.files import staged_text
from wel_jax.runtime.workdir import Workdir

TITLES = {"f1": "F1", "macro_f1": "macro F1", "ce": "CE", "md": "MD", "wasserstein": "Wasserstein"}
TITLES |= {"balanced_accuracy": "bal. acc.", "pr_auc": "PR-AUC", "prior_ce": "prior's CE"}
_OWN = "annotator_error"
_KNOWING = {"wel": "This model", "blind": "The same, blind to the annotator"}
_KNOWING["usual"] = "Each annotator's usual label"


class Table(NamedTuple):
    """Rows of plain values under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""


class Spread(NamedTuple):
    """A figure over several seeds."""

    mean: float
    deviation: float


class Chance(float):
    """A p-value, which is not shown as 0."""


def spread(values: Sequence[float]) -> float | Spread:
    """The figure of one seed, or the mean and the standard deviation of several."""
    if len(values) == 1:
        return float(values[0])
    return Spread(float(np.mean(values)), float(np.std(values, ddof=1)))


def from_columns(columns: Mapping[str, Any], order: Iterable[int]) -> Table:
    """A table of lists or arrays of one length, with the rows in this order."""
    rows = list(zip(*(c.tolist() if hasattr(c, "tolist") else c for c in columns.values())))
    return Table(list(columns), [rows[i] for i in order])


def cell(value: Any, places: int = 4) -> str:
    """A value as it is shown: a number rounded, and a missing one empty."""
    if isinstance(value, Spread):
        return cell(value.mean) and f"{cell(value.mean, places)} ± {cell(value.deviation, places)}"
    if isinstance(value, Chance) and value < 10**-places:
        return f"<{10**-places:.{places}f}"
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.{places}f}" if isinstance(value, float) else str(value)


def _tabulated(table: Table, style: Any, escaped: Callable[[str], str], places: int = 4) -> str:
    """Words go to the left, and figures to the right."""
    header, *rows = ([escaped(cell(x, places)) for x in row] for row in (table.header, *table.rows))
    words = (all(isinstance(x, str) for x in column) for column in zip(*table.rows))
    sides = ["left" if w and not x[:1].isdigit() else "right" for w, x in zip(words, *rows[-1:])]
    return tabulate(rows, header, style, colalign=sides, disable_numparse=True)


def as_text(table: Table) -> str:
    """The table for a terminal."""
    title, note = map(escape.terminal, (table.title, table.note))
    body = _tabulated(table, "plain", escape.terminal)
    return "".join(f"{x}\n" for x in (title, body, note) if x)


def as_markdown(table: Table) -> str:
    """The table in Markdown, under its title."""
    title = table.title and f"## {escape.markdown(table.title)}"
    body = _tabulated(table, "pipe", escape.markdown)
    return "\n\n".join(filter(None, [title, body, escape.markdown(table.note)])) + "\n"


def as_latex(table: Table, label: str = "") -> str:
    """The table as a LaTeX float, which needs the package booktabs."""
    words = " ".join(filter(None, [table.title and f"{table.title}.", table.note]))
    first, _, *lines, _, last = _tabulated(table, "latex_raw", escape.latex, 3).split("\n")
    body = [first, r"\toprule", lines[0], r"\midrule", *lines[2:], r"\bottomrule", last]
    wide = len(as_text(table._replace(title="", note="")).partition("\n")[0]) > 80
    size = r"\scriptsize\setlength{\tabcolsep}{4pt}" if wide else r"\small"
    caption = rf"\caption{{{escape.latex(words)}}}" + rf"\label{{tab:{label}}}" * bool(label)
    return "\n".join([r"\begin{table}", rf"\centering{size}", *body, caption, r"\end{table}", ""])


def files_for(tables: Mapping[str, Table], document: str) -> dict[str, str]:
    """Each table as Markdown, CSV and LaTeX by file name, and a LaTeX `document` with them all."""
    files, floats = dict[str, str](), []
    for name, table in tables.items():
        floats.append(as_latex(table, name.rpartition("/")[2]))
        files |= {f"{name}.md": as_markdown(table), f"{name}.csv": as_csv(table)}
        files[f"{name}.tex"] = floats[-1]
    start = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}"]
    start += [r"\usepackage{booktabs}", r"\begin{document}", ""]
    return files | {document: "\n".join([*start, *floats, r"\end{document}", ""])}


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """Write CSV in which no cell is a formula, and a missing number is empty."""

    def safe(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.8g}"
        if not isinstance(value, str):
            return value
        # The writer quotes only its own line ending, and a bare return would start a new row.
        return spreadsheet.protect(value.replace("\r\n", "\n").replace("\r", "\n"))

    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerows([safe(value) for value in row] for row in rows)


def as_csv(table: Table) -> str:
    """The table as CSV. A `Spread` takes two columns, so that both stay numbers."""
    double = [any(isinstance(value, Spread) for value in column) for column in zip(*table.rows)]
    header = [(name, f"{name} sd") if two else (name,) for name, two in zip(table.header, double)]

    def columns(value: Any, two: bool) -> tuple[Any, ...]:
        return value if isinstance(value, Spread) else (value, None)[: 1 + two]

    rows = [[*map(columns, row, double)] for row in table.rows]
    write_rows(text := io.StringIO(), [list(chain(*row)) for row in (header, *rows)])
    return text.getvalue()


def save_csv(workdir: Workdir, name: str, header: Sequence[str], rows: Iterable[Any]) -> None:
    """Write and record a CSV file, a row at a time."""
    with workdir.writing(name) as path, staged_text(path) as file:
        write_rows(file, chain([header], rows))


def scores_table(results: dict[str, dict[str, dict[str, float]]]) -> Table:
    """A row per split and method, from `results[method][split][metric]`."""
    splits = next(iter(results.values()))
    metrics = [name for name in next(iter(splits.values())) if name != _OWN]
    methods = [name for name in results if name not in ("blind", "usual")]
    rows = [[s, name, *map(results[name][s].get, metrics)] for s in splits for name in methods]
    return Table(["split", "method", *(TITLES.get(name, name) for name in metrics)], rows)


def people_table(
    results: Mapping[str, Any], split: str, intervals: Mapping[str, Any] | None = None
) -> Table | None:
    """The error on each annotator's own label, or None where they are not named."""
    if _OWN not in results["wel"][split]:
        return None
    rows = [
        [title, results[name][split][_OWN], *(intervals[name][split][_OWN] if intervals else ())]
        for name, title in _KNOWING.items()
        if name in results
    ]
    header = ["", "annotator error", *["95% from", "to"] * bool(intervals)]
    return Table(header, rows, f"Each annotator's own label, on {split}")


def weights_table(members: Sequence[str], weights: Iterable[float]) -> Table:
    """A row per member."""
    rows = [[name, float(w), "" if w else "pruned"] for name, w in zip(members, weights)]
    return Table(["member", "weight", ""], rows)


def classes_table(
    classes: Mapping[str, Mapping[str, Any]], title: str = "", thresholds: Any = None
) -> Table:
    """A row per class, from `decisions.per_class`, with any `thresholds` by class."""
    if thresholds:
        classes = {name: {**x, "threshold": thresholds.get(name)} for name, x in classes.items()}
    rows = [[name, *scores.values()] for name, scores in classes.items()]
    header = [TITLES.get(key, key) for key in next(iter(classes.values()))]
    return Table(["class", *header], rows, title)


def referral_table(points: Sequence[Mapping[str, float]], title: str = "") -> Table:
    """A row per share of the items that is sent to people, from `decisions.referrals`."""
    rows = [[f"{p['share']:.0%}", p["above"], f"{p['error']:.1%}", p["md"]] for p in points]
    return Table(["sent to people", "disagreement above", "wrong labels", "MD"], rows, title)


def threshold_table(choices: Mapping[str, Sequence[Mapping[str, Any]]]) -> Table | None:
    """A row per threshold for the first label, from `thresholds.choices`."""
    if not choices:
        return None
    label, points = next(iter(choices.items()))
    rows = [[f"{p['at']:g}", p["precision"], p["recall"], f"{p['flagged']:.1%}"] for p in points]
    header = ["threshold.at", "precision", "recall", "flagged"]
    return Table(header, rows, f'Thresholds that would catch "{label}", on dev')


def caught_table(caught: Mapping[str, Mapping[str, Any]], title: str = "") -> Table | None:
    """A row per threshold in use, from `thresholds.caught`."""
    rows = [[label, *found.values()] for label, found in caught.items()]
    return (
        Table(["caught", "from", "precision", "recall", "flagged"], rows, title) if rows else None
    )


def intervals_table(
    scores: Mapping[str, Mapping[str, float]], ends: Mapping[str, Any], first: str, sign: str = ""
) -> Table:
    """A row for each entry of `scores[name][metric]`, with the intervals from the same keys."""

    def shown(name: str, metric: str) -> str:
        low, high = ends[name][metric]
        return f"{scores[name][metric]:{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"

    metrics = [name for name in next(iter(scores.values())) if name != _OWN]
    rows = [[name, *(shown(name, metric) for metric in metrics)] for name in scores]
    return Table([first, *(TITLES.get(name, name) for name in metrics)], rows)

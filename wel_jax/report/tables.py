"""One kind of table, written for the terminal, Markdown, CSV or LaTeX."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TextIO, TypeAlias

import numpy as np
from tabulate import tabulate

from wel_jax import spreadsheet
from wel_jax.report import escape
from wel_jax.runtime.files import staged_text
from wel_jax.storage.workdir import Workdir

TITLES = {
    "f1": "F1",
    "macro_f1": "macro F1",
    "ce": "CE",
    "md": "MD",
    "wasserstein": "Wasserstein",
    "soft_f1": "soft F1",
    "entropy_correlation": "entropy corr.",
    "annotator_error": "annotator error",
    "annotator_error_seen": "error on seen",
    "annotator_error_unseen": "error on unseen",
    "annotator_f1": "annotator F1",
    "balanced_accuracy": "bal. acc.",
    "pr_auc": "PR-AUC",
    "prior_ce": "prior's CE",
}
"""What tables call the metrics."""
_ANNOTATOR_ERROR = "annotator_error"
_METHODS_FOR_PEOPLE = {
    "wel": "This model",
    "blind": "The same, blind to the annotator",
    "usual": "Each annotator's usual label",
}
_WIDEST_AT_USUAL_SIZE = 80
"""A table with more characters in a row is set smaller in LaTeX."""
_WIDEST_AT_SMALL_SIZE = 125


Columns: TypeAlias = dict[str, Sequence[object] | np.ndarray]
"""Columns of one length, by their names."""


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


class Estimate(NamedTuple):
    """A figure with its interval."""

    mean: float
    low: float
    high: float


class PValue(float):
    """A p-value, which is never shown as 0."""


def title_of(metric: str) -> str:
    """Return what a table calls a metric. A user's own keeps its name."""
    return TITLES.get(metric, metric)


def spread(values: Sequence[float]) -> float | Spread:
    """Return the figure of one seed, or the mean and the standard deviation of several."""
    if len(values) == 1:
        return float(values[0])
    return Spread(float(np.mean(values)), float(np.std(values, ddof=1)))


def from_columns(columns: Mapping[str, Any], order: Iterable[int]) -> Table:
    """Return a table of lists or arrays of one length, with the rows at the indices in `order`."""
    lists = [cells.tolist() if hasattr(cells, "tolist") else cells for cells in columns.values()]
    rows = list(zip(*lists))
    return Table(list(columns), [rows[index] for index in order])


def cell(value: Any, places: int = 4) -> str:
    """Format a value for a table: a float with `places` decimals, and None or NaN as "".

    >>> cell(0.5), cell(Spread(0.5, 0.25), 2), cell(PValue(0), 3), cell(None)
    ('0.5000', '0.50 ± 0.25', '<0.001', '')
    """
    if isinstance(value, Spread):
        if math.isnan(value.mean):
            return ""
        return f"{cell(value.mean, places)} ± {cell(value.deviation, places)}"
    if isinstance(value, Estimate):
        return with_interval(value.mean, (value.low, value.high))
    smallest_shown = 10**-places
    if isinstance(value, PValue) and value < smallest_shown:
        return f"<{smallest_shown:.{places}f}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{places}f}"
    return "" if value is None else str(value)


def _lay_out(table: Table, style: Any, escaped: Callable[[str], str], places: int = 4) -> str:
    """Return a table's header and rows in one of tabulate's styles, with every cell escaped."""
    header = [escaped(cell(name)) for name in table.header]
    rows = [[escaped(cell(value, places)) for value in row] for row in table.rows]
    alignments = [_alignment(column) for column in zip(*table.rows)]
    return tabulate(rows, header, style, colalign=alignments, disable_numparse=True)


def _alignment(column: Sequence[Any]) -> str:
    """Return `left` for a column of words, and `right` for one of figures, even as strings."""
    are_strings = all(isinstance(value, str) for value in column)
    return "left" if are_strings and not column[-1][:1].isdigit() else "right"


def as_text(table: Table) -> str:
    """Return the table for a terminal, between its title and its note."""
    body = _lay_out(table, "plain", escape.terminal)
    blocks = [escape.terminal(table.title), body, escape.terminal(table.note)]
    return "".join(f"{block}\n" for block in blocks if block)


def as_markdown(table: Table) -> str:
    """Return the table in Markdown, between its title and its note."""
    heading = f"## {escape.markdown(table.title)}" if table.title else ""
    blocks = [heading, _lay_out(table, "pipe", escape.markdown), escape.markdown(table.note)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def as_latex(table: Table, label: str = "", fit: bool = False) -> str:
    """Return the table as a LaTeX float, labelled `tab:LABEL`. It needs the package booktabs.

    With `fit`, a very wide one is scaled to the page, which needs graphicx too.
    """
    # tabulate's own booktabs style would escape the cells again, so we replace the plain rules.
    plain_lines = _lay_out(table, "latex_raw", escape.latex, places=3).split("\n")
    begin, _, header, _, *rows, _, end = plain_lines
    tabular = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", end]

    header_as_text, _, _ = _lay_out(table, "plain", escape.terminal).partition("\n")
    is_wide = len(header_as_text) > _WIDEST_AT_USUAL_SIZE
    size = r"\scriptsize\setlength{\tabcolsep}{4pt}" if is_wide else r"\small"
    if fit and len(header_as_text) > _WIDEST_AT_SMALL_SIZE:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular, "}"]

    words = f"{table.title}. {table.note}".strip() if table.title else table.note
    caption = rf"\caption{{{escape.latex(words)}}}"
    if label:
        caption += rf"\label{{tab:{label}}}"
    lines = [r"\begin{table}", rf"\centering{size}", *tabular, caption, r"\end{table}"]
    return "\n".join(lines) + "\n"


def files_for(tables: Mapping[str, Table], document: str, fit: bool = False) -> dict[str, str]:
    """Return the content of each table's Markdown, CSV and LaTeX file, by the file's name.

    Args:
        tables: The tables, by their files' names without a suffix.
        document: The name for one more file, a whole LaTeX document with all of the tables.
        fit: As for `as_latex`.
    """
    files = {}
    for name, table in tables.items():
        files[f"{name}.md"] = as_markdown(table)
        files[f"{name}.csv"] = as_csv(table)
        files[f"{name}.tex"] = as_latex(table, name.rpartition("/")[2], fit)
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}" if fit else r"\usepackage{booktabs}",
        r"\begin{document}",
        "",
        *(files[f"{name}.tex"] for name in tables),
        r"\end{document}",
    ]
    files[document] = "\n".join(lines) + "\n"
    return files


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """Write rows as CSV in which no cell is a formula, and a missing number is empty."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        writer.writerow([_csv_cell(value) for value in row])


def _csv_cell(value: Any) -> Any:
    """Return a value as it goes into a CSV file."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if not isinstance(value, str):
        return value
    # The writer quotes only its own line ending, and a bare return would start a new row.
    return spreadsheet.protect(value.replace("\r\n", "\n").replace("\r", "\n"))


def as_csv(table: Table) -> str:
    """Return the table as CSV. A `Spread` or an `Estimate` takes a column for each number."""
    columns = []
    for index, name in enumerate(table.header):
        values = [row[index] for row in table.rows]
        means = [value.mean if isinstance(value, Spread | Estimate) else value for value in values]
        columns.append([name, *means])
        for field, suffix in {"deviation": "sd", "low": "low", "high": "high"}.items():
            further = [getattr(value, field, None) for value in values]
            if any(number is not None for number in further):
                columns.append([f"{name} {suffix}", *further])
    text = io.StringIO()
    write_rows(text, zip(*columns))
    return text.getvalue()


def save_csv(workdir: Workdir, name: str, header: Sequence[str], rows: Iterable[Any]) -> None:
    """Write a CSV file of this name in a folder, a row at a time."""
    with workdir.writing(name) as path, staged_text(path) as file:
        write_rows(file, [header])
        write_rows(file, rows)


def scores_table(results: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Table:
    """Return a row per split and method, from `results[method][split][metric]`.

    The error on each annotator's own label is left to `people_table`, as are the methods `blind`
    and `usual`, which are there only for that.
    """
    first_by_split = next(iter(results.values()))
    first_scores = next(iter(first_by_split.values()))
    metrics = [name for name in first_scores if not name.startswith(_ANNOTATOR_ERROR)]
    methods = [name for name in results if name not in ("blind", "usual")]
    rows = []
    for split in first_by_split:
        for method in methods:
            scores = results[method][split]
            rows.append([split, method, *(scores.get(metric) for metric in metrics)])
    return Table(["split", "method", *(title_of(metric) for metric in metrics)], rows)


def people_table(
    results: Mapping[str, Mapping[str, Mapping[str, float]]],
    split: str,
    intervals: Mapping[str, Mapping[str, Mapping[str, Sequence[float]]]],
) -> Table | None:
    """Return the error on each annotator's own label, or None where they are not named.

    Args:
        results: Scores by method, split and metric.
        split: The split to show.
        intervals: The scores' intervals, by the same keys.
    """
    scores = results["wel"][split]
    if _ANNOTATOR_ERROR not in scores:
        return None
    apart = [name for name in scores if name.startswith(f"{_ANNOTATOR_ERROR}_")]
    rows = []
    for method, title in _METHODS_FOR_PEOPLE.items():
        if method in results:
            scores, ends = results[method][split], intervals[method][split]
            cells = [with_interval(scores[name], ends[name]) for name in apart]
            rows.append([title, scores[_ANNOTATOR_ERROR], *ends[_ANNOTATOR_ERROR], *cells])
    header = ["", title_of(_ANNOTATOR_ERROR), "95% from", "to", *map(title_of, apart)]
    note = "Unseen annotators have no judgement in train." if apart else ""
    return Table(header, rows, f"Each annotator's own label, on {split}", note)


def weights_table(members: Sequence[str], weights: Iterable[float]) -> Table:
    """Return a row per member, with its weight and whether it was pruned."""
    rows = [
        [member, float(weight), "" if weight else "pruned"]
        for member, weight in zip(members, weights)
    ]
    return Table(["member", "weight", ""], rows)


def classes_table(
    classes: Mapping[str, Mapping[str, object]],
    title: str = "",
    thresholds: Mapping[str, float] | None = None,
) -> Table:
    """Return a row per class, from `decisions.per_class`, with any `thresholds` by class."""
    metrics = next(iter(classes.values()))
    header = ["class", *(title_of(metric) for metric in metrics)]
    rows = [[name, *scores.values()] for name, scores in classes.items()]
    if thresholds:
        header.append("threshold")
        for name, row in zip(classes, rows):
            row.append(thresholds.get(name))
    return Table(header, rows, title)


def referral_table(referrals: Sequence[Mapping[str, Any]], title: str = "") -> Table:
    """Return a row for each share of the most contested items that could be sent to people.

    It shows the model's errors on the rest. `referrals` is the result of `decisions.referrals`.
    """
    rows = [
        [f"{referral['share']:.0%}", referral["above"], f"{referral['error']:.1%}", referral["md"]]
        for referral in referrals
    ]
    return Table(["sent to people", "disagreement above", "wrong labels", "MD"], rows, title)


def threshold_table(choices: Mapping[str, Sequence[Mapping[str, Any]]]) -> Table | None:
    """Return a row for each threshold on offer for the first label, or None if there is no label.

    `choices` has the result of `thresholds.choices` for each label.
    """
    if not choices:
        return None
    label = next(iter(choices))
    rows = [
        [f"{choice['at']:g}", choice["precision"], choice["recall"], f"{choice['flagged']:.1%}"]
        for choice in choices[label]
    ]
    header = ["threshold.at", "precision", "recall", "flagged"]
    return Table(header, rows, f'Thresholds that would catch "{label}", on dev')


def caught_table(caught: Mapping[str, Mapping[str, object]], title: str = "") -> Table | None:
    """Return a row per threshold in use, from `thresholds.caught`, or None if there is none."""
    if not caught:
        return None
    rows = [[label, *figures.values()] for label, figures in caught.items()]
    return Table(["caught", "from", "precision", "recall", "flagged"], rows, title)


def with_interval(score: float, ends: Sequence[float]) -> str:
    """Return a score and the two ends of its interval as one cell."""
    low, high = ends
    return f"{score:.3f} [{low:.3f}, {high:.3f}]"


def intervals_table(
    scores: Mapping[str, Mapping[str, float]],
    intervals: Mapping[str, Mapping[str, Sequence[float]]],
    first_column: str,
) -> Table:
    """Return a row per method, in which each score stands before its interval.

    Args:
        scores: By method and metric.
        intervals: The scores' intervals, by the same keys.
        first_column: What the header calls the methods.
    """
    first_scores = next(iter(scores.values()))
    metrics = [name for name in first_scores if not name.startswith(_ANNOTATOR_ERROR)]
    rows = []
    for method in scores:
        row = [method]
        for metric in metrics:
            ends = intervals[method].get(metric)
            row.append(with_interval(scores[method][metric], ends) if ends else "")
        rows.append(row)
    return Table([first_column, *(title_of(metric) for metric in metrics)], rows)

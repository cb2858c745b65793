"""Estimated shares as a table and as a plot."""

import math
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from wel_jax.data.groupings import shown
from wel_jax.report import escape
from wel_jax.report.tables import Table

_WHOLE = "(whole pool)"
_MOST_PANELS = 12
_PANELS_PER_ROW = 3
_MOST_NAMES_ON_AN_AXIS = 24
_LONGEST_NAME = 24


def records(estimates: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return the estimates' rows with plain values, and None where there is no figure."""
    return estimates.astype(object).where(estimates.notna(), None).to_dict("records")


def estimates_table(estimates: pd.DataFrame, by: str) -> Table:
    """Return the table for a terminal. `by` is the column of the groups, or ""."""
    rows = []
    for row in records(estimates):
        figures = [
            "" if row[key] is None else f"{row[key]:.1%}" for key in ("share", "low", "high")
        ]
        counts = [f"{row[key]:,}" for key in ("items", "labelled", "labels_to_halve")]
        group = [group_name(row["group"])] if by else []
        rows.append([*group, row["class"], *figures, *counts])
    header = ["class", "share", "95% from", "to", "items", "labelled", "more to halve it"]
    return Table([by, *header] if by else header, rows)


def group_name(group: str | None) -> str:
    """Return what a table or a plot calls a group."""
    return _WHOLE if group is None else shown(group)


def save_plot(path: Path, estimates: pd.DataFrame, by: str, share: str) -> None:
    """Plot each share with its interval, as a `.png` or an `.svg` file.

    With groups, each of the commonest classes has a panel. Without, all classes share one.
    """
    import matplotlib

    from wel_jax.report import figures

    panels = {"": estimates.assign(name=estimates["class"])}
    if by:
        named = estimates.assign(name=[group_name(group) for group in estimates["group"]])
        commonest = named.groupby("class", sort=False)["share"].mean().nlargest(_MOST_PANELS)
        by_class = named[named["class"].isin(commonest.index)].groupby("class", sort=False)
        panels = {str(name): rows for name, rows in by_class}

    # Names are users' text: never formulas, and in an SVG left for the browser's fonts to draw.
    settings: Any = {"text.parse_math": False, "svg.fonttype": "none"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        columns = min(len(panels), _PANELS_PER_ROW)
        figure, all_axes = figures.new_figure(columns, rows=math.ceil(len(panels) / columns))
        for axes, (title, rows) in zip(all_axes, panels.items()):
            _plot_panel(axes, rows, starts_with_whole=bool(by))
            axes.set(title=_short(title), xlabel=_short(by))
            axes.set_ylabel("share of votes" if share == "votes" else "share of items")
        for axes in all_axes[len(panels) :]:
            axes.remove()
        figure.suptitle("Estimated shares, with 95% intervals")
        figure.savefig(path, dpi=130)


def _plot_panel(axes: Any, rows: pd.DataFrame, starts_with_whole: bool) -> None:
    """Draw a dot and a bar for each row, above its `name`."""
    from matplotlib.ticker import PercentFormatter

    from wel_jax.report.figures import BLUE, GREY

    places = range(len(rows))
    colours = [GREY if starts_with_whole and place == 0 else BLUE for place in places]
    axes.vlines(places, rows["low"], rows["high"], colors=colours, linewidth=2)
    axes.scatter(places, rows["share"], c=colours, zorder=3, clip_on=False)
    stride = math.ceil(len(rows) / _MOST_NAMES_ON_AN_AXIS)
    names = [_short(name) for name in rows["name"]]
    axes.set_xticks(places[::stride], names[::stride], rotation=30, ha="right")
    axes.set_xlim(-0.5, len(rows) - 0.5)
    axes.set_ylim(0, min(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))


def _short(name: str) -> str:
    """Return a name as one short line."""
    line = escape.terminal(name)
    return line if len(line) <= _LONGEST_NAME else line[: _LONGEST_NAME - 1] + "…"

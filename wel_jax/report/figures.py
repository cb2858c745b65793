"""Plots of a run. No user's text is drawn in them, so it cannot be run or garbled there."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wel_jax.annotators.agreement import disagreement

if TYPE_CHECKING:
    import pandas as pd

BLUE = "#2563a8"
ORANGE = "#d9730d"
GREY = "#8a8f98"

_CALIBRATION_BINS = 10
_DISAGREEMENT_BINS = 8

# Longer series are thinned to about this many.
_ITEMS_SHOWN = 500
_STEPS_SHOWN = 300
_SETTINGS_SHOWN = 2000
_MEMBER_TICKS_SHOWN = 12

_MOST_OPAQUE_CURVES = 3


class _CurveStyle(NamedTuple):
    """How one training curve is drawn, and what the legend calls it."""

    colour: str
    alpha: float
    label: str


def embedded(figure: Figure) -> str:
    """Return a figure as the data URL of an SVG, which in an <img> can neither run nor fetch.

    Args:
        figure: The figure to put into a page.
    """
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def calibration(probs: np.ndarray, soft: np.ndarray) -> Figure:
    """Plot the share of people who chose a class against the share that was predicted.

    Args:
        probs: [items, classes] predicted shares.
        soft: [items, classes] actual shares.
    """
    figure, (axes,) = _page_figure(columns=1)
    predicted = probs.ravel()
    bins = np.minimum(predicted * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    _plot_bin_means(axes, predicted, soft.ravel(), bins, highest=1)
    axes.set(xlabel="predicted share of people", ylabel="actual share of people")
    return figure


def contested(probs: np.ndarray, votes: np.ndarray) -> Figure:
    """Plot how much people disagreed on each item against how much they were predicted to.

    Args:
        probs: [items, classes] predicted shares.
        votes: [items, classes] counts of votes.
    """
    figure, (axes,) = _page_figure(columns=1)
    predicted = disagreement(probs[:, None])
    # Among a few votes, drawing one person twice would understate how often two differ. So n
    # people's disagreement is scaled by n / (n - 1), with a divisor that a lone vote leaves alone.
    people = votes.sum(axis=1)
    other_people = np.maximum(people - 1, np.minimum(people, 1))
    actual = disagreement(votes[:, None]) * people / other_people

    shown = _thinned(len(probs), _ITEMS_SHOWN)
    axes.scatter(
        predicted[shown], actual[shown], s=9, c=GREY, alpha=0.35, linewidths=0, label="item"
    )
    ranks = predicted.argsort().argsort()
    equal_sized_bins = ranks * _DISAGREEMENT_BINS // len(predicted)
    even_split_disagreement = 1 - 1 / probs.shape[1]
    _plot_bin_means(axes, predicted, actual, equal_sized_bins, highest=even_split_disagreement)
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=8)
    axes.set(xlabel="predicted disagreement", ylabel="people's disagreement")
    return figure


def _plot_bin_means(
    axes: Axes, predicted: np.ndarray, actual: np.ndarray, bins: np.ndarray, highest: float
) -> None:
    """Plot each bin's mean actual value against its mean prediction, with a dot sized by the bin.

    The three arrays are [points]. A diagonal from 0 to `highest` shows perfect prediction.
    """
    bin_masks = [bins == number for number in np.unique(bins)]
    predicted_means = [predicted[in_bin].mean() for in_bin in bin_masks]
    actual_means = [actual[in_bin].mean() for in_bin in bin_masks]
    share_of_points = np.array([in_bin.mean() for in_bin in bin_masks])
    dot_areas = 15 + 300 * share_of_points

    diagonal = [0, highest]
    axes.plot(diagonal, diagonal, color=GREY, linestyle="--", linewidth=1, label="perfect")
    axes.plot(predicted_means, actual_means, color=BLUE, label="mean of similar items")
    axes.scatter(predicted_means, actual_means, s=dot_areas, c=BLUE, zorder=3)
    axes.legend(frameon=False, loc="upper left")


def training(curves: Mapping[str, "pd.DataFrame"]) -> Figure:
    """Plot each member's training loss, and beside it its cross-entropy on dev, by epoch.

    Args:
        curves: A table for each member, with a row per step and the columns `step`, `epoch`,
            `loss` and `dev_ce`. The key is the member's name or "trunk", and begins with
            "GROUP/" for an encoder other than the main one.
    """
    figure, (loss_axes, dev_axes) = _page_figure(columns=2)
    for name, curve in curves.items():
        colour, alpha, label = _curve_style(name, len(curves))
        progress = curve["step"] / len(curve)
        epochs = progress * curve["epoch"].max() + _starting_epoch(name, curves)

        smoothing_window = max(5, len(curve) // 15)
        smooth_loss = curve["loss"].rolling(smoothing_window, min_periods=1).mean()
        shown = _thinned(len(curve), _STEPS_SHOWN)
        loss_axes.plot(epochs[shown], smooth_loss[shown], linewidth=1, color=colour, alpha=alpha)

        is_scored = curve["dev_ce"].notna()
        dev_ce = curve["dev_ce"][is_scored]
        dev_axes.plot(
            epochs[is_scored], dev_ce, "o-", linewidth=1, color=colour, alpha=alpha, label=label
        )
    loss_axes.set(xlabel="epoch", ylabel="training loss, smoothed")
    dev_axes.set(xlabel="epoch", ylabel="cross-entropy on dev")
    dev_axes.locator_params(axis="x", integer=True)
    _add_legend_without_repeats(dev_axes)
    return figure


def _curve_style(name: str, curve_count: int) -> _CurveStyle:
    """Choose the style of a trunk's curve, a main member's, or that of another group's member."""
    group, _, member = name.rpartition("/")
    if member == "trunk":
        return _CurveStyle(ORANGE, alpha=1, label="shared trunk")
    alpha = 1 if curve_count <= _MOST_OPAQUE_CURVES else 0.5
    if group:
        return _CurveStyle(GREY, alpha, "other encoders")
    return _CurveStyle(BLUE, alpha, "members")


def _starting_epoch(name: str, curves: Mapping[str, "pd.DataFrame"]) -> float:
    """Return the epoch at which a curve starts: 0, or for a member on a trunk, the trunk's last."""
    group, slash, member = name.rpartition("/")
    trunk_name = f"{group}{slash}trunk"
    if member == "trunk" or trunk_name not in curves:
        return 0
    return curves[trunk_name]["epoch"].max()


def _add_legend_without_repeats(axes: Axes) -> None:
    """Add a legend that lists each label once, if any line has a label."""
    lines, labels = axes.get_legend_handles_labels()
    line_by_label = dict(zip(labels, lines))
    if line_by_label:
        axes.legend(line_by_label.values(), line_by_label.keys(), frameon=False)


def pareto_front(costs: np.ndarray) -> np.ndarray:
    """Mark the rows on the Pareto front: no other row is as good in every cost and better in one.

    Args:
        costs: [rows, costs], where lower is better.

    Returns:
        [rows] booleans.

    >>> pareto_front(np.array([[1, 2], [2, 1], [2, 2]])).tolist()
    [True, True, False]
    """
    distinct_rows, distinct_index = np.unique(costs, axis=0, return_inverse=True)
    on_front = np.zeros(len(distinct_rows), bool)
    candidates = np.arange(len(distinct_rows))
    while len(candidates) > 0:
        # The rows are sorted, so nothing can dominate the first candidate that is left.
        first = candidates[0]
        on_front[first] = True
        beats_first_somewhere = (distinct_rows[candidates] < distinct_rows[first]).any(axis=1)
        candidates = candidates[beats_first_somewhere]
    return on_front[distinct_index]


def trade_off(f1: np.ndarray, ce: np.ndarray, md: np.ndarray, best: int) -> Figure:
    """Plot a sweep's three dev scores against one another, with a panel for each pair.

    Args:
        f1: [settings] F1 scores.
        ce: [settings] cross-entropies.
        md: [settings] Manhattan distances.
        best: The index of the chosen setting, which gets a star.
    """
    figure, panels = new_figure(columns=3, panel_width=4.2, height=3.9)
    costs = np.stack([-f1, ce, md], axis=1)
    on_front = pareto_front(costs.round(5))
    scores = {"F1": f1, "CE": ce, "MD": md}
    titles = {
        "F1": "dev F1 (higher is better)",
        "CE": "dev CE (lower is better)",
        "MD": "dev MD (lower is better)",
    }
    pairs = [("CE", "MD"), ("CE", "F1"), ("MD", "F1")]
    for axes, (x_metric, y_metric) in zip(panels, pairs):
        across = scores[x_metric]
        up = scores[y_metric]
        axes.plot(across[~on_front], up[~on_front], ".", color=GREY, alpha=0.5, label="setting")
        axes.plot(
            across[on_front], up[on_front], ".", color=BLUE, label="Pareto front of all three"
        )
        axes.plot(across[best], up[best], "*", color=ORANGE, markersize=15, label="chosen")
        axes.set(xlabel=titles[x_metric], ylabel=titles[y_metric])
        axes.locator_params(nbins=5)
        axes.ticklabel_format(useOffset=False)
    markers, labels = panels[0].get_legend_handles_labels()
    figure.legend(markers, labels, loc="outside upper center", ncols=3, frameon=False)
    return figure


def weights_map(weights: np.ndarray, order: Sequence[int] | np.ndarray, metric: str) -> Figure:
    """Plot a sweep's weights: a heat map of all settings, and a bar chart of the best one.

    Args:
        weights: [settings, members] weights.
        order: The settings' indices, from best to worst.
        metric: The name of the dev score that ranks them.
    """
    figure, (map_axes, bar_axes) = new_figure(columns=2, panel_width=5.5, height=3.9)
    member_count = weights.shape[1]
    members = np.arange(member_count)

    ranked_weights = weights[order]
    shown_weights = ranked_weights[_thinned(len(order), _SETTINGS_SHOWN)]
    image = map_axes.imshow(
        shown_weights.T,
        cmap="Blues",
        aspect="auto",
        interpolation="nearest",
        vmin=0,
        extent=(0, len(order), member_count - 0.5, -0.5),  # Left, right, bottom and top.
    )
    figure.colorbar(image, ax=map_axes, label="weight")
    map_axes.grid(False)
    map_axes.set_xlabel(f"settings, from best to worst dev {metric}", parse_math=False)
    map_axes.set(ylabel="member")

    bar_axes.bar(members, ranked_weights[0], color=BLUE)
    bar_axes.axhline(1 / member_count, color=GREY, linestyle="--", label="equal weights")
    bar_axes.set(xlabel="member", ylabel="weight in the chosen setting")
    bar_axes.legend(frameon=False)

    member_ticks = members[_thinned(member_count, _MEMBER_TICKS_SHOWN)]
    map_axes.yaxis.set_ticks(member_ticks)
    bar_axes.xaxis.set_ticks(member_ticks)
    return figure


def new_figure(
    columns: int = 1, panel_width: float = 4.6, height: float = 3.5, rows: int = 1
) -> tuple[Figure, list[Axes]]:
    """Return an empty figure and its panels, row by row. A panel's sizes are in inches."""
    figure = Figure(figsize=(panel_width * columns, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
    return figure, panels


def _page_figure(columns: int) -> tuple[Figure, list[Axes]]:
    """Return a figure for a run's page. Its margins are fixed, which halves the time to draw it."""
    figure, panels = new_figure(columns)
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.16 / columns, right=0.98, bottom=0.14, top=0.9, wspace=0.25)
    return figure, panels


def _thinned(length: int, wanted: int) -> slice:
    """Return a slice that takes evenly spaced entries out of `length`.

    It takes all of them, or if there are more than twice `wanted`, from `wanted` to twice as many.
    """
    stride = max(1, length // wanted)
    return slice(None, None, stride)

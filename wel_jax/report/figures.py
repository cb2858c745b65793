"""Plots of a run. No user's text is drawn in them, so it cannot be run or garbled there."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wel_jax.annotators.agreement import disagreement

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a8f98"


def _canvas(columns: int = 1, width: float = 4.6, height: float = 3.5) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, height), layout="constrained")
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
    return figure, panels


def embedded(figure: Figure) -> str:
    """The figure as a data URL. An SVG in an <img> can neither run nor fetch anything."""
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _binned(axes: Axes, x: np.ndarray, y: np.ndarray, bins: np.ndarray, top: float) -> None:
    used = [bins == b for b in np.unique(bins)]
    means = np.array([(x[inside].mean(), y[inside].mean(), inside.mean()) for inside in used])
    axes.plot([0, top], [0, top], color=GREY, linestyle="--", linewidth=1, label="perfect")
    axes.plot(means[:, 0], means[:, 1], color=BLUE, label="mean of similar items")
    axes.scatter(means[:, 0], means[:, 1], 15 + 300 * means[:, 2], BLUE, zorder=3)
    axes.legend(frameon=False, loc="upper left")


def calibration(probs: np.ndarray, soft: np.ndarray) -> Figure:
    """Predicted against actual shares, both [items, classes]."""
    figure, (axes,) = _canvas()
    _binned(axes, probs.ravel(), soft.ravel(), np.minimum(probs.ravel() * 10, 9).astype(int), 1)
    axes.set(xlabel="predicted share of people", ylabel="actual share of people")
    return figure


def contested(probs: np.ndarray, votes: np.ndarray) -> Figure:
    """Predicted against actual disagreement, from [items, classes] shares and votes."""
    figure, (axes,) = _canvas()
    # Among a few votes, drawing one person twice would understate how often two differ.
    people, predicted = votes.sum(1), disagreement(probs)
    actual = disagreement(votes) * people / np.maximum(people - 1, np.minimum(people, 1))
    shown = slice(None, None, max(1, len(probs) // 500))
    axes.scatter(predicted[shown], actual[shown], 9, GREY, alpha=0.35, linewidths=0, label="item")
    bins = predicted.argsort().argsort() * 8 // len(predicted)
    _binned(axes, predicted, actual, bins, 1 - 1 / probs.shape[1])
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=8)
    axes.set(xlabel="predicted disagreement", ylabel="people's disagreement")
    return figure


def training(curves: Mapping[str, Any]) -> Figure:
    """Each member's training loss and dev CE by epoch, from a DataFrame of its curve."""
    figure, (left, right) = _canvas(2)
    for name, curve in curves.items():
        group, slash, member = name.rpartition("/")
        trunk, below = member == "trunk", curves.get(f"{group}{slash}trunk")
        # Members on a trunk start where it stops.
        start = 0 if trunk or below is None else below["epoch"].max()
        colour = ORANGE if trunk else GREY if group else BLUE
        style: dict[str, Any] = {"color": colour, "alpha": 1 if trunk or len(curves) < 4 else 0.5}
        epochs = curve["step"] / len(curve) * curve["epoch"].max() + start
        smooth = curve["loss"].rolling(max(5, len(curve) // 15), min_periods=1).mean()
        shown, scored = slice(None, None, max(1, len(curve) // 300)), curve["dev_ce"].notna()
        left.plot(epochs[shown], smooth[shown], linewidth=1, **style)
        label = "shared trunk" if trunk else "other encoders" if group else "members"
        right.plot(epochs[scored], curve["dev_ce"][scored], "o-", linewidth=1, label=label, **style)
    left.set(xlabel="epoch", ylabel="training loss, smoothed")
    right.set(xlabel="epoch", ylabel="cross-entropy on dev")
    right.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if handles := dict(zip(*right.get_legend_handles_labels()[::-1])):
        right.legend(handles.values(), handles, frameon=False)
    return figure


def pareto_front(costs: np.ndarray) -> np.ndarray:
    """Which rows no other row matches in every cost and beats in one."""
    distinct, place = np.unique(costs, axis=0, return_inverse=True)
    front, left = np.zeros(len(distinct), bool), np.arange(len(distinct))
    while len(left):  # In sorted order, nothing can dominate the first row that is left.
        front[left[0]] = True
        left = left[(distinct[left] < distinct[left[0]]).any(1)]
    return front[place]


def trade_off(f1: np.ndarray, ce: np.ndarray, md: np.ndarray, best: int) -> Figure:
    """A sweep's dev scores against one another, with the setting `best` marked."""
    figure, panels = _canvas(3, 4.2, 3.9)
    front = pareto_front(np.stack([-f1, ce, md], 1).round(5))
    named = {"F1 (higher is better)": f1, "CE (lower is better)": ce, "MD (lower is better)": md}
    labels = list(named)
    for axes, (across, up) in zip(panels, [(1, 2), (1, 0), (2, 0)]):
        x, y = named[labels[across]], named[labels[up]]
        axes.plot(x[~front], y[~front], ".", color=GREY, alpha=0.5, label="setting")
        axes.plot(x[front], y[front], ".", color=BLUE, label="Pareto front of all three")
        axes.plot(x[best], y[best], "*", color=ORANGE, markersize=15, label="chosen")
        axes.set(xlabel=f"dev {labels[across]}", ylabel=f"dev {labels[up]}")
        axes.locator_params(nbins=5)
        axes.ticklabel_format(useOffset=False)
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=3, frameon=False)
    return figure


def weights_map(weights: np.ndarray, order: Sequence[int] | np.ndarray, metric: str) -> Figure:
    """A sweep's [settings, members] weights, with the settings in `order` from best to worst."""
    figure, (left, right) = _canvas(2, 5.5, 3.9)
    shown = weights[order][:: max(1, len(order) // 2000)].T
    box = (0, len(order), weights.shape[1] - 0.5, -0.5)
    image = left.imshow(shown, "Blues", aspect="auto", interpolation="nearest", vmin=0, extent=box)
    figure.colorbar(image, ax=left, label="weight")
    left.grid(False)
    left.set_xlabel(f"settings, from best to worst dev {metric}", parse_math=False)
    left.set(ylabel="member")
    members = np.arange(weights.shape[1])
    right.bar(members, weights[order[0]], color=BLUE)
    right.axhline(1 / len(members), color=GREY, linestyle="--", label="equal weights")
    right.set(xlabel="member", ylabel="weight in the chosen setting")
    right.legend(frameon=False)
    for axis in (left.yaxis, right.xaxis):
        axis.set_ticks(members[:: max(1, len(members) // 12)])
    return figure

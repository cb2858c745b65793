"""The tables and the plots of a sweep over any keys."""

import contextlib
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wel_jax.evaluation.scores import Intervals, Scores
from wel_jax.metrics import Criterion
from wel_jax.report import figures, tables
from wel_jax.report.tables import Table, title_of
from wel_jax.storage.workdir import Workdir

RUNS = "runs.csv"
_SUMMARY, _DOCUMENT = "summary", "sweep.tex"
_LONGEST_TICK = 24
_LETTERS_ACROSS_A_PANEL = 40


class ScoredRun(NamedTuple):
    """One run of a sweep."""

    values: Mapping[str, str]
    """By the swept keys."""
    seed: int
    status: str
    folder: Path
    scores: Mapping[str, Scores]
    """The ensemble's, by split. It is empty unless the run is done."""
    intervals: Mapping[str, Intervals]
    """Those of the last split."""


class Summary(NamedTuple):
    """A sweep's settings side by side."""

    table: Table
    """A row for each setting."""
    ranking: list[int]
    """The numbers of the rows, from the best on dev to the worst, and then those that failed."""
    best: list[int]
    """The best row for each choice of data. Scores on different data are never ranked together."""
    criterion: Criterion


def outputs(keys: Sequence[str], with_plots: bool) -> list[str]:
    """Return the names of the files that `save` writes for a sweep over these keys."""
    plots = [f"by-{key}.png" for key in keys] if with_plots else []
    return [RUNS, *(f"{_SUMMARY}.{suffix}" for suffix in ("md", "csv", "tex")), _DOCUMENT, *plots]


def summarise(runs: Sequence[ScoredRun], criterion: Criterion) -> Summary:
    """Average each setting's runs over the seeds, and let dev pick the best setting.

    A setting is not picked if any of its seeds failed, since the mean of the rest would flatter it.
    """
    by_setting = defaultdict(list)
    for run in runs:
        by_setting[tuple(run.values.values())].append(run)
    settings = list(by_setting.values())
    losses = [_dev_loss(seeds, criterion) for seeds in settings]
    ranking = sorted(range(len(settings)), key=losses.__getitem__)
    best_by_data: dict[tuple[str, ...], int] = {}
    for row in ranking:
        if math.isfinite(losses[row][0]):
            best_by_data.setdefault(_data_of(settings[row][0]), row)
    best = sorted(best_by_data.values())
    return Summary(_table(settings, best, criterion), ranking, best, criterion)


def _dev_loss(seeds: Sequence[ScoredRun], criterion: Criterion) -> tuple[float, float]:
    """Return a setting's mean dev score as a loss, and then its dev CE, which breaks a tie."""
    scores = [run.scores.get("dev", {}) for run in seeds]
    if not all(criterion.metric in of_seed for of_seed in scores):
        return math.inf, math.inf
    loss = criterion.sign * np.mean([of_seed[criterion.metric] for of_seed in scores])
    return round(float(loss), 7), float(np.mean([of_seed["ce"] for of_seed in scores]))


def _data_of(run: ScoredRun) -> tuple[str, ...]:
    """Return a run's values of the swept keys that choose its data or its split."""
    return tuple(value for key, value in run.values.items() if key.startswith("data."))


def _table(
    settings: Sequence[Sequence[ScoredRun]], best: Sequence[int], criterion: Criterion
) -> Table:
    """Return a row per setting, with its dev score and all of its scores on the last split."""
    finished = [run for seeds in settings for run in seeds if run.scores]
    split = "test" if any("test" in run.scores for run in finished) else "dev"
    metrics = dict.fromkeys(name for run in finished for name in run.scores.get(split, ()))
    columns = [(split, name) for name in metrics]
    header = [title_of(name) for name in metrics]
    if split != "dev":
        columns.insert(0, ("dev", criterion.metric))
        header.insert(0, f"dev {title_of(criterion.metric)}")

    rows = []
    for row, seeds in enumerate(settings):
        cells = [_over_seeds(seeds, *column) for column in columns]
        remark = "best" if row in best else _failures(seeds)
        rows.append([*seeds[0].values.values(), *cells, remark])
    seed_count = len(settings[0])
    title = f"Scores on {split}, with 95% intervals"
    if seed_count > 1:
        title = f"Scores on {split}: mean and standard deviation over {seed_count} seeds"
    note = f"The best is picked by {title_of(criterion.metric)} on dev, however small its lead."
    if not finished:
        title, note = "No run finished", ""
    return Table([*settings[0][0].values, *header, ""], rows, title, note)


def _over_seeds(seeds: Sequence[ScoredRun], split: str, metric: str) -> object:
    """Return a setting's score as a cell: over several seeds its spread, and else its interval."""
    scores = [run.scores[split][metric] for run in seeds if metric in run.scores.get(split, ())]
    if not scores:
        return None
    if len(seeds) == 1 and split in seeds[0].intervals:
        return tables.Estimate(scores[0], *seeds[0].intervals[split][metric])
    return tables.spread(scores)


def _failures(seeds: Sequence[ScoredRun]) -> str:
    """Say how many of a setting's seeds failed and how, or nothing if none did."""
    statuses = [run.status for run in seeds if not run.scores]
    if not statuses or len(seeds) == 1:
        return "".join(statuses)
    return f"{statuses[0]} in {len(statuses)} of {len(seeds)}"


def save(folder: Workdir, runs: Sequence[ScoredRun], summary: Summary, with_plots: bool) -> None:
    """Write a sweep's runs, its summary in every format, and a plot for each swept key."""
    records = [_as_record(run) for run in runs]
    names = dict.fromkeys(name for record in records for name in record)
    header = [*(name for name in names if name not in ("status", "folder")), "status", "folder"]
    rows = ([record.get(name) for name in header] for record in records)
    tables.save_csv(folder, RUNS, header, rows)
    for name, text in tables.files_for({_SUMMARY: summary.table}, _DOCUMENT, fit=True).items():
        folder.write_text(name, text)
    for key in runs[0].values if with_plots else ():
        image = io.BytesIO()
        _plot(runs, key, summary.criterion.metric).savefig(image, format="png", dpi=110)
        folder.write_bytes(f"by-{key}.png", image.getvalue())


def _as_record(run: ScoredRun) -> dict[str, object]:
    """Return a run's row of `runs.csv`, by the columns' names."""
    record: dict[str, object] = {key: _as_number(value) for key, value in run.values.items()}
    record["seed"] = run.seed
    for split, scores in run.scores.items():
        record |= {f"{split}_{metric}": score for metric, score in scores.items()}
    for split, intervals in run.intervals.items():
        for metric, (low, high) in intervals.items():
            record |= {f"low_{split}_{metric}": low, f"high_{split}_{metric}": high}
    return record | {"status": run.status, "folder": str(run.folder)}


def _as_number(value: str) -> object:
    """Return a swept value as a number if it is one, so that a spreadsheet takes it as one."""
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(value)
    return value


def _plot(runs: Sequence[ScoredRun], key: str, metric: str) -> Figure:
    """Plot a metric against the values of one key, with a panel for each split."""
    splits = list(dict.fromkeys(split for run in runs for split in run.scores)) or ["dev"]
    figure, panels = figures.new_figure(columns=len(splits))
    values = list(dict.fromkeys(run.values[key] for run in runs))
    are_numbers = not any(isinstance(_as_number(value), str) for value in values)
    if are_numbers:
        values.sort(key=float)
    for axes, split in zip(panels, splits):
        scored = [run for run in runs if metric in run.scores.get(split, ())]
        places = np.array([values.index(run.values[key]) for run in scored], int)
        scores = np.array([run.scores[split][metric] for run in scored])
        if scored and split in scored[0].intervals:
            low, high = np.transpose([run.intervals[split][metric] for run in scored])
            axes.vlines(places, low, high, color=figures.GREY, alpha=0.3, label="its 95% interval")
        axes.scatter(places, scores, s=14, c=figures.GREY, linewidths=0, label="run")
        taken = np.unique(places)
        means = np.array([scores[places == place].mean() for place in taken])
        axes.plot(taken, means, "o-" if are_numbers else "o", color=figures.BLUE, label="mean")
        _label_values(axes, values)
        axes.set_xlabel(key, parse_math=False)
        axes.set_ylabel(f"{split} {title_of(metric)}", parse_math=False)
    markers, labels = panels[-1].get_legend_handles_labels()
    figure.legend(markers, labels, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _label_values(axes: Axes, values: Sequence[str]) -> None:
    """Write a key's values under the places 0, 1 and so on, at a slant if they would touch."""
    ticks = [value[-_LONGEST_TICK:] for value in values]
    is_crowded = max(map(len, ticks)) * len(ticks) > _LETTERS_ACROSS_A_PANEL
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(values)), ticks, parse_math=False, **slant)
    axes.set_xlim(-0.5, len(values) - 0.5)

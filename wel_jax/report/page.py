"""`report.html`: one offline page, for someone who has not read the paper."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import krippendorff_alpha
from wel_jax.evaluation.report import Report
from wel_jax.report import audit, figures, tables
from wel_jax.report.groups import GroupComparison
from wel_jax.report.html import as_item, template
from wel_jax.report.tables import Table
from wel_jax.report.verdict import describe_run

_METHODS = {
    "wel": "This model",
    "wel_md": "The same, sharpened for MD",
    "wel_wasserstein": "The same, sharpened for Wasserstein",
    "panel": "The same, told who judged each item",
    "likeliest": "The same, with no threshold",
    "given_machines": "The same, given machines' labels",
    "people_only": "Taught by people alone",
    "single": "The main encoder alone",
    "averaging": "Its members, equally weighted",
    "voting": "Its members, voting",
    "prior": "Ignoring the text",
    "commonest": "Always the commonest class",
}
_ITEMS_SHOWN = 8
_ANNOTATORS_SHOWN = 10


def page_content(
    report: Report,
    data: Annotations,
    probs: np.ndarray,
    items: Table,
    groups: GroupComparison | None,
    curves: Mapping[str, pd.DataFrame],
) -> dict[str, object]:
    """Return all that the page's template shows, except what names an annotator.

    Args:
        report: The run's report.
        data: Its annotations.
        probs: Its [items, questions, answers] distributions for the report's last split.
        items: The table of all items, the most contested first.
        groups: How groups of annotators differ, if they have traits.
        curves: Each member's training curve.
    """
    split = report.last_split
    records = [dict(zip(items.header, row)) for row in items.rows]
    held_out_records = [record for record in records if record["split"] == split]
    worst_first = sorted(held_out_records, key=lambda record: -record["error"])
    return {
        "name": _data_name(report),
        "report": report,
        "verdict": describe_run(report),
        "split": split,
        "data": data,
        "alpha": krippendorff_alpha(data, "interval" if data.values else "nominal"),
        "methods": {name: title for name, title in _METHODS.items() if name in report.results},
        "titles": tables.TITLES,
        "plots": _plots(data.part(split), probs, curves),
        "classes": class_scores_table(report),
        "referrals": tables.referral_table(report.referrals[split]),
        "choices": tables.threshold_table(report.threshold_choices),
        "people": tables.people_table(report.results, split, report.intervals),
        "groups": groups.table if groups else None,
        "parting": groups.examples if groups else [],
        "contested": [as_item(record, data.classes) for record in records[:_ITEMS_SHOWN]],
        "missed": [as_item(record, data.classes) for record in worst_first[:_ITEMS_SHOWN]],
    }


def render(content: Mapping[str, object], annotators: Table | None = None) -> str:
    """Return the page as HTML. Given the annotators' table, it lists those who agree least."""
    weakest = audit.weakest(annotators, _ANNOTATORS_SHOWN) if annotators else None
    return template("page.html").render(**content, annotators=weakest)


def class_scores_table(report: Report, title: str = "") -> Table:
    """Return each class's scores on test, or on dev if there is no test.

    For multi-label data, the classes' thresholds are a further column.
    """
    thresholds = report.thresholds if report.multi_label else None
    return tables.classes_table(report.per_class[report.last_split], title, thresholds)


def _data_name(report: Report) -> str:
    """Return what to call a run's data: the dataset's name, or those of its files."""
    source = report.config["data"]
    file_names = ", ".join(Path(file).name for file in source["files"])
    return source["name"] or file_names or "your data"


def _plots(
    held_out: Annotations, probs: np.ndarray, curves: Mapping[str, pd.DataFrame]
) -> dict[str, str]:
    """Return the page's plots as data URLs, from a split and the distributions predicted for it."""
    _, answer_count = held_out.task.shape
    # Each question of each item is one point.
    probs_by_point = probs.reshape(-1, answer_count)
    votes_by_point = held_out.tallies.reshape(-1, answer_count)
    plots = {
        "calibration": figures.calibration(held_out.task.shares(probs), held_out.soft),
        "contested": figures.contested(probs_by_point, votes_by_point),
    }
    if curves:  # Only fine-tuned members have epochs.
        plots["training"] = figures.training(curves)
    return {name: figures.embedded(figure) for name, figure in plots.items()}

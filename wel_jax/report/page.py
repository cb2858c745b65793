"""`report.html`: one offline page, for someone who has not read the paper."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import krippendorff_alpha
from wel_jax.questions import as_shares
from wel_jax.report import audit, figures, tables
from wel_jax.report.html import as_item, template
from wel_jax.report.tables import Table
from wel_jax.report.verdict import describe_run

_METHODS = {
    "wel": "This model",
    "wel_md": "The same, sharpened for MD",
    "wel_wasserstein": "The same, sharpened for Wasserstein",
    "panel": "The same, told who judged each item",
    "likeliest": "The same, with no threshold",
    "single": "The main encoder alone",
    "averaging": "Its members, equally weighted",
    "voting": "Its members, voting",
    "prior": "Ignoring the text",
    "commonest": "Always the commonest class",
}


def renderer(
    report: dict[str, Any],
    data: Annotations,
    probs: np.ndarray,
    items: Table,
    groups: Table | None,
    parting: Sequence[Mapping[str, Any]],
    curves: Mapping[str, pd.DataFrame],
) -> Callable[[Table | None], str]:
    """A function that gives the page, with the annotators' table or with no one's name.

    `probs` are the model's on the last split that the report scores.
    """
    split, source = list(report["per_class"])[-1], report["config"]["data"]
    held = data.part(split)
    plots = {"calibration": figures.calibration(as_shares(probs), held.soft)}
    asked = (x.reshape(-1, x.shape[-1]) for x in (probs, held.tallies))
    plots["contested"] = figures.contested(*asked)
    plots["training"] = figures.training(curves)
    records = [dict(zip(items.header, row)) for row in items.rows]
    missed = sorted((r for r in records if r["split"] == split), key=lambda r: -r["error"])
    files = ", ".join(Path(file).name for file in source["files"])
    thresholds = data.multi_label and report["thresholds"]
    render = functools.partial(
        template("page.html").render,
        name=source["name"] or files or "your data",
        report=report,
        verdict=describe_run(report),
        split=split,
        data=data,
        alpha=krippendorff_alpha(data, "interval" if data.values else "nominal"),
        methods={key: title for key, title in _METHODS.items() if key in report["results"]},
        titles=tables.TITLES,
        plots={name: figures.embedded(figure) for name, figure in plots.items()},
        classes=tables.classes_table(report["per_class"][split], "", thresholds),
        referrals=tables.referral_table(report["referrals"][split]),
        choices=tables.threshold_table(report["threshold_choices"]),
        people=tables.people_table(report["results"], split, report["intervals"]),
        groups=groups,
        parting=parting,
        contested=[as_item(record, data.classes) for record in records[:8]],
        missed=[as_item(record, data.classes) for record in missed[:8]],
    )
    return lambda annotators: render(annotators=annotators and audit.weakest(annotators, 10))

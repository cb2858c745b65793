"""Writing a run's tables, its page and its report into its folder."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.annotators.traits import shown_groups
from wel_jax.config.groups import TRUNK
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.people import People
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.viewpoints import Viewpoints
from wel_jax.evaluation.report import Report
from wel_jax.report import audit, page
from wel_jax.report.groups import compare_groups
from wel_jax.stack import Stack
from wel_jax.storage import names
from wel_jax.storage.workdir import Workdir

_ANNOTATORS_TABLE = f"{names.ANNOTATORS}/{audit.ANNOTATORS}"
_GROUPS_TABLE = f"{names.ANNOTATORS}/{audit.GROUPS}"
_PAGE_WITH_NAMES = f"{names.ANNOTATORS}/{names.PAGE}"
OUTPUTS = (
    audit.ITEMS,
    _ANNOTATORS_TABLE,
    _GROUPS_TABLE,
    _PAGE_WITH_NAMES,
    names.PAGE,
    names.REPORT,
)
"""The names that `publish` may write."""


def publish(
    folder: Workdir,
    report: Report,
    model: Manifest,
    people: People | None,
    stack: Stack,
    data: Annotations,
    checks: Mapping[str, tuple[int, int]],
    viewpoints: Viewpoints | None,
) -> None:
    """Write the tables, `report.html`, and last `report.json`, which marks a finished run.

    Args:
        folder: The run's folder.
        report: Its report.
        model: Its model.
        people: Its annotator model, if it has one.
        stack: Its members' logits.
        data: Its annotations.
        checks: For each annotator who met control tasks, how many they got right, of how many.
        viewpoints: Those of any members that know the annotators, on the last split.
    """
    probs_by_split = {
        name: read_out(split.distributions, model.readout) for name, split in stack.splits.items()
    }
    held_out = np.concatenate([data.indices(name) for name in probs_by_split])
    probs = np.concatenate(list(probs_by_split.values()))
    items = audit.items_table(data, audit.Predicted(held_out, probs, model.decide(probs)))
    annotators = audit.annotators_table(data, checks)
    last_probs = probs_by_split[report.last_split]
    groups = None
    if people and people.roster.traits:
        last_items = data.part(report.last_split)
        shown = shown_groups(people.roster, data)
        groups = compare_groups(shown, people, last_items, last_probs, viewpoints)
    tables = {
        audit.ITEMS: items,
        _ANNOTATORS_TABLE: annotators,
        _GROUPS_TABLE: groups.table if groups else None,
    }
    audit.save_tables(folder, tables)

    content = page.page_content(report, data, last_probs, items, groups, _curves(model, folder))
    folder.write_text(names.PAGE, page.render(content))
    if annotators:
        folder.write_text(_PAGE_WITH_NAMES, page.render(content, annotators))
    else:
        folder.remove([_PAGE_WITH_NAMES])
    folder.write_json(names.REPORT, report.as_json())


def _curves(model: Manifest, folder: Workdir) -> dict[str, pd.DataFrame]:
    """Return the training curves that can be read, by member. The page does without the others."""
    curves = {}
    for group in model.groups:
        for member in (TRUNK, *group.members):
            path = folder.path / group.folder / names.CURVES / f"{member}.csv"
            with contextlib.suppress(OSError, ValueError):
                curve = pd.read_csv(path, usecols=["step", "epoch", "loss", "dev_ce"], dtype=float)
                if len(curve):
                    curves[group.full_name(member)] = curve
    return curves

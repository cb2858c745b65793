"""Writing a run's results into its folder."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax import devices
from wel_jax.assembly import full_name
from wel_jax.ensemble import decide
from wel_jax.experiment import REPORT, Run
from wel_jax.files import write_json, write_text
from wel_jax.readout import read_out
from wel_jax.report import audit, page


def publish(run: Run, checks: Mapping[str, tuple[int, int]], folder: Path) -> None:
    """`items.csv`, `annotators.csv`, `report.html`, and last `report.json`, which marks the end."""

    def write() -> None:
        splits, readout = run.stack.splits, run.ensemble._readout
        held = np.concatenate([run.data.indices(name) for name in splits])
        probs = np.concatenate([read_out(s.probs, readout) for s in splits.values()])
        items = audit.items_table(
            run.data, audit.Predicted(held, probs, decide(run.ensemble, probs))
        )
        annotators = audit.annotators_table(run.data, checks)
        audit.save_audit(folder, annotators, items)
        paths = {
            full_name(group, name): group.folder / "curves" / f"{name}.csv"
            for group in run.ensemble._groups
            for name in ("trunk", *group.members)
        }
        curves = {name: pd.read_csv(path) for name, path in paths.items() if path.exists()}
        write_text(folder / "report.html", page.render(run, annotators, items, curves))
        write_json(folder / REPORT, run.report)

    devices.on_leader(write)

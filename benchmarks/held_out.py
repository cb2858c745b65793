"""Which ways of weighting and calibrating hold up on items that they were not fitted to.

python benchmarks/held_out.py STACK_OR_RUN...

It is five-fold cross-validation within the dev split, repeated, or within train and dev for a
dataset's run whose members have folds. Test is not read.
"""

import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

import measure  # noqa: F401  It puts the checkout on the path.
import numpy as np
import pandas as pd

from wel_jax import Run, Stack, load_config, search_weights
from wel_jax.config.load import load_plan
from wel_jax.data.sources import load
from wel_jax.ensemble.calibration import averaged, calibrated, sharpened
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import Readout, read_out
from wel_jax.runtime import process
from wel_jax.stack import Split
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.names import MANIFEST

FOLDS, REPEATS, BAGS = 5, 3, 5
CONFIG = load_config()
CE_ALONE = load_config("base", {"loss.f1": 0, "loss.md": 0, "loss.l2": 0})


def stack_at(path: Path) -> Stack:
    if path.is_file():
        return Stack.load(path)
    run, groups = Run(path), Manifest.read(path / MANIFEST).groups
    out_of_fold = [GroupFolder(path / x.folder).saved_out_of_fold(x.members) for x in groups]
    if any(logits is None for logits in out_of_fold):
        return run.stack
    data = load(load_plan(run.report["config"]["data"]["name"]).data).annotations
    items = data.part("train", "dev")
    as_dev = dataclasses.replace(items, split=np.full(len(items), "dev"))
    return Stack.of(np.concatenate(out_of_fold), run.stack.members, as_dev)


def part(stack: Stack, items: np.ndarray) -> Stack:
    dev = stack.splits["dev"]
    held = Split(dev.logits[:, items], dev.soft[items], dev.hard[items], dev.task)
    return Stack({"dev": held}, stack.members)


def ways(stack: Stack, rng: np.random.Generator) -> Iterator[tuple[str, Readout]]:
    dev, classes = stack.splits["dev"], len(stack.classes)
    groups = np.unique([name.rpartition("/")[0] for name in stack.members], return_inverse=True)[1]
    bags = (part(stack, rng.integers(len(dev.hard), size=len(dev.hard))) for _ in range(BAGS))
    weights = {
        "averaging": np.full(len(groups), 1 / len(groups)),
        "the paper's search": search_weights(stack, CONFIG),
        "a search for CE": search_weights(stack, CE_ALONE),
        "bagged searches for CE": np.mean([search_weights(bag, CE_ALONE) for bag in bags], 0),
    }
    probs, shrink = dev.probs.astype(float), CONFIG.readout.shrink
    for name, found in weights.items():
        yield name, (plain := Readout.plain(found, classes))
        yield f"{name}, calibrated", calibrated(plain, probs, dev.soft, shrink)
    for strength in (0, shrink, 10, 100):
        pooled = calibrated(averaged(groups, classes), probs, dev.soft, strength)
        yield f"pooled, shrink {strength:g}", sharpened(pooled, read_out(probs, pooled), dev.soft)
    for group in range(groups.max() + 1) if groups.any() else ():
        start = averaged(groups, classes)
        rest = start.weights * (groups != group)
        without = calibrated(start._replace(weights=rest / rest.sum()), probs, dev.soft, shrink)
        yield f"pooled, without {stack.members[(groups == group).argmax()]}", without


def cross_validated(stack: Stack) -> pd.DataFrame:
    count, rng, rows = len(stack.splits["dev"].hard), np.random.default_rng(0), []
    for _ in range(REPEATS):
        # Folds of one size, so that the search compiles once.
        folds = rng.permutation(count)[count % FOLDS :].reshape(FOLDS, -1)
        for k, fold in enumerate(folds):
            held = part(stack, fold).splits["dev"]
            for name, readout in ways(part(stack, np.delete(folds, k, 0).ravel()), rng):
                said, sharp = (read_out(held.probs, readout, r) for r in ("ce", "md"))
                ce = -(held.soft * np.log(said)).sum(1).mean()
                distances = (abs(p - held.soft).sum(1).mean() for p in (said, sharp))
                rows.append([name, (said.argmax(1) == held.hard).mean(), ce, *distances])
    table = pd.DataFrame(rows, columns=["", "F1", "CE", "MD", "MD of wel_md"])
    return table.groupby("", sort=False).mean()


if __name__ == "__main__":
    process.tune_process()
    for path in sys.argv[1:]:
        table = cross_validated(stack_at(Path(path))).round(4)
        print(
            path,
            table.to_string(),
            "",
            sep="\n",
            flush=True,
        )

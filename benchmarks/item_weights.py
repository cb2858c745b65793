"""What AnnoHard's and AnnoSoft's item weights do to the default line-up, on dev.

python benchmarks/item_weights.py

The other two sets of 2023 have fixed panels, where all items weigh the same. Test is not read.
"""

import measure
import numpy as np
import pandas as pd

from wel_jax import Run, load_config, train
from wel_jax.config.load import load_plan
from wel_jax.data import sources
from wel_jax.members.item_weights import WEIGHTS
from wel_jax.runtime import process

DATASETS = {"convabuse": (3, {"text.join": "last"}), "mdagreement": (1, {"train.epochs": 1})}
"""Each one's number of seeds, and its keys."""


def dev_scores(data, keys):
    folder = measure.SCRATCH / "run"
    train(data, workdir=folder, config=load_config("base", keys), overwrite=True)
    results = Run(folder).report["results"]
    return {(x, m): results[x]["dev"][m] for x in ("single", "wel") for m in ("f1", "ce")}


if __name__ == "__main__":
    process.tune_process()
    for name, (seeds, keys) in DATASETS.items():
        data = sources.load(load_plan(name).data).annotations
        data = data.select(np.flatnonzero(data.split != "test"))
        for part in ("equal", *WEIGHTS):
            own = keys | {"train.item_weights": part, "annotators.model": False}
            each = pd.DataFrame([dev_scores(data, own | {"seed": x}) for x in range(seeds)])
            weights = WEIGHTS.get(part, lambda x: np.ones(1))(data.part("train"))
            print(name, part, f"weights vary by {weights.std() / weights.mean():.0%}")
            print(each.agg(["mean", "std"]).round(4).to_string(), flush=True)

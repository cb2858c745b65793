"""Whether `predict --next` picks a better batch than chance does.

python benchmarks/next_batch.py [DATASET...]

For each seed, a default run has 200 of a dataset's train items as train, and 200 more as dev. It
gets a batch of 200 from a pool of 2,000, with their real labels, and is trained anew. Each model
is scored on up to 1,000 test items.
"""

import dataclasses
import sys

import measure
import numpy as np
import pandas as pd
from scipy import stats

from wel_jax import load_config, train
from wel_jax.config.load import load_plan
from wel_jax.data import sources
from wel_jax.ensemble.model import mix
from wel_jax.ensemble.next_batch import shortlist, unsure, varied
from wel_jax.runtime import process
from wel_jax.storage.known_texts import KnownTexts

START, BATCH, POOL, SEEDS = 200, 200, 2000, 5


def one_seed(name, data, seed):
    rng = np.random.default_rng(seed)
    first, dev, pool, _ = np.split(
        rng.permutation(data.indices("train")), np.cumsum([START, START, POOL])
    )
    test = data.select(data.indices("test")[:1000])
    keys = {
        "seed": seed,
        "annotators.model": False,
        "text.join": "last" if name == "convabuse" else "auto",
    }

    def fitted(kind, batch):
        split = np.repeat(["train", "dev"], [START + len(batch), START])
        own = dataclasses.replace(data.select(np.r_[first, batch, dev].astype(int)), split=split)
        folder = measure.SCRATCH / f"{name}-{seed}-{kind}"
        return train(own, workdir=folder, config=load_config("base", keys))

    def ce(model):
        return -(test.soft * np.log(model.predict_proba(test.texts))).sum(1).mean()

    start = fitted("start", [])
    known = KnownTexts(measure.SCRATCH / f"{name}-{seed}-start", len(data.fields))
    pieces = [([data.texts[i] for i in pool], pool)]
    candidates = shortlist(start, pieces, BATCH, 0, known.in_any_split)[0]
    batches = {"random": pool[:BATCH], "next": [x.ids for x in varied(candidates, BATCH)]}
    found = {"start": ce(start)} | {kind: ce(fitted(kind, x)) for kind, x in batches.items()}
    probs, spread = mix(start, test.texts)
    scores = {"unsure": unsure(start, test.texts), "spread": spread}
    error = abs(probs - test.distributions).sum(-1).mean(1)
    return found | {f"{k} with the error": stats.spearmanr(x, error)[0] for k, x in scores.items()}


if __name__ == "__main__":
    process.tune_process()
    for name in sys.argv[1:] or ("convabuse", "mdagreement"):
        data = sources.load(load_plan(name).data).annotations
        table = pd.DataFrame([one_seed(name, data, seed) for seed in range(SEEDS)])
        low, high = stats.ttest_rel(table["next"], table["random"]).confidence_interval()
        print(name, table.round(4).to_string(), table.mean().round(4).to_string(), sep="\n")
        print(f"CE of next less that of random: {low:+.4f} to {high:+.4f} (95%)\n", flush=True)

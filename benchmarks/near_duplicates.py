"""Joining near-duplicates: its time and memory, and what it does to real splits.

A third of the timed texts are edited copies. All are drawn from the words of MD-Agreement's tweets.

python benchmarks/near_duplicates.py [speed] [splits]
"""

import dataclasses
import json

import measure
import numpy as np
import pandas as pd
from measure import SCRATCH, SHARED, show

from wel_jax import read_annotations
from wel_jax.data.splits import with_splits
from wel_jax.lewidi.builders import load_dataset

_JOIN = """
import json, sys, time
from wel_jax.data.near_duplicates import find_families
texts = [(text,) for text in json.load(open(sys.argv[1]))]
started = time.perf_counter()
find_families(texts)
print(time.perf_counter() - started)
"""


def speed() -> None:
    rng = np.random.default_rng(0)
    words = np.array(
        " ".join(text for (text,) in load_dataset("mdagreement").texts).split(), object
    )
    seconds = {}
    for count in (10_000, 100_000, 1_000_000):
        rows = rng.integers(len(words), size=(count, 22))
        copies = np.arange(2, count, 3)
        rows[copies, :18] = rows[rng.integers(copies), :18]
        (SCRATCH / "texts.json").write_text(json.dumps([" ".join(words[row]) for row in rows]))
        cost = measure.python("-c", _JOIN, SCRATCH / "texts.json")
        seconds[count] = float(cost.out)
        is_target = count == 100_000
        show(f"{count:,} texts: seconds", seconds[count], most=60 if is_target else None)
        show(f"{count:,} texts: GB", cost.gigabytes, most=1 if is_target else None)
    show("ten times 100,000 texts: times as long", seconds[1_000_000] / seconds[100_000], most=13)


def splits() -> None:
    frame = pd.read_csv(SHARED / "tables/hatecheck_wide.csv")
    data = read_annotations(frame.filter(regex=r"^(test_case|label_\d+)$"), text="test_case")
    for join in (False, True):
        split = with_splits(data, 0.15, 0.15, 0, "stable", join).split
        templates, name = frame["templ_id"], f"HateCheck, {'joined' if join else 'not joined'}"
        has_sibling = templates[split == "test"].isin(templates[split == "train"])
        show(f"{name}: test items", len(has_sibling))
        show(f"{name}: share with a sibling in train", has_sibling.mean(), most=0.25 if join else 1)
    for name in ("mdagreement", "convabuse"):
        data = dataclasses.replace(load_dataset(name), split=None)
        joined, plain = (with_splits(data, 0.15, 0.15, 0, "stable", x).split for x in (True, False))
        show(f"{name}: share of items whose split changes", (joined != plain).mean(), most=0.02)


if __name__ == "__main__":
    measure.main(speed, splits)

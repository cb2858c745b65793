"""Reading and auditing a million judgements from 5,000 annotators.

untidy.csv has the rows of million.csv under a title, with empty rows among them.

python benchmarks/reading.py [million] [small]
"""

import json

import measure
import numpy as np
import pandas as pd
from measure import SCRATCH, show, wel


def million() -> None:
    rng = np.random.default_rng(0)
    words = np.array([f"word{n}" for n in range(5000)])
    texts = np.array(
        [" ".join(row) for row in words[rng.integers(5000, size=(200_000, 14))].tolist()], object
    )
    items = rng.permutation(np.repeat(np.arange(200_000), 5))
    frame = pd.DataFrame({"id": items, "text": texts[items]})
    frame["annotator"] = [f"worker{n}" for n in rng.integers(5000, size=len(items))]
    frame["label"] = rng.choice(["ok", "rude", "spam"], len(items))
    frame.to_csv(SCRATCH / "million.csv", index=False)
    frame.to_parquet(SCRATCH / "million.parquet")
    frame.to_json(SCRATCH / "million.jsonl", orient="records", lines=True)
    with (SCRATCH / "untidy.csv").open("w") as untidy:
        untidy.write("Judgements so far,,,\n\n")
        for start in range(0, len(frame), 1000):
            frame[start : start + 1000].to_csv(untidy, index=False, header=not start)
            untidy.write(",,,\n\n")
    distinct_rows = len(frame.drop_duplicates(["id", "annotator", "label"]))
    for name in ("million.csv", "untidy.csv", "million.parquet", "million.jsonl"):
        cost = wel("inspect", SCRATCH / name, "--json")
        assert json.loads(cost.out)["judgements"] == distinct_rows
        show(
            f"wel inspect {name} ({(SCRATCH / name).stat().st_size / 1e6:.0f} MB): seconds",
            cost.seconds,
            most=10,
        )
        show(f"wel inspect {name}: GB", cost.gigabytes, most=1)
    audit = wel("inspect", SCRATCH / "million.csv", "--workdir", SCRATCH)
    show("reading and the audit: seconds", audit.seconds, most=20)
    show("reading and the audit: GB", audit.gigabytes)


def small() -> None:
    cost = wel("inspect", measure.ROOT / "wel_jax" / "data" / "demo.csv")
    show("wel inspect on the demo's file: seconds", cost.seconds, most=1.5)


if __name__ == "__main__":
    measure.main(million, small)

"""The default classical grid, and the paper's own cell, on the four datasets.

python benchmarks/baselines.py [default_grid] [papers_cell]
"""

import json

import measure
import pandas as pd
from measure import SCRATCH, show, wel

MINUTES = {"hsbrexit": 2, "mdagreement": 15}
TEST_CE = {"armis": 0.61, "convabuse": 0.255, "hsbrexit": 0.335, "mdagreement": 0.56}
PAPER = {"armis": (0.7121, 0.6652), "convabuse": (0.8625, 0.6114), "mdagreement": (0.7695, 0.6466)}


def default_grid() -> None:
    for name, target in TEST_CE.items():
        cost = wel("baselines", "--config", name, "--workdir", SCRATCH / name)
        summary = json.loads((SCRATCH / name / "baselines.json").read_text())
        model, scores = min(summary["results"].items(), key=lambda pair: pair[1]["dev"]["ce"])
        show(f"{name}: minutes", cost.seconds / 60, most=MINUTES.get(name))
        for metric in ("f1", "ce", "md"):
            most = target if metric == "ce" else None
            show(f"{name}: {model}, test {metric}", scores["test"][metric], most=most)
        for weighting, changes in summary["weighting"].items():
            shown = ["{} {:+.4f} [{:+.4f}, {:+.4f}]".format(k, *v) for k, v in changes.items()]
            print(f"  {weighting}:", *shown)


def papers_cell() -> None:
    flags = [
        f"--config.baselines.{x}" for x in ("features=tfidf", "learners=random_forest", "splits=5")
    ]
    for name, published in PAPER.items():
        wel("baselines", "--config", name, *flags, "--workdir", SCRATCH / name)
        row = pd.read_csv(SCRATCH / name / "grid.csv", index_col="weighting").loc["none"]
        for metric, theirs in zip(("f1", "balanced_accuracy"), published):
            show(
                f"{name}: TF-IDF forest over five splits, {metric}",
                row[metric],
                least=theirs - 0.03,
            )


if __name__ == "__main__":
    measure.main(default_grid, papers_cell)

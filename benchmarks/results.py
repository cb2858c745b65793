"""The main table of docs/results.md, from the reports of the four `:best` runs.

python benchmarks/results.py [FOLDER...]

By default it reads checkpoints/DATASET-best-seed0.
"""

import json
import sys
from pathlib import Path

DATASETS = {
    "armis": "ArMIS",
    "convabuse": "ConvAbuse",
    "hsbrexit": "HS-Brexit",
    "mdagreement": "MD-Agreement",
}
METHODS = {
    "wel": "**`wel`**",
    "wel_md": "**`wel_md`**",
    "averaging": "Averaging",
    "encoder_alone": "BERT-CE, same encoder",
    "linear_alone": "Best classical baseline",
}
METRICS = ("f1", "ce", "md")
# Huang et al. (2025), Table 3's Random row and the best of Table 8, as F1, plain CE and MD.
PAPER = {
    "armis": ((0.731, 0.571, 0.530), (0.779, 0.559, 0.503)),
    "convabuse": ((0.933, 0.225, 0.175), (0.941, 0.232, 0.159)),
    "hsbrexit": ((0.911, 0.340, 0.273), (0.917, 0.359, 0.235)),
    "mdagreement": ((0.816, 0.509, 0.365), (0.821, 0.509, 0.363)),
}


def short(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def rows(report: dict) -> list[list[str]]:
    name = report["config"]["data"]["name"]

    def cell(method: str, metric: str) -> str:
        low, high = map(short, report["intervals"][method]["test"][metric])
        return f"{short(report['results'][method]['test'][metric])} [{low}, {high}]"

    ours = [[title, *(cell(method, m) for m in METRICS)] for method, title in METHODS.items()]
    titles = "The paper, Table 3", "The paper, best of Table 8"
    theirs = [[title, *map(short, scores)] for title, scores in zip(titles, PAPER[name])]
    first = [f"**{DATASETS[name]}**", f"{report['seconds'] / 60:.0f} minutes", *[""] * 5]
    return [[label, *row] for label, row in zip(first, ours + theirs)]


if __name__ == "__main__":
    print("| | | F1 | CE | MD |\n|---|---|---|---|---|")
    for folder in sys.argv[1:] or [f"checkpoints/{name}-best-seed0" for name in DATASETS]:
        for row in rows(json.loads(Path(folder, "report.json").read_text())):
            print("|", " | ".join(row), "|")

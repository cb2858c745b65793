"""The main table of docs/results.md, from the reports of the four `:best` runs.

python benchmarks/results.py FOLDER...

Each folder is one run. Its test scores are printed with their 95% intervals.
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
    "encoder_alone": "The main encoder",
    "frozen_alone": "The frozen encoder",
    "linear_alone": "The linear member",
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
        score = report["results"][method]["test"][metric]
        low, high = report["intervals"][method]["test"][metric]
        return f"{short(score)} [{short(low)}, {short(high)}]"

    ours = [[title, *(cell(method, m) for m in METRICS)] for method, title in METHODS.items()]
    titles = "The paper, Table 3", "The paper, best of Table 8"
    theirs = [[title, *map(short, scores)] for title, scores in zip(titles, PAPER[name])]
    first = [f"**{DATASETS[name]}**", f"{report['seconds'] / 60:.0f} minutes", *[""] * 6]
    return [[label, *row] for label, row in zip(first, ours + theirs)]


if __name__ == "__main__":
    print("| | | F1 | CE | MD |\n|---|---|---|---|---|")
    for folder in map(Path, sys.argv[1:]):
        report = json.loads((folder / "report.json").read_text())
        for row in rows(report):
            print("|", " | ".join(row), "|")

"""The memory that training on eight windows takes, against the same tokens as texts of their own.

python benchmarks/windows.py
"""

import json

import measure
import pandas as pd
from measure import SCRATCH, show, wel

WINDOWS, WORDS_IN_A_WINDOW, LONG_TEXTS = 8, 126, 48
WORDS = [
    "the",
    "of",
    "and",
    "to",
    "in",
    "was",
    "is",
    "for",
    "on",
    "with",
    "he",
    "it",
    "at",
    "by",
    "his",
    "from",
    "that",
    "as",
]  # A token each.


def peak(name: str, windows: int) -> float:
    """Train for an epoch with 128 windows in each batch, and return the peak gigabytes."""
    count = LONG_TEXTS * WINDOWS // windows
    length = windows * WORDS_IN_A_WINDOW
    texts = [
        " ".join(pd.Series(WORDS).sample(length, replace=True, random_state=seed))
        for seed in range(count)
    ]
    splits = ["train"] * (count - 4) + ["dev"] * 4
    table = pd.DataFrame({"text": texts, "label": ["a", "b"] * (count // 2), "split": splits})
    table.to_csv(SCRATCH / f"{name}.csv", index=False)
    settings = {"text.windows": windows, "train.batch_size": 16 * WINDOWS // windows}
    settings |= {"train.epochs": 1, "linear": False}
    flags = [f"--config.{key}={json.dumps(value)}" for key, value in settings.items()]
    return wel(
        "run", "--data", SCRATCH / f"{name}.csv", *flags, "--workdir", SCRATCH / name
    ).gigabytes


def memory() -> None:
    as_rows, as_windows = peak("rows", 1), peak("windows", WINDOWS)
    show("as rows: GB", as_rows)
    show("as windows: GB", as_windows)
    show("  times as much", as_windows / as_rows, most=1.3)


if __name__ == "__main__":
    measure.main(memory)

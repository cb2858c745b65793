"""The default run beside the tools that a team would pick instead, on the same files.

python benchmarks/rivals.py SCORES.csv [--datasets ...] [--sizes ...] [--tools ...] [--scored dev]

It needs the `rivals` extra, which may be in another environment whose Python is WEL_PEER_PYTHON.
It takes hours on two cores. Each run adds a row to SCORES.csv, so the same command goes on from
where it was, and prints the tables.

Each tool trains on a sample of a dataset's train split, and gets a quarter as many dev items. It is
scored on up to 1,000 items of the test split. To work on the default, pass `--scored dev`: the
scored items are then train and dev items that the sample left over, and test is not read.
"""

import argparse
import itertools
import os
import shutil
import sys
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from measure import SCRATCH
from sklearn.metrics import f1_score

from wel_jax import Annotations, Ensemble
from wel_jax.config.load import load_plan
from wel_jax.data.sources import load
from wel_jax.models.language import resolve_encoder

DATASETS = ("mdagreement", "convabuse", "hsbrexit", "armis", "csc")
SEEDS_BY_SIZE = {100: 3, 500: 3, 2000: 1}
TOOLS = {
    "wel": "wel-jax",
    "wel_fine_tuned": "wel-jax, fine-tuned",
    "setfit": "SetFit",
    "trainer": "Trainer",
    "soft_trainer": "Trainer, soft labels",
    "model2vec": "model2vec",
}
MOST_SCORED = 1000
MALLOC = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=2147483647:glibc.malloc.hugetlb=1"
"""The `wel` command keeps its freed memory, on huge pages. This gives the peers the same gain."""
CELL = ["dataset", "size", "seed", "scored"]


def sampled(data: Annotations, size: int, seed: int, scored: str) -> dict[str, np.ndarray]:
    """Return the indices of the items to train on, to tune on and to score."""
    rng = np.random.default_rng(seed)
    train, dev, test = (rng.permutation(data.indices(name)) for name in ("train", "dev", "test"))
    left_over = rng.permutation(np.concatenate([train[size:], dev[size // 4 :]]))
    held_out = test if scored == "test" else left_over
    return {"train": train[:size], "dev": dev[: size // 4], "scored": held_out[:MOST_SCORED]}


def write_files(data: Annotations, items: dict[str, np.ndarray], folder: Path) -> None:
    """Write each part as texts and votes. Of several fields, only the judged one is kept."""
    for name, indices in items.items():
        table = pd.DataFrame(data.votes[indices], columns=[f"votes_{c}" for c in data.classes])
        table.insert(0, "text", [data.texts[item][-1] for item in indices])
        table.insert(0, "id", indices)
        table.to_csv(folder / f"{name}.csv", index=False)


def run_tool(
    tool: str, folder: Path, data: Annotations, seed: int
) -> tuple[np.ndarray, measure.Cost]:
    """Run one tool's whole command, and return its shares for the scored items, and its cost."""
    train, dev, scored = (folder / f"{name}.csv" for name in ("train", "dev", "scored"))
    if tool.startswith("wel"):
        flags = ["--data", train, "--dev", dev, "--test", scored, f"--config.seed={seed}"]
        if tool == "wel_fine_tuned":
            flags.append("--config.members.kind=encoder")
        cost = measure.wel("run", *flags, "--workdir", folder / "wel")
        model = Ensemble.load(folder / "wel")
        shares = model.predict_proba(pd.read_csv(scored, keep_default_na=False)["text"])
        return shares[:, [model.classes.index(name) for name in data.classes]], cost

    encoder, _ = resolve_encoder("auto", [text[-1:] for text in data.part("train").texts])
    script = Path(__file__).with_name("rival_tools.py")
    python = os.environ.get("WEL_PEER_PYTHON", sys.executable)
    if tool == "model2vec":  # Its users download a static model, so making one is not timed.
        static = SCRATCH / f"static-{Path(encoder).name}"
        if not static.exists():
            measure.python(script, "distil", static, encoder, seed, program=python)
        encoder = str(static)
    cost = measure.python(
        script, tool, folder, encoder, seed, program=python, GLIBC_TUNABLES=MALLOC
    )
    return np.load(folder / "shares.npy"), cost


def scores_of(shares: np.ndarray, scored: Annotations) -> dict[str, float]:
    """Return CE against people's shares, and macro F1 on the items that have a majority.

    Shares are kept at 1 in 1,000 or more. Otherwise a class that a tool never saw as a majority
    would decide its CE.
    """
    shares = np.maximum(shares, 1e-3)
    shares /= shares.sum(1, keepdims=True)
    votes = scored.votes
    has_majority = (votes == votes.max(1, keepdims=True)).sum(1) == 1
    actual, predicted = votes.argmax(1)[has_majority], shares.argmax(1)[has_majority]
    soft = votes / votes.sum(1, keepdims=True)
    return {
        "ce": -(soft * np.log(shares)).sum(1).mean(),
        "macro_f1": f1_score(actual, predicted, average="macro"),
    }


def print_tables(rows: pd.DataFrame) -> None:
    """Print each figure's mean over the seeds, by dataset and size, and the ratios of time."""
    for figure, digits in {"ce": 3, "macro_f1": 3, "seconds": 0, "gigabytes": 1}.items():
        table = rows.pivot_table(figure, ["dataset", "items"], "tool")
        table = table[[tool for tool in TOOLS if tool in table]].rename(columns=TOOLS)
        print(f"\n{figure}\n\n{table.round(digits).reset_index().to_markdown(index=False)}")
    seconds = rows.query("size == 500").pivot_table("seconds", CELL, "tool")
    for tool, least in {"setfit": 5, "trainer": 1.3}.items():
        if {"wel", tool} <= set(seconds):
            ratio = (seconds[tool] / seconds["wel"]).median()
            measure.show(f"500 items: times faster than {TOOLS[tool]}", ratio, least=least)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument(
        "--sizes", nargs="+", type=int, choices=SEEDS_BY_SIZE, default=SEEDS_BY_SIZE
    )
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--seeds", type=int, default=3, help="at most so many")
    parser.add_argument("--scored", choices=("test", "dev"), default="test")
    args = parser.parse_args()

    rows = pd.read_csv(args.scores).to_dict("records") if args.scores.exists() else []
    for size, dataset in itertools.product(args.sizes, args.datasets):
        data = load(load_plan(dataset).data).annotations
        seeds = range(min(args.seeds, SEEDS_BY_SIZE[size]))
        for seed, tool in itertools.product(seeds, args.tools):
            key = dict(zip(CELL, (dataset, size, seed, args.scored)), tool=tool)
            items = sampled(data, size, seed, args.scored)
            if not len(items["scored"]) or any(key.items() <= row.items() for row in rows):
                continue
            folder = SCRATCH / "-".join(map(str, key.values()))
            folder.mkdir()
            write_files(data, items, folder)
            shares, cost = run_tool(tool, folder, data, seed)
            shutil.rmtree(folder)
            scores = scores_of(shares, data.select(items["scored"]))
            costs = {"seconds": cost.seconds, "gigabytes": cost.gigabytes}
            rows.append({**key, "items": len(items["train"]), **scores, **costs})
            print(rows[-1], flush=True)
            pd.DataFrame(rows).to_csv(args.scores, index=False)
    print_tables(pd.DataFrame(rows).query("scored == @args.scored"))


if __name__ == "__main__":
    main()

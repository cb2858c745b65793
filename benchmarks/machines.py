"""What a language model's labels are worth, beside a few people's, on the politeness data.

GPT-4o labelled 4,000 texts and people some of those. The other 1,480 are scored against people.

python benchmarks/machines.py [--splits 0 1 2] [--sizes 100 300 1000] [--useless]
"""

import argparse
import json

import numpy as np
import pandas as pd
from measure import SCRATCH, SHARED, wel

MACHINE_LABELLED = 4000
ROWS = {
    "people_only": "People's labels alone",
    "wel": "With the members that the machine taught",
    "given_machines": "And given its label and confidence for each text",
    "machine:gpt4o": "The machine's label and confidence alone, calibrated",
}


def scores_on_test(train: pd.DataFrame, test: pd.DataFrame, name: str, *flags: str) -> dict:
    """Train with the defaults on the column `human`, and return each method's test CE."""
    folder = SCRATCH / name
    train.to_csv(f"{folder}-learn.csv", index=False)
    test.to_csv(f"{folder}-score.csv", index=False)
    files = ["--data", f"{folder}-learn.csv", "--test", f"{folder}-score.csv"]
    cost = wel("run", *files, "--label=human", "--workdir", folder, *flags)
    results = json.loads((folder / "report.json").read_text())["results"]
    scores = {method: by_split["test"]["ce"] for method, by_split in results.items()}
    shown = {method: round(scores[method], 4) for method in ROWS if method in scores}
    print(f"{name}, {cost.seconds:.0f} s: {shown}", flush=True)
    return scores


def with_machine(pool: pd.DataFrame, test: pd.DataFrame, size: int, name: str) -> dict:
    """Score a run in which people labelled only the first `size` texts of the pool."""
    train = pool.assign(human=pool["human"].where(np.arange(len(pool)) < size))
    flags = ["--machine=gpt4o", "--confidence=gpt4o=gpt4o_confidence"]
    return scores_on_test(train, test, name, *flags)


def machine_as_truth(pool: pd.DataFrame, test: pd.DataFrame, name: str) -> float:
    """Score a run that takes the machine's labels for people's."""
    columns = ["id", "text", "human"]
    return scores_on_test(pool.assign(human=pool["gpt4o"])[columns], test[columns], name)["wel"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--useless", action="store_true", help="make the machine useless instead")
    args = parser.parse_args()

    texts = pd.read_csv(SHARED / "machines" / "politeness.csv")
    rows = []
    for split in args.splits:
        shuffled = texts.sample(frac=1, random_state=split)
        if args.useless:
            rng = np.random.default_rng(split)
            answers = rng.choice(["polite", "impolite"], len(texts))
            confidence = rng.permutation(texts["gpt4o_confidence"])  # It tells the label too.
            for kind, labels in {"random": answers, "constant": "polite"}.items():
                useless = shuffled.assign(gpt4o=labels, gpt4o_confidence=confidence)
                pool, test = useless[:MACHINE_LABELLED], useless[MACHINE_LABELLED:]
                scores = with_machine(pool, test, args.sizes[0], f"{kind}-{split}")
                rows += [(title, kind, scores[method]) for method, title in ROWS.items()]
            continue
        pool, test = shuffled[:MACHINE_LABELLED], shuffled[MACHINE_LABELLED:]
        for size in args.sizes:
            scores = with_machine(pool, test, size, f"people{size}-{split}")
            rows += [(title, size, scores[method]) for method, title in ROWS.items()]
        as_truth = machine_as_truth(pool, test, f"as-truth-{split}")
        rows += [("The machine's labels taken as the truth", size, as_truth) for size in args.sizes]
    table = pd.DataFrame(rows, columns=["CE", "labels", "ce"])
    print(table.pivot_table("ce", "CE", "labels", sort=False).to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main()

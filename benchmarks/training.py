"""Training and prediction against PyTorch, on HS-Brexit.

python benchmarks/training.py [step] [whole] [prediction] [scaling] [streaming]

It needs the `peer` extra. transformers imports PyTorch wherever it finds it, which slows our
start, so `WEL_PEER_PYTHON` may name another environment's Python that has the extra.
"""

import json
import os
import sys
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from measure import SCRATCH, show, wel

from wel_jax.config.load import load_plan
from wel_jax.data.sources import load
from wel_jax.members.recipes import with_recipe
from wel_jax.models.hub import load_pretrained
from wel_jax.models.text import model_input

HERE = Path(__file__).parent
TINY = "--config.encoder.name=google/bert_uncased_L-2_H-128_A-2"
DATA = load(load_plan("hsbrexit").data).annotations


def peer(spec: str, *arguments: object) -> measure.Cost:
    config = load_plan(spec).groups[0]
    if config.trunk:  # The peer trains whole encoders, so it takes the trunk's recipe.
        config = config.trunk_alone()
    config = with_recipe(config, load_pretrained(config.encoder.name).architecture)
    parts = {s: DATA.part(s) for s in ("train", "dev", "test")}
    job = {
        **{
            name: [model_input(text, config.text)[0] for text in part.texts]
            for name, part in parts.items()
        },
        "share": parts["train"].soft[:, 1].tolist(),
        "dev_soft": parts["dev"].soft.tolist(),
        "dev_hard": parts["dev"].hard.tolist(),
        "encoder": config.encoder.name,
        "pooling": config.encoder.pooling,
        "rate": config.train.learning_rate,
        "epochs": config.train.epochs,
    }
    (SCRATCH / "job.json").write_text(json.dumps(job))
    python = os.environ.get("WEL_PEER_PYTHON", sys.executable)
    return measure.python(HERE / "peer.py", SCRATCH / "job.json", *arguments, program=python)


def step() -> None:
    """MiniLM's epoch is so short that noise moves it, so it has the median of three rounds."""
    encoders = [("MiniLM", "hsbrexit:fast", 3, 1.3), ("BERT-base", "hsbrexit", 1, 1.35)]
    for name, spec, rounds, least in encoders:
        pairs = []
        for _ in range(rounds):
            ours = json.loads(measure.python(HERE / "one_member.py", spec).out)
            pairs.append((ours, float(peer(spec, "step").out)))
        pairs.sort(key=lambda pair: pair[0]["items"] / pair[1])
        ours, theirs = pairs[rounds // 2]
        show(f"{name}: PyTorch, items per second", theirs)
        show(f"{name}: ours, items per second", ours["items"])
        show(f"{name}: ours over PyTorch", ours["items"] / theirs, least=least)
        show(f"{name}: seconds to compile and start", ours["compile"])
        show(f"{name}: the machine's matrix-multiply rate, GFLOP/s", ours["rate"] / 1e9)
        show(f"{name}: the step's share of that", ours["share"])


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def whole() -> None:
    ours, theirs = SCRATCH / "ours", SCRATCH / "theirs"
    cold = wel("--config", "hsbrexit:fast", "--workdir", ours)
    print(cold.out.partition("\n\n")[0], flush=True)
    show("the whole command, compilation included: seconds", cold.seconds)
    show("  of which compiling", cold.compiling)
    show("  GB", cold.gigabytes)
    pytorch = peer("hsbrexit:fast", "train", theirs)
    show("ten members in PyTorch: seconds", pytorch.seconds)
    show("  ours is this many times faster", pytorch.seconds / cold.seconds, least=5.5)
    show("  and with compiling left out", pytorch.seconds / (cold.seconds - cold.compiling))
    searched = json.loads(wel("search", theirs / "stack.npz", "--json").out)["results"]
    limit = min(scores["dev"]["ce"] for scores in searched.values())
    report = json.loads((ours / "report.json").read_text())
    show("dev CE, PyTorch's members, the better of averaged and searched", limit)
    show("dev CE, ours", report["results"]["wel"]["dev"]["ce"], most=limit + 0.01)

    show("checkpoints, PyTorch: MB", megabytes(theirs))
    show("checkpoints, ours: MB", megabytes(ours))
    show("  times smaller", megabytes(theirs) / megabytes(ours), least=4)


def prediction() -> None:
    """The time does not depend on the weights, so the peer's ten models are not trained."""
    ours, theirs, texts = SCRATCH / "ours", SCRATCH / "untrained", SCRATCH / "texts.txt"
    wel("--config", "hsbrexit:fast", "--workdir", ours)
    peer("hsbrexit:fast", "save", theirs)
    texts.write_text("\n".join([" ".join(text.split()) for (text,) in DATA.texts] * 3))
    slow = peer("hsbrexit:fast", "predict", theirs, texts)
    kept = np.count_nonzero(json.loads((ours / "report.json").read_text())["weights"])
    show(f"predicting {3 * len(DATA)} texts, PyTorch: seconds", slow.seconds)
    for precision in ("auto", "float32"):
        fast = wel("predict", ours, texts, "--precision", precision)
        show(f"our {kept} members, --precision {precision}: seconds", fast.seconds)
        show("  of which compiling", fast.compiling)
        show("  times faster", slow.seconds / fast.seconds, least=3.5)


def scaling() -> None:
    """With a two-layer encoder and one epoch, so that it takes minutes."""

    def run(copies: int, members: int) -> measure.Cost:
        rows = [
            {"text": f"{text} {copy}", "split": split, "votes_0": votes[0], "votes_1": votes[1]}
            for (text,), split, votes in zip(DATA.texts, DATA.split, DATA.votes)
            for copy in range(copies)
        ]
        pd.DataFrame(rows).to_csv(SCRATCH / "copies.csv", index=False)
        folder = SCRATCH / f"run-{copies}-{members}"
        return wel(
            "--data",
            SCRATCH / "copies.csv",
            TINY,
            "--config.train.epochs=1",
            f"--config.members.count={members}",
            "--workdir",
            folder,
        )

    base = run(1, 10)
    show("the two-layer encoder: seconds", base.seconds)
    for name, cost in (("items", run(10, 10)), ("members", run(1, 100))):
        show(f"ten times the {name}: times as long", cost.seconds / base.seconds, most=10)
        show(f"ten times the {name}: GB", cost.gigabytes, most=12)


def streaming() -> None:
    """One two-layer member, on texts of three words."""
    single = [
        "--config.members.count=1",
        "--config.members.trunk=independent",
        "--config.train.epochs=1",
    ]
    wel("--config", "hsbrexit:fast", TINY, *single, "--workdir", SCRATCH / "single")
    starts = [[word for word in text.split() if word.isalpha()][:3] for (text,) in DATA.texts]
    for rows in (100_000, 1_000_000):
        pd.DataFrame(
            {"id": range(rows), "text": np.resize([" ".join(x) for x in starts], rows)}
        ).to_csv(SCRATCH / "rows.csv", index=False)
        cost = wel(
            "predict", SCRATCH / "single", SCRATCH / "rows.csv", "--out", SCRATCH / "out.csv"
        )
        assert pd.read_csv(SCRATCH / "out.csv")["id"].tolist() == list(range(rows))
        show(f"predicting {rows:,} rows: GB", cost.gigabytes, most=2)


if __name__ == "__main__":
    measure.main(step, whole, prediction, scaling, streaming)

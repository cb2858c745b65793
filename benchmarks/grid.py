"""`wel sweep --over` against a command for each setting, and adapters against whole members.

python benchmarks/grid.py [shared_trunk] [own_trunks] [devices] [adapters]

The grids use a two-layer BERT, or the encoder that WEL_ENCODER names. The commands of a grid share
their cache of compiled programs, as a user's would. Both sides start with an empty one.
"""

import itertools
import json
import os

import measure
import pandas as pd
from measure import SCRATCH, show, wel

ENCODER = os.environ.get("WEL_ENCODER", "google/bert_uncased_L-2_H-128_A-2")
SMALL = ["--config=hsbrexit:fast", f"--config.encoder.name={ENCODER}"]
RATES = ["2e-5", "3e-5", "5e-5", "1e-4", "2e-4", "3e-4", "5e-4", "1e-3"]
TOPS = {"members.learning_rate": RATES, "members.weight_decay": ["0", "0.01", "0.1", "1"]}
TRUNKS = {"train.learning_rate": RATES, "train.dropout": ["0", "0.05", "0.1", "0.2"]}


def swept(name: str, flags: list[str], axes: dict) -> tuple[measure.Cost, pd.DataFrame]:
    over = [f"--over={key}={','.join(values)}" for key, values in axes.items()]
    cost = wel("sweep", *flags, *over, "--workdir", SCRATCH / name)
    return cost, pd.read_csv(SCRATCH / name / "runs.csv")


def report_of(folder) -> dict:
    return json.loads((folder / "report.json").read_text())


def against_commands(name: str, flags: list[str], axes: dict, least: float) -> None:
    cost, runs = swept(name, flags, axes)
    show(f"a sweep of {len(runs)} settings: seconds", cost.seconds)
    show("  peak GB", cost.gigabytes)
    seconds, scores = 0.0, []
    for number, values in enumerate(itertools.product(*axes.values())):
        setting = [f"--config.{key}={value}" for key, value in zip(axes, values)]
        folder = SCRATCH / f"{name}-{number}"
        seconds += wel("run", *flags, *setting, "--workdir", folder, cache=name).seconds
        scores.append(report_of(folder)["results"]["wel"]["test"]["ce"])
    show("a command for each: seconds", seconds)
    show("  times slower", seconds / cost.seconds, least=least)
    show("  the largest difference in test CE", abs(runs["test_ce"] - scores).max(), most=2e-3)


def shared_trunk() -> None:
    """Three members on each cell's trunk, which is the same in all."""
    against_commands("tops", [*SMALL, "--config.members.count=3"], TOPS, least=5)


def own_trunks() -> None:
    """A whole encoder for each cell."""
    against_commands("trunks", [*SMALL, "--config.members.count=0"], TRUNKS, least=1.5)


def devices() -> None:
    """Four trunks with two tops each, in float32, on one device and on four simulated ones."""
    flags = [*SMALL, "--config.members.count=2", "--config.train.precision=float32"]
    axes = {"train.dropout": TRUNKS["train.dropout"], "train.epochs": ["1"]}
    tables = []
    for count in (1, 4):
        os.environ["JAX_NUM_CPU_DEVICES"] = str(count)
        _, runs = swept(f"devices-{count}", flags, axes)
        tables.append(runs.select_dtypes("number"))
    del os.environ["JAX_NUM_CPU_DEVICES"]
    show("the largest difference in runs.csv", abs(tables[0] - tables[1]).max(axis=None), most=1e-3)


def adapters() -> None:
    """Ten independent MiniLM members, whole and as adapters."""
    megabytes = {}
    for trunk in ("independent", "adapters"):
        folder = SCRATCH / trunk
        flags = ["--config=hsbrexit:fast", f"--config.members.trunk={trunk}", "--workdir", folder]
        show(f"{trunk}: seconds", wel("run", *flags).seconds)
        megabytes[trunk] = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
        show("  MB on disk", megabytes[trunk])
        for split, scores in report_of(folder)["results"]["wel"].items():
            show(f"  {split} CE", scores["ce"])
    show("adapters' share of the disk", megabytes["adapters"] / megabytes["independent"], most=0.2)


if __name__ == "__main__":
    measure.main(shared_trunk, own_trunks, devices, adapters)

"""Which members earn their cost on a user's own data.

python benchmarks/lineup.py [DATASET...]

Up to 600 of each dataset's train and dev items are dealt into six parts. In each of three folds,
three parts train, one tunes and two are scored, so every item is scored once. Test is not read.
"""

import dataclasses
import sys
import time

import measure
import numpy as np
import pandas as pd

from wel_jax import Stack, load_config, train
from wel_jax.annotators.traits import Roster
from wel_jax.config.load import load_plan
from wel_jax.data import sources
from wel_jax.data.clusters import cluster_numbers
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.calibration import averaged, calibrated
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.weighting import fit_readout
from wel_jax.evaluation.judgements import Judgements
from wel_jax.evaluation.people import with_people
from wel_jax.evaluation.scores import readouts
from wel_jax.pipeline.people import fit_people
from wel_jax.runtime import process

DATASETS = ("armis", "convabuse", "hsbrexit", "mdagreement", "paraphrase", "csc")
ITEMS, FOLDS = 600, 3
PLAN = load_plan()


def folds(name):
    data = sources.load(load_plan(name).data).annotations
    rng = np.random.default_rng(0)
    data = data.select(np.sort(rng.permutation(np.flatnonzero(data.split != "test"))[:ITEMS]))
    part = rng.permutation(len(data))[cluster_numbers(data)] % 6
    splits = np.array(["test", "test", "dev", "train", "train", "train"])
    return [dataclasses.replace(data, split=splits[(part + 2 * k) % 6]) for k in range(FOLDS)]


def joined(*stacks):
    splits = {
        name: split._replace(logits=np.concatenate([x.splits[name].logits for x in stacks]))
        for name, split in stacks[0].splits.items()
    }
    return dataclasses.replace(
        stacks[0], splits=splits, members=sum((x.members for x in stacks), ())
    )


def scored(data, folder, join):
    seconds, stacks = {}, {}
    for count in (0, 10):  # The tops are added to the same trunk.
        started, keys = time.process_time(), {"members.count": count, "text.join": join}
        train(data, workdir=folder, config=load_config("base", keys | {"annotators.model": False}))
        seconds[count] = time.process_time() - started
        stacks[count] = Stack.load(folder / "stack.npz")
    stack, trunk = stacks[10], stacks[0].select([0])
    tops, linear, test = stack.select(slice(10)), stack.select([10]), data.part("test")

    def ce(probs):
        return -(test.distributions * np.log(probs)).sum(-1).mean()

    found = {"the trunk, or `single`": ce(trunk.splits["test"].distributions[0])}
    dev = trunk.splits["dev"]
    alone = calibrated(
        averaged(np.zeros(1, int), data.task.shape), dev.distributions, dev.targets.soft, 3
    )
    found["the trunk, calibrated"] = ce(read_out(trunk.splits["test"].distributions, alone))
    lineups = {"ten tops": [tops], "ten tops and the linear member": [tops, linear]}
    lineups |= {
        "all of them": [trunk, tops, linear],
        "the trunk and the linear one": [trunk, linear],
    }
    for name, parts in lineups.items():
        groups = np.repeat(np.arange(len(parts)), [len(x.members) for x in parts])
        readout = fit_readout(both := joined(*parts), groups, PLAN.readout, None)
        probs = {split: read_out(x.distributions, readout) for split, x in both.splits.items()}
        found[name] = ce(probs["test"])
    model = Manifest(data.task, data.fields, (), readout, data.part("train").prior)
    people, _ = fit_people(PLAN.annotators, data, Roster.of(data.annotators), probs["dev"])
    judges = Audience.of_judgements(people, test)
    methods = with_people(readouts(probs["test"], model), Judgements(test), model, judges)
    found["annotator error, blind"] = methods["blind"].own_labels.item_errors.mean()
    found["with the annotator model"] = methods["wel"].own_labels.item_errors.mean()
    return found | {"CPU seconds without tops": seconds[0], "to add them": seconds[10]}


if __name__ == "__main__":
    process.tune_process()
    table = {}
    for name in sys.argv[1:] or DATASETS:
        join = "last" if name == "convabuse" else "auto"
        each = [scored(x, measure.SCRATCH / f"{name}{k}", join) for k, x in enumerate(folds(name))]
        table[name] = pd.DataFrame(each).mean()
        print(pd.DataFrame(table).round(4).to_string(), "", sep="\n", flush=True)

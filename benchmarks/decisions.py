"""Estimates beside ppi_py, thresholds beside MAPIE, and unfamiliar texts. Both are in `peer`.

python benchmarks/decisions.py [simulated] [resampled] [thresholds] [unfamiliar] [million]

The parts on MD-Agreement train the default model once. To keep it, name a folder in WEL_MD_RUN.
"""

import dataclasses
import functools
import json
import os
import time
import warnings
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from wel_jax import Ensemble, Stack, WelError
from wel_jax.config.load import load_plan
from wel_jax.ensemble import model as predicting
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.weighting import fit_readout
from wel_jax.estimates.pool import Grouping
from wel_jax.estimates.predictors import Predictions
from wel_jax.estimates.shares import Sample, estimate_shares
from wel_jax.evaluation.acceptance import accepted, fit_acceptance, mistakes
from wel_jax.evaluation.thresholds import caught, fit_thresholds
from wel_jax.machine_labels import MachineLabels
from wel_jax.questions import OneLabel

SAMPLES = 1000
SPLITS = 200
SHARES = (0.03, 0.1, 0.3, 0.7)
PLAN = load_plan("base")
AIMS = (("recall", 0.9), ("precision", 0.7), ("error", 0.1), ("error", 0.15))
TASK = OneLabel(("0", "1"))
TWEETS = measure.SHARED / "lewidi" / "LeWiDi_2-2023"


def as_answers(shares):
    return np.stack([1 - shares, shares], -1)[:, None]


def intervals(truth, predictions, score, labelled):
    """Return the coverage and the width, over the sample's own, of our intervals and of PPI++."""
    from ppi_py import ppi_mean_ci

    rng, outcomes = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        rows = rng.choice(len(truth), labelled, replace=False)
        sample = Sample(rows, as_answers(truth[rows]), Grouping.whole(len(truth)))
        ours = estimate_shares(sample, predictions, by=None)[1]
        peer = ppi_mean_ci(truth[rows], score[rows], np.delete(score, rows), alpha=0.05)
        outcomes.append([ours.estimate[1:], np.ravel(peer), ours.alone[1:]])
    low, high = np.moveaxis(outcomes, -1, 0)
    coverage = ((low <= truth.mean()) & (truth.mean() <= high)).mean(0)
    width = np.nanmean(high - low, 0) / (high - low)[:, 2].mean()
    return {
        "covers": coverage[0],
        "width": width[0],
        "peer covers": coverage[1],
        "peer width": width[1],
    }


def report(rows):
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string(), flush=True)
    measure.show("least coverage", table["covers"].min(), least=0.93)
    measure.show("most coverage", table["covers"].max(), most=0.98)


def simulated():
    """Pools of 20,000. The good predictor's scores for the classes are 2.5 deviations apart."""
    rows = {}
    for kind, separation in {"good": 2.5, "useless": 0}.items():
        for share in SHARES:
            rng = np.random.default_rng(0)
            truth = 1.0 * (rng.random(20_000) < share)
            evidence = rng.normal(size=len(truth)) + separation * (truth - 0.5)
            score = expit(2.5 * evidence + logit(share))
            predictions = Predictions.of(TASK, as_answers(score), None)
            for labelled in (100, 300):
                rows[kind, share, labelled] = intervals(truth, predictions, score, labelled)
    report(rows)


def pool_with_share(truth, share):
    """Return the rows of a pool of 20,000, drawn from some items to have about this share."""
    tilts = np.linspace(-30, 30, 601)[:, None]
    chances = np.exp(tilts * truth) / np.exp(tilts * truth).sum(1, keepdims=True)
    closest = abs(chances @ truth - share).argmin()
    return np.random.default_rng(0).choice(len(truth), 20_000, p=chances[closest])


def resampled():
    """Politeness with GPT-4o's labels, and MD-Agreement's test votes with the default model."""
    requests = pd.read_csv(measure.SHARED / "machines" / "politeness.csv")
    is_impolite = 1.0 * (requests["human"] == "impolite").to_numpy()
    said = np.where(requests[["gpt4o"]] == "impolite", "1", "0").astype(object)
    gpt = MachineLabels(("gpt4o",), said, requests[["gpt4o_confidence"]].to_numpy())
    test = Stack.load(md_run() / "stack.npz").splits["test"]
    probs = read_out(test.distributions, Ensemble.load(md_run())._manifest.readout)
    rows = {}
    for share in SHARES:
        for labelled in (100, 300):
            pool = pool_with_share(is_impolite, share)
            predictions = Predictions.of(TASK, None, gpt.select(pool))
            score = said[pool, 0].astype(float)
            rows["politeness", share, labelled] = intervals(
                is_impolite[pool], predictions, score, labelled
            )
            votes = test.soft[:, 1].astype(float)
            pool = pool_with_share(votes, share)
            predictions = Predictions.of(TASK, probs[pool], None)
            rows["MD-Agreement", share, labelled] = intervals(
                votes[pool], predictions, probs[pool, 0, 1], labelled
            )
    report(dict(sorted(rows.items())))


@functools.cache
def md_run():
    folder = Path(os.environ.get("WEL_MD_RUN") or measure.SCRATCH / "md")
    if not (folder / "report.json").exists():
        files = sorted(TWEETS.glob("MD-Agreement_dataset/*.json"))
        measure.wel("run", "--data", *files, "--workdir", folder)
    return folder


def part_of(split, items):
    by_item = {name: getattr(split, name) for name in ("soft", "hard", "has_majority", "clusters")}
    selected = {name: cells[items] for name, cells in by_item.items()}
    return split._replace(logits=split.logits[:, items], ids=None, votes=None, **selected)


def mapie_cut(scores, is_positive, risk, level, method):
    """Return MAPIE's threshold for a recall or a precision, or None if it finds none."""
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda values: np.c_[1 - values, values], risk, level, 0.9, fwer_method=method
    )
    return controller.calibrate(scores, is_positive.astype(int)).best_predict_param


def our_outcome(plan, model, dev, probs_of_dev, population, probs):
    """Return the share of all items that our rule takes, and the promised figure on them."""
    no_marks = np.zeros(len(probs), bool)
    if plan.error:
        rule = fit_acceptance(plan, model, [probs_of_dev], dev, no_marks[: len(dev.hard)])
        model = dataclasses.replace(model, acceptance=rule)
        outcome = accepted(model, probs, population.targets, no_marks)
        return outcome["share"], 1 - outcome["error"]
    (threshold,) = fit_thresholds(plan, ["1"], [probs_of_dev], dev)
    outcome = caught(threshold, probs, population.targets)
    return outcome["flagged"], outcome["recall" if plan.recall else "precision"]


def peer_outcome(key, level, model, dev, probs_of_dev, population, probs, method):
    """Return the same for MAPIE. To it, accepting is predicting that the label is right."""

    def scores_and_truth(split, probs):
        if key != "error":
            return probs[:, 0, 1], split.hard == 1
        return model.sureness(probs), ~mistakes(model.decide(probs), split.targets)[0]

    risk = "recall" if key == "recall" else "precision"
    cut = mapie_cut(*scores_and_truth(dev, probs_of_dev), risk, level, method)
    if cut is None:
        raise WelError("no threshold")
    scores, truth = scores_and_truth(population, probs)
    is_taken = scores >= cut
    return is_taken.mean(), is_taken[truth].mean() if key == "recall" else truth[is_taken].mean()


def thresholds():
    """Draw dev anew from MD-Agreement's dev and test, and fit the weights and the rule on it.

    A promise is broken if it fails on all those items, which stand for the new ones.
    """
    stack, model = Stack.load(md_run() / "stack.npz"), Ensemble.load(md_run())._manifest
    real_dev, test = stack.splits["dev"], stack.splits["test"]
    joined = {
        name: np.concatenate([getattr(real_dev, name), getattr(test, name)], int(name == "logits"))
        for name in ("logits", "soft", "hard", "has_majority", "clusters")
    }
    population = test._replace(ids=None, votes=None, **joined)
    rng, rows = np.random.default_rng(0), []
    for dev_size in (200, 1104):
        for _ in range(SPLITS):
            dev = part_of(population, rng.integers(len(population.hard), size=dev_size))
            dev = dev._replace(clusters=None)
            tuning = dataclasses.replace(stack, splits={"dev": dev})
            readout = fit_readout(tuning, np.arange(len(stack.members)), PLAN.readout, None)
            fitted = dataclasses.replace(model, readout=readout, thresholds=())
            given = [fitted, dev, read_out(dev.distributions, readout), population]
            given.append(read_out(population.distributions, readout))
            for key, value in AIMS:
                level = 1 - value if key == "error" else value
                plan = dataclasses.replace(PLAN.threshold, **{key: value})
                methods = {"ours": functools.partial(our_outcome, plan, *given)}
                for name in ("bonferroni_holm", "fixed_sequence"):
                    methods[name] = functools.partial(peer_outcome, key, level, *given, name)
                for name, outcome in methods.items():
                    try:
                        share, figure = outcome()
                    except WelError:
                        share, figure = (1 if key == "recall" else 0), 1
                    rows.append((dev_size, f"{key}={value}", name, share, figure < level))
    table = pd.DataFrame(rows, columns=["dev", "promise", "method", "taken", "broken"])
    print(table.pivot_table(["taken", "broken"], ["dev", "promise"], "method").round(3).to_string())
    broken = table[table["method"] == "ours"].groupby(["dev", "promise"])["broken"].mean()
    measure.show("our promise that is broken most often", broken.max(), most=0.1)

    plan = dataclasses.replace(PLAN.threshold, error=0.15)
    probs = [read_out(split.distributions, model.readout) for split in (real_dev, test)]
    share, right = our_outcome(plan, model, real_dev, probs[0], test, probs[1])
    measure.show(
        "share of test that the real dev's threshold.error=0.15 accepts", share, least=0.25
    )
    measure.show("its error there", 1 - right, most=0.15)


def tweets(name, split):
    items = json.loads((TWEETS / f"{name}_dataset" / f"{name}_{split}.json").read_text())
    return [(item["text"],) for item in items.values()]


def unfamiliar():
    model = Ensemble.load(md_run())
    arabic = [text for split in ("train", "dev", "test") for text in tweets("ArMIS", split)]
    new = tweets("MD-Agreement", "test")
    measure.show("ArMIS marked", predicting.unfamiliar(model, arabic).mean(), least=0.97)
    measure.show("MD-Agreement's test marked", predicting.unfamiliar(model, new).mean(), most=0.03)
    brexit = tweets("HS-Brexit", "train")
    measure.show("HS-Brexit marked", predicting.unfamiliar(model, brexit).mean(), most=0.03)
    predicting.mix(model, new)  # Compiling is not timed.
    seconds = []
    for work in (predicting.mix, predicting.unfamiliar):
        started = time.perf_counter()
        work(model, new)
        seconds.append(time.perf_counter() - started)
    measure.show("time of marking, over that of predicting", seconds[1] / seconds[0], most=0.1)


def million():
    """A million politeness requests with GPT-4o's labels, in twelve months."""
    requests = pd.read_csv(measure.SHARED / "machines" / "politeness.csv")
    pool = requests.sample(10**6, replace=True, random_state=0).assign(id=range(10**6))
    pool = pool.assign(month=pool["id"] % 12 + 1, text=pool["text"] + pool["id"].astype(str))
    pool.drop(columns="human").to_csv(measure.SCRATCH / "pool.csv", index=False)
    pool[["id", "text", "human"]][:1200].to_csv(measure.SCRATCH / "labels.csv", index=False)
    files = [measure.SCRATCH / "pool.csv", "--labels", measure.SCRATCH / "labels.csv"]
    flags = ["--label=human", "--machine=gpt4o", "--confidence=gpt4o=gpt4o_confidence"]
    cost = measure.wel("estimate", *files, *flags, "--by=month")
    measure.show("seconds", cost.seconds, most=30)
    measure.show("GB", cost.gigabytes, most=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measure.main(simulated, resampled, thresholds, unfamiliar, million)

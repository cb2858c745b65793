"""Consensus beside crowd-kit and cleanlab, which are in the `peer` extra.

python benchmarks/consensus.py [weather] [draws] [encoder] [little_text] [simulated] [machines]
    [slow_peers] [size]

The known answers only score. A draw keeps some of each tweet's twenty votes, at random.
"""

import functools
import sys
import time
import warnings

import measure
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from wel_jax import consensus, read_annotations
from wel_jax.annotators.consensus import doubts, estimate, quality
from wel_jax.annotators.item_prior import Machines
from wel_jax.baselines.out_of_fold import folds_of, ngrams, out_of_fold

sys.path.append(str(measure.ROOT / "tests"))
import crowds

GOLD = measure.SHARED / "gold"
SEEDS = 5
CROWD_SEEDS = 2
ACCURACY = {3: 0.86, 2: 0.81, 1: 0.76}


def read(name):
    return pd.read_csv(GOLD / f"weather_{name}.csv", keep_default_na=False)


def drawn(count, seed):
    texts = read("votes").drop_duplicates("id")[["id", "text"]]
    votes = read("all_votes").sample(frac=1, random_state=seed).groupby("id").head(count)
    return votes.merge(texts, on="id").sort_values("id", ignore_index=True)


def ours(votes, **options):
    found = consensus(votes, item="id", **options)
    doubt = votes.merge(
        found.suspects.drop_duplicates(["id", "annotator"]), "left", ["id", "annotator"]
    )
    return found.labels.set_index("id")["label"], doubt["doubt"].to_numpy()


def from_chances(votes, chances):
    chance = chances.stack().reindex(pd.MultiIndex.from_frame(votes[["id", "label"]]))
    return chances.idxmax(axis=1), 1 - chance.fillna(0).to_numpy()


def crowd_kit(name):
    def run(votes):
        from crowdkit import aggregation

        # It was written for pandas 2, whose strings are objects.
        with pd.option_context("future.infer_string", False):
            table = votes[["id", "annotator", "label"]].set_axis(
                ["task", "worker", "label"], axis=1
            )
            return from_chances(
                votes, getattr(aggregation, name)().fit_predict_proba(table.astype(object))
            )

    return run


def crowdlab(votes):
    """It gets our out-of-fold model, fitted to the shares, with the temperature that suits them."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    data = read_annotations(votes, item="id")
    scores = out_of_fold(ngrams(data.texts), folds_of(data.texts), data.soft)
    tried = (softmax(np.log(data.prior[0]) + x * scores, 1) for x in np.arange(0, 12, 0.5))
    probs = max(tried, key=lambda p: (data.soft * np.log(p)).sum())
    matrix = np.full((len(data), len(data.annotators)), np.nan)
    matrix[data.item, data.annotator] = data.label
    found = get_label_quality_multiannotator(matrix, probs, verbose=False)
    labels = np.array(data.classes)[found["label_quality"]["consensus_label"]]
    rows = pd.Index(data.ids).get_indexer(votes["id"])
    columns = pd.Index(data.annotators).get_indexer(votes["annotator"])
    doubt = 1 - found["detailed_label_quality"].to_numpy(float)[rows, columns]
    return pd.Series(labels, data.ids), doubt


METHODS = {"wel consensus": ours, "the same, --no-text": lambda x: ours(x, use_text=False)}
METHODS |= {name: crowd_kit(name) for name in ("MajorityVote", "DawidSkene", "GLAD", "MACE")}
METHODS |= {"CROWDLAB": crowdlab}


def scored(method, votes):
    answers, started = read("answers").set_index("id")["label"], time.perf_counter()
    labels, doubt = method(votes)
    seconds, known = time.perf_counter() - started, votes["id"].isin(answers.index).to_numpy()
    wrong = (votes["label"] != votes["id"].map(answers))[known]
    accuracy = (labels[answers.index] == answers).mean()
    return pd.Series(
        {"accuracy": accuracy, "AP": average_precision_score(wrong, doubt[known]), "s": seconds}
    )


def table(samples, methods=METHODS):
    """Each method's mean over the samples. One that refuses them is left empty."""
    rows = {}
    for name, method in methods.items():
        try:
            each = pd.DataFrame([scored(method, votes) for votes in samples])
        except ValueError as error:
            print(name, "failed:", str(error)[:100])
            continue
        rows[name] = {**each.mean(), "least accuracy": each["accuracy"].min()}
    print((found := pd.DataFrame(rows).T).round(3).to_string(), flush=True)
    return found.iloc[0]


def weather():
    scored(crowd_kit("MajorityVote"), read("votes"))  # The imports are not timed.
    for count, least in ACCURACY.items():
        found = table([read("votes").groupby("id").head(count).reset_index(drop=True)])
        measure.show(f"accuracy with the first {count} votes", found["accuracy"], least)
        measure.show("average precision", found["AP"], 0.9 if count == 3 else None)


def draws():
    for count, least in ACCURACY.items():
        found = table([drawn(count, seed) for seed in range(SEEDS)])
        measure.show(f"mean accuracy on draws of {count}", found["accuracy"], least)
        measure.show("average precision", found["AP"], 0.9 if count == 3 else None)


def encoder():
    for count in ACCURACY:
        methods = {f"--encoder auto, {count} votes": lambda x: ours(x, encoder="auto")}
        table([drawn(count, seed) for seed in range(SEEDS)], methods)


def little_text():
    """Each tweet is cut to its last three characters."""
    table(
        [drawn(3, seed).assign(text=lambda x: "… " + x["text"].str[-3:]) for seed in range(SEEDS)]
    )


QUICK_PEERS = ("MajorityVote", "DawidSkene", "OneCoinDawidSkene")
SLOW_PEERS = ("GLAD", "MACE")


def peer_labels(name, crowd):
    """Return the labels of one of crowd-kit's methods. Dawid-Skene is told the known answers."""
    from crowdkit import aggregation

    data = crowd.data
    # An unnamed vote is by one shared worker, as it is for us.
    worker = np.zeros_like(data.item) if data.annotator is None else data.annotator
    votes = pd.DataFrame({"task": data.item, "worker": worker, "label": data.label})
    known = pd.Series(crowd.known)[crowd.known >= 0]
    options = {"true_labels": known} if name == "DawidSkene" and len(known) else {}
    labels = getattr(aggregation, name)().fit_predict(votes, **options)
    return labels.sort_index().to_numpy()


def scored_crowd(crowd, peers):
    """Return each method's accuracy on the items that are not known, and how our quality fares."""
    data = crowd.data
    posterior = estimate(data, known=crowd.known).posterior
    labels = {"ours": posterior.argmax(1)} | {name: peer_labels(name, crowd) for name in peers}
    scores = {name: (said == crowd.truth)[crowd.known < 0].mean() for name, said in labels.items()}
    if data.annotators:
        share, low, high = quality(data, 1 - doubts(data, posterior), None)
        accuracy = crowds.true_accuracies(crowd)
        scores["quality's error"] = np.average(abs(share - accuracy), weights=data.workloads)
        scores["covered"] = ((low <= accuracy) & (accuracy <= high)).mean()
    return scores


def simulated(peers=QUICK_PEERS):
    """The crowds of `tests/crowds.py`, whose true answers are known."""
    rows = {}
    for case in crowds.CASES:
        by_seed = [
            scored_crowd(case(np.random.default_rng(seed)), peers) for seed in range(CROWD_SEEDS)
        ]
        rows[case.__name__] = pd.DataFrame(by_seed).mean()
        scores = rows[case.__name__]
        lead = scores["ours"] - scores[list(peers)].max()
        measure.show(f"lead over the best peer, {case.__name__}", lead, least=-0.01)
    print(pd.DataFrame(rows).T.round(3).to_string())


def slow_peers():
    """The same beside GLAD and MACE, which takes a quarter of an hour or more."""
    simulated(SLOW_PEERS)


def text_model_of(data):
    return functools.partial(out_of_fold, ngrams(data.texts), folds_of(data.texts))


def machines():
    weather_with_machines()
    politeness_with_a_machine()


def weather_with_machines():
    """Simulated machines join the weather's votes. They err from the majority of all twenty."""
    data = read_annotations(read("votes"))
    majority = read("all_votes").groupby("id")["label"].agg(lambda labels: labels.mode()[0])
    truth = pd.Index(data.classes).get_indexer(majority[list(data.ids)])
    answers = read("answers").set_index("id")["label"]
    is_known = np.isin(data.ids, answers.index)
    known_answers = pd.Index(data.classes).get_indexer(answers[np.array(data.ids)[is_known]])

    def accuracy(text_model, answered):
        labels = estimate(data, text_model, machines=answered).posterior.argmax(1)
        return (labels[is_known] == known_answers).mean()

    kinds = {"1 at random": (1, 0.2), "1 of 60%": (1, 0.6), "3 alike of 60%": (3, 0.6)}
    kinds |= {"6 alike of 60%": (6, 0.6), "1 of 85%": (1, 0.85)}
    for name, text_model in {"no text": None, "text": text_model_of(data)}.items():
        measure.show(f"weather, {name}, no machine", accuracy(text_model, None))
        for kind, (count, skill) in kinds.items():
            rngs = map(np.random.default_rng, range(SEEDS))
            samples = [crowds.like_machines(rng, truth, count, skill) for rng in rngs]
            mean = np.mean([accuracy(text_model, answered) for answered in samples])
            measure.show(f"weather, {name}, {kind}", mean)


def politeness_with_a_machine():
    """GPT-4o labels every text and people a tenth. The others are scored against people."""
    requests = pd.read_csv(measure.SHARED / "machines" / "politeness.csv")
    truth = pd.factorize(requests["human"], sort=True)[0]
    said = pd.factorize(requests["gpt4o"], sort=True)[0]
    gpt = Machines(said[:, None], requests[["gpt4o_confidence"]].to_numpy())
    texts = [(text,) for text in requests["text"]]
    text_model = functools.partial(out_of_fold, ngrams(texts), folds_of(texts))
    measure.show("politeness, GPT-4o's own agreement with people", (said == truth).mean())
    sources = {"text": (text_model, None), "GPT-4o": (None, gpt), "both": (text_model, gpt)}
    for name, (model, answered) in sources.items():
        scores = []
        for seed in range(SEEDS):
            is_judged = np.random.default_rng(seed).random(len(truth)) < 0.1
            crowd = crowds.crowd_of(truth, [np.where(is_judged, truth, -1)], named=False)
            posterior = estimate(crowd.data, model, machines=answered).posterior[~is_judged]
            right = posterior.argmax(1) == truth[~is_judged]
            scores.append([right.mean(), posterior.max(1).mean()])
        agreement, confidence = np.mean(scores, axis=0)
        measure.show(f"politeness, from {name}: agreement with people", agreement)
        measure.show(f"politeness, from {name}: mean chance of the label", confidence)


def size():
    cost = measure.wel("consensus", GOLD / "weather_votes.csv", "--workdir", measure.SCRATCH / "a")
    measure.show("seconds for the weather set", cost.seconds, most=30)
    rng, items, people = np.random.default_rng(0), 200_000, 5_000
    item, who = np.repeat(np.arange(items), 5), rng.integers(people, size=5 * items)
    right = rng.random(len(who)) < rng.uniform(0.3, 0.95, people)[who]
    label = np.where(right, rng.integers(5, size=items)[item], rng.integers(5, size=len(who)))
    votes = pd.DataFrame({"id": item, "annotator": who, "label": np.array([*"abcde"])[label]})
    votes.to_csv(path := measure.SCRATCH / "million.csv", index=False)
    cost = measure.wel("consensus", path, "--workdir", measure.SCRATCH / "b")
    measure.show("seconds for a million judgements with no texts", cost.seconds, most=60)
    measure.show("GB", cost.gigabytes, most=2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measure.main(weather, draws, encoder, little_text, simulated, slow_peers, machines, size)

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

from wel_jax import WelError, consensus, read_annotations
from wel_jax.annotators.consensus import Estimate, gains

CLASSES = np.array(["cat", "dog", "owl"])


def crowd(votes=3, items=600, cue=0.0, seed=0):
    """Votes of 20 people whose skill rises with their number. `cue` is how often a text tells."""
    rng = np.random.default_rng(seed)
    truth, skill = rng.integers(3, size=items), np.linspace(0.05, 0.95, 20)
    words = np.array(["purrs", "barks", "hoots"])
    told = np.where(rng.random(items) < cue, truth, rng.integers(3, size=items))
    texts = [f"number {rng.integers(10**6)} {word}" for word in words[told]]
    item = np.repeat(np.arange(items), votes)
    who = np.concatenate([rng.choice(20, votes, replace=False) for _ in range(items)])
    said = np.where(rng.random(len(who)) < skill[who], truth[item], rng.integers(3, size=len(who)))
    rows = {"id": item, "text": np.array(texts)[item], "rater": [f"p{x}" for x in who]}
    return pd.DataFrame(rows | {"label": CLASSES[said]}), CLASSES[truth]


def accuracy(found, truth):
    return (found.labels["label"] == truth[found.labels["id"].astype(int)]).mean()


def majority(votes, truth):
    data = read_annotations(votes)
    return (np.array(data.classes)[data.hard] == truth).mean()


def test_it_beats_the_majority_and_finds_each_ones_skill():
    votes, truth = crowd()
    found = consensus(votes.drop(columns="text"))
    skill = np.linspace(0.05, 0.95, 20)[votes["rater"].str[1:].astype(int)]
    odds = pd.get_dummies(votes["label"]).mul(np.log1p(3 * skill / (1 - skill)), axis=0)
    best = (odds.groupby(votes["id"]).sum().idxmax(axis=1) == truth).mean()  # With the true skills.
    assert accuracy(found, truth) > best - 0.025 > majority(votes, truth)
    assert "No texts were used" in found.notes[-1]
    right = (votes["label"] == truth[votes["id"]]).groupby(votes["rater"]).mean()
    quality = found.annotators.set_index("annotator").loc[right.index]
    assert stats.pearsonr(quality["quality"], right)[0] > 0.95
    assert right.between(quality["quality_low"], quality["quality_high"]).mean() >= 0.85
    wrong = found.suspects["label"] != truth[found.suspects["id"].astype(int)]
    assert found.suspects["doubt"].is_monotonic_decreasing
    assert found.suspects["doubt"].mean() == pytest.approx(wrong.mean(), abs=0.04)
    assert average_precision_score(wrong, found.suspects["doubt"]) > 0.85


@pytest.mark.parametrize("count", [1, 3])
def test_useful_text_helps_and_useless_text_changes_nothing(count):
    votes, truth = crowd(count, cue=0.9)
    without = accuracy(consensus(votes, use_text=False), truth)
    assert accuracy(consensus(votes), truth) > without + 0.05
    votes, _ = crowd(count)
    found = consensus(votes)
    assert any("left out" in note for note in found.notes)
    pd.testing.assert_frame_equal(found.labels, consensus(votes, use_text=False).labels)


def test_lone_votes_stand_and_no_one_is_judged():
    votes, _ = crowd(1)
    found = consensus(votes.drop(columns="text"))
    assert found.labels["label"].tolist() == votes["label"].tolist()
    assert found.annotators["quality"].isna().all()


def test_the_order_of_the_rows_does_not_matter():
    votes, _ = crowd(items=200, cue=0.8)
    a, b = (
        consensus(x).labels.set_index("id") for x in (votes, votes.sample(frac=1, random_state=0))
    )
    np.testing.assert_allclose(a.filter(like="p_"), b.loc[a.index].filter(like="p_"), atol=0.02)


def test_unnamed_votes_and_counts_are_the_same():
    votes, truth = crowd(5)
    found = consensus(votes[["id", "label"]])
    counted = consensus(pd.crosstab(votes["id"], votes["label"]).reset_index(), counts=[*CLASSES])
    with pytest.raises(WelError, match="shares"):
        consensus((pd.crosstab(votes["id"], votes["label"]) / 5).reset_index(), counts=[*CLASSES])
    assert found.annotators.empty and "not named" in found.notes[0]
    assert accuracy(found, truth) > majority(votes, truth) - 0.03
    np.testing.assert_allclose(*(x.labels.filter(like="p_") for x in (found, counted)), atol=1e-3)


@pytest.mark.parametrize("key", ["id", "text"])
def test_known_answers_stand_and_unmask_a_wrong_majority(key):
    truth = np.random.default_rng(0).integers(2, size=200)
    rows = [
        (i, f"item {i} here", x, CLASSES[t ^ (x != "c")])
        for i, t in enumerate(truth)
        for x in "abc"
    ]
    votes = pd.DataFrame(rows, columns=["id", "text", "rater", "label"])
    gold = votes[votes["rater"] == "c"][[key, "label"]]
    found = consensus(votes, gold=gold[:120], use_text=False)
    assert accuracy(consensus(votes, use_text=False), CLASSES[truth]) == 0
    assert accuracy(found, CLASSES[truth]) == 1
    assert found.annotators["annotator"].iloc[-1] == "c"
    with pytest.raises(WelError, match="have the labels emu"):
        consensus(votes, gold=gold.assign(label="emu"))
    with pytest.raises(WelError, match="none of the items"):
        consensus(votes, gold=gold.assign(**{key: [f"other one {i}" for i in range(200)]}))


def test_on_a_scale_a_far_vote_is_doubted_more_than_a_near_one():
    rows = [(i, who, 1 + i % 5) for i in range(50) for who in "abc"]
    rows += [(0, "d", 2), (5, "e", 5)]
    found = consensus(pd.DataFrame(rows, columns=["id", "rater", "label"])).suspects
    assert found["annotator"][:2].tolist() == ["e", "d"]
    assert found["doubt"][:2].tolist() == pytest.approx([1, 0.25], abs=0.02)


def test_each_class_of_a_set_is_settled():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 3)) < 0.4
    errors = {"a": 0.03, "b": 0.25, "c": 0.25, "d": 0.45}
    rows = [
        (i, x, [*CLASSES[t ^ (rng.random(3) < errors[x])]])
        for i, t in enumerate(truth)
        for x in errors
    ]
    found = consensus([dict(zip(("id", "rater", "label"), row)) for row in rows], multi_label=True)
    said = np.array([np.isin(CLASSES, labels) for labels in found.labels["label"]])
    assert (said == truth).mean() > 0.93
    assert (said == (found.labels.filter(like="p_") > 0.5)).all(axis=None)
    assert found.annotators["annotator"].iloc[[0, -1]].tolist() == ["d", "a"]


def test_the_gain_of_one_more_vote_by_hand():
    found = Estimate(
        np.array([[0.5, 0.5], [1, 0]]), np.array([[0.8, 0.2], [0.2, 0.8]]), False, True
    )
    assert gains(found) == pytest.approx([0.8**2 + 0.2**2 - 0.5, 0])


def test_an_encoder_adds_its_vectors(encoder, table):
    plain, found = consensus(table), consensus(table, encoder=str(encoder))
    assert (found.labels["label"] == np.resize(["zebra", "apple", "mango"], 150)).mean() > 0.97
    assert not found.labels.equals(plain.labels)
    with pytest.raises(WelError, match="none are used"):
        consensus(table, encoder=str(encoder), use_text=False)


@pytest.mark.parametrize(("count", "least"), [(3, 0.86), (2, 0.81), (1, 0.76)])
def test_the_weather_tweets(shared, count, least):
    votes, answers = (pd.read_csv(shared / f"gold/weather_{x}.csv") for x in ("votes", "answers"))
    labels = consensus(votes.groupby("id").head(count)).labels.set_index("id")["label"]
    assert (labels[answers["id"]].to_numpy() == answers["label"]).mean() >= least

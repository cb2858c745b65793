import itertools
import logging

import numpy as np
import pandas as pd
import pytest

from wel_jax import WelError, read_annotations
from wel_jax.data.near_duplicates import find_families
from wel_jax.data.splits import with_splits


def sentences(count, seed=0, length=12):
    rng = np.random.default_rng(seed)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (3000, 5))]
    return [" ".join(row) for row in rng.choice(words, (count, length))]


def splits_of(texts, draw="stable", join=True, **columns):
    labels = [number % 2 for number in range(len(texts))]
    data = read_annotations({"text": texts, "label": labels, **columns})
    return with_splits(data, 0.15, 0.15, 0, draw, join).split


def with_copies(texts):
    retweets = [f"RT @someone: {text} https://t.example/{n}" for n, text in enumerate(texts)]
    edited = [f"{text.upper()[:-6]} other!" for text in texts]
    return [*texts, *retweets, *edited]


def test_families_agree_with_the_exact_share_of_common_ngrams():
    originals, others = sentences(300), sentences(300, seed=1)
    edited = [a[: 5 + n % 65] + b[5 + n % 65 :] for n, (a, b) in enumerate(zip(originals, others))]

    def ngrams(text):
        padded = f" {' '.join(text.split())} "
        return {padded[start : start + 4] for start in range(len(padded) - 3)}

    pairs = [(ngrams(a), ngrams(b)) for a, b in zip(originals, edited)]
    jaccard = np.array([len(a & b) / len(a | b) for a, b in pairs])
    family = find_families([(text,) for text in originals + edited]).family
    is_joined = family[:300] == family[300:]
    assert len(set(family[:300])) == 300
    assert is_joined[jaccard > 0.5].all() and not is_joined[jaccard < 0.3].any()


def test_a_pair_is_a_near_duplicate_only_if_both_of_its_sides_are():
    premise, first, second = sentences(3)
    pairs = [(premise, first), (premise, second), (premise + " too", first + " too")]
    assert find_families(pairs).family.tolist() == [0, 1, 0]


@pytest.mark.parametrize("draw", ["stable", "stratified"])
def test_retweets_and_edited_copies_stay_with_their_original(draw, caplog):
    with caplog.at_level(logging.INFO):
        split = splits_of(with_copies(sentences(400)), draw).reshape(3, 400)
    assert (split == split[0]).all()
    assert (split == "test").mean() == pytest.approx(0.15, abs=0.04)
    assert "kept in its split: 800." in caplog.text


def test_items_keep_their_split_as_copies_and_texts_between_two_are_added():
    first = sentences(400)
    between = [a[:45] + b[25:] for a, b in itertools.pairwise(first)]
    later = splits_of(with_copies(first) + between)
    assert later[:400].tolist() == splits_of(first).tolist()
    assert later[:400].tolist() == splits_of(first, join=False).tolist()


def test_texts_that_only_share_a_form_are_still_split():
    form = "Please review the following message, which a customer sent to our help desk today: "
    split = splits_of([form + text for text in sentences(400, length=5)])
    assert (split == "test").mean() == pytest.approx(0.15, abs=0.05)


def test_a_family_that_would_swamp_the_test_split_is_trained_on():
    for seed in range(8):
        viral, *others = sentences(400, seed)
        split = splits_of(others + [f"{viral} {number}" for number in range(100)])
        assert set(split[399:]) == {"train"}


def test_items_that_were_picked_for_being_hard_are_trained_on():
    texts, marks = sentences(400), [""] * 200 + ["wel --next"] * 200
    split = splits_of(texts, picked_by=marks)
    assert set(split[200:]) == {"train"}
    assert split[:200].tolist() == splits_of(texts[:200]).tolist()
    with pytest.raises(WelError, match="Add a random sample"):
        splits_of(texts[200:], picked_by=marks[200:])


def test_few_of_hatechecks_test_items_have_a_sibling_in_train(shared):
    frame = pd.read_csv(shared / "tables/hatecheck_wide.csv")
    data = read_annotations(frame.filter(regex=r"^(test_case|label_\d+)$"), text="test_case")
    split = with_splits(data, 0.15, 0.15, 0).split
    templates = frame["templ_id"]
    assert templates[split == "test"].isin(templates[split == "train"]).mean() < 0.25
    assert (split == "test").mean() == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize("name", ["MD-Agreement", "ConvAbuse"])
def test_the_split_of_ordinary_data_hardly_changes(name, shared):
    data = read_annotations(sorted(shared.glob(f"lewidi/**/{name}_train.json"))[0])
    joined, plain = (with_splits(data, 0.15, 0.15, 0, "stable", x).split for x in (True, False))
    assert (joined != plain).mean() < 0.02

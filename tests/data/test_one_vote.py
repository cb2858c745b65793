"""A person has one vote on an item, however often it is exported or given."""

import itertools

import krippendorff
import numpy as np
import pandas as pd
import pytest

from wel_jax import WelError, read_annotations
from wel_jax.annotators.agreement import krippendorff_alpha, pairwise_agreement
from wel_jax.report.agreement import facts_of


@pytest.fixture
def votes():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=(60, 1))
    labels = np.where(rng.random((60, 3)) < 0.5, truth, rng.integers(3, size=(60, 3)))
    rows = itertools.product(range(60), ["ann", "bo", "cy"])
    frame = pd.DataFrame(rows, columns=["id", "annotator"])
    return frame.assign(text="text " + frame["id"].astype(str), label=labels.ravel())


def alpha_of(votes):
    matrix = votes.pivot(index="annotator", columns="id", values="label")
    return krippendorff.alpha(matrix.to_numpy(float), level_of_measurement="nominal")


def as_lists(votes):
    return votes.groupby(["id", "text"])["label"].agg(list).rename("labels").reset_index()


EXPORTS = {
    "in one file": lambda early, late: [pd.concat([early, late])],
    "in two files": lambda early, late: [early, late],
    "with dates": lambda early, late: [early.assign(exported="May"), late.assign(exported="June")],
    "in another order": lambda early, late: [late, early[early.columns[::-1]][::-1]],
    "with no names": lambda early, late: [x.drop(columns="annotator") for x in (early, late)],
    "as lists": lambda early, late: [as_lists(early), as_lists(late)],
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_cumulative_exports_count_each_vote_once(kind, votes, tmp_path):
    paths = []
    for number, frame in enumerate(EXPORTS[kind](votes[:100], votes)):
        paths.append(tmp_path / f"week{number}.csv")
        frame.to_csv(paths[-1], index=False)
    facts = facts_of(read_annotations(paths))
    assert facts.judgements == 180
    assert facts.alpha == pytest.approx(alpha_of(votes))


def test_an_earlier_export_that_may_be_another_persons_file_is_asked_about(votes, tmp_path):
    labels = votes.query("annotator == 'ann'").drop(columns="annotator")
    labels[:30].to_csv(tmp_path / "week1.csv", index=False)
    labels.to_csv(tmp_path / "week2.csv", index=False)
    with pytest.raises(WelError, match=r"week2\.csv.*--people per-file.*--people shared"):
        read_annotations([tmp_path / "week1.csv", tmp_path / "week2.csv"])


def test_saying_the_same_twice_is_no_agreement(votes):
    twice = pd.concat([votes.assign(round=1), votes.assign(round=2)])
    data = read_annotations(twice)
    assert facts_of(data).judgements == 360
    assert krippendorff_alpha(data) == pytest.approx(alpha_of(votes))
    np.testing.assert_allclose(data.votes, read_annotations(votes).votes)
    assert krippendorff_alpha(read_annotations(twice.query("annotator == 'ann'"))) is None


def test_two_judgements_that_differ_share_one_vote():
    said = [("x", "ann", "a"), ("x", "ann", "b"), ("x", "bo", "a"), ("y", "ann", "b")]
    said += [("y", "bo", "b")]
    data = read_annotations(pd.DataFrame(said, columns=["text", "annotator", "label"]))
    assert data.votes.tolist() == [[1.5, 0.5], [0, 2]]
    assert pairwise_agreement(data) == pytest.approx((0.5 + 1) / 2)
    # Of the four votes' twelve ordered pairs, 2 * 1.5 * 2.5 differ, less Ann's 0.5 with herself.
    assert krippendorff_alpha(data) == pytest.approx(1 - (1 / 4) / (7 / 12))


def test_judgements_that_name_no_one_are_different_peoples():
    rows = {"text": ["x"] * 3, "annotator": ["ann", "", ""], "label": ["a", "b", "b"]}
    assert read_annotations(rows).votes.tolist() == [[1, 2]]

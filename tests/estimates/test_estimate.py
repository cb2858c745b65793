import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel

import wel_jax
from wel_jax import WelError, draw_sample

SHARES = {"jan": 0.2, "feb": 0.35, "mar": 0.5}


@pytest.fixture(scope="module")
def months():
    """A machine that says `abuse` too often, on months of unlike size."""
    rng = np.random.default_rng(0)
    month = np.repeat(list(SHARES), [3000, 1500, 500])
    is_abuse = rng.random(len(month)) < [SHARES[name] for name in month]
    says_abuse = rng.random(len(month)) < np.where(is_abuse, 0.98, 0.15)
    return pd.DataFrame(
        {
            "id": [f"t{row}" for row in range(len(month))],
            "text": [f"=post number {row}" for row in range(len(month))],
            "month": month,
            "gpt": np.where(says_abuse, "abuse", "ok"),
            "label": np.where(is_abuse, "abuse", "ok"),
        }
    )


@pytest.fixture
def pool(months, tmp_path):
    months.drop(columns="label").to_csv(tmp_path / "pool.csv", index=False)
    return tmp_path / "pool.csv"


def of_abuse(*arguments):
    found = json.loads(wel("estimate", *arguments, "--json").out)["estimates"]
    return {row["group"]: row for row in found if row["class"] == "abuse"}


def test_a_trend_from_a_drawn_sample_in_a_sheet_or_in_label_studio(months, pool, tmp_path):
    for name in ("sheet.csv", "tasks.json"):
        wel("estimate", pool, "--draw=150", "--by=month", "--out", tmp_path / name)
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    assert sheet["month"].value_counts().tolist() == [150] * 3 and "gpt" not in sheet
    truth = months.set_index("id")["label"]
    sheet.assign(label=truth[sheet["id"]].values).to_csv(tmp_path / "done.csv", index=False)
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    for number, task in enumerate(tasks):
        choice = {"from_name": "label", "value": {"choices": [truth[task["data"]["id"]]]}}
        task.update(id=number, annotations=[{"id": number, "completed_by": 1, "result": [choice]}])
    (tmp_path / "export.json").write_text(json.dumps(tasks))

    flags = ["--machine=gpt", "--by=month"]
    found = of_abuse(pool, "--labels", tmp_path / "done.csv", *flags, "--workdir", tmp_path / "out")
    assert found == of_abuse(pool, "--labels", tmp_path / "export.json", *flags)
    is_abuse = months["label"] == "abuse"
    wanted = {None: is_abuse.mean(), **is_abuse.groupby(months["month"]).mean()}
    assert list(found) == [None, *SHARES]
    for group, row in found.items():
        assert row["low"] < wanted[group] < row["high"]
        assert row["high"] - row["low"] < 0.8 * (row["sample_high"] - row["sample_low"])
    assert len(pd.read_csv(tmp_path / "out/estimates.csv")) == 8
    assert ">feb</text>" in (tmp_path / "out/estimates.svg").read_text()

    # The sample says that it was drawn by month, so the months still count by their sizes.
    by_hand = sheet["id"].map(truth).eq("abuse").groupby(sheet["month"]).mean()
    by_hand = (by_hand * months["month"].value_counts(normalize=True)).sum()
    alone = of_abuse(pool, "--labels", tmp_path / "done.csv")
    assert alone[None]["share"] == pytest.approx(by_hand)

    more = wel_jax.draw_sample(pool, 400, by="month", labels=tmp_path / "done.csv")
    assert len(more) == 400 + 400 + 350 and not set(more["id"]) & set(sheet["id"])
    assert "not predictions" in refused(
        "estimate", pool, "--draw=5", "--out", tmp_path / "done.csv"
    )


def test_the_labels_may_be_given_in_any_usual_way(months):
    pool, sample = months.drop(columns="label"), months.sample(200, random_state=0)
    human = months["label"].where(months.index.isin(sample.index))
    in_one = pool.assign(human=human)
    machines = pool[["id", "text", "gpt"]]
    ways = [
        (pool, sample[["id", "label"]], {}),
        (pool.drop(columns="text"), sample, {}),
        (pool.drop(columns="id"), sample[["text", "label"]], {}),
        (pool, sample[["text", "label"]].assign(id=range(200)), {}),
        (in_one, in_one, {"label": "human"}),
        (pool[["id", "text"]], [sample[["id", "text", "label"]], machines], {}),
    ]
    found = [wel_jax.estimate(*way[:2], machine="gpt", **way[2]).estimates for way in ways]
    for other in found[1:]:
        np.testing.assert_allclose(
            other[["share", "low", "high"]], found[0][["share", "low", "high"]]
        )
    assert found[0]["share"].sum() == pytest.approx(1)


def test_a_sample_that_is_not_random_is_refused(months):
    pool = months.drop(columns="label")
    flagged = months[months["gpt"] == "abuse"].sample(100, random_state=0)
    with pytest.raises(WelError, match=r"not a random sample .* how often gpt says"):
        wel_jax.estimate(pool, flagged, machine="gpt")
    flagged = flagged.drop(columns="gpt")
    with pytest.raises(WelError, match="100 that are not in"):
        wel_jax.estimate(pool, flagged.assign(id="x" + flagged["id"], text="y" + flagged["id"]))
    with pytest.raises(WelError, match="100 that --next picked"):
        wel_jax.estimate(pool, flagged.assign(picked_by="wel --next"))
    spam = months.assign(text=months["text"].where(months.index % 3 > 0, "buy now"))
    with pytest.raises(WelError, match="ids of their own"):
        wel_jax.estimate(spam[["text"]], spam.sample(300, random_state=0)[["text", "label"]])

    found = wel_jax.estimate(pool, months[["id", "label"]][:100], by="month")
    assert found.estimates.dropna(subset="share")["group"].tolist() == ["jan", "jan"]
    assert "no figure for the whole pool, feb, mar" in found.notes[-1]


def test_votes_and_majorities_by_hand():
    pool = {"id": [1, 2, 3]}
    votes = {"id": [1, 1, 1, 2, 2, 3], "annotator": [*"abcaba"], "label": [*"xxyxyy"]}
    for share, wanted in [("votes", (2 / 3 + 1 / 2) / 3), ("majority", 1.5 / 3)]:
        first = wel_jax.estimate(pool, votes, share=share).estimates.iloc[0]
        assert first[["share", "low", "high"]].tolist() == pytest.approx([wanted] * 3)


def test_a_class_that_the_sample_lacks_has_an_upper_bound(months):
    rare = months[(months["label"] == "ok") | (months.index % 50 == 0)]
    sample = rare[rare["label"] == "ok"].sample(100, random_state=0)
    found = wel_jax.estimate(rare.drop(columns="label"), sample, machine="gpt")
    assert found.estimates[["share", "low"]].values.tolist() == [
        [1, pytest.approx(0.964, abs=1e-3)]
    ]
    assert 'such as "abuse"' in found.notes[-1]


def test_sets_of_labels_and_a_scale():
    rng = np.random.default_rng(0)
    ticks = rng.random((2000, 2)) < [0.6, 0.1]
    cells = [json.dumps(np.array(["rude", "spam"])[row].tolist()) for row in ticks]
    stars = rng.integers(1, 6, 2000)
    pool = pd.DataFrame({"id": range(2000), "sets": cells, "harsh": np.maximum(stars - 1, 1)})
    sample = pd.DataFrame({"id": range(200), "label": cells[:200]})
    found = wel_jax.estimate(pool, sample, machine="sets", multi_label=True).estimates
    assert found["share"].tolist() == pytest.approx(ticks.mean(0), abs=1e-3)
    found = wel_jax.estimate(pool, sample.assign(label=stars[:200]), machine="harsh").estimates
    assert found["share"][2:].tolist() == pytest.approx(np.bincount(stars)[3:] / 2000, abs=1e-3)


def test_a_run_narrows_it_and_what_it_learned_from_is_left_out(saved, table, tmp_path):
    old = pd.read_csv(table).query("split == 'train'")
    new = pd.DataFrame(toy.judgements(600, seed=1)).assign(id=lambda rows: "n" + rows["id"])
    new = new[~new["text"].isin(pd.read_csv(table)["text"])]
    pool = pd.concat([old, new]).drop_duplicates("id")[["id", "text"]]
    sample = new[new["id"].isin(new["id"].drop_duplicates().sample(150, random_state=0))]
    found = wel_jax.estimate(pool, pd.concat([old, sample]), run=saved)
    assert "left out: 90 that the run learned from" in " ".join(found.notes)
    pd.testing.assert_frame_equal(found.estimates, wel_jax.estimate(pool, sample, run=saved)[0])
    table = found.estimates
    assert (table["high"] - table["low"] < 0.7 * (table["sample_high"] - table["sample_low"])).all()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--machine=gpt"], "--draw 200"),
        (["--draw=0"], "from 1 up"),
        (["--draw=5", "--by=mont"], "Did you mean --by month"),
        (["--draw=5", "--by=id"], "coarser column"),
        (["--draw=5", "--share=votes"], "only draws"),
        (["--draw=5", "--out=a.txt"], "Label Studio"),
        (["--out=a.csv"], "is for --draw"),
    ],
)
def test_refusals(pool, flags, words):
    assert words in refused("estimate", pool, *flags)


def test_predictions_a_blank_sample_and_lone_votes_for_a_majority_are_refused(saved, tmp_path):
    rows = [{"id": n, "text": f"the {n} herd", "site": f"s{n % 2}"} for n in range(40)]
    pool, sample = toy.write_csv(tmp_path / "pool.csv", rows), tmp_path / "sample.csv"
    (tmp_path / "routed.csv").write_text(wel("predict", saved, pool, "--keep", "site").out)
    wel("estimate", pool, "--draw", 30, "--keep", "site", "--out", sample)
    for labels in (tmp_path / "routed.csv", sample):
        assert "no person's label" in refused("estimate", pool, "--labels", labels)
        assert "no person's label" in refused("evaluate", saved, labels)
    drawn = pd.read_csv(sample)
    assert (drawn["site"] == "s" + (drawn["id"] % 2).astype(str)).all()
    drawn.assign(label=["zebra", "apple"] * 15).to_csv(sample, index=False)
    assert "one vote" in refused("estimate", pool, "--labels", sample, "--share=majority")


def test_a_pool_in_a_code_block_has_only_its_own_rows(tmp_path):
    (pool := tmp_path / "pool.csv").write_text("```csv\nid,text\n1,one\n2,two\n```\n")
    assert sorted(draw_sample(pool, 5)["id"]) == ["1", "2"]

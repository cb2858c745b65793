"""Machines teach members and inform predictions, and people's labels decide how far."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import once, refused, wel
from scipy.special import softmax, xlogy

from wel_jax import Ensemble, Stack, load_config, train
from wel_jax.machine_labels import MachineLabels
from wel_jax.machines.evidence import fit_evidence
from wel_jax.questions import task_for

LINEAR = {"members.kind": "linear", "linear": False, "members.folds": 5}
FLAGS = ["--label=human", "--machine=bot", "--confidence=bot=sure"]


def reviews(items=1500, seed=0):
    """Texts of made-up words, each of which leans one way, with a person's and a bot's label."""
    words = ["".join(word) for word in np.random.default_rng(0).choice([*"abcdefghij"], (150, 6))]
    leaning = np.random.default_rng(1).normal(size=len(words))
    rng = np.random.default_rng(seed + 2)
    chosen = rng.integers(len(words), size=(items, 6))
    lean = leaning[chosen].sum(1) + rng.normal(size=items)
    seen_by_bot = lean + 1 + rng.normal(size=items)
    return pd.DataFrame(
        {
            "text": [" ".join(words[word] for word in row) for row in chosen],
            "human": np.where(lean > 0, "yes", "no"),
            "bot": np.where(seen_by_bot > 0, "yes", "no"),
            "sure": 1 / (1 + np.exp(-abs(seen_by_bot))),
        }
    )


def run(folder, learn, test):
    learn = learn.assign(human=learn["human"].where(learn.index < 120))
    flags = {"label": "human", "machine": "bot", "confidence": {"bot": "sure"}}
    train(learn, test=test, workdir=folder, config=load_config("base", LINEAR), **flags)


def scores_of(folder):
    results = json.loads((folder / "report.json").read_text())["results"]
    return {method: by_split["test"] for method, by_split in results.items()}


@pytest.fixture(scope="session")
def taught(common):
    return once(common / "taught", lambda folder: run(folder, reviews(), reviews(500, seed=1)))


def test_a_biased_machine_helps_and_the_report_says_by_how_much(taught):
    scores, report = scores_of(taught), json.loads((taught / "report.json").read_text())
    assert scores["given_machines"]["ce"] < scores["wel"]["ce"] < scores["people_only"]["ce"] - 0.05
    assert report["paired"]["people_only"]["test"]["ce"][1] < 0
    test = reviews(500, seed=1)
    assert scores["machine:bot"]["f1"] == pytest.approx((test["bot"] == test["human"]).mean())
    assert "only machines labelled helped" in (taught / "report.html").read_text()


def test_only_peoples_labels_are_in_dev_and_test(taught):
    stack, texts = Stack.load(taught / "stack.npz"), json.loads((taught / "texts.json").read_text())
    human = pd.concat([reviews()[:120], reviews(500, seed=1)]).set_index("text")["human"]
    for name, split in stack.splits.items():
        expected = human[[text for (text,) in texts[name].values()]] == "yes"
        assert split.soft[:, 1].tolist() == expected.tolist()
    assert len(texts["train"]) + len(texts["dev"]) == 120
    assert not set(human.index) & {text for (text,) in texts["machine_only"]}


@pytest.mark.parametrize("kind", ["random", "constant", "contrary"])
def test_a_useless_machine_does_no_harm(tmp_path, kind):
    def spoiled(table):
        answers = {
            "random": np.random.default_rng(0).choice(["no", "yes"], len(table)),
            "constant": "yes",
            "contrary": table["bot"].map({"yes": "no", "no": "yes"}),
        }
        return table.assign(bot=answers[kind])

    run(tmp_path, spoiled(reviews()), spoiled(reviews(500, seed=1)))
    scores = scores_of(tmp_path)
    assert scores["wel"]["ce"] < scores["people_only"]["ce"] + 0.015
    assert scores["given_machines"]["ce"] < scores["people_only"]["ce"] + 0.03


def test_a_copy_of_a_scored_text_is_not_learned_from_a_machine(tmp_path):
    test = reviews(100, seed=1)
    copies = test.assign(text="RT " + test["text"])
    run(tmp_path, pd.concat([reviews(300), copies], ignore_index=True), test)
    learned = json.loads((tmp_path / "texts.json").read_text())["machine_only"]
    assert len(learned) > 150
    assert not any(text.startswith("RT") for (text,) in learned)


def test_prediction_uses_a_machines_label_where_a_row_has_one(taught, tmp_path):
    test = reviews(500, seed=1)
    test.assign(bot=test["bot"].where(test.index > 9)).to_csv(tmp_path / "new.csv", index=False)

    def predicted(*flags):
        out = wel("predict", taught, tmp_path / "new.csv", *flags).out
        return pd.read_csv(io.StringIO(out))["p_yes"].to_numpy()

    alone, given = predicted(), predicted("--machine=bot")
    assert given[:10].tolist() == alone[:10].tolist()
    Ensemble.load(taught).save(tmp_path / "shipped")
    model = pickle.loads(pickle.dumps(Ensemble.load(tmp_path / "shipped")))
    from_table = model.predict_proba(test, machine="bot")[:, 1]
    np.testing.assert_allclose(given[10:], from_table[10:], atol=1e-6)
    by_name = {"machine": {"bot": test["bot"]}, "confidence": {"bot": test["sure"]}}
    np.testing.assert_allclose(model.predict_proba(list(test["text"]), **by_name)[:, 1], from_table)
    likelihoods = np.where(test["human"] == "yes", from_table, 1 - from_table)
    reported = scores_of(taught)["given_machines"]["ce"]
    assert -np.log(likelihoods).mean() == pytest.approx(reported, abs=1e-4)
    assert "--machine bot=gpt" in refused("predict", taught, tmp_path / "new.csv", "--machine=gpt")


def test_evaluate_reads_machines_as_the_run_did_and_leaves_out_what_they_taught(taught, tmp_path):
    learned = json.loads((taught / "texts.json").read_text())["machine_only"][:50]
    again = reviews().set_index("text").loc[[text for (text,) in learned]].reset_index()
    pd.concat([again, reviews(500, seed=1)]).to_csv(tmp_path / "more.csv", index=False)
    found = json.loads(wel("evaluate", taught, tmp_path / "more.csv", "--json").out)
    assert (found["items"], found["leaks"]["train"]) == (500, 50)
    reported = scores_of(taught)["given_machines"]["ce"]
    assert found["results"]["given_machines"]["ce"] == pytest.approx(reported, abs=1e-4)


def test_evaluate_asks_about_a_new_machine_and_can_be_told_that_it_is_the_known_one(
    taught, tmp_path
):
    test = reviews(500, seed=1)
    test[["text", "human"]].to_csv(tmp_path / "more.csv", index=False)
    answers = test[["text", "bot", "sure"]].rename(columns={"bot": "human"})
    answers.to_csv(tmp_path / "gpt_new.csv", index=False)
    command = ["evaluate", taught, tmp_path / "more.csv", tmp_path / "gpt_new.csv", "--json"]
    assert "--machine gpt_new" in refused(*command)
    assert "--machine bot=gpt_new" in wel(*command, "--machine=gpt_new").err
    found = json.loads(wel(*command, "--machine=bot=gpt_new").out)["results"]["given_machines"]
    assert found["ce"] == pytest.approx(scores_of(taught)["given_machines"]["ce"], abs=1e-4)


def test_a_run_with_no_machine_refuses_one(saved, table, training, tmp_path):
    assert "trained with no machine" in refused("predict", saved, table, "--machine=label")
    assert "--machine" in refused(
        "run", *training(), "--config.machines.teach=False", "--workdir", tmp_path
    )


@pytest.mark.parametrize("kind", ["encoder", "sets", "scale"])
def test_other_members_and_questions_learn_from_machines_and_go_on(encoder, tmp_path, kind):
    table = reviews(200)
    flags = ["--config.members.kind=linear", "--config.linear=False"]
    if kind == "encoder":
        flags = [f"--config.encoder.name={encoder}"]
    elif kind == "sets":
        table = table.replace({"yes": "a|b", "no": "b|c"})
        flags += ["--multi-label"]
    else:
        table = table.replace({"yes": "3", "no": "1"}).assign(
            human=lambda rows: rows["human"].where(rows.index % 5 > 0, "2")
        )
    table.assign(human=table["human"].where(table.index < 120)).to_csv(tmp_path / "a.csv")
    command = ["run", "--data", tmp_path / "a.csv", *FLAGS, *flags, "--workdir", tmp_path / "run"]
    assert "only machines labelled" in wel(*command).out
    assert "dev CE" not in wel(*command).err
    model = Ensemble.load(tmp_path / "run")
    assert not np.allclose(model.predict_proba(table, machine="bot"), model.predict_proba(table))


def evidence_case(copies, items=4000):
    """People whose labels follow a known logistic model of a text's and a machine's evidence."""
    rng = np.random.default_rng(0)
    text = softmax(rng.normal(size=(items, 1, 3)), -1)
    said = rng.integers(3, size=items)
    soft = softmax(np.log(text) + 1.5 * np.eye(3)[said][:, None], -1)
    cells = np.repeat(np.array([*"abc"], object)[said][:, None], copies, axis=1)
    labels = MachineLabels(
        tuple(f"m{n}" for n in range(copies)), cells, np.full(cells.shape, np.nan)
    )
    return text, labels, soft, task_for([*"abc"], multi_label=False)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_evidence_is_recovered_and_copies_of_a_machine_count_once(copies):
    text, labels, soft, task = evidence_case(copies)
    evidence = fit_evidence(text, labels, soft, task)
    for given in (labels, labels.only(["m0"])):
        divergence = xlogy(soft, soft / evidence.combine(text, given, task)).sum(-1).mean()
        assert divergence < 1e-3

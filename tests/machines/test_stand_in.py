"""The alternative annotator test gives the published figures, and those of a plain loop."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel
from scipy import stats

from wel_jax import read_annotations
from wel_jax.report.machines import audit_machines

MODELS = ["gemini_flash", "gemini_pro", "gpt-4o", "llama-31", "gpt-4o-mini", "mistral-v03"]
PUBLISHED = {
    "aspects": [(0.7, 0.91), (0.9, 0.94), (0.9, 0.93), (0.6, 0.89), (0.5, 0.90), (0.1, 0.81)],
    "stars": [(0.6, 0.82), (0.8, 0.87), (0.9, 0.90), (0.6, 0.85), (0.9, 0.89), (0.5, 0.83)],
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_results(shared, name):
    flags = [f"--machine={model}" for model in MODELS]
    facts = json.loads(wel("inspect", shared / f"machines/cebab_{name}.csv", *flags, "--json").out)
    found = [facts["machines"][model] for model in MODELS]
    assert [(x["winning_rate"], round(x["advantage"], 2)) for x in found] == PUBLISHED[name]
    assert facts["annotators"] == 10


def simulated(kind, people=4, items=120):
    """A long table, and how one answer scores against some others."""
    rng = np.random.default_rng(0)
    rows = []
    for item in range(items):
        truth = rng.integers(4)
        for name, noise in [*((f"p{n}", 0.15 * n) for n in range(people)), ("bot", 0.3)]:
            answer = int(rng.integers(4) if rng.random() < noise else truth)
            ticks = [f"c{bit}" for bit in range(2) if answer >> bit & 1]
            label = {"classes": f"c{answer}", "scale": answer, "sets": json.dumps(ticks)}[kind]
            if name == "bot" and kind == "classes" and item % 10 == 0:
                answer, label = -1, "pass"
            if rng.random() < 0.85:
                rows.append((f"text {item}", name, label, answer))
    return pd.DataFrame(rows, columns=["text", "annotator", "label", "number"])


SCORES = {
    "classes": lambda answer, others: np.mean(others == answer),
    "scale": lambda answer, others: -np.sqrt(np.mean((others - answer) ** 2)),
    "sets": lambda answer, others: -np.mean([(other ^ answer).bit_count() for other in others]),
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("margin", [0.05, 0.2])
def test_it_is_what_a_loop_over_people_and_items_gives(kind, margin):
    table = simulated(kind)
    contests = {}
    for _, rows in table.groupby("text"):
        answers = dict(zip(rows["annotator"], rows["number"].tolist()))
        machine = answers.pop("bot", None)
        for person in answers if machine is not None and len(answers) > 1 else ():
            others = np.array([answers[name] for name in answers if name != person], object)
            own, machines = (SCORES[kind](x, others) for x in (answers[person], machine))
            contests.setdefault(person, []).append((own >= machines, machines >= own))
    wins = [np.array(of_person, float) for of_person in contests.values()]
    tests = [stats.ttest_1samp(x[:, 0] - x[:, 1], margin, alternative="less") for x in wins]
    corrected = stats.false_discovery_control([test.pvalue for test in tests], method="by")

    data = read_annotations(table.drop(columns="number"), machine="bot", multi_label=kind == "sets")
    result = audit_machines(data, margin).results["bot"]
    assert result.winning_rate == np.mean(corrected <= 0.05)
    assert result.advantage == pytest.approx(np.mean([x[:, 1].mean() for x in wins]))


@pytest.mark.parametrize("sizes", [{"people": 2}, {"items": 20}])
def test_too_few_people_or_items_get_no_verdict(tmp_path, sizes):
    simulated("classes", **sizes).drop(columns="number").to_csv(tmp_path / "a.csv", index=False)
    out = wel("inspect", tmp_path / "a.csv", "--machine=bot").out
    assert out.startswith("There are too few people or items for a verdict on bot.")


def test_confusions_and_the_items_where_it_is_sure_and_people_say_otherwise(tmp_path):
    rows = {"text": [*"abcd"], "label": [*"xxxy"], "bot": [*"yyxy"], "sure": [0.6, 0.9, 1, 1]}
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    command = ["inspect", tmp_path / "a.csv", "--machine=bot", "--confidence=bot=sure"]
    found = json.loads(wel(*command, "--json", "--workdir", tmp_path / "audit").out)["machines"]
    assert found["bot"]["agreement"] == 0.5
    assert found["bot"]["confusions"][0] == {"people say": "x", "x": 1 / 3, "y": 2 / 3}
    assert pd.read_csv(tmp_path / "audit/disputed.csv")["text"].tolist() == ["b", "a"]
    assert "verdict on bot" in (tmp_path / "audit/audit.html").read_text()
    assert "--machine" in refused("inspect", tmp_path / "a.csv", "--label=label", "--margin=0.2")

"""Members that learn from train and dev, and a frozen encoder among them."""

import shutil

import numpy as np
import pytest
import toy
from conftest import once, refused, wel
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from wel_jax import Ensemble, Run, WelError, load_config, read_annotations, train
from wel_jax.config.load import load_plan
from wel_jax.config.validation import validate
from wel_jax.data.splits import with_splits
from wel_jax.members import folds, forward, regression
from wel_jax.models.encoder import Encoder
from wel_jax.models.hub import load_pretrained
from wel_jax.models.text import tokenize
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.known_texts import KnownTexts

CONFIG = """
from wel_jax import load_config
def get_config():
    config = load_config("base", {"members.folds": 2})
    config.groups.still = {"members": {"kind": "frozen"}}
    return config
"""
MEMBERS = ("soft-00-fold0", "soft-00-fold1", "still/probe", "linear/chars")


@pytest.fixture(scope="module")
def command(common, table, encoder):
    config = once(common / "folds.py", lambda path: path.write_text(CONFIG))
    flags = [f"--config.encoder.name={encoder}", "--config.train.learning_rate=0.01"]
    return ["--config", config, "--data", table, *flags]


@pytest.fixture
def run(common, command, tmp_path):
    made = once(common / "folded", lambda path: wel(*command, "--workdir", path))
    return Run(shutil.copytree(made, tmp_path / "run"))


def test_dev_is_scored_by_the_member_that_did_not_see_it(run, table):
    data, stack = read_annotations(table), run.stack
    assert stack.members == MEMBERS
    held = folds.assign_folds(data.part("train", "dev"), 2, 0)[:, 90:]
    said = run.predict_members(data.part("dev").texts)
    expected = np.where(held[0, :, None], said[MEMBERS[0]], said[MEMBERS[1]])
    np.testing.assert_allclose(stack.splits["dev"].probs[:2], [expected] * 2, atol=0.01)
    assert abs(said[MEMBERS[0]] - said[MEMBERS[1]]).max() > 0.05
    said = run.predict_members(data.part("test").texts)
    np.testing.assert_allclose(stack.splits["test"].probs, [*said.values()], atol=1e-4)


def test_the_weights_rest_on_train_and_dev(run, table):
    pool, own = read_annotations(table).part("train", "dev"), run.report["readout"]
    groups = {"encoder": MEMBERS[0], "still": "probe", "linear": "chars"}
    logs = [
        log_softmax(GroupFolder(run.folder / "members" / k).saved_out_of_fold([x])[0], 1)
        for k, x in groups.items()
    ]
    weights = np.bincount(own["pools"], run.report["weights"])
    said = softmax(np.tensordot(weights, logs, 1) / own["temperature"] + own["bias"], 1)
    # At the optimum, the bias's gradient over all those items is that of its penalty.
    np.testing.assert_allclose((pool.soft - said).sum(0), 6 * np.array(own["bias"]), atol=0.01)


def test_labels_that_say_nothing_score_no_better_than_chance(encoder, tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(toy.WORDS[5:], 9)) for _ in range(120)]
    rows = [{"text": x, "label": "ab"[i % 2]} for i, x in enumerate(texts)] * 2
    data = read_annotations([row | {"id": i} for i, row in enumerate(rows)])
    keys = {"encoder.name": str(encoder), "members.kind": "frozen", "members.folds": 4}
    train(data, config=load_config("base", keys | {"data.test_share": 0.0}), workdir=tmp_path)
    soft = with_splits(data, 0.15, 0, 0).part("train", "dev").soft
    for group, member in (("encoder", "probe"), ("linear", "chars")):
        logs = log_softmax(
            GroupFolder(tmp_path / "members" / group).saved_out_of_fold([member])[0], 1
        )
        assert -(soft * logs).sum(1).mean() > 0.67


def test_it_resumes_ships_and_knows_that_dev_was_trained_on(run, command, table, tmp_path):
    texts = read_annotations(table).part("dev").texts
    (model := Ensemble.load(run.folder)).save(tmp_path / "shipped")
    before = model.predict_proba(texts)
    np.testing.assert_allclose(Ensemble.load(tmp_path / "shipped").predict_proba(texts), before)
    assert KnownTexts(run.folder, 1).learned_like(texts).all()
    assert "CE 0" not in wel(*command, "--workdir", run.folder).err
    for path in run.folder.glob("members/*/out_of_fold.npz"):
        path.write_text("damaged")
    shutil.rmtree(run.folder / "members/encoder/soft-00-fold1")
    err = wel(*command, "--workdir", run.folder).err
    assert "fold1: dev CE" in err and "fold0: dev CE" not in err
    np.testing.assert_allclose(Ensemble.load(run.folder).predict_proba(texts), before, atol=1e-4)
    assert "members.folds was 2" in refused(
        *command, "--workdir", run.folder, "--config.members.folds=3"
    )


def test_the_frozen_member_is_a_regression_on_its_layers_means(
    encoder, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(regression, "STRENGTHS", (3.0,))
    keys = {"encoder.name": str(encoder), "members.kind": "frozen", "train.precision": "float32"}
    config, data = load_config("base", keys | {"linear": False}), read_annotations(table)
    train(data, config=config, workdir=tmp_path)

    model, means = load_pretrained(str(encoder)), []
    corpus = tokenize(model.tokenizer, load_plan().groups[0].text, data.texts[:120])
    for layers in (1, 2):
        states = forward.trunk_states(
            Encoder(model.architecture, stop=layers), model.params, corpus
        )
        means.append([x.mean(0, float) for x in np.split(states.inputs, corpus.offsets[1:])])
    rows, (items, labels) = scale(np.hstack(means)) / 32**0.5, np.nonzero(data.soft[:90])
    theirs = LogisticRegression(C=3).fit(rows[items], labels, data.soft[items, labels])
    (ours,) = Run(tmp_path).stack.splits["dev"].probs
    np.testing.assert_allclose(ours, theirs.predict_proba(rows[90:]), atol=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"members.folds": 1}, "0, or from 2 up"),
        ({"members.folds": 2, "members.count": 3}, "members.trunk=independent"),
        ({"members.kind": "frozen", "train.epochs": 9}, "train.epochs is for fine-tuning"),
        ({"members.kind": "frozen", "members.count": 2}, "members.count is for fine-tuning"),
    ],
)
def test_keys_that_cannot_apply_are_refused(keys, message):
    with pytest.raises(WelError, match=message):
        validate(load_plan("base", keys), "run")


def test_too_many_folds_and_commands_that_score_on_dev_are_refused(command, tmp_path):
    flags = [*command, "--workdir", tmp_path]
    assert "different texts" in refused(*flags, "--config.members.folds=500")
    assert "does not train on dev" in refused("tune", *flags)

import jax
import pandas as pd
import pytest
import toy

import wel_jax
from wel_jax import WelError, load_config, read_annotations


def test_one_call_trains_from_a_dataframe_with_its_own_loss(encoder, tmp_path):
    def squared(logits, labels):
        return ((jax.nn.softmax(logits) - labels) ** 2).sum(-1)

    config = load_config("base", {"encoder.name": str(encoder), "members.count": 1})
    config.members.trunk, config.train.learning_rate, config.train.loss = (
        "independent",
        0.01,
        squared,
    )
    frame = pd.DataFrame(toy.judgements()).rename(columns={"label": "verdict"})
    model = wel_jax.train(frame, label="verdict", workdir=tmp_path, config=config)
    assert model.predict(["stripe herd", "cider core"]) == ["zebra", "apple"]
    first = pd.read_csv(tmp_path / "members/encoder/curves/random-00.csv")["loss"][0]
    assert first == pytest.approx(2 / 3, abs=0.2)  # Cross-entropy would start near ln 3.
    config.train.loss = lambda logits, labels: logits.sum()
    with pytest.raises(WelError, match=r"train\.loss \(<lambda>\) returns shape"):
        wel_jax.train(frame, label="verdict", workdir=tmp_path / "other", config=config)


def quick(encoder, **overrides):
    settings = {"encoder.name": str(encoder), "members.count": 1, "train.epochs": 1}
    return load_config("base", settings | {"members.trunk": "independent"} | overrides)


def test_the_configs_reading_keys_apply_to_a_frame(encoder, tmp_path):
    frame = pd.DataFrame(toy.judgements()).drop(columns="split")
    frame["thread"] = frame["id"].str[1:].astype(int) // 5
    keys = {"data.drop": "mango", "data.exclude": "p3", "data.group": "thread"}
    model = wel_jax.train(frame, workdir=tmp_path, config=quick(encoder, **keys))
    assert model.classes == ("apple", "zebra")
    assert set(pd.read_csv(tmp_path / "annotators/annotators.csv")["annotator"]) == {
        "p0",
        "p1",
        "p2",
    }
    items = pd.read_csv(tmp_path / "items.csv")
    assert items.groupby(items["id"].str[1:].astype(int) // 5)["split"].nunique().max() == 1


def test_reading_settings_that_cannot_apply_are_refused(encoder, table, tmp_path):
    data = read_annotations(table)
    with pytest.raises(WelError, match="drop is set"):
        wel_jax.train(data, workdir=tmp_path, config=quick(encoder), drop="mango")
    with pytest.raises(WelError, match="exclude is set"):
        wel_jax.train(data, workdir=tmp_path, config=quick(encoder, **{"data.exclude": "p3"}))
    with pytest.raises(WelError, match='"pear", which is not in the data'):
        wel_jax.train(workdir=tmp_path, config="demo", drop="pear")

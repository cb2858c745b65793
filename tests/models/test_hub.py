import io
import json
import os
import pickle
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
import sentencepiece
import toy
from conftest import wel
from flax.serialization import msgpack_serialize
from flax.traverse_util import unflatten_dict
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from wel_jax import WelError
from wel_jax.models.hub import load_pretrained
from wel_jax.models.weights import read_tensors


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "vocab.txt").unlink(), "no vocabulary"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors, flax_model"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda f: (f / "config.json").unlink(), "config.json"),
        (
            lambda f: (f / "config.json").write_text(json.dumps({"model_type": "gpt2"})),
            "gpt2.*modernbert",
        ),
        (lambda f: (f / "vocab.txt").write_text("\n".join([*toy.WORDS, *"123456"])), "more tokens"),
    ],
)
def test_unusable_models_are_named(tmp_path, damage, message):
    damage(toy.write_encoder(tmp_path))
    with pytest.raises(WelError, match=message):
        load_pretrained(str(tmp_path))


def shard(folder):
    tensors, whole = load_file(folder / "model.safetensors"), folder / "model.safetensors"
    files = {name: f"model-0000{i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    whole.with_suffix(".safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    whole.unlink()
    return folder


def as_flax(folder):
    def renamed(name, x):
        kind = (
            "scale" if "LayerNorm" in name else "embedding" if "_embeddings" in name else "kernel"
        )
        name = name.replace("weight", kind)
        return f"bert.{name}", x.T if name.endswith("kernel") else x

    flat = dict(renamed(*pair) for pair in load_file(folder / "model.safetensors").items())
    (folder / "flax_model.msgpack").write_bytes(msgpack_serialize(unflatten_dict(flat, ".")))
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("change", [shard, as_flax])
def test_other_files_give_the_same_weights(tmp_path, change):
    expected = load_pretrained(str(toy.write_encoder(tmp_path))).params
    change(tmp_path)
    jax.tree.map(np.testing.assert_array_equal, load_pretrained(str(tmp_path)).params, expected)


@pytest.mark.parametrize("name", ["zipped.bin", "legacy.bin"])
def test_pytorchs_pickles_are_read(tmp_path, name):
    content = (Path(__file__).parent.with_name("reference") / name).read_bytes()
    (tmp_path / "pytorch_model.bin").write_bytes(content)
    table = np.arange(12).reshape(3, 4)
    expected = dict.fromkeys(("weight", "half", "brain"), table)
    expected |= {"bias": table[1:].T, "ids": np.array([[0, 1, 2]]), "parameter": table[2]}
    jax.tree.map(np.testing.assert_array_equal, read_tensors("", tmp_path), expected)
    (tmp_path / "pytorch_model.bin").write_bytes(content[:-30])
    with pytest.raises(WelError, match="damaged"):
        read_tensors("", tmp_path)


def test_a_pickle_runs_nothing(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Call()))
    with pytest.raises(WelError, match=r"would run \w+\.mkdir"):
        read_tensors("", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_revision_in_shards_loads_offline_and_the_run_keeps_to_it(
    training, tmp_path, monkeypatch
):
    def offline(*args, **options):
        raise ConnectionError("offline")

    monkeypatch.setattr(huggingface_hub, "model_info", offline)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    (home := tmp_path / "models--a--b").joinpath("refs").mkdir(parents=True)
    old, new = "1" * 40, "2" * 40
    shard(toy.write_encoder(home / "snapshots" / old))
    toy.write_encoder(home / "snapshots" / new, scale=0.4)
    (home / "refs/main").write_text(old)
    flags = [*training(encoder__name="a/b", members__count=1), "--workdir", tmp_path / "run"]
    wel(*flags)
    (home / "refs/main").write_text(new)
    assert [load_pretrained(x).pinned for x in ("a/b", f"a/b@{old}")] == [
        f"a/b@{x}" for x in (new, old)
    ]
    wel(*flags, "--config.members.count=2")
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert report["pretrained"] == {"encoder": f"a/b@{old}"}
    next((home / "snapshots" / old).glob("model-*")).unlink()
    with pytest.raises(WelError, match="could not be fetched"):
        load_pretrained(f"a/b@{old}")


def test_an_added_token_with_no_row_starts_as_the_unknown_one(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(toy.write_encoder(tmp_path))
    tokenizer.add_tokens(["<url>"])
    tokenizer.save_pretrained(tmp_path)
    found = load_pretrained(str(tmp_path))
    table, (added,) = found.params["embeddings"]["words"], found.tokenizer.encode("<url>").ids[1:-1]
    assert added == len(toy.WORDS) == found.architecture.words - 1
    assert (table[added] == table[toy.WORDS.index("[UNK]")]).all()


def without_tokenizer(folder, name):
    (folder / "vocab.txt").unlink()
    (folder / "tokenizer.json").unlink(missing_ok=True)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name}))
    return folder


def test_a_sentencepiece_model_is_enough(tmp_path):
    without_tokenizer(toy.write_family(tmp_path, "deberta-v3"), "DebertaV2Tokenizer")
    specials = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]"}
    specials |= {"bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    texts, model = ["a herd here", "the tree there", "a red hat"], io.BytesIO()
    options = {"vocab_size": 16, "hard_vocab_limit": False, "minloglevel": 2, **specials}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, **options
    )
    (tmp_path / "spm.model").write_bytes(model.getvalue())
    expected = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(
        "the red herd"
    )
    assert load_pretrained(str(tmp_path)).tokenizer.encode("the red herd").ids == [1, *expected, 2]


def test_bertweets_tokenizer_gives_what_transformers_does(tmp_path):
    without_tokenizer(toy.write_encoder(tmp_path, "roberta"), "BertweetTokenizer")
    words = ["the", "th@@", "e@@", "e", "re", "r@@", "t@@", "t", "h@@", "here", "a", "@@@", "@"]
    (tmp_path / "vocab.txt").write_text("".join(f"{word} 9\n" for word in words))
    merges = ["t h", "th e</w>", "r e</w>", "h e", "he re</w>"]
    (tmp_path / "bpe.codes").write_text("".join(f"{pair} 9\n" for pair in merges))
    found, slow = load_pretrained(str(tmp_path)), AutoTokenizer.from_pretrained(tmp_path)
    saved, table = Tokenizer.from_str(found.tokenizer.to_str()), found.params["embeddings"]["words"]
    for text in [("the there here",), ("a  tree @e @ het é",), ("the", "here <mask>")]:
        np.testing.assert_array_equal(
            table[saved.encode(*text).ids], table[slow(*text)["input_ids"]]
        )

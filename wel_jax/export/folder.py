"""The student as a Hugging Face folder, with its ONNX models."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from wel_jax.ensemble.manifest import Manifest, Threshold
from wel_jax.export import graph
from wel_jax.members.kinds.encoder import EncoderGroup
from wel_jax.models import naming
from wel_jax.models.families import bert
from wel_jax.models.text import is_joined
from wel_jax.runtime.files import read_json, write_json, write_text

TOKENIZER, WHOLE, SMALL = "tokenizer.json", "model.onnx", "model_int8.onnx"


def write_model(folder: Path, student: EncoderGroup, run: Manifest) -> None:
    """Write all but the thresholds and the model card."""
    sizes = dataclasses.replace(student.encoder.architecture, types=2)
    (params,) = student.members.values()
    # A family with one token type, or none, gets the same row for both.
    types = params["embeddings"].get("types", np.zeros((1, sizes.hidden), np.float32))
    tables = {**params["embeddings"], "types": types.take([0, 1], 0, mode="clip")}
    params, tokenizer = {**params, "embeddings": tables}, _tokenizer(student, run)
    config: dict[str, Any] = {
        "architectures": ["BertForSequenceClassification"],
        "model_type": "bert",
        "vocab_size": sizes.words,
        "hidden_size": sizes.hidden,
        "num_hidden_layers": sizes.layers,
        "num_attention_heads": sizes.heads,
        "intermediate_size": sizes.intermediate,
        "hidden_act": "gelu",
        "layer_norm_eps": sizes.epsilon,
        "max_position_embeddings": sizes.positions,
        "type_vocab_size": sizes.types,
        "pad_token_id": tokenizer.padding["pad_id"],
        "id2label": dict(enumerate(run.classes)),
        "label2id": {name: c for c, name in enumerate(run.classes)},
        "problem_type": f"{'multi' if run.multi_label else 'single'}_label_classification",
        "class_values": run.values,
    }
    write_json(folder / "config.json", config)
    base = bert.to_hugging_face(params, SimpleNamespace(**config))
    heads = naming.of_modules({"pooler": "bert.pooler.dense", "head": "classifier"})
    tensors = {f"bert.{name}": x for name, x in base.items()} | naming.scattered(params, heads)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    write_text(folder / TOKENIZER, tokenizer.to_str())
    (folder / "model.safetensors").chmod((folder / TOKENIZER).stat().st_mode)  # It is made private.
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": [*graph.INPUTS],
        "model_max_length": student.text.max_length,
        "pad_token": tokenizer.padding["pad_token"],
        "truncation_side": tokenizer.truncation["direction"],
    }
    write_json(folder / "tokenizer_config.json", settings)
    graph.save(graph.build(sizes, params), folder / WHOLE, folder / SMALL)


def write_thresholds(folder: Path, thresholds: Sequence[Threshold]) -> None:
    """Add the student's own thresholds to its `config.json`."""
    config = read_json(folder / "config.json")
    write_json(folder / "config.json", {**config, "thresholds": dict(thresholds)})


def _tokenizer(student: EncoderGroup, run: Manifest) -> Any:
    """The student's, set to cut as in training and to pad a batch to its longest text."""
    tokenizer: Any = Tokenizer.from_str(student.tokenizer.to_str())
    side = "left" if is_joined(run.fields, student.text) else "right"
    tokenizer.enable_truncation(student.text.max_length, direction=side)
    known = (x for x in ("[PAD]", "<pad>") if tokenizer.token_to_id(x) is not None)
    pad = next(known, tokenizer.id_to_token(0))
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return tokenizer

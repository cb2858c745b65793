"""The student as a Hugging Face folder, with its ONNX models."""

import dataclasses
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from wel_jax.config.groups import TextPlan
from wel_jax.ensemble.exported import CONFIG, FLOAT32_MODEL, INT8_MODEL, NOTES, TOKENIZER, notes_of
from wel_jax.ensemble.manifest import Manifest
from wel_jax.export import graph
from wel_jax.members.encoder_group import EncoderGroup
from wel_jax.models import naming
from wel_jax.models.architecture import Architecture
from wel_jax.models.families import bert
from wel_jax.models.layers import Params
from wel_jax.models.text import is_joined
from wel_jax.runtime.files import read_json, write_json, write_text
from wel_jax.storage.replacement import link

_FOR_TRANSFORMERS_JS = {FLOAT32_MODEL: "onnx/model.onnx", INT8_MODEL: "onnx/model_quantized.onnx"}
"""Where transformers.js looks for each ONNX file. It takes the second in a browser."""


def write_model(folder: Path, student: EncoderGroup, model: Manifest) -> None:
    """Write a student's weights, tokenizer and ONNX models: all but its thresholds and its card.

    Args:
        folder: An empty folder.
        student: The small encoder that was distilled from the ensemble, as a group of one member.
        model: The ensemble that it was distilled from, for its classes and fields.
    """
    architecture = dataclasses.replace(student.encoder.architecture, types=2)
    (params,) = student.members.values()
    params = _with_two_token_types(params, architecture.hidden)
    tokenizer = _tokenizer_for_serving(student, model)
    config = _bert_config(architecture, model, tokenizer.padding["pad_id"])
    write_json(folder / CONFIG, config)

    write_text(folder / TOKENIZER, tokenizer.to_str())
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": list(graph.INPUTS),
        "model_max_length": student.text.max_length,
        "pad_token": tokenizer.padding["pad_token"],
        "truncation_side": tokenizer.truncation["direction"],
    }
    write_json(folder / "tokenizer_config.json", tokenizer_config)
    # Text Embeddings Inference reads the longest input from this file of sentence-transformers.
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": student.text.max_length})

    encoder_tensors = bert.to_hugging_face(params, SimpleNamespace(**config))
    tensors = {f"bert.{name}": tensor for name, tensor in encoder_tensors.items()}
    head_names = naming.of_modules({"pooler": "bert.pooler.dense", "head": "classifier"})
    tensors |= naming.to_tensors(params, head_names)
    weights_file = folder / "model.safetensors"
    save_file(tensors, weights_file, metadata={"format": "pt"})
    # safetensors makes its file private, and it should be as readable as the others.
    weights_file.chmod((folder / TOKENIZER).stat().st_mode)

    graph.save(graph.build(architecture, params), folder / FLOAT32_MODEL, folder / INT8_MODEL)
    (folder / "onnx").mkdir()
    for name, other_name in _FOR_TRANSFORMERS_JS.items():
        link(folder / name, folder / other_name)


def _with_two_token_types(params: Params, hidden: int) -> Params:
    """Return the parameters with a table of exactly two token types, as BERT has.

    An encoder with one type gets that row twice, and one with no types gets two rows of zeros.
    """
    embeddings = params["embeddings"]
    types = embeddings.get("types", np.zeros((1, hidden), np.float32))
    two_types = types.take([0, 1], axis=0, mode="clip")
    return {**params, "embeddings": {**embeddings, "types": two_types}}


def _bert_config(architecture: Architecture, model: Manifest, pad_id: int) -> dict[str, object]:
    """Return the `config.json` with which transformers loads the student as a BERT classifier."""
    labels = "multi_label" if model.task.multi_label else "single_label"
    return {
        "architectures": ["BertForSequenceClassification"],
        "model_type": "bert",
        "vocab_size": architecture.words,
        "hidden_size": architecture.hidden,
        "num_hidden_layers": architecture.layers,
        "num_attention_heads": architecture.heads,
        "intermediate_size": architecture.intermediate,
        "hidden_act": "gelu",
        # Text Embeddings Inference uses neither of the next two, but fails without them.
        "hidden_dropout_prob": 0.1,
        "initializer_range": 0.02,
        "layer_norm_eps": architecture.epsilon,
        "max_position_embeddings": architecture.positions,
        "type_vocab_size": architecture.types,
        "pad_token_id": pad_id,
        "id2label": dict(enumerate(model.classes)),
        "label2id": {name: index for index, name in enumerate(model.classes)},
        "problem_type": f"{labels}_classification",
        "class_values": model.values,
    }


def write_rules(folder: Path, student: Manifest, text: TextPlan) -> None:
    """Write how the student's shares become labels, for servers and for wel-jax itself."""
    config = read_json(folder / CONFIG)
    config["thresholds"] = dict(student.thresholds)
    if student.acceptance:
        config["acceptance"] = student.acceptance._asdict()
    write_json(folder / CONFIG, config)
    write_json(folder / NOTES, notes_of(student, text))


def _tokenizer_for_serving(student: EncoderGroup, model: Manifest) -> Any:
    """Return the student's tokenizer, set to cut as in training and to pad a batch's texts."""
    tokenizer: Any = Tokenizer.from_str(student.tokenizer.to_str())
    side = "left" if is_joined(model.fields, student.text) else "right"
    tokenizer.enable_truncation(student.text.max_length, direction=side)
    candidates = ("[PAD]", "<pad>", tokenizer.id_to_token(0))
    pad_token = next(token for token in candidates if tokenizer.token_to_id(token) is not None)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad_token), pad_token=pad_token)
    return tokenizer

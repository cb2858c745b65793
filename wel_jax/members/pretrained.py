"""The pretrained model that a group starts from, and what the group's folder keeps of it."""

import logging
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.errors import WelError, first_line
from wel_jax.models.hub import Pretrained, load_pretrained, local_files
from wel_jax.models.language import resolve_encoder
from wel_jax.runtime import checkpoint, fingerprints
from wel_jax.runtime.files import read_json
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

TOKENIZER, _ARCHITECTURE = "tokenizer.json", "architecture.json"
PINNED = "pretrained"
"""The key of a saved architecture that has the model's name and commit on the hub."""

Json = dict[str, Any]


def settings(plan: GroupPlan, train: Annotations) -> Json:
    """The keys that name the encoder and say what it reads. One in a folder goes by its content."""
    name, reason = resolve_encoder(plan.encoder.name, train.texts, plan.members.kind)
    log.info("Encoder: %s%s", name, reason and f", because {reason} (see encoder.name)")
    keys: Json = {f"text.{key}": value for key, value in vars(plan.text).items()}
    if (windows := keys.pop("text.windows")) > 1:  # Folders from before that key have this one.
        keys["text.max_length"] = f"{plan.text.max_length} in each of {windows} text.windows"
    if files := local_files(name):
        keys["encoder.name.checksum"] = fingerprints.of_files(files)
    return keys | {"encoder.name": name}


def rules(plan: GroupPlan) -> Json:
    """How texts become its input, as `ensemble.json` has that."""
    return {key: value for key, value in vars(plan.text).items() if (key, value) != ("windows", 1)}


def start(plan: GroupPlan, train: Annotations, saved: Json | None) -> Pretrained:
    """Load it. Members that are added later start from the revision that the first ones did."""
    name, _ = resolve_encoder(plan.encoder.name, train.texts, plan.members.kind)
    return load_pretrained((saved or {}).get(PINNED) or name)


def save(workdir: Workdir, tokenizer: str, model: Pretrained) -> Json:
    """Write the tokenizer's JSON and the model's sizes, and give those."""
    workdir.write_text(TOKENIZER, tokenizer)
    workdir.write_json(_ARCHITECTURE, sizes := {**vars(model.architecture), PINNED: model.pinned})
    return sizes


def saved_architecture(folder: Path | None) -> Json | None:
    """The sizes that `save` wrote, if they and the tokenizer are sound."""
    if folder is None:
        return None
    try:
        read_tokenizer(folder)
        sizes = read_json(folder / _ARCHITECTURE)
        return sizes if {"layers", "heads", "epsilon"} <= set(sizes) else None
    except (WelError, TypeError):
        return None


def read_tokenizer(folder: Path) -> Tokenizer:
    """A group's saved tokenizer."""
    try:
        return Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # The Rust tokenizers raise a bare Exception.
        raise WelError(
            f"{folder / TOKENIZER} is missing or damaged ({first_line(error)}). {checkpoint.REMEDY}"
        ) from error

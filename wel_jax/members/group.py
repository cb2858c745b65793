"""Saved encoder members, as a function from texts to logits."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from wel_jax import checkpoint, devices
from wel_jax.annotations import Text
from wel_jax.errors import WelError, first_line
from wel_jax.hub import Architecture, Params
from wel_jax.members import forward
from wel_jax.members.encoder import Encoder
from wel_jax.members.packing import tokenize
from wel_jax.members.precision import compute_type
from wel_jax.members.step import MEMBERS
from wel_jax.text import Preprocessing

log = logging.getLogger(__name__)

TRUNK = "trunk"
TOKENIZER = "tokenizer.json"


@dataclasses.dataclass(frozen=True)
class EncoderGroup:
    """Members of one encoder. Their checkpoints are read when they are first needed."""

    kind: str
    """`independent`: each member is a whole encoder. `shared`: each is the top of one trunk."""
    folder: Path
    members: tuple[str, ...]
    rules: Preprocessing
    architecture: Architecture
    pooling: str
    precision: str = "float32"
    """Chosen when the group is opened, and not saved."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[members, texts, classes]"""
        corpus = tokenize(self._tokenizer, self.rules, texts)
        if corpus.cut:
            log.info(
                "%d of %d texts were cut to %d tokens.",
                corpus.cut,
                len(texts),
                self.rules.max_length,
            )
        encoder = Encoder(self.architecture, self.pooling, dtype=compute_type(self.precision))
        mesh = devices.mesh_for(1, local=True)
        trunk, members = self._params
        return np.concatenate([forward.logits(encoder, m, corpus, mesh, trunk) for m in members])

    def only(self, members: Sequence[str]) -> "EncoderGroup":
        return dataclasses.replace(self, members=tuple(members))

    def describe(self) -> dict[str, Any]:
        """What `restore` needs besides the folder, as JSON."""
        described = dataclasses.asdict(self)
        del described["folder"], described["precision"]
        return described

    @classmethod
    def restore(cls, folder: Path, described: dict[str, Any], precision: str) -> "EncoderGroup":
        return cls(
            described["kind"],
            folder,
            tuple(described["members"]),
            Preprocessing(**described["rules"]),
            Architecture(**described["architecture"]),
            described["pooling"],
            precision,
        )

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        path = self.folder / TOKENIZER
        try:
            return Tokenizer.from_file(str(path))
        except Exception as error:  # The Rust tokenizers raise a bare Exception.
            raise WelError(
                f"{path} is missing or damaged ({first_line(error)}). Restore it from a copy, or"
                " delete it and run the training command again."
            ) from error

    @cached_property
    def _params(self) -> tuple[Params | None, list[Params]]:
        def placed(trees: list[Params]) -> Params:
            return devices.place(forward.stacked(trees), devices.mesh_for(1, local=True), MEMBERS)

        members = (checkpoint.load(self.folder / name) for name in self.members)
        if self.kind == "independent":
            return None, [placed([member]) for member in members]
        tops, whole = list(members), checkpoint.load(self.folder / TRUNK)
        return placed([{k: v for k, v in whole.items() if k not in tops[0]}]), [placed(tops)]

"""Trees of host arrays on disk, as Orbax checkpoints that are whole or absent, and checked."""

import logging
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
import orbax.checkpoint as ocp

from wel_jax.errors import WelError, first_line
from wel_jax.runtime.files import read_json, staged, write_json

log = logging.getLogger(__name__)

Arrays: TypeAlias = dict[str, Any]
"""Nested dicts with NumPy arrays at their ends."""

REMEDY = "Run the training command again, without --overwrite: it redoes only that part."


def _checkpointer() -> ocp.Checkpointer:
    """Return an Orbax checkpointer that acts alone, and waits for no other process."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    # Weights hardly compress, and trying would be most of a save's time.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(arrays: Any) -> int:
    """Return a checksum of the bytes of all arrays in a tree."""
    checksum = 0
    for array in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, checksum)
    return checksum


def save(folder: Path, arrays: Arrays, notes: Mapping[str, Any]) -> None:
    """Write a checkpoint of these arrays as a folder, with JSON notes about them."""
    with staged(folder) as scratch:
        scratch.mkdir()
        try:
            _checkpointer().save(scratch.absolute() / "arrays", arrays)
        except ValueError as error:  # How TensorStore reports a failed write.
            is_disk_full = "No space left" in str(error)
            raise OSError(
                "No space left on device" if is_disk_full else first_line(error)
            ) from error
        # Orbax notes the folder's path in this marker, and a model must not tell where it was made.
        for marker in scratch.glob("arrays/commit_success.txt"):
            marker.write_text("")
        write_json(scratch / "notes.json", {**notes, "crc32": _checksum(arrays)})


def notes(folder: Path) -> dict[str, Any]:
    """Return the notes of the checkpoint in a folder, without reading its arrays."""
    return read_json(folder / "notes.json", REMEDY)


def load(folder: Path) -> Arrays:
    """Return the arrays of the checkpoint in a folder, checked against their checksum."""
    try:
        arrays = _checkpointer().restore(folder.absolute() / "arrays")
        if _checksum(arrays) != notes(folder)["crc32"]:
            raise ValueError("its checksum differs")
    except Exception as error:  # Orbax and TensorStore raise many types on a damaged file.
        raise WelError(
            f"the checkpoint {folder} is missing or damaged ({first_line(error)[:100]}). {REMEDY}"
        ) from error
    return arrays


def is_sound(folder: Path) -> bool:
    """Return whether a folder is a checkpoint that reads back whole, and log a damaged one."""
    if not folder.exists():
        return False
    try:
        load(folder)
    except WelError:
        log.warning("the checkpoint %s is damaged, so that part is trained again.", folder)
        return False
    return True

"""Running encoders over a whole corpus, in packed batches of one shape."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from wel_jax.members import batches
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, over_members, stacked
from wel_jax.models.encoder import Encoder
from wel_jax.models.layers import Batch, Params
from wel_jax.models.text import Corpus
from wel_jax.runtime import sharding

Forward = Callable[[Batch], jax.Array]
"""A function from a batch to every member's output for it, [members, rows, ...]."""

_BY_ROW = PartitionSpec("rows")

# These count tokens. Widths are rounded up, so that few shapes are ever compiled.
_NARROWEST_ROW = 64
_WIDTH_STEP = 32
_TOKENS_PER_CPU_BATCH = 1024
_TOKENS_PER_ACCELERATOR_BATCH = 8192
_TINY_CORPUS = 256
_NARROWEST_TINY_ROW = 16
_WIDEST_ROW_FOR_THREADS = 512  # Wider rows take too much memory to run several batches at once.


def bind(encoder: Encoder, params: Params, mesh: Mesh) -> Forward:
    """Put members' parameters on the devices, and return their forward pass.

    Args:
        encoder: The module that all the members share.
        params: Their parameters, each with a leading axis of members.
        mesh: The devices to run on.
    """
    program = compile_forward(encoder, mesh)
    params_on_devices = sharding.place(params, mesh, BY_MEMBER)
    return functools.partial(program, params_on_devices)


@functools.lru_cache(maxsize=8)
def compile_forward(encoder: Encoder, mesh: Mesh) -> Callable[[Params, Batch], jax.Array]:
    """Return a jitted function from stacked parameters and a batch to every member's output.

    Args:
        encoder: The module that all the members share.
        mesh: The devices, which share out the members and the batch's rows.
    """

    def forward(members: Params, batch: Batch) -> jax.Array:
        """Run each of a device's members on its rows of the batch."""

        def apply_member(params: Params) -> Any:
            """Run one member on the batch."""
            return encoder.apply({"params": params}, batch)

        return over_members(apply_member)(members)

    sharded_forward = jax.shard_map(
        forward,
        mesh=mesh,
        in_specs=(BY_MEMBER, _BY_ROW),
        out_specs=BY_MEMBER_AND_ROW,
        check_vma=False,
    )
    return jax.jit(sharded_forward)


def logits(
    forward: Forward, corpus: Corpus, mesh: Mesh, on_items: Callable[[int], object] | None = None
) -> np.ndarray:
    """Return every member's logits for every item, as [members, items, classes].

    Args:
        forward: The members' forward pass, from `bind`.
        corpus: The tokens of at least one item.
        mesh: The devices that `forward` runs on.
        on_items: Called after each batch with its number of items, as for a progress bar.
    """
    all_logits = None
    for layout, batch_logits in _run_batches(forward, corpus, mesh):
        if all_logits is None:  # Only an output tells how many members and classes there are.
            shape = (len(batch_logits), len(corpus.lengths), batch_logits.shape[-1])
            all_logits = np.empty(shape, batch_logits.dtype)
        is_filled = layout >= 0
        all_logits[:, layout[is_filled]] = batch_logits[:, is_filled]
        if on_items is not None:
            on_items(int(is_filled.sum()))
    assert all_logits is not None
    return all_logits


def trunk_states(trunk: Encoder, params: Params, corpus: Corpus) -> Corpus:
    """Return the corpus with each token replaced by the trunk's state for it.

    Args:
        trunk: An encoder without a head, which outputs a state for each token.
        params: Its parameters, with no axis of members.
        corpus: The items' tokens.

    Returns:
        A corpus whose `inputs` are [tokens, hidden], in float16.
    """
    mesh = sharding.mesh_for(members=1)
    forward = bind(trunk, stacked([params]), mesh)
    states = np.zeros((len(corpus.inputs), trunk.architecture.hidden), np.float16)
    for layout, output in _run_batches(forward, corpus, mesh):
        batch_states = output[0]  # [rows, width, hidden] of the only member.
        token_indices, cells = batches.place_tokens(corpus, layout, width=batch_states.shape[1])
        is_token = cells.slots >= 0
        states[token_indices[is_token]] = batch_states[is_token]
    return corpus._replace(inputs=states)


def _run_batches(
    forward: Forward, corpus: Corpus, mesh: Mesh
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pack a corpus into batches, and run the members on one batch after another.

    Returns:
        A lazy iterator of pairs: a batch's [rows, slots] item indices, with -1 for an empty slot,
        and the members' [members, rows, ...] output for it.
    """
    grid = _prediction_grid(corpus, mesh)
    all_rows = batches.pack(corpus.lengths, grid.width, grid.slots)
    layouts = batches.in_steps(all_rows, grid.rows)

    def batches_on_devices() -> Iterator[Batch]:
        """Yield each batch's tokens, split by row over the devices."""
        for layout in layouts:
            batch = batches.gather(corpus, layout, grid.width)
            yield sharding.place(batch, mesh, _BY_ROW)

    on_one_cpu = jax.default_backend() == "cpu" and mesh.size == 1
    if on_one_cpu and grid.width <= _WIDEST_ROW_FOR_THREADS:
        outputs = sharding.fetch_side_by_side(forward, batches_on_devices())
    else:
        outputs = sharding.fetch_behind(map(forward, batches_on_devices()))
    return zip(layouts, outputs)


def _prediction_grid(corpus: Corpus, mesh: Mesh) -> batches.Grid:
    """Choose the shape of the batches in which a corpus's items are predicted.

    A tiny corpus, such as one text, gets one short row per device, as wide as a power of two.
    """
    lengths = corpus.lengths
    total_tokens = int(lengths.sum())
    if total_tokens <= _TINY_CORPUS:
        next_power_of_two = 2 ** (total_tokens - 1).bit_length()
        width = max(_NARROWEST_TINY_ROW, next_power_of_two)
        rows_per_device = 1
    else:
        longest_rounded_up = math.ceil(int(lengths.max()) / _WIDTH_STEP) * _WIDTH_STEP
        width = max(_NARROWEST_ROW, longest_rounded_up)
        on_cpu = jax.default_backend() == "cpu"
        tokens_per_device = _TOKENS_PER_CPU_BATCH if on_cpu else _TOKENS_PER_ACCELERATOR_BATCH
        rows_per_device = max(1, tokens_per_device // width)
    width = math.ceil(width / corpus.width_step) * corpus.width_step
    rows = rows_per_device * mesh.shape["rows"]
    return batches.Grid(rows, width, slots=width // batches.CELLS_PER_SLOT)

"""Running encoders over a whole corpus, in packed batches of one shape."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from wel_jax.members import batches
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, over_members, stacked
from wel_jax.models.encoder import Encoder
from wel_jax.models.layers import Batch, Params
from wel_jax.models.text import Corpus
from wel_jax.runtime import devices

Forward = Callable[[Batch], jax.Array]
"""From a batch to each member's output for it."""
_FEW = 256
"""So few tokens get one short row, in a shape for each power of two."""


def bind(encoder: Encoder, params: Params, mesh: Mesh) -> Forward:
    """The forward pass of members whose stacked parameters are put on the mesh."""
    return functools.partial(compile_forward(encoder, mesh), devices.place(params, mesh, BY_MEMBER))


@functools.lru_cache(maxsize=8)
def compile_forward(encoder: Encoder, mesh: Mesh) -> Callable[[Params, Batch], jax.Array]:
    """The program that gives every member's output for one batch."""

    def forward(members: Params, batch: Batch) -> jax.Array:
        return over_members(lambda params: encoder.apply({"params": params}, batch))(members)

    specs = {"in_specs": (BY_MEMBER, PartitionSpec("rows")), "out_specs": BY_MEMBER_AND_ROW}
    return jax.jit(jax.shard_map(forward, mesh=mesh, check_vma=False, **specs))  # type: ignore[call-overload]


def logits(
    forward: Forward, corpus: Corpus, mesh: Mesh, on_items: Callable[[int], object] = int
) -> np.ndarray:
    """[members, items, classes]. `on_items` is told how many each batch had."""
    found = None
    for layout, output in _outputs(forward, corpus, mesh):
        if found is None:
            found = np.empty((len(output), len(corpus.lengths), output.shape[-1]), output.dtype)
        found[:, layout[layout >= 0]] = output[:, layout >= 0]
        on_items(int((layout >= 0).sum()))
    assert found is not None
    return found


def trunk_states(trunk: Encoder, params: Params, corpus: Corpus) -> Corpus:
    """The corpus with each token replaced by the trunk's state for it, in half precision."""
    mesh = devices.mesh_for(1)
    states = np.empty((len(corpus.inputs), trunk.architecture.hidden), np.float16)
    for layout, (output,) in _outputs(bind(trunk, stacked([params]), mesh), corpus, mesh):
        items, positions, slots, _ = batches.locate(corpus.lengths, layout, output.shape[1])
        states[(corpus.offsets[items] + positions)[slots >= 0]] = output[slots >= 0]
    return corpus._replace(inputs=states)


def _outputs(forward: Forward, corpus: Corpus, mesh: Mesh) -> Iterator[tuple[np.ndarray, ...]]:
    """Each batch's layout and output."""
    width = max(64, -(-int(corpus.lengths.max()) // 32) * 32)
    tokens = 1024 if jax.default_backend() == "cpu" else 8192
    if (total := int(corpus.lengths.sum())) <= _FEW:
        width = tokens = max(16, 1 << (total - 1).bit_length())
    rows = max(1, tokens // width) * mesh.shape["rows"]
    layouts = batches.in_steps(batches.pack(corpus.lengths, width, width // 4), rows)
    gathered = (batches.gather(corpus, layout, width) for layout in layouts)
    inputs = (devices.place(batch, mesh, PartitionSpec("rows")) for batch in gathered)
    # Wider rows take too much memory to run several at once.
    if jax.default_backend() == "cpu" and mesh.size == 1 and width <= 512:
        return zip(layouts, devices.fetch_side_by_side(forward, inputs))
    return zip(layouts, devices.fetch_behind(map(forward, inputs)))

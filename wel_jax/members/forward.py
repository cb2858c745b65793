"""Running encoders over a whole corpus, in packed batches of one shape."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from wel_jax import devices
from wel_jax.hub import Params
from wel_jax.members import packing
from wel_jax.members.encoder import Encoder
from wel_jax.members.packing import Batch, Corpus
from wel_jax.members.step import MEMBERS, forward_step


def _outputs(
    run: Callable[[Batch], Any], corpus: Corpus, mesh: Mesh
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each batch's layout and output. The next batch starts before the last is fetched."""
    width = max(64, -(-int(corpus.lengths.max()) // 32) * 32)
    tokens = 1024 if jax.default_backend() == "cpu" else 8192
    rows = max(1, tokens // width) * mesh.shape["rows"]
    first, pending = packing.offsets(corpus), []
    for layout in packing.in_steps(packing.pack(corpus.lengths, width, width // 4), rows):
        batch = packing.gather(corpus, first, layout, width)
        pending.append((layout, run(devices.place(batch, mesh, PartitionSpec("rows")))))
        if len(pending) > 1:
            layout, output = pending.pop(0)
            yield layout, devices.fetch(output)
    yield pending[0][0], devices.fetch(pending[0][1])


def logits(
    encoder: Encoder, members: Params, corpus: Corpus, mesh: Mesh, trunk: Params | None = None
) -> np.ndarray:
    """[members, items, classes], from parameters already laid over the mesh.

    Given a `trunk`, the members are its top layers, and it runs once for all of them.
    """
    step = forward_step(encoder, mesh)

    def run(batch: Batch) -> jax.Array:
        if trunk is not None:
            batch = batch._replace(inputs=step(trunk, batch)[0])
        return step(members, batch)

    count, classes = members["head"]["bias"].shape
    result = np.empty((count, len(corpus.lengths), classes), np.float32)
    for layout, output in _outputs(run, corpus, mesh):
        result[:, layout[layout >= 0]] = output[:, layout >= 0]
    return result


def activations(encoder: Encoder, trunk: Params, corpus: Corpus) -> Corpus:
    """The corpus with each token replaced by the trunk's state for it, in half precision."""
    mesh = devices.mesh_for(1)
    placed = devices.place(stacked([trunk]), mesh, MEMBERS)
    step, first = forward_step(encoder, mesh), packing.offsets(corpus)
    states = np.empty((len(corpus.inputs), trunk["embeddings"]["words"].shape[1]), np.float16)
    for layout, (output,) in _outputs(lambda batch: step(placed, batch), corpus, mesh):
        items, positions, slots, _ = packing.locate(corpus.lengths, layout, output.shape[1])
        states[(first[items] + positions)[slots >= 0]] = output[slots >= 0]
    return corpus._replace(inputs=states)


def stacked(trees: list[Any]) -> Any:
    """One tree whose arrays have a leading axis of members."""
    return jax.tree.map(lambda *x: np.stack(x) if len(x) > 1 else np.asarray(x[0])[None], *trees)


def unstacked(tree: Any, member: int) -> Any:
    return jax.tree.map(lambda x: x[member], tree)

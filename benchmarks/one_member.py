"""One member's steps, timed in a process of its own: `one_member.py CONFIG`."""

import contextlib
import dataclasses
import json
import sys
import time

import jax
import jax.numpy as jnp
import measure  # noqa: F401  It puts the checkout on the path.

from wel_jax.config.load import load_plan
from wel_jax.data.sources import load
from wel_jax.members import inputs, loop, views
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import make_members
from wel_jax.models.hub import load_pretrained
from wel_jax.runtime import process

STEPS = 45
"""Nearly an epoch of HS-Brexit, which is what the peer is timed on."""


class Enough(Exception):
    pass


def matmul_rate(dtype: object) -> float:
    """FLOP/s of the best of many large products."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    # A CPU multiplies bfloat16 natively only where the result is float32.
    multiply = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))
    x, times = jnp.ones((size, size), dtype), []
    for _ in range(40):
        started = time.perf_counter()
        multiply(x, x).block_until_ready()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def main() -> None:
    process.tune_process()
    plan = load_plan(sys.argv[1])
    data, group = load(plan.data).annotations, plan.groups[0]
    seen, pretrained = data.part("train"), load_pretrained(group.encoder.name)
    group = with_recipe(group, pretrained.architecture)
    task = inputs.for_whole_encoder(pretrained, group, seen, data.part("dev"))
    how, ticks = dataclasses.replace(group.train, epochs=1), [time.perf_counter()]
    (member,) = make_members(views.draw("random", seen, 1, 0), 0, how, seen)
    shares = []

    def tick(share: float) -> None:
        shares.append(share)
        ticks.append(time.perf_counter())
        if len(shares) == STEPS:
            raise Enough

    with contextlib.suppress(Enough):
        next(loop.fit(task, [member], how, on_step=tick))
    # The host runs two steps ahead of the device, and the first steps compile and warm up.
    step = (ticks[-1] - ticks[5]) / (STEPS - 5)
    epoch = step / shares[0]
    layers = [x for name, x in task.params.items() if name.startswith("layer")]
    sizes = [sum(part["kernel"].size for part in x.values() if "kernel" in part) for x in layers]
    tokens = float(task.train.lengths.sum())
    work = 6 * tokens * sum(sizes)
    if (
        group.encoder.pooling == "cls"
    ):  # The last layer has keys and values for all tokens, and no more.
        work -= 6 * (tokens - len(seen)) * sizes[-1] * 10 / 12
    rate = matmul_rate(task.encoder.compute.dtype)
    figures = {"items": len(seen) / epoch, "compile": ticks[-1] - ticks[0] - (STEPS - 2) * step}
    print(json.dumps(figures | {"rate": rate, "share": work / epoch / rate}))


if __name__ == "__main__":
    main()

import threading

import jax.numpy as jnp
import pytest

from wel_jax.runtime.sharding import fetch_side_by_side


@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_every_output_comes_and_few_inputs_are_read_ahead(count):
    read, found = [], []
    for output in fetch_side_by_side(jnp.square, (read.append(x) or x for x in range(count))):
        found.append(int(output))
        assert len(read) - len(found) <= 3
    assert found == [x * x for x in range(count)]


def test_outputs_keep_their_order_when_a_later_one_ends_first():
    second_ended = threading.Event()

    def program(x):
        assert x != 1 or second_ended.wait(60)
        if x == 2:
            second_ended.set()
        return jnp.asarray(x)

    assert [int(x) for x in fetch_side_by_side(program, range(5))] == [0, 1, 2, 3, 4]


def test_a_fault_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(fetch_side_by_side(lambda x: jnp.asarray(1 / (3 - x)), range(9)))

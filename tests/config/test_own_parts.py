import functools
from types import SimpleNamespace

import pytest

from wel_jax import WelError, load_config
from wel_jax.config.load import load_plan
from wel_jax.config.part_sources import describe_parts


def scaled(probs, targets, weights, factor=1):
    return factor


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, probs, targets, weights):
        return self.factor


def plan_with(metric, **params):
    config = load_config("base")
    config.metrics.mine = metric
    config.params.update(params)
    return load_plan(config)


def test_a_param_fills_an_argument_unless_a_partial_has():
    assert plan_with(scaled, factor=2).metrics["mine"](0, 0, 0) == 2
    assert plan_with(functools.partial(scaled, factor=5), factor=2).metrics["mine"](0, 0, 0) == 5


def test_a_param_that_nothing_takes_is_refused_if_mistyped_or_changed():
    with pytest.raises(WelError, match=r"Did you mean params\.factor"):
        plan_with(scaled, facter=2)
    config = load_config("base")
    config.params.gamma = 2
    with pytest.raises(WelError, match="none of your functions takes it"):
        load_plan(config, {"params.gamma": "3"})


@pytest.mark.parametrize(
    "make",
    [
        Scaled,
        lambda number: functools.partial(scaled, factor=number),
        lambda number: lambda probs, targets, weights, *, factor=number: factor,
        lambda number: lambda probs, targets, weights, x=SimpleNamespace(n={number}): x,  # noqa: B008
    ],
)
def test_functions_that_differ_only_in_a_constant_are_told_apart(make):
    first, again, other = (describe_parts(plan_with(make(n)).values) for n in (1, 1, 2))
    assert first == again != other

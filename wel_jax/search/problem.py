"""What every optimiser is given. Each is a function from these to weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wel_jax.losses import Loss
from wel_jax.search.objective import Evidence


class Problems(NamedTuple):
    """A batch of searches. Every field has one row for each."""

    coefs: Any
    """[terms], with the sign that makes less better."""
    start: Any
    """[members]: weights to start from. A member at 0 stays out."""
    seed: Any


class Budget(NamedTuple):
    population: int
    generations: int


Optimiser = Callable[[tuple[Loss, ...], Evidence, Problems, Budget], np.ndarray]
"""Gives [problems, members] weights on the simplex."""

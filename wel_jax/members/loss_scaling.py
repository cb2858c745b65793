"""Training in float16, whose small gradients would round to 0 (Micikevicius et al., 2018).

The loss is multiplied by a large factor before it is differentiated, and the gradients are divided
by it afterwards. A step whose gradients overflow is skipped, and halves the factor. After many good
steps the factor doubles, so it stays about as large as it can be.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

_FIRST_FACTOR = 2.0**12
_SMALLEST_FACTOR = 1.0
_LARGEST_FACTOR = 2.0**24
_GOOD_STEPS_TO_DOUBLE = 200


class LossScale(NamedTuple):
    """One member's factor on its loss."""

    factor: Any
    good_steps: Any
    """How many steps have passed since the factor changed."""

    @classmethod
    def first(cls, members: int) -> "LossScale":
        """Return the stacked scales of some members before their first step."""
        return cls(np.full(members, _FIRST_FACTOR, np.float32), np.zeros(members, np.int32))

    @property
    def can_fall(self) -> Any:
        """Whether a smaller factor is left to try, if the gradients are not finite."""
        return self.factor > _SMALLEST_FACTOR

    def after_step(self, is_finite: Any) -> "LossScale":
        """Return the scale for the next step, given whether this one's gradients were finite."""
        good_steps = jnp.where(is_finite, self.good_steps + 1, 0)
        doubles = good_steps >= _GOOD_STEPS_TO_DOUBLE
        change = jnp.where(is_finite, jnp.where(doubles, 2.0, 1.0), 0.5)
        factor = jnp.clip(self.factor * change, _SMALLEST_FACTOR, _LARGEST_FACTOR)
        return LossScale(factor, jnp.where(doubles, 0, good_steps))

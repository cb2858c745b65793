"""How often `wel compare` calls two equal methods different, by simulation.

python benchmarks/false_positives.py

A method's loss on an item is the item's difficulty, plus normal noise of three kinds: of its seed,
of the method on that item, and of that seed on that item.
"""

import measure  # noqa: F401  It puts the checkout on the path.
import numpy as np
import pandas as pd

from wel_jax.evaluation.comparison import Scored, estimate

TRIALS, ITEMS, RESAMPLES = 2000, 168, 300
NOISE = {
    "mostly the seeds": (0.05, 0.05, 0.05),
    "both": (0.015, 0.1, 0.1),
    "only the items": (0.0, 0.1, 0.1),
}


def trial(rng, counts, seeds, of_seeds, of_items, of_both):
    difficulty, sides = rng.exponential(0.3, ITEMS), []
    for count in seeds:
        losses = difficulty + rng.normal(0, of_items, ITEMS) + rng.normal(0, of_seeds, (count, 1))
        losses += rng.normal(0, of_both, losses.shape)
        sides.append(Scored(losses.mean(1), losses @ counts.T))
    return sides


def wrongly_called(*arguments):
    return np.mean([estimate(*trial(*arguments)).p < 0.05 for _ in range(TRIALS)])


if __name__ == "__main__":
    rng, table = np.random.default_rng(0), {}
    counts = rng.multinomial(ITEMS, np.full(ITEMS, 1 / ITEMS), RESAMPLES) / ITEMS
    for seeds in [(1, 1), (2, 2), (3, 1), (3, 3), (5, 5)]:
        table[f"{seeds[0]} and {seeds[1]} seeds"] = {
            name: wrongly_called(rng, counts, seeds, *noise) for name, noise in NOISE.items()
        }
    print(pd.DataFrame(table).map("{:.1%}".format).to_string())

"""CSC: how sarcastic a response is, from 1 to 6, by some 870 annotators.

python launch.py --config configs/csc.py       # Not run. Expect hours.
python launch.py --config configs/csc.py:fast  # 13 minutes.
python launch.py --config configs/csc.py:best  # 41 minutes.

Times are for two cores. Scores stand in docs/results.md, under "The 2025 shared task".
On Task A, both are level with the best entry and with each other.
"""

from ml_collections import ConfigDict

from wel_jax import load_config
from wel_jax.members.objectives import ordinal_cross_entropy


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant in ("fast", "full") else f"base:{variant or 'paper'}")
    config.baselines.full = variant == "full"
    config.data.name = "csc"
    config.text.clean = "none"
    if variant in ("fast", "full", "best"):
        config.train.loss = ordinal_cross_entropy
    if variant == "best":
        del config.groups.frozen
        config.encoder.name = "FacebookAI/roberta-base"
        config.train.epochs = 1
    elif variant in ("", "paper"):
        config.cpu_minutes = 28.0
    else:
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    return config

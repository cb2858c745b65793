"""Paraphrase: how alike two questions are, from -5 to 5, by four annotators.

python launch.py --config configs/paraphrase.py       # Not run.
python launch.py --config configs/paraphrase.py:fast  # 2 minutes.
python launch.py --config configs/paraphrase.py:best  # 5 minutes.

Times are for two cores. Scores stand in docs/results.md, under "The 2025 shared task".
On Task A, both are level with the best entry, as far as 50 test items can tell.
"""

from ml_collections import ConfigDict

from wel_jax import load_config
from wel_jax.members.objectives import ordinal_cross_entropy


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant in ("fast", "full") else f"base:{variant or 'paper'}")
    config.baselines.full = variant == "full"
    config.data.name = "paraphrase"
    config.text.clean = "none"
    if variant in ("", "paper"):
        config.cpu_minutes = 0.9
        return config
    # 400 pairs are too few to learn what alike means, so start from encoders that know it.
    config.encoder.name = "cross-encoder/stsb-distilroberta-base"
    config.train.learning_rate = 5e-5
    config.train.loss = ordinal_cross_entropy
    if variant == "best":
        del config.groups.frozen
        config.groups.small.encoder.name = config.encoder.name
        config.groups.small.train.learning_rate = 5e-5
        config.encoder.name = "cross-encoder/stsb-roberta-base"
    return config

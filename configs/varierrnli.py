"""VariErrNLI: any of contradiction, entailment and neutral, by four annotators.

python launch.py --config configs/varierrnli.py       # Not run.
python launch.py --config configs/varierrnli.py:fast  # 2 minutes.
python launch.py --config configs/varierrnli.py:best  # 13 minutes.

Times are for two cores. Scores stand in docs/results.md, under "The 2025 shared task".
On Task A, both are well behind the best entry.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant in ("fast", "full") else f"base:{variant or 'paper'}")
    config.baselines.full = variant == "full"
    config.data.name = "varierrnli"
    config.text.clean = "none"
    if variant in ("", "paper"):
        config.cpu_minutes = 1.2
        return config
    # 388 pairs are too few to learn what follows from what, so start from encoders that know it.
    config.encoder.name = "cross-encoder/nli-MiniLM2-L6-H768"
    config.train.learning_rate = 5e-5
    if variant == "best":
        del config.groups.frozen
        config.groups.small.encoder.name = config.encoder.name
        config.groups.small.train.learning_rate = 5e-5
        config.encoder.name = "FacebookAI/roberta-large-mnli"
        config.train.learning_rate = 1e-5
        config.train.epochs = 2
    return config

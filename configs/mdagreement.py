"""MD-Agreement: offensive tweets, five of some 800 annotators on each.

python launch.py --config configs/mdagreement.py       # Not run. Expect hours.
python launch.py --config configs/mdagreement.py:fast  # 9 minutes.
python launch.py --config configs/mdagreement.py:best  # An hour.

Times are for two cores. Scores stand in docs/results.md.
`:best` is ahead of the paper's best on F1, CE and MD.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"base:{variant or 'paper'}")
    config.data.name = "mdagreement"
    if variant == "best":
        config.train.epochs = 2
        config.groups.small.train.epochs = 1
    elif variant in ("fast", "full"):
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
        config.train.epochs = 1  # Eight times the items of HS-Brexit.
    else:
        config.cpu_minutes = 6.5
    return config

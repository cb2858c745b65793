"""HS-Brexit: hate speech in tweets, six annotators on every item.

python launch.py --config configs/hsbrexit.py
python launch.py --config configs/hsbrexit.py:fast
python launch.py --config configs/hsbrexit.py:best
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"base:{variant or 'paper'}")
    config.data.name = "hsbrexit"
    if variant == "best":
        config.train.epochs = 5
    elif variant:
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    else:
        config.cpu_minutes = 1.3
    return config

"""HS-Brexit: hate speech in tweets, six annotators on every item.

python launch.py --config configs/hsbrexit.py
python launch.py --config configs/hsbrexit.py:fast
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant else "base:paper")
    config.variants = ("fast", "full")
    config.data.name = "hsbrexit"
    config.baselines.full = variant == "full"
    if variant:
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    else:
        config.cpu_minutes = 1.3
    return config

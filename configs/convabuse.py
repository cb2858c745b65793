"""ConvAbuse: abuse of chatbots, judged on the last of four turns.

python launch.py --config configs/convabuse.py
python launch.py --config configs/convabuse.py:fast
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant else "base:paper")
    config.variants = ("fast", "full")
    config.data.name = "convabuse"
    config.baselines.full = variant == "full"
    if variant:
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
        config.text.join = "last"
    else:
        config.text.clean = "none"  # The paper cleans tweets, and only joins a dialogue.
        config.text.join = "concat"
        config.cpu_minutes = 6.0
    return config

"""ConvAbuse: abuse of chatbots, judged on the last of four turns.

python launch.py --config configs/convabuse.py       # Not run. Expect hours.
python launch.py --config configs/convabuse.py:fast  # 2 minutes.
python launch.py --config configs/convabuse.py:best  # 27 minutes.

Times are for two cores. Scores stand in docs/results.md.
`:best` is ahead of the paper's Table 3 on F1, CE and MD, and `:fast` about level.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"base:{variant or 'paper'}")
    config.data.name = "convabuse"
    if variant == "best":
        config.text.join = "last"
        config.members.folds = 4
    elif variant in ("fast", "full"):
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
        config.text.join = "last"
    else:
        config.text.clean = "none"  # The paper cleans tweets, and only joins a dialogue.
        config.text.join = "concat"
        config.cpu_minutes = 3.0
    return config

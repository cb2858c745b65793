"""HS-Brexit: hate speech in tweets, six annotators on every item.

python launch.py --config configs/hsbrexit.py       # About 40 minutes.
python launch.py --config configs/hsbrexit.py:fast  # 2 minutes.
python launch.py --config configs/hsbrexit.py:best  # 38 minutes.

Times are for two cores. Scores stand in docs/results.md. All three are ahead of the paper's
Table 3 on CE and MD. On F1 the first is behind it, and the others level.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"base:{variant or 'paper'}")
    config.data.name = "hsbrexit"
    if variant == "best":
        config.train.epochs = 4
        config.members.folds = 4
    elif variant in ("fast", "full"):
        config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    else:
        # Plain CE keeps a member just before it learns the rare class: see docs/results.md.
        config.train.select = "calibrated_ce"
        config.cpu_minutes = 1.0
    return config

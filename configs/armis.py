"""ArMIS: misogyny in Arabic tweets, three annotators on every item.

python launch.py --config configs/armis.py       # Not run. Expect hours.
python launch.py --config configs/armis.py:fast  # 3 minutes.
python launch.py --config configs/armis.py:best  # 11 minutes.

Times are for two cores. Scores stand in docs/results.md.
`:best` is ahead of the paper's Table 3 on F1, and level on CE and MD.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"base:{variant or 'paper'}")
    config.data.name = "armis"
    if variant == "best":
        # Fine-tuning XLM-R learns no more from 800 tweets than the small encoder does.
        config.encoder.name = "auto"
        del config.groups.small
        config.members.folds = 4
    elif variant in ("fast", "full"):
        config.encoder.name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    else:
        config.encoder.name = "aubmindlab/bert-base-arabertv2"
        config.text.clean = "arabic"
        config.cpu_minutes = 2.5
    return config

"""MP, or MultiPICo: irony in replies in nine languages, by some 500 annotators.

python launch.py --config configs/mp.py       # Not run. Expect hours.
python launch.py --config configs/mp.py:fast  # 14 minutes.
python launch.py --config configs/mp.py:best  # 38 minutes.

Times are for two cores. Scores stand in docs/results.md, under "The 2025 shared task".
On Task A, both are ahead of the best entry.
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant in ("fast", "full") else f"base:{variant or 'paper'}")
    config.baselines.full = variant == "full"
    config.data.name = "mp"
    config.text.clean = "none"
    config.text.max_length = 64
    if variant == "best":
        del config.groups.frozen
        config.encoder.name = "FacebookAI/xlm-roberta-base"
        config.train.epochs = config.groups.small.train.epochs = 1
        # The large encoder reads the reply alone, in half the time. The small one reads both.
        config.text.join = "last"
        config.groups.small.text = ConfigDict({"join": "auto"})
    elif variant in ("", "paper"):
        config.encoder.name = "google-bert/bert-base-multilingual-cased"
        config.cpu_minutes = 45.0
    else:
        config.encoder.name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        config.train.epochs = 1
    return config

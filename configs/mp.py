"""MP, or MultiPICo: irony in replies in nine languages, by some 500 annotators.

python launch.py --config configs/mp.py
python launch.py --config configs/mp.py:fast
python launch.py --config configs/mp.py:best
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config("base" if variant == "fast" else f"base:{variant or 'paper'}")
    config.data.name = "mp"
    config.text.clean, config.text.max_length = "none", 64
    if variant == "best":
        del config.groups.frozen
        config.encoder.name = "FacebookAI/xlm-roberta-base"
        config.train.epochs = config.groups.small.train.epochs = 1
        # The large encoder reads the reply alone, in half the time. The small one reads both.
        config.text.join, config.groups.small.text = "last", ConfigDict({"join": "auto"})
    elif variant in ("", "paper"):
        config.encoder.name = "google-bert/bert-base-multilingual-cased"
        config.cpu_minutes = 45.0
    else:
        config.encoder.name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        config.train.epochs = 1
    return config

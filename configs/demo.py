"""The whole job on a few hundred everyday comments, each praise, neutral or a complaint.

python launch.py --config configs/demo.py  # A minute or two on two cores.

Its scores stand in docs/results.md, under "Other data". They are far ahead of the class prior's.

A language model wrote the comments, and they are model-labelled from five viewpoints:

literalist  takes words at face value, misses sarcasm, and calls a mixed comment neutral
optimist    hears praise in anything mixed or faint, and lets small grumbles pass
critic      hears a complaint in any flaw, wish or lukewarm word
manager     calls it a complaint if someone must act on it, and shrugs at mild opinions
regular     goes by the writer's final verdict, however indirectly it is put
"""

from ml_collections import ConfigDict

from wel_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("base:fast")
    config.data.name = "demo"
    config.encoder.name = "sentence-transformers/all-MiniLM-L6-v2"
    config.train.epochs = 6
    config.members.epochs = 2
    config.examples = (
        "The staff were wonderful and the cake was delicious.",
        "The heater is broken and nobody will help.",
        "The shop closes at six.",
        "Lovely view, but the bed was uncomfortable.",
        "Could you add a few more tables outside?",
    )
    return config

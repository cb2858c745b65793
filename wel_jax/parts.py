"""The built-in parts of the method, to wrap or to copy in your own. See docs/parts.md."""

from wel_jax.members.item_weights import annohard, annosoft
from wel_jax.members.optimisers import adamw
from wel_jax.members.views import random, soft, topann
from wel_jax.models.heads import AnnotatorEmbedding, PerAnnotator

__all__ = [
    "AnnotatorEmbedding",
    "PerAnnotator",
    "adamw",
    "annohard",
    "annosoft",
    "random",
    "soft",
    "topann",
]

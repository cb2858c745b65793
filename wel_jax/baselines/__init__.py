"""Annotator ranking and classical classifiers on scikit-learn (Cui, 2023)."""

import importlib
from typing import TYPE_CHECKING, Any

from wel_jax.annotators.ranking import item_weights, rank_annotators

if TYPE_CHECKING:
    from wel_jax.baselines.features import SifVectorizer, TextCleaner
    from wel_jax.baselines.weighted import WeightedClassifier

__all__ = ["SifVectorizer", "TextCleaner", "WeightedClassifier", "item_weights", "rank_annotators"]


def __getattr__(name: str) -> Any:
    """Import one of the scikit-learn classes from its module on first use."""
    # The grid's worker processes import this package, and need no encoder's libraries.
    if name not in __all__:
        raise AttributeError(f"module 'wel_jax.baselines' has no attribute {name!r}")
    home = "weighted" if name == "WeightedClassifier" else "features"
    return getattr(importlib.import_module(f"wel_jax.baselines.{home}"), name)

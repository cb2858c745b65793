"""Text classifiers that learn from annotators who disagree, and predict how people would split."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wel_jax.annotations import Annotations
    from wel_jax.api import search_weights, train
    from wel_jax.api.estimator import WelClassifier
    from wel_jax.api.run import Run
    from wel_jax.config import load_config
    from wel_jax.data.read import read_annotations
    from wel_jax.ensemble import Ensemble
    from wel_jax.errors import WelError
    from wel_jax.pipeline.consensus import consensus
    from wel_jax.stack import Stack

__all__ = ["Annotations", "Ensemble", "Run", "Stack", "WelClassifier", "WelError"]
__all__ += ["consensus", "load_config", "read_annotations", "search_weights", "train"]

# JAX takes seconds to import, so each name is imported from its module on first use.
_HOMES = {"Annotations": "annotations", "Ensemble": "ensemble", "Stack": "stack"}
_HOMES |= {"WelError": "errors", "load_config": "config", "read_annotations": "data.read"}
_HOMES |= {"consensus": "pipeline.consensus", "search_weights": "api", "train": "api"}
_HOMES |= {"Run": "api.run", "WelClassifier": "api.estimator"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wel_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wel_jax.{_HOMES[name]}"), name)

"""Text classifiers that learn from annotators who disagree, and predict how people would split."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wel_jax.annotations import Annotations
    from wel_jax.api import search_weights, train
    from wel_jax.api.estimator import WelClassifier
    from wel_jax.api.run import Run
    from wel_jax.api.saved import evaluate, predict
    from wel_jax.config import load_config
    from wel_jax.data.read import read_annotations
    from wel_jax.ensemble import Ensemble
    from wel_jax.errors import WelError
    from wel_jax.pipeline.consensus import consensus
    from wel_jax.pipeline.estimation import draw_sample, estimate
    from wel_jax.stack import Stack

__all__ = [
    "Annotations",
    "Ensemble",
    "Run",
    "Stack",
    "WelClassifier",
    "WelError",
    "consensus",
    "draw_sample",
    "estimate",
    "evaluate",
    "load_config",
    "predict",
    "read_annotations",
    "search_weights",
    "train",
]

_MODULE_BY_NAME = {
    "Annotations": "wel_jax.annotations",
    "Ensemble": "wel_jax.ensemble",
    "Run": "wel_jax.api.run",
    "Stack": "wel_jax.stack",
    "WelClassifier": "wel_jax.api.estimator",
    "WelError": "wel_jax.errors",
    "consensus": "wel_jax.pipeline.consensus",
    "draw_sample": "wel_jax.pipeline.estimation",
    "estimate": "wel_jax.pipeline.estimation",
    "evaluate": "wel_jax.api.saved",
    "load_config": "wel_jax.config",
    "predict": "wel_jax.api.saved",
    "read_annotations": "wel_jax.data.read",
    "search_weights": "wel_jax.api",
    "train": "wel_jax.api",
}


def __getattr__(name: str) -> Any:
    """Import a public name from its module on first use, because JAX takes seconds to import."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'wel_jax' has no attribute {name!r}")
    module = importlib.import_module(_MODULE_BY_NAME[name])
    return getattr(module, name)

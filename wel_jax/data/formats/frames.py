"""Other libraries' tables as dicts of columns. They are known by their methods, not imported."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from wel_jax.errors import WelError


def as_columns(source: Any) -> Any:
    """A polars frame, a Hugging Face `Dataset` or a `DatasetDict` as columns. All else stays."""
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "collect_schema") and hasattr(source, "lazy"):
        return source.lazy().collect().to_dict(as_series=False)
    if _is_dataset(source):
        plain = source.with_format(None)
        if not hasattr(plain, "__len__"):
            raise WelError("a streamed dataset may never end. Pass list(dataset.take(N)).")
        return {name: _named(x, plain.features[name]) for name, x in plain.to_dict().items()}
    if isinstance(source, Mapping) and source and all(map(_is_dataset, source.values())):
        parts = [
            pd.DataFrame(as_columns(x), dtype=object).assign(split=k) for k, x in source.items()
        ]
        return pd.concat(parts, ignore_index=True)
    return source


def _is_dataset(source: Any) -> bool:
    return hasattr(source, "with_format") and hasattr(source, "features")


def _named(cell: Any, feature: Any) -> Any:
    """A column or a cell, with each `ClassLabel` by its name. Its -1 is no label."""
    if isinstance(cell, list):
        while hasattr(feature, "feature"):
            feature = feature.feature
        return (
            [_named(x, feature) for x in cell]
            if hasattr(feature, "names") or isinstance(feature, dict)
            else cell
        )
    if isinstance(cell, dict):
        return {name: _named(x, feature[name]) for name, x in cell.items()}
    if hasattr(feature, "names") and cell is not None:
        return feature.names[cell] if cell >= 0 else None
    return cell

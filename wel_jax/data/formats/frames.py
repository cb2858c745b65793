"""Other libraries' tables as columns. They are known by their methods, and are not imported."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from wel_jax.errors import WelError


def as_columns(source: Any) -> Any:
    """Convert a table of polars or Hugging Face to something that pandas accepts.

    Args:
        source: Any object.

    Returns:
        A dict of columns for a polars frame or a `Dataset`, and a DataFrame with a column `split`
        for a `DatasetDict`. Anything else is returned as it is.
    """
    if isinstance(source, pd.DataFrame):
        return source
    is_polars = hasattr(source, "collect_schema") and hasattr(source, "lazy")
    if is_polars:
        return source.lazy().collect().to_dict(as_series=False)
    if _is_dataset(source):
        return _dataset_columns(source)
    if isinstance(source, Mapping) and source and all(map(_is_dataset, source.values())):
        split_frames = []
        for split, dataset in source.items():
            frame = pd.DataFrame(_dataset_columns(dataset), dtype=object)
            split_frames.append(frame.assign(split=split))
        return pd.concat(split_frames, ignore_index=True)
    return source


def _is_dataset(source: Any) -> bool:
    """Return whether an object is a Hugging Face dataset, streamed or not."""
    return hasattr(source, "with_format") and hasattr(source, "features")


def _dataset_columns(dataset: Any) -> dict[str, Any]:
    """Return a Hugging Face dataset's columns as lists, with classes by name and not by number."""
    unformatted = dataset.with_format(None)
    if not hasattr(unformatted, "__len__"):
        raise WelError("a streamed dataset may never end. Pass list(dataset.take(N)).")
    return {
        name: _with_class_names(column, unformatted.features[name])
        for name, column in unformatted.to_dict().items()
    }


def _with_class_names(value: Any, feature: Any) -> Any:
    """Replace every `ClassLabel` number in a value by its name, and -1, for no label, by None.

    Args:
        value: A Hugging Face dataset's column or cell, which may hold nested lists and dicts.
        feature: The dataset's description of the value. Only a `ClassLabel` has `names`.
    """
    if isinstance(value, list):
        while hasattr(feature, "feature"):  # A list's feature wraps that of its entries.
            feature = feature.feature
        may_hold_classes = hasattr(feature, "names") or isinstance(feature, dict)
        if not may_hold_classes:
            return value
        return [_with_class_names(entry, feature) for entry in value]
    if isinstance(value, dict):
        return {name: _with_class_names(entry, feature[name]) for name, entry in value.items()}
    if hasattr(feature, "names") and value is not None:
        return feature.names[value] if value >= 0 else None
    return value

"""From files and datasets to `Annotations` with a split."""

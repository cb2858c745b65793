"""What a consensus gives, as a value."""

from typing import NamedTuple

import pandas as pd


class Consensus(NamedTuple):
    """The tables that `wel consensus` writes, as DataFrames."""

    labels: pd.DataFrame
    """`id`, `label` and `p_<class>`, for each item."""
    suspects: pd.DataFrame
    """`id`, `annotator`, `label` and `doubt`, for each judgement, the most doubtful first."""
    annotators: pd.DataFrame
    """Each one's `quality`, the lowest `quality_high` first. It is empty if they are not named."""
    revisit: pd.DataFrame
    """The items, with the most to `gain` from one more vote first."""
    notes: list[str]
    """What was used, and what could not be."""

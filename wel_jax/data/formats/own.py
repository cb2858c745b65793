"""Knowing the tables that wel-jax wrote, and taking off what protects their cells."""

from collections.abc import Collection, Iterable, Iterator

from wel_jax import spreadsheet
from wel_jax.data.formats.grid import Piece

_SIGNATURES = (
    {"majority", "disagreement"},  # items.csv
    {"label", "doubt", "consensus"},  # suspects.csv
    {"id", "label", "gain"},  # revisit.csv
    {"annotator", "workload"},  # annotators.csv and ranking.csv
    {"annotator", "other", "shared_items"},  # pairs.csv
    {"trait", "group", "people"},  # groups.csv
    {"label", "disagreement", "spread"},  # Predictions.
    {"picked_by", "unsure"},  # The next batch.
)


def is_own(columns: Collection[str]) -> bool:
    """Return whether these are the columns of one of our tables, perhaps with others added."""
    shares = [name for name in columns if name.startswith("p_")]
    is_consensus = {"id", "label"} <= set(columns) and len(shares) > 1
    return is_consensus or any(signature <= set(columns) for signature in _SIGNATURES)


def as_written(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Yield a spreadsheet's rows, and if it is one of ours, without what protects its cells."""
    for numbers, cells in pieces:
        if is_own(cells) or "picked_by" in cells:  # A sample to label has nothing else of ours.
            cells = {
                spreadsheet.restore(name): [spreadsheet.restore(cell) for cell in column]
                for name, column in cells.items()
            }
        yield numbers, cells

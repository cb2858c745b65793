"""Packing items into batches: a fixed grid of rows, each holding a few whole items.

So there is next to no padding, and one shape to compile. An item's number within its row is its
slot. A layout is an array of item indices whose last axis is a row's slots, with -1 for an empty
slot. A cell is the place of one token in a row.
"""

import math
from typing import NamedTuple

import numpy as np

from wel_jax.models.layers import Batch
from wel_jax.models.text import Corpus

CELLS_PER_SLOT = 4
"""Rows are packed with at most one item for this many cells."""

_WIDEST_SEARCHED_ROW = 2048
"""In a wider row the longest item that fits is next, since a search would take too long."""

_FULL_ENOUGH = 0.97
"""The share of cells that must hold a token for a grid's rows to stop widening."""


class Grid(NamedTuple):
    """The shape of every batch."""

    rows: int
    width: int
    """How many tokens a row holds."""
    slots: int
    """The most items that a row holds."""


class Cells(NamedTuple):
    """What each cell of a layout's rows holds."""

    items: np.ndarray
    """[..., width]: the cell's item. Padding repeats the entry of its row's first slot."""
    positions: np.ndarray
    """[..., width]: which token of that item it is, or 0 for padding."""
    slots: np.ndarray
    """[..., width]: that item's slot, or -1 for padding."""
    starts: np.ndarray
    """[..., slots]: the cell at which each slot begins."""


def pack(lengths: np.ndarray, width: int, slots: int) -> np.ndarray:
    """Pack items into rows that are as full as possible.

    A row starts with the longest item left, and goes on with those that fill it best.

    Args:
        lengths: [items] token counts, none above `width`.
        width: How many tokens a row holds.
        slots: The most items that a row holds.

    Returns:
        [rows, slots] item indices, with -1 for an empty slot.

    >>> pack(np.array([5, 2, 3, 4]), width=7, slots=3).tolist()
    [[0, 1, -1], [3, 2, -1]]
    """
    unpacked_by_length: dict[int, list[int]] = {}
    for item, length in enumerate(lengths.tolist()):
        unpacked_by_length.setdefault(length, []).append(item)
    next_length_for_room = _best_next_lengths(list(unpacked_by_length), width)

    rows = []
    while unpacked_by_length:
        row: list[int] = []
        room = width
        length = max(unpacked_by_length)
        while length > 0 and len(row) < slots:
            row.append(unpacked_by_length[length].pop())
            if not unpacked_by_length[length]:
                del unpacked_by_length[length]
                next_length_for_room = _best_next_lengths(list(unpacked_by_length), width)
            room -= length
            length = next_length_for_room[room]
        empty_slots = [-1] * (slots - len(row))
        rows.append(row + empty_slots)
    return np.array(rows, np.int32).reshape(-1, slots)


def _best_next_lengths(lengths: list[int], width: int) -> list[int]:
    """Return the length of item to add next, for each amount of room from 0 to `width`.

    It is the longest of `lengths` that leads to the fullest row, or 0 if none fits. This is the
    knapsack problem, where each length may be used any number of times.
    """
    if width > _WIDEST_SEARCHED_ROW:
        return _longest_fitting_lengths(lengths, width)
    longest_first = np.array(sorted(lengths, reverse=True), int)
    most_tokens = np.zeros(width + 1, int)  # How much of each amount of room can be filled.
    best_lengths = [0] * (width + 1)
    for room in range(width + 1):
        fitting = longest_first[longest_first <= room]
        if len(fitting) > 0:
            totals = fitting + most_tokens[room - fitting]
            most_tokens[room] = totals.max()
            best_lengths[room] = int(fitting[totals.argmax()])
    return best_lengths


def _longest_fitting_lengths(lengths: list[int], width: int) -> list[int]:
    """Return the longest of `lengths` that fits, or 0, for each room from 0 to `width`."""
    choices = np.array([0, *sorted(lengths)], int)
    rooms = np.arange(width + 1)
    last_fitting = choices.searchsorted(rooms, "right") - 1
    return choices[last_fitting].tolist()


def reshuffle(layout: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give items new neighbours without packing again: swap equally long ones, and shuffle rows.

    Args:
        layout: [rows, slots] item indices. It is not changed.
        lengths: [items] token counts.
        rng: The source of both shuffles.

    Returns:
        A new [rows, slots] layout.
    """
    is_filled = layout >= 0
    items = layout[is_filled]
    item_lengths = lengths[items]

    # Both orders sort by length. The first keeps ties as they are, and the second shuffles them.
    stable_order = np.argsort(item_lengths, kind="stable")
    shuffled_order = np.lexsort((rng.random(len(items)), item_lengths))
    swapped_items = np.empty_like(items)
    swapped_items[stable_order] = items[shuffled_order]

    new_layout = layout.copy()
    new_layout[is_filled] = swapped_items
    return rng.permutation(new_layout)


def in_steps(layout: np.ndarray, rows: int) -> np.ndarray:
    """Cut a layout into batches, and fill up the last with empty rows.

    Args:
        layout: [all rows, slots] item indices.
        rows: How many rows a batch has.

    Returns:
        [steps, rows, slots] item indices.

    >>> in_steps(np.array([[0], [1], [2]]), rows=2).tolist()
    [[[0], [1]], [[2], [-1]]]
    """
    missing_rows = -len(layout) % rows
    padded = np.pad(layout, ((0, missing_rows), (0, 0)), constant_values=-1)
    return padded.reshape(-1, rows, layout.shape[1])


def grid_for(lengths: np.ndarray, batch_size: int, width_step: int = 1) -> Grid:
    """Choose a grid that holds `batch_size` items on average, and is wide enough for any item.

    Narrow rows make attention cheap and spread over more devices, but pack badly. So we start
    with the narrowest rows, and try fewer and wider ones until they are nearly full.

    Args:
        lengths: [items] token counts.
        batch_size: The mean number of items wanted in a batch.
        width_step: The width is a multiple of this.
    """
    tokens_per_batch = batch_size * float(lengths.mean())
    longest = math.ceil(lengths.max() / width_step) * width_step
    most_rows = max(1, int(tokens_per_batch // longest))
    for rows in range(most_rows, 0, -1):
        width = max(longest, round(tokens_per_batch / rows / width_step) * width_step)
        layout = pack(lengths, width, slots=max(1, width // CELLS_PER_SLOT))
        rows_but_last = len(layout) - 1  # The last row only gets what is left over.
        if lengths.sum() >= _FULL_ENOUGH * rows_but_last * width:
            break
    items_per_row = (layout >= 0).sum(axis=1)
    return Grid(rows, width, slots=int(items_per_row.max()))


def locate(lengths: np.ndarray, layout: np.ndarray, width: int) -> Cells:
    """Work out which token of which item is in each cell of a layout's rows.

    Args:
        lengths: [items] token counts.
        layout: [..., slots] item indices.
        width: How many cells a row has.

    >>> cells = locate(np.array([1, 2]), np.array([1, 0]), width=4)
    >>> cells.slots.tolist(), cells.positions.tolist()
    ([0, 0, 1, -1], [0, 1, 0, 0])
    """
    slot_lengths = np.where(layout >= 0, lengths[layout], 0)
    ends = slot_lengths.cumsum(axis=-1)
    starts = ends - slot_lengths

    # A cell's slot is the number of slots that end before it. Padding comes after all of them.
    columns = np.arange(width)
    slots_ended = (columns[:, None] >= ends[..., None, :]).sum(axis=-1)
    is_token = slots_ended < layout.shape[-1]
    slot_or_first = np.where(is_token, slots_ended, 0)

    item_starts = np.take_along_axis(starts, slot_or_first, axis=-1)
    return Cells(
        items=np.take_along_axis(layout, slot_or_first, axis=-1),
        positions=np.where(is_token, columns - item_starts, 0),
        slots=np.where(is_token, slots_ended, -1),
        starts=starts,
    )


def place_tokens(corpus: Corpus, layout: np.ndarray, width: int) -> tuple[np.ndarray, Cells]:
    """Return the corpus's index of the token in each cell of a layout's rows, and those cells.

    An item's tokens stand together, unless it has windows. Those are sorted by their padded size,
    and the cells' positions count from the start of each.
    """
    cells = locate(corpus.lengths, layout, width)
    tokens = corpus.offsets[cells.items] + cells.positions
    if corpus.windows is None:
        return tokens, cells
    sizes = np.where(cells.slots >= 0, corpus.windows.sizes[tokens], 0)
    largest_first = np.argsort(-sizes, axis=-1, kind="stable")
    tokens = np.take_along_axis(tokens, largest_first, axis=-1)
    slots = np.take_along_axis(cells.slots, largest_first, axis=-1)
    positions = corpus.windows.positions[tokens]
    is_token = (slots >= 0) & (positions >= 0)
    return tokens, cells._replace(
        positions=np.where(is_token, positions, 0), slots=np.where(is_token, slots, -1)
    )


def gather(corpus: Corpus, layout: np.ndarray, width: int) -> Batch:
    """Copy the tokens of a layout's items into one batch.

    Args:
        corpus: The tokens of all items.
        layout: [rows, slots] indices of the corpus's items.
        width: How many tokens a row holds.
    """
    tokens, cells = place_tokens(corpus, layout, width)
    # An empty slot of a full row would start past the row's end.
    starts = np.minimum(cells.starts, width - 1)
    return Batch(
        inputs=corpus.inputs[tokens],
        types=corpus.types[tokens],
        positions=cells.positions.astype(np.int32),
        slots=cells.slots.astype(np.int32),
        starts=starts.astype(np.int32),
    )

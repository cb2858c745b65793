"""Known answers to some of the items."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.classes import in_classes
from wel_jax.data.clusters import text_key
from wel_jax.data.formats import read_table
from wel_jax.data.read import read
from wel_jax.errors import WelError, listing

_SHARED = ("text", "item", "label", "counts", "multi_label", "merge", "drop", "encoding")
_ANSWERS = ("gold", "gold_label", "truth", "ground_truth", "true_label")


def read_gold(
    source: Any, data: Annotations, options: Mapping[str, Any], notes: list[str]
) -> np.ndarray:
    """Like `data.hard`, and -1 where the answer is not known.

    The source has a row per item, with its id or its text. It is read by the annotations'
    `options`, as far as it has what they name.
    """
    inherited = {key: options[key] for key in _SHARED if options.get(key)}
    source = Path(source) if isinstance(source, str) else source
    table = read_table(source, (), options.get("encoding") or "")
    if own := table.matching(_ANSWERS):
        inherited = inherited | {"label": own[:1], "counts": ()}
    try:
        gold, account, _ = read(source, (), (), {}, inherited, needs_text=False)
    except WelError as error:
        raise WelError(
            f"{error} Flags are for the votes, so here call the columns id, text and label."
        ) from error
    name = f"the known answers in {table.account.name}"
    remedy = "Spell them as in the votes. A class that no one chose can be added with --order."
    gold = in_classes(gold, data.classes, data.values, name, "the votes have", remedy)
    if (mixed := (gold.distributions.max(-1) < 1).reshape(len(gold), -1).any(1)).any():
        raise WelError(f'{name} give "{gold.ids[mixed.argmax()]}" two labels. Keep one.')
    # A table with no ids has its rows' numbers for them, so texts are the safer key.
    by_text = bool(gold.fields and data.fields)
    ours, theirs = ([*map(text_key, x.texts)] if by_text else x.ids for x in (data, gold))
    place = {key: i for i, key in enumerate(theirs)}
    found = np.array([place.get(key, -1) for key in ours])
    if (found < 0).all():
        key = "texts" if by_text else f"ids, such as {listing(data.ids[:3])}"
        raise WelError(f"{name} are for none of the items. Give them their {key}.")
    unused = len(gold) - len(np.unique(found[found >= 0]))
    notes += [
        *account,
        f"  known answers: {(found >= 0).sum():,}; for no item with votes: {unused:,}",
    ]
    return np.where(found >= 0, gold.hard[found].T, -1).T

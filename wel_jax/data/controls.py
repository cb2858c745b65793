"""Which judgements are kept, and under which spelling of their annotator and label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wel_jax.data import labels
from wel_jax.data.cells import folded, recode, tidy_id
from wel_jax.data.labels import label_key
from wel_jax.errors import WelError, listing


class Controls(NamedTuple):
    """What to do with the judgements, once they are found."""

    exclude: Sequence[str] = ()
    drop: Sequence[str] = ()
    merge: Sequence[str] = ()
    order: Sequence[str] = ()
    repeats: str = "keep"
    encoding: str = ""
    seed: int = 0


def person_key(name: str) -> str:
    return folded(tidy_id(name))


def apply_controls(
    judged: pd.DataFrame, textless: np.ndarray, controls: Controls, notes: list[str]
) -> pd.DataFrame:
    """`textless` marks items. All that is left out or merged is added to `notes`."""
    judged = _without(judged, judged["label"] == "", "blank labels", notes)
    judged = _without(judged, textless[judged["item"]], "judgements with no text", notes)
    judged = _keep_people(judged, controls, notes)
    judged = _keep_labels(judged, controls, notes)
    return _keep_repeats(judged, controls.repeats, notes)


def _without(judged: pd.DataFrame, dropped: Any, reason: str, notes: list[str]) -> pd.DataFrame:
    if not dropped.any():
        return judged
    notes.append(f"{reason}, left out: {int(dropped.sum()):,}")
    return judged[~np.asarray(dropped)]


def _respelled(
    judged: pd.DataFrame, column: str, spellings: labels.Spellings, names: Sequence[str]
) -> pd.DataFrame:
    cells = pd.Series(np.array(names, object)[spellings.codes], judged.index, object)
    return judged.assign(**{column: cells})


def _keep_people(judged: pd.DataFrame, controls: Controls, notes: list[str]) -> pd.DataFrame:
    if (unnamed := judged["annotator"].isna()).any():
        if controls.exclude or controls.repeats != "keep":
            raise WelError("--exclude and --repeats need annotators' names. Pass --annotator.")
        if not unnamed.all():
            notes.append("some files do not name their annotators, so no names are used")
        return judged.assign(annotator=None)
    people = labels.unify(recode(judged["annotator"], tidy_id), person_key)
    if people.merged:
        notes.append(f"annotators read as another spelling: {listing(people.merged, 8)}")
    if "" in people.keys:
        blank = (people.codes == people.keys.index("")).sum()
        notes.append(f'judgements with no annotator, kept as "(unnamed)": {blank:,}')
    judged = _respelled(judged, "annotator", people, [x or "(unnamed)" for x in people.names])
    unwanted = [labels.known_key(x, people.keys, "--exclude", person_key) for x in controls.exclude]
    excluded = np.array([key in unwanted for key in people.keys], bool)[people.codes]
    return _without(judged, excluded, "judgements of excluded annotators", notes)


def _keep_labels(judged: pd.DataFrame, controls: Controls, notes: list[str]) -> pd.DataFrame:
    found = labels.unify(judged["label"].to_numpy(), label_key)
    if found.merged:
        notes.append(f"labels read as another spelling: {listing(found.merged, 8)}")
    renames = labels.renames(controls.merge, found.keys)
    uses = np.bincount(found.codes, minlength=len(found.keys))
    notes += [
        f'"{k}" merged into "{renames[k]}": {n:,}' for k, n in zip(found.keys, uses) if k in renames
    ]
    unwanted = [labels.known_key(x, found.keys, "--drop", label_key) for x in controls.drop]
    spelled = {label_key(name): name for name in [*renames.values(), *found.names]}
    names = [spelled[label_key(renames.get(key, key))] for key in found.keys]
    dropped = np.array([key in unwanted for key in found.keys], bool)[found.codes]
    return _without(_respelled(judged, "label", found, names), dropped, "dropped labels", notes)


def _keep_repeats(judged: pd.DataFrame, rule: str, notes: list[str]) -> pd.DataFrame:
    if judged["annotator"].isna().any():
        return judged
    repeated = judged.duplicated(["item", "annotator"], keep="last" if rule == "last" else "first")
    # One person's shares of a vote, as in .25 and .75, are no repeat.
    repeated &= judged["count"] >= 1
    what = "judgements that repeat an annotator on an item"
    if rule == "keep" and repeated.any():
        notes.append(f"{what}, kept (see --repeats): {repeated.sum():,}")
    return judged if rule == "keep" else _without(judged, repeated, what, notes)

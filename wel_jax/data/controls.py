"""Which judgements are kept, and under which spelling of their annotator and label."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import UNNAMED
from wel_jax.data import names
from wel_jax.data.cells import Inherited, distinct, folded, recode, repeated, tidy, tidy_id
from wel_jax.data.copies import without_copied_judgements
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError, closest, listing

Key = Callable[[str], str]


class Controls(NamedTuple):
    """What to do with the judgements, once they are found."""

    exclude: Sequence[str] = ()
    drop: Sequence[str] = ()
    merge: Sequence[str] = ()
    order: Sequence[str] = ()
    repeats: str = "keep"
    encoding: str = ""
    multi_label: bool = False
    empty: str = ""
    seed: int = 0


def person_key(name: str) -> str:
    """What two spellings of one annotator's name have in common."""
    return folded(tidy_id(name))


def apply_controls(judged: Table, textless: Any, controls: Controls, notes: list[str]) -> Table:
    """The judgements that count. `textless` marks items. What is merged is added to `notes`.

    Sets of labels are left as they are, for `keep_labels` to see them one by one.
    """
    tidied = (lambda judged, *_: judged) if controls.multi_label else keep_labels
    for status in sorted(set(map(folded, distinct(judged["status"]))) & set(names.VOID)):
        judged = judged.without(judged.says("status", status), f"{status} answers")
    judged = judged.without(judged["label"] == "", "blank labels")
    judged = judged.without(textless[judged["item"]], "judgements with no text")
    if None not in (people := distinct(judged["annotator"])):
        judged = tidied(_keep_people(judged, controls.exclude, notes), controls, notes)
        return _keep_repeats(without_copied_judgements(judged), controls.repeats, notes)
    asked = [*controls.exclude, *{controls.repeats} - {"keep"}]
    if not all(isinstance(word, Inherited) for word in asked):
        raise WelError("--exclude and --repeats need annotators' names. Pass --annotator.")
    if len(people) > 1:
        notes.append("some files do not name their annotators, so no names are used")
    return tidied(judged.only(set(judged.cells) - {"annotator"}), controls, notes)


def _spellings(cells: Any, key: Key, what: str, notes: list[str]) -> dict[str, str]:
    """Each key's commonest spelling. In a tie the alphabet decides, so the rows' order does not."""
    uses = Counter(cells)
    best = {key(cell): tidy(cell) for cell in sorted(uses, key=lambda x: (uses[x], tidy(x)))}
    if others := [cell for cell in uses if tidy(cell) != best[key(cell)]]:
        merged = (f'"{cell}" as "{best[key(cell)]}" ({uses[cell]:,})' for cell in others)
        notes.append(f"{what} read as another spelling: {listing(merged, 8)}")
    return best


def _named(cells: Any, words: Sequence[str], flag: str, key: Key) -> np.ndarray:
    """Per cell, whether a flag names it. A user's word must be there, or a typo would pass."""
    found, wanted = sorted(set(map(key, distinct(cells)))), set(map(key, words))
    if absent := [
        word for word in words if key(word) not in found and not isinstance(word, Inherited)
    ]:
        raise WelError(
            f'{flag} names "{absent[0]}", which is not in the data. There are {listing(found)}.'
            + closest(absent[0], found, f"{flag} ")
        )
    return recode(cells, lambda cell: key(cell) in wanted, bool)


def _keep_people(judged: Table, exclude: Sequence[str], notes: list[str]) -> Table:
    best = _spellings(
        cells := recode(judged["annotator"], tidy_id), person_key, "annotators", notes
    )
    if "" in best:
        notes.append(f'judgements with no annotator, kept as "{UNNAMED}": {sum(cells == ""):,}')
    excluded = _named(cells, exclude, "--exclude", person_key)
    people = recode(cells, lambda cell: best[person_key(cell)] or UNNAMED)
    judged = judged.assign({"annotator": people})
    return judged.without(excluded, "judgements of excluded annotators")


def keep_labels(judged: Table, controls: Controls, notes: list[str]) -> Table:
    """The rows with one spelling of each label, after `merge` and `drop`."""
    best = _spellings(cells := judged["label"], label_key, "labels", notes)
    merges: list[Any] = [
        tuple(map(type(merge), merge.partition("=")[::2])) for merge in controls.merge
    ]
    if not all(old.strip() and new.strip() for old, new in merges):
        raise WelError(f"--merge takes OLD=NEW, as in maybe=no, not {listing(controls.merge)}.")
    renames = {label_key(old): tidy(new) for old, new in merges}
    unclaimed = best.keys() - map(label_key, renames.values())
    for truth, digit in [("false", "0"), ("true", "1")]:
        if truth in unclaimed and best.keys() & {"0", "1"}:
            merges.append((truth, renames.setdefault(truth, renames.get(digit, digit))))
    for old, new in dict(merges).items():
        if uses := _named(cells, [old], "--merge", label_key).sum():
            notes.append(f'"{old}" merged into "{new}": {uses:,}')
    spelled = {label_key(name): name for name in renames.values()} | best
    final = {key: spelled[label_key(renames.get(key, key))] for key in best}
    judged = judged.assign({"label": recode(cells, lambda cell: final[label_key(cell)])})
    return judged.without(_named(cells, controls.drop, "--drop", label_key), "dropped labels")


def _keep_repeats(judged: Table, rule: str, notes: list[str]) -> Table:
    step = -1 if rule == "last" else 1
    again = repeated(judged["item"][::step], judged["annotator"][::step])[::step]
    again = again & (judged["count"] >= 1)  # One person's shares, as in .25 and .75, are no repeat.
    again = again & (judged["annotator"] != UNNAMED)
    what = "judgements that repeat an annotator on an item"
    if rule == "keep" and again.any():
        notes.append(f"{what}, kept as shares of one vote (see --repeats): {again.sum():,}")
    return judged if rule == "keep" else judged.without(again, what)

"""Decide which judgements are kept, and under which spelling of their annotator and label."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import UNNAMED
from wel_jax.data import missing, names
from wel_jax.data.cells import Inherited, distinct, folded, recode, repeated, tidy, tidy_id
from wel_jax.data.copies import without_copied_judgements
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError, closest, listing

Key = Callable[[str], str]
"""From a name or a label to the form that all of its spellings share."""


class Controls(NamedTuple):
    """The reading flags that need not name a column.

    Attributes:
        exclude: The annotators whose judgements are left out.
        drop: The labels whose judgements are left out.
        merge: Labels to rename, each as `OLD=NEW`.
        order: The classes from low to high, or `numeric`, or `none`.
        repeats: Which of a person's judgements of one item count: `keep` all, `first` or `last`.
        people: Whether one name in several files is one person, who is `shared`, or each file has
            its own people, `per-file`. If blank, they are shared unless that is in doubt.
        machine: The annotators, columns or files that are machines, or `none`.
        confidence: Each as `MACHINE=COLUMN`, where that machine's confidence is.
        encoding: That of text files, or blank to detect it.
        multi_label: Whether a judgement is a set of classes.
        empty: Whether an empty set ticks `nothing` or is `missing`. If blank, the file decides.
        seed: Seeds the choice among tied classes.
    """

    exclude: Sequence[str] = ()
    drop: Sequence[str] = ()
    merge: Sequence[str] = ()
    order: Sequence[str] = ()
    repeats: str = "keep"
    people: str = ""
    machine: Sequence[str] = ()
    confidence: Sequence[str] = ()
    encoding: str = ""
    multi_label: bool = False
    empty: str = ""
    seed: int = 0


def person_key(name: str) -> str:
    """Return the form that all spellings of one annotator's name share.

    >>> person_key(" Ann "), person_key("7.0")
    ('ann', '7')
    """
    return folded(tidy_id(name))


def apply_controls(
    judged: Table,
    is_textless: np.ndarray,
    controls: Controls,
    notes: list[str],
    has_gaps: bool = False,
) -> Table:
    """Return the judgements that count, with one spelling of each annotator and label.

    Sets of labels are left as they are, for `keep_labels` to see their ticks one by one.

    Args:
        judged: A row for each judgement.
        is_textless: A mask of shape `[items]`, true for the items to leave out for lack of a text.
        controls: The flags.
        notes: Gets lines on what was merged.
        has_gaps: Whether a file has a column for each annotator, with a cell even where they did
            not judge.
    """
    statuses = {folded(status) for status in distinct(judged["status"])}
    for status in sorted(statuses.intersection(names.VOID)):
        judged = judged.without(judged.is_one_of("status", status), f"{status} answers")
    judged = judged.without(judged["label"] == "", "blank labels")
    judged = missing.without_missing_labels(judged, _named_labels(controls), has_gaps)
    judged = judged.without(is_textless[judged["item"]], "judgements with no text")

    annotators = distinct(judged["annotator"])
    all_files_name_annotators = None not in annotators
    if all_files_name_annotators:
        judged = _keep_people(judged, controls.exclude, notes)
    else:
        _refuse_flags_that_need_names(controls)
        if len(annotators) > 1:
            notes.append("some files do not name their annotators, so no names are used")
        judged = judged.only(name for name in judged.cells if name != "annotator")

    if not controls.multi_label:
        judged = keep_labels(judged, controls, notes)
    if all_files_name_annotators:
        judged = _keep_repeats(without_copied_judgements(judged), controls.repeats, notes)
    return judged


def _named_labels(controls: Controls) -> list[str]:
    """List the labels that --drop, --merge and --order name."""
    merged = [label for pair in parse_merges(controls.merge) for label in pair]
    ordered = [label for labels in controls.order for label in labels.split(",")]
    return [*controls.drop, *merged, *ordered]


def _refuse_flags_that_need_names(controls: Controls) -> None:
    """Refuse --exclude and --repeats for data without annotators, unless a saved run set them."""
    values = list(controls.exclude)
    if controls.repeats != "keep":
        values.append(controls.repeats)
    if not all(isinstance(value, Inherited) for value in values):
        raise WelError("--exclude and --repeats need annotators' names. Pass --annotator.")


def _commonest_spellings(
    cells: np.ndarray, key: Key, what: str, notes: list[str]
) -> dict[str, str]:
    """Return the commonest spelling for each key, and note the others, calling the cells `what`.

    In a tie the alphabet decides, so that the order of the rows does not.
    """
    uses = Counter(cells)
    rarest_first = sorted(uses, key=lambda cell: (uses[cell], tidy(cell)))
    spelling_by_key = {key(cell): tidy(cell) for cell in rarest_first}  # The last one stays.

    respelled = []
    for cell, count in uses.items():
        spelling = spelling_by_key[key(cell)]
        if tidy(cell) != spelling:
            respelled.append(f'"{cell}" as "{spelling}" ({count:,})')
    if respelled:
        notes.append(f"{what} read as another spelling: {listing(respelled, 8)}")
    return spelling_by_key


def _is_named(cells: np.ndarray, words: Sequence[str], flag: str, key: Key) -> np.ndarray:
    """Return a mask of the cells that have the same key as one of a flag's words.

    Raises:
        WelError: If a word that the user typed matches no cell, since a typo would otherwise pass.
    """
    present_keys = sorted({key(cell) for cell in distinct(cells)})
    for word in words:
        if key(word) not in present_keys and not isinstance(word, Inherited):
            hint = closest(word, present_keys, f"{flag} ")
            raise WelError(
                f'{flag} names "{word}", which is not in the data.'
                f" There are {listing(present_keys)}.{hint}"
            )
    named_keys = {key(word) for word in words}
    return recode(cells, lambda cell: key(cell) in named_keys, bool)


def _keep_people(judged: Table, exclude: Sequence[str], notes: list[str]) -> Table:
    """Give each annotator one spelling, and leave out the judgements of those in `exclude`."""
    cells = recode(missing.blanked(judged["annotator"]), tidy_id)
    spelling_by_key = _commonest_spellings(cells, person_key, "annotators", notes)
    if "" in spelling_by_key:
        unnamed_count = (cells == "").sum()
        notes.append(f'judgements with no annotator, kept as "{UNNAMED}": {unnamed_count:,}')
    is_excluded = _is_named(cells, exclude, "--exclude", person_key)
    annotators = recode(cells, lambda cell: spelling_by_key[person_key(cell)] or UNNAMED)
    judged = judged.assign({"annotator": annotators})
    return judged.without(is_excluded, "judgements of excluded annotators")


def keep_labels(judged: Table, controls: Controls, notes: list[str]) -> Table:
    """Give each label one spelling, rename those that --merge names, and apply --drop.

    Args:
        judged: Rows with one `label` each.
        controls: The flags. `drop` names labels as they were before any merge.
        notes: Gets lines on what was respelled and merged.
    """
    cells = judged["label"]
    spelling_by_key = _commonest_spellings(cells, label_key, "labels", notes)
    merges = parse_merges(controls.merge)
    new_name_by_key = {label_key(old): tidy(new) for old, new in merges}
    truth_merges = _truth_value_merges(spelling_by_key.keys(), new_name_by_key)
    new_name_by_key |= truth_merges

    for old, new in (dict(merges) | truth_merges).items():
        uses = _is_named(cells, [old], "--merge", label_key).sum()
        if uses and label_key(old) != label_key(new):
            notes.append(f'"{old}" merged into "{new}": {uses:,}')

    # A new name that the data has already is spelled as it is there.
    all_spellings = {label_key(name): name for name in new_name_by_key.values()} | spelling_by_key
    final_label_by_key = {}
    for key in spelling_by_key:
        name = new_name_by_key.get(key, key)
        final_label_by_key[key] = all_spellings[label_key(name)]
    labels = recode(cells, lambda cell: final_label_by_key[label_key(cell)])
    is_dropped = _is_named(cells, controls.drop, "--drop", label_key)
    return judged.assign({"label": labels}).without(is_dropped, "dropped labels")


def parse_merges(merge_flags: Sequence[str]) -> list[tuple[str, str]]:
    """Split each `OLD=NEW` into a pair. The old label of an `Inherited` flag keeps that mark."""
    merges = []
    for flag in merge_flags:
        old, _, new = flag.partition("=")
        if not (old.strip() and new.strip()):
            raise WelError(f"--merge takes OLD=NEW, as in maybe=no, not {listing(merge_flags)}.")
        if isinstance(flag, Inherited):
            old = Inherited(old)
        merges.append((old, new))
    return merges


def _truth_value_merges(keys: Collection[str], new_name_by_key: dict[str, str]) -> dict[str, str]:
    """Return new names for `false` and `true`, where the labels also have `0` or `1`.

    Each goes where its digit goes, unless --merge renames it, or merges another label into it.

    Args:
        keys: The keys of the labels in the data.
        new_name_by_key: What --merge renames.
    """
    if "0" not in keys and "1" not in keys:
        return {}
    merge_targets = {label_key(name) for name in new_name_by_key.values()}
    merges = {}
    for word, digit in [("false", "0"), ("true", "1")]:
        if word in keys and word not in merge_targets:
            name_of_digit = new_name_by_key.get(digit, digit)
            merges[word] = new_name_by_key.get(word, name_of_digit)
    return merges


def _keep_repeats(judged: Table, rule: str, notes: list[str]) -> Table:
    """Keep the `first` or `last` of a person's judgements of an item, or `keep` and note all."""
    if rule == "last":
        is_repeat = repeated(judged["item"][::-1], judged["annotator"][::-1])[::-1]
    else:
        is_repeat = repeated(judged["item"], judged["annotator"])
    is_whole_vote = judged["count"] >= 1  # One person's shares, as in .25 and .75, are no repeat.
    is_repeat = is_repeat & is_whole_vote & (judged["annotator"] != UNNAMED)

    what = "judgements that repeat an annotator on an item"
    if rule != "keep":
        return judged.without(is_repeat, what)
    if is_repeat.any():
        notes.append(f"{what}, kept as shares of one vote (see --repeats): {is_repeat.sum():,}")
    return judged

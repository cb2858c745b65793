"""Who is who, where several files are read together."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax.data import copies, names
from wel_jax.data.cells import codes_of, column_key, distinct, recode, tidy_id, varies
from wel_jax.data.export import Export
from wel_jax.data.labels import label_key
from wel_jax.data.table import Account, Table
from wel_jax.errors import WelError

_TOO_MANY_FOR_CHANCE = 8
"""Where fewer votes than this are the same in two files, their people may simply agree."""
_IMPERSONAL_NAMES = {"admin", "user", "default", *names.LABEL}
_NUMBER_OR_ROW = re.compile(r"((line|row|record)_)?\d+")
"""A user's number, or the name that a form's respondent gets from their row."""
_BOTH_READINGS = (
    "If each file has people of its own, pass --people per-file. If they are the same, pass"
    " --people shared."
)


def identify_people(judged: Table, exports: Sequence[Export], rule: str) -> Table:
    """Give each person one name in all files, and drop what is only an earlier export of theirs.

    Args:
        judged: The judgements of all files, with their items numbered.
        exports: Those files.
        rule: What --people says. If it is blank, one name is one person unless that is in doubt.

    Raises:
        WelError: If two files may have the same people or different ones, and no rule says.
    """
    if rule == "per-file":
        judged = _with_files_in_names(judged, exports)
    else:
        if not rule:
            _refuse_doubtful_names(judged, exports)
        judged = copies.without_edited_records(judged)
        judged = _without_earlier_unnamed_files(judged, rule)
    return _with_people_named_after_files(judged, exports, rule)


def file_names(exports: Sequence[Export]) -> dict[Account, str]:
    """Return a short name for each file: its stem, or its whole path if another has that stem."""
    accounts = [export.table.account for export in exports]
    stems = [Path(account.name).name.partition(".")[0] for account in accounts]
    short_names = {}
    for number, (account, stem) in enumerate(zip(accounts, stems), 1):
        short_names[account] = stem if stems.count(stem) == 1 else account.name
        if [other.name for other in accounts].count(account.name) > 1:  # Tables in memory.
            short_names[account] = f"table {number}"
    return short_names


def _with_files_in_names(judged: Table, exports: Sequence[Export]) -> Table:
    """Put its file's name before each annotator's, as in `monday/1`."""
    annotators = judged["annotator"].copy()
    for account, file in file_names(exports).items():
        is_named = (judged.origins == account) & annotators.astype(bool)
        annotators[is_named] = f"{file}/" + recode(annotators[is_named], tidy_id)
    return judged.assign({"annotator": annotators})


def _main_answers(judged: Table) -> Table:
    """Return the judgements of the main question that have a label."""
    return judged.take((judged["question"] == "") & (judged["label"] != ""))


def _refuse_doubtful_names(judged: Table, exports: Sequence[Export]) -> None:
    """Refuse files that share a name which may be two people's, such as `1` or `rater_2`.

    The name is in doubt if it has a record's id twice, or judges an item in both files and those
    are not clearly one export and its copy.
    """
    lone_columns = {
        column_key(export.columns.label[0])
        for export in exports
        if export.shape == "wide" and len(export.columns.label) == 1
    }

    def doubtful_name(name: str | None) -> str:
        key = column_key(tidy_id(name or ""))
        is_numbered = _NUMBER_OR_ROW.fullmatch(key) or names.ANNOTATOR_COLUMN.fullmatch(key)
        is_impersonal = key in _IMPERSONAL_NAMES or names.LABEL_WORD.search(key)
        return key if is_numbered or is_impersonal or key in lone_columns else ""

    answers = _main_answers(judged)
    answers = answers.assign({"annotator": recode(answers["annotator"], doubtful_name)})
    answers = answers.take(answers["annotator"] != "")
    if len(distinct(answers.origins)) < 2:
        return
    # A tool never gives one id to two records, so such files are of two installations.
    records = answers.take(answers[copies.RECORD] != "")
    record = codes_of(records[copies.RECORD], records["annotator"])
    is_reused = _differs_between_files(records, record, records["item"])
    is_dated = records[copies.CREATED] != ""
    dated = records.take(is_dated)
    is_reused[is_dated] |= _differs_between_files(dated, record[is_dated], dated[copies.CREATED])
    if is_reused.any():
        raise _doubtful_name_error(records.take(record == record[is_reused][0]), "other records")

    vote = codes_of(answers["annotator"], answers["item"])
    is_shared = _in_several_files(answers, vote)
    shared, vote = answers.take(is_shared), vote[is_shared]
    # A record with the same id and time was edited, if its label differs.
    is_proven = (shared[copies.RECORD] != "") & (shared[copies.CREATED] != "")
    content = codes_of(
        shared[copies.OCCASION], np.where(is_proven, "", recode(shared["label"], label_key))
    )
    is_other = _differs_between_files(shared, vote, content)
    if is_other.any():
        raise _doubtful_name_error(shared.take(vote == vote[is_other][0]), "other judgements")
    has_no_occasion = shared[copies.OCCASION] == ""
    if 0 < len(np.unique(vote)) < _TOO_MANY_FOR_CHANCE and has_no_occasion.all():
        raise _doubtful_name_error(shared.take(vote == vote[0]), "a few items")


def _in_several_files(judged: Table, key: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose key, a number from 0 up, occurs in more than one file."""
    files_per_key = pd.Series(codes_of(judged.origins)).groupby(key).transform("nunique")
    return files_per_key.to_numpy() > 1


def _differs_between_files(judged: Table, key: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose key has, in each of two files, a value that the other lacks.

    A later export may add a value to those of an earlier one, and that is no difference.
    """
    if not len(judged):
        return np.zeros(0, bool)
    rows = pd.DataFrame({"key": key, "file": codes_of(judged.origins), "value": codes_of(value)})
    values_in_all = rows.groupby("key")["value"].transform("nunique")
    values_in_file = rows.groupby(["key", "file"])["value"].transform("nunique")
    most_in_one_file = values_in_file.groupby(rows["key"]).transform("max")
    return np.array(values_in_all > most_in_one_file)


def _doubtful_name_error(rows: Table, evidence: str) -> WelError:
    """Return the error for some rows of one name in several files, which have this in common."""
    files = " and ".join(account.name for account in distinct(rows.origins)[:2])
    return WelError(
        f'{files} each have an annotator "{rows["annotator"][0]}", with {evidence} in each.'
        f" {_BOTH_READINGS}"
    )


def _without_earlier_unnamed_files(judged: Table, rule: str) -> Table:
    """Drop a file that names no annotators, if it is an earlier export of another such file.

    It plainly is if some of its items have split votes, and the other has the very same votes on
    them, but for the one in twenty that may still have been in work.

    Raises:
        WelError: If its votes are all among the other's, which may be chance, and no rule says.
    """
    answers = _main_answers(judged)
    unnamed = answers.take(pd.isna(answers["annotator"]))
    files = distinct(unnamed.origins)
    if len(files) < 2:
        return judged
    vote = codes_of(unnamed["item"], recode(unnamed["label"], label_key))
    item_of_vote = np.zeros(vote.max() + 1, int)
    item_of_vote[vote] = unnamed["item"]
    tallies = {
        file: np.bincount(vote, unnamed["count"] * (unnamed.origins == file)) for file in files
    }
    dropped: set[Account] = set()
    for earlier, later in itertools.permutations(files, 2):
        if dropped & {earlier, later} or (tallies[earlier] > tallies[later]).any():
            continue
        own_items = item_of_vote[tallies[earlier] > 0]
        has_split_item = len(set(own_items)) < len(own_items)
        has_one_vote_each = tallies[earlier].sum() == len(set(own_items))
        if not rule and has_one_vote_each and len(own_items) < _TOO_MANY_FOR_CHANCE:
            continue
        is_on_own_item = np.isin(item_of_vote, own_items)
        has_more_votes = is_on_own_item & (tallies[earlier] < tallies[later])
        are_same_votes = len(set(item_of_vote[has_more_votes])) <= len(set(own_items)) // 20
        if not rule and not (are_same_votes and has_split_item):
            raise WelError(
                f"every label in {earlier.name} is in {later.name} too, and neither names its"
                " annotators. If each file has people of its own, pass --people per-file. If the"
                " first is an earlier export, pass --people shared."
            )
        dropped.add(earlier)
        judged = judged.without(judged.origins == earlier, copies.EXPORTED_TWICE)
    return judged


def _with_people_named_after_files(judged: Table, exports: Sequence[Export], rule: str) -> Table:
    """Fill in the annotator where each person has a file of the same items, as some tools write.

    A table with several votes on its items is not one person's. With the rule `per-file`,
    the files need not share items, and with `shared`, they are all one person's.
    """
    files_share_items = varies(judged.origins, within=judged["item"])
    if not (files_share_items or rule == "per-file"):
        return judged
    annotators = judged["annotator"].copy()
    first_name = ""
    for export, name in zip(exports, file_names(exports).values()):
        account = export.table.account
        in_file = judged.origins == account
        if export.shape != "long" or export.columns.annotator or not in_file.any():
            continue
        may_be_several = not (export.multi_label or export.tool)
        if may_be_several and _has_several_voters(judged.take(in_file)):
            continue
        first_name = first_name or name
        name = first_name if rule == "shared" else name
        annotators[in_file] = name
        account.notes.append(f'no annotator column, so the file is the annotator "{name}"')
    return judged.assign({"annotator": annotators})


def _has_several_voters(judged: Table) -> bool:
    """Return whether these judgements give over one in twenty of their items a second vote."""
    answers = judged.take(judged["question"] == "")
    votes = np.bincount(codes_of(answers["item"]), answers["count"])
    return bool((votes > 1 + 1e-6).sum() > len(votes) / 20)

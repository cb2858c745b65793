"""The guard for `predict --out`, which replaces earlier predictions and nothing else.

Such a file lies among the user's own, where no record of ours belongs. So the cache keeps a
receipt for each one, named after its content. An edited file has none.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from wel_jax.data import formats
from wel_jax.data.formats.own import is_own
from wel_jax.data.own_tables import with_sets_as_lists
from wel_jax.data.table import Account, Table
from wel_jax.errors import WelError
from wel_jax.runtime.files import cache_folder, check_replaceable, staged, writable_cache

_NUMBER = r"[-+.\de]+"
_SUBMISSION_LINES = {
    "_results.tsv": re.compile(rf"[01]\t{_NUMBER}\t{_NUMBER}"),
    "_test_soft.tsv": re.compile(r"[^\t]+\t\[[^\t]*\]"),
    "_test_pe.tsv": re.compile(r"[^\t]+\t\[[^\t]*\]"),
}
"""The form of each line in the shared tasks' submissions, by the ending of the file's name."""


def check_out(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse an `--out` file that exists, unless it is empty or holds unedited predictions.

    One of the command's own `inputs` is always refused.
    """
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        reason = "it is an input of this command"
    elif path.is_file() and _is_replaceable(path):
        reason = ""
    else:
        reason = "it is not predictions as wel-jax wrote them"
    check_replaceable(path, reason, "--out")


@contextlib.contextmanager
def writing_predictions(path: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block succeeds.

    A receipt for the file's content is then kept in the cache, so that a later command knows that
    it may replace the file. A `path` that `check_out` refuses is not written.
    """
    check_out(path, inputs)
    with staged(path) as scratch:
        yield scratch
        check_out(path, inputs)  # Predicting may take hours.
        _receipt(scratch).touch()


def check_has_peoples_labels(sources: Iterable[object]) -> None:
    """Refuse as people's labels any file that is as `predict` or `estimate --draw` wrote it."""
    for path in sources:
        if not (isinstance(path, Path) and path.is_file() and path.stat().st_size):
            continue
        if _receipt(path).exists() or _starts_as_predictions(path):
            raise WelError(
                f"{path} is as wel-jax wrote it, so it has no person's label. Pass a sample in"
                " which people have filled in the column `label`."
            )


def _starts_as_predictions(path: Path) -> bool:
    """Tell whether a file's first rows have a model's shares, and the labels that follow."""
    account = Account(str(path))
    try:
        table = formats.as_table(list(islice(formats.pieces(path, (), "", account), 1)), account)
        return is_own(table.cells) and table.has("label", "spread") and _labels_follow(table)
    except (WelError, ValueError):
        return False


def _receipt(path: Path) -> Path:
    """Return the path of a file's receipt: an empty file in the cache, named after its SHA-256."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return writable_cache(cache_folder() / "predictions") / digest


def _is_replaceable(path: Path) -> bool:
    """Tell whether a file is empty, or holds predictions that no one has edited.

    A receipt in the cache shows that this content was written here. A file with no receipt, such as
    one from another machine, must look just like predictions.
    """
    if not path.stat().st_size or _receipt(path).exists():
        return True
    for ending, line_form in _SUBMISSION_LINES.items():
        if path.name.lower().endswith(ending):
            with path.open(encoding="utf-8", errors="replace") as file:
                return all(line_form.fullmatch(line.rstrip("\n")) for line in file)
    account = Account(str(path))
    try:
        pieces = formats.pieces(path, (), "", account)
        return all(_are_predictions(formats.as_table([piece], account)) for piece in pieces)
    except (WelError, ValueError):
        return False


def _are_predictions(table: Table) -> bool:
    """Tell whether a table looks like unedited predictions.

    It must have only the columns that `wel predict` writes, and each label must follow from its
    row's shares: the likeliest class, or in multi-label data the classes from one half up.
    """
    columns = list(table.cells)
    shares = [name for name in columns if name.startswith("p_")]
    written = ["label", *shares, "disagreement", "spread"]
    if columns[-1] == "unfamiliar":
        written.append("unfamiliar")
    # One column before those is the input's id. More may be someone's notes.
    if not shares or columns[-len(written) :] != written or len(columns) > len(written) + 1:
        return False
    return _labels_follow(table)


def _labels_follow(table: Table) -> bool:
    """Tell whether each row's label is the one that its shares give without a threshold."""
    shares = [name for name in table.cells if name.startswith("p_")]
    classes = np.array([name.removeprefix("p_") for name in shares], object)
    probs = np.stack([table[name].astype(float) for name in shares], axis=1)
    if (classes[probs.argmax(1)] == table["label"]).all():
        return True
    ticks = [classes[row >= 0.5].tolist() for row in probs]
    return [json.loads(cell) for cell in with_sets_as_lists(table)["label"]] == ticks

"""Parse the cells of multi-label data, such as `["a", "b"]`, `{a, b}` or `a|b`, into labels."""

import dataclasses
import json
import re
from collections.abc import Collection, Sequence
from itertools import islice

from wel_jax.data.cells import as_structure, tidy
from wel_jax.data.labels import JOINER, label_key

_SEPARATORS = "\n#|;,"
_SAMPLE_CELLS = 2000
# Anything between brackets, braces or parentheses, which is group 1, or Python's empty `set()`.
_BRACKETED = re.compile(r"(?s)set\(\)|[\[{(](.*)[\]})]")
# Anything between a pair of quotes, which is group 2.
_QUOTED = re.compile(r"""^(["'])(.*)\1$""")


@dataclasses.dataclass(frozen=True)
class _Splitter:
    """Splits plain cells at separators, except where a separator is part of a label."""

    known_labels: set[str]  # The `label_key` of each label that is known to be whole.
    leading_labels: set[str]  # The `label_key` of each label that some cell starts with.

    def split(self, cell: str, separators: str) -> list[str]:
        """Return the labels in a cell, without their quotes.

        Args:
            cell: Labels that are joined by separators.
            separators: The characters to split at. With none, the cell is one label.
        """
        # Each piece after the first starts with its separator, so that it can be joined back on.
        pieces = re.split(f"(?=[{separators}])", cell) if separators else [cell]
        labels = [pieces[0]]
        for index in range(1, len(pieces)):
            piece = pieces[index]
            next_pieces = pieces[index : index + 3]
            if self._continues(labels[-1], piece) or self._completes(labels[-1], next_pieces):
                labels[-1] += piece
            else:
                labels.append(piece[1:])
        unquoted = [_QUOTED.sub(r"\2", tidy(label)) for label in labels]
        return [label for label in unquoted if label]

    def count_classes(self, cells: Collection[str], separators: str) -> int:
        """Count the classes that there would be if a sample of the cells were split like this."""
        classes = set(self.known_labels)
        for cell in islice(cells, _SAMPLE_CELLS):
            classes.update(label_key(label) for label in self.split(cell, separators))
        return len(classes)

    def _continues(self, label: str, piece: str) -> bool:
        """Tell whether a piece, which starts with its separator, reads as more of this label.

        It does inside parentheses, as in `Rude (insults, swearing)`. It also does as a lower-case
        qualifier that no cell starts with, as in `No, not at all`.
        """
        if label.count("(") > label.count(")"):
            return True
        is_capitalised = label.lstrip()[:1].isupper()
        is_qualifier = is_capitalised and piece.startswith(", ") and piece[2:3].islower()
        return is_qualifier and label_key(piece[2:]) not in self.leading_labels

    def _completes(self, label: str, next_pieces: Sequence[str]) -> bool:
        """Tell whether appending one or more of the next pieces makes this label a known one."""
        for piece in next_pieces:
            label += piece
            if label_key(label) in self.known_labels:
                return True
        return False


def parse_sets(
    cells: Sequence[str], whole_labels: Sequence[str], notes: list[str]
) -> dict[str, list[str]]:
    """Map each cell to its labels. Plain cells are split in the way that leaves the fewest classes.

    Args:
        cells: The distinct cells of a column of sets. Each is a JSON list or plain text.
        whole_labels: Labels that must not be split, even if they contain a separator.
        notes: Gets a line that names the separators, if any were used.

    >>> parse_sets(["a|b", "a", "b"], [], [])
    {'a|b': ['a', 'b'], 'a': ['a'], 'b': ['b']}
    """
    json_sets = {cell: json.loads(cell) for cell in cells if isinstance(as_structure(cell), list)}
    plain_texts = _without_brackets([cell for cell in cells if cell not in json_sets])

    known_labels = {label_key(label) for label in whole_labels}
    known_labels.update(label_key(label) for labels in json_sets.values() for label in labels)
    leading_labels = {label_key(JOINER.split(text)[0]) for text in plain_texts.values()}
    splitter = _Splitter(known_labels, leading_labels)

    # The options are each separator alone and all of them together. The first wins a tie.
    present = [mark for mark in _SEPARATORS if any(mark in text for text in plain_texts.values())]
    options = [*present, "".join(present)]
    if any(len(labels) > 1 for labels in json_sets.values()):
        # A tool that writes lists leaves only a lone label plain, so not splitting is an option.
        options.insert(0, "")
    separators = min(options, key=lambda marks: splitter.count_classes(plain_texts.values(), marks))
    if separators:
        shown = " and ".join(json.dumps(mark) for mark in separators)
        notes.append(f"labels are split at {shown}")
    plain_sets = {cell: splitter.split(text, separators) for cell, text in plain_texts.items()}
    return json_sets | plain_sets


def _without_brackets(cells: Sequence[str]) -> dict[str, str]:
    """Map each cell to what is inside its brackets, or to itself unless all cells have brackets."""
    contents = {}
    for cell in cells:
        match = _BRACKETED.fullmatch(cell)
        if match is None:
            return {cell: cell for cell in cells}
        contents[cell] = match[1] or ""
    return contents

"""The flags that say how files are read, which several commands share."""

import argparse
from collections.abc import Iterable
from typing import NamedTuple


class ReadingFlag(NamedTuple):
    """How one flag is declared to argparse."""

    metavar: str | None
    """What the help calls the flag's value, or None for a switch that takes no value."""
    help: str
    repeatable: bool = False


READING_FLAGS = {
    "text": ReadingFlag(
        "COL", "the column of texts; repeat it for a pair or a dialogue", repeatable=True
    ),
    "item": ReadingFlag(
        "COL", "the column of item ids; repeat it if several columns form the id", repeatable=True
    ),
    "annotator": ReadingFlag("COL", "the column that names the annotator"),
    "label": ReadingFlag(
        "COL",
        "the column of labels, or the question in an annotation tool's export; repeat it if each"
        " annotator has a column",
        repeatable=True,
    ),
    "counts": ReadingFlag(
        "COL",
        "a column with one class's vote counts or one-hot marks; repeat it for each class",
        repeatable=True,
    ),
    "multi_label": ReadingFlag(None, "let one judgement choose several classes"),
    "empty": ReadingFlag(
        "RULE",
        "what an empty cell means with --multi-label: `nothing` (no class applies) or `missing`"
        " (no answer was given)",
    ),
    "also": ReadingFlag(
        "COL",
        "the column of another question about the same texts, used only in training; repeatable",
        repeatable=True,
    ),
    "split": ReadingFlag(
        "COL", "the column that assigns each item to train, dev or test, or `none`"
    ),
    "group": ReadingFlag("COL", "keep items with the same value in this column in the same split"),
    "exclude": ReadingFlag("NAME", "leave out this annotator; repeatable", repeatable=True),
    "drop": ReadingFlag(
        "LABEL", "leave out the judgements with this label; repeatable", repeatable=True
    ),
    "merge": ReadingFlag(
        "OLD=NEW",
        "rename the label OLD to NEW, which merges the two if NEW exists; repeatable",
        repeatable=True,
    ),
    "order": ReadingFlag(
        "A,B,C",
        "the classes of a scale from low to high, `numeric` to order them as numbers, or `none`"
        " for no order",
        repeatable=True,
    ),
    "repeats": ReadingFlag(
        "RULE",
        "what to do when one person judged an item more than once: with `keep` (the default) those"
        " judgements share one vote, and with `first` or `last` only that one counts",
    ),
    "people": ReadingFlag(
        "RULE",
        "who the annotators of several files are: with `shared` one name is one person in all of"
        " them, and with `per-file` each file has people of its own",
    ),
    "machine": ReadingFlag(
        "NAME",
        "an annotator, a column of labels or a file that is a machine, such as a language model;"
        " repeatable, and `*` stands for any letters; `none` says that all are people",
        repeatable=True,
    ),
    "confidence": ReadingFlag(
        "MACHINE=COL",
        "the column with that machine's confidence in its label; repeatable",
        repeatable=True,
    ),
    "encoding": ReadingFlag(
        "NAME", "the encoding of text files, where the one that is detected is wrong"
    ),
}
"""Each name is also the config key `data.NAME`, and a keyword of `read_annotations`."""


def add_reading_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Add reading flags to a command. The value of one that is not given is None.

    Args:
        parser: The command's parser.
        names: The keys of `READING_FLAGS` that the command takes.
    """
    group = parser.add_argument_group(
        "reading the files", "Leave a flag out to have it inferred, where that is safe."
    )
    for name in names:
        flag = READING_FLAGS[name]
        spelling = "--" + name.replace("_", "-")
        if flag.metavar is None:
            group.add_argument(spelling, action="store_true", default=None, help=flag.help)
        else:
            action = "append" if flag.repeatable else "store"
            group.add_argument(spelling, action=action, metavar=flag.metavar, help=flag.help)

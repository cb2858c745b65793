"""Infer the column of texts, or the two columns of a pair of texts."""

from collections.abc import Sequence

from wel_jax.data import hints, names
from wel_jax.data.export import Columns, Export
from wel_jax.data.hints import flags
from wel_jax.data.layout.choosing import unclear_role_error, unused_columns
from wel_jax.data.table import Table
from wel_jax.errors import WelError


def usual_texts(export: Export, free: Sequence[str]) -> list[list[str]]:
    """List the choices of text columns that need no flag.

    What the annotation tool says comes first, then a usual pair such as `premise` and
    `hypothesis`, then a column called `text`, and last the other usual names.

    Args:
        export: The table, with the columns that its tool offers as texts.
        free: The columns to choose among.

    Returns:
        A list of column names for each choice. Several choices mean that the text is ambiguous.
    """
    table = export.table
    tool_texts = export.columns.text
    if export.tool == "Le-Wi-Di" or len(tool_texts) == 1:
        return [list(tool_texts)]
    candidates = [column for column in free if column in tool_texts] or free
    for first_name, second_name in names.PAIRS:
        firsts = table.matching([first_name], candidates)
        seconds = table.matching([second_name], candidates)
        if firsts and seconds:
            return [[firsts[0], seconds[0]]]
    singles = table.matching(["text"], candidates) or table.matching(names.TEXT, candidates)
    return [[column] for column in singles]


def infer_texts(export: Export, columns: Columns) -> list[str]:
    """Return the text columns of a table for which no flag names them.

    Args:
        export: The table, with what its tool says about the columns.
        columns: The roles that are settled so far.

    Raises:
        WelError: Unless there is exactly one usual choice.
    """
    table = export.table
    unused = unused_columns(table, columns)
    choices = usual_texts(export, unused)
    if not choices:
        # The text may be the item's key or its group as well.
        choices = usual_texts(export, [*columns.item, columns.group])
    first_columns = [choice[0] for choice in choices]
    if len(choices) != 1:
        candidates = first_columns or export.columns.text or [*unused, *columns.item]
        raise unclear_role_error(table, first_columns, "text", hints.for_text(table, candidates))
    first_text, *other_texts = choices[0]
    texts = [table.column(first_text), *other_texts]
    if export.tool == "Mechanical Turk" and other_texts and columns.label:
        _refuse_several_tasks(table, texts, columns.label[0])
    return texts


def _refuse_several_tasks(table: Table, texts: Sequence[str], label: str) -> None:
    """Refuse an apparent pair of texts if each text has a label column with the same last digit.

    Beside `tone1` and `tone2`, `text1` and `text2` may be two tasks on one page, and not a pair.
    """
    if not label:
        return
    text_of_label = texts[0][:-1] + label[-1]
    label_of_each_text = [label[:-1] + text[-1] for text in texts]
    if table.has(text_of_label, *label_of_each_text):
        raise WelError(
            f"{table.account.name} seems to have several tasks in a row. To read that of {label}"
            f" alone, pass {flags('--text', [text_of_label])}. To read all, give each task its own"
            f" row. If the texts are a pair, pass {flags('--text', texts)}."
        )

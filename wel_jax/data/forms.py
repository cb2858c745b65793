"""Turning a survey form, with a row per person and a column per text, into a row per judgement."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from wel_jax.data import hints, names
from wel_jax.data.cells import column_key
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

_PERSON_COLUMNS = (
    *names.ANNOTATOR,
    *names.USER,
    "responseid",
    "email",
    "email_address",
    "name",
    "respondent",
    "participant",
)
"""The names of columns that may say who filled in a form."""
_NOT_IN_FORMS = set(names.TEXT).union(names.LABEL, *names.PAIRS) - {"comment"}
"""The usual names of texts and labels, which no form has. A form may ask for a comment."""

_QUESTION_AND_TEXT = re.compile(r"(?s)(.*?)(?: ?\[.+\]$| - .)|(\S+ .*?[?:])\s+\S")
"""`QUESTION [TEXT]` or `QUESTION - TEXT`, with the question as group 1. Or a question of several
words that ends in `?` or `:` before a text, as group 2."""
_BRACKETED_TEXT = re.compile(r"(?s).*? ?\[(.+)\]")
"""`QUESTION [TEXT]`, with the text as group 1."""
_UP_TO_SEPARATOR = re.compile(r"(?s).*( - |[:?] |\n)")
"""Everything up to the last mark that may separate a question from a text."""
_ABOUT_RESPONDENT = re.compile(r"(?i)\byour?\b.*\?$|^please\b.*\byour?\b")
"""A question or a request with "you" or "your" in it."""
_ASKS_FOR_REMARK = re.compile("(?i)comments|feedback")
"""A header that invites the respondent's own words."""
_ASKS_FOR_CONSENT = re.compile("you_(consent|agree_to)")
"""A header, as `column_key` spells it, that asks the respondent to take part."""
_SENTENCE_END = re.compile(r"[.!?…。！？؟][\"'”’)]?$")
"""A sentence's last mark, perhaps before a closing quote or bracket."""
_QUESTION_END = re.compile("[?？؟]$")
"""A final question mark, in Latin, East Asian or Arabic script."""

_MIN_TEXTS = 3
"""A form has at least this many columns of texts."""
# The least mean number of words in a form's texts, with and without another sign of a form.
_MIN_WORDS_WITH_SIGN = 2.5
_MIN_WORDS_WITHOUT_SIGN = 5
_MAX_WORDS_IN_ANSWER = 3


def convert(export: Export, named: Sequence[str]) -> Export:
    """Reshape a survey form to a row per judgement. Return any other export as it is.

    A form is known by headers that are sentences, over columns with like answers, and by having no
    column of texts.

    Args:
        export: One file's table, with what its tool says of its columns.
        named: The columns that the user gave a role. A form has none to name.

    Raises:
        WelError: If the table may as well have a column of texts, or asks several questions.
    """
    if not _may_be_form(export, named):
        return export
    table = export.table
    all_headers = export.wording or {column: column for column in table.cells}
    headers = {
        column: header for column, header in all_headers.items() if not _is_bookkeeping(header)
    }
    headers_are_phrases = hints.mean_word_count(set(headers.values())) > 1.5
    if not headers_are_phrases:
        return export

    scale_columns = _columns_on_one_scale(table, list(headers))
    scale_columns = _with_texts_off_the_scale(table, headers, scale_columns)
    scale_headers = {column: headers[column] for column in scale_columns}
    text_columns, questions = _columns_about_texts(scale_headers)
    texts = _without_question([headers[column] for column in text_columns])
    if not _look_like_texts(texts, export, questions):
        return export
    other_columns = [column for column in table.cells if column not in scale_columns]
    _refuse_column_of_texts(export, other_columns, texts)
    _refuse_several_questions(table, questions, texts)

    unread = [headers.get(column, column) for column in table.cells if column not in text_columns]
    table.account.notes.append(f'the texts run from "{texts[0][:40]}" to "{texts[-1][:40]}"')
    table.account.notes.append(f"columns not read as texts: {listing(unread, 40) or 'none'}")
    judgements = _row_per_judgement(table, text_columns, texts)
    return Export(judgements, export.tool or "survey form", Columns(annotator="annotator"))


def _may_be_form(export: Export, named: Sequence[str]) -> bool:
    """Return whether nothing rules out a survey form.

    A usual column of texts or labels does, and so does one that the user `named`. So does coming
    from an annotation tool, unless that is a survey tool, which gives its questions' wording.
    """
    table = export.table
    if table.matching(_NOT_IN_FORMS) or any(table.has(name) for name in named):
        return False
    return not export.tool or bool(export.wording)


def _is_bookkeeping(header: str) -> bool:
    """Return whether a header asks for consent, or is a short name such as "Age" or "End time"."""
    key = column_key(header)
    if _ASKS_FOR_CONSENT.search(key):
        return True
    is_one_or_two_words = key.count("_") < 2
    return is_one_or_two_words and bool(names.DECOY.search(key) or names.MEASURE.search(key))


def _most_match(pattern: re.Pattern[str], texts: Sequence[str]) -> bool:
    """Return whether the pattern is found in more than half of the texts."""
    match_count = sum(1 for text in texts if pattern.search(text))
    return match_count > len(texts) / 2


def _columns_on_one_scale(table: Table, columns: Sequence[str]) -> list[str]:
    """Return the columns whose answers mostly come from the form's main scale.

    Questions about the person have other answers than those about the texts. The scale is the
    answers that many columns share, with all others that occur in a column beside one of those.
    """
    answers_by_column = {column: hints.sample_values(table, column) for column in columns}
    columns_per_answer: Counter[str] = Counter()
    for column in hints.columns_sharing_values(table, columns):
        columns_per_answer.update(answers_by_column[column])
    top_count = max(columns_per_answer.values(), default=0)
    common = {answer for answer, count in columns_per_answer.items() if count > top_count / 2}

    scale = set(common)
    for answers in answers_by_column.values():
        if answers & common:
            scale |= answers
    return [
        column
        for column, answers in answers_by_column.items()
        if len(answers & scale) > len(answers) / 2
    ]


def _with_texts_off_the_scale(
    table: Table, headers: Mapping[str, str], scale_columns: Sequence[str]
) -> list[str]:
    """Add the columns of texts whose answers no other text got, as happens with few respondents.

    Such a column has a header like the others', and short answers. It stands among the others, or
    its header starts with the words that theirs all start with.
    """
    columns = list(headers)
    if len(scale_columns) < 2:
        return list(scale_columns)
    enclosed = columns[columns.index(scale_columns[0]) : columns.index(scale_columns[-1])]
    shared_start = hints.shared_start([headers[column] for column in scale_columns])

    def is_about_a_text(column: str) -> bool:
        header = headers[column]
        if hints.mean_word_count(hints.sample_values(table, column)) > _MAX_WORDS_IN_ANSWER:
            return False
        if len(shared_start.split()) >= 2:
            return header.startswith(shared_start)
        is_personal = _ABOUT_RESPONDENT.search(header) or _ASKS_FOR_REMARK.search(header)
        is_long = len(header.split()) >= _MIN_WORDS_WITHOUT_SIGN
        return column in enclosed and is_long and not is_personal

    return [column for column in columns if column in scale_columns or is_about_a_text(column)]


def _columns_about_texts(headers: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Tell a form's columns about texts from those about the respondent, by each one's header.

    Returns:
        The columns about texts, and the questions that several of them share. The questions are
        empty unless most headers share one, as in `How rude? [text]`.
    """
    question_by_column = {}
    for column, header in headers.items():
        match = _QUESTION_AND_TEXT.match(header)
        if match:
            question_by_column[column] = match[1] or match[2]
    question_counts = Counter(question_by_column.values())
    shared_questions = [question for question, count in question_counts.items() if count > 1]
    sharing_columns = [
        column for column, question in question_by_column.items() if question in shared_questions
    ]
    if len(sharing_columns) > len(headers) / 2:
        return sharing_columns, shared_questions
    return _trim_personal_columns(headers), []


def _trim_personal_columns(headers: Mapping[str, str]) -> list[str]:
    """Return a form's columns, less those about the respondent at its start and at its end.

    Before and after the texts stand questions to "you", and captions such as "Education level".
    If half of the headers or more look like that, they are the texts, and all columns stay.
    """
    columns = list(headers)
    most_are_sentences = _most_match(_SENTENCE_END, list(headers.values()))
    text_positions = []
    for position, header in enumerate(headers.values()):
        is_short = hints.mean_word_count({header}) < 4
        is_caption = most_are_sentences and is_short and not _SENTENCE_END.search(header)
        if not is_caption and not _ABOUT_RESPONDENT.search(header):
            text_positions.append(position)
    if len(text_positions) <= len(columns) / 2:
        return columns
    return columns[text_positions[0] : text_positions[-1] + 1]


def _without_question(headers: Sequence[str]) -> list[str]:
    """Return the texts in a form's headers, without the question that they all start with.

    >>> _without_question(["How rude? [Go away]", "How rude? [Thanks]"])
    ['Go away', 'Thanks']
    >>> _without_question(["How rude? - Go away", "How rude? - Thanks"])
    ['Go away', 'Thanks']
    """
    matches = [_BRACKETED_TEXT.fullmatch(header) for header in headers]
    bracketed_texts = [match[1] for match in matches if match]
    if len(bracketed_texts) == len(headers):
        return bracketed_texts
    question = _UP_TO_SEPARATOR.match(hints.shared_start(headers))
    text_start = question.end() if question else 0
    return [header[text_start:] for header in headers]


def _look_like_texts(texts: Sequence[str], export: Export, questions: Sequence[str]) -> bool:
    """Return whether the texts from a table's headers are many and long enough to be a form's.

    A few words may be an annotator's name, so short texts need another sign of a form: a survey
    tool, `questions` that the headers share, a timestamp, or the punctuation of sentences.
    """
    has_sign_of_form = (
        export.wording
        or questions
        or export.table.has("timestamp")
        or _most_match(_SENTENCE_END, texts)
    )
    min_words = _MIN_WORDS_WITH_SIGN if has_sign_of_form else _MIN_WORDS_WITHOUT_SIGN
    return len(texts) >= _MIN_TEXTS and hints.mean_word_count(set(texts)) >= min_words


def _refuse_column_of_texts(export: Export, columns: Sequence[str], headers: Sequence[str]) -> None:
    """Refuse a seeming form if one of these `columns` may hold the texts.

    The `headers`, which were taken for the texts, would then be questions about that column.
    """
    table = export.table
    headers_are_questions = _most_match(_QUESTION_END, headers)
    for column in columns:
        if column_key(column) in _PERSON_COLUMNS or _is_bookkeeping(column):
            continue
        if _may_hold_texts(export, column, headers_are_questions):
            raise WelError(
                f"{table.account.name} may be a table of texts or a survey form. If its texts are"
                f" in {column}, pass {hints.flags('--text', [column])}. If they are headers such as"
                f' "{headers[0][:40]}", remove that column.'
            )


def _may_hold_texts(export: Export, column: str, headers_are_questions: bool) -> bool:
    """Return whether a column of a seeming form is mostly filled, with what may be texts.

    Where the other headers are questions, any wordy or varied cells may be what they ask about.
    Otherwise the cells must be wordy, and the column must not ask for the respondent's own words.
    """
    table = export.table
    is_mostly_filled = (table[column] != "").mean() > 0.5
    if not is_mostly_filled:
        return False
    values = hints.sample_values(table, column)
    is_wordy = hints.mean_word_count(values) > 2
    if headers_are_questions:
        is_varied = len(values) > len(table) / 2 and not hints.is_numeric(table, column)
        return is_wordy or is_varied
    header = export.wording.get(column, column)
    is_remark = _ABOUT_RESPONDENT.search(header) or _ASKS_FOR_REMARK.search(header)
    return is_wordy and not is_remark


def _refuse_several_questions(table: Table, questions: Sequence[str], texts: Sequence[str]) -> None:
    """Refuse a form whose headers have several questions, or repeat over a fifth of the texts."""
    if len(questions) > 1:
        evidence = listing(questions)
    elif len(set(texts)) < 0.8 * len(texts):
        evidence = "its columns repeat their texts"
    else:
        return
    raise WelError(
        f"{table.account.name} is a form that seems to ask several questions: {evidence}. Keep"
        " one question's columns, each headed by its text."
    )


def _row_per_judgement(table: Table, text_columns: Sequence[str], texts: Sequence[str]) -> Table:
    """Return a form with a row per person and text, in the columns text, annotator and label.

    `text_columns` have the answers, and `texts` has the text that each of them is about.
    """
    answers = np.stack([table[column] for column in text_columns], axis=1)  # [people, texts]
    cells = {
        "text": np.tile(np.array(texts, object), len(table)),
        "annotator": np.repeat(_respondents(table), len(texts)),
        "label": answers.ravel(),
    }
    source_rows = np.repeat(np.arange(len(table)), len(texts))
    return table.only([]).take(source_rows).assign(cells)


def _respondents(table: Table) -> np.ndarray:
    """Return a name for each row of a form.

    The names come from the first column of people that has no blank and is mostly distinct. If
    there is none, each row is named by its place, as in "line 2".
    """
    for column in table.matching(_PERSON_COLUMNS):
        people = table[column]
        if all(people) and len(set(people)) > len(people) / 2:
            return people
    return np.array([f"{table.account.unit} {number}" for number in table.numbers], object)

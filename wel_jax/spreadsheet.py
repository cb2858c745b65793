"""Writing a text into a CSV cell so that it does nothing there, and reading the same text back."""

import re

CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
"""Characters that move a terminal's cursor or reorder what follows, less tab and new line."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CODE = r"x(?:[0189][0-9a-f]|7f)|u(?:202[89a-e]|206[6-9]|d[89a-f][0-9a-f]{2})"
"""What follows the backslash where one of those characters is spelled out."""
# Looking behind makes a long run of backslashes cost one attempt, and not one for each.
_TO_SPELL = re.compile(rf"(?<!\\)(?:(\\*)([{CONTROLS}])|(\\+)({_CODE}))")
_SPELLED = re.compile(rf"(?<!\\)(\\+)({_CODE})")


def protect(text: str) -> str:
    r"""Return the cell for a text: no formula, and with control characters spelled out.

    A text that a spreadsheet would run gets a leading apostrophe. Numbers stay as they are.

    >>> protect("=1+1"), protect("-3"), protect("bell\x07")
    ("'=1+1", '-3', 'bell\\x07')
    """
    if "\\" in text or not text.isprintable():
        text = _TO_SPELL.sub(_spell, text)
    return "'" + text if _needs_apostrophe(text) else text


def restore(cell: str) -> str:
    """Return the text that `protect` wrote as this cell.

    >>> restore("'@shop"), restore("'tis"), restore(protect("'+"))
    ('@shop', "'tis", "'+")
    """
    if cell.startswith("'") and _needs_apostrophe(cell[1:]):
        cell = cell[1:]
    return _SPELLED.sub(_unspell, cell) if "\\" in cell else cell


def _needs_apostrophe(text: str) -> bool:
    """Tell whether a spreadsheet could run a text as a formula, once leading apostrophes are off.

    Those are ignored so that a text such as `'=1` gets one more, and `restore` gives it back whole.
    """
    bare = text.lstrip("'")
    is_formula = bare.startswith("\t") or bare.lstrip().startswith(("=", "+", "-", "@"))
    return is_formula and not _NUMBER.fullmatch(bare)


def _spell(match: re.Match[str]) -> str:
    """Return the replacement for a match of `_TO_SPELL`.

    A control character becomes a backslash and its code, such as `x07`. Any backslashes that the
    text already had before it, or before such a code, are doubled, so that `_unspell` can tell the
    two apart.
    """
    backslashes, control, plain_backslashes, plain_code = match.groups()
    if control is None:
        return 2 * plain_backslashes + plain_code
    point = ord(control)
    code = f"x{point:02x}" if point < 256 else f"u{point:04x}"
    return 2 * backslashes + "\\" + code


def _unspell(match: re.Match[str]) -> str:
    """Return the original text for a match of `_SPELLED`: some backslashes and a code.

    Each pair of backslashes was one in the text. If one is left over, the code stands for a control
    character. Otherwise the code is ordinary text.
    """
    backslashes, code = match.groups()
    pairs, is_spelled = divmod(len(backslashes), 2)
    return pairs * "\\" + (chr(int(code[1:], 16)) if is_spelled else code)

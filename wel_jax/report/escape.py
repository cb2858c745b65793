"""Escaping users' text, so that a terminal, LaTeX or Markdown shows it and does not act on it."""

import re
import unicodedata

_CONTROL_CHARACTER = re.compile(
    "["
    "\x00-\x1f\x7f-\x9f"  # Control codes, which move a terminal's cursor.
    "\u2028\u2029"  # The separators of lines and paragraphs.
    "\u202a-\u202e\u2066-\u2069"  # Direction overrides, which reorder what follows.
    "\ud800-\udfff"  # Lone surrogates, which UTF-8 cannot encode.
    "]"
)

_LATEX_BY_CHARACTER = {
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "…": r"\dots{}",
    "†": r"\dag{}",
    "ß": r"\ss{}",
}
# The accents that pdfLaTeX sets on a Latin letter with no package.
_LATEX_BY_ACCENT = {
    "\N{COMBINING GRAVE ACCENT}": r"\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING MACRON}": r"\=",
    "\N{COMBINING BREVE}": r"\u",
    "\N{COMBINING DOT ABOVE}": r"\.",
    "\N{COMBINING DIAERESIS}": r"\"",
    "\N{COMBINING RING ABOVE}": r"\r",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING CEDILLA}": r"\c",
}
# The Unicode name of a Greek letter that LaTeX has a command for. It has none for omicron.
_GREEK_LETTER_NAME = re.compile("GREEK SMALL LETTER (?!OMICRON)([A-Z]+)")
# A hyphen that begins a number, as in "-3" but not in "top-3".
_MINUS_SIGN = re.compile(r"(?<![\w}-])-(?=\d)")
# Markdown's and HTML's own characters, and an underscore that is not inside a word.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)")


def terminal(text: str) -> str:
    r"""Return the text on one line, with its control characters spelled out.

    Args:
        text: Any text.

    >>> print(terminal("one\ntwo\x1b[2J"))
    one two\x1b[2J
    """
    return _CONTROL_CHARACTER.sub(_spell_out_control, text)


def _spell_out_control(match: re.Match[str]) -> str:
    """Return a space for a newline or a tab, and Python's escape for any other character."""
    character = match[0]
    if character in "\n\t":
        return " "
    return ascii(character).strip("'")


def latex(text: str) -> str:
    r"""Return LaTeX that prints the text, and runs no command that the text holds.

    Args:
        text: Any text. A character that pdfLaTeX has no font for is shown as its code point.

    >>> print(latex("café: -5% 好"))
    caf\'{e}: $-$5\% (U+597D)
    """
    composed = unicodedata.normalize("NFC", terminal(text))
    escaped = "".join(_latex_character(character) for character in composed)
    escaped = _MINUS_SIGN.sub("$-$", escaped)
    return escaped.replace("--", "-{}-")  # LaTeX would join two hyphens into a dash.


def _latex_character(character: str) -> str:
    """Return the LaTeX for one character, or its code point if pdfLaTeX cannot set it."""
    if character in _LATEX_BY_CHARACTER:
        return _LATEX_BY_CHARACTER[character]
    if character.isascii():
        return character

    decomposed = unicodedata.normalize("NFD", character)
    letter = decomposed[0]
    accent = decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _LATEX_BY_ACCENT:
        return _LATEX_BY_ACCENT[accent] + "{" + letter + "}"

    if "α" <= character <= "ω":
        greek = _GREEK_LETTER_NAME.fullmatch(unicodedata.name(character))
        if greek:
            command = greek[1].lower().replace("lamda", "lambda")  # Unicode spells it with no b.
            return f"$\\{command}$"
    return f"(U+{ord(character):04X})"


def markdown(text: str) -> str:
    r"""Return the text on one line, with a backslash before any Markdown or HTML syntax.

    Args:
        text: Any text.

    >>> print(markdown("*not* <b>bold_text"))
    \*not\* \<b\>bold_text
    """
    return _MARKDOWN_SYNTAX.sub(lambda match: "\\" + match[0], terminal(text))

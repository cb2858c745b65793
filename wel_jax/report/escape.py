"""Making users' text inert wherever it is shown."""

import re
import unicodedata

# Control characters move a terminal's cursor, and direction overrides reorder what follows.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"±": r"$\pm$", "*": "{*}", "…": r"\dots{}", "†": r"\dag{}", "ß": r"\ss{}"},
}
# What pdfLaTeX sets with no package, on a Latin letter.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc")
)
_GREEK = re.compile("GREEK SMALL LETTER (?!OMICRON)([A-Z]+)")


def terminal(text: str) -> str:
    """The text on one line, with its control characters spelled out."""
    return _CONTROLS.sub(lambda match: " " if match[0] in "\n\t" else ascii(match[0])[1:-1], text)


def latex(text: str) -> str:
    """The text with no LaTeX command in it. What pdfLaTeX has no font for is its code point."""

    def letter(c: str) -> str:
        if c.isascii() or c in _LATEX:
            return _LATEX.get(c, c)
        base, *marks = list(unicodedata.normalize("NFD", c))
        if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        if "α" <= c <= "ω" and (greek := _GREEK.fullmatch(unicodedata.name(c))):
            return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
        return f"(U+{ord(c):04X})"

    plain = "".join(map(letter, unicodedata.normalize("NFC", terminal(text))))
    return re.sub(r"(?<![\w}-])-(?=\d)", "$-$", plain).replace("--", "-{}-")


def markdown(text: str) -> str:
    """The text with no Markdown or HTML in it."""
    return re.sub(r"([\\`*\[\]<>|&]|(?<!\w)_|_(?!\w))", r"\\\1", terminal(text))

"""Formatting of counts, and escaping of user text for terminals, LaTeX and spreadsheets."""

import re

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}


def replace_control_characters(text: str) -> str:
    """Return `text` with control characters, which a terminal would interpret, replaced by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def escape_latex(text: str) -> str:
    return replace_control_characters(text).translate(str.maketrans(_LATEX_ESCAPES))


def escape_formula(text: str) -> str:
    """Return `text` as a CSV cell that spreadsheets do not interpret as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_count(count: float, singular: str, plural: str = "") -> str:
    return f"{count:,.0f} {singular if count == 1 else plural or singular + 's'}"

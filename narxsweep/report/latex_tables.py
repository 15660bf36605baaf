"""Tables as LaTeX that fits the text width of an `article` page, with only `booktabs` and `longtable`.

Headings and long texts wrap. If the columns are still too many, the table is split into several, one below the other,
which each repeat the columns that identify the rows.
"""

import re
from math import ceil

from narxsweep.report.formatted_tables import FormattedTable
from narxsweep.utils.text import escape_latex

# In points. TeX is not available to measure text, so these are upper bounds for Computer Modern in \footnotesize.
TEXT_WIDTH = 345
COLUMN_GAP = 6
KEYS_WIDTH = 150
MAX_COLUMN_WIDTH = 130
MAX_LINES = 45  # per page, allowing for a caption
MAX_FRAGMENT_LENGTH = 14
_LETTER_WIDTHS = dict.fromkeys("il.,:;![]'|", 2.5) | dict.fromkeys(" fjrstI()-", 3.5)
_LETTER_WIDTHS |= dict.fromkeys("0123456789aceogzk/*_", 4.5) | dict.fromkeys("bdhnpquvxy", 4.8)
_DEFAULT_LETTER_WIDTH = 7.2
_BOLD_WIDTH_FACTOR = 1.16
_SYMBOLS = str.maketrans(
    {"±": r"$\pm$", "∞": r"$\infty$", "−": "$-$", "²": "$^2$", "φ": r"$\varphi$", "ε": r"$\varepsilon$", "–": "--"}
)


def format_latex(table: FormattedTable) -> str:
    """Return `table` as one or more `tabular` environments, or as `longtable`s if it exceeds one page."""
    columns = range(len(table.headings))
    natural_widths = [_estimate_column_width(table, column) for column in columns]
    min_widths = [max(map(_estimate_width, _split_at_breaks(heading)), default=0) for heading in table.headings]
    widths = [max(min(natural_widths[column], MAX_COLUMN_WIDTH), min_widths[column]) for column in columns]
    if sum(widths) + COLUMN_GAP * (len(widths) - 1) > TEXT_WIDTH:
        _shrink_key_columns(table, widths, min_widths)
    parts = _split_columns(widths, table.n_keys)
    wraps = [width < needed for width, needed in zip(widths, natural_widths, strict=True)]
    lines = sum(_count_lines(table, part, widths) for part in parts) if len(table.rows) <= MAX_LINES else None
    kind = "tabular" if lines is not None and lines <= MAX_LINES else "longtable"
    body = "\\par\\medskip\n".join(_format_environment(table, part, widths, wraps, kind) for part in parts)
    return f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{{COLUMN_GAP / 2:g}pt}}\n{body}\\par}}\n"


def _estimate_width(text: str) -> float:
    return sum(_LETTER_WIDTHS.get(letter, 9.0 if letter in "MW∞" else _DEFAULT_LETTER_WIDTH) for letter in text)


def _estimate_column_width(table: FormattedTable, column: int) -> float:
    """Return the width of the widest cell of `column`. A minus sign in a number is wider than a hyphen."""
    texts = {row[column] for row in table.rows}
    max_width = max(
        (_estimate_width(_replace_minus_signs(text) if table.numeric[column] else text) for text in texts), default=0
    )
    bold = (
        _BOLD_WIDTH_FACTOR * _estimate_width(_replace_minus_signs(table.rows[row][column_index]))
        for row, column_index in table.bold
        if column_index == column
    )
    return max(max_width, max(bold, default=0))


def _replace_minus_signs(number: str) -> str:
    return re.sub(r"(?<!e)-(?=[\d∞])", "−", number)


def _split_at_breaks(text: str) -> list[str]:
    """Split `text` at every permitted line break."""
    return re.findall(
        rf"\S{{1,{MAX_FRAGMENT_LENGTH}}}(?:\s+|$)|\S{{1,{MAX_FRAGMENT_LENGTH - 1}}}[_=*/,-]|\S{{1,8}}|\s+", text
    )


def _shrink_key_columns(table: FormattedTable, widths: list[float], min_widths: list[float]) -> None:
    """Reduce the key columns' `widths` in place, so that they share `KEYS_WIDTH` where `min_widths` allows."""
    keys = [column for column in range(table.n_keys) if not table.numeric[column]]
    remaining_width = float(KEYS_WIDTH)
    for index, column in enumerate(sorted(keys, key=widths.__getitem__)):
        fragments = {fragment for text in {row[column] for row in table.rows} for fragment in _split_at_breaks(text)}
        min_width = max(min_widths[column], max(map(_estimate_width, fragments), default=0))
        widths[column] = min(widths[column], max(remaining_width / (len(keys) - index), min_width))
        remaining_width -= widths[column]


def _split_columns(widths: list[float], n_keys: int) -> list[list[int]]:
    """Return the column indices of each part of the table."""
    while n_keys and sum(widths[:n_keys]) + max(widths[n_keys:], default=0) + COLUMN_GAP * n_keys > TEXT_WIDTH:
        n_keys -= 1
    parts = [list(range(n_keys))]
    for column in range(n_keys, len(widths)):
        if sum(widths[other] + COLUMN_GAP for other in parts[-1]) + widths[column] > TEXT_WIDTH:
            parts.append(list(range(n_keys)))
        parts[-1].append(column)
    return parts


def _wrap_lines(text: str, width: float) -> list[str]:
    lines = [""]
    for fragment in _split_at_breaks(text):
        if lines[-1] and _estimate_width((lines[-1] + fragment).rstrip()) > width:
            lines.append("")
        lines[-1] += fragment
    return [line.strip() for line in lines]


def _count_lines(table: FormattedTable, part: list[int], widths: list[float]) -> int:
    rules = 2
    rows = [table.headings, *table.rows]
    return rules + sum(max(len(_wrap_lines(row[column], widths[column])) for column in part) for row in rows)


def _format_environment(
    table: FormattedTable, part: list[int], widths: list[float], wraps: list[bool], kind: str
) -> str:
    alignments = {column: "r" if table.numeric[column] else "l" for column in part}
    layout = "".join(f"p{{{ceil(widths[column])}pt}}" if wraps[column] else alignments[column] for column in part)
    headings = (_format_heading(table.headings[column], widths[column], alignments[column]) for column in part)
    lines = [rf"\begin{{{kind}}}{{@{{}}{layout}@{{}}}}", r"\toprule", " & ".join(headings) + r" \\", r"\midrule"]
    lines += [r"\endhead"] if kind == "longtable" else []
    for row_index, row in enumerate(table.rows):
        cells = (
            _format_cell(
                row[column_index],
                table.numeric[column_index],
                wraps[column_index],
                (row_index, column_index) in table.bold,
            )
            for column_index in part
        )
        lines += [r"\midrule"] if table.has_totals and row_index == len(table.rows) - 1 else []
        lines.append(_protect_line_start(" & ".join(cells)) + r" \tabularnewline")
    return ("\\noindent\n" if kind == "tabular" else "") + "\n".join([*lines, r"\bottomrule", rf"\end{{{kind}}}", ""])


def _format_heading(text: str, width: float, alignment: str) -> str:
    lines = [_protect_line_start(_escape_text(line)) for line in _wrap_lines(text, width)]
    return (
        lines[0]
        if len(lines) == 1
        else rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
    )


def _format_cell(text: str, numeric: bool, wraps: bool, bold: bool) -> str:
    text = _replace_minus_signs(text) if numeric else text
    cell = (
        r"\raggedright " + r"\allowbreak{}".join(map(_escape_text, _split_at_breaks(text)))
        if wraps
        else _escape_text(text)
    )
    cell = cell.replace(r" \allowbreak{}", " ")
    return rf"\textbf{{{cell}}}" if bold else cell


def _escape_text(text: str) -> str:
    return escape_latex(text).translate(_SYMBOLS)


def _protect_line_start(line: str) -> str:
    """Prefix `{}` to a leading bracket or star, which the preceding line's command would parse as its argument."""
    return "{}" + line if line.lstrip().startswith(("[", "*", "(")) else line

"""Split text into rows of cells, and find the separator to split it by."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import starmap

from narxsweep.data.files.header import Row, is_text, is_value
from narxsweep.data.files.numbers import PADDING
from narxsweep.data.files.table import DecimalMark
from narxsweep.errors import NarxsweepError

SPACES = " "
# A spreadsheet's #N/A, #DIV/0! or ##### starts a data row.
COMMENT_SIGN = re.compile(r"[ \t]*(?!#N/A|#NV\b|#[A-Z/0]+[!?]|#{4,}[,;\t])(?:[#%]+|//) *")
NAME_WITH_UNIT = re.compile(r'(?<!\S)[^\s"(\[]+ [(\[][^\s"]*[)\]]')  # such as Time (s), which spaces must not split


def split_rows(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[Row]:
    """Yield the non-blank rows of numbered `lines`, which are read lazily."""
    row_lines: list[tuple[int, bool]] = []  # (line number, is comment) for each line of the current row

    def clean_line(number: int, line: str) -> str:
        row_lines.append((number, bool(sign := COMMENT_SIGN.match(line))))
        line = _remove_unbalanced_quotes(line[sign.end() :]) if sign else line
        if separator == SPACES:
            line = line.replace("\t", " ").strip(PADDING)
            return line if '"' in line else NAME_WITH_UNIT.sub(r'"\g<0>"', line)
        return line

    try:
        for cells in csv.reader(starmap(clean_line, lines), delimiter=separator, skipinitialspace=True):
            inner = (part.split(separator) for cell in cells for part in cell.splitlines()[1:])
            if len(row_lines) > 1 and any(len(parts) >= len(cells) and any(map(is_value, parts)) for parts in inner):
                raise csv.Error("a quote is opened and not closed")
            if any(stripped := [cell.strip(PADDING) for cell in cells]):
                yield Row(*row_lines[0], stripped)
            row_lines.clear()
    except csv.Error as error:
        raise NarxsweepError(f"Line {row_lines[0][0]} cannot be split into cells: {error}.") from None


def find_separator(first_lines: Iterable[tuple[int, str]], decimal: DecimalMark | None) -> str:
    """Return the separator that leaves the most digits in cells that are numbers or dates."""
    lines = [_remove_unbalanced_quotes(line[:2000]) for _, line in first_lines if line.strip()]
    sample_lines = lines[-min(max(len(lines) // 2, 1), 30) :]  # the least likely to be a title or the header
    order, text = ";\t|," if decimal == "," else ",;\t|", "".join(sample_lines)
    candidates = [separator for separator in order if separator == order[0] or separator in text] + [SPACES] * (
        " " in text or "\t" in text
    )
    cells = {
        separator: [cell for row in split_rows(enumerate(sample_lines), separator) for cell in row.cells]
        for separator in candidates
    }
    digit_counts = {
        separator: sum(map(str.isdecimal, "".join(filter(is_value, cells[separator])))) for separator in cells
    }
    text_counts = {separator: sum(map(is_text, cells[separator])) for separator in cells}
    best = max((separator for separator in candidates if separator != SPACES), key=digit_counts.__getitem__)
    # Spaces also split dates and labels, so a higher digit count alone is not sufficient.
    prefers_spaces = SPACES in candidates and (
        digit_counts[SPACES] > 2 * digit_counts[best] or text_counts[SPACES] < text_counts[best] / 2
    )
    return SPACES if prefers_spaces else best


def _remove_unbalanced_quotes(line: str) -> str:
    return line.replace('"', "") if line.count('"') % 2 else line

"""Read cells as numbers, whichever decimal mark they use."""

import re
from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pyarrow as pa

from narxsweep.data.files.table import DecimalMark, Table
from narxsweep.utils.arrays import Bools, Floats

PADDING = " \t\r\n\0\x1a\u00a0\ufeff\u200b"
MISSING = {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "null", "none", "missing", "nat"}
MISSING |= {"nan", "-nan", "+nan", "nan(ind)", "-nan(ind)"}
MISSING |= {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
INFINITY = re.compile(r"(?i:[+\-−]?(?:inf|infinity|∞))")
THOUSANDS: dict[DecimalMark, str] = {".": ",'’\u00a0\u202f\u2009", ",": ".'’\u00a0\u202f\u2009"}
_NUMBER = r"[+\-−]?(?:(?:\d+|[1-9]\d{0,2}(?:[%s]\d{3})+)(?:[%s]\d*)?|[%s]\d+)(?:[eEdD][+\-−]?\d+)?"
NUMBER_PATTERNS = {mark: re.compile(_NUMBER % (signs, mark, mark)) for mark, signs in THOUSANDS.items()}
ANY_NUMBER = re.compile("|".join(spelling.pattern for spelling in (*NUMBER_PATTERNS.values(), INFINITY)))
AMBIGUOUS_MARK_MESSAGE = "may have decimals or thousands; pass decimal='.' or decimal=','"


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return ANY_NUMBER.fullmatch(cell) is not None


def detect_decimal_marks(cells: Sequence[str]) -> set[DecimalMark]:
    """Return the decimal marks without which some cell would not be a number."""
    return {
        mark
        for mark, other in permutations(NUMBER_PATTERNS)
        if not all(map(NUMBER_PATTERNS[other].fullmatch, filter(NUMBER_PATTERNS[mark].fullmatch, cells)))
    }


def trim_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip padding, and replace missing-value markers with null."""
    import pyarrow.compute as pc  # slow to import, and not needed for plain numbers

    texts = pc.utf8_trim(texts, PADDING)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING)), None, texts)


def to_numbers(table: Table, column: int, *, strict: bool = True) -> Floats:
    """Return a loaded column as finite numbers, with NaN for gaps. Unless `strict`, text and infinities are gaps."""
    cells = table.cells[column]
    if not isinstance(cells, np.ndarray):
        cells = _parse_column(table, column, strict)
    elif cells.dtype.kind not in "biuf":
        table.reject_invalid_cells(column, np.ones(1, dtype=bool), "is not a real number")
    if (is_infinite := np.isinf(cells)).any():
        table.reject_invalid_cells(column, is_infinite & strict, "is infinite; leave the cell empty to mark a gap")
        cells = np.where(is_infinite, np.nan, cells)
    return cells.astype(np.float64, copy=False)


def _parse_column(table: Table, column: int, strict: bool) -> Floats:
    """Parse a text column with the decimal mark detected in it, or else the one in the file's first rows."""
    import pyarrow.compute as pc

    def match_cells(pattern: str) -> Bools:
        return pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False).to_numpy()

    texts, decimal, file_marks = trim_cells(table.cells[column]), table.decimal, table.decimal_marks
    matches = {mark: match_cells(number.pattern) for mark, number in NUMBER_PATTERNS.items()}
    mark = decimal or max(matches, key=lambda mark: (matches[mark].sum(), mark in file_marks))
    if not decimal and len(file_marks) != 1 and (matches["."] == matches[","]).all():
        is_ambiguous = matches[mark] & match_cells(".*[.,].*" if file_marks else ".*,.*")
        table.reject_invalid_cells(column, is_ambiguous, AMBIGUOUS_MARK_MESSAGE)
    is_infinite = match_cells(INFINITY.pattern)
    if strict and (is_unparsed := texts.is_valid().to_numpy() & ~matches[mark] & ~is_infinite).any():
        has_other_mark = (matches["."] | matches[","])[is_unparsed.argmax()]
        table.reject_invalid_cells(
            column, is_unparsed, "is not a number" + f" with the decimal mark '{mark}'" * int(has_other_mark)
        )
    for old, new in (*((sign, "") for sign in THOUSANDS[mark]), (mark, "."), ("−", "-"), ("d", "e"), ("D", "e")):
        texts = pc.replace_substring(texts, old, new)
    return np.where(is_infinite, np.inf, pc.if_else(matches[mark], texts, None).cast(pa.float64()).to_numpy())

"""The table interface that every file format implements, and column lookup."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from narxsweep.errors import NarxsweepError, create_unknown_name_error

DecimalMark = Literal[".", ","]
type Cells = np.ndarray | pa.ChunkedArray  # Arrow holds text; NumPy holds numbers and dates

PREVIEW_ROWS = 300  # rows inspected to detect the header and the column types


class Table:
    """Named columns that are loaded on demand. An unnamed column has the name ""."""

    def __init__(self, names: Sequence[str], decimal: DecimalMark | None) -> None:
        self.decimal = decimal
        self.set_names(names)
        self.cells: dict[int, Cells] = {}  # of the columns that have been loaded
        self.decimal_marks: set[DecimalMark] = set()  # detected in the first rows
        self.empty_rows: list[int] = []  # the samples that are rows of empty cells; complete once `load` has run
        self.notes: list[str] = []  # for the user; complete once `load` has run

    def set_names(self, names: Sequence[str]) -> None:
        """Name the columns. A name that occurs more than once gets its column's index as a suffix."""
        counts = Counter(names)
        self.aliases = list(names)  # a second name for each column
        self.names = [f"{name}_{i}" if name and counts[name] > 1 else name for i, name in enumerate(names)]

    def find_column(self, requested: str | int) -> int | None:
        for names in (self.names, self.aliases):
            if (index := find_column(names, requested, by_index=False)) is not None:
                return index
        return find_column(self.names, requested)

    def require_column(self, requested: str | int) -> int:
        index = self.find_column(requested)
        return require_column(self.names, requested, self.notes) if index is None else index

    def may_be_time(self, column: int) -> bool:
        """Return True if the column has no name, and lies where a time axis usually does."""
        return column == 0 and not self.names[column]

    def get_stored_timing(self, columns: Sequence[int]) -> tuple[float | None, tuple[int, ...]]:
        """Return the sample time and the record starts that the file stores apart from any time column."""
        return None, (0,)

    def load(self, columns: Sequence[int]) -> None:
        raise NotImplementedError

    def preview(self, column: int) -> np.ndarray | list[str]:
        """Return the first cells of `column` without loading it."""
        raise NotImplementedError

    def describe_location(self, sample: int) -> str:
        """Return the location of `sample` in the file, for messages."""
        return f"index {sample}"

    def describe_column(self, column: int) -> str:
        return f"column '{self.names[column]}'" if self.names[column] else f"column {column}"

    def reject_invalid_cells(self, column: int, is_invalid: np.ndarray, problem: str) -> None:
        """Raise for the first cell of a loaded column at which `is_invalid` is True."""
        if is_invalid.any():
            cell = str(self.cells[column][sample := int(is_invalid.argmax())])
            message = f"At {self.describe_location(sample)}, {self.describe_column(column)}: {cell[:40]!r} {problem}."
            raise NarxsweepError(" ".join([message, *self.notes]))


def normalise_name(name: object) -> str:
    """Return `name` with case, whitespace, Unicode form and any leading comment sign normalised."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).lstrip("#%")


def find_column(
    names: Sequence[str], requested: str | int, kind: str = "column", *, by_index: bool = True
) -> int | None:
    """Return the index that `requested`, a name or a 0-based index, refers to, or None."""
    if isinstance(requested, str) and (key := normalise_name(requested)):
        matches = (
            [i for i, name in enumerate(names) if name == requested.strip()]
            or [i for i, name in enumerate(names) if normalise_name(name) == key]
            or [i for i, name in enumerate(names) if normalise_name(name).endswith(f".{key}") and not key.isdecimal()]
            or [
                i
                for i, name in enumerate(names)
                if "/" in name and key in normalise_name(name).split("/")[1:] and len(key) > 1
            ]
        )
        if len(matches) > 1:
            listed = ", ".join(f"'{names[i]}' (index {i})" for i in matches[:10])
            raise NarxsweepError(f"The {kind} '{requested}' is ambiguous: it matches {listed}.")
        if matches:
            return matches[0]
    index = str(requested).strip()
    return int(index) if by_index and index.isdecimal() and int(index) < len(names) else None


def require_column(names: Sequence[str], requested: str | int, notes: Sequence[str] = (), kind: str = "column") -> int:
    """Return the index of `requested`, or raise. The error includes `notes`, as skipped data may explain it."""
    if (position := find_column(names, requested, kind)) is None:
        if len(parts := str(requested).split(",")) > 1 and None not in (
            find_column(names, part, kind) for part in parts
        ):
            raise NarxsweepError(
                f"'{requested}' is several {kind}s. Name each by itself, as in -u {' -u '.join(parts)}."
            )
        error = create_unknown_name_error(kind, requested, [name or index for index, name in enumerate(names)])
        raise NarxsweepError(" ".join([str(error), *notes]))
    return position

"""Console output. Printed text is never interpreted as markup."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from narxsweep.utils.text import replace_control_characters


def print_line(text: object = "", *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    cleaned = "\n".join(map(replace_control_characters, str(text).split("\n")))
    print(
        cleaned.encode(stream.encoding or "utf-8", "replace").decode(stream.encoding or "utf-8"),
        file=stream,
        flush=True,
    )


def show_warning(message: object, *_: Any, **__: Any) -> None:
    print_line(f"Note: {message}", error=True)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """Print a table without truncating cells. The first `text_columns` columns are left-aligned."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, ["-" * width for width in widths], *rows):
        cells = [
            c.ljust(w) if i < text_columns else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths, strict=True))
        ]
        print_line("  ".join(cells).rstrip())


def report_compilation() -> AbstractContextManager[None]:
    from narxsweep.utils.jit import notify_on_compilation

    return notify_on_compilation(
        lambda: print_line("Compiling for this machine. This happens once, and takes up to a minute.", error=True)
    )

"""The files that commands read and write."""

import os
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.utils.generated_files import check_replaceable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def get_reading_options(sheet: str | None, time: str | None, decimal: str | None) -> dict[str, Any]:
    if decimal not in (None, ".", ","):
        raise NarxsweepError(f"--decimal {decimal} is not possible: it should be '.' or ','.")
    return {"sheet": sheet, "time": False if time and time.lower() == "false" else time, "decimal": decimal}


def check_output_paths(outputs: Iterable[Path | None], other_paths: Iterable[Path | None]) -> None:
    """Raise NarxsweepError if an output path may not be replaced, is repeated, or is among `other_paths`."""
    used_paths = [os.path.realpath(path.expanduser()) for path in other_paths if path]
    for path in filter(None, outputs):
        if os.path.realpath(path) in used_paths:
            raise NarxsweepError(f"{path} would be overwritten, but this command also uses it. Choose another name.")
        check_replaceable(path)
        used_paths.append(os.path.realpath(path))


def check_figure_suffix(path: Path | None) -> None:
    if path and path.suffix.lower() not in FIGURE_SUFFIXES:
        raise create_unknown_name_error("suffix for --plot:", path.suffix, FIGURE_SUFFIXES)


def render_figure(figure: "Figure", path: Path) -> bytes:
    """Render `figure` in the format that the suffix of `path` names."""
    image = BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower())
    return image.getvalue()

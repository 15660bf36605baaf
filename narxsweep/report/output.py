"""Tables as CSV, and figures as image files."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

import pandas as pd

from narxsweep.report.formatted_tables import is_numeric
from narxsweep.utils.text import escape_formula

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# No dates, so that the same results give the same files.
IMAGE_METADATA: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
PNG_DPI = 300


def format_csv(table: pd.DataFrame, digits: int | None = None, has_header: bool = True) -> str:
    """Return `table` as CSV with formulas escaped, in full precision or rounded to `digits` significant digits."""
    escaped = table.copy()
    for name in table.columns:
        if not is_numeric(table[name]):
            escaped[name] = table[name].astype(object).map(lambda v: escape_formula(v) if isinstance(v, str) else v)
    return escaped.rename(columns=escape_formula).to_csv(
        index=False, header=has_header, float_format=f"%.{digits}g" if digits else None, lineterminator="\n"
    )


def render_image(figure: "Figure", image_format: str) -> bytes:
    image = BytesIO()
    figure.savefig(image, format=image_format, dpi=PNG_DPI, metadata=IMAGE_METADATA[image_format])
    return image.getvalue()

"""The model file of every family: JSON with a format version."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError
from narxsweep.utils.atomic_files import check_writable, is_regular_file, write_atomically

FORMAT = "narxsweep-model"
FORMAT_VERSION = 3  # it added the families other than polynomials, which are still written as version 2


class InvalidFieldError(NarxsweepError):
    """A field of a model file has an invalid type or value. The message starts with its path."""


def serialize_content(content: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **content}, indent=1, ensure_ascii=False)


def parse_content(data: bytes) -> dict[str, Any] | None:
    """Return the content of a model file, or None if `data` is another kind of file."""
    try:
        content = json.loads(data)
    except ValueError, RecursionError:
        return None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None


def validate_stored(annotation: Any, content: object) -> Any:
    """Return `content` converted to the type `annotation`."""
    from pydantic import ValidationError  # slow to import

    try:
        return _get_adapter(annotation).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidFieldError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


@cache
def _get_adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def write_model_file(text: str, path: Path) -> None:
    check_model_path(path)
    write_atomically(path, text.encode())


def check_model_path(path: Path) -> None:
    """Raise NarxsweepError unless `path` is writable, and is new, empty or a model file."""
    check_writable(path)
    if is_regular_file(path) and path.stat().st_size and parse_content(read_model_file(path)) is None:
        raise NarxsweepError(
            f"{path} exists and is not a narxsweep model file, so it is kept. Choose another name, or delete it."
        )


def read_model_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise NarxsweepError(f"Cannot read {path}: {error.strerror}.") from None

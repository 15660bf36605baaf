"""What the code exports of every model family share."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from narxsweep import __version__
from narxsweep.errors import NarxsweepError

LANGUAGE_BY_SUFFIX = {".txt": "text", ".tex": "latex", ".py": "python", ".c": "c", ".h": "h", ".m": "matlab"}
CODE_LANGUAGES = ("python", "c", "h", "matlab")
DEFAULT_NAME = "narx"


def make_code_identifier(name: str, language: str) -> str:
    """Return the function name or identifier prefix for the file stem `name`."""
    if language == "matlab":
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            raise NarxsweepError(
                f"MATLAB calls a function by its file's name, and cannot call '{name}'. "
                "Start it with a letter, and use only letters, digits and underscores."
            )
        return "narx_simulate" if name == DEFAULT_NAME else name
    # Non-ASCII letters become their code points, so that different file names give different symbols.
    identifier = re.sub(r"[^ -~]", lambda letter: f"u{ord(letter[0]):04x}", unicodedata.normalize("NFC", name))
    identifier = re.sub(r"\W", "_", identifier)
    return identifier if identifier[:1].isalpha() else f"{DEFAULT_NAME}_{identifier}"


def render_template(family: str, language: str, names: tuple[str, ...], n_outputs: int, **context: Any) -> str:
    """Render a family's template. Signals' names appear only in comments, so no name can break the code."""
    labels = [re.sub(r"[^A-Za-z0-9 _.,()\[\]-]", "_", name) for name in names]
    template = _get_environment().get_template(f"{family}/{language}.jinja")
    return template.render(version=__version__, outputs=labels[:n_outputs], inputs=labels[n_outputs:], **context)


@cache
def _get_environment() -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to import

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["numbers"] = lambda values: ", ".join(repr(value) for value in values.tolist())
    return environment

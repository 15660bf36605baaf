"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from narxsweep.errors import NarxsweepError


class MissingExtraError(NarxsweepError, ImportError):
    """A feature needs a package that is not installed."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or raise MissingExtraError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(f"{purpose} needs the extra '{extra}': pip install 'narxsweep[{extra}]'") from None

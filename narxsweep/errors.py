"""Public exception and warning classes."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_NAMES = 30


class NarxsweepError(ValueError):
    """An error that the user can correct. The message states the cause in one line."""


class NarxsweepWarning(UserWarning):
    """A warning about the data or the results."""


class DivergenceWarning(NarxsweepWarning):
    """A model's prediction grew without bound."""


def create_unknown_name_error(kind: str, name: object, valid: Iterable[object]) -> NarxsweepError:
    """Return the error for an unknown `name`, which suggests the closest match in `valid`."""
    names = [str(option) for option in valid]
    names_by_casefold = {option.casefold(): option for option in names}
    suffix_matches = [option for option in names_by_casefold if option.endswith(f".{name}".casefold())]
    matches = suffix_matches or get_close_matches(str(name).casefold(), names_by_casefold, n=1, cutoff=0.5)
    hint = f" Did you mean '{names_by_casefold[matches[0]]}'?" if matches else ""
    valid_names = ", ".join(names[:MAX_LISTED_NAMES]) + (", ..." if len(names) > MAX_LISTED_NAMES else "")
    return NarxsweepError(f"Unknown {kind} '{name}'.{hint} Valid: {valid_names or 'none'}.")

"""Values in Hydra's override grammar, each expanded to an axis of one or more."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import ceil, isfinite
from typing import Any, NamedTuple

from narxsweep.errors import NarxsweepError

MAX_AXIS = 1_000_000  # values in one list; an integer range is never materialised, and may be longer
SWEEP_FUNCTION = re.compile(r"\s*(range|glob|choice|sort|shuffle|interval|tag|int|float)\(")
_WINDOWS_PATH = re.compile(r"(^|[\[,]\s*)(\\|[A-Za-z]:|\.{1,2})\\")


@dataclass(frozen=True)
class Glob:
    """A `glob(...)`, which is matched once its group's options are known."""

    pattern: Any

    def matches(self, options: Sequence[str]) -> list[str]:
        return self.pattern.filter(list(options))


class Interval(NamedTuple):
    """An `interval(...)`, from which values are drawn. They are integers if its bounds are."""

    low: float
    high: float
    logarithmic: bool


class PendingAxis(NamedTuple):
    """Text such as `range(${n})`, which can be parsed only once its interpolations are resolved."""

    key: str
    text: str


Axis = Sequence[Any] | Glob | Interval | PendingAxis


def parse_overrides(overrides: Sequence[str]) -> dict[str, Axis]:
    axes = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = override.partition("=")
        if override.startswith("~"):
            raise NarxsweepError(f"'{override}' would delete a key. Give the key its default value instead.")
        if not equals or not key:
            raise NarxsweepError(f"'{override}' is not an override. Write KEY=VALUE, such as criterion=fpe.")
        key = key.strip().lstrip("+")
        axes[key] = parse_axis(key, text)
    return axes


def parse_axis(key: str, text: str) -> Axis:
    """Parse an axis (`1,2`, `range(3)`, `interval(0,1)`, `glob(pp*)`), a list value (`[1,2]`) or literal text."""
    if re.fullmatch(r"[A-Za-z_][\w.]*", text) and text.lower() not in ("true", "false", "null", "inf", "nan"):
        return [text]  # avoids importing the parser
    from hydra.core.override_parser import types
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    # In the grammar a backslash starts an escape sequence, which would turn \\server into \server.
    is_windows_path = _WINDOWS_PATH.search(text) and not re.search(r"['\"]", text)
    try:
        parsed = OverridesParser.create().parse_override(
            "key=" + (text.replace("\\", "\\\\") if is_windows_path else text)
        )
    except HydraException as error:
        if SWEEP_FUNCTION.match(text) and "${" in text:
            return PendingAxis(key, text)
        if SWEEP_FUNCTION.match(text) or text.lstrip().startswith("["):
            hint = """. Quote each item, as in "KEY=['abs(u(t-1))']".""" if re.match(r"\s*\[.*\(", text) else ""
            raise NarxsweepError(f"Cannot read {key}={text}: {str(error).splitlines()[0]}{hint}") from None
        return [text]  # a path, a column name or an equation, with characters that the grammar lacks
    if not parsed.is_sweep_override():
        return [parsed.value()]
    sweep = parsed.value()
    if isinstance(sweep, types.Glob):
        return Glob(sweep)
    if isinstance(sweep, types.IntervalSweep):
        return _build_interval(f"{key}={text}", sweep.start, sweep.end, sweep.tags)
    if isinstance(sweep, types.RangeSweep):
        return _expand_range(f"{key}={text}", sweep.start, sweep.stop, sweep.step)
    return list(parsed.sweep_iterator(parsed._convert_value))


def _expand_range(label: str, *bounds: Any) -> Sequence[Any]:
    if not all(map(isfinite, bounds)) or bounds[2] == 0:
        raise NarxsweepError(f"{label} is not a list of values. Use a,b,c or range(start, stop, step).")
    if all(isinstance(bound, int) for bound in bounds):
        if abs(bounds[1] - bounds[0]) > sys.maxsize:
            raise NarxsweepError(f"{label} has too many values to count.")
        return range(*bounds)
    # In binary floating point, five steps of 0.01 are less than 0.05, so decimal arithmetic is used.
    start, stop, step = (Decimal(f"{bound:.15g}") for bound in bounds)
    if (count := ceil((stop - start) / step)) > MAX_AXIS:
        raise NarxsweepError(f"{label} has more than {MAX_AXIS:,} values.")
    return [float(start + index * step) for index in range(count)]


def _build_interval(label: str, low: Any, high: Any, tags: set[str]) -> Interval:
    if tags - {"log"}:
        raise NarxsweepError(f"{label} is invalid: the only supported interval tag is log.")
    if not (isfinite(high - low) and low < high):
        raise NarxsweepError(f"{label} is invalid: an interval needs finite bounds with low < high.")
    if tags and low <= 0:
        raise NarxsweepError(f"{label} is invalid: a logarithmic interval must be above zero.")
    return Interval(low, high, bool(tags))


def list_strings(value: Any) -> Iterator[str]:
    """Yield every string in a nested value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from list_strings(item)

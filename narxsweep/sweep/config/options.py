"""A component with the axes of its settings, and their Cartesian product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.config.targets import describe_error
from narxsweep.sweep.user_code.snapshot import UserCode
from narxsweep.utils.registry import get_stable_name
from narxsweep.utils.settings import select_id_settings


@dataclass(frozen=True, eq=False)
class Choice:
    """A component with one value for each of its settings. `code` is None for a component of this package."""

    name: str
    target: str
    component: Callable[..., Any]
    code: UserCode | None
    settings: dict[str, Any]

    def build(self) -> Any:
        try:
            return self.component(**self.settings)
        except NarxsweepError:
            raise
        except Exception as error:  # the user's own component may raise anything
            raise NarxsweepError(f"{self.target} failed: {describe_error(error)}") from error

    @cached_property
    def record(self) -> dict[str, Any]:
        """The data that identifies this choice and suffices to rebuild it."""
        settings = select_id_settings(self.component, self.settings)
        record: dict[str, Any] = {"name": self.name, "_target_": get_stable_name(self.target), "settings": settings}
        if self.code:
            record["code"] = self.code.hash
        if (revision := getattr(self.component, "revision", 1)) != 1:
            record["revision"] = revision
        return record


@dataclass(frozen=True, eq=False)
class Option:
    """A component with an axis for each setting."""

    name: str
    target: str
    component: Callable[..., Any]
    code: UserCode | None
    axes: dict[str, Sequence[Any]]

    @cached_property
    def size(self) -> int:
        return prod(map(len, self.axes.values()))

    @cached_property
    def choices(self) -> list[Choice]:
        settings = (dict(zip(self.axes, values, strict=True)) for values in product(*self.axes.values()))
        return [Choice(self.name, self.target, self.component, self.code, each) for each in settings]

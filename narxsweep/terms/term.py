"""Factors, the terms that they multiply into, and their names."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.terms.functions import FUNCTIONS

MAX_DEGREE = 20
MAX_LAG = 1_000_000

# A factor's signal is an index into the data's signals, or one of the noise model's two, which sort after them.
OUTPUT = 0
DISTURBANCE = 1_000_000  # v: the output minus the process terms
INNOVATION = 1_000_001  # e: the part of v that its past cannot predict


class Factor(NamedTuple):
    """A function, by default none, of a lagged signal or of its first difference."""

    signal: int
    lag: int
    difference: bool = False
    function: str = ""
    parameters: tuple[float, ...] = ()

    @property
    def is_plain(self) -> bool:
        return not (self.difference or self.function)

    @property
    def is_noise(self) -> bool:
        return self.signal >= DISTURBANCE

    @property
    def max_lag(self) -> int:
        """The largest lag that the factor reads."""
        return self.lag + self.difference

    def format_argument(self, format_sample: Callable[[int, str], str]) -> str:
        """Return the text of the function's argument. `format_sample` formats a signal at a time such as `t-1`."""
        return "-".join(
            format_sample(self.signal, f"t-{lag}" if lag else "t") for lag in range(self.lag, self.max_lag + 1)
        )

    def format_source(self, language: str, format_sample: Callable[[int, str], str]) -> str:
        """Return the factor's source text in `language`, one of the export languages in `FUNCTIONS`."""
        argument = self.format_argument(format_sample)
        if not self.function:
            return f"({argument})" if self.difference else argument
        parameters = dict(zip("ab", map(repr, self.parameters), strict=False))
        return getattr(FUNCTIONS[self.function], language).format(x=argument, **parameters)

    def name(self, names: Sequence[str]) -> str:
        argument = self.format_argument(lambda signal, time: f"{get_signal_name(signal, names)}({time})")
        parameters = "".join(f",{parameter!r}".removesuffix(".0") for parameter in self.parameters)
        return argument if self.is_plain else f"{self.function}({argument}{parameters})"


Product = tuple[Factor, ...]


@dataclass(frozen=True, repr=False)
class Term:
    """A product of factors. With none it is the constant."""

    factors: Product
    name: str

    @classmethod
    def from_factors(cls, factors: Iterable[Factor], names: Sequence[str]) -> Term:
        ordered = tuple(sorted(factors))
        parts = [factor.name(names) + (f"^{power}" if power > 1 else "") for factor, power in Counter(ordered).items()]
        return cls(ordered, "*".join(parts) or "1")

    @property
    def is_noise(self) -> bool:
        return is_noise(self.factors)

    def __repr__(self) -> str:
        return self.name


def is_noise(product: Product) -> bool:
    """Return True if `product`, whose factors are sorted, belongs to the noise model."""
    return bool(product) and product[-1].is_noise


def get_signal_name(signal: int, names: Sequence[str]) -> str:
    """Return the name of `signal`. The noise signals are v and e, prefixed if `names` already has those."""
    if signal < DISTURBANCE:
        return names[signal]
    name, taken = "e" if signal == INNOVATION else "v", {name.casefold() for name in names}
    while name in taken:
        name = f"noise_{name}"
    return name


@lru_cache(maxsize=1 << 14)
def get_canonical_key(product: Product) -> tuple[bool, bool, int, Product]:
    """Return the sort key: polynomial terms, terms with functions, then noise terms; each by degree and factor."""
    return is_noise(product), not all(factor.is_plain for factor in product), len(product), product


def require_function(name: str, parameters: Sequence[float]) -> None:
    """Raise if the function `name` is unknown or `parameters` are invalid for it."""
    if name not in FUNCTIONS:
        raise create_unknown_name_error("function", name, FUNCTIONS)
    expected_parameters = FUNCTIONS[name].parameters
    if len(parameters) != len(expected_parameters) or sorted(set(parameters)) != list(parameters):
        requirement = (
            f"{' and '.join(expected_parameters)}, in ascending order" if expected_parameters else "no parameters"
        )
        example = f", as in {name}(u(t-1),-0.4,0.4) or, for every lag, {name}(-0.4,0.4)" if expected_parameters else ""
        raise NarxsweepError(f"{name} takes {requirement}{example}.")


def validate_term(term: Term) -> Term:
    """Return `term`, or raise if it is invalid. Compiled code does not check terms again."""
    for factor in term.factors:
        if factor.function or factor.parameters:
            require_function(factor.function, factor.parameters)
        if factor.lag < 0:
            raise NarxsweepError("A term holds a sample from after the one that the model predicts.")
        if factor.lag == 0 and factor.signal == OUTPUT:
            raise NarxsweepError(f"The term '{term}' holds the output at time t, which is what the model predicts.")
        if factor.is_noise and (factor.lag == 0 or not factor.is_plain):
            raise NarxsweepError(f"In the term '{term}', the noise must be lagged and outside any function.")
        if factor.signal == DISTURBANCE and len(term.factors) > 1:
            raise NarxsweepError(f"In the term '{term}', the disturbance is in a product; only e can be.")
    if len(term.factors) > MAX_DEGREE or any(factor.lag > MAX_LAG for factor in term.factors):
        raise NarxsweepError(f"The term '{term}' exceeds the limits: degree {MAX_DEGREE}, lag {MAX_LAG:,}.")
    return term

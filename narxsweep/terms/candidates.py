"""The set of terms that a search chooses from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from math import comb
from typing import Annotated, Any, NamedTuple

from annotated_types import Ge, Le

from narxsweep.data.in_memory import make_default_names
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.terms.parser import parse_function, parse_term
from narxsweep.terms.regressors import TermArrays
from narxsweep.terms.term import (
    INNOVATION,
    MAX_DEGREE,
    MAX_LAG,
    Factor,
    Product,
    Term,
    get_canonical_key,
    is_noise,
)
from narxsweep.utils.settings import NEUTRAL_DEFAULT

MAX_CANDIDATES = 10_000
MAX_NOISE_LAG = 100

Lag = Annotated[int, Ge(0), Le(MAX_LAG)]
Lags = Lag | list[Lag]
Degree = Annotated[int, Ge(1), Le(MAX_DEGREE)]
Names = str | list[str] | None


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate terms. The first `n_forced` are in every model; the rest are in canonical order."""

    products: tuple[Product, ...]
    names: tuple[str, ...]
    n_forced: int = 0
    noise_lags: int = 0
    n_screened_out: int = 0  # screened on the same data, so a criterion must still count them
    _terms: dict[int, Term] = field(default_factory=dict)  # named on demand; there may be thousands

    def __len__(self) -> int:
        return len(self.products)

    def term(self, column: int) -> Term:
        if column not in self._terms:
            self._terms[column] = Term.from_factors(self.products[column], self.names)
        return self._terms[column]

    @cached_property
    def columns(self) -> dict[Product, int]:
        """Each product's index."""
        return {product: column for column, product in enumerate(self.products)}

    @cached_property
    def arrays(self) -> TermArrays:
        return TermArrays.from_products(self.products)

    def build_arrays(self, columns: Sequence[int]) -> TermArrays:
        return TermArrays.from_products(tuple(self.products[column] for column in columns))


@dataclass(frozen=True)
class TermSettings:
    """The settings that define the candidate terms.

    Parameters
    ----------
    ny : int or list of int, default 2
        The number of output lags, or a list of the lags.
    nu : int or list, default 2
        The number of input lags, counted from `delay`, or a list of the lags. With several inputs, a list has one such
        entry for each input.
    degree : int, list of int or dict of str to int, default 2
        Maximum number of factors in a term. A list (the output, then each input) or a dict by name limits each signal's
        own factors, and its largest entry limits their sum.
    delay : int or list of int, default 1
        The first input lag, or one for each input.
    constant : bool, default True
        Whether the constant is a candidate.
    include : str, list of str or None, default None
        Names of terms that are forced into every model.
    exclude : str, list of str or None, default None
        Names of terms that are removed from the candidates.
    functions : str, list of str or None, default None
        Functions such as `abs` or `clip(-0.4,0.4)`, applied to every lagged signal and to every first difference among
        those lags; or whole factors, such as `sign(y(t-1))`. A candidate has at most one such factor.
    interactions : bool, default True
        Whether a term may multiply different factors. If False, the model is additive.
    ne : int, default 0
        The number of lags of the noise e that may appear in products.
    """

    ny: Lags = 2
    nu: Lag | list[Lags] = 2
    degree: Degree | list[Degree] | dict[str, Degree] = 2
    delay: Lags = 1
    constant: bool = True
    include: Names = None
    exclude: Names = None
    functions: Annotated[Names, NEUTRAL_DEFAULT] = None
    interactions: Annotated[bool, NEUTRAL_DEFAULT] = True
    ne: Annotated[int, Ge(0), Le(MAX_NOISE_LAG), NEUTRAL_DEFAULT] = 0

    def list_lagged_signals(self, n_inputs: int) -> tuple[Factor, ...]:
        lags = [_expand_lags(self.ny, 1)]
        if 0 in lags[0]:
            raise NarxsweepError("terms.ny lists the lag 0, but the output at time t is what is predicted.")
        is_single_lag_list = n_inputs == 1 and isinstance(self.nu, list) and all(isinstance(n, int) for n in self.nu)
        orders: list = [self.nu] if is_single_lag_list else _broadcast_to_inputs(self.nu, n_inputs, "nu")
        lags += map(_expand_lags, orders, _broadcast_to_inputs(self.delay, n_inputs, "delay"), strict=True)
        _require_within_limit(sum(map(len, lags)), sum(map(len, lags)), 1)
        return tuple(Factor(signal, lag) for signal, signal_lags in enumerate(lags) for lag in signal_lags)

    def degrees(self, names: tuple[str, ...]) -> tuple[int, ...]:
        """Return each signal's maximum number of factors in one term."""
        if isinstance(self.degree, int):
            return (self.degree,) * len(names)
        if isinstance(self.degree, list):
            if len(self.degree) != len(names):
                raise NarxsweepError(f"terms.degree needs one entry for each of {', '.join(names)}, in that order.")
            return tuple(self.degree)
        name_sets = (make_default_names(len(names) - 1), names)
        signals = {name.casefold(): i for name_set in name_sets for i, name in enumerate(name_set)}
        degrees = [1] * len(names)
        for name, degree in self.degree.items():
            if name.casefold() not in signals:
                raise create_unknown_name_error("signal in terms.degree:", name, names)
            degrees[signals[name.casefold()]] = degree
        return tuple(degrees)

    def build_grammar(self, names: tuple[str, ...]) -> Grammar:
        lagged = self.list_lagged_signals(len(names) - 1)
        noise = tuple(Factor(INNOVATION, lag) for lag in range(1, self.ne + 1))
        functions = [
            factor for text in _as_list(self.functions) for factor in _build_function_factors(text, lagged, names)
        ]
        return Grammar(lagged + noise, tuple(sorted(set(functions))), self.degrees(names), self.interactions)

    def parse_products(self, setting: Names, names: tuple[str, ...]) -> tuple[Product, ...]:
        """Parse the term names in `setting` (`include` or `exclude`) into distinct products."""
        return tuple(dict.fromkeys(parse_term(text, names).factors for text in _as_list(setting)))

    def candidates(self, names: tuple[str, ...], n_other_outputs: int = 0) -> Candidates:
        """Build the candidate set.

        Other outputs follow the first in `names` and use its lags; `nu` and `delay` apply to the true inputs.
        """
        forced, excluded = self.parse_products(self.include, names), self.parse_products(self.exclude, names)
        if any(factor.lag == 0 and factor.signal <= n_other_outputs for product in forced for factor in product):
            raise NarxsweepError("terms.include has another output at time t, but only its earlier samples are known.")
        settings = self.with_other_outputs(n_other_outputs, len(names)) if n_other_outputs else self
        return _build_candidates(settings.build_grammar(names), self.constant, forced, excluded, names)

    def with_other_outputs(self, count: int, n_signals: int) -> TermSettings:
        """Return equivalent settings in which `count` other outputs are listed as inputs."""
        lagged = self.list_lagged_signals(n_signals - count - 1)
        signals = [*[0] * count, *range(1, n_signals - count)]
        lags: list[Lags] = [[factor.lag for factor in lagged if factor.signal == signal] for signal in signals]
        degree = self.degree
        if isinstance(degree, list) and len(degree) == n_signals - count:
            degree = degree[:1] * count + degree
        return replace(self, nu=lags, delay=1, degree=degree)


class Grammar(NamedTuple):
    """The available factors and the rules for multiplying them."""

    plain: tuple[Factor, ...]
    functions: tuple[Factor, ...]
    degrees: tuple[int, ...]
    interactions: bool

    def iterate_products(self) -> Iterator[Product]:
        """Yield every product except the constant. Each extends a smaller one, so none is generated and discarded."""
        for factor in self.functions:
            yield from self._extend_product((factor,), 0 if self.interactions else len(self.plain))
        for index, factor in enumerate(self.plain):
            # A lag of the noise by itself belongs to the noise model's order, not to the candidates.
            yield from islice(self._extend_product((factor,), index), factor.is_noise, None)

    def _extend_product(self, product: Product, first: int) -> Iterator[Product]:
        yield tuple(sorted(product))
        if len(product) < max(self.degrees):
            factor_counts = Counter(factor.signal for factor in product)
            for index in range(first, len(self.plain) if self.interactions else min(first + 1, len(self.plain))):
                factor = self.plain[index]
                if (
                    product[0].is_plain
                    if factor.is_noise
                    else factor_counts[factor.signal] < self.degrees[factor.signal]
                ):
                    yield from self._extend_product((*product, factor), index)


def _expand_lags(lags: int | list[int], first: int) -> Sequence[int]:
    return range(first, first + lags) if isinstance(lags, int) else sorted(set(lags))


def _broadcast_to_inputs(value: int | list, n_inputs: int, setting: str) -> list:
    if isinstance(value, int):
        return [value] * n_inputs
    if len(value) != n_inputs:
        raise NarxsweepError(f"terms.{setting} has {len(value)} entries for {n_inputs} inputs; give one for each.")
    return value


def _as_list(setting: Any) -> list[str]:
    return [setting] if isinstance(setting, str) else setting or []


def _build_function_factors(text: str, lagged: tuple[Factor, ...], names: tuple[str, ...]) -> list[Factor]:
    if function := parse_function(text):
        known = set(lagged)
        differences = [f._replace(difference=True) for f in lagged if f._replace(lag=f.lag + 1) in known]
        return [factor._replace(function=function[0], parameters=function[1]) for factor in (*lagged, *differences)]
    factors = parse_term(text, names).factors
    if len(factors) != 1 or factors[0].is_plain:
        raise NarxsweepError(f"terms.functions has '{text}', which is neither a function nor one factor with one.")
    return list(factors)


def _require_within_limit(count: int, n_factors: int, degree: int, is_exact: bool = True) -> None:
    if count > MAX_CANDIDATES:
        count_text = f"{count:,}" if is_exact else "too many"
        raise NarxsweepError(
            f"{n_factors:,} lagged variables at degree {degree} make {count_text} candidate terms; "
            f"the limit is {MAX_CANDIDATES:,}. Lower the degree, or list only the lags that matter."
        )


@lru_cache(maxsize=64)
def _build_candidates(
    grammar: Grammar, constant: bool, forced: tuple[Product, ...], excluded: tuple[Product, ...], names: tuple[str, ...]
) -> Candidates:
    n_factors, degree = len(grammar.plain) + len(grammar.functions), max(grammar.degrees)
    noise_lags = sum(factor.is_noise for factor in grammar.plain)
    if grammar.interactions and min(grammar.degrees) == degree and not (grammar.functions or noise_lags):
        _require_within_limit(comb(n_factors + degree, degree) - (not constant), n_factors, degree)
    products = [*[()] * constant, *islice(grammar.iterate_products(), MAX_CANDIDATES + 1)]
    _require_within_limit(len(products), n_factors, degree, is_exact=False)
    for product in excluded:
        if product in forced or product not in products:
            reason = "is also in terms.include" if product in forced else "is not a candidate"
            raise NarxsweepError(f"terms.exclude names {Term.from_factors(product, names)}, which {reason}.")
    if noise_term := next(filter(is_noise, forced), None):
        raise NarxsweepError(
            f"terms.include names {Term.from_factors(noise_term, names)}; offer noise terms with terms.ne instead."
        )
    forced_or_excluded = {*forced, *excluded}
    kept = (
        *forced,
        *sorted((product for product in products if product not in forced_or_excluded), key=get_canonical_key),
    )
    if all(map(is_noise, kept)):
        raise NarxsweepError("There are no candidate terms: give at least one lag, or allow the constant.")
    return Candidates(kept, names, len(forced), noise_lags)

"""The default method's candidate terms when lags or the degree are unspecified."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.auto.linear_models import ORDERS
from narxsweep.models.polynomial.equation import Equation
from narxsweep.preprocessing.timing import InputEffect, find_excitation_midpoint
from narxsweep.terms.candidates import Candidates, TermSettings
from narxsweep.terms.term import Factor, Product, get_canonical_key
from narxsweep.utils.method_constants import (
    MAX_CANDIDATES,
    MAX_LINEAR_ORDER,
    MIN_ROWS_PER_PARAMETER,
    N_FOLDS,
    ROWS_PER_LAG,
    SHORT_LAGS,
)


@dataclass(frozen=True, eq=False)
class OpenTerms:
    """The user's term settings, which of ny, nu, degree and delay are unspecified, and the inputs' effects."""

    given: TermSettings
    open_keys: Collection[str]
    signals: Signals
    effects: Sequence[InputEffect]  # of the exogenous inputs, excluding other outputs
    screened_inputs: Collection[int] = ()  # indices in `effects` of the inputs that get no candidates

    def build_candidates(self, n_rows: int) -> Candidates:
        """Return the largest polynomial that `n_rows` allows, plus linear terms at longer lags and echo lags.

        The preference is for cubic terms in at least two lags, and then for quadratic ones.
        """
        max_order = max(min(len(self.signals) // len(self.signals.starts), n_rows) // ROWS_PER_LAG, 1)
        max_order = min(max_order, find_excitation_midpoint(self.signals))  # earlier rows are lost to the lags
        shapes = [(order, degree) for degree in (3, 2) for order in range(SHORT_LAGS, 1, -1) if order <= max_order]
        for order, degree in [*shapes, (1, 2), (2, 1)] if shapes else [(1, 3), (1, 2)]:
            with suppress(NarxsweepError):  # too many candidates to enumerate
                polynomial = self._build_from_settings(self._create_settings(order, degree))
                if len(polynomial) <= min(MAX_CANDIDATES, n_rows):
                    break
        else:
            polynomial = self._build_from_settings(self._create_settings(1, 1))
        forced = polynomial.products[: polynomial.n_forced]
        linear_order = min(MAX_LINEAR_ORDER, max_order, max(n_rows // ROWS_PER_LAG // len(self.signals.names), 1))
        linear = self.list_linear_products(linear_order, at_delay=False)
        inputs = enumerate(self.effects, 1 + self.signals.n_other_outputs)
        echoes = [(Factor(signal, lag),) for signal, effect in inputs for lag in effect.echo_lags if lag < n_rows]
        others = {*polynomial.products, *linear, *echoes} - {*forced, *self._excluded}
        products = (*forced, *sorted(others, key=get_canonical_key))
        return Candidates(products, polynomial.names, polynomial.n_forced, polynomial.noise_lags)

    def list_linear_starts(self, n_rows: int, record_length: int, max_terms: int) -> list[Sequence[Product]]:
        """Return ARX structures of each order from lag 0, and of low orders at the delays, that a fold has rows for."""
        orders = [order for order in ORDERS if order <= max(record_length // ROWS_PER_LAG, 1)]
        shapes = [(order, False) for order in orders] + [(order, True) for order in orders if order < SHORT_LAGS]
        starts = dict.fromkeys(self.list_linear_products(*shape) for shape in shapes)
        max_size = min(max_terms, (1 - 1 / N_FOLDS) * n_rows / MIN_ROWS_PER_PARAMETER)
        return sorted((start for start in starts if any(start) and len(start) <= max_size), key=len)

    def get_spanning_orders(self, equation: Equation) -> dict[str, Any]:
        """Return the values of `open_keys` that span the process terms of `equation`."""
        lags = [
            [lag for term in equation.terms for f in term.factors if f.signal == signal for lag in (f.lag, f.max_lag)]
            for signal in range(len(equation.names))
        ]
        outputs, inputs = lags[: 1 + self.signals.n_other_outputs], lags[1 + self.signals.n_other_outputs :]
        delays = [min(used, default=1) for used in inputs]
        if "delay" not in self.open_keys:
            delays = self.given.delay if isinstance(self.given.delay, list) else [self.given.delay] * len(inputs)
        counts = [max(max(used, default=0) - delay + 1, 1) for used, delay in zip(inputs, delays, strict=True)]
        orders = {
            "ny": max(max(used, default=1) for used in outputs),
            "nu": counts[0] if len(counts) == 1 else counts,
            "degree": max(1, *(len(term.factors) for term in equation.terms)),
            "delay": delays[0] if len(delays) == 1 else delays,
        }
        return {key: value for key, value in orders.items() if key in self.open_keys}

    @property
    def _excluded(self) -> tuple[Product, ...]:
        return self.given.parse_products(self.given.exclude, self.signals.names)

    def _build_from_settings(self, settings: TermSettings) -> Candidates:
        return replace(settings, exclude=None).candidates(self.signals.names, self.signals.n_other_outputs)

    def _create_settings(self, order: int, degree: int, at_delay: bool = True) -> TermSettings:
        """Return settings with `order` output lags and `order + 1` input lags, from 0 or from one before the delay."""
        min_delay = int(self.signals.closed_loop)  # under feedback, u(t) explains y(t) through the controller
        delays = [max((effect.delay - 1) * (at_delay and effect.is_significant), min_delay) for effect in self.effects]
        counts: Any = [(order + 1) * (index not in self.screened_inputs) for index in range(len(delays))]
        counts = counts if len(delays) != 1 else order + 1
        values: dict[str, Any] = {"ny": order, "nu": counts, "degree": degree, "delay": delays}
        return replace(self.given, **{key: value for key, value in values.items() if key in self.open_keys})

    def list_linear_products(self, order: int, at_delay: bool) -> tuple[Product, ...]:
        linear = replace(self._create_settings(order, 1, at_delay), degree=1, functions=None, ne=0)
        return tuple(product for product in self._build_from_settings(linear).products if product not in self._excluded)


def limit_candidate_count(terms: TermSettings, open_keys: Collection[str], signals: Signals) -> TermSettings:
    """Shorten the longest unspecified lags until a nonlinear model has at most `MAX_CANDIDATES` candidates."""
    while terms.degree != 1:
        with suppress(NarxsweepError):
            if len(replace(terms, exclude=None).candidates(signals.names, signals.n_other_outputs)) <= MAX_CANDIDATES:
                break
        counts: dict[str, Any] = {key: getattr(terms, key) for key in ("ny", "nu") if key in open_keys}
        max_count = max((max(n) if isinstance(n, list) else n for n in counts.values()), default=1)
        if max_count <= 1:
            break
        for key, n in counts.items():
            counts[key] = [min(each, max_count - 1) for each in n] if isinstance(n, list) else min(n, max_count - 1)
        terms = replace(terms, **counts)
    return terms

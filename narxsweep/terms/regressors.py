"""The regressor matrix. It is stored by column: `columns[j]` is term j on every row, and the output is last."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.terms.functions import CODES, MAX_PARAMETERS, evaluate_derivative, evaluate_function
from narxsweep.terms.term import DISTURBANCE, OUTPUT, Product
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.jit import kernel

CACHE_CELLS = 80_000
_NO_NOISE = np.empty((0, 0))


class TermArrays(NamedTuple):
    """Terms as arrays, for compiled code. All but the last two have an entry for each distinct factor."""

    signals: Ints
    lags: Ints
    spans: Ints  # extra lag of a difference's subtracted sample, or 0
    codes: Ints  # of the functions
    parameters: Floats
    factors: Ints  # term i multiplies the distinct factors `factors[bounds[i]:bounds[i + 1]]`
    bounds: Ints

    @classmethod
    @lru_cache(maxsize=256)  # every fold of a comparison requests the same products
    def from_products(cls, products: tuple[Product, ...], stride: int = 1) -> TermArrays:
        """Build the arrays for `products`. One lag of a term is `stride` samples of the data."""
        distinct = sorted({factor for product in products for factor in product})
        index = {factor: i for i, factor in enumerate(distinct)}
        fields = [(f.signal, f.lag * stride, f.difference * stride, CODES[f.function]) for f in distinct]
        parameters = [(*factor.parameters, *[0.0] * MAX_PARAMETERS)[:MAX_PARAMETERS] for factor in distinct]
        signals, lags, spans, codes = np.array(fields, dtype=np.int64).reshape(-1, 4).T.copy()
        return cls(
            signals,
            lags,
            spans,
            codes,
            np.array(parameters, dtype=np.float64).reshape(-1, MAX_PARAMETERS),
            np.array([index[factor] for product in products for factor in product], dtype=np.int64),
            np.cumsum([0, *map(len, products)], dtype=np.int64),
        )

    @property
    def max_lag(self) -> int:
        return int((self.lags + self.spans).max(initial=0))

    def list_samples_read(self) -> set[tuple[int, int]]:
        """Return the signal and lag of each measured sample that a row reads."""
        reads = zip(self.signals.tolist(), self.lags.tolist(), self.spans.tolist(), strict=True)
        return {(signal, lag + offset) for signal, lag, span in reads for offset in (0, span) if signal < DISTURBANCE}


def find_usable_rows(signals: Signals, terms: TermArrays, need_output: bool = True) -> tuple[Ints, int]:
    """Return the rows whose lags stay inside their record and touch no gap, and the number dropped for gaps."""
    rows = np.flatnonzero(signals.positions() >= terms.max_lag)
    missing = np.isnan(signals.values)
    if not missing.any():
        return rows, 0
    has_gap = missing[OUTPUT, rows] & need_output
    for signal, lag in terms.list_samples_read():
        has_gap |= missing[signal, rows - lag]
    return rows[~has_gap], int(has_gap.sum())


def filter_usable_rows(signals: Signals, terms: TermArrays, rows: Ints) -> Ints:
    is_usable = np.zeros(len(signals), dtype=bool)
    is_usable[find_usable_rows(signals, terms)[0]] = True
    return rows[is_usable[rows]]


def compute_used_range(values: Floats, terms: TermArrays, rows: Ints) -> tuple[Floats, Floats]:
    """Return the minimum and maximum of each signal over the samples that `rows` use."""
    low, high = np.full(len(values), np.inf), np.full(len(values), -np.inf)
    _widen_range(values, np.array([(OUTPUT, 0), *terms.list_samples_read()]), rows, low, high)
    return low, high


def compute_factor_columns(values: Floats, terms: TermArrays, rows: Ints, noise: Floats = _NO_NOISE) -> Floats:
    """Evaluate each distinct factor on `rows`. Factors in v and e read the two rows of `noise`, or are zero."""
    columns = np.empty((len(terms.lags), len(rows)))
    _evaluate_factors(values, noise, terms, rows, False, columns)
    return columns


def compute_factor_slopes(values: Floats, terms: TermArrays, rows: Ints) -> Floats:
    """Return the derivative of each distinct factor's function on `rows`."""
    slopes = np.empty((len(terms.lags), len(rows)))
    _evaluate_factors(values, _NO_NOISE, terms, rows, True, slopes)
    return slopes


def compute_term_columns(factor_values: Floats, terms: TermArrays) -> Floats:
    """Return each term's values, followed by an uninitialised column for the output."""
    columns = np.empty((len(terms.bounds), factor_values.shape[1]))
    _multiply_factors(factor_values, terms.factors, terms.bounds, columns)
    return columns


def build_regressor_columns(values: Floats, terms: TermArrays, rows: Ints) -> Floats:
    columns = compute_term_columns(compute_factor_columns(values, terms, rows), terms)
    columns[-1] = values[OUTPUT, rows]
    return columns


def iterate_regressor_blocks(values: Floats, terms: TermArrays, rows: Ints) -> Iterator[Floats]:
    """Yield the matrix in blocks of a few thousand rows, so that memory does not grow with the record."""
    step = max(
        choose_block_rows(len(terms.bounds)), 2 * len(terms.bounds)
    )  # each block is factored again with R above it
    for start in range(0, len(rows), step):
        yield build_regressor_columns(values, terms, rows[start : start + step])


def choose_block_rows(n_columns: int) -> int:
    """Return the rows per block. LAPACK factors a narrow block by column, which is fast only within the cache."""
    rows = min(CACHE_CELLS // n_columns, 4000) if n_columns < 128 else 4000 if n_columns < 1000 else 8000
    return rows // 16 * 16 + 8  # a power of two would put every column in the same cache set


@kernel
def _evaluate_factors(
    values: Floats, noise: Floats, terms: TermArrays, rows: Ints, as_slopes: bool, columns: Floats
) -> None:
    for factor in range(len(columns)):
        column, source, lag = columns[factor], terms.signals[factor], terms.lags[factor]
        if source < DISTURBANCE:
            signal, span = values[source], terms.spans[factor]
            for i in range(len(rows)):
                column[i] = signal[rows[i] - lag]
            for i in range(len(rows) if span else 0):
                column[i] -= signal[rows[i] - lag - span]
        else:
            for i in range(len(rows)):
                column[i] = noise[source - DISTURBANCE, rows[i] - lag] if len(noise) and rows[i] >= lag else 0.0
        code, a, b = terms.codes[factor], terms.parameters[factor, 0], terms.parameters[factor, 1]
        for i in range(len(rows) if code or as_slopes else 0):
            column[i] = (
                evaluate_derivative(code, column[i], a, b) if as_slopes else evaluate_function(code, column[i], a, b)
            )


@kernel
def _multiply_factors(factor_values: Floats, factors: Ints, bounds: Ints, columns: Floats) -> None:
    for term in range(len(bounds) - 1):
        column = columns[term]
        for i in range(len(column)):
            column[i] = 1.0
        for index in range(bounds[term], bounds[term + 1]):
            source = factor_values[factors[index]]
            for i in range(len(column)):
                column[i] *= source[i]


@kernel
def _widen_range(values: Floats, reads: Ints, rows: Ints, low: Floats, high: Floats) -> None:
    for read in range(len(reads)):
        signal, lag = reads[read, 0], reads[read, 1]
        minimum, maximum = low[signal], high[signal]
        for row in rows:
            minimum, maximum = min(minimum, values[signal, row - lag]), max(maximum, values[signal, row - lag])
        low[signal], high[signal] = minimum, maximum

"""The sensitivity filter: the derivative of each prediction by each coefficient, for any number of outputs.

With p(t) the terms' values, f the sum of an equation's process terms and h that of its noise terms,

    s(t) = p(t) + Σ ∂f/∂y(t-i) s(t-i)                             for a process term, and 0 for a noise term;
    ψ(t) = s(t) + p(t) - Σ ∂h/∂v(t-i) s(t-i) - Σ ∂h/∂e(t-i) ψ(t-i)  with p(t) here only for a noise term.

The first sum runs over the outputs that are simulated. Rows are ordered by time and then by output, so each step of
the filter is one vector operation over all coefficients.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64  # unsigned indices skip Numba's wraparound check

from narxsweep.terms.regressors import TermArrays
from narxsweep.terms.term import DISTURBANCE
from narxsweep.utils.arrays import Bools, Floats, Ints
from narxsweep.utils.jit import inlined, kernel
from narxsweep.utils.vectors import subtract_multiple

FACTOR, SIGNAL, DELAY = range(3)  # the columns of `FeedbackTaps.table`


class FeedbackTaps(NamedTuple):
    """One tap per earlier sample that a fed-back factor reads."""

    table: Ints  # the delay is in rows of the filter
    gains: Floats  # the tap's sign, times any conversion between two equations' scalings
    bounds: Ints  # equation i has the taps `bounds[i]` to `bounds[i + 1]`


class FilterState(NamedTuple):
    """Each history is a ring buffer, whose length is a power of two that exceeds every tap's delay."""

    column_bounds: Ints  # each equation's first column, first noise column and stop column
    has_noise: bool
    process: Floats  # s
    disturbance: Floats  # s where the output is measured; elsewhere v is a forecast, and this is its sensitivity
    total: Floats  # ψ


class FilterBlock(NamedTuple):
    """The samples `start` to `stop` of a run. The arrays cover the whole run, with one row per output."""

    start: int
    stop: int
    predicted: Bools
    noise_mask: Bools
    residuals: Floats  # NaN where the output is missing
    sample_weights: Floats
    output_weights: Floats


@kernel
def add_partials(
    factor_values: Floats, terms: TermArrays, coefficients: Floats, is_fed_back: Bools, partials: Floats
) -> None:
    """Add the derivative of the sum of terms by each fed-back factor, at every sample, to `partials`."""
    product = np.empty(partials.shape[1])
    for term in range(len(coefficients)):
        for index in range(terms.bounds[term], terms.bounds[term + 1]):
            if not is_fed_back[terms.factors[index]]:
                continue
            for t in range(len(product)):
                product[t] = coefficients[term]
            for other in range(terms.bounds[term], terms.bounds[term + 1]):
                values = factor_values[terms.factors[other]]
                for t in range(len(product) if other != index else 0):
                    product[t] *= values[t]
            subtract_multiple(partials[terms.factors[index]], -1.0, product)


@inlined
def _replace_nan(value: float) -> float:
    return 0.0 if np.isnan(value) else value


@inlined
def _add_multiple(target: Floats, target_row: u64, gain: float, source: Floats, source_row: u64) -> None:
    for j in range(u64(target.shape[1])):
        target[target_row, j] += gain * source[source_row, j]


@inlined
def _apply_taps(
    state: FilterState, taps: FeedbackTaps, partials: Floats, equation: int, t: int, row: int, for_noise: bool
) -> None:
    ring_mask = len(state.process) - 1
    for tap in range(taps.bounds[equation], taps.bounds[equation + 1]):
        signal, current, earlier = taps.table[tap, SIGNAL], u64(row & ring_mask), row - taps.table[tap, DELAY]
        gain = _replace_nan(partials[u64(taps.table[tap, FACTOR]), t]) * taps.gains[tap]
        if signal < DISTURBANCE and not for_noise:
            _add_multiple(state.process, current, gain, state.process, u64(earlier & ring_mask))
        elif signal >= DISTURBANCE and for_noise:
            source = state.disturbance if signal == DISTURBANCE else state.total
            _add_multiple(state.total, current, -gain, source, u64(earlier & ring_mask))


@kernel
def run_filter(
    state: FilterState, taps: FeedbackTaps, columns: Floats, partials: Floats, block: FilterBlock, rows: Floats
) -> None:
    """Fill `rows` with ψ and then the residual, both weighted. `columns` holds the terms' values."""
    process, disturbance, total = state.process, state.disturbance, state.total
    width, n_outputs = u64(len(columns)), len(state.column_bounds)
    for time in range(block.start, block.stop):
        t = time - block.start
        for i in range(n_outputs):
            first, first_noise = u64(state.column_bounds[i, 0]), u64(state.column_bounds[i, 1])
            row, is_predicted = time * n_outputs + i, block.predicted[i, time]
            current = u64(row & len(process) - 1)
            for j in range(width if n_outputs > 1 else u64(0)):
                process[current, j] = 0.0
            for j in range(first, first_noise):
                process[current, j] = _replace_nan(columns[j, t]) if is_predicted else 0.0
            if is_predicted:
                _apply_taps(state, taps, partials, i, t, row, False)
            is_measured = is_predicted and not np.isnan(block.residuals[i, time])
            if state.has_noise:
                for j in range(width):
                    total[current, j] = 0.0
                if is_predicted and block.noise_mask[i, time]:
                    for j in range(first_noise, u64(state.column_bounds[i, 2])):
                        total[current, j] = _replace_nan(columns[j, t])
                    _apply_taps(state, taps, partials, i, t, row, True)
                for j in range(width):
                    disturbance[current, j] = process[current, j] if is_measured else -total[current, j]
                    total[current, j] = total[current, j] + process[current, j] if is_measured else 0.0
            result, target = total if state.has_noise else process, u64(t * n_outputs + i)
            weight = block.sample_weights[time] * block.output_weights[i] * is_measured
            for j in range(width):
                rows[target, j] = weight * result[current, j]
            rows[target, width] = weight * _replace_nan(block.residuals[i, time])

"""A design: the data, candidate terms and preprocessing of a problem, without its criterion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from narxsweep.data.signals import Dataset, Signals
from narxsweep.diagnostics.correlation import CorrelationTest, run_correlation_tests
from narxsweep.diagnostics.validation import compute_residuals
from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.equation import DIVERGENCE_FACTOR, Equation
from narxsweep.models.polynomial.noise import NoiseKind, NoiseModel
from narxsweep.models.polynomial.system import EquationSystem
from narxsweep.models.protocols import Prediction
from narxsweep.optimization.least_squares import (
    Solution,
    UnitColumns,
    compute_cholesky_factor,
    compute_triangular_factor,
    solve_least_squares,
    sum_cross_products,
)
from narxsweep.optimization.prediction_error import PredictionError
from narxsweep.optimization.segments import Segments
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.kernels.costs.normal_equations import NormalEquations
from narxsweep.terms.candidates import Candidates, TermSettings
from narxsweep.terms.regressors import (
    build_regressor_columns,
    compute_factor_columns,
    compute_used_range,
    filter_usable_rows,
    find_usable_rows,
    iterate_regressor_blocks,
)
from narxsweep.terms.term import Product, Term, get_canonical_key, is_noise
from narxsweep.utils.arrays import Bools, Floats, Ints

MIN_ROWS = 6
MAX_MATRIX_CELLS = 200_000_000
MAX_DECADES = 140  # of a term's magnitude, so that its square is still a float


@dataclass(frozen=True, eq=False)
class Design:
    """A regression of the output on the candidates, over the training rows.

    Attributes
    ----------
    train
        The training rows, as indices of the samples that they predict.
    test
        The test rows, in the same form.
    dropped
        The number of rows lost to gaps.
    excluded
        A fold's validation samples, which no predictor may run through.
    skips_transients
        Whether prediction errors during the initial transient have zero weight.
    init_window
        The minimum number of samples at the start of each record that are neither trained nor tested on.
    """

    dataset: Dataset
    candidates: Candidates
    train: Ints
    test: Ints
    scaler: Scaler | None
    output_limit: float
    dropped: int
    excluded: Bools | None = field(default=None, kw_only=True)
    skips_transients: bool = field(default=False, kw_only=True)
    init_window: int = field(default=0, kw_only=True)

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, terms: TermSettings, preprocessing: Preprocessing, init_window: int = 0
    ) -> Design:
        signals = dataset.signals
        signals.require_variation()
        candidates = terms.candidates(signals.names, signals.n_other_outputs)
        rows, dropped = find_usable_rows(signals, candidates.arrays)
        rows = _skip_window(signals, rows, init_window)
        train, test = preprocessing.split_rows(rows, dataset.usually_halved)
        train = train[train < dataset.training_length] if dataset.training_length else train
        if len(train) < MIN_ROWS:
            gaps = f", after gaps took {dropped:,}" if dropped else ""
            raise NarxsweepError(
                f"The record is too short for its lags: {len(signals):,} samples and a largest lag of "
                f"{max(candidates.arrays.max_lag, init_window)} leave {len(train)} training rows{gaps}; "
                f"{MIN_ROWS} are needed."
            )
        low, high = compute_used_range(signals.values, candidates.arrays, train)
        degree = int(np.diff(candidates.arrays.bounds).max())
        _validate_ranges(signals.names, low, high, 1 if preprocessing.scale else degree)
        scaler, largest = None, max(abs(low[0]), abs(high[0]))
        if preprocessing.scale:
            unused = low > high
            low[unused], high[unused] = -1.0, 1.0
            scaler, largest = Scaler((high + low) / 2, (high - low) / 2), 1.0
        design = cls(
            dataset,
            candidates,
            train,
            test,
            scaler,
            float(DIVERGENCE_FACTOR * largest),
            dropped,
            init_window=init_window,
        )
        design._require_finite_functions()
        design._require_forced_terms_fit()
        return design

    @property
    def signals(self) -> Signals:
        return self.dataset.signals

    @property
    def max_terms(self) -> int:
        """The maximum model size. With nearly as many candidates as rows, a search could interpolate."""
        return len(self.candidates) if len(self.candidates) <= 0.8 * len(self.train) else len(self.train) // 2

    @property
    def output_scale(self) -> float:
        return float(self.scaler.scale[0]) if self.scaler else 1.0

    @property
    def is_exact(self) -> bool:
        """Whether a subset's SSE on this design equals the fitted model's, so that certificates apply to the model."""
        return True

    @property
    def is_contiguous(self) -> bool:
        """Whether every usable row up to the last training row is trained on exactly once."""
        return bool((np.diff(self.train) > 0).all() and (self.test > self.train[-1]).all())

    @cached_property
    def values(self) -> Floats:
        return self.scaler.apply(self.signals.values) if self.scaler else self.signals.values

    @cached_property
    def segments(self) -> Segments:
        segments = Segments.from_rows(self.signals, self.train, self.candidates.arrays.max_lag, self.excluded)
        return segments.skip_transients() if self.skips_transients else segments

    @cached_property
    def triangle(self) -> UnitColumns:
        """R of the training matrix. Any subset has the same SSE on it, whatever the record's length."""
        return UnitColumns.from_columns(
            compute_triangular_factor(iterate_regressor_blocks(self.values, self.candidates.arrays, self.train))
        )

    @cached_property
    def normal_equations(self) -> NormalEquations | None:
        """A faster solver for the SSEs of many subsets; None if the candidates are too ill-conditioned."""
        return NormalEquations.from_triangle(self.triangle.columns)

    def build_matrix(self) -> UnitColumns:
        """Build the training matrix."""
        return UnitColumns.from_columns(build_regressor_columns(self.values, self.candidates.arrays, self.train))

    @cached_property
    def read_only_matrix(self) -> Floats:
        """The training matrix in its own units, with one column per candidate and then the output."""
        if (n_cells := len(self.train) * len(self.candidates)) > MAX_MATRIX_CELLS:
            raise NarxsweepError(f"The regressor matrix has {n_cells:,} cells, and the limit is {MAX_MATRIX_CELLS:,}.")
        matrix = self.build_matrix()
        values = matrix.columns * matrix.lengths[:, None]
        values.flags.writeable = False
        return values.T

    def solve(self, columns: Sequence[int]) -> Solution:
        """Solve least squares on the candidates `columns`, in scaled units."""
        return solve_least_squares(
            iterate_regressor_blocks(self.values, self.candidates.build_arrays(columns), self.train), len(self.train)
        )

    def create_equation(self, coefficients: dict[Product, float], kind: NoiseKind = "white") -> Equation:
        """Return an equation on these signals, with its terms in canonical order."""
        products, candidates = sorted(coefficients, key=get_canonical_key), self.candidates
        terms = [
            candidates.term(candidates.columns[p])
            if p in candidates.columns
            else Term.from_factors(p, candidates.names)
            for p in products
        ]
        values, n_process = np.array([coefficients[p] for p in products]), len(products) - sum(map(is_noise, products))
        noise_errors = np.full(len(products) - n_process, np.nan)
        return Equation(
            tuple(terms[:n_process]),
            values[:n_process],
            candidates.names,
            self.scaler,
            self.output_limit,
            noise_model=NoiseModel(kind, tuple(terms[n_process:]), values[n_process:], noise_errors),
            sample_time=self.signals.sample_time,
            decimation=self.signals.decimation,
        )

    def fit_equation(self, columns: Sequence[int], solution: Solution | None = None) -> Equation:
        """Return the least-squares equation on the candidates `columns`, reusing `solution` if it is given."""
        products = (self.candidates.products[column] for column in columns)
        return self.create_equation(dict(zip(products, (solution or self.solve(columns)).coefficients, strict=True)))

    def compute_leverages(self, equation: Equation) -> Floats:
        """Return the least-squares leverage of each sample up to the last training row."""
        columns = [self.candidates.columns[product] for product in equation.products]
        root, blocks = (
            self.solve(columns).root,
            iterate_regressor_blocks(self.values, self.candidates.build_arrays(columns), self.train),
        )
        leverages = np.zeros(self.segments.stop)
        leverages[self.train] = np.concatenate([((root.T @ block[:-1]) ** 2).sum(axis=0) for block in blocks])
        return np.minimum(leverages, 1 - 1e-6)

    def run_correlation_tests(
        self, equation: Equation, one_step: Prediction | None = None
    ) -> tuple[CorrelationTest, ...]:
        """Test the residuals on the training rows and interleaved test rows, without which odd lags are missing."""
        signals = self.segments.signals
        prediction = one_step or EquationSystem((equation,)).run_ahead(
            signals, start=self.segments.start
        ).select_output(0)
        residuals = compute_residuals(signals.y, prediction, self._correlation_rows)
        return run_correlation_tests(signals, residuals, equation.order)

    @cached_property
    def _correlation_rows(self) -> Ints:
        rows = np.append(self.train, self.test[self.test < self.train[-1]])
        return np.setdiff1d(rows, self.train[self.segments.weights[self.train] == 0])  # excludes initial transients

    def get_test_data(self) -> tuple[Signals, Ints] | None:
        """Return the test signals and rows: those of a separate record if there is one, or else the split's."""
        if self.dataset.test is not None:
            rows = find_usable_rows(self.dataset.test, self.candidates.arrays)[0]
            return self.dataset.test, _skip_window(self.dataset.test, rows, self.init_window)
        return (self.dataset.unperturbed or self.signals, self.test) if len(self.test) else None

    def with_signals(self, signals: Signals, candidates: Candidates | None = None) -> Design:
        """Return a design with other values at the same samples, or other `candidates`, on the usable rows."""
        candidates = candidates or self.candidates
        train, dataset = (
            filter_usable_rows(signals, candidates.arrays, self.train),
            replace(self.dataset, signals=signals),
        )
        return Design(
            dataset,
            candidates,
            train,
            self.test,
            self.scaler,
            self.output_limit,
            self.dropped,
            init_window=self.init_window,
        )

    def linearise(self, equation: Equation, use_cholesky: bool = False) -> LinearisedDesign:
        values = {design_field.name: getattr(self, design_field.name) for design_field in fields(Design)}
        return LinearisedDesign(**values, operating_equation=equation, use_cholesky=use_cholesky)

    def _require_finite_functions(self) -> None:
        arrays = self.candidates.arrays
        if arrays.codes.any():
            largest = np.abs(compute_factor_columns(self.values, arrays, self.train)).max(axis=1)
            decades = np.add.reduceat(
                np.append(np.log10(np.maximum(largest, 1))[arrays.factors], 0), arrays.bounds[:-1]
            )
            if (decades > MAX_DECADES).any():
                term = self.candidates.term(int(np.argmax(decades * (np.diff(arrays.bounds) > 0))))
                raise NarxsweepError(
                    f"The term {term} is too large for floating point on this data; scale the signals."
                )

    def _require_forced_terms_fit(self) -> None:
        n_forced = self.candidates.n_forced
        if n_forced > self.max_terms:
            raise NarxsweepError(
                f"terms.include has {n_forced} terms, but {len(self.train)} rows allow {self.max_terms}."
            )
        if n_forced and (redundant := np.isnan(self.solve(range(n_forced)).standard_errors)).any():
            term = self.candidates.term(int(redundant.argmax()))
            raise NarxsweepError(f"terms.include has {term}, which on this data adds nothing to the terms before it.")


@dataclass(frozen=True, eq=False)
class LinearisedDesign(Design):
    """The prediction error under a noise model, to first order in the coefficients about one equation.

    Every candidate is a column again, so every search works on it. The noise model's linear terms are in every model:
    they are projected out, and do not count among the candidates.
    """

    operating_equation: Equation
    use_cholesky: bool  # several times faster than QR, and accurate enough to propose terms

    @property
    def is_exact(self) -> bool:
        return False

    @cached_property
    def triangle(self) -> UnitColumns:
        size, n_noise_terms = len(self.candidates), len(self._noise_coefficients)
        order = [*range(size, size + n_noise_terms), *range(size), -1]
        if self.use_cholesky:
            factor = compute_cholesky_factor(sum_cross_products(self._iterate_blocks())[np.ix_(order, order)])
        else:
            factor = compute_triangular_factor(rows.T[order] for rows in self._iterate_blocks())
        return UnitColumns.from_columns(factor[n_noise_terms:, n_noise_terms:].copy())

    @property
    def is_finite(self) -> bool:
        """Whether the predictor and its sensitivities stayed bounded."""
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.triangle.columns).all())

    def build_matrix(self) -> UnitColumns:
        return self.triangle

    def solve(self, columns: Sequence[int]) -> Solution:
        chosen = [*columns, -1]
        return solve_least_squares(
            [self.triangle.columns[chosen] * self.triangle.lengths[chosen, None]], len(self.train)
        )

    def fit_equation(self, columns: Sequence[int], solution: Solution | None = None) -> Equation:
        """Return the Gauss-Newton step from `operating_equation` to the candidates `columns`, with its noise model."""
        products = [self.candidates.products[column] for column in columns]
        values = dict(zip(products, (solution or self.solve(columns)).coefficients, strict=True))
        return self.create_equation(values | self._noise_coefficients, self.operating_equation.noise_model.kind)

    @cached_property
    def _noise_coefficients(self) -> dict[Product, float]:
        return {
            p: value
            for p, value in self.operating_equation.get_coefficients_by_product().items()
            if p not in self.candidates.columns
        }

    def _iterate_blocks(self) -> Iterator[Floats]:
        """Yield blocks of rows whose columns are the candidates, the linear noise terms and the regression target."""
        error, size = PredictionError([self.operating_equation], self.segments), len(self.candidates)
        current_coefficients = self.operating_equation.get_coefficients_by_product()
        coefficients = np.array([current_coefficients.get(product, 0.0) for product in self.candidates.products])
        for rows in error.iterate_jacobian(
            error.run(self.operating_equation.parameters), (*self.candidates.products, *self._noise_coefficients)
        ):
            rows[:, -1] += rows[:, :size] @ coefficients
            yield rows


def _skip_window(signals: Signals, rows: Ints, init_window: int) -> Ints:
    return rows[signals.positions()[rows] >= init_window] if init_window else rows


def _validate_ranges(names: tuple[str, ...], low: Floats, high: Floats, degree: int) -> None:
    for name, minimum, maximum in zip(names, low.tolist(), high.tolist(), strict=True):
        if minimum == maximum:
            raise NarxsweepError(f"Signal '{name}' is constant (always {minimum:g}) throughout the training rows.")
        largest = max(abs(minimum), abs(maximum))
        if minimum < maximum and abs(np.log10(largest)) * degree > MAX_DECADES:
            raise NarxsweepError(f"Signal '{name}' reaches {largest:g}, too extreme at this degree; change its units.")

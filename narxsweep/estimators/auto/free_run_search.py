"""Forward selection and backward elimination by free-run error, for plants outside the candidate model set.

A linear model is stabilised and fitted by free-run error. Each step adds the terms that most reduce its linearised
error. They start with zero coefficients, so the model stays stable where least squares on the same terms often is not.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from narxsweep.estimators.auto.linear_models import fit_least_squares, stabilise_poles
from narxsweep.models.polynomial.equation import Equation
from narxsweep.optimization.least_squares import UnitColumns, compute_cholesky_factor, sum_cross_products
from narxsweep.optimization.prediction_error import Estimate, PredictionError, estimate_equation
from narxsweep.optimization.segments import Segments
from narxsweep.search.design import Design
from narxsweep.search.kernels.moves import add_next_column
from narxsweep.search.kernels.updated_qr import create_empty_qr
from narxsweep.terms.term import Product
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import GROWTH_FRACTION, MIN_ROWS_PER_PARAMETER, PRUNING_FRACTION

TOLERANCE = 1e-3  # Gauss-Newton stops when a step lowers the squared error by less than this fraction


class ModelFamily(NamedTuple):
    """The models that may be tried on a design.

    Attributes
    ----------
    starts
        Linear structures, simplest first. Each holds the design's forced terms.
    additions
        The products that may be added.
    max_terms
        The maximum number of terms.
    """

    starts: Sequence[Sequence[Product]]
    additions: Sequence[Product]
    max_terms: int


class GrowthPath:
    """The sequence of equations grown from one start on a design's training rows, fitted lazily.

    Step 0 is least squares, step 1 is its output-error fit, and each later step adds and then prunes terms.
    """

    def __init__(self, design: Design, family: ModelFamily, start: int) -> None:
        self.design, self.family, self.start = design, family, family.starts[start]
        max_lag = max(design.candidates.arrays.max_lag, get_max_lag(self.start))
        self.segments = Segments.from_rows(design.signals, design.train, max_lag, design.excluded).add_restarts(max_lag)
        self._equations_by_step: list[Equation] = []
        self._remaining = self._generate_equations()

    def has_step(self, step: int) -> bool:
        while len(self._equations_by_step) <= step and (equation := next(self._remaining, None)):
            self._equations_by_step.append(equation)
        return step < len(self._equations_by_step)

    def get_equation(self, step: int) -> Equation | None:
        """Return the equation at `step`, or the last one if the path is shorter."""
        self.has_step(step)
        return next(reversed(self._equations_by_step[: step + 1]), None)

    def _generate_equations(self) -> Iterator[Equation]:
        if not (equation := fit_least_squares(self.design, self.start, self.design.train)):
            return
        yield equation
        fit: Estimate | None = self._fit_output_error(stabilise_poles(equation).get_coefficients_by_product())
        while fit and np.isfinite(fit.sse):
            yield fit.equation
            larger = self._add_terms(fit.equation)
            fit = self._prune_terms(larger, fit) if larger and larger.sse < fit.sse else None

    def _fit_output_error(self, coefficients: dict[Product, float]) -> Estimate:
        return estimate_equation(self.design.create_equation(coefficients, "output"), self.segments, TOLERANCE)

    def _compute_factor(self, equation: Equation, products: Sequence[Product] | None = None) -> Floats:
        """Return the triangular factor of the linearised free-run error."""
        error = PredictionError([equation], self.segments)
        return compute_cholesky_factor(
            sum_cross_products(error.iterate_jacobian(error.run(equation.parameters), products))
        )

    def _add_terms(self, equation: Equation) -> Estimate | None:
        coefficients = equation.get_coefficients_by_product()
        products = [*coefficients, *(product for product in self.family.additions if product not in coefficients)]
        limits = self.family.max_terms, self.segments.n_rows // MIN_ROWS_PER_PARAMETER, len(products)
        size = min(len(coefficients) + 1 + round(GROWTH_FRACTION * len(coefficients)), *limits)
        if size <= len(coefficients) or not np.isfinite(factor := self._compute_factor(equation, products)).all():
            return None
        qr = create_empty_qr(UnitColumns.from_columns(factor).columns, size)
        chosen = [add_next_column(qr, column if column < len(coefficients) else -1)[0] for column in range(size)]
        return self._fit_output_error({products[column]: coefficients.get(products[column], 0.0) for column in chosen})

    def _prune_terms(self, fit: Estimate, previous: Estimate) -> Estimate:
        """Apply backward elimination to the linearised error. Return `fit` if the actual loss far exceeds the bound."""
        products, candidates = fit.equation.products, self.design.candidates
        threshold = (
            PRUNING_FRACTION * np.log(previous.sse / fit.sse) / (len(products) - len(previous.equation.products))
        )
        if not np.isfinite(factor := self._compute_factor(fit.equation)).all():
            return fit
        root = np.linalg.inv(factor[:-1, :-1])
        inverse, coefficients, sse = root.T @ root, fit.equation.parameters, factor[-1] @ factor[-1]
        free = [j for j, product in enumerate(products) if product not in candidates.products[: candidates.n_forced]]
        dropped: list[int] = []
        while free and len(products) - len(dropped) > 2:
            sse_increases = coefficients[free] ** 2 / inverse.diagonal()[free]
            if not 0 <= sse_increases.min() <= threshold * sse:
                break
            dropped.append(weakest := free.pop(int(sse_increases.argmin())))
            shift = inverse[weakest] / inverse[weakest, weakest]
            coefficients, inverse = (
                coefficients - coefficients[weakest] * shift,
                inverse - np.outer(shift, inverse[weakest]),
            )
        if not dropped:
            return fit
        smaller = self._fit_output_error(
            {products[j]: coefficients[j] for j in range(len(products)) if j not in dropped}
        )
        return smaller if np.log(smaller.sse / fit.sse) < 3 * threshold * len(dropped) else fit


def get_max_lag(products: Sequence[Product]) -> int:
    return max((factor.max_lag for product in products for factor in product), default=0)


def compute_free_run_sse(equation: Equation | None, segments: Segments) -> float:
    """Return the SSE in the original units; infinite if the run diverges or `equation` is None."""
    if equation is None:
        return np.inf
    run = PredictionError([equation], segments, is_free_run=True).run(equation.coefficients)
    return run.sse[0] * equation.output_scale**2

"""A problem: a design and the objective that ranks its subsets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.search.criteria import Criterion
from narxsweep.search.design import Design
from narxsweep.search.kernels.scorer import Costs, Scorer, create_costs, create_scorer
from narxsweep.search.kernels.subset_cost import compute_subset_cost
from narxsweep.search.objectives import Objective
from narxsweep.utils.arrays import Floats

LOG_WEIGHT_RANGE = 230.0  # weights lie between 1e-100 and 1e100


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    criterion: Objective
    criterion_name: str
    noise_model: NoiseChoice | None = None  # as requested by the user

    def __post_init__(self) -> None:
        self.criterion.validate_design(self.design)
        if self.design.candidates.noise_lags and self.noise_model in ("white", "output"):
            raise NarxsweepError(
                f"terms.ne adds products with the noise e, which noise_model={self.noise_model} does not have."
            )
        if not isinstance(self.criterion, Criterion) and (
            self.noise_model not in (None, "white") or self.design.candidates.noise_lags or not self.design.is_exact
        ):
            raise NarxsweepError(
                f"criterion={self.criterion_name} scores least-squares models, so it takes no noise model."
            )

    @property
    def n_rows(self) -> int:
        return len(self.design.train)

    @property
    def n_candidates(self) -> int:
        return len(self.design.candidates)

    @property
    def n_unscreened_candidates(self) -> int:
        """The number of candidates before any screening, which is what the criterion's penalty uses."""
        return self.n_candidates + self.design.candidates.n_screened_out

    @property
    def min_size(self) -> int:
        return max(self.design.candidates.n_forced, 1)

    @property
    def ranks_by_sse(self) -> bool:
        """Whether subsets of one size rank as their SSEs do, which incremental cost updates require."""
        return self.criterion.ranks_by_sse

    @cached_property
    def weights(self) -> Floats:
        """w(k) for each size from 0 to the largest allowed, rescaled and clipped to the floating-point range.

        Neither step moves the optimum. A common factor changes no ranking, and the floor under the SSE means
        that a size whose weight is over 1e24 times the smallest size's cannot be optimal.
        """
        logarithms = self._log_weights
        smallest = logarithms[self.min_size]
        log_offset = smallest if abs(smallest) > LOG_WEIGHT_RANGE / 2 else 0.0
        return np.exp((logarithms - log_offset).clip(-LOG_WEIGHT_RANGE, LOG_WEIGHT_RANGE))

    @cached_property
    def costs(self) -> Costs:
        """The cost cache, shared by every run on this problem so that a subset is rarely solved twice."""
        design = self.design
        return create_costs(design.triangle, design.output_scale, self.weights, design.candidates.n_forced)

    def create_scorer(self) -> Scorer:
        """Return the costs with new scratch arrays for one run."""
        return create_scorer(self.costs, self._objective_factory())

    def score(self, cost: Any, size: int = 0) -> Any:
        """Return the criterion's conventional value for `cost`. `size` matters only if its weight was clipped."""
        return self.criterion.score(cost, self.n_rows) + self._score_offsets[max(size, self.min_size)]

    def get_max_size(self, *, n_terms: int | None = None, max_terms: int | None = None) -> int:
        """Return the maximum number of terms for a search with these settings."""
        size_limit, n_forced = self.design.max_terms, self.design.candidates.n_forced
        if n_terms is not None and n_terms > size_limit:
            raise NarxsweepError(
                f"n_terms={n_terms} is not possible: {self.n_candidates} candidates on {self.n_rows} rows "
                f"allow at most {size_limit} terms."
            )
        if n_terms is not None and max_terms is not None and n_terms > max_terms:
            raise NarxsweepError(f"n_terms={n_terms} is more than max_terms={max_terms}.")
        max_size = min(n_terms or max_terms or size_limit, size_limit)
        if max_size < n_forced:
            raise NarxsweepError(f"terms.include has {n_forced} terms, but the model may have only {max_size}.")
        return max_size

    def compute_cost(self, columns: Sequence[int], sse: float | None = None) -> float:
        """Return one subset's cost, reusing `sse` if it is given. A `Criterion` needs no factor of the full matrix."""
        if not isinstance(self.criterion, Criterion):
            return compute_subset_cost(self.create_scorer(), np.sort(columns))
        if sse is not None and self.ranks_by_sse:
            return sse * self.weights[len(columns)]
        solution = self.design.solve(sorted(columns))
        sse = solution.sse * self.design.output_scale**2 if sse is None else sse
        return float(
            sse * self.weights[len(columns)] + self.criterion.compute_coefficient_penalty(solution.coefficients)
        )

    @cached_property
    def _objective_factory(self) -> Callable[[], Any]:
        return self.criterion.prepare(self.design)

    @cached_property
    def _log_weights(self) -> Floats:
        sizes = np.arange(self.design.max_terms + 1.0)
        try:
            with np.errstate(all="ignore"):
                logarithms = self.criterion.compute_log_weights(sizes, self.n_rows, self.n_unscreened_candidates)
        except Exception as error:  # a user's penalty may raise anything
            raise NarxsweepError(f"The penalty of criterion {self.criterion_name} failed: {error!r}.") from error
        is_complete = logarithms.shape == sizes.shape and np.isfinite(logarithms[self.min_size])
        if not is_complete or not (logarithms[2:] >= logarithms[1:-1]).all():
            raise NarxsweepError(
                f"The penalty of criterion {self.criterion_name} must return a number for each size in the array k, "
                "and must never fall as k grows."
            )
        return np.append(np.fmin(logarithms[0], logarithms[1]), logarithms[1:])  # no model is empty

    @cached_property
    def _score_offsets(self) -> Floats:
        """The correction to the score of each size for the rescaling and clipping of its weight."""
        if np.abs(self._log_weights).max() <= LOG_WEIGHT_RANGE / 2:
            return np.zeros(len(self._log_weights))
        with np.errstate(over="ignore"):
            is_unchanged = self.weights == np.exp(self._log_weights)
        return np.where(is_unchanged, 0.0, self.n_rows * (self._log_weights - np.log(self.weights)))

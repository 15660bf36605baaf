"""The equilibrium of an ensemble, which is the average of its members' stable ones, and its linearisation there."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov

from narxsweep.diagnostics.equilibria import SteadyStateResiduals, find_equilibria
from narxsweep.diagnostics.forecast import factor_covariance
from narxsweep.diagnostics.linearization import Linearization
from narxsweep.errors import NarxsweepError
from narxsweep.models.black_box import Description
from narxsweep.models.ensemble.average import compute_shares
from narxsweep.models.ensemble.member import Member
from narxsweep.utils.arrays import Bools, Floats

MIN_HANKEL_RATIO = 1e-6  # a state is dropped if its Hankel singular value is below this fraction of the largest


class EnsembleSteadyState:
    """Implements `SteadyStateEquations`. The unknowns are the outputs."""

    def __init__(self, members: Sequence[Member], description: Description) -> None:
        self._members, self._sample_time = members, description.sample_time
        self.names, self.n_outputs = description.names, description.n_outputs
        ranges = np.array(description.ranges[: self.n_outputs])
        self.centers, self.scales = ranges.mean(axis=1), np.ptp(ranges, axis=1)
        self._equations = [member.model.create_steady_state() for member in members]
        self._solutions: dict[bytes, tuple[list[Linearization], Floats]] = {}

    def get_starts(self, inputs: Floats) -> Floats:
        return self.centers[None]

    def evaluate(self, points: Floats) -> SteadyStateResiduals:
        outputs = np.array([self._compute_outputs(inputs) for inputs in points[self.n_outputs :].T])
        jacobians = np.tile(-np.eye(self.n_outputs), (len(outputs), 1, 1))
        residuals = (outputs - points[: self.n_outputs].T) / self.scales
        return SteadyStateResiduals(residuals, jacobians, 1 + np.abs(outputs) / self.scales)

    def is_in_range(self, points: Floats) -> Bools:
        return np.logical_and.reduce(np.isfinite(points), axis=0)

    def find_point(self, outputs: Floats, inputs: Floats) -> Floats:
        raise NarxsweepError(
            "An ensemble is linearised only at its equilibrium, since its members have their own states. Omit `y0`."
        )

    def linearize(self, point: Floats) -> Linearization:
        linears, shares = self._solve_members(point[self.n_outputs :])
        a, b, c, d = zip(*(linear.state_space for linear in linears), strict=True)
        matrices = _reduce_order(block_diag(*a), np.vstack(b), shares @ block_diag(*c))
        return Linearization((*matrices, shares @ np.vstack(d)), point, self.names, self._sample_time)

    def _compute_outputs(self, inputs: Floats) -> Floats:
        linears, shares = self._solve_members(inputs)
        return np.where(shares.any(axis=1), shares @ np.array([linear.y0[0] for linear in linears]), np.nan)

    def _solve_members(self, inputs: Floats) -> tuple[list[Linearization], Floats]:
        """Return the linearisations of the members that have a share, and the shares by output and member."""
        if (key := inputs.tobytes()) not in self._solutions:
            nearest = []
            for member, equations in zip(self._members, self._equations, strict=True):
                stable = [point for point in find_equilibria(equations, inputs[None])[0].points if point.is_stable]
                distances = [abs(point.y0[0] - self.centers[member.output]) for point in stable]
                nearest.append(stable[int(np.argmin(distances))] if stable else None)
            levels = np.array([[point.y0[0] if point else np.nan] for point in nearest])
            weights = np.array([[m.weight * (m.output == i) for m in self._members] for i in range(self.n_outputs)])
            shares = np.nan_to_num([compute_shares(levels, row)[:, 0] for row in weights])
            kept = np.flatnonzero(shares.any(axis=0))
            self._solutions[key] = list(filter(None, (nearest[i] for i in kept))), shares[:, kept]
        return self._solutions[key]


def _reduce_order(a: Floats, b: Floats, c: Floats) -> tuple[Floats, Floats, Floats]:
    """Apply balanced truncation, since the members' poles are nearly the same."""
    reachable, observable = (factor_covariance(solve_discrete_lyapunov(m, n @ n.T)) for m, n in ((a, b), (a.T, c.T)))
    left, values, right = np.linalg.svd(observable.T @ reachable, full_matrices=False)
    kept = values > MIN_HANKEL_RATIO * values.max(initial=0)
    expand, project = (
        reachable @ right[kept].T / np.sqrt(values[kept]),
        (observable @ left[:, kept] / np.sqrt(values[kept])).T,
    )
    return project @ a @ expand, project @ b, c @ expand

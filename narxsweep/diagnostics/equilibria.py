"""The equilibria of any model at constant inputs, and its linearisation there."""

import warnings
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from narxsweep.diagnostics.linearization import Linearization, format_levels
from narxsweep.errors import NarxsweepError, NarxsweepWarning
from narxsweep.utils.arrays import Bools, Floats

N_STARTS = 128  # of Newton's method for one unknown; several unknowns get four times as many
START_RADIUS = 1e3  # the largest distance of a start from the centre, in units of the unknown's scale
MAX_ITERATIONS = 100
RESIDUAL_TOLERANCE = 1e-13  # relative to the summed magnitudes
DISTINCT_TOLERANCE = 1e-6  # solutions closer than this relative distance are merged


class SteadyStateResiduals(NamedTuple):
    """The steady-state equations at several points, indexed by point first, in units of each unknown's scale."""

    residuals: Floats
    jacobians: Floats
    magnitudes: Floats  # of the summands of each residual, which bound its rounding error


class SteadyStateEquations(Protocol):
    """The equations whose solutions are a model's equilibria. A point is a column: the unknowns, then the inputs."""

    names: tuple[str, ...]
    n_outputs: int
    centers: Floats  # a typical value of each unknown
    scales: Floats  # and its typical deviation from that value

    def get_starts(self, inputs: Floats) -> Floats:
        """Return initial values of the unknowns for Newton's method, one row per start."""

    def evaluate(self, points: Floats) -> SteadyStateResiduals: ...

    def is_in_range(self, points: Floats) -> Bools:
        """Return which points are below the magnitude at which a simulation counts as diverged."""

    def find_point(self, outputs: Floats, inputs: Floats) -> Floats:
        """Return the point at which the signals have these constant values."""

    def linearize(self, point: Floats) -> Linearization: ...


class Equilibria(NamedTuple):
    """The linearisation at each isolated equilibrium for one constant input."""

    points: list[Linearization]
    is_continuum: bool  # True for an integrator, which has infinitely many


def draw_starts(centers: Floats, scales: Floats) -> Floats:
    """Return starts for Newton's method that are dense near `centers` and extend to `START_RADIUS` scales."""
    if len(centers) == 1:
        fractions = np.linspace(-1, 1, N_STARTS)[:, None]
    else:
        fractions = np.random.default_rng(0).uniform(-1, 1, (4 * N_STARTS, len(centers))) ** 3
    return centers + scales * np.sinh(np.arcsinh(START_RADIUS) * fractions)


def find_equilibria(equations: SteadyStateEquations, inputs: Floats) -> list[Equilibria]:
    """Return the equilibria that Newton's method reaches, for each row of `inputs`."""
    starts = [equations.get_starts(row) for row in inputs]
    row_indices = np.repeat(np.arange(len(inputs)), [len(each) for each in starts])
    with np.errstate(all="ignore"):
        points, is_solved = _solve(equations, np.hstack([np.vstack(starts), inputs[row_indices]]).T.copy())
        return [_merge_solutions(equations, points[:, is_solved & (row_indices == row)]) for row in range(len(inputs))]


def list_equilibria(equations: SteadyStateEquations, inputs: Floats) -> list[Linearization]:
    """Return the equilibria at one constant input. Raise NarxsweepError if there are infinitely many."""
    points, is_continuum = find_equilibria(equations, inputs[None])[0]
    if is_continuum:
        raise NarxsweepError(
            f"The model has infinitely many equilibria{describe_inputs(equations, inputs)}, as an integrator has. "
            "Pass one to `linearize` as `y0`."
        )
    return points


def find_operating_point(equations: SteadyStateEquations, inputs: Floats) -> Linearization:
    """Return the unique stable equilibrium, or else the unique equilibrium. Raise NarxsweepError otherwise."""
    points, location = list_equilibria(equations, inputs), describe_inputs(equations, inputs)
    stable = [point for point in points if point.is_stable]
    if not points:
        raise NarxsweepError(f"The model has no equilibrium{location}.")
    if len(stable or points) > 1:
        output_names = equations.names[: equations.n_outputs]
        listed = "; ".join(format_levels(output_names, point.y0) for point in (stable or points)[:6])
        raise NarxsweepError(
            f"The model has several {'stable' if stable else 'unstable'} equilibria{location}: {listed}. "
            "`equilibria` lists them all; pass one to `linearize` as `y0`."
        )
    if not stable:
        message = f"The only equilibrium{location} is unstable, so the output does not settle there."
        warnings.warn(message, NarxsweepWarning, stacklevel=3)
    return (stable or points)[0]


def linearize_at(equations: SteadyStateEquations, point: Floats) -> Linearization:
    """Linearise at any point, with a note if it is not an equilibrium."""
    linearization = equations.linearize(point)
    residuals, _, magnitudes = equations.evaluate(point[:, None])
    if (np.abs(residuals) <= DISTINCT_TOLERANCE * magnitudes).all():
        return linearization
    note = "This point is no equilibrium, so the output moves away from it."
    return replace(linearization, notes=(*linearization.notes, note))


def describe_inputs(equations: SteadyStateEquations, inputs: Floats) -> str:
    return f" at {format_levels(equations.names[equations.n_outputs :], inputs)}" if len(inputs) else ""


def _solve(equations: SteadyStateEquations, points: Floats) -> tuple[Floats, Bools]:
    """Run Newton's method from every column at once, halving each step that does not lower the residual."""
    residuals, jacobians, magnitudes = equations.evaluate(points)
    step_sizes, active = np.ones(points.shape[1]), np.flatnonzero(np.isfinite(jacobians).all(axis=(1, 2)))
    for _ in range(MAX_ITERATIONS):
        is_unsolved = (np.abs(residuals[active]) > 1e-3 * RESIDUAL_TOLERANCE * magnitudes[active]).any(axis=1)
        if not len(active := active[is_unsolved & (step_sizes[active] > 1e-4)]):
            break
        steps = (np.linalg.pinv(jacobians[active]) @ residuals[active, :, None])[:, :, 0]
        trial_points = points[:, active]
        trial_points[: len(equations.scales)] -= (step_sizes[active, None] * steps * equations.scales).T
        trial = equations.evaluate(trial_points)
        is_better = (trial.residuals**2).sum(axis=1) < (residuals[active] ** 2).sum(axis=1)
        is_better &= np.isfinite(trial.jacobians).all(axis=(1, 2))
        step_sizes[active] = np.where(is_better, np.minimum(2 * step_sizes[active], 1), step_sizes[active] / 2)
        is_converged = ~is_better & (np.abs(residuals[active]) <= RESIDUAL_TOLERANCE * magnitudes[active]).all(axis=1)
        step_sizes[active[is_converged]], moved = 0.0, active[is_better]
        points[:, moved] = trial_points[:, is_better]
        residuals[moved], jacobians[moved], magnitudes[moved] = (part[is_better] for part in trial)
    is_small = (np.abs(residuals) <= RESIDUAL_TOLERANCE * magnitudes) & np.isfinite(magnitudes)
    return points, np.logical_and.reduce(is_small, axis=1)


def _merge_solutions(equations: SteadyStateEquations, points: Floats) -> Equilibria:
    points, distinct, size = points[:, equations.is_in_range(points)], [], len(equations.scales)
    while points.size:
        distinct.append(points[:, 0])
        unknowns, first = points[:size].T, points[:size, 0]
        tolerances = DISTINCT_TOLERANCE * (10 * np.abs(first) + equations.scales)
        points = points[:, (np.abs(unknowns - first) > tolerances).any(axis=1)]
    if len(distinct) > 3:
        determinants = np.linalg.det(equations.evaluate(np.array(distinct).T).jacobians)
        if np.sum(np.abs(determinants) < RESIDUAL_TOLERANCE) > 3:
            return Equilibria([], True)
    return Equilibria(sorted(map(equations.linearize, distinct), key=lambda point: tuple(point.y0)), False)

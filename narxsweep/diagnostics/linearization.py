"""A model's linearisation about an operating point, with its poles, gain and responses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from narxsweep.data.in_memory import as_columns
from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Floats
from narxsweep.utils.extras import import_extra
from narxsweep.utils.settings import Count, validate_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_STATES = 2000
MAX_DEFAULT_STEPS = 20_000
UNIT_CIRCLE_TOLERANCE = 1e-10
PERTURBATION = 0.01  # the step of the central differences, in standard deviations
INTERVAL_QUANTILE = 1.96  # of the normal distribution, for 95 % intervals


@dataclass(frozen=True, eq=False, repr=False)
class Linearization:
    """The linear model of small deviations from an operating point, in the user's units and at the model's rate.

    Attributes
    ----------
    state_space : tuple of ndarray
        The matrices A, B, C and D.
    point : ndarray
        The value of each signal at the operating point.
    names : tuple of str
        The outputs' names, then the inputs'.
    sample_time : float or None
        The duration of one step, if it is known.
    notes : tuple of str
        Warnings, such as a term that has no derivative at the point.
    """

    state_space: tuple[Floats, Floats, Floats, Floats]
    point: Floats
    names: tuple[str, ...]
    sample_time: float | None
    notes: tuple[str, ...] = ()
    # Returns the linearisations at each independent error of the coefficients, times -PERTURBATION and PERTURBATION.
    perturb: Callable[[], Sequence[Sequence[Linearization]]] = field(default=tuple, kw_only=True)

    @property
    def n_outputs(self) -> int:
        return len(self.state_space[2])

    @property
    def y0(self) -> Floats:
        """The outputs at the operating point."""
        return self.point[: self.n_outputs]

    @property
    def u0(self) -> Floats:
        """The inputs at the operating point."""
        return self.point[self.n_outputs :]

    @cached_property
    def poles(self) -> np.ndarray:
        """The eigenvalues of A, largest first. An input's delay adds poles at zero."""
        poles = self._compute_poles()
        return poles[np.argsort(-np.abs(poles), kind="stable")]

    @property
    def is_stable(self) -> bool:
        """Whether every pole lies inside the unit circle."""
        return bool((np.abs(self.poles) < 1 - UNIT_CIRCLE_TOLERANCE).all())

    @property
    def dc_gain(self) -> Any:
        """The static gain: a number or, with several signals, an array of outputs by inputs. An integrator's is inf."""
        gain = self.frequency_response([0.0]).real[..., 0]
        return float(gain) if gain.ndim == 0 else gain

    @property
    def dead_times(self) -> Floats:
        """The time before each output responds to each input, beyond the one step of a zero-order hold.

        It is an array of outputs by inputs, with NaN where there is no response.
        """
        a, b, c, d = self.state_space
        first_steps, response = np.where(d != 0, 1.0, np.nan), b
        for step in range(1, len(a) + 1):
            first_steps[np.isnan(first_steps) & (c @ response != 0)] = step
            if not np.isnan(first_steps).any():
                break
            response = a @ response
        return (first_steps - 1) * (self.sample_time or 1.0)

    @property
    def zeros(self) -> np.ndarray:
        """The zeros of a model with one input and one output, except those at the origin, largest first."""
        if not self._is_siso:
            raise NarxsweepError("`zeros` needs one input and one output. For several, use `to_control().zeros()`.")
        zeros = np.roots(np.trim_zeros(self._compute_polynomials()[0])).astype(complex)
        return zeros[np.argsort(-np.abs(zeros), kind="stable")]

    def compute_margin(self, function: Callable[[Linearization], ArrayLike]) -> Floats:
        """Return the half-width of a 95 % interval for any real function of the linearisation, by the delta method.

        Parameters
        ----------
        function : callable
            Maps a `Linearization` to a number or an array, as `lambda linear: linear.dc_gain` does.

        Returns
        -------
        ndarray
            The shape of the function's result; NaN if the model has no covariance. The operating point is held fixed.
        """
        with np.errstate(all="ignore"):
            differences = [np.subtract(function(above), function(below)) for below, above in self._perturbations]
            if not differences:
                return np.full(np.shape(function(self)), np.nan)
            return INTERVAL_QUANTILE * np.sqrt(np.square(differences).sum(axis=0)) / (2 * PERTURBATION)

    @cached_property
    def _perturbations(self) -> Sequence[Sequence[Linearization]]:
        return self.perturb()

    def frequency_response(self, omega: ArrayLike) -> np.ndarray:
        """Evaluate the transfer function on the unit circle.

        Parameters
        ----------
        omega : array-like
            Frequencies in radians per unit of time, or per step if the sample time is not known.

        Returns
        -------
        ndarray
            A complex value for each frequency. With several signals it is indexed by output, input and frequency.
        """
        response = self._evaluate_transfer_function(as_columns(np.ravel(omega), "omega") * (self.sample_time or 1.0))
        return response[:, 0, 0] if self._is_siso else response.transpose(1, 2, 0)

    def step_response(self, steps: int | None = None) -> "pd.DataFrame":
        """Compute the response to a unit step in each input at time zero.

        Parameters
        ----------
        steps : int or None, default None
            The number of steps. None gives enough for the slowest pole to settle.

        Returns
        -------
        pandas.DataFrame
            Indexed by time, with a column for each pair of an output and an input.
        """
        import pandas as pd

        a, b, c, d = self.state_space
        state, responses = np.zeros_like(b), []
        with np.errstate(all="ignore"):
            for _ in range(validate_value("steps", Count | None, steps) or self._settling_steps):
                responses.append((c @ state + d).ravel())
                state = a @ state + b
        times = pd.Index(np.arange(len(responses)) * (self.sample_time or 1), name=self.time_label)
        pairs = [self.names[: self.n_outputs], self.names[self.n_outputs :]]
        return pd.DataFrame(responses, times, pd.MultiIndex.from_product(pairs, names=["output", "input"]))

    def to_scipy(self) -> Any:
        """Convert to SciPy, with the sample time.

        Returns
        -------
        scipy.signal.dlti
            A transfer function for one input and one output, and otherwise a state-space model.
        """
        from scipy import signal

        if not self._is_siso:
            return signal.dlti(*self.state_space, dt=self.sample_time or True)
        numerator, denominator = self._compute_polynomials()
        numerator = np.trim_zeros(numerator, "f") if numerator.any() else np.zeros(1)
        system = signal.dlti(1.0, denominator, dt=self.sample_time or True)
        system.num = numerator  # the constructor would drop leading coefficients that are merely small
        return system

    def to_control(self) -> Any:
        """Convert to python-control, with the sample time and the signals' names.

        Returns
        -------
        control.StateSpace
        """
        control = import_extra("control", extra="control", purpose="to_control")
        names = [name.replace(".", "_") for name in self.names]  # there a dot joins a system's name to a signal's
        labels = {"outputs": names[: self.n_outputs], "inputs": names[self.n_outputs :]}
        return control.ss(*self.state_space, dt=self.sample_time or True, **labels)

    def plot(self) -> "Figure":
        """Draw the poles, and the step and frequency responses with 95 % bands.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from narxsweep.diagnostics.analysis_figure import create_analysis_figure  # matplotlib is slow to import
        from narxsweep.utils.plot_style import register_with_pyplot

        return register_with_pyplot(create_analysis_figure([self]))

    def compute_bode_table(self) -> "pd.DataFrame":
        """Return the frequency response from below the slowest pole to Nyquist, with the columns of `step_response`."""
        import pandas as pd

        omega = np.geomspace(0.3 / self._settling_steps, 0.999 * np.pi, 400) / (self.sample_time or 1.0)
        index = pd.Index(omega, name="frequency, rad / " + ("unit of time" if self.sample_time else "step"))
        response = self.frequency_response(omega).reshape(self.n_outputs * len(self.u0), len(omega))
        return pd.DataFrame(response.T, index, self.step_response(1).columns)

    @property
    def time_label(self) -> str:
        return "time" if self.sample_time else "step"

    def __repr__(self) -> str:
        return describe_linearization(self)

    def _compute_poles(self) -> np.ndarray:
        return np.linalg.eigvals(self.state_space[0])

    def _evaluate_transfer_function(self, angles: Floats) -> np.ndarray:
        """Return the response at each row of `angles`, indexed by angle, output and input."""
        a, b, c, d = self.state_space
        resolvents = np.exp(1j * angles)[:, :, None] * np.eye(len(a)) - a
        return _solve_regular(resolvents, np.broadcast_to(b, (len(angles), *b.shape)), c) + d

    def _compute_polynomials(self) -> tuple[Floats, Floats]:
        """Return the numerator and the denominator of a single transfer function."""
        from scipy.signal import ss2tf

        numerator, denominator = ss2tf(*self.state_space)
        return numerator[0], denominator

    @property
    def _is_siso(self) -> bool:
        return self.state_space[3].shape == (1, 1)

    @property
    def _settling_steps(self) -> int:
        max_radius = np.abs(self.poles).max(initial=0.1)
        rate = abs(np.log(max_radius)) if abs(max_radius - 1) > UNIT_CIRCLE_TOLERANCE else 0.05
        return int(min(len(self.poles) + 11 + 6 / rate, MAX_DEFAULT_STEPS))


def format_levels(names: Sequence[str], values: Floats) -> str:
    return ", ".join(f"{name} = {value + 0.0:.6g}" for name, value in zip(names, values, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class LagLinearization(Linearization):
    """The linearisation of difference equations. Its poles and responses come from `partials`, which is more accurate.

    Attributes
    ----------
    partials : ndarray
        `partials[k, i, j]` is the derivative of output i by signal j at lag k. The signals are in the order of `names`.
    """

    partials: Floats = field(kw_only=True)

    def _compute_poles(self) -> np.ndarray:
        poles = np.linalg.eigvals(compute_observer_form(self.partials[:, :, : self.n_outputs])[0])
        return np.append(poles, np.zeros(len(self.state_space[0]) - len(poles)))

    def _evaluate_transfer_function(self, angles: Floats) -> np.ndarray:
        sums = np.tensordot(np.exp(-1j * angles * np.arange(len(self.partials))), self.partials, 1)
        identity = np.eye(self.n_outputs)
        denominators = identity - sums[:, :, : self.n_outputs]
        # An integrator's coefficients sum to 1 only to rounding.
        rounding = 4 * np.finfo(float).eps * np.abs(self.partials[:, :, : self.n_outputs]).sum(axis=0)
        denominators[np.abs(denominators) < rounding] = 0.0
        return _solve_regular(denominators, sums[:, :, self.n_outputs :], identity)

    def _compute_polynomials(self) -> tuple[Floats, Floats]:
        feedback, numerator = self.partials[: len(self.state_space[0]) + 1, 0].T
        return numerator, np.append(1.0, -feedback[1:])


def _solve_regular(matrices: np.ndarray, right_sides: np.ndarray, projection: Floats) -> np.ndarray:
    """Return `projection` times each solution, or infinity where the matrix is singular."""
    result = np.full((len(matrices), len(projection), right_sides.shape[2]), np.inf, dtype=complex)
    is_regular = np.linalg.slogdet(matrices)[0] != 0
    result[is_regular] = projection @ np.linalg.solve(matrices[is_regular], right_sides[is_regular])
    return result


def compute_observer_form(partials: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return A, B, C and D in observer form. Each output has as many states as its maximum lag."""
    n_outputs = partials.shape[1]
    orders = [int(np.flatnonzero(partials[:, i].any(axis=1)).max(initial=0)) for i in range(n_outputs)]
    lagged = np.vstack([partials[1 : order + 1, i] for i, order in enumerate(orders)])
    shift, c, d = np.eye(len(lagged), k=1), np.zeros((n_outputs, len(lagged))), partials[0, :, n_outputs:]
    for i, (first, order) in enumerate(zip(np.cumsum([0, *orders]), orders, strict=False)):
        if order:
            c[i, first], shift[first + order - 1] = 1.0, 0.0
    return shift + lagged[:, :n_outputs] @ c, lagged[:, n_outputs:] + lagged[:, :n_outputs] @ d, c, d


def describe_linearization(linear: Linearization) -> str:
    """Return the poles, zeros, dead times and gains, with 95 % intervals where the model has a covariance."""
    is_integrating = np.abs(linear.poles - 1) < UNIT_CIRCLE_TOLERANCE
    is_otherwise_stable = (np.abs(linear.poles[~is_integrating]) < 1 - UNIT_CIRCLE_TOLERANCE).all()
    stability = "stable" if linear.is_stable else "integrating" if is_otherwise_stable else "not stable"
    lines = [f"Linearised at {format_levels(linear.names, linear.point)}: {stability}."]
    lines += [f"  Pole {_format_pole(linear, pole)}" for pole in linear.poles if pole.imag >= 0 and pole != 0]
    if n_delays := int(np.sum(linear.poles == 0)):
        lines.append(f"  {'A pole' if n_delays == 1 else f'{n_delays} poles'} at 0, from delays")
    shape, dead_times = linear.state_space[3].shape, linear.dead_times
    for zero in linear.zeros if shape == (1, 1) else ():
        lines += [f"  Zero {_format_root(zero)}" + ": outside the unit circle" * bool(abs(zero) > 1)] * bool(
            zero.imag >= 0
        )
    gains, margins = np.reshape(linear.dc_gain, shape), linear.compute_margin(lambda each: each.dc_gain).reshape(shape)
    for i, j in np.ndindex(shape):
        pair = f"from {linear.names[shape[0] + j]} to {linear.names[i]}"
        lines.append(f"  Static gain {pair}: {_format_estimate(gains.item(i, j), margins.item(i, j), 6)}")
        if dead_times[i, j] > 0:
            lines.append(f"  Dead time {pair}: {dead_times[i, j]:.6g}{'' if linear.sample_time else ' steps'}")
    return "\n".join([*lines, *["  ± gives 95 % intervals."] * bool(linear._perturbations), *linear.notes])


def _format_pole(linear: Linearization, pole: complex) -> str:
    """Format a pole with its continuous-time time constant, or its natural frequency and damping ratio."""

    def format_property(function: Callable[[complex], float], digits: int) -> str:
        def evaluate(each: Linearization) -> float:
            return function(np.log(complex(each.poles[np.abs(each.poles - pole).argmin()])) / (each.sample_time or 1.0))

        return _format_estimate(evaluate(linear), float(linear.compute_margin(evaluate)), digits)

    text, unit = _format_root(pole), "" if linear.sample_time else " steps"
    if abs(pole - 1) < UNIT_CIRCLE_TOLERANCE:
        return f"{text}: an integrator"
    if pole.imag:
        frequency, damping = format_property(abs, 4), format_property(lambda s: -s.real / abs(s), 3)
        return (
            f"{text}: natural frequency {frequency} rad / {'step' if unit else 'unit of time'}, damping ratio {damping}"
        )
    if pole.real < 0:
        return f"{text}: an oscillation at the Nyquist frequency"
    if abs(pole) > 1:
        return f"{text}: unstable, with doubling time {format_property(lambda s: np.log(2) / s.real, 4)}{unit}"
    return f"{text}: time constant {format_property(lambda s: -1 / s.real, 4)}{unit}"


def _format_root(root: complex) -> str:
    return f"{root.real:.6g} ± {root.imag:.6g}j" if root.imag else f"{root.real:.6g}"


def _format_estimate(value: float, margin: float, digits: int) -> str:
    return f"{value:.{digits}g}" + (f" ± {margin:.2g}" if np.isfinite(value) and np.isfinite(margin) else "")

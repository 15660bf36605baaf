"""Logs of drawn linear plants: in open loop, under feedback, unstable, integrating and with single steps."""

import time
import warnings
from typing import NamedTuple

import numpy as np
from harness import duration, table
from scipy import signal

import narxsweep

KINDS = ("open loop", "dead time", "single step", "integrating", "P feedback", "PI feedback", "unstable")
SEEDS = range(1000, 1020)


class PlantLog(NamedTuple):
    u: np.ndarray
    y: np.ndarray
    numerator: np.ndarray  # in powers of the delay operator, including the dead time
    denominator: np.ndarray
    closed_loop: bool

    @property
    def order(self):
        return len(self.denominator) - 1

    def compute_response(self, omega):
        return signal.freqz(self.numerator, self.denominator, omega)[1]


def draw_plant(rng, order, first_pole=None):
    """Return a zero-order-hold discretisation with time constants of 3 to 30 samples, or with a resonance."""
    poles = list(-1 / np.exp(rng.uniform(np.log(3), np.log(30), order)))
    if first_pole is not None:
        poles[0] = first_pole
    elif order > 1 and rng.random() < 0.5:
        frequency, damping = rng.uniform(0.05, 0.4), rng.uniform(0.08, 0.7)
        poles[-2:] = frequency * (-damping + np.array([1j, -1j]) * np.sqrt(1 - damping**2))
    gain = rng.uniform(0.5, 3) * np.prod([abs(pole) or 0.02 for pole in poles])
    numerator, denominator, _ = signal.cont2discrete(([gain], np.poly(poles).real), 1)
    return numerator[0], denominator


def draw_steps(rng, length, min_hold, max_hold):
    return np.repeat(rng.uniform(-1, 1, length), rng.integers(min_hold, max_hold, length))[:length]


def draw_controller(rng, numerator, denominator, has_integral):
    """Return a P or PI controller that stays stable at twice its gain, and has the largest gain of a few drawn."""
    gains = np.sort(np.exp(rng.uniform(np.log(0.1), np.log(8), 12)))[::-1]
    for gain in gains:
        control = ([gain, -gain * (1 - 1 / rng.uniform(15, 60))], [1, -1]) if has_integral else ([gain], [1])
        loops = (_get_characteristic(numerator * factor, denominator, *control) for factor in (1, 2))
        if all(np.abs(np.roots(loop)).max() < 0.997 for loop in loops):
            return control
    return None


def _get_characteristic(numerator, denominator, control_numerator, control_denominator):
    return np.polynomial.polynomial.polyadd(
        np.convolve(denominator, control_denominator), np.convolve(numerator, control_numerator)
    )


def draw_log(kind, seed):
    """Return a log that starts in mid-operation, at an offset, with noise of 1 to 5 % of the output's deviation."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    length, burn_in, closed_loop = int(rng.integers(1000, 3000)), 300, "feedback" in kind or kind == "unstable"
    while True:
        order = int(rng.integers(1, 3 if kind in ("unstable", "single step") else 4))
        first_pole = {"integrating": 0.0, "unstable": rng.uniform(0.01, 0.05)}.get(kind)
        numerator, denominator = draw_plant(rng, order, first_pole)
        dead_time = {"dead time": rng.integers(3, 40), "PI feedback": rng.integers(0, 5)}.get(kind, 0)
        numerator = np.pad(numerator, (dead_time, 0))
        if not closed_loop or (control := draw_controller(rng, numerator, denominator, kind != "P feedback")):
            break
    level, white = rng.uniform(0.01, 0.05), rng.normal(size=length + burn_in)
    noise = white if rng.random() < 0.5 else signal.lfilter([0.44], [1, -0.9], white)
    if closed_loop:
        reference, loop = (
            draw_steps(rng, length + burn_in, 20, 100),
            _get_characteristic(numerator, denominator, *control),
        )
        forward = np.convolve(numerator, control[0])
        noise *= level * signal.lfilter(forward, loop, reference).std()
        u = signal.lfilter(np.convolve(denominator, control[0]), loop, reference - noise)
        y = signal.lfilter(forward, loop, reference - noise) + noise
    else:
        u = draw_steps(rng, length + burn_in, 3, 40)
        if kind == "single step":
            u, noise = 1.0 * (np.arange(burn_in + 300) >= burn_in + rng.integers(5, 30)), white[: burn_in + 300]
        clean = signal.lfilter(numerator, denominator, u)
        y = (
            clean
            + level
            * (np.std(clean[burn_in + 50 :] - clean[burn_in:-50]) if kind == "integrating" else clean[burn_in:].std())
            * noise
        )
    offsets = rng.uniform(0, 50, 2) * (rng.random() < 0.5)
    return PlantLog(u[burn_in:] + offsets[0], y[burn_in:] + offsets[1], numerator, denominator, closed_loop)


def compute_response_error(log, model):
    """Return the largest relative error in the excited band: where the output has its central 98 % of power."""
    omega, power = signal.periodogram(np.diff(log.u), 2 * np.pi, detrend=False)
    omega, power = omega[1:], power[1:] / np.abs(1 - np.exp(-1j * omega[1:])) ** 2
    true = log.compute_response(omega)
    fractions = np.cumsum(power * np.abs(true) ** 2) / np.sum(power * np.abs(true) ** 2)
    band = slice(np.searchsorted(fractions, 0.01), np.searchsorted(fractions, 0.99) + 1)
    point = [np.mean(log.u)], [np.mean(log.y)]
    estimate = model.linearize(*point).frequency_response(omega[band] * model.decimation)
    return float(np.abs(estimate / true[band] - 1).max())


def score_default_fit(log):
    """Return whether the order and response are right, whether the gain and slowest pole are covered, and seconds."""
    start_time, model = time.perf_counter(), narxsweep.fit(log.u, log.y, progress=False)
    seconds = time.perf_counter() - start_time
    with warnings.catch_warnings(action="ignore"):
        linear, error = model.linearize([np.mean(log.u)], [np.mean(log.y)]), compute_response_error(log, model)
    is_right = np.count_nonzero(linear.poles) <= log.order + 1 and error < (0.2 if log.closed_loop else 0.1)
    radius, covered = np.abs(np.roots(log.denominator)).max(), [np.nan, np.nan]
    if abs(radius - 1) > 1e-6:
        functions = (lambda each: each.dc_gain), (lambda each: abs(each.poles[0]))
        truths = log.numerator.sum() / log.denominator.sum(), radius
        covered = [abs(f(linear) - true) <= linear.compute_margin(f) for f, true in zip(functions, truths, strict=True)]
    return is_right, *covered, model.closed_loop, seconds


def drawn_plants():
    scores = {kind: np.array([score_default_fit(draw_log(kind, seed)) for seed in SEEDS], float) for kind in KINDS}
    rows = []
    for kind, values in (scores | {"all": np.vstack(list(scores.values()))}).items():
        means = np.ma.masked_invalid(values).mean(axis=0)
        shares = ["" if mean is np.ma.masked else f"{mean:.0%}" for mean in means[:-1]]
        rows.append([kind, len(values), *shares, duration(means[-1])])
    header = ["Plant", "Logs", "Order and response", "Gain covered", "Pole covered", "Feedback detected", "A fit"]
    return table(header, rows)

"""Gauss-Newton steps with Levenberg-Marquardt damping, for any error that has residuals and their derivatives."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from narxsweep.utils.arrays import Floats

MAX_ITERATIONS = 50
MIN_DAMPING, INITIAL_DAMPING, MAX_DAMPING = 1e-14, 1e-9, 1e2  # relative to a unit diagonal


class Trial(Protocol):
    @property
    def coefficients(self) -> Floats: ...

    @property
    def loss(self) -> float:
        """The logarithm of the squared error; infinite if the predictions diverge."""


class Damping(NamedTuple):
    """The initial damping, and the factor by which it changes after each trial.

    If `is_isotropic`, every coefficient is damped alike (Levenberg), and otherwise by its own curvature (Marquardt).
    """

    initial: float = INITIAL_DAMPING
    factor: float = 10.0
    is_isotropic: bool = False


def minimize_loss[TrialT: Trial](
    start: TrialT,
    evaluate_trial: Callable[[Floats], TrialT],
    compute_cross_products: Callable[[TrialT], Floats],
    tolerance: float,
    min_loss: float,
) -> TrialT:
    """Return the last of at most `MAX_ITERATIONS` steps."""
    steps = iterate_steps(start, evaluate_trial, compute_cross_products, tolerance, min_loss, Damping())
    return advance_steps(steps, MAX_ITERATIONS, start)


def advance_steps[TrialT](steps: Iterator[TrialT], count: int, current: TrialT) -> TrialT:
    """Return the trial after up to `count` more steps."""
    return deque(chain([current], islice(steps, count)), maxlen=1)[0]


def iterate_steps[TrialT: Trial](
    start: TrialT,
    evaluate_trial: Callable[[Floats], TrialT],
    compute_cross_products: Callable[[TrialT], Floats],
    tolerance: float,
    min_loss: float,
    schedule: Damping,
) -> Iterator[TrialT]:
    """Yield each improved trial, until the loss falls by less than `tolerance` in one step or reaches `min_loss`.

    The cross products are those of the predictions' derivatives and then the residuals. Rounding in these normal
    equations can only slow the descent, since each step must lower the loss.
    """
    best, damping = start, schedule.initial
    while min_loss < best.loss < np.inf and np.isfinite(products := compute_cross_products(best)).all():
        lengths = np.sqrt(products.diagonal()[:-1])
        if schedule.is_isotropic:
            lengths[:] = np.sqrt(np.mean(lengths**2))
        lengths[lengths == 0] = 1.0
        normal, gradient = products[:-1, :-1] / lengths / lengths[:, None], products[-1, :-1] / lengths
        previous = best
        while best is previous and damping <= MAX_DAMPING:
            *_, step, failed = lapack.dposv(normal + damping * np.eye(len(normal)), gradient)
            if not failed and step @ gradient < tolerance * products[-1, -1] and damping <= INITIAL_DAMPING:
                break
            trial = best if failed else evaluate_trial(best.coefficients + step / lengths)
            if trial.loss < best.loss:
                best, damping = trial, max(damping / schedule.factor, MIN_DAMPING)
            else:
                damping *= schedule.factor
        if best is previous:
            return
        yield best
        if previous.loss - best.loss < tolerance:
            return

"""The choice of a state-space model's order, hidden units and training time, by its error on validation blocks.

A linear model's error does not reveal the order that a nonlinear one needs, so every order is trained with hidden
units. Successive halving stops the worse ones early. The best are then widened for as long as that helps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from narxsweep.estimators.auto.cross_validation import compute_geometric_mean
from narxsweep.estimators.state_space.free_run_error import compute_sse
from narxsweep.estimators.state_space.runs import Run, count_rows, take_runs
from narxsweep.estimators.state_space.subspace import SubspaceEstimate
from narxsweep.estimators.state_space.training import FittedNetwork, Training
from narxsweep.utils.arrays import Floats
from narxsweep.utils.method_constants import (
    DISAGREEMENT_WEIGHT,
    DIVERGENCE_RATIO,
    EXTRAPOLATION_GAIN,
    MAX_STALLED_STEPS,
    MIN_ROWS_PER_PARAMETER,
    SIZE_PENALTY_EXPONENT,
)
from narxsweep.utils.progress import begin_stage

ORDERS = (1, 2, 3, 4, 6, 8)
UNITS_PER_WIDENING, MAX_UNITS = 8, 24
MAX_CHOSEN_WEIGHTS = 600
MAX_SEARCH_WORK = 5e11  # samples times squared weights, summed over the iterations; about a minute of two cores
MAX_SEARCH_ROWS = 16_000
MAX_CROSS_VALIDATED_ROWS = 3_000  # with more rows, one validation block suffices
ROUND_ITERATIONS = 5  # between two validations
FIRST_HALVING_ROUND, MAX_ROUNDS = 4, 40
MIN_IMPROVEMENT = 0.02  # of the risk; a smaller one does not prolong the training
INITIAL_SAMPLES = 50  # from which the state at the start of a validation block is estimated
MIN_RUN_LENGTH = 5


class Fold(NamedTuple):
    block: int
    training: list[Run]
    validation: list[tuple[Run, Run]]  # the samples that initialise each run, and those that are scored

    def compute_error(self, fitted: FittedNetwork) -> float:
        sse = sum(compute_sse(fitted.network, fitted.estimate_state(head), tail) for head, tail in self.validation)
        return float(np.mean(sse)) / max(count_rows([tail for _, tail in self.validation]), 1)


class Checkpoint(NamedTuple):
    """One network per fold, with their validation error and their risk."""

    risk: float
    error: float
    fits: list[FittedNetwork]


@dataclass(eq=False)
class Candidate:
    """One size of network, trained in every fold at the same pace."""

    trainings: list[Training]
    best: Checkpoint
    reference: tuple[float, int] = (np.inf, 0)  # the risk and the round of the last clear improvement
    is_active: bool = True


def count_weights(order: int, n_units: int, n_inputs: int, n_outputs: int) -> int:
    width = order + n_inputs + 1
    return (order + n_outputs) * (width + n_units) + n_units * width


def create_folds(runs: Sequence[Run], edges: Sequence[int]) -> list[Fold]:
    """Return the folds for the blocks between `edges`, each of which is cut to its share of `MAX_SEARCH_ROWS`."""
    block_length = MAX_SEARCH_ROWS // (len(edges) - 1)
    spans, folds = [(start, min(stop, start + block_length)) for start, stop in pairwise(edges)], []
    for index, (start, stop) in enumerate(spans):
        others = _merge_spans(spans[:index] + spans[index + 1 :])
        validation = []
        for run in runs:
            first = max(start, run.start + min(INITIAL_SAMPLES, len(run.inputs) // 10 + 1))
            if len((tail := run.take_samples(first, stop)).inputs):
                validation.append((run.take_samples(first - INITIAL_SAMPLES, first), tail))
        if validation and (training := take_runs(runs, others, MIN_RUN_LENGTH)):
            folds.append(Fold(index, training, validation))
    return folds if count_rows(runs) <= MAX_CROSS_VALIDATED_ROWS else folds[-1:]


def _merge_spans(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged = spans[:1]
    for start, stop in spans[1:]:
        merged[-1:] = [(merged[-1][0], stop)] if merged[-1][1] == start else [merged[-1], (start, stop)]
    return merged


class SizeSearch:
    """`n_states` and `n_hidden_units` are None if they are to be chosen."""

    def __init__(
        self,
        folds: Sequence[Fold],
        n_states: int | None,
        n_hidden_units: int | None,
        rng: np.random.Generator,
        map_tasks: Callable[..., Any],
    ) -> None:
        self._folds, self._n_states, self._n_hidden_units = folds, n_states, n_hidden_units
        self._rng, self._map_tasks, self._work = rng, map_tasks, 0.0
        longest = max((run for fold in folds for run in fold.training), key=lambda run: len(run.inputs))
        self._perturbed_inputs = EXTRAPOLATION_GAIN * np.ascontiguousarray(longest.inputs[::-1])
        self._max_output = DIVERGENCE_RATIO * max(float(np.nanmax(np.abs(longest.outputs), initial=0)), 1.0)
        self._n_samples = min(count_rows(fold.training) for fold in folds) * longest.outputs.shape[1]
        self._n_inputs, self._n_outputs = longest.inputs.shape[1], longest.outputs.shape[1]

    def run(self) -> Checkpoint:
        linear = self._fit_linear_models()
        if self._n_hidden_units == 0:
            return min((each.best for each in linear), key=_get_risk)
        # With one order, two random starts take its place.
        starts = linear if linear[1:] else linear * 2
        candidates = [wider for each in starts if (wider := self._widen(each, self._n_hidden_units))]
        finalists = self._train(candidates)
        while finalists and self._n_hidden_units is None and self._work < MAX_SEARCH_WORK:
            # With one fold, a second random start keeps two cores busy.
            widened = list(filter(None, map(self._widen, finalists[:1] * (1 if self._folds[1:] else 2))))
            least_risk, finalists = min(each.best.risk for each in candidates), self._train(widened)
            candidates += widened
            finalists = finalists if any(each.best.risk < least_risk for each in finalists) else []
        return min((each.best for each in candidates + linear * (self._n_hidden_units is None)), key=_get_risk)

    def _is_supported(self, order: int, n_units: int) -> bool:
        n_weights = count_weights(order, n_units, self._n_inputs, self._n_outputs)
        return n_weights <= min(self._n_samples / MIN_ROWS_PER_PARAMETER, MAX_CHOSEN_WEIGHTS)

    def _fit_linear_models(self) -> list[Candidate]:
        begin_stage("fitting linear state-space models")
        supported = [order for order in ORDERS if self._is_supported(order, 0)]
        orders = [self._n_states] if self._n_states else supported or ORDERS[:1]
        estimates = [SubspaceEstimate(fold.training) for fold in self._folds]
        tasks = [
            (fold.training, estimate.create_network(order, self._rng))
            for order in orders
            for fold, estimate in zip(self._folds, estimates, strict=True)
        ]
        trainings = self._map_tasks(lambda task: Training.from_linear(*task), tasks)
        return [self._create_candidate(list(group)) for group in batched(trainings, len(self._folds), strict=True)]

    def _create_candidate(self, trainings: list[Training]) -> Candidate:
        return Candidate(trainings, self._validate(trainings))

    def _widen(self, candidate: Candidate, n_units: int | None = None) -> Candidate | None:
        """Return the candidate with more hidden units, by default as many as the rows support, or None."""
        network = candidate.best.fits[0].network
        sizes = range(len(network.hidden) + 1, min(len(network.hidden) + UNITS_PER_WIDENING, MAX_UNITS) + 1)
        supported = [n for n in sizes if self._is_supported(network.order, n)]
        if not (n_added := n_units or len(supported)) or (not n_units and np.isinf(candidate.best.risk)):
            return None
        return self._create_candidate([each.add_units(n_added, self._rng) for each in candidate.trainings])

    def _train(self, candidates: list[Candidate]) -> list[Candidate]:
        """Train until each candidate has stalled or been dropped, and return the best two."""
        for n_rounds in count(1):
            if not (active := [each for each in candidates if each.is_active]) or self._work > MAX_SEARCH_WORK:
                break
            sizes = ", ".join(f"{n.order}/{len(n.hidden)}" for n in (each.best.fits[0].network for each in active))
            begin_stage(f"iteration {n_rounds * ROUND_ITERATIONS} of training with states/hidden units {sizes}")
            trainings = [training for each in active[::-1] for training in each.trainings]
            has_moved = dict(
                zip(trainings, self._map_tasks(lambda each: each.advance(ROUND_ITERATIONS), trainings), strict=True)
            )
            for each in active:
                checkpoint = self._validate(each.trainings)
                n_weights = checkpoint.fits[0].network.n_parameters
                self._work += ROUND_ITERATIONS * len(self._folds) * self._n_samples * n_weights**2
                each.best = min(each.best, checkpoint, key=_get_risk)
                if checkpoint.risk < (1 - MIN_IMPROVEMENT) * each.reference[0]:
                    each.reference = checkpoint.risk, n_rounds
                is_stalled = n_rounds - each.reference[1] > max(MAX_STALLED_STEPS, each.reference[1] // 2)
                each.is_active = n_rounds < MAX_ROUNDS and not is_stalled and any(map(has_moved.get, each.trainings))
            if n_rounds >= FIRST_HALVING_ROUND and n_rounds.bit_count() == 1:
                candidates = sorted(candidates, key=lambda each: each.best.risk)[: max((len(candidates) + 1) // 2, 2)]
        return sorted(candidates, key=lambda each: each.best.risk)[:2]

    def _validate(self, trainings: Sequence[Training]) -> Checkpoint:
        """The risk is that of the default method: the error, increased by the folds' disagreement and by the size."""
        fits = [training.get_fitted() for training in trainings]
        error = compute_geometric_mean(
            np.array([fold.compute_error(fit) for fold, fit in zip(self._folds, fits, strict=True)])
        )
        runs = np.array([self._simulate_perturbed(fit) for fit in fits])
        if not (np.isfinite(error) and all(map(self._is_bounded_on, fits, runs, strict=True))):
            return Checkpoint(np.inf, error, fits)
        disagreement = float(runs[:, runs.shape[1] // 10 :].var(axis=0).mean())
        penalty = fits[0].network.n_parameters ** SIZE_PENALTY_EXPONENT
        return Checkpoint(error * (1 + disagreement / error) ** DISAGREEMENT_WEIGHT * penalty, error, fits)

    def is_bounded(self, fit: FittedNetwork) -> bool:
        return self._is_bounded_on(fit, self._simulate_perturbed(fit))

    def _is_bounded_on(self, fit: FittedNetwork, outputs: Floats) -> bool:
        """A short record cannot show where a model diverges, so it needs a stable linear part, which bounds any run."""
        order, weights = fit.network.order, fit.network.weights
        is_stable = len(self._folds) == 1 or np.abs(np.linalg.eigvals(weights[:order, :order])).max() < 1
        return bool(is_stable and np.abs(outputs).max() < self._max_output)

    def _simulate_perturbed(self, fit: FittedNetwork) -> Floats:
        """Return the outputs for training inputs that are reversed in time and amplified."""
        return fit.network.simulate(np.zeros(fit.network.order), self._perturbed_inputs)[:, fit.network.order :]


def _get_risk(checkpoint: Checkpoint) -> tuple[float, float]:
    return checkpoint.risk, checkpoint.error

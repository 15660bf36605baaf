"""One run: an algorithm on a problem, with its own random stream."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.search.evaluator import Algorithm, BudgetExhausted, Evaluator, Outcome
from narxsweep.search.problem import Problem


class Run(NamedTuple):
    columns: tuple[int, ...]
    outcome: Outcome
    evaluator: Evaluator


def compute_stream_key(name: str, settings: Mapping[str, Any]) -> int:
    """Return the algorithm's part of a stream's key."""
    text = json.dumps([name, settings], sort_keys=True, default=str)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def get_realisation_key(signals: Signals, resample: int | None) -> int:
    """Return the part of a stream's key that differs between data sets, realisations and resamples.

    It hashes the signs of the signals' differences, which depend neither on their units nor on their last digits.
    """
    values = np.nan_to_num(signals.values)
    rises = np.diff(values) > 1e-9 * np.ptp(values, axis=1, keepdims=True)
    return int.from_bytes(hashlib.sha256(np.packbits(rises).tobytes() + repr(resample).encode()).digest()[:8])


def create_random_stream(key: int, seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(key << 64 | seed))


def run_search(problem: Problem, algorithm: Algorithm, key: int, seed: int, budget: int | None = None) -> Run:
    evaluator = Evaluator(problem, budget)
    outcome = None
    with suppress(BudgetExhausted):
        outcome = algorithm.search(evaluator, create_random_stream(key, seed))
    if not isinstance(outcome, Outcome):
        if evaluator.evaluations == 0:
            raise NarxsweepError("The algorithm evaluated no subset; its search method must call the evaluator.")
        outcome = Outcome()
    if outcome.columns is None and np.isinf(evaluator.best_cost):
        # A small budget may allow no complete step, or evaluate only the empty subset, which is not a valid result.
        evaluator.count(1)
        evaluator.solve_and_record(range(problem.min_size))
        if np.isinf(evaluator.best_cost):
            raise NarxsweepError(
                f"Every subset that the search evaluated has an infinite {problem.criterion_name} cost."
            )
    columns = evaluator.best_columns if outcome.columns is None else evaluator.validate_subset(outcome.columns)
    return Run(tuple(columns.tolist()), outcome, evaluator)

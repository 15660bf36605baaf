"""Landscapes beside a loop over `lstsq`, sampled inclusion probabilities, and the runs that adaptive seeds save."""

import time
from functools import partial

import numpy as np
from harness import duration, get_scratch_directory, table, time_calls

import narxsweep

ORDERS = {"ny": 2, "nu": 3, "degree": 2, "constant": False, "criterion": "bic"}  # 20 candidates


def landscapes():
    from oracles import regressors

    draw = partial(narxsweep.load_dataset, input_pole=0.9)
    signals, rng = draw("s2", seed=100).signals, np.random.default_rng(0)
    seconds = time_calls(lambda: narxsweep.compute_landscape(None, signals, **ORDERS))[0]
    _, matrix, target = regressors(signals.u[:, 0], signals.y, 2, 3, 2)
    masks = rng.random((2000, 20)) < 0.5
    peer_seconds = (
        time_calls(lambda: [np.linalg.lstsq(matrix[:, 1:][:, mask], target) for mask in masks])[0] * 2**20 / 2000
    )
    errors, times = [], []
    for name in ("s1", "s2", "s4", "s6"):
        for seed in 100, 101:
            signals = draw(name, seed=seed, length=200).signals
            exact, sampled = (narxsweep.compute_landscape(None, signals, exact=e, **ORDERS) for e in (True, False))
            errors.append((exact.inclusion_probabilities - sampled.inclusion_probabilities).abs().max())
        start_time, signals = time.perf_counter(), narxsweep.load_dataset(name, seed=100).signals
        narxsweep.compute_landscape(None, signals, ny=4, nu=4, degree=3, criterion="bic")
        times.append(time.perf_counter() - start_time)
    rows = [
        ["Exact, 20 candidates", f"{duration(seconds)}; `lstsq`, scaled from 2,000 subsets: {duration(peer_seconds)}"],
        ["Sampled, 165 candidates, four systems", f"{duration(min(times))} to {duration(max(times))}"],
        ["Largest error of a sampled probability, eight problems with low-pass inputs", f"{max(errors):.3f}"],
    ]
    return table(["Landscape", "Result"], rows)


def adaptive_seeds(target=0.05):
    """A fixed design gives every problem and algorithm the seeds that the widest interval needs."""
    overrides = ["seed=0", f"target_half_width={target}", f"results_dir={get_scratch_directory() / 'adaptive'}"]
    runs = narxsweep.run_sweep("hard_consistency", overrides).consistency().query("trials > 1")["runs"]
    return table(
        ["Half-width", "Runs", "Runs of a fixed design"], [[target, f"{runs.sum():,}", f"{runs.max() * len(runs):,}"]]
    )

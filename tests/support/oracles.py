"""Slow reference implementations that share no code with the package, and helpers for running its command."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pandas as pd


def regressors(u, y, ny, nu, degree, constant=True, delay=1):
    """Return the term names, the regressor matrix and the target, computed from their definitions."""
    variables = [(f"y(t-{lag})", y, lag) for lag in range(1, ny + 1)]
    variables += [(f"u(t-{lag})" if lag else "u(t)", u, lag) for lag in range(delay, delay + nu)]
    t = np.arange(max(lag for *_, lag in variables), len(y))
    names, columns = [], []
    for power in range(0 if constant else 1, degree + 1):
        for factors in itertools.combinations_with_replacement(range(len(variables)), power):
            parts = [
                variables[i][0] + (f"^{factors.count(i)}" if factors.count(i) > 1 else "") for i in sorted(set(factors))
            ]
            names.append("*".join(parts) or "1")
            columns.append(math.prod((variables[i][1][t - variables[i][2]] for i in factors), start=np.ones(len(t))))
    return names, np.column_stack(columns), y[t]


def sse(matrix, target):
    scaled = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    residual = target - scaled @ np.linalg.lstsq(scaled, target, rcond=1e-13)[0]
    return residual @ residual


def score(criterion, error, k, n, n_candidates):
    fit = n * np.log(error / n)
    subsets = math.log(math.comb(n_candidates, min(k, n_candidates // 2)))
    return {
        "aic": fit + 2 * k,
        "aicc": fit + 2 * k + 2 * k * (k + 1) / (n - k - 1),
        "bic": fit + k * np.log(n),
        "mdl": fit + k * np.log(n),
        "ebic": fit + k * np.log(n) + 2 * np.clip(36 / np.log(max(n_candidates, 2)) ** 2, 1, 4) * subsets,
        "fpe": error / n * (n + k) / (n - k),
        "sse": error,
    }[criterion]


def least_sse_by_size(matrix, target, max_terms=None):
    columns = range(matrix.shape[1])
    sizes = range(1, (max_terms or matrix.shape[1]) + 1)
    return {k: min(sse(matrix[:, subset], target) for subset in itertools.combinations(columns, k)) for k in sizes}


def noisy_system(seed, n=200, noise=0.05):
    rng = np.random.default_rng(seed)
    u, y = rng.uniform(-1, 1, n), np.zeros(n)
    for t in range(2, n):
        y[t] = 0.5 * y[t - 1] + 0.8 * u[t - 2] - 0.4 * y[t - 2] * u[t - 1] + noise * rng.normal()
    return u, y


NOISY_TERMS = ["y(t-1)", "u(t-2)", "y(t-2)*u(t-1)"]


def stored_rows(directory, table="runs"):
    """Read a table with plain pandas, sorted by id and without its timings."""
    rows = pd.read_parquet(directory / table)
    rows = rows.drop(columns="seconds", errors="ignore").sort_values(f"{table[:-1]}_id", ignore_index=True)
    return rows.map(lambda value: repr(value.tolist()) if isinstance(value, np.ndarray) else value)


def assert_same_rows(directory, other_directory):
    for table in ("runs", "problems"):
        pd.testing.assert_frame_equal(
            stored_rows(directory, table), stored_rows(other_directory, table), check_exact=True, check_like=True
        )


def command(*arguments):
    return [sys.executable, "-m", "narxsweep", *map(str, arguments)]


def run_command(*arguments, **options):
    process = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in process.stderr, process.stderr
    return process

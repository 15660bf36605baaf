"""The peers' side of each measurement. This runs in their own environment."""

import os
import sys
import time
import warnings
from collections import Counter
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from harness import load_signals, time_calls

warnings.simplefilter("ignore")
sys.path += [str(Path(__file__).resolve().parents[1]), str(Path(__file__).resolve().parents[1] / "tests" / "support")]


def _objective(data, orders):
    """BIC of a mask by `lstsq`, the number of candidates, and a list that grows with each call."""
    from oracles import regressors

    _, matrix, target = regressors(*load_signals(data), **orders)
    n, calls = len(target), []

    def cost(mask, weighted=True):
        calls.append(None)
        if not mask.any():
            return 1e30
        chosen = matrix[:, mask]
        residual = target - chosen @ np.linalg.lstsq(chosen, target, rcond=None)[0]
        return residual @ residual * n ** (weighted * mask.sum() / n)

    return cost, matrix.shape[1], calls


def evaluation(data, algorithm, orders, evaluations, population=30):
    cost, width, calls = _objective(data, orders)
    searches = {"abc": _niapy_abc, "bpso": _pyswarms_bpso, "sga": _sga, "mga": _mga, "nsga2": _nsga2, "random": _random}
    search = searches[algorithm]
    search(lambda mask, **_: 1.0 + mask.sum(), width, 2 * population, population)  # imports
    start_time = time.perf_counter()
    search(cost, width, evaluations, population)
    return {"seconds": (time.perf_counter() - start_time) / len(calls)}


def _niapy_abc(cost, width, evaluations, population):
    from niapy.algorithms.basic import ArtificialBeeColonyAlgorithm
    from niapy.problems import Problem
    from niapy.task import Task

    class Selection(Problem):
        def _evaluate(self, x):
            return cost(x > 0.5)

    ArtificialBeeColonyAlgorithm(population, limit=50, seed=0).run(Task(Selection(width, 0, 1), max_evals=evaluations))


def _pyswarms_bpso(cost, width, evaluations, population):
    from pyswarms.discrete import BinaryPSO

    swarm = BinaryPSO(population, width, {"c1": 2, "c2": 2, "w": 1, "k": population, "p": 2}, velocity_clamp=(-4, 4))
    swarm.optimize(lambda masks: np.array([cost(mask > 0) for mask in masks]), evaluations // population, verbose=False)


def _random(cost, width, evaluations, population):
    return min(map(cost, np.random.default_rng(0).random((evaluations, width)) < 0.5))


def _breed(rng, members, mates, crossover):
    tails = np.arange(members.shape[1]) >= rng.integers(1, members.shape[1], (len(members), 1))
    return np.where(tails & (rng.random((len(members), 1)) < crossover), mates, members) ^ (
        rng.random(members.shape) < 0.01
    )


def _sga(cost, width, evaluations, population):
    rng = np.random.default_rng(0)
    members = rng.random((population, width)) < 0.5
    for _ in range(evaluations // population):
        fitness = 1 / np.array([cost(member) for member in members])
        parents = members[rng.choice(population, population, p=fitness / fitness.sum())]
        members = _breed(rng, parents, parents[::-1], 0.6)


def _mga(cost, width, evaluations, population):
    rng = np.random.default_rng(0)
    members = rng.random((population, width)) < 0.5
    costs, (kept, mutated, crossed) = (
        np.array([cost(m) for m in members]),
        np.rint(np.array([0.1, 0.4, 0.8]) * population).astype(int),
    )
    for _ in range(evaluations // population - 1):
        members, costs = members[np.argsort(costs)], np.sort(costs)
        members[kept:mutated] = _breed(rng, members[kept:mutated], members[0], 0)
        members[mutated:crossed] = _breed(
            rng, members[mutated:crossed], members[rng.integers(kept, size=crossed - mutated)], 0.6
        )
        costs[kept:crossed] = [cost(member) for member in members[kept:crossed]]
        for index, immigrant in enumerate(rng.random((population - crossed, width)) < 0.5, crossed):
            if (new := cost(immigrant)) < costs[index]:
                members[index], costs[index] = immigrant, new


def _nsga2(cost, width, evaluations, population):
    rng = np.random.default_rng(0)
    members, points = np.empty((0, width), dtype=bool), np.empty((0, 2))
    children = rng.random((population, width)) < rng.random((population, 1))
    for _ in range(evaluations // population):
        members = np.vstack([members, children])
        points = np.vstack([points, [(child.sum(), np.log(cost(child, weighted=False))) for child in children]])
        fittest = np.array(list(_by_rank_and_crowding(points))[:population])
        members, points = members[fittest], points[fittest]
        first_parents, second_parents = members[rng.integers(population, size=(2, 2, population)).min(axis=0)]
        crossed = (rng.random(members.shape) < 0.5) & (rng.random((population, 1)) < 0.9)
        children = np.where(crossed, second_parents, first_parents) ^ (rng.random(members.shape) < 1 / width)


def _by_rank_and_crowding(points):
    left = np.lexsort(points.T[::-1])
    while len(left):
        is_in_front = points[left, 1] < np.minimum.accumulate(np.append(np.inf, points[left[:-1], 1]))
        front, left = left[is_in_front], left[~is_in_front]
        distances = np.full(len(front), np.inf)
        distances[1:-1] = (np.abs(points[front[2:]] - points[front[:-2]]) / np.ptp(points[front], axis=0)).sum(axis=1)
        yield from front[np.argsort(-distances)]


def _fit(tool, u, y, ny, nu, degree, n_terms=None, refine=False):
    u = u.reshape(len(y), -1)
    if tool == "fastcan":
        from fastcan.narx import make_narx

        options = {"refine_drop": 1, "refine_verbose": 0} if refine else {}
        lags = {"max_delay": max(ny, nu), "include_zero_delay": [False] * u.shape[1]}
        return make_narx(u, y, n_terms, poly_degree=degree, verbose=0, **lags, **options).fit(u, y)
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS, MetaMSS
    from sysidentpy.parameter_estimation import LeastSquares

    xlag = nu if u.shape[1] == 1 else [list(range(1, nu + 1))] * u.shape[1]
    shared = {"ylag": ny, "xlag": xlag, "basis_function": Polynomial(degree), "estimator": LeastSquares()}
    if tool == "frols, extended":
        shared["estimator"] = LeastSquares(unbiased=True)
    if tool == "metamss":
        return MetaMSS(random_state=0, **shared).fit(X=u, y=y[:, None])
    size = {"order_selection": False, "n_terms": n_terms} if n_terms else {"info_criteria": "bic"}
    return FROLS(**size, **shared).fit(X=u, y=y[:, None])


def _free_run(tool, model, u, y):
    u = u.reshape(len(y), -1)
    if tool == "fastcan":
        return model.predict(u, y_init=y[: model.max_delay_])
    return model.predict(X=u, y=y[: model.max_lag, None]).ravel()


def fit(data, tool, window=50, **settings):
    u, y = load_signals(data)
    _fit(tool, u[:300], y[:300], 2, 2, 2, 3)
    seconds, model = time_calls(lambda: _fit(tool, u, y, **settings), warm=False)
    if "test_y" not in (arrays := np.load(data)):
        return {"seconds": seconds}
    error = (_free_run(tool, model, arrays["test_u"], arrays["test_y"]) - arrays["test_y"])[window:]
    return {"seconds": seconds, "rmse": np.sqrt(np.mean(error**2))}


def _regressor_codes(ny, nu, degree):
    """SysIdentPy's code for each candidate, in the order that both packages use."""
    lagged = [*range(1001, 1001 + ny), *range(2001, 2001 + nu)]
    return np.array(list(combinations_with_replacement([0, *lagged], degree)))[:, ::-1]


def objective(data, tool, orders, subsets):
    """Seconds for each subset's PRESS or free run, and its error. NumPy's side has the matrix at hand."""
    from oracles import regressors
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.parameter_estimation import LeastSquares
    from sysidentpy.simulation import SimulateNARMAX

    (u, y), codes = load_signals(data), _regressor_codes(**orders)
    _, matrix, target = regressors(u, y, **orders)

    def by_qr(subset):
        basis = np.linalg.qr(matrix[:, subset])[0]
        return np.sum(((target - basis @ (basis.T @ target)) / (1 - np.einsum("ij,ij->i", basis, basis))) ** 2)

    def by_pinv(subset):
        hat = matrix[:, subset] @ np.linalg.pinv(matrix[:, subset])
        return np.sum(((target - hat @ target) / (1 - np.diag(hat))) ** 2)

    def free_run(subset):
        simulator = SimulateNARMAX(basis_function=Polynomial(orders["degree"]), estimator=LeastSquares())
        start = len(y) - len(target) - (codes[subset] % 1000).max()  # so that it fits and predicts the same rows
        x, measured = u[start:, None], y[start:, None]
        run = simulator.simulate(X_train=x, y_train=measured, X_test=x, y_test=measured, model_code=codes[subset])
        return np.sum((run - measured) ** 2)

    error = {"SysIdentPy": free_run, "NumPy's QR": by_qr, "NumPy's pinv": by_pinv}[tool]
    seconds, errors = time_calls(lambda: list(map(error, subsets)))
    return {"seconds": seconds / len(subsets), "errors": errors}


def floating(data, ny, nu, degree, n_terms):
    from oracles import regressors
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import OSF
    from sysidentpy.parameter_estimation import LeastSquares

    u, y = load_signals(data)
    settings = {"ylag": ny, "xlag": nu, "basis_function": Polynomial(degree), "estimator": LeastSquares()}
    search = OSF(order_selection=False, n_terms=n_terms, **settings)
    seconds, model = time_calls(lambda: search.fit(X=u[:, None], y=y[:, None]), warm=False)
    names = dict(zip(map(tuple, _regressor_codes(ny, nu, degree)), regressors(u, y, ny, nu, degree)[0], strict=True))
    return {"seconds": seconds, "names": [names[tuple(code)] for code in model.final_model]}


def use_model(data, tool, operation, **orders):
    from sysidentpy.residues.residues_correlation import compute_cross_correlation, compute_residues_autocorrelation

    u, y = load_signals(data)
    model = _fit(tool, u, y, n_terms=10, **orders)

    def one_step():
        return model.predict(X=u[:, None], y=y[:, None], steps_ahead=1)

    def validation():
        predicted = one_step()
        compute_residues_autocorrelation(y[:, None], predicted)
        compute_cross_correlation(y[:, None], predicted, u[:, None])
        _free_run(tool, model, u, y)

    work = {
        "free run": lambda: _free_run(tool, model, u, y),
        "one step": one_step,
        "validation": validation,
        "refinement": lambda: _fit(tool, u, y, n_terms=10, **orders).fit(u[:, None], y, coef_init="one_step_ahead"),
    }[operation]
    seconds, result = time_calls(work, warm=len(y) < 5000)
    error = _free_run(tool, result, u, y) - y if operation == "refinement" else 0.0
    return {"seconds": seconds, "rmse": np.sqrt(np.mean(error**2))}


def _name(factors):
    powers = Counter(sorted(factors, key=lambda factor: (factor[0] != "y", factor[1])))
    return "*".join(f"{signal}(t-{lag})" + (f"^{p}" if p > 1 else "") for (signal, lag), p in powers.items()) or "1"


def recover(data, cases, tool):
    arrays = dict(np.load(data))

    def terms(i, orders, truth):
        u, y = arrays[f"u{i}"], arrays[f"y{i}"]
        if tool != "fastcan":
            codes = _fit(tool, u, y, **orders).final_model
            return [_name([("yu"[code // 1000 - 1], code % 1000) for code in row if code]) for row in codes]
        # Told the true size, and not blamed for the constant that it always has.
        model = _fit(tool, u, y, n_terms=len(set(truth) - {"1"}), refine=True, **orders)
        rows = zip(model.feat_ids_.tolist(), model.delay_ids_.tolist(), strict=True)
        return [_name([("uy"[f], d) for f, d in zip(*row, strict=True) if f >= 0]) for row in rows] + ["1"] * (
            "1" in truth
        )

    def attempt(i, case):
        try:
            return terms(i, *case)
        except ValueError, np.linalg.LinAlgError, IndexError:
            return []

    attempt(0, cases[0])
    seconds, found = time_calls(lambda: [attempt(i, case) for i, case in enumerate(cases)], warm=False)
    return {"seconds": seconds / len(cases), "terms": found}


def read(path, **options):
    def work():
        import pandas as pd

        return (pd.read_excel if path.endswith("xlsx") else pd.read_csv)(path, **options)

    return {"first": time_calls(work, warm=False, seconds=0)[0], "seconds": time_calls(work)[0]}


def empty_jobs(tool, count):
    """Seconds for each job that does nothing, on a Ray that is already running."""
    import ray  # noqa: F401  (it brings the psutil that the session needs)

    from narxsweep.sweep.execution import ray_session

    with ray_session.open_ray_session(None, None):
        start_time = time.perf_counter()
        if tool == "tune":
            from ray import tune

            config = tune.RunConfig(verbose=0, storage_path=str(Path.cwd() / "tune"))
            space = {"x": tune.grid_search(list(range(count)))}
            options = {"param_space": space, "run_config": config, "tune_config": tune.TuneConfig(reuse_actors=True)}
            assert not tune.Tuner(lambda config: {"score": 0}, **options).fit().errors
        else:
            import argparse

            import hydra

            argparse.ArgumentParser._check_help = lambda *_: None  # Python 3.14 refuses one of Hydra's help texts
            sys.argv = ["job", "--multirun", "hydra/launcher=ray", f"+x=range({count})"]
            os.environ["HYDRA_MAIN_MODULE"] = "__main__"
            hydra.main(version_base=None)(lambda config: 0)()
        return {"seconds": (time.perf_counter() - start_time) / count}

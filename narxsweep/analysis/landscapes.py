"""The landscapes of a sweep's problems, and the models in which unsuccessful runs ended."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.analysis.labels import is_task_only
from narxsweep.analysis.tables import ResultTables
from narxsweep.sweep.storage.schema import OK

if TYPE_CHECKING:
    from narxsweep.search.problem import Problem

MAX_LISTED_FAILURES = 20  # per problem
_SUMMARY = ("is_exact", "n_local_optima", "global_basin_share", "fitness_distance_correlation", "r_hat")


def compute_landscapes(results: ResultTables, exact: bool | None = None) -> pd.DataFrame:
    """Describe the landscape of each problem. This loads its data again, and never runs your own code.

    Parameters
    ----------
    exact : bool or None, default None
        As for `narxsweep.compute_landscape`.

    Returns
    -------
    pandas.DataFrame
        For each problem: `is_exact`, `n_local_optima`, `global_basin_share` with `basin_low` and `basin_high`,
        `fitness_distance_correlation`, `n_near_optimal` and `r_hat`.
    """
    from narxsweep.search.landscape.analysis import analyse_landscape  # loads Numba, which no other statistic needs

    rows = []
    for problem_id, label in _list_searched_problems(results).items():
        landscape = analyse_landscape(_load_problem(results, problem_id), exact)
        row = {"problem_id": problem_id, "problem": label} | {name: getattr(landscape, name) for name in _SUMMARY}
        low, high = landscape.global_basin_interval
        rows.append(row | {"basin_low": low, "basin_high": high, "n_near_optimal": len(landscape.near_optimal_models)})
    return pd.DataFrame(rows, columns=["problem_id", "problem", *_SUMMARY, "basin_low", "basin_high", "n_near_optimal"])


def list_failure_models(results: ResultTables) -> pd.DataFrame:
    """List the models in which unsuccessful runs ended, up to the 20 most frequent of each problem.

    Returns
    -------
    pandas.DataFrame
        For each problem, algorithm and `structure`: the `runs` that ended there, its `gap`, and `is_local_optimum`,
        which is true if no addition or removal of one term lowers its cost.
    """
    runs, rows = results.select(["problem_id", "algorithm", "status", "success", "gap", "terms"]), []
    failed = runs[(runs["status"] == OK) & ~runs["success"].fillna(True).astype(bool)]
    structures = pc.binary_join(pa.array(failed["terms"], pa.list_(pa.string())), "\n")
    failed = failed.assign(terms=pd.array(structures, dtype="str"))
    labels = _list_searched_problems(results)
    for problem_id, own in failed.groupby("problem_id", sort=False):
        problem = _load_problem(results, str(problem_id))
        counts = own.groupby(["algorithm", "terms"], sort=False)["gap"].agg(["size", "min"])
        for (algorithm, structure), count, gap in counts.nlargest(MAX_LISTED_FAILURES, "size").itertuples():
            terms = tuple(structure.split("\n"))
            rows.append(
                [
                    problem_id,
                    labels[problem_id],
                    algorithm,
                    " + ".join(terms),
                    count,
                    gap,
                    _is_local_optimum(problem, terms),
                ]
            )
    return pd.DataFrame(
        rows, columns=["problem_id", "problem", "algorithm", "structure", "runs", "gap", "is_local_optimum"]
    )


def _list_searched_problems(results: ResultTables) -> dict[Any, str]:
    problems = results.current_problems
    problems = problems[~is_task_only(problems) & (problems["status"] == OK)]
    return dict(zip(problems["problem_id"], problems["problem"], strict=True))


def _load_problem(results: ResultTables, problem_id: str) -> "Problem":
    from narxsweep.sweep.replay import load_stored_problem  # loads Numba and Hydra

    return load_stored_problem(results.problem(problem_id))


def _is_local_optimum(problem: "Problem", terms: tuple[str, ...]) -> bool:
    candidates = problem.design.candidates
    mask = np.array([candidates.term(column).name in terms for column in range(len(candidates))])
    neighbours = (mask ^ np.eye(len(mask), dtype=np.bool_))[candidates.n_forced :]
    cost = problem.compute_cost(np.flatnonzero(mask).tolist()) if mask.any() else np.inf
    allowed = (each for each in neighbours if 0 < each.sum() <= problem.design.max_terms)
    return all(problem.compute_cost(np.flatnonzero(each).tolist()) > cost for each in allowed)

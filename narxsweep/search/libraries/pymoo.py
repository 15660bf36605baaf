"""pymoo's optimisers. Each is an attribute of this module, created on first access.

Single-objective optimisers minimise the cost. Multi-objective ones minimise the size and the log error.
"""

from contextlib import suppress
from functools import cache
from importlib import import_module
from inspect import signature
from pkgutil import iter_modules
from typing import Any

import numpy as np

from narxsweep.search.algorithms.nsga2 import evaluate_size_and_error
from narxsweep.search.evaluator import BudgetExhausted, Evaluator
from narxsweep.search.libraries.optimiser import MAX_COST, LibraryOptimiser, create_adapter

SINGLE_OBJECTIVE_PACKAGE, MULTI_OBJECTIVE_PACKAGE = "pymoo.algorithms.soo.nonconvex", "pymoo.algorithms.moo"
DEFAULT_DIRECTION_COUNT = 50  # number of reference directions, unless `pop_size` is given


class PymooOptimiser(LibraryOptimiser):
    def build(self, seed: int) -> Any:
        settings: dict[str, Any] = {
            name: np.array(value) if isinstance(value, list) else value for name, value in self.settings.items()
        }
        if "ref_dirs" in signature(self.optimiser).parameters:
            weights = np.linspace(0, 1, settings.pop("pop_size", DEFAULT_DIRECTION_COUNT))
            settings["ref_dirs"] = np.column_stack([weights, 1 - weights])
        return self.optimiser(**settings)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        from pymoo.core.problem import Problem
        from pymoo.optimize import minimize

        is_multi_objective = self.optimiser.__module__.startswith(MULTI_OBJECTIVE_PACKAGE)
        limit, seed = min(self.max_evaluations, evaluator.remaining), int(rng.integers(1, 2**31))

        class Selection(Problem):
            def _evaluate(self, x: Any, out: dict[str, Any], *_: Any, **__: Any) -> None:
                masks = (np.asarray(x, dtype=float) > 0.5)[: limit - evaluator.evaluations]
                out["F"] = (
                    evaluate_size_and_error(evaluator, masks)
                    if is_multi_objective
                    else np.minimum(evaluator(masks), MAX_COST)
                )
                if evaluator.evaluations >= limit:  # pymoo itself would finish the generation
                    raise BudgetExhausted

        problem = Selection(n_var=evaluator.n_candidates, n_obj=1 + is_multi_objective, xl=0.0, xu=1.0)
        with np.errstate(all="ignore"):
            minimize(problem, self.build(seed), ("n_eval", limit), seed=seed, copy_algorithm=False)


@cache
def _find_optimisers() -> dict[str, type]:
    from pymoo.core.algorithm import Algorithm

    optimisers: dict[str, type] = {}
    for package in SINGLE_OBJECTIVE_PACKAGE, MULTI_OBJECTIVE_PACKAGE:
        for module in iter_modules(import_module(package).__path__, f"{package}."):
            with suppress(Exception):  # modules with missing dependencies raise a plain Exception
                classes = (member for member in vars(import_module(module.name)).values() if isinstance(member, type))
                optimisers |= {
                    c.__name__: c for c in classes if issubclass(c, Algorithm) and c.__module__ == module.name
                }
    return optimisers


@cache
def __getattr__(name: str) -> type:
    return create_adapter(PymooOptimiser, "pymoo", name, _find_optimisers)

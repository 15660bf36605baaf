"""NiaPy's optimisers. Each is an attribute of this module, created on first access."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from narxsweep.search.evaluator import Evaluator
from narxsweep.search.libraries.optimiser import MAX_COST, LibraryOptimiser, create_adapter


class NiaPyOptimiser(LibraryOptimiser):
    def build(self, seed: int) -> Any:
        return self.optimiser(seed=seed, **self.settings)

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        from niapy.problems import Problem
        from niapy.task import Task

        class Selection(Problem):
            def _evaluate(self, x: Any) -> float:
                return min(evaluator(np.asarray(x) > 0.5), MAX_COST)

        # Some optimisers derive their schedule from the evaluation limit, so pass the effective limit.
        limit, optimiser = min(self.max_evaluations, evaluator.remaining), self.build(int(rng.integers(2**32)))
        task = Task(Selection(evaluator.n_candidates, 0.0, 1.0), max_evals=limit, max_iters=limit)
        with np.errstate(all="ignore"):
            optimiser.run(task)
        # Outside the main thread and process, NiaPy stores exceptions instead of raising them.
        if optimiser.bad_run():
            raise optimiser.exception


def _find_optimisers() -> dict[str, type]:
    from niapy.algorithms import Algorithm

    modules = (import_module(f"niapy.algorithms.{family}") for family in ("basic", "modified", "other"))
    members = {name: member for module in modules for name, member in vars(module).items()}
    return {name: cls for name, cls in members.items() if isinstance(cls, type) and issubclass(cls, Algorithm)}


@cache
def __getattr__(name: str) -> type:
    return create_adapter(NiaPyOptimiser, "niapy", name, _find_optimisers)

"""`Results` built from runs in memory, for testing the statistics."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa

from narxsweep.analysis.labels import make_family_labels, make_problem_labels
from narxsweep.results import Results

DEFAULT_COLUMNS = {"dataset": "d", "dataset_seed": 0, "preprocessing": "none", "criterion": "aic", "algorithm": "a"}
DEFAULT_COLUMNS |= {"status": "ok", "gap": 0.0, "evaluations": 1000, "true_terms": None}
TARGETS = {"dma": "narxsweep.search.algorithms.dma.DeterministicMutation"}
PROBLEM_COLUMNS = ["dataset", "dataset_seed", "preprocessing", "criterion"]


class InMemoryResults(Results):
    """Results built from runs given in a test. A run's seed is its index, unless it is given."""

    def __init__(self, runs, settings=()):
        runs = pd.DataFrame(runs)
        runs = runs.assign(**{key: value for key, value in DEFAULT_COLUMNS.items() if key not in runs})
        runs["problem_id"] = runs.groupby(PROBLEM_COLUMNS, sort=False).ngroup().astype(str)
        runs["variant_id"] = runs.groupby(["algorithm", *settings], sort=False, dropna=False).ngroup().astype(str)
        derived = {"seed": runs.groupby(["problem_id", "variant_id"]).cumcount(), "cost": 1 + runs["gap"]}
        derived |= {"success": runs["gap"] <= 1e-9, "evaluations_to_best": np.arange(len(runs)) % 997 + 1}
        runs = runs.assign(**{key: value for key, value in derived.items() if key not in runs})
        for name in runs.columns.drop("true_terms"):
            if isinstance(runs[name].iloc[0], list):
                runs[name] = pd.arrays.ArrowExtensionArray(pa.array(runs[name].tolist()))
        self._rows, self.columns = runs, list(runs.columns.drop("true_terms"))
        problems = runs.drop_duplicates("problem_id")[["problem_id", *PROBLEM_COLUMNS, "true_terms"]]
        self.problems = problems.assign(
            problem=make_problem_labels(problems),
            family=make_family_labels(problems),
            certified=True,
            reference="certified",
        ).assign(superseded=False, proved_to=0)
        options = {name: {"_target_": TARGETS.get(name, f"mine.{name}")} for name in runs["algorithm"].unique()}
        self.sweeps = [SimpleNamespace(started=0, tags={}, config={"algorithm": options})]
        self.missing = runs[["problem_id", "algorithm"]].drop_duplicates().assign(missing=0)

    __repr__ = object.__repr__

    def select(self, columns):
        return self._rows[list(dict.fromkeys(columns))].copy()


def make_runs(successes, runs, **shared):
    return [{"gap": 0.0 if run < successes else 0.5, **shared} for run in range(runs)]

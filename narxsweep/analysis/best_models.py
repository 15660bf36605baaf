"""The best model known for each problem and for each data set, and the models of stored runs."""

from typing import TYPE_CHECKING

import pandas as pd

from narxsweep.analysis.labels import make_data_set_labels
from narxsweep.analysis.tables import ResultTables

if TYPE_CHECKING:
    from narxsweep.models.polynomial.model import Model

ERRORS = ["n_terms", "sse", "error_index", "mse_train", "mse_test", "mse_free_run_test"]
PASSES = "passes_correlation_tests"


def get_best_models(results: ResultTables) -> pd.DataFrame:
    """Return each solved problem, with the size and errors of its best known model.

    That model is the reference search's, unless a run has a lower cost. `interleaved` marks the problems whose test
    rows share samples with their training rows.
    """
    columns = [*ERRORS, PASSES, "recovered", "model_diverged"]
    problems = results.current_problems.set_index("problem_id")
    best = problems[[f"optimal_{column}" for column in columns]].set_axis(columns, axis=1).astype(float)
    if problems["reference_beaten"].any():
        runs = results.best_runs(columns).reindex(problems.index[problems["reference_beaten"]])
        best.loc[runs.index] = runs[columns].astype(float)
    split_settings = problems.reindex(columns=["preprocessing_split", "dataset_test_length"])
    has_test_record = split_settings["dataset_test_length"].astype(float) > 0
    best["interleaved"] = (split_settings["preprocessing_split"] == "interleaved") & ~has_test_record
    return problems.join(best).dropna(subset="n_terms").reset_index()


def get_best_per_data_set(results: ResultTables) -> pd.DataFrame:
    """Return each data set's row of `get_best_models` with the minimum test error, or else training error.

    Scores are not comparable across problems, so errors are used. Only a family's first realisation is considered,
    because the minimum over many has selection bias. `judged_on` is "test" or "training", and `rivals` counts the
    families that were compared.
    """
    best = get_best_models(results).drop_duplicates("family")
    best = best.assign(data_set=make_data_set_labels(best))
    has_test_error = best.groupby("data_set")["mse_test"].transform("count") > 0
    best["judged_on"] = has_test_error.map({True: "test", False: "training"})
    best["rivals"] = best.groupby("data_set")["family"].transform("size")
    error = best["mse_test"].where(has_test_error, best["mse_train"]).fillna(float("inf"))
    return best.loc[error.groupby(best["data_set"], sort=False).idxmin()]


def load_run_model(results: ResultTables, run_id: str) -> "Model":
    """Load a stored run's model. This needs no data.

    Parameters
    ----------
    run_id : str
        A value of the column `run_id` of `runs`.

    Returns
    -------
    Model
        The model that the run returned.
    """
    from narxsweep.sweep.stored_model import load_stored_model  # loads Numba, which no statistic needs

    run = results.run(run_id)
    return load_stored_model(results.problem(run["problem_id"]), run)


def best_model(results: ResultTables, problem_id: str) -> "Model":
    """Load the best model known for a problem.

    Parameters
    ----------
    problem_id : str
        A value of the column `problem_id` of `problems`.

    Returns
    -------
    Model
        The reference search's model, or that of a run with a lower cost.
    """
    from narxsweep.sweep.stored_model import load_stored_model  # loads Numba, which no statistic needs

    run_id = results.best_run(problem_id)
    return load_run_model(results, run_id) if run_id else load_stored_model(results.problem(problem_id))

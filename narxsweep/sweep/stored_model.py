"""A model from its stored row."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.models.loading import parse_model
from narxsweep.models.polynomial.equation_text import MAX_DIGITS
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.preprocessing.scaling import Scaler
from narxsweep.sweep.storage.schema import OK
from narxsweep.terms.parser import parse_term
from narxsweep.utils.text import format_count

Row = Mapping[str, Any]


def load_stored_model(problem: Row, run: Row | None = None) -> Model:
    """Return the model of `run`, or the problem's optimum if `run` is None. No data is loaded."""
    source = problem if run is None else run
    if source["status"] != OK or problem["status"] != OK:
        raise NarxsweepError(f"There is no model: {source['error'] or problem['error']}")
    if run is not None and run["model_file"]:
        return cast(Model, parse_model(run["model_file"].encode(), f"The model of run {run['run_id']}"))
    if run is not None and run["terms"] is None:
        raise NarxsweepError(f"Only the measures of a model of {run['estimator']} are stored. `replay` fits it again.")
    if problem["optimum"] is None:
        raise NarxsweepError("This problem is a task with no candidate terms, so it has no optimum.")
    if run is None:
        run = {key.removeprefix("optimal_"): value for key, value in problem.items()}
        run |= {"score": problem["optimum"], "algorithm": "exact"}
    names, offset, scale = tuple(problem["signal_names"]), problem["scaler_offset"], problem["scaler_scale"]
    proved = run.get("proved_size")
    # Rows of format version 1 have no noise model, spikes or sample time.
    noise_model = NoiseModel(
        run.get("chosen_noise_model") or "white",
        tuple(parse_term(name, names) for name in run.get("noise_terms") or ()),
        np.array(run.get("noise_coefficients") or [], dtype=np.float64),
        np.array(run.get("noise_standard_errors") or [], dtype=np.float64),
        run.get("noise_sd") or np.nan,
    )
    return Model(
        terms=tuple(parse_term(name, names) for name in run["terms"]),
        coefficients=np.array(run["coefficients"]),
        standard_errors=np.array(run["standard_errors"], dtype=np.float64),
        names=names,
        scaler=None if offset is None else Scaler(np.array(offset), np.array(scale)),
        output_limit=problem["output_limit"],
        noise_model=noise_model,
        outliers=tuple(run.get("outlier_samples") or ()),
        digits=run.get("printed_digits") or MAX_DIGITS,
        sample_time=problem.get("model_sample_time"),
        decimation=problem.get("model_decimation") or problem.get("dataset_decimate") or 1,
        notes=()
        if run["certified"] or not proved
        else (f"No model of up to {format_count(proved, 'term')} is better.",),
        n_rows=problem["n_train"],
        **{key: run[key] for key in ("sse", "score", "criterion", "algorithm", "certified", "lower_bound", "refined")},
    )

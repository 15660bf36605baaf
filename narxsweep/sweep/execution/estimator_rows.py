"""The row of a run of any estimator other than `polynomial`."""

import time
from typing import Any

import numpy as np

from narxsweep.diagnostics.correlation import run_correlation_tests
from narxsweep.diagnostics.validation import compute_errors, compute_residuals
from narxsweep.estimators.task import fit_task, predict_rows
from narxsweep.models.base import BaseModel
from narxsweep.models.polynomial.model import Model
from narxsweep.models.portable import PortableModel
from narxsweep.search.design import Design
from narxsweep.search.run import create_random_stream
from narxsweep.sweep.execution.result_rows import compare_terms, describe_polynomial, get_true_terms
from narxsweep.sweep.jobs import Variant


def compute_estimator_row(design: Design, variant: Variant, stream_key: int, seed: int) -> dict[str, Any]:
    """Fit a new instance of the estimator, and score its model on the task's training and test rows."""
    estimator, start_time = variant.method.build(), time.perf_counter()
    model = fit_task(estimator, design, seed, create_random_stream(stream_key, seed))
    row: dict[str, Any] = {"seconds": time.perf_counter() - start_time, "certified": False, "model_diverged": False}
    for split, samples in {"train": (design.signals, design.train), "test": design.get_test_data()}.items():
        if not (samples and len(samples[1])):
            continue
        signals, rows = samples
        free_run = predict_rows(model, signals, rows)
        row[f"mse_free_run_{split}"] = compute_errors(signals.y, free_run, rows).mse
        row["model_diverged"] |= free_run.diverged_at is not None
        if isinstance(model, BaseModel):  # any other model only simulates
            one_step = predict_rows(model, signals, rows, one_step=True)
            errors = compute_errors(signals.y, one_step, rows)
            row |= {f"mse_{split}": errors.mse, f"max_error_{split}": errors.max_error}
            if split == "train":
                residuals = compute_residuals(signals.y, one_step, rows)
                row |= {"error_index": errors.error_index}
                row |= {"passes_correlation_tests": _passes_tests(model, design, residuals)}
    if isinstance(model, PortableModel):
        row["model_file"] = model.to_json()
    if isinstance(model, Model):
        row |= describe_polynomial(model)
        row |= compare_terms(row["terms"], get_true_terms(design))
        if "recovered" in row and (bool(model.scaler) != bool(design.scaler) or model.get_stride(design.signals) > 1):
            row["recovered"] = False  # terms of the same name apply to other signals
    return row


def _passes_tests(model: BaseModel, design: Design, residuals: np.ndarray) -> bool:
    signals, stride = design.signals, model.get_stride(design.signals)
    tests = run_correlation_tests(signals.decimate(stride), residuals[signals.positions() % stride == 0], model.order)
    return all(test.passed for test in tests)

"""Validation of a model on a stored problem's data."""

from typing import NamedTuple

import numpy as np

from narxsweep.analysis.tables import ResultTables
from narxsweep.diagnostics.validation import Validation, validate_outputs
from narxsweep.models.base import BaseModel
from narxsweep.sweep.replay import load_stored_design


class StoredValidation(NamedTuple):
    validation: Validation
    split: str
    has_test_record: bool


def validate_on_problem(results: ResultTables, model: BaseModel, problem_id: str) -> StoredValidation:
    """Validate on the problem's test rows, or on its training rows if it has none."""
    design = load_stored_design(results.problem(problem_id))
    held_out = design.get_test_data()
    validation = validate_outputs(model, *(held_out or (design.signals, np.unique(design.train))))[0]
    return StoredValidation(validation, "test" if held_out else "training", design.dataset.test is not None)

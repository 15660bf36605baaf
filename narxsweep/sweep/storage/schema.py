"""How a sweep's settings become columns, and how tables with different columns are joined."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from narxsweep.sweep.storage.result_columns import RUN_RESULT, TERM_SETTINGS

OK, FAILED, DIVERGED = "ok", "failed", "diverged"
POLYNOMIAL = "polynomial"  # the estimator that runs searches
RECORDED_PREFIX = "recorded_"  # of the columns that a search fills through `Evaluator.record_value`

PROBLEM_IDENTITY = ("problem_id", "data_id", "task_id", "n_candidates", "n_train")
PROBLEM_GROUPS = ("dataset", "preprocessing", "criterion")
_RESERVED = {*RUN_RESULT.names, *PROBLEM_IDENTITY, *TERM_SETTINGS, *PROBLEM_GROUPS}
_RESERVED |= {
    "estimator",
    "algorithm",
    "init_window",
    "variant_id",
    "variant_config",
    "refine",
    "budget",
    "noise_model",
    "success",
    "gap",
    "hypervolume",
    "front_share",
    "superseded",
    "problem",
}


def get_setting_column(name: str) -> str:
    """Return the column of an algorithm's setting: `name`, or `algorithm_NAME` if `name` is reserved."""
    is_reserved = name in _RESERVED or name.startswith(
        tuple(f"{group}_" for group in (*PROBLEM_GROUPS, "estimator", "recorded"))
    )
    return f"algorithm_{name}" if is_reserved else name


def defines_problem(column: str) -> bool:
    return column in (*TERM_SETTINGS, "noise_model", "init_window") or column.partition("_")[0] in PROBLEM_GROUPS


def defines_search(column: str) -> bool:
    """Return True for a problem setting that only the `polynomial` estimator has."""
    return column in (*TERM_SETTINGS, "noise_model") or column.partition("_")[0] == "criterion"


def is_algorithm_setting(column: str) -> bool:
    """Return True if `column` is a setting of an algorithm or estimator, `refine` or `budget`."""
    if column.startswith(RECORDED_PREFIX):
        return False
    return column in ("refine", "budget") or not (column in _RESERVED or defines_problem(column))


def make_typed_column(values: Sequence[Any]) -> pa.Array:
    """Return `values` as a numeric or boolean array if their types allow, and otherwise as strings."""
    kinds = {type(value) for value in values} - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def unify_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return one schema that can hold the rows of all `schemas`."""
    types: dict[str, pa.DataType] = {}
    for field in (field for schema in schemas for field in schema):
        known = types.setdefault(field.name, field.type)
        if known != field.type:
            types[field.name] = pa.float64() if {known, field.type} == {pa.int64(), pa.float64()} else pa.string()
    return pa.schema(types)


def cast_to_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    present = set(table.schema.names)
    columns = [table[f.name].cast(f.type) if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.table(columns, schema=schema)

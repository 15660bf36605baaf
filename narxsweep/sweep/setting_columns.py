"""Adding the problem and setting columns to workers' results."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from narxsweep.sweep.config.options import Choice
from narxsweep.sweep.config.targets import escape_surrogates
from narxsweep.sweep.jobs import ProblemSpec, Variant
from narxsweep.sweep.plan import Plan
from narxsweep.sweep.storage.result_columns import PROBLEM_RESULT, RUN_RESULT
from narxsweep.sweep.storage.schema import POLYNOMIAL, RECORDED_PREFIX, get_setting_column, make_typed_column


class SettingColumns:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # A setting that every choice leaves at its neutral default is in no id, and gets no column either.
        choices = (choice for options in plan.config.options.values() for each in options for choice in each.choices)
        self._identifying = {(choice.target, name) for choice in choices for name in choice.record["settings"]}
        self._problems = _build_table([self._describe_problem(spec) for spec in plan.problems])
        self._variants = _build_table([self._describe_variant(variant) for variant in plan.variants])
        first, *results = RUN_RESULT
        self.run_schema = pa.schema([first, *self._problems.schema, *self._variants.schema, *results])
        self.problem_schema = pa.schema([*self._problems.schema, *PROBLEM_RESULT, ("config", pa.string())])

    def build_run_table(self, results: pa.Table) -> pa.Table:
        labels = [*self._problems.take(results["problem"]).columns, *self._variants.take(results["variant"]).columns]
        first, *others = results.select(RUN_RESULT.names).columns
        table = pa.table([first, *labels, *others], schema=self.run_schema)
        for name in results.column_names:
            if name.startswith(RECORDED_PREFIX):
                table = table.append_column(name, results[name])
        return table

    def build_problem_table(self, results: list[dict[str, Any]]) -> pa.Table:
        indices = [row["problem"] for row in results]
        configs = [json.dumps(self._plan.problem_configs[index], default=str) for index in indices]
        columns = [*self._problems.take(indices).columns, *pa.Table.from_pylist(results, PROBLEM_RESULT).columns]
        return pa.table([*columns, configs], schema=self.problem_schema)

    def _describe_problem(self, spec: ProblemSpec) -> dict[str, Any]:
        source = self._plan.sources[spec.source]
        row: dict[str, Any] = {"problem_id": spec.id, "data_id": source.data_id, "task_id": spec.task_id}
        choices = {"dataset": source.choice, "preprocessing": spec.preprocessing, "criterion": spec.criterion}
        for group, choice in choices.items():
            if choice:
                settings = _flatten_settings(self._get_settings(choice))
                row |= {group: choice.name} | {f"{group}_{key}": value for key, value in settings.items()}
        if spec.criterion:
            row |= self._get_settings(spec.terms) | {"noise_model": spec.noise_model, "n_candidates": spec.n_candidates}
        return row | {"n_train": spec.n_rows, "init_window": spec.init_window}

    def _describe_variant(self, variant: Variant) -> dict[str, Any]:
        settings = _flatten_settings(self._get_settings(variant.method))
        return {
            "variant_id": variant.id,
            "estimator": POLYNOMIAL if variant.is_search else variant.method.name,
            "algorithm": variant.method.name,
            **{
                get_setting_column(key) if variant.is_search else f"estimator_{key}": value
                for key, value in settings.items()
            },
            "refine": variant.refine,
            "budget": variant.budget,
            "variant_config": json.dumps(variant.config, default=str),
        }

    def _get_settings(self, choice: Choice) -> dict[str, Any]:
        return {name: value for name, value in choice.settings.items() if (choice.target, name) in self._identifying}


def _flatten_settings(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """Return `settings`, plus each key of a nested dict as `setting_key`, so that it gets a typed column."""
    inner = ((name, _flatten_settings(value)) for name, value in settings.items() if isinstance(value, dict))
    return {f"{name}_{key}": value for name, keys in inner for key, value in keys.items()} | dict(settings)


def _build_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    """Return `rows` as a table. A setting that is always None has no type, and gets no column."""
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    values = ([row.get(name) for row in rows] for name in names)
    columns = (
        make_typed_column([escape_surrogates(v) if isinstance(v, str) else v for v in column]) for column in values
    )
    return pa.table(dict(zip(names, columns, strict=True)))

"""Runs filtered by their settings, from columns that are read once and kept in memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd

from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.schema import PROBLEM_GROUPS

MAX_LISTED_VALUES = 24  # a number with more distinct values is filtered by `N_RANGES` ranges of equal frequency
N_RANGES = 8
NO_VALUE = "default"
_STATISTICS_COLUMNS = ["problem_id", "variant_id", "algorithm", "seed", "status", "cost", "success", "gap"]
_STATISTICS_COLUMNS += ["evaluations", "evaluations_to_best"]


class FilteredRuns(ResultTables):
    """A view that every statistic accepts. References still come from the whole directory."""

    def __init__(self, directory: Location) -> None:
        self._source = ResultTables(directory)
        vars(self).update(vars(self._source))  # shares the open tables
        self._columns = dict(self._source.select([*_STATISTICS_COLUMNS, *self.algorithm_settings]).items())
        self._n_runs = len(self._columns["seed"])
        self._codes = {name: pd.factorize(self._columns[name]) for name in ("problem_id", "variant_id", "status")}
        self._rows: np.ndarray | None = None

    @cached_property
    def settings(self) -> dict[str, tuple[str, pd.Series]]:
        """For each setting that varies: the column that determines it, and its value for each code of that column."""
        first_rows = np.unique(self._codes["variant_id"][0], return_index=True)[1]
        variants = pd.DataFrame({n: self._columns[n].iloc[first_rows] for n in ("algorithm", *self.algorithm_settings)})
        problems = self._source.current_problems.set_index("problem_id").reindex(self._codes["problem_id"][1])
        settings = {"algorithm": ("variant_id", variants["algorithm"])}
        for name in problems.filter([*PROBLEM_GROUPS, *self.problem_settings]):
            # A setting that only follows its group's option, as a data set's equation does, is left out.
            group = next((group for group in PROBLEM_GROUPS if str(name).startswith(group)), "dataset")
            counts = problems[name].groupby(problems[group]).nunique(dropna=False) if group in problems else None
            if name == group or counts is None or (counts > 1).any():
                settings[str(name)] = "problem_id", problems[name]
        for name in self.algorithm_settings:
            if (variants[name].groupby(variants["algorithm"]).nunique(dropna=False) > 1).any():
                settings[name] = "variant_id", variants[name]
        settings["status"] = "status", pd.Series(self._codes["status"][1])
        return {name: each for name, each in settings.items() if each[1].nunique(dropna=False) > 1}

    def list_filter_options(self) -> dict[str, list[str]]:
        """Return the values, or ranges `LOW..HIGH`, that each varying setting offers."""
        options = {}
        for name, (key, values) in self.settings.items():
            distinct = values[self._find_applicable(key, values)].drop_duplicates()
            if pd.api.types.is_numeric_dtype(distinct):
                distinct = distinct.sort_values()
                if len(distinct) > MAX_LISTED_VALUES:
                    ranges = np.array_split(distinct.dropna().to_numpy(), N_RANGES)
                    distinct = pd.Series([f"{_format_value(each[0])}..{_format_value(each[-1])}" for each in ranges])
            options[name] = list(map(_format_value, distinct))
        return options

    def filter_runs(self, filters: Mapping[str, Sequence[str]]) -> FilteredRuns:
        """Return the view of the runs that have one of the given values for each setting.

        A filter on an algorithm's setting keeps the algorithms that do not have that setting.
        """
        mask = np.ones(self._n_runs, dtype=bool)
        for name, selected in filters.items():
            if name not in self.settings:
                raise NarxsweepError(f"The runs do not differ in {name}, so it cannot be a filter.")
            key, values = self.settings[name]
            mask &= (_match_values(values, selected) | ~self._find_applicable(key, values))[self._codes[key][0]]
        return self._create_view(mask)

    def restrict_problems(self, problem_ids: Sequence[str] | pd.Series) -> FilteredRuns:
        codes, distinct = self._codes["problem_id"]
        return self._create_view(distinct.isin(problem_ids)[codes])

    def __len__(self) -> int:
        return self._n_runs if self._rows is None else len(self._rows)

    def select(self, columns: Sequence[str], *, superseded: bool = False) -> pd.DataFrame:
        if unread := [name for name in columns if name not in self._columns]:
            if len(added := self._source.select(unread)) != self._n_runs:
                raise NarxsweepError("The sweep has stored more runs meanwhile. This view updates in a moment.")
            self._columns.update(added.items())
        runs = pd.DataFrame({name: self._columns[name] for name in columns}, copy=False)
        return runs if self._rows is None else runs.take(self._rows).reset_index(drop=True)

    @cached_property
    def problems(self) -> pd.DataFrame:
        problems = self._source.current_problems
        return problems if self._rows is None else problems[problems["problem_id"].isin(self._list_ids("problem_id"))]

    @cached_property
    def missing(self) -> pd.DataFrame:
        missing = self._source.missing
        if self._rows is None:
            return missing
        algorithms = self.select(["algorithm"])["algorithm"].unique()
        return missing[missing["problem_id"].isin(self._list_ids("problem_id")) & missing["algorithm"].isin(algorithms)]

    def _list_ids(self, key: str) -> pd.Index:
        codes, distinct = self._codes[key]
        return distinct[np.flatnonzero(np.bincount(codes[self._rows]))]

    def _create_view(self, mask: np.ndarray) -> FilteredRuns:
        view = copy(self)
        for name in ("problems", "current_problems", "missing"):
            vars(view).pop(name, None)
        if self._rows is not None:
            view._rows = self._rows[mask[self._rows]]
        elif not mask.all():
            view._rows = np.flatnonzero(mask)
        return view

    def _find_applicable(self, key: str, values: pd.Series) -> np.ndarray:
        if key != "variant_id":
            return np.ones(len(values), dtype=bool)
        algorithms = self._columns["algorithm"].take(values.index).to_numpy()
        return values.notna().groupby(algorithms).transform("any").to_numpy()


def _format_value(value: object) -> str:
    return NO_VALUE if pd.isna(value) else str(value).removesuffix(".0" * isinstance(value, float))


def _match_values(values: pd.Series, selected: Sequence[str]) -> np.ndarray:
    matches = np.isin(np.array(list(map(_format_value, values)), dtype=object), list(selected))
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        for low, _, high in (text.partition("..") for text in selected if ".." in text):
            with suppress(ValueError):
                matches |= (float(low) <= numbers) & (numbers <= float(high))
    return matches

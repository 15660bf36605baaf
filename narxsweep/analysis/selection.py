"""A subset of a results directory's algorithms and problems, with display labels."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property

import pandas as pd

from narxsweep.analysis.labels import make_family_labels, make_problem_labels
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepError, create_unknown_name_error

_LABELLED_COLUMNS = ["estimator", "algorithm", "dataset", "preprocessing", "criterion", "noise_model"]
_PROBLEM_NAMES = ["dataset", "family", "problem", "problem_id"]


class Selection(ResultTables):
    """A view that every statistic accepts. References still come from the whole directory.

    Its problems have short labels, which leave out a preprocessing or criterion that all of them share.
    """

    has_short_labels = True

    def __init__(
        self,
        source: ResultTables,
        algorithms: Sequence[str] | None = None,
        problems: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        # The view shares the open tables, but none of the cached properties computed from all rows.
        cached = {name for name, value in vars(ResultTables).items() if isinstance(value, cached_property)}
        vars(self).update({name: value for name, value in vars(source).items() if name not in cached})
        self._source, self._labels = source, dict(labels or {})
        all_algorithms, names = source.missing["algorithm"].unique().tolist(), source.current_problems[_PROBLEM_NAMES]
        self._algorithms = _validate_names("algorithm", algorithms, all_algorithms)
        requested = _validate_names("problem", problems, pd.unique(names.to_numpy().ravel("F")).tolist())
        self._problem_ids = names.loc[names.isin(requested).any(axis=1), "problem_id"]
        self._check_labels(source.current_problems.filter(_LABELLED_COLUMNS).assign(algorithm=None), all_algorithms)

    def restrict(self, algorithms: Sequence[str] | None = None, problem_ids: Sequence[str] | None = None) -> Selection:
        """Return a view of only these algorithms (by stored name) and problems, with unchanged labels."""
        view = copy(self)
        vars(view).pop("missing", None)
        if algorithms is not None:
            view._algorithms = [name for name in self._algorithms if name in algorithms]
        if problem_ids is not None:
            view._problem_ids = pd.Series(problem_ids)
        return view

    def select(self, columns: Sequence[str], *, superseded: bool = False) -> pd.DataFrame:
        runs = self._source.select([*columns, "problem_id", "algorithm"], superseded=superseded)
        return self._filter_rows(runs)[list(dict.fromkeys(columns))]

    @cached_property
    def problems(self) -> pd.DataFrame:
        problems = self._source.current_problems
        problems = self._apply_labels(problems[problems["problem_id"].isin(self._problem_ids)].reset_index(drop=True))
        return problems.assign(problem=make_problem_labels(problems, True), family=make_family_labels(problems, True))

    @cached_property
    def missing(self) -> pd.DataFrame:
        return self._filter_rows(self._source.missing)

    @property
    def missing_by_algorithm(self) -> pd.Series:
        """The number of planned runs without a row. A problem with no rows has no name to filter by, so it counts."""
        planned = self._source.missing
        unstarted = planned[~planned["problem_id"].isin(self._source.problems["problem_id"])]
        unstarted = self._apply_labels(unstarted[unstarted["algorithm"].isin(self._algorithms)])
        return pd.concat([self.missing, unstarted]).groupby("algorithm")["missing"].sum()

    @cached_property
    def n_superseded(self) -> int:
        return self._source.n_superseded

    def get_display_name(self, name: str) -> str:
        return self._labels.get(name, name)

    @property
    def algorithms(self) -> list[str]:
        """The display names, in the requested order."""
        return [self.get_display_name(name) for name in self._algorithms]

    def _filter_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        keep_mask = rows["problem_id"].isin(self._problem_ids) & rows["algorithm"].isin(self._algorithms)
        return self._apply_labels(rows if keep_mask.all() else rows[keep_mask].reset_index(drop=True))

    def _apply_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not self._labels:
            return rows
        return rows.assign(
            **{column: rows[column].replace(self._labels) for column in _LABELLED_COLUMNS if column in rows}
        )

    def _check_labels(self, problems: pd.DataFrame, algorithms: list[str]) -> None:
        kinds = [algorithms, *(problems[column].dropna().unique().tolist() for column in problems)]
        roots = [f"r{column}" for column in self.columns if column.startswith("mse_")]
        if self._labels:
            known = [name for names in (*kinds, self.columns, roots) for name in names]
            _validate_names("name to label", list(self._labels), known)
        for name, label in self._labels.items():
            if not (isinstance(label, str) and label.strip()):
                raise NarxsweepError(f"The label for '{name}' must be a non-empty string, as in {name}=My name.")
        for names in kinds:
            display_names = pd.Index(map(self.get_display_name, names))
            if display_names.has_duplicates:
                raise NarxsweepError(
                    f"The label '{display_names[display_names.duplicated()][0]}' is used for two names."
                )


def _validate_names(kind: str, requested: Sequence[str] | None, known: list[str]) -> list[str]:
    if requested is None:
        return known
    names = [requested] if isinstance(requested, str) else list(dict.fromkeys(requested))
    if not names:
        raise NarxsweepError(f"Choose at least one {kind}, or omit the argument to select all.")
    for name in names:
        if name not in known:
            raise create_unknown_name_error(kind, name, known)
    return names

"""The runs that a report covers, and the derived data that its sections share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from narxsweep.analysis.best_models import get_best_models
from narxsweep.analysis.consistency import list_optimisers
from narxsweep.analysis.labels import is_task_only, list_method_columns, make_data_set_labels, make_method_labels
from narxsweep.analysis.selection import Selection
from narxsweep.analysis.structures import get_true_terms_by_family
from narxsweep.analysis.tables import ResultTables
from narxsweep.analysis.tuning import list_swept_settings
from narxsweep.report.formatting import ColumnLabels
from narxsweep.sweep.storage.schema import POLYNOMIAL
from narxsweep.utils.text import format_count

MAX_PANELS = 6


class Study:
    """The selected algorithms and problems of a results directory.

    Attributes
    ----------
    results
        Their runs, under the user's labels.
    problems
        The problems of searches or, if there are none, the tasks of the other estimators.
    searches
        The runs of those algorithms that minimise the criterion, or None. Only they are compared with its optimum.
    """

    def __init__(
        self,
        all_results: ResultTables,
        algorithms: Sequence[str] | None = None,
        problems: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        measures: Sequence[str] = (),
    ) -> None:
        self.results = Selection(all_results, algorithms, problems, labels)
        problems_and_tasks, self.algorithms = self.results.current_problems, self.results.algorithms
        is_task = is_task_only(problems_and_tasks)
        self.has_estimators = bool(is_task.any())
        self.problems = problems_and_tasks if is_task.all() else problems_and_tasks[~is_task]
        self.column_labels, self.measures = (
            ColumnLabels(labels or {}),
            [measures] if isinstance(measures, str) else list(measures),
        )
        optimiser_names = [
            name for name in list_optimisers(all_results) if self.results.get_display_name(name) in self.algorithms
        ]
        self.searches = self.results.restrict(algorithms=optimiser_names) if optimiser_names else None

    @cached_property
    def method_columns(self) -> list[str]:
        return list_method_columns(self.results.current_problems)

    @cached_property
    def methods(self) -> list[str]:
        """Each algorithm with each of its noise models, in the order of the algorithms."""
        pairs = self.results.missing.merge(self.results.current_problems, on="problem_id")
        pairs["estimator"] = pairs["algorithm"].where(is_task_only(pairs), self.results.get_display_name(POLYNOMIAL))
        pairs = pairs.iloc[np.argsort(pd.Index(self.algorithms).get_indexer(pairs["algorithm"]), kind="stable")]
        return make_method_labels(pairs, self.method_columns).unique().tolist()

    @cached_property
    def families(self) -> list[str]:
        return list(self.problems["family"].unique())

    @cached_property
    def problems_with_true_terms(self) -> pd.DataFrame:
        """The problems whose true terms are known."""
        return self.problems[self.problems["family"].isin(list(get_true_terms_by_family(self.results)))]

    @cached_property
    def swept(self) -> dict[str, list[str]]:
        return list_swept_settings(self.results)

    @cached_property
    def budgets(self) -> list[str]:
        """`["budget"]` if that is swept, so that different budgets are not pooled; else an empty list."""
        return ["budget"] if any("budget" in settings for settings in self.swept.values()) else []

    @cached_property
    def data_sets(self) -> pd.Series:
        """Each family's data set."""
        return make_data_set_labels(self.problems).groupby(self.problems["family"]).first()

    @cached_property
    def best(self) -> pd.DataFrame:
        return get_best_models(self.results)

    @cached_property
    def references_recovered(self) -> pd.Series:
        """Whether each reference has exactly the true terms, where those are known."""
        return self.best["recovered"][
            self.best["problem_id"].isin(self.problems_with_true_terms["problem_id"])
        ].dropna()

    @cached_property
    def prioritises_consistency(self) -> bool:
        """Whether all algorithms are searches and no reference has the true terms, making recovery uninformative."""
        if self.searches is None or self.searches.algorithms != self.algorithms or self.problems_with_true_terms.empty:
            return False
        return len(self.references_recovered) > 0 and not self.references_recovered.any()

    @cached_property
    def reference(self) -> str:
        """The phrase for the reference model. Only a certified reference is called the optimum."""
        certified = self.problems["certified"]
        if not certified.any():
            return "the best known model"
        return "the optimum" if certified.all() else "the certified or best known model"

    def format_family_count(self, count: int) -> str:
        if len(self.families) == len(self.problems):
            return format_count(count, "problem")
        return format_count(count, "problem family", "problem families")


def select_evenly(names: Iterable[str], max_count: int = MAX_PANELS) -> list[str]:
    """Return at most `max_count` of the distinct `names`, evenly spaced."""
    distinct = list(dict.fromkeys(names))
    indices = np.linspace(0, len(distinct) - 1, min(max_count, len(distinct))).round().astype(int)
    return [distinct[index] for index in indices]

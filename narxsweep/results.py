"""The `Results` class: a results directory's rows, statistics, models and report."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from narxsweep.analysis import (
    accuracy,
    best_models,
    comparison,
    effort,
    fronts,
    importance,
    iohprofiler,
    landscapes,
    monte_carlo,
    ranking,
    tuning,
)
from narxsweep.analysis import consistency as consistency_statistics
from narxsweep.analysis import convergence as convergence_statistics
from narxsweep.analysis import standings as standings_statistics
from narxsweep.analysis import structures as structure_statistics
from narxsweep.analysis.tables import ResultTables
from narxsweep.errors import NarxsweepWarning
from narxsweep.sweep.storage.location import Location, parse_directory
from narxsweep.sweep.storage.reading import find_sweep_record
from narxsweep.utils.text import format_count

if TYPE_CHECKING:
    from narxsweep.search.design import Design


class Results(ResultTables):
    """The runs in a results directory, and statistics of them as data frames.

    A *family* is the problems that differ only in the realisation of their data. A run *succeeds* when its cost
    equals that of its problem's *reference*: the certified optimum, or else the best model known.

    Attributes
    ----------
    runs, problems
        One row for each run, and one for each problem.

    Examples
    --------
    >>> results = narxsweep.load_results("results/abc_vs_bpso")  # doctest: +SKIP
    >>> results.success(by="swarm_size")  # doctest: +SKIP
    """

    # Each function of `analysis` takes the tables as its first argument, so it serves as a method.
    run_counts = consistency_statistics.run_counts
    consistency = consistency_statistics.consistency
    success = consistency_statistics.success
    gaps = consistency_statistics.gaps
    running_time = effort.running_time
    run_lengths = effort.run_lengths
    success_at = effort.success_at
    convergence = convergence_statistics.convergence
    history = convergence_statistics.history
    compare = comparison.compare
    ranks = ranking.ranks
    standings = standings_statistics.standings
    setting_effects = tuning.setting_effects
    cheapest = tuning.cheapest
    tune = tuning.tune
    term_frequencies = structure_statistics.term_frequencies
    structures = structure_statistics.structures
    diversity = structure_statistics.diversity
    recovery = structure_statistics.recovery
    model_errors = accuracy.model_errors
    held_out_errors = accuracy.held_out_errors
    front = accuracy.front
    front_quality = fronts.front_quality
    compute_landscapes = landscapes.compute_landscapes
    list_failure_models = landscapes.list_failure_models
    compute_importance = importance.compute_importance
    compute_response_curves = importance.compute_response_curves
    compute_estimation_errors = monte_carlo.compute_estimation_errors
    compute_agreement = monte_carlo.compute_agreement
    export_iohprofiler = iohprofiler.export_iohprofiler
    model = best_models.load_run_model
    best_model = best_models.best_model

    def run_front(self, run_id: str) -> pd.DataFrame:
        """List the best model of each size that a run evaluated.

        Parameters
        ----------
        run_id : str
            A value of the column `run_id` of `runs`.

        Returns
        -------
        pandas.DataFrame
            For each `n_terms`: the `error`, `score` and `terms`, whether a smaller model has `dominated` it, and
            whether it is `certified` to have the least error within its size.
        """
        run = self.run(run_id)
        return fronts.read_stored_front(self.problem(run["problem_id"]), run)

    def problem_front(self, problem_id: str) -> pd.DataFrame:
        """List the best model of each size that a problem's reference search evaluated.

        Parameters
        ----------
        problem_id : str
            A value of the column `problem_id` of `problems`.

        Returns
        -------
        pandas.DataFrame
            As from `run_front`.
        """
        problem = self.problem(problem_id)
        return fronts.read_stored_front(problem, problem)

    def replay(self, run_id: str) -> Any:
        """Run a stored run again. If it used your own code, this warns and then runs the stored copy of it.

        Parameters
        ----------
        run_id : str
            A value of the column `run_id` of `runs`.

        Returns
        -------
        Model
            The new run's model. A warning is issued if its terms differ from the stored ones.
        """
        from narxsweep.sweep.replay import replay  # loads Numba and Hydra, which no statistic needs

        run = self.run(run_id)
        model = replay(self.problem(run["problem_id"]), run, self.directory)
        if run["terms"] is not None and list(map(str, model.terms)) != run["terms"]:
            message = f"The replay of {run_id} found other terms than the stored run, which model() still gives."
            warnings.warn(f"{message} The manifest has the versions that made it.", NarxsweepWarning, stacklevel=2)
        return model

    def design(self, problem_id: str) -> "Design":
        """Load a problem's data again. This never runs your own code.

        Parameters
        ----------
        problem_id : str
            A value of the column `problem_id` of `problems`.

        Returns
        -------
        Design
            The signals, the candidate terms, and the training and test rows.
        """
        from narxsweep.sweep.replay import load_stored_design  # loads Numba and Hydra, which no statistic needs

        return load_stored_design(self.problem(problem_id))

    def report(
        self,
        export: str | Path | None = None,
        *,
        algorithms: Sequence[str] | None = None,
        problems: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        measures: Sequence[str] = (),
        figure_width: float = 3.5,
    ) -> Location:
        """Write `report.html` in the results directory.

        Parameters
        ----------
        export : str, Path or None, default None
            A directory that also gets every figure and table as files.
        algorithms : list of str or None, default None
            The algorithms to show, in order; by default all. Wins, ties and losses are counted against the first.
        problems : list of str or None, default None
            The problems to show, each by its data set, `family`, `problem` or `problem_id`; by default all.
        labels : dict or None, default None
            Display names for algorithms, data sets, preprocessing, criteria, noise models and columns, such as
            `{"abc": "ABC", "swarm_size": "colony size"}`.
        measures : list of str, default ()
            Further measures, as `compare` takes them, that each get a standings table, box plots and tests.
        figure_width : float, default 3.5
            The width of exported figures in inches; by default a journal's column. Text keeps its size.

        Returns
        -------
        pathlib.Path
            The page's path. For results in S3 it is an object whose `str` is the URL.
        """
        from narxsweep.report.page import write_report  # loads matplotlib, which no statistic needs
        from narxsweep.report.study import Study

        study = Study(self, algorithms, problems, labels, measures)
        return write_report(study, None if export is None else Path(export).expanduser(), figure_width)


def load_results(folder: str | Path, sweep: str | None = None) -> Results:
    """Open a results directory, even while a sweep is writing to it.

    Parameters
    ----------
    folder : str or Path
        A sweep's `results_dir`.
    sweep : str or None, default None
        The name of one sweep into the directory. If several have that name, it is the latest.

    Returns
    -------
    Results
        The runs of that sweep, or by default of every sweep into the directory.
    """
    path = parse_directory(folder)
    results = Results(path, None if sweep is None else find_sweep_record(path, sweep))
    if sweep is None and results.n_superseded:
        message = (
            f"{folder} holds {format_count(results.n_superseded, 'run')} of earlier data, code or revisions. "
            "Such runs are marked `superseded` in `runs`, and no statistic uses them."
        )
        warnings.warn(message, NarxsweepWarning, stacklevel=2)
    return results

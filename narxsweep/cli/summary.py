"""The tables and best models that are printed after a sweep."""

from typing import Any

import numpy as np
import pandas as pd

from narxsweep.analysis.best_models import get_best_models, get_best_per_data_set
from narxsweep.analysis.consistency import consistency, list_optimisers, run_counts, success
from narxsweep.analysis.effort import describe_unused_budgets
from narxsweep.analysis.labels import (
    REALISATION_SETTINGS,
    find_varying_settings,
    list_method_columns,
    make_method_labels,
)
from narxsweep.analysis.measures import read_comparison_sample
from narxsweep.analysis.structures import describe_scaled_exclusions, get_true_terms_by_family, recovery
from narxsweep.analysis.tuning import list_swept_settings
from narxsweep.cli.console import print_line, print_table
from narxsweep.report.formatting import format_list, format_setting
from narxsweep.results import Results
from narxsweep.sweep.storage.schema import PROBLEM_GROUPS
from narxsweep.utils.text import format_count

MAX_ROWS = 12
MAX_REFERENCE_KINDS = 2
MAX_MODELS = 1
MAX_TERMS = 30
RATE_HEADINGS = ("rate", "95 % interval")


def show_summary(results: Results) -> None:
    """Print what the sweep compares, and then the measure that compares it best."""
    method_columns, optimiser_names = list_method_columns(results.current_problems), list_optimisers(results)
    compared = _describe_comparison(results)
    print_line(f"\n{compared}\n" if compared else "")
    if unequal_effort := describe_unused_budgets(results):
        print_line(f"{unequal_effort}\n")
    if optimiser_names and method_columns == ["algorithm"]:
        _show_success(results, optimiser_names)
    _show_model_quality(results)
    if diverged := run_counts(results)["diverged"].sum():
        print_line(f"{format_count(diverged, 'run')} had no data, because the simulated realisation diverged.")
    _show_best_models(results)


def _list_problem_settings(problems: pd.DataFrame) -> list[str]:
    """Return the swept settings of the problems, without those that only choose a realisation."""
    return [name for name in find_varying_settings(problems) if name not in REALISATION_SETTINGS]


def _describe_comparison(results: Results) -> str:
    problems, names = results.current_problems, results.missing["algorithm"].unique()
    settings = [name for name in PROBLEM_GROUPS if name in problems and problems[name].nunique() > 1]
    settings += _list_problem_settings(problems)
    settings += [name for swept in list_swept_settings(results).values() for name in swept]
    varied = format_list(dict.fromkeys(settings))
    if len(names) > 1:
        return f"Comparing {format_list(names)}" + (f", over {varied}." if varied else ".")
    return varied and f"Comparing values of {varied}, with {format_list(names)}."


def _find_split_setting(results: Results) -> list[str]:
    """Return the first swept setting of the problems by which a short table can be split, if there is one."""
    problems, n_methods = results.current_problems, results.missing["algorithm"].nunique()
    settings = _list_problem_settings(problems)
    settings += [name for name in ("criterion", "preprocessing") if name in problems and n_methods == 1]
    return [
        name for name in settings if name != "noise_model" and 1 < problems[name].nunique() <= MAX_ROWS / n_methods
    ][:1]


def _show_success(results: Results, algorithms: list[str]) -> None:
    table = consistency(results)
    table = table[table["algorithm"].isin(algorithms)]
    if len(table) <= MAX_ROWS:
        rows = [
            [
                row.problem,
                row.algorithm,
                row.reference,
                *_format_rate_cells(row, row.successes),
                _format_count_cell(row.median_evaluations),
            ]
            for row in table.itertuples()
        ]
        print_table(["problem", "algorithm", "reference", "successes", *RATE_HEADINGS, "median evaluations"], rows, 3)
        print_line()
    if table["problem_id"].nunique() > 1 or len(table) > MAX_ROWS:
        group_by_reference = table["reference"].nunique() <= MAX_REFERENCE_KINDS
        totals = success(results, "reference" if group_by_reference else ())
        totals = totals[totals["algorithm"].isin(algorithms)]
        rows = [[row.algorithm, row.reference, *_format_rate_cells(row, row.successes)] for row in totals.itertuples()]
        print_table(["all problems", "reference", "successes", *RATE_HEADINGS], rows, 2)
        print_line()


def _show_model_quality(results: Results) -> None:
    """Print the measure that applies to every method: recovery if the true terms are known, else the test error."""
    columns = list_method_columns(results.current_problems)
    if get_true_terms_by_family(results) and len(table := recovery(results, by := _find_split_setting(results))):
        labelled_rows = zip(make_method_labels(table, columns), table.itertuples(), strict=True)
        rows = [
            [name, *(format_setting(getattr(row, key)) for key in by), *_format_rate_cells(row, row.recovered)]
            for name, row in labelled_rows
        ]
        print_table(["method", *by, "true terms found", *RATE_HEADINGS], rows, 1 + len(by))
        if list_optimisers(results) and not (is_recovered := get_best_models(results)["recovered"].dropna()).all():
            count_text = f"{is_recovered.sum():,.0f} of {format_count(len(is_recovered), 'problem')}"
            print_line(
                f"The criterion itself limits recovery: its best model has exactly the true terms on {count_text}."
            )
        if exclusions := describe_scaled_exclusions(results):
            print_line(exclusions)
        if "estimator" not in columns:
            return
        print_line()
    runs = read_comparison_sample(results, "rmse_free_run_test", columns, ["family"], ()).runs
    errors = runs.groupby(["family", "method"], sort=False)["value"].median()
    errors = errors.iloc[np.argsort(pd.factorize(errors.index.get_level_values("family"))[0], kind="stable")]
    if 0 < len(errors) <= MAX_ROWS:
        rows = [[*names, f"{error:.4g}"] for names, error in errors.items()]
        print_table(["problem", "method", "median free-run test RMSE"], rows, 2)
    elif len(errors) and len((by_method := errors.unstack()).columns) > 1:
        mean_ranks = by_method.rank(axis=1).mean().sort_values(kind="stable")
        rows = [[str(name), f"{rank:.2f}"] for name, rank in mean_ranks.items()]
        print_table(
            ["method", f"mean rank by free-run test RMSE on {format_count(len(by_method), 'problem')}"], rows, 1
        )


def _format_rate_cells(row: Any, successes: int) -> list[str]:
    if not row.runs:
        return ["0/0", "-", "-"]
    return [
        f"{successes}/{row.runs}",
        f"{100 * row.rate:.1f} %",
        f"{100 * row.rate_low:.1f}-{100 * row.rate_high:.1f} %",
    ]


def _format_count_cell(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:,.0f}"


def _show_best_models(results: Results) -> None:
    best = get_best_per_data_set(results)
    for row in best.head(MAX_MODELS).itertuples():
        _show_model(results, row)
    if len(best) > MAX_MODELS:
        print_line(f"\nFor {format_count(len(best) - MAX_MODELS, 'more data set')}, see `problems` in the results.")


def _show_model(results: Results, best: Any) -> None:
    kind = "certified optimum" if best.certified else best.reference
    selection_note = f", with the least {best.judged_on} error of {best.rivals:,}" if best.rivals > 1 else ""
    print_line(f"\nBest model: {best.problem} ({kind}{selection_note})")
    model = results.best_model(best.problem_id)
    print_line(
        model.equation() if len(model.terms) <= MAX_TERMS else f"{len(model.terms)} terms; best_model() has them."
    )
    errors = f"{best.criterion} {best.optimum:.10g}; one-step MSE {best.mse_train:.4g} in training"
    if not np.isnan(best.mse_test):
        errors += f", {best.mse_test:.4g} in test"
        if best.interleaved:
            errors += " (interleaved: it shares samples with training)"
    print_line(errors + (". It diverges in a free run." if best.model_diverged else "."))

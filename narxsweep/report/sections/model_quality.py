"""The sections on the models themselves: their size and their errors."""

import re
from functools import partial

import numpy as np

from narxsweep.analysis import accuracy
from narxsweep.analysis.labels import find_varying_settings
from narxsweep.analysis.measures import REFERENCE_MEASURES
from narxsweep.report.blocks import Chart, Section, Table
from narxsweep.report.figures.curves import plot_fronts
from narxsweep.report.figures.distributions import plot_test_errors
from narxsweep.report.figures.heat_maps import pivot_rates, plot_heat_maps
from narxsweep.report.formatting import format_list, format_selection_note
from narxsweep.report.sections.differences import Comparison
from narxsweep.report.study import MAX_PANELS, Study, select_evenly
from narxsweep.utils.text import format_count

MAX_PLOTTED_VARIANTS = 12
MAX_DATA_SETS = 3
MIN_FRONT_POINTS = 3
LAGS = ["degree", "ny", "nu"]
INTERLEAVED = "An interleaved test set shares its samples with training, so its error is optimistic."


def build_measures_section(study: Study) -> Section:
    """Build the comparisons on the measures that the user requested."""
    section = Section("Further measures")
    for measure in dict.fromkeys(study.measures):
        by_reference = measure in REFERENCE_MEASURES
        results, competitor = (study.searches, "algorithm") if by_reference else (study.results, study.method_columns)
        if results is None:
            continue
        comparison = Comparison(
            study, results, measure, competitor, study.column_labels(measure), re.sub(r"\W", "_", measure)
        )
        if comparison.contenders.runs.empty:
            section.findings.append(f"No run has a value for the {comparison.subject}.")
        else:
            section.findings += comparison.list_findings()
            section.blocks += comparison.build_blocks()
    return section


def build_size_section(study: Study) -> Section:
    results, section = study.results, Section("Size and error")
    sizes = ["algorithm_n_terms"] if "algorithm_n_terms" in results.columns else []
    caption = "The median number of terms and errors of each algorithm's models, and the share that pass validation."
    section.blocks.append(Table("model_errors", caption, accuracy.model_errors(results, [*sizes, *study.budgets])))
    comparison = Comparison(study, results, "n_terms", study.method_columns, study.column_labels("n_terms"), "n_terms")
    if "n_terms" not in study.measures and comparison.names:
        section.blocks += [*comparison.build_standings_tables(), *comparison.build_box_plots()]
    front = accuracy.front(results)
    long_enough = front.groupby("problem")["n_terms"].transform("size") >= MIN_FRONT_POINTS
    if shown := select_evenly(front["problem"][long_enough], 3):
        caption = "The models found that are not dominated in size and training error."
        caption += format_selection_note(len(shown), len(study.problems))
        section.blocks += [
            Chart("front", caption, partial(plot_fronts, front=front[front["problem"].isin(shown)])),
            Table("front", "The front of error against size.", front),
        ]
    return section


def build_lags_section(study: Study) -> Section:
    section = Section("Lags and degree")
    if not set(LAGS) & set(find_varying_settings(study.problems)):
        return section
    table = accuracy.model_errors(study.results, ["dataset", *LAGS]).dropna(subset="share_passing")
    passing = table[table["share_passing"] > 0.5]
    if len(study.algorithms) == 1:
        finding = f"Models pass the correlation tests on {len(passing):,} of {study.format_family_count(len(table))}."
        if len(passing):
            row = passing.loc[passing["n_terms"].idxmin()]
            finding += f" The smallest that passes has {format_count(row['n_terms'], 'term')}, on {row['family']}."
        section.findings.append(finding)
    groups = list(table.groupby(["dataset", "algorithm", "degree"], sort=False))
    if 0 < len(groups) <= MAX_PANELS:
        grids = {
            f"{data}, {name}, degree {degree}": pivot_rates(rows, "ny", "nu", "share_passing")
            for (data, name, degree), rows in groups
        }
        caption = "Models whose residuals pass every correlation test."
        section.blocks.append(
            Chart("lags", caption, partial(plot_heat_maps, grids=grids, label="models that pass (%)"))
        )
    columns = ["family", "algorithm", *LAGS, "runs", "share_passing", "n_terms", "error_index"]
    section.blocks.append(Table("lags", "The correlation tests by lags and degree.", table[columns]))
    return section


def build_preprocessing_section(study: Study) -> Section:
    section, errors = Section("Preprocessing"), accuracy.held_out_errors(study.results)
    errors = errors.assign(data_set=errors["family"].map(study.data_sets))
    errors = errors[errors.groupby("data_set")["preprocessing"].transform("nunique") > 1]
    if errors.empty:
        return section
    shown = errors[errors["data_set"].isin(select_evenly(errors["data_set"], MAX_DATA_SETS))]
    for name, rows in shown.groupby("data_set", sort=False):
        variants = np.sqrt(rows.groupby("preprocessing")["mse_test"].min()).sort_values(kind="stable")
        marks = rows.groupby("preprocessing")["interleaved"].any().map({True: " (interleaved)", False: ""})
        ranking = format_list(f"{error:.4g} with {variant}{marks[variant]}" for variant, error in variants.items())
        warning = f" {INTERLEAVED}" if rows["interleaved"].any() else ""
        section.findings.append(f"On {name}, the least one-step test RMSE is {ranking}.{warning}")
    dots = shown.groupby("data_set", sort=False).head(MAX_PLOTTED_VARIANTS)
    caption = "Test error of the best known models. Variants that split differently are tested on different rows."
    caption += f" A hollow dot is interleaved. {INTERLEAVED}" if dots["interleaved"].any() else ""
    section.blocks += [
        Chart(
            "preprocessing",
            caption + format_selection_note(len(dots), len(errors)),
            partial(plot_test_errors, errors=dots),
        ),
        Table(
            "held_out_errors",
            "Errors of the best known models, in the output's units.",
            errors.drop(columns="data_set"),
        ),
    ]
    return section

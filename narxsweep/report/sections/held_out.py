"""The section on how well the models simulate data that they were not fitted to."""

from functools import partial

import numpy as np
import pandas as pd

from narxsweep.report.blocks import Chart, Section, Text
from narxsweep.report.figures.distributions import plot_ratios
from narxsweep.report.formatting import format_cell, format_list, format_selection_note
from narxsweep.report.sections.differences import Comparison
from narxsweep.report.study import Study, select_evenly
from narxsweep.utils.text import format_count
from narxsweep.utils.tolerances import SUCCESS_TOLERANCE

MEASURE = "rmse_free_run_test"
NO_TEST_ROWS = "No task has test rows, so estimators cannot be ranked by test error. Set preprocessing.split=block."
MAX_PLOTTED_FAMILIES = 30
MAX_REPORTED_COMPETITORS = 3


def build_test_error_section(study: Study) -> Section:
    section = Section("Test error")
    comparison = Comparison(
        study, study.results, MEASURE, study.method_columns, study.column_labels(MEASURE), "test_error"
    )
    runs = comparison.contenders.runs
    if runs.empty:
        section.findings += [NO_TEST_ROWS] * study.has_estimators
        return section
    medians = runs.groupby(["family", "method"], sort=False)["value"].median().unstack(sort=False)
    medians = medians.reindex(index=runs["family"].unique(), columns=comparison.names)
    # Where the true terms are known, the recovery findings already compare the methods.
    if study.has_estimators or len(study.problems_with_true_terms) < len(study.problems):
        section.findings += [
            *_describe_errors(study, medians),
            *comparison.list_findings(),
        ]
    section.findings += _describe_divergence(study, runs)
    explanation = (
        "In a free run a model simulates the test rows from the inputs alone. Its root mean square error (RMSE) is in "
        "the output's units, and is ∞ if the model diverged or the run failed."
    )
    section.blocks.append(Text(explanation))
    if medians.shape[0] > 1 and medians.shape[1] > 1:
        ratios = medians.div(medians.min(axis=1), axis=0).mask(np.isinf(medians), np.inf)
        shown_families = select_evenly(ratios.index, MAX_PLOTTED_FAMILIES)
        caption = (
            f"Each method's median {comparison.subject} over the best method's. A cross at the right has diverged."
        )
        draw = partial(plot_ratios, ratios=ratios.loc[shown_families], label="RMSE over the best method's")
        section.blocks.append(
            Chart("test_error", caption + format_selection_note(len(shown_families), len(ratios)), draw)
        )
    section.blocks += comparison.build_blocks()
    return section


def _describe_errors(study: Study, medians: pd.DataFrame) -> list[str]:
    """Describe the median errors. Units differ between data sets, so only ranks and ratios are compared across them."""
    subject = study.column_labels(MEASURE)
    if len(medians) == 1:
        errors = format_list(
            f"{format_cell(error, 3)} for {name}" for name, error in medians.iloc[0].sort_values().items()
        )
        return [f"On {medians.index[0]}, the median {subject} is {errors}."]
    if medians.shape[1] == 1:
        errors = format_list(f"{format_cell(error, 3)} on {name}" for name, error in medians.iloc[:, 0].items())
        return [f"The median {subject} of {medians.columns[0]} is {errors}."]
    leader, *rivals = medians.rank(axis=1).mean().sort_values(kind="stable").index
    findings = []
    if study.has_estimators:
        mean_ranks = medians.rank(axis=1).mean().sort_values(kind="stable")
        ranking = format_list(f"{name} ({rank:.3g})" for name, rank in mean_ranks.items())
        findings.append(
            f"By mean rank of the {subject} on {study.format_family_count(len(medians))}, the order is {ranking}."
        )
    for rival in rivals[:MAX_REPORTED_COMPETITORS]:
        paired_medians = medians[[leader, rival]].dropna()
        is_equal = np.isclose(paired_medians[leader], paired_medians[rival], rtol=SUCCESS_TOLERANCE, atol=0)
        count_text, ratio = (
            study.format_family_count(len(paired_medians)),
            (paired_medians[leader] / paired_medians[rival]).median(),
        )
        if not is_equal.all():
            findings.append(
                f"Over the {count_text}, the median ratio of the {subject} of {leader} to that of {rival} is "
                f"{format_cell(ratio, 3)}."
            )
        elif len(paired_medians):
            findings.append(f"{leader} and {rival} have the same median {subject} on each of the {count_text}.")
    return findings


def _describe_divergence(study: Study, runs: pd.DataFrame) -> list[str]:
    has_diverged = np.isinf(runs["value"])
    best = study.best.assign(diverged=study.best["model_diverged"].fillna(0) > 0)
    by_family = best.groupby("family")["diverged"].all() & has_diverged.groupby(runs["family"]).any()
    is_explained, findings = runs["family"].isin(by_family.index[by_family]), []
    if is_explained.any():
        affected = best["family"].isin(by_family.index[by_family])
        scope = study.format_family_count(int(by_family.sum()))
        for column in ("preprocessing", "criterion", "dataset"):
            if not affected.all() and not best.loc[~affected, column].isin(best.loc[affected, column]).any():
                scope += f" with {study.column_labels(column)} {format_list(best.loc[affected, column].unique(), 'or')}"
                break
        lacks_offset = best.loc[affected, "preprocessing_scale"].all() and not best.loc[affected, "constant"].any()
        findings.append(
            f"On the {scope}, {study.reference} itself diverges in a free run, and so do "
            f"{format_count((has_diverged & is_explained).sum(), 'run')}. The cause is the problem, not the search"
            + (": scaling offsets the signals, and the candidates have no constant." if lacks_offset else ".")
        )
    other = has_diverged[~is_explained].groupby(runs["method"], sort=False).agg(["sum", "size"]).query("sum > 0")
    if counts := format_list(
        f"{count:,} of the {format_count(size, 'run')} of {name}" for name, count, size in other.itertuples()
    ):
        findings.append(
            f"{'Elsewhere the' if findings else 'The'} model diverged on the test rows, or the run failed, in {counts}."
        )
    return findings

"""The sections on run counts, and on how often the searches reached their problem's reference."""

from functools import partial

import numpy as np
import pandas as pd

from narxsweep.analysis.consistency import consistency, gaps, run_counts, success
from narxsweep.analysis.effort import describe_unused_budgets
from narxsweep.analysis.tuning import count_tuning_overlap
from narxsweep.report.blocks import Chart, Section, Table, Text
from narxsweep.report.figures.curves import plot_rate_profiles
from narxsweep.report.figures.heat_maps import MAX_LABELS, pivot_rates, plot_heat_maps
from narxsweep.report.figures.rates import plot_consistency_bars, plot_rate_bars
from narxsweep.report.formatting import describe_rates, format_list
from narxsweep.report.sections.differences import Comparison
from narxsweep.report.study import Study
from narxsweep.sweep.identity import REFERENCE_REVISION
from narxsweep.sweep.storage.schema import OK
from narxsweep.utils.text import format_count

MAX_BAR_PANELS = 3
LABEL = "success rate (%)"
_REDUNDANT_COLUMNS = ["dataset", "preprocessing", "criterion", "certified"]
_STATISTICS_NOTE = (
    "Intervals are 95 %. They and the tests are clustered by data set where five or more are pooled, each with fewer "
    "than five realisations; otherwise by realisation; and on fixed data by random stream. The effective trials are "
    "the equivalent number of independent runs. Problems that differ only in their realisation form one family."
)


def format_overview(study: Study) -> str:
    """Summarise the runs, problems and certificates in a few sentences."""
    problems, certified = study.problems, int(study.problems["certified"].sum())
    runs = format_count(len(study.results.select(["seed"])), "run")
    text = f"{runs} of {format_list(study.algorithms)} on {format_count(len(problems), 'problem')}"
    if len(study.families) < len(problems):
        text += f", which are realisations of {study.format_family_count(len(study.families))}"
    if study.results.missing_by_algorithm.any():
        text += ", from a sweep that is unfinished"
    if study.searches is None or problems.empty:
        return f"{text}."
    if certified == len(problems):
        return f"{text}. Every optimum is certified."
    subject = f"{len(problems) - certified:,} of the problems have no" if certified else "No problem has a"
    text += f". {subject} certificate, so there success means matching the best known model, which is not proved best."
    sizes = problems.loc[~problems["certified"], "proved_to"]
    if not sizes.any():
        return text
    low, high = sizes[sizes > 0].min(), sizes.max()
    size_text = format_count(high, "term") if low == high else f"{low} to {high} terms, depending on the problem,"
    return (
        f"{text} On {np.count_nonzero(sizes):,} of those, "
        f"it is proved that no model of up to {size_text} has a lower cost."
    )


def list_cautions(study: Study) -> list[str]:
    """List what a reader must know before trusting the findings: failed or missing runs, and unfair comparisons."""
    cautions = [study.results.describe_failures(), describe_unused_budgets(study.results)]
    if missing := study.results.missing_by_algorithm.sum():
        cautions.append(f"The directory lacks {format_count(missing, 'planned run')}. Rerun the sweep to finish it.")
    overlap = count_tuning_overlap(study.results)
    return [caution for caution in cautions if caution] + [
        f"{row.algorithm} was tuned on the data of {row.shared:,} of its {format_count(row.problems, 'problem')} here, "
        "so its results are optimistic. Evaluate it on other data sets or realisations."
        for row in overlap[overlap["shared"] > 0].itertuples()
    ]


def build_runs_section(study: Study) -> Section:
    results, counts, findings = study.results, run_counts(study.results), []
    counts["missing"] = counts["algorithm"].map(results.missing_by_algorithm)
    if diverged := counts["diverged"].sum():
        findings.append(f"No rate counts the {format_count(diverged, 'run')} whose simulated system diverged.")
    if results.n_superseded:
        superseded = format_count(results.n_superseded, "superseded run")
        findings.append(f"No statistic uses the {superseded} of earlier data, code or revisions.")
    references = study.problems[study.problems["status"] == OK]
    if outdated := (references["reference_revision"].fillna(0) < REFERENCE_REVISION).sum():
        findings.append(
            f"A rerun is needed to certify {format_count(outdated, 'problem')} that an earlier release solved."
        )
    caption = "The status of the planned runs. A failed run is among the runs, and counts as the worst result."
    return Section("Runs", findings, [Text(_STATISTICS_NOTE), Table("run_counts", caption, counts)])


def build_consistency_section(study: Study) -> Section:
    results, section = study.searches, Section("Consistency")
    if results is None or not np.isfinite((gap_table := gaps(results))["best_gap"]).any():
        return section
    explanation = (
        f"A run succeeds when it finds {study.reference} under its problem's criterion, to a relative 1e-9 of the "
        "cost. Its gap is the fraction by which its cost is higher."
    )
    if others := [name for name in study.algorithms if name not in results.algorithms]:
        explanation += f" Methods that do not minimise the cost are excluded, here and below: {format_list(others)}."
    section.blocks.append(Text(explanation))
    overall = success(results).query("runs > 0")
    create_comparison = partial(Comparison, study, results, competitor="algorithm")
    by_success = create_comparison("success", subject="success rate", stem="success")
    by_gap = create_comparison("gap", subject="gap", stem="gap")
    if overall["successes"].any():
        section.findings += [
            describe_rates(overall, "algorithm", f"finds {study.reference}"),
            *by_success.list_findings(),
        ]
        section.blocks += [
            *_build_rate_charts(overall, success(results, "family").query("runs > 0")),
            *by_success.build_blocks(),
        ]
        by_effort = create_comparison("evaluations", subject="evaluations to success", stem="evaluations")
        section.blocks += by_effort.build_test_tables(pooled=False)
    else:
        nearest = gap_table.loc[gap_table["best_gap"].idxmin()]
        section.findings += [
            f"No run found {study.reference}. The nearest, by {nearest['algorithm']} on {nearest['family']}, "
            f"had a cost {100 * nearest['best_gap']:.3g} % higher.",
            *by_gap.list_findings(),
        ]
    by_problem = consistency(results).drop(columns=_REDUNDANT_COLUMNS)
    by_problem["reference_score"] = by_problem.pop("optimum")
    section.blocks += [
        Table("success", "Success over all problems and settings.", overall),
        Table("consistency", "Success on each problem.", by_problem),
        *by_gap.build_standings_tables(),
        *by_gap.build_box_plots(),
        *by_gap.build_test_tables(pooled=False),
        Table("gaps", "The least, median and greatest gap.", gap_table),
    ]
    return section


def _build_rate_charts(overall: pd.DataFrame, by_family: pd.DataFrame) -> list[Chart]:
    families, charts = by_family["family"].nunique(), []
    if families == 1 or len(overall) > 2:
        draw = partial(plot_rate_bars, table=overall, name="algorithm", label=LABEL)
        charts.append(Chart("success", "Success rate over all problems and settings, with 95 % intervals.", draw))
    if families > MAX_LABELS:
        draw = partial(plot_rate_profiles, table=by_family)
    elif len(overall) > MAX_BAR_PANELS:
        draw = partial(plot_heat_maps, grids={"": pivot_rates(by_family, "family", "algorithm")}, label=LABEL)
    else:
        draw = partial(plot_consistency_bars, table=by_family)
    return [*charts, Chart("consistency", "Success rate on each problem.", draw)] if families > 1 else charts

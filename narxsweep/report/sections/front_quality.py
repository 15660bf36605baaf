"""The section on the fronts of error against size that the searches recorded."""

from functools import partial

import pandas as pd

from narxsweep.analysis.fronts import compute_median_fronts, front_quality
from narxsweep.report.blocks import Chart, Section, Table, Text
from narxsweep.report.figures.curves import plot_median_fronts
from narxsweep.report.formatting import format_percent, format_selection_note
from narxsweep.report.sections.differences import Comparison
from narxsweep.report.study import Study, select_evenly

MAX_PLOTTED_PROBLEMS = 4
MAX_RUNS = 200_000
EXPLANATION = (
    "Each run keeps the best model that it evaluated of each size. Up to twice the reference's size, that front is "
    "compared with the reference front, which is the true one for the sizes proved, and the best known for the rest. "
    "The hypervolume is the area that a front dominates, over size and the logarithm of the error, as a fraction of "
    "the reference front's."
)


def build_fronts_section(study: Study) -> Section:
    results, section = study.searches, Section("Fronts")
    if results is None:
        return section
    if len(results.select(["seed"])) > MAX_RUNS:
        advice = "Choose fewer algorithms or problems, or call front_quality()."
        return Section("Fronts", blocks=[Text(f"To save memory, over {MAX_RUNS:,} runs show no fronts. {advice}")])
    if (quality := front_quality(results, study.budgets))["hypervolume"].isna().all():
        return section
    section.blocks.append(Text(EXPLANATION))
    problems = study.problems[study.problems["front_sizes"].notna()].drop_duplicates("family").set_index("problem_id")
    if shown_ids := select_evenly(problems.index, MAX_PLOTTED_PROBLEMS):
        curves = pd.concat(
            compute_median_fronts(results, problem_id).assign(problem=problems["problem"][problem_id])
            for problem_id in shown_ids
        )
        caption = "The median error that each algorithm reached within each size. Grey is the reference front."
        caption += format_selection_note(len(shown_ids), len(study.problems))
        section.blocks.append(Chart("fronts", caption, partial(plot_median_fronts, curves=curves)))
    section.blocks.append(Table("front_quality", "Mean hypervolume, and share of the reference front found.", quality))
    if len(results.algorithms) > 1:
        comparison = Comparison(study, results, "hypervolume", "algorithm", "hypervolume", "hypervolume")
        section.blocks += [*comparison.build_standings_tables(), *comparison.build_test_tables(pooled=False)]
        means = quality.groupby("algorithm", sort=False)[["front_share", "hypervolume"]].mean()
        best = means.sort_values(list(means), ascending=False, kind="stable").iloc[0]
        ties = int((means["front_share"] == best["front_share"]).sum()) - 1
        is_true = (quality["sizes_proved"] == quality["sizes_compared"]).all()
        section.findings.append(
            f"A run of {best.name} finds {format_percent(best['front_share'])} of the "
            f"{'true' if is_true else 'reference'} "
            f"front of error against size on average, which {'no other algorithm exceeds' if ties else 'is the most'}."
        )
    return section

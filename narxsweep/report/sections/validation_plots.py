"""The section on each data set's best model: its equation and its validation."""

import pandas as pd

from narxsweep.analysis.best_models import best_model, get_best_per_data_set
from narxsweep.analysis.stored_validation import validate_on_problem
from narxsweep.errors import NarxsweepError
from narxsweep.report.blocks import Block, Chart, Section, Table, Text
from narxsweep.report.figures.panels import rearrange_panels
from narxsweep.report.formatting import format_selection_note
from narxsweep.report.sections.model_quality import INTERLEAVED, MAX_DATA_SETS
from narxsweep.report.study import Study, select_evenly


def build_best_models_section(study: Study) -> Section:
    section, best = Section("Best models"), get_best_per_data_set(study.results)
    shown = best[best["data_set"].isin(select_evenly(best["data_set"], MAX_DATA_SETS))]
    if note := format_selection_note(len(shown), len(best)):
        section.blocks.append(Text(f"One model for each data set.{note} Results.best_model gives any other."))
    for number, (_, problem) in enumerate(shown.iterrows(), 1):
        section.blocks += _build_model_blocks(study, problem, number)
    return section


def _build_model_blocks(study: Study, problem: pd.Series, number: int) -> list[Block]:
    heading = f"{problem['problem']}: the {'certified optimum' if problem['certified'] else 'best known model'}"
    heading += f", {problem['reference']}" if problem["reference"].startswith("proved") else ""
    if problem["rivals"] > 1:
        heading += f", with the least {problem['judged_on']} error of {study.format_family_count(problem['rivals'])}"
    heading += "."
    if (realisations := int((study.problems["family"] == problem["family"]).sum())) > 1:
        heading += f" This is only the first of {realisations:,} realisations."
    try:
        model = best_model(study.results, problem["problem_id"])
    except NarxsweepError as error:
        return [Text(f"{heading} {error}")]
    blocks: list[Block] = [Text(heading), Text(model.equation(), verbatim=True)]
    try:
        validation, rows, has_test_record = validate_on_problem(study.results, model, problem["problem_id"])
    except NarxsweepError as error:
        return [*blocks, Text(f"Its predictions cannot be shown. {error}")]
    caption = f"{problem['problem']}, on its {rows} rows. {validation.format_verdict()}"
    caption += " The measured output is grey. So is the band of ±1.96/√n, in which correlations should lie."
    caption += f" {INTERLEAVED}" if problem["interleaved"] and not has_test_record else ""
    return [
        *blocks,
        Chart(f"model_{number}", caption, lambda canvas: rearrange_panels(validation.figure(), canvas)),
        Table(f"model_{number}_errors", f"Errors on the {rows} rows.", validation.to_pandas().reset_index()),
    ]

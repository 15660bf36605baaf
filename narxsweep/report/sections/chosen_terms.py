"""The section on which terms the runs choose."""

from functools import partial

import pandas as pd

from narxsweep.analysis.structures import compute_diversity, get_true_terms_by_family, structures, term_frequencies
from narxsweep.report.blocks import Chart, Section, Table
from narxsweep.report.figures.distributions import plot_term_intervals
from narxsweep.report.figures.heat_maps import pivot_rates, plot_heat_maps
from narxsweep.report.formatting import format_list, format_percent, format_selection_note
from narxsweep.report.study import Study, select_evenly
from narxsweep.utils.text import format_count

MAX_TERM_PANELS = 2
MAX_RESAMPLING_FIGURES = 4
MAX_TERMS = 14
MAX_RESAMPLED_TERMS = 24


def build_terms_section(study: Study) -> Section:
    results, section = study.results, Section("Terms")
    terms = term_frequencies(results)
    if terms.empty or (terms["models"].max() == 1 and len(study.algorithms) == 1):
        return section  # a single model of each problem has no frequencies
    if "preprocessing_resample" in results.columns and terms["models"].max() > 1:
        _add_resampling(section, terms)
    else:
        shown_families, true_terms_by_family = (
            select_evenly(terms["family"], MAX_TERM_PANELS),
            get_true_terms_by_family(results),
        )
        grids = {
            family: _build_term_grid(terms[terms["family"] == family], true_terms_by_family.get(family, []))
            for family in shown_families
        }
        caption = f"How often each term is chosen, for up to {MAX_TERMS} terms of each problem."
        caption += format_selection_note(len(shown_families), len(study.families)) + (
            " A dot marks a true term." if true_terms_by_family else ""
        )
        draw = partial(plot_heat_maps, grids=grids, label="models with the term (%)")
        section.blocks.append(Chart("term_frequencies", caption, draw))
    if (distinct := structures(results)).empty:  # no search ran
        return section
    section.blocks += [
        Table("term_frequencies", "Each term's frequency, and its coefficient in the models that have it.", terms),
        Table(
            "diversity",
            "Distinct structures, and the mean Jaccard similarity of two runs.",
            compute_diversity(distinct, ["family", "algorithm"]),
        ),
        Table("structures", "Each distinct structure, with its similarity to all the runs' models.", distinct),
    ]
    return section


def _build_term_grid(terms: pd.DataFrame, true_term_names: list[str]) -> pd.DataFrame:
    grid = pivot_rates(terms, "term", "algorithm", "frequency")
    terms_by_frequency = grid.sum(axis=1).sort_values(ascending=False, kind="stable").index
    grid = grid.reindex(list(dict.fromkeys([*true_term_names, *terms_by_frequency]))[:MAX_TERMS]).fillna(0)
    return grid.rename(index={term: f"• {term}" for term in true_term_names})


def _add_resampling(section: Section, terms: pd.DataFrame) -> None:
    groups = list(terms.groupby(["family", "algorithm"], sort=False))
    for number, ((family, algorithm), rows) in enumerate(groups[:MAX_RESAMPLING_FIGURES], 1):
        majority_terms = format_list(
            f"{'the constant' if row.term == '1' else row.term} ({format_percent(row.frequency)})"
            for row in rows[rows["frequency"] > 0.5].itertuples()
        )
        section.findings.append(
            f"Over block resamples of {family}, {algorithm} uses {format_count(len(rows), 'different term')}. "
            + (
                f"More than half of its models have {majority_terms}."
                if majority_terms
                else "None is in more than half of its models."
            )
        )
        caption = f"{family}, {algorithm}: how often each term is chosen, and then its coefficient's 95 % interval."
        caption += format_selection_note(MAX_RESAMPLED_TERMS, len(rows))
        draw = partial(plot_term_intervals, terms=rows.head(MAX_RESAMPLED_TERMS))
        section.blocks.append(Chart(f"resampling_{number}", caption, draw))

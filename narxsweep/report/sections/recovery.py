"""The sections on finding the true terms, and on how noise and record length change that."""

from functools import partial

import pandas as pd

from narxsweep.analysis.groups import By, encode_groups
from narxsweep.analysis.labels import REALISATION_SETTINGS, find_varying_settings, make_method_labels
from narxsweep.analysis.structures import describe_scaled_exclusions, recovery
from narxsweep.report.blocks import Chart, Section, Table, Text
from narxsweep.report.figures.rates import plot_rate_bars, plot_rate_curves
from narxsweep.report.formatted_tables import is_numeric
from narxsweep.report.formatting import describe_rates, format_list, format_percent, format_rate, format_setting
from narxsweep.report.sections.differences import Comparison
from narxsweep.report.study import Study
from narxsweep.utils.text import format_count

NOISE_LEVELS = ("dataset_snr_db", "dataset_noise", "dataset_output_noise")
LENGTH = "dataset_length"
MAX_CONDITION_PANELS = 12  # in one figure
MAX_CONDITION_FIGURES = 5
LABEL = "true terms found (%)"


def build_recovery_section(study: Study) -> Section:
    section = Section("True terms")
    if study.problems_with_true_terms.empty or (overall := _compute_recovery(study)).empty:
        return section
    comparison = Comparison(study, study.results, "recovered", study.method_columns, "recovery rate", "recovered")
    section.findings.append(describe_rates(overall, "method", "finds exactly the true terms"))
    explanation = "The recovery rate is the share of runs whose model has all the true terms and no other."
    if study.method_columns == ["algorithm", "noise_model"]:
        explanation += " A method is an algorithm + its noise model."
    section.blocks.append(Text(explanation))
    if overall["recovered"].any():
        section.findings += comparison.list_findings()
        draw = partial(plot_rate_bars, table=overall, name="method", label=LABEL)
        section.blocks.append(Chart("recovery", "Recovery rate over all problems, with 95 % intervals.", draw))
    is_recovered = study.references_recovered
    if study.searches is not None and not is_recovered.all():
        section.findings.insert(
            len(section.findings) if is_recovered.any() else 0,
            f"The criterion itself limits recovery: {study.reference} has exactly the true terms on "
            f"{is_recovered.sum():,.0f} of the {format_count(len(is_recovered), 'problem')}.",
        )
    section.findings += filter(None, [describe_scaled_exclusions(study.results)])
    section.blocks += [
        Table("recovery", "Recovery over all problems whose true terms are known.", overall),
        *(comparison.build_blocks() if overall["recovered"].any() else []),
        Table("recovery_by_family", "Recovery on each problem.", _compute_recovery(study, ["family", *study.budgets])),
    ]
    return section


def build_robustness_section(study: Study) -> Section:
    """Build the section on recovery against the noise level, or else another swept setting of the simulated data."""
    section = Section("Robustness")
    swept = [name for name in find_varying_settings(study.problems_with_true_terms) if name.startswith("dataset_")]
    swept = [name for name in swept if name not in (*REALISATION_SETTINGS, "dataset_equation")]
    if not swept:
        return section
    numeric_settings = [name for name in swept if is_numeric(study.problems[name])]
    level = next(name for name in (*NOISE_LEVELS, *numeric_settings, *swept) if name in swept)
    other_settings = sorted((name for name in swept if name != level), key=lambda name: name == LENGTH)
    other_settings[:0] = [
        group for group in ("preprocessing", "criterion") if study.problems_with_true_terms[group].nunique() > 1
    ]
    table = _compute_recovery(study, [*other_settings, level])
    if table.empty:
        return section
    if table["recovered"].any():
        section.findings += _describe_robustness(study, table, level, other_settings)
    section.blocks += [
        *_build_condition_charts(study, table, level, other_settings),
        Table("robustness", "Recovery in each condition, pooled over data sets and realisations.", table),
    ]
    return section


def _compute_recovery(study: Study, by: By = ()) -> pd.DataFrame:
    """Return the recovery table, with a single `method` column."""
    table = recovery(study.results, by).query("runs > 0")
    table.insert(0, "method", make_method_labels(table, study.method_columns))
    return table.drop(columns=study.method_columns)


def _build_condition_charts(study: Study, table: pd.DataFrame, level: str, other_settings: list[str]) -> list[Chart]:
    # The last setting, which is the record length if that is swept, varies along each row of panels.
    order = {"row": encode_groups(table, other_settings[:-1]), "column": encode_groups(table, other_settings[-1:])}
    conditions = [rows for _, rows in table.groupby(list(order.values()))]
    panels = [(_format_panel_names(study, rows, other_settings), rows) for rows in conditions]
    column_count = min(int(order["column"].max()) + 1, MAX_CONDITION_PANELS)
    panels_per_figure = MAX_CONDITION_PANELS // column_count * column_count
    caption = (
        f"Recovery against the {study.column_labels(level)}, with 95 % intervals, "
        "pooled over data sets and realisations."
    )
    starts = range(0, len(panels), panels_per_figure)
    if len(starts) > MAX_CONDITION_FIGURES:
        caption += " The table has further conditions."
    return [
        Chart(
            "robustness" if number == 1 else f"robustness_{number}",
            caption,
            partial(plot_rate_curves, panels=dict(panels[start : start + panels_per_figure]), level=level, label=LABEL),
        )
        for number, start in enumerate(starts[:MAX_CONDITION_FIGURES], 1)
    ]


def _format_panel_names(study: Study, rows: pd.DataFrame, other_settings: list[str]) -> tuple[str, str]:
    settings = rows[other_settings].astype(object).iloc[0]
    row, column = (
        study.column_labels.format_settings(part) if len(part) else "" for part in (settings[:-1], settings[-1:])
    )
    return row, column


def _describe_robustness(study: Study, table: pd.DataFrame, level: str, other_settings: list[str]) -> list[str]:
    groups = [name for name in other_settings if not name.startswith("dataset_")]
    findings, pooled = [], _compute_recovery(study, [*groups, level]).dropna(subset=level)
    pooled["method"] = make_method_labels(pooled, ["method", *groups])
    if is_numeric(pooled[level]) and pooled[level].nunique() > 1:
        extremes = [pooled[level].min(), pooled[level].max()]
        rates = pooled.pivot_table("rate", "method", level, sort=False)[extremes].dropna()
        changes = format_list(
            f"from {format_percent(a)} to {format_percent(b)} for {name}" for name, a, b in rates.itertuples()
        )
        if changes:
            low, high = map(format_setting, extremes)
            findings.append(f"As the {study.column_labels(level)} rises from {low} to {high}, recovery goes {changes}.")
    worst = table.astype(object).loc[table["rate"].idxmin()]
    if other_settings and worst["rate"] < table["rate"].max():
        ties = int((table["rate"] == worst["rate"]).sum()) - 1
        tie = f", as in {format_count(ties, 'other case')}" if ties else ""
        condition = study.column_labels.format_settings(worst[[*other_settings, level]])
        findings.append(f"Recovery is lowest for {worst['method']} at {condition}: {format_rate(worst)}{tie}.")
    return findings

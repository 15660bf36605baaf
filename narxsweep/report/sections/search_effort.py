"""The sections on how searches spend their evaluations, and on their settings."""

from functools import partial
from itertools import combinations, islice

import numpy as np
import pandas as pd

from narxsweep.analysis.consistency import success
from narxsweep.analysis.convergence import convergence, history
from narxsweep.analysis.effort import run_lengths, running_time, success_at
from narxsweep.analysis.intervals import compute_wilson_interval
from narxsweep.analysis.tuning import cheapest, setting_effects
from narxsweep.report.blocks import Chart, Section, Table
from narxsweep.report.figures.curves import plot_convergence, plot_history, plot_run_lengths
from narxsweep.report.figures.heat_maps import bin_rates, plot_heat_maps
from narxsweep.report.figures.rates import plot_setting_effects
from narxsweep.report.formatting import format_list, format_percent, format_rate, format_selection_note, format_setting
from narxsweep.report.study import MAX_PANELS, Study, select_evenly
from narxsweep.utils.text import format_count

TARGET_SUCCESS_RATE = 0.9
MAX_HISTORIES = 3
MAX_SETTING_PANELS = 8
MAX_EFFORT_RATIO = 2  # a larger ratio of median evaluations is reported as unequal effort


def build_effort_section(study: Study) -> Section:
    results, section = study.searches, Section("Evaluations")
    if results is None:
        return section
    shown = select_evenly(study.families)
    curves = convergence(
        results.restrict(problem_ids=study.problems["problem_id"][study.problems["family"].isin(shown)])
    )
    if len(curves):
        caption = f"The gap to {study.reference} so far: the median of the runs, in a band of their quartiles."
        caption += format_selection_note(len(shown), len(study.families))
        draw = partial(plot_convergence, curves=curves, label="relative gap in cost")
        section.blocks.append(Chart("convergence", caption, draw))
    steps = run_lengths(results)
    if steps.empty:
        return section
    times = running_time(results, study.budgets)
    evaluations = results.select(["algorithm", "evaluations"]).dropna().groupby("algorithm", sort=False)["evaluations"]
    section.blocks += [
        Chart(
            "run_lengths",
            "Run lengths over all problems. A vertical line compares algorithms at an equal budget.",
            partial(plot_run_lengths, steps=steps, max_evaluations=evaluations.max()),
        ),
        Table(
            "success_at",
            "Success within equal budgets. Runs that stopped early did not use the whole budget.",
            success_at(results),
        ),
        Table(
            "running_time", "The evaluations that a success takes, restarting after each unsuccessful run (ERT).", times
        ),
    ]
    median_evaluations = evaluations.median()
    if median_evaluations.max() > MAX_EFFORT_RATIO * median_evaluations.min():
        section.findings.append(
            f"The success rates come from unequal effort: a typical run of {median_evaluations.idxmin()} evaluates "
            f"{median_evaluations.min():,.0f} models, and one of {median_evaluations.idxmax()} evaluates "
            f"{median_evaluations.max():,.0f}. "
            "The run lengths below compare equal budgets."
        )
    if len(results.algorithms) > 1:
        solved = times[np.isfinite(times["ert"])]
        fastest = solved[solved["ert"] == solved.groupby("family")["ert"].transform("min")]
        wins = fastest.groupby("algorithm")["family"].nunique().sort_values(ascending=False, kind="stable")
        ties = " A tie counts for each." if wins.sum() > fastest["family"].nunique() else ""
        others = format_list(f"{name} on {count}" for name, count in wins[1:].items())
        section.findings.append(
            f"Restarted until it succeeds, {wins.index[0]} needs the fewest evaluations on {wins.iloc[0]} of the "
            f"{study.format_family_count(len(study.families))}" + (f"; {others}." if others else ".") + ties
        )
    return section


def build_generations_section(study: Study) -> Section:
    shown = select_evenly(study.problems.drop_duplicates("family")["problem_id"], MAX_HISTORIES)
    medians = history(study.results, problem_ids=shown)
    if medians.empty:
        return Section("Generations")
    caption = "The median objective and error index by generation. A generation of DMA adds one term."
    caption += format_selection_note(medians["problem"].nunique(), len(study.problems))
    return Section("Generations", blocks=[Chart("history", caption, partial(plot_history, history=medians))])


def build_settings_section(study: Study) -> Section:
    results, section = study.searches, Section("Settings")
    if results is None or not any(study.swept.values()):
        return section
    effects = setting_effects(results).query("runs > 0")
    if not effects["successes"].any():
        return section
    cheapest_settings = cheapest(results, TARGET_SUCCESS_RATE)
    section.findings += [
        _describe_largest_effect(study, effects),
        _describe_cheapest_settings(study, cheapest_settings),
    ]
    settings = effects.groupby(["algorithm", "setting"], sort=False)
    caption = "Success by setting, pooled over problems and the other settings, with 95 % intervals."
    caption += format_selection_note(MAX_SETTING_PANELS, settings.ngroups)
    draw = partial(plot_setting_effects, effects=effects[settings.ngroup() < MAX_SETTING_PANELS])
    section.blocks.append(Chart("setting_effects", caption, draw))
    pairs = [(name, *pair) for name in results.algorithms for pair in combinations(study.swept.get(name, []), 2)]
    grids = {}
    for name, first, second in islice(pairs, MAX_PANELS):
        rates = success(results, [first, second])
        grid = bin_rates(rates[rates["algorithm"] == name], first, second)
        if 2 * grid.notna().sum(axis=None) > grid.size:  # zipped settings do not make a grid
            grids[f"{name}: {study.column_labels(first)} × {study.column_labels(second)}"] = grid
    if grids:
        caption = "Success by pair of settings." + format_selection_note(len(grids), len(pairs))
        section.blocks.append(
            Chart("setting_pairs", caption, partial(plot_heat_maps, grids=grids, label="success rate (%)"))
        )
    caption = (
        f"The cheapest settings whose interval starts at {format_percent(TARGET_SUCCESS_RATE)} or more, "
        "or else the nearest."
    )
    section.blocks += [
        Table("setting_effects", "Success by setting.", effects),
        Table("cheapest", caption, cheapest_settings),
    ]
    return section


def _describe_largest_effect(study: Study, effects: pd.DataFrame) -> str:
    settings = effects.groupby(["algorithm", "setting"], sort=False)["rate"]
    largest_effect = (settings.max() - settings.min()).idxmax()
    worst, best = effects.loc[settings.idxmin()[largest_effect]], effects.loc[settings.idxmax()[largest_effect]]
    if worst["rate"] == best["rate"]:
        return "No swept setting changed a success rate."
    finding = (
        f"Success varies most with the {study.column_labels(best['setting'])} of {best['algorithm']}: "
        f"from {format_rate(worst)} at {format_setting(worst['value'])} "
        f"to {format_rate(best)} at {format_setting(best['value'])}."
    )
    overlap = best["trials"] > 1 and worst["rate_high"] >= best["rate_low"]
    return f"{finding} The intervals overlap, so this may be chance." if overlap else finding


def _describe_cheapest_settings(study: Study, cheapest_settings: pd.DataFrame) -> str:
    requirement, reached = (
        f"succeed in at least {format_percent(TARGET_SUCCESS_RATE)} of runs",
        cheapest_settings[cheapest_settings["reached"]],
    )
    if len(reached):
        row = reached.loc[reached["mean_evaluations"].idxmin()]
        settings = study.swept[row["algorithm"]]
        choice = (
            f"{row['algorithm']} with {study.column_labels.format_settings(row[settings])}"
            if settings
            else row["algorithm"]
        )
        cost = format_count(row["mean_evaluations"], "evaluation")
        return f"The cheapest choice that is shown to {requirement} is {choice}, at {cost} a run."
    trials = np.arange(1, 1000)
    min_trials = trials[compute_wilson_interval(trials, trials)[0] >= TARGET_SUCCESS_RATE][0]
    finding = f"No combination of settings is shown to {requirement}."
    if (cheapest_settings["rate"] >= TARGET_SUCCESS_RATE).any():
        finding += (
            f" Some did so here, but showing it takes {min_trials} seeds or realisations, "
            "and more if any run is unsuccessful."
        )
    return finding

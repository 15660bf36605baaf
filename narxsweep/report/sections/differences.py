"""The tables, box plots, tests and findings that compare competitors on one measure."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from narxsweep.analysis.comparison import compare_competitors
from narxsweep.analysis.intervals import SIGNIFICANCE
from narxsweep.analysis.measures import ComparisonSample, read_comparison_sample
from narxsweep.analysis.ranking import ranks
from narxsweep.analysis.selection import Selection
from narxsweep.analysis.standings import compute_standings, is_best
from narxsweep.report.blocks import Block, Chart, Table
from narxsweep.report.figures.distributions import plot_boxes
from narxsweep.report.figures.rates import plot_critical_difference
from narxsweep.report.formatted_tables import format_standings
from narxsweep.report.formatting import (
    format_cell,
    format_list,
    format_p_value,
    format_percent,
    format_percent_number,
    format_selection_note,
)
from narxsweep.report.study import Study, select_evenly

MIN_RANKED_DATA_SETS = 3
MIN_BOX_PLOT_RUNS = 3
MAX_DETAILED_COMPETITORS = 3
_SCALE_DESCRIPTIONS = {
    "rate": "The difference is in percentage points.",
    "mean": "Values are means.",
    "rank": "Values are medians. The difference is Cliff's delta: the chance of a higher value than the rival's on the "
    "same problem, less the chance of a lower.",
}


@dataclass
class Comparison:
    """A comparison of algorithms or methods on one measure.

    Attributes
    ----------
    competitor
        "algorithm", or the list of columns that make up a method.
    subject
        The display name of the measure, such as "success rate".
    stem
        The suffix of the exported files' stems.
    """

    study: Study
    results: Selection
    measure: str
    competitor: str | list[str]
    subject: str
    stem: str

    @cached_property
    def contenders(self) -> ComparisonSample:
        return read_comparison_sample(self.results, self.measure, self.competitor, ["family"], self.study.budgets)

    @cached_property
    def names(self) -> list[str]:
        present = set(self.contenders.runs[self.contenders.competitor].unique())
        return [name for name in dict.fromkeys([*self.study.methods, *self.study.algorithms]) if name in present]

    @cached_property
    def standings(self) -> pd.DataFrame:
        return compute_standings(self.contenders, self.names[0])

    @cached_property
    def by_family(self) -> pd.DataFrame:
        return compare_competitors(self.contenders)

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return compare_competitors(replace(self.contenders, keys=[]))

    @cached_property
    def ranks(self) -> pd.DataFrame | None:
        """Friedman's ranks, or None with fewer than `MIN_RANKED_DATA_SETS` data sets or two competitors."""
        if self.study.data_sets.nunique() < MIN_RANKED_DATA_SETS or len(self.names) < 2:
            return None
        table = ranks(self.results, measure=self.measure, competitor=self.competitor)
        return table if len(table) > 1 and table["blocks"].iloc[0] >= MIN_RANKED_DATA_SETS else None

    def build_standings_tables(self) -> list[Block]:
        """Build the problem-by-competitor tables: one of rates, or one of means and one of medians."""
        entries, tables = self.contenders, list[Block]()
        repeated = (self.standings["runs"] > 1).any()
        kinds = {"mean": "mean ± standard deviation", "median": "median"} if repeated else {"mean": "one run each"}
        for statistic, description in ({"rate": "in per cent"} if entries.is_rate else kinds).items():
            rows = self.standings.assign(best=is_best(self.standings, statistic.replace("rate", "mean"), entries))
            caption = f"{_capitalise(self.subject)} ({description}), with the best of each row in bold."
            if rows["outcome"].notna().any():
                caption += f" Wins, ties and losses (W/T/L) are against {self.names[0]}."
            if rows["tested"].any():
                caption += (
                    " A + is significantly better than that, a − significantly worse, and = neither, each at 5 %. "
                    "A competitor that loses such a test is never in bold."
                )
            if not rows["tested"].all():
                caption += " A single trial cannot be tested, so there the values decide."
            formatted = format_standings(
                rows, entries.keys, entries.competitor, self.names, statistic, self.study.column_labels
            )
            name = f"table_{self.stem}" + ("_median" if statistic == "median" else "")
            tables.append(Table(name, caption, rows, formatted))
        return tables

    def build_box_plots(self) -> list[Block]:
        if self.contenders.is_rate or self.standings["runs"].max() < MIN_BOX_PLOT_RUNS:
            return []
        runs, families = self.contenders.runs, self.standings["family"].unique()
        shown_families = select_evenly(families, max(2, min(6, 36 // len(self.names))))
        names = dict.fromkeys(["family", self.contenders.competitor], "category")  # saves memory until it is drawn
        runs = runs.loc[runs["family"].isin(shown_families), [*names, "value"]].astype(names)
        caption = f"{_capitalise(self.subject)} on each problem: median, quartiles, and whiskers of up to 1.5 boxes."
        if runs["value"].abs().max() == float("inf"):
            caption += " Runs that failed or diverged are counted at the right, as ∞."
        draw = partial(plot_boxes, runs=runs, name=self.contenders.competitor, label=self.subject)
        return [Chart(f"boxes_{self.stem}", caption + format_selection_note(len(shown_families), len(families)), draw)]

    def build_test_tables(self, pooled: bool = True) -> list[Block]:
        """Build the blocks of significance tests. For the measure "success", pooled blocks' names have no suffix."""
        blocks, suffix = list[Block](), "" if self.measure == "success" else f"_{self.stem}"
        subject = _capitalise(self.subject)
        if pooled and self.pooled["p"].notna().any():
            caption = f"{subject}, over all problems. {_SCALE_DESCRIPTIONS[self.pooled['scale'].iloc[0]]}"
            blocks.append(Table(f"compare_pooled{suffix}", caption, self.pooled))
        if self.by_family["p"].notna().any():
            caption = f"{subject}, problem by problem. {_SCALE_DESCRIPTIONS[self.by_family['scale'].iloc[0]]}"
            blocks.append(Table(f"compare_{self.stem}", caption, self.by_family))
        if pooled and self.ranks is not None:
            caption = f"Mean rank by {self.subject}. A thick line joins those that Nemenyi's test cannot distinguish."
            draw = partial(plot_critical_difference, ranks=self.ranks, name=self.contenders.competitor)
            blocks += [
                Chart(f"critical_difference{suffix}", caption, draw),
                Table(f"ranks{suffix}", f"Friedman's ranks by {self.subject}, across the data sets.", self.ranks),
            ]
        return blocks

    def build_blocks(self) -> list[Block]:
        return [*self.build_standings_tables(), *self.build_box_plots(), *self.build_test_tables()]

    def list_findings(self) -> list[str]:
        """Describe the best competitor against the others: pooled, by problem, and by rank across data sets."""
        tests = _mirror_tests(self.pooled, self.contenders.competitor).dropna(subset="p")
        if tests.empty:
            untested = f"No difference in {self.subject} can be tested, which takes several seeds or realisations."
            return [untested] if len(self.names) > 1 else []
        leader = tests.groupby("first", sort=False)["effect"].mean().idxmax()
        leader_tests = tests[tests["first"] == leader].sort_values("effect", kind="stable")
        return [
            *self._describe_pooled_tests(leader, leader_tests),
            *self._describe_family_outcomes(leader, leader_tests),
            *self._describe_ranks(),
        ]

    def _describe_pooled_tests(self, leader: str, leader_tests: pd.DataFrame) -> list[str]:
        findings, direction = [], "higher" if self.contenders.higher_is_better else "lower"
        significant, not_significant = (
            leader_tests[leader_tests["better"] == leader],
            leader_tests[leader_tests["better"].isna()],
        )
        is_nominally_significant = (not_significant["p"] < SIGNIFICANCE) & (not_significant["effect"] > 0.5)
        prefix, pairs = f"The {self.subject} of {leader} is", self.pooled["p"].count()
        if len(significant):
            findings.append(
                f"{prefix} significantly {direction} than that of {self._format_competitors(significant, 'and')}."
            )
        if is_nominally_significant.any():
            rivals = self._format_competitors(not_significant[is_nominally_significant], "and")
            findings.append(
                f"{prefix} {direction} than that of {rivals}, but with {pairs} "
                "pairs tested that could be chance. The p-values allow for their number, and the intervals do not."
            )
        if not is_nominally_significant.all():
            rivals = self._format_competitors(not_significant[~is_nominally_significant], "or")
            findings.append(f"There is no significant difference in {self.subject} between {leader} and {rivals}.")
        return findings

    def _format_competitors(self, tests: pd.DataFrame, conjunction: str) -> str:
        """Format a list of competitors, with test statistics for the first `MAX_DETAILED_COMPETITORS`."""
        detailed = [
            f"{row.rival} ({_format_test_result(row)})" for row in tests.head(MAX_DETAILED_COMPETITORS).itertuples()
        ]
        return format_list([*detailed, *tests["rival"][MAX_DETAILED_COMPETITORS:]], conjunction)

    def _describe_family_outcomes(self, leader: str, leader_tests: pd.DataFrame) -> list[str]:
        """Describe the table's wins and losses between `leader` and the control, or else its closest competitor."""
        control = self.names[0]
        name = leader_tests["rival"].iloc[0] if leader == control else leader
        outcomes = self.standings.loc[self.standings[self.contenders.competitor] == name, "outcome"].dropna()
        wins, losses = (int((outcomes == kind).sum()) for kind in ("win", "loss"))
        if len(outcomes) < 2 or wins + losses == 0:
            return []
        rival, wins, losses = (name, losses, wins) if leader == control else (control, wins, losses)
        count_text = (
            self.study.format_family_count(len(outcomes))
            if not self.study.budgets
            else f"{len(outcomes)} problem-budget pairs"
        )
        return [
            f"In {self.subject}, {leader} beats {rival} on {wins or 'none'} of the {count_text} and loses on "
            f"{losses or 'none'}."
        ]

    def _describe_ranks(self) -> list[str]:
        if self.ranks is None or len(self.ranks) < 3:  # two competitors have been compared directly
            return []
        best, names = self.ranks.iloc[0], self.ranks[self.contenders.competitor]
        ranked = f"Ranked by {self.subject} on each of the {best['blocks']} data sets"
        test = f"Friedman's test, {format_p_value(best['p'])}"
        if best["p"] >= SIGNIFICANCE:
            return [f"{ranked}, no method is significantly ahead ({test})."]
        first = names[self.ranks["mean_rank"] == best["mean_rank"]]
        significantly_worse = names[self.ranks["mean_rank"] - best["mean_rank"] > best["critical_difference"]]
        significance_note = (
            f", significantly ahead of {format_list(significantly_worse)}" if len(significantly_worse) else ""
        )
        return [
            f"{ranked}, {format_list(first)} {'come' if len(first) > 1 else 'comes'} first{significance_note} ({test})."
        ]


def _mirror_tests(tests: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return each test twice, once with each competitor as `first`."""
    tests = tests.rename(columns={name: "first"})
    mirrored = tests.assign(
        first=tests["rival"],
        rival=tests["first"],
        difference=-tests["difference"],
        difference_low=-tests["difference_high"],
        difference_high=-tests["difference_low"],
        effect=1 - tests["effect"],
    )
    return pd.concat([tests, mirrored], ignore_index=True)


def _format_test_result(test: Any) -> str:
    if test.scale == "rank":
        bounds = (test.difference_low, test.difference_high)
        sign = 1 if (test.effect - 0.5) * test.difference > 0 else -1
        low, high = sorted(50 + 50 * sign * bound for bound in bounds)
        effect_text = (
            f"{test.first} wins {format_percent(test.effect)} of pairings, 95 % interval {low:.0f}–{high:.0f} %"
        )
    else:
        format_number, unit = (
            (format_percent_number, " points") if test.scale == "rate" else (partial(format_cell, digits=3), "")
        )
        low, high = format_number(test.difference_low), format_number(test.difference_high)
        effect_text = f"{format_number(test.difference)}{unit} apart, 95 % interval {low} to {high}"
    return f"{effect_text}; {format_p_value(test.p_holm)}"


def _capitalise(text: str) -> str:
    return text[:1].upper() + text[1:]

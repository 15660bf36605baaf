"""`narxsweep run`."""

import json
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml
from rich import progress as bars
from rich.console import Console

from narxsweep.cli.console import print_line, print_table, report_compilation
from narxsweep.repetitions import run_rounds
from narxsweep.sweep.config.loading import load_config
from narxsweep.sweep.plan import Plan, make_plan
from narxsweep.sweep.progress import Progress
from narxsweep.sweep.runner import count_missing
from narxsweep.utils.text import format_count


class ProgressBar(Progress):
    def __init__(self) -> None:
        super().__init__()
        times = "runs in", bars.TimeElapsedColumn(), "with", bars.TimeRemainingColumn(), "left"
        self.bar = bars.Progress(
            bars.BarColumn(), bars.MofNCompleteColumn(), *times, console=Console(stderr=True), refresh_per_second=4
        )

    def begin(self, to_run: int, stored: int, where: str) -> None:
        if not where:
            print_line(f"All {stored:,} runs are already stored.")
            return
        print_line(
            f"Computing {format_count(to_run, 'run')} {where}"
            + (f"; {stored:,} are already stored." if stored else ".")
        )
        for finished in self.bar.task_ids:  # of an earlier round
            self.bar.remove_task(finished)
        self._task = self.bar.add_task("runs", total=to_run)
        self.bar.start()

    def advance(self, runs: int) -> None:
        self.bar.advance(self._task, runs)

    def note(self, text: str) -> None:
        print_line(text, error=True)

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()


def execute_run(sweep: str, overrides: Sequence[str], dry_run: bool) -> int:
    start_time, progress = time.perf_counter(), ProgressBar()
    config = load_config(sweep, overrides)
    with report_compilation():
        plan = make_plan(config)
        print_line(f"{config.name}: {format_count(len(plan.problems), 'problem')}, {format_count(plan.n_runs, 'run')}.")
        if dry_run:
            _print_counts(plan)
            return 0
        try:
            record = run_rounds(plan, progress)
        except KeyboardInterrupt:
            print_line("Stopped. The finished runs are stored; run the same command to resume.", error=True)
            return 130
        finally:
            progress.close()

    from narxsweep.cli.summary import show_summary
    from narxsweep.results import Results

    results = Results(config.results_dir, record)
    show_summary(results)
    if results.n_superseded:
        print_line(f"\n{results.n_superseded:,} runs of earlier data, code or revisions are kept, but not counted.")
    directory = shlex.quote(str(config.results_dir))
    print_line(
        f"\nResults are in {directory} ({time.perf_counter() - start_time:.1f} s). "
        f"For the report: narxsweep report {directory}"
    )
    if failure := results.describe_failures():
        print_line(f"Error: {failure}", error=True)
    return 1 if failure else 0


def show_config(sweep: str, overrides: Sequence[str]) -> None:
    record = json.loads(json.dumps(load_config(sweep, overrides).record(), default=str))
    config = {key: _convert_to_sweep_syntax(value) for key, value in record.items() if value != {}} | {
        "zip": record["zip"]
    }
    print_line(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).rstrip())


def _convert_to_sweep_syntax(value: Any) -> Any:
    """Convert a recorded axis to sweep file syntax: a one-item list becomes a scalar, and a range `range(...)`."""
    if isinstance(value, dict) and isinstance(bounds := value.get("range"), list) and len(value) == 1:
        return "range({}, {}, {})".format(*bounds)
    if isinstance(value, dict):
        return {key: _convert_to_sweep_syntax(item) for key, item in value.items()}
    return value[0] if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list) else value


def _print_counts(plan: Plan) -> None:
    settings = Counter(variant.method.name for variant in plan.variants)
    counts, names = np.array(list(plan.runs.counts(plan.runs.find_missing([])))), [v.method.name for v in plan.variants]
    rows = []
    for name, n_settings in settings.items():
        runs = counts[:, np.isin(names, name)].sum(axis=1)  # on each problem; other estimators have their own problems
        numbers = n_settings, len(plan.runs.seeds), runs[runs > 0].mean(), runs.sum()
        rows.append([name, *(f"{number:,.0f}" for number in numbers)])
    print_table(["algorithm", "settings", "seeds", "runs a problem", "runs"], rows, 1)
    sizes = sorted({problem.n_candidates for problem in plan.problems} - {0}) or [0]
    print_line(f"Candidate terms: {sizes[0]:,}" + (f" to {sizes[-1]:,}." if len(sizes) > 1 else "."))
    missing = count_missing(plan)
    verb = "is" if missing == 1 else "are"
    print_line(f"{format_count(missing, 'run')} {verb} still to compute in {plan.config.results_dir}.")

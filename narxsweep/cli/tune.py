"""`narxsweep tune`."""

from pathlib import Path

from narxsweep.cli.console import print_line, print_table
from narxsweep.results import load_results


def execute_tune(results_dir: str, sweep: str | None, measure: str | None, output_directory: Path) -> None:
    best = load_results(results_dir, sweep).tune(output_directory, measure)
    rows = [
        [row.algorithm, _format_settings(row.settings), row.measure, f"{row.tried:,}", f"{row.mean_rank:.3f}"]
        for row in best.itertuples()
    ]
    print_table(["algorithm", "best settings", "ranked by", "tried", "mean rank"], rows, 3)
    print_line("A mean rank runs from 0, the best, to 1. At 0.5 the settings are no better than the others.\n")
    print_line(f"Wrote {', '.join(map(str, best['file']))}.")
    print_line(f"Evaluate on other data, with algorithm={','.join(best['option'])}")


def _format_settings(settings: dict[str, object]) -> str:
    return " ".join(f"{name}={value:{'.4g' if isinstance(value, float) else ''}}" for name, value in settings.items())

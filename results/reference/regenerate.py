"""Run the shipped studies, and rewrite their summaries here and the README's figure.

python results/reference/regenerate.py [--only STUDY] [OVERRIDE ...]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from narxsweep import Results, run_sweep
from narxsweep.report.figures.panels import Canvas, assign_line_styles
from narxsweep.report.figures.rates import plot_consistency_bars
from narxsweep.report.output import format_csv, render_image
from narxsweep.utils.atomic_files import write_atomically

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STUDIES = sorted(path.stem for path in (ROOT / "sweeps").glob("*.yaml") if path.stem not in ("basic", "estimators"))
FIGURE_STUDY = "abc_vs_bpso"
FIGURE_WIDTH = 6.0
DIGITS = 6

# Every study also has its overall success rates.
SUMMARIES: dict[str, dict[str, Callable[[Results], pd.DataFrame]]] = {
    "abc_vs_bpso": {
        "by_problem": lambda results: results.success("problem"),
        "running_time": Results.running_time,
        "setting_effects": Results.setting_effects,
        "held_out_errors": Results.held_out_errors,
    },
    "benchmark": {
        "by_problem": lambda results: results.success("problem"),
        "gaps": Results.gaps,
        "ranks": lambda results: results.ranks(measure="gap"),
        "front_quality": Results.front_quality,
    },
    "dma_gas_furnace": {"model_errors": lambda results: results.model_errors("algorithm_n_terms")},
    "dma_simulated": {"model_errors": Results.model_errors, "recovery": lambda results: results.recovery("dataset")},
    "hard_consistency": {
        "by_problem": lambda results: results.success("problem"),
        "running_time": Results.running_time,
    },
    "lag_survey": {"model_errors": lambda results: results.model_errors(["ny", "nu", "degree"])},
    "noise_robustness": {"recovery": lambda results: results.recovery(["dataset_noise_kind", "dataset_snr_db"])},
    "ramss_comparison": {"recovery": lambda results: results.recovery(["dataset", "population"])},
    "real_records": {"model_errors": lambda results: results.model_errors("dataset")},
    "recovery": {"recovery": lambda results: results.recovery("budget"), "ranks": Results.ranks},
    "resampling": {"term_frequencies": Results.term_frequencies},
    "robustness": {"recovery": lambda results: results.recovery(["dataset", "dataset_length", "dataset_noise"])},
}


def regenerate(study: str, overrides: list[str]) -> None:
    results = run_sweep(study, [f"results_dir='{ROOT / 'results' / study}'", *overrides])
    for name, summarise in {"success": Results.success, **SUMMARIES.get(study, {})}.items():
        write_atomically(HERE / f"{study}_{name}.csv", format_csv(summarise(results), DIGITS).encode())
    if study == FIGURE_STUDY:
        rates = results.success("family")
        figure = plot_consistency_bars(Canvas(FIGURE_WIDTH, assign_line_styles(rates["algorithm"])), rates)
        write_atomically(ROOT / "docs" / "consistency.png", render_image(figure, "png"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the shipped studies and rewrite their summaries.")
    parser.add_argument("--only", action="append", choices=STUDIES, metavar="STUDY", help="may be repeated")
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="for every study, such as executor=local")
    arguments = parser.parse_intermixed_args()
    for study in arguments.only or STUDIES:
        print(study, flush=True)
        regenerate(study, arguments.overrides)


if __name__ == "__main__":
    main()

"""Time every feature beside its peer, and rewrite the tables of docs/benchmarks.md.

python benchmarks/run.py [SECTION ...]
"""

import argparse
import re
import sys
import time

import ablation
import control_use
import explanations
import exploration
import models
import noise
import plants
import records
import rivals
import searches
from harness import HEADLINES, HERE

import sweeps

PAGE = HERE.parent / "docs" / "benchmarks.md"
SECTIONS = {
    section.__name__: section
    for section in (
        *(searches.study, searches.swarms, searches.forward_selection, searches.swaps, searches.algorithms),
        *(searches.certification, searches.optimality),
        *(rivals.objectives, rivals.floating_search, rivals.proofs_by_size, rivals.benchmark_study),
        *(records.records, records.record_times, records.official, records.one_row_fewer),
        *(plants.drawn_plants, ablation.ablation),
        *(noise.noise_recovery, noise.screening, noise.noise_peers, noise.coverage, noise.function_terms),
        *(control_use.forecasts_simulated, control_use.forecasts_real, control_use.coupled_outputs),
        *(control_use.control_calls, explanations.landscapes, explanations.adaptive_seeds),
        *(models.kinds_of_fit, models.widest),
        *(
            models.open_orders,
            models.long_records,
            models.model_use,
            models.reading,
            models.commands,
            models.first_runs,
        ),
        *(sweeps.million_runs, sweeps.overhead, sweeps.planning, sweeps.scaling, sweeps.driver, sweeps.report),
        *(exploration.dashboard, exploration.s3, exploration.user_searches),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of: {', '.join(SECTIONS)}")
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}")
    sys.path.append(str(HERE.parent / "tests" / "support"))  # for the literal regressor matrix
    for name in names:
        start_time, table = time.perf_counter(), SECTIONS[name]()
        print(
            f"\n{name}, in {time.perf_counter() - start_time:.0f} s",
            table or "",
            *HEADLINES.values(),
            sep="\n",
            flush=True,
        )
        page = PAGE.read_text(encoding="utf-8")
        if table and f"<!-- {name} -->" in page:
            page = replace_match(page, rf"(?<=<!-- {name} -->\n)(?:\|.*\n)*", f"{table}\n")
        while HEADLINES:
            job, row = HEADLINES.popitem()
            page = replace_match(page, rf"(?m)^\| {re.escape(job)} \|.*", row)
        PAGE.write_text(page, encoding="utf-8")


def replace_match(page, pattern, text):
    before, after = re.split(pattern, page)
    return before + text + after


if __name__ == "__main__":
    main()

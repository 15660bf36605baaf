"""Running a plan in rounds, which add seeds until each success rate's interval is narrow enough."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.plan import Plan
from narxsweep.sweep.plan_axes import MAX_RUNS
from narxsweep.sweep.planned_runs import Block, merge_blocks
from narxsweep.sweep.progress import Progress
from narxsweep.sweep.runner import run_plan
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC, SweepRecord
from narxsweep.utils.arrays import Floats, Ints

MIN_SEEDS = 20
MIN_GROWTH, MAX_GROWTH = 1.1, 4.0  # of the seeds in one round


def run_rounds(plan: Plan, progress: Progress) -> SweepRecord:
    """Run `plan`, and then any further seeds that `target_half_width` needs.

    A round depends only on the rows of earlier ones, so a resumed sweep repeats the same rounds.
    """
    record, target = run_plan(plan, progress), plan.config.values("target_half_width")[0]
    first_seed, n_added = int(plan.runs.seeds.max()) + 1, defaultdict[tuple[str, str], int](int)
    while target and (blocks := _plan_round(plan, record, first_seed, n_added, progress)):
        if plan.n_runs + sum(len(block.variants) * len(block.seeds) for block in blocks) > MAX_RUNS:
            raise NarxsweepError(
                f"target_half_width={target} needs over {MAX_RUNS:,} runs. The finished ones are stored."
            )
        plan = replace(plan, blocks=merge_blocks([*plan.blocks, *blocks]), notes=[])
        record = run_plan(plan, progress)
    return record


def count_required_seeds(n_seeds: Ints, half_widths: Floats, target: float, max_seeds: int) -> Ints:
    """Return the seeds after the next round. An interval narrows with the square root of their number."""
    growth = np.clip((half_widths / target) ** 2, MIN_GROWTH, MAX_GROWTH)
    required = np.clip(np.ceil(n_seeds * growth).astype(np.int64), min(MIN_SEEDS, max_seeds), max_seeds)
    return np.where(half_widths > target, np.maximum(required, n_seeds), n_seeds)


def _plan_round(
    plan: Plan, record: SweepRecord, first_seed: int, n_added: dict[tuple[str, str], int], progress: Progress
) -> list[Block]:
    """Return the next round's runs, and count their seeds in `n_added`, by problem and algorithm."""
    from narxsweep.results import Results  # loads pandas, which a plain sweep needs only for its summary

    results, (target, max_seeds) = (
        Results(plan.config.results_dir, record),
        (plan.config.values(key)[0] for key in ("target_half_width", "max_seeds")),
    )
    rates = results.consistency()
    is_random = ~rates["algorithm"].isin(results.list_tagged_algorithms(DETERMINISTIC))
    rates = rates[is_random & (rates["runs"] > rates["failed"])]
    keys = list(zip(rates["problem_id"], rates["algorithm"], strict=True))
    seed_counts = (
        results.select(["problem_id", "algorithm", "seed"]).groupby(["problem_id", "algorithm"])["seed"].nunique()
    )
    n_seeds, half_widths = seed_counts.loc[keys].to_numpy(), ((rates["rate_high"] - rates["rate_low"]) / 2).to_numpy()
    can_narrow = (n_seeds == 1) | (rates["trials"].to_numpy() > 1)  # false if every seed gives the same run
    increments = (count_required_seeds(n_seeds, half_widths, target, max_seeds) - n_seeds) * can_narrow
    indices, blocks = {problem.id: problem.index for problem in plan.problems}, []
    variants_by_problem = list(plan.runs.counts(plan.runs.find_missing([])))
    for (problem_id, algorithm), increment in zip(keys, increments.tolist(), strict=True):
        if increment:
            planned = np.flatnonzero(variants_by_problem[indices[problem_id]]).tolist()
            variants = [index for index in planned if plan.variants[index].method.name == algorithm]
            start = first_seed + n_added[problem_id, algorithm]
            blocks.append(Block([indices[problem_id]], variants, range(start, start + increment)))
            n_added[problem_id, algorithm] += increment
    if not blocks and (n_wide := int(np.sum((half_widths > target) & can_narrow))):
        progress.note(f"{n_wide:,} of the intervals are still wider than target_half_width at max_seeds={max_seeds:,}.")
    return blocks

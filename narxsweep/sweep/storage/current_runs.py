"""Which stored rows are current, and which planned runs have no row.

A row is current until its data, its code or a revision is superseded. Other settings and seeds do not supersede it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from narxsweep.sweep.planned_runs import RUN_KEYS, Block, PlannedRuns, merge_blocks
from narxsweep.sweep.storage.sweep_record import SweepRecord, find_current_ids


def is_current(runs: pd.DataFrame, sweeps: Sequence[SweepRecord]) -> pd.Series:
    """Return True for each row whose problem and variant are not superseded."""
    current = list(find_current_ids(sweeps))
    return runs["problem_id"].isin(current) & runs["variant_id"].isin(current)


def is_in_plan(runs: pd.DataFrame, sweep: SweepRecord) -> pd.Series:
    planned = PlannedRuns(sweep.problems, list(sweep.variants), sweep.blocks)
    return pd.Series(planned.get_run_indices(_get_key_table(runs)) >= 0, index=runs.index)


def count_missing_runs(runs: pd.DataFrame, sweeps: Sequence[SweepRecord]) -> pd.DataFrame:
    """Return the number of planned runs without a row, for each current problem and algorithm."""
    current = find_current_ids(sweeps)
    problems = list(dict.fromkeys(key for sweep in sweeps for key in sweep.problems if key in current))
    variants = {key: name for sweep in sweeps for key, name in sweep.variants.items() if key in current}
    positions = {key: position for ids in (problems, variants) for position, key in enumerate(ids)}

    def reindex_axis(axis: Sequence[int], ids: list[str]) -> list[int]:
        return [positions[ids[index]] for index in axis if ids[index] in positions]

    blocks: list[Block] = []
    for sweep in sweeps:
        ids = list(sweep.variants)
        blocks += (
            Block(reindex_axis(b.problems, sweep.problems), reindex_axis(b.variants, ids), b.seeds)
            for b in sweep.blocks
        )
    planned = PlannedRuns(problems, list(variants), merge_blocks(block for block in blocks if all(block)))
    codes, algorithms = pd.factorize(np.array(list(variants.values()), dtype=object))

    def count_by_algorithm(run_mask: np.ndarray) -> np.ndarray:
        counts = [np.bincount(codes, each, len(algorithms)) for each in planned.counts(run_mask)]
        return np.array(counts, dtype=np.int64).ravel()

    pairs = pd.MultiIndex.from_product([problems, algorithms], names=["problem_id", "algorithm"]).to_frame(index=False)
    pairs["missing"] = count_by_algorithm(planned.find_missing([_get_key_table(runs)]))
    return pairs[count_by_algorithm(planned.find_missing([])) > 0].reset_index(drop=True)


def _get_key_table(runs: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(runs[RUN_KEYS], preserve_index=False, nthreads=1)

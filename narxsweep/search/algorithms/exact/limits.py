"""The SSE limits by which a proof prunes subsets."""

import numpy as np

from narxsweep.optimization.householder import SSE_FLOOR
from narxsweep.search.kernels.run_record import BEST_SIZE, TIE, RunRecord
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats
from narxsweep.utils.jit import kernel


@kernel
def set_limits(scorer: Scorer, record: RunRecord, rounding_margin: float, whole_front: bool, limits: Floats) -> None:
    """Set `limits` to the computed SSE, per size, from which a subset cannot beat or win a tie with the incumbent.

    With `whole_front`, a subset only needs a lower error than every subset of up to its size.
    """
    min_error = np.inf
    for size in range(len(limits)):
        margin = 1 + TIE if size <= record.counts[BEST_SIZE] else 1 - TIE
        limit = record.best_cost[0] * margin / (scorer.sse_unit * scorer.weights[max(size, 1)])
        if whole_front:
            min_error = min(min_error, record.costs_by_size[size] / scorer.weights[size])
            limit = max(limit, min_error * (1 - TIE) / scorer.sse_unit)
        limits[size] = (np.sqrt(limit) + rounding_margin) ** 2 if limit >= SSE_FLOOR else -np.inf

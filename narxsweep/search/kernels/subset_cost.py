"""The cost of a subset under any objective, with a memo of those already scored."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from narxsweep.search.kernels.costs.leave_one_out import LeaveOneOut, compute_press
from narxsweep.search.kernels.costs.normal_equations import NormalEquations, compute_weighted_sse
from narxsweep.search.kernels.costs.prediction import (
    OneStepPredictions,
    Predictions,
    compute_one_step_cost,
    compute_prediction_cost,
)
from narxsweep.search.kernels.costs.python_call import PythonCall, compute_python_cost
from narxsweep.search.kernels.costs.small_coefficients import SmallCoefficients, compute_penalised_sse
from narxsweep.search.kernels.masks import masks_equal
from narxsweep.search.kernels.random_numbers import mix_bits
from narxsweep.search.kernels.scorer import MEMO_BITS, Scorer, compute_sse, decode_mask
from narxsweep.utils.arrays import Ints, Words
from narxsweep.utils.jit import inlined, kernel, subroutine
from narxsweep.utils.vectors import copy_into

# The cost function for each type of `Scorer.objective`. A search is compiled for each type on first use.
COST_FUNCTIONS: dict[type, Callable[[Any, Scorer, Ints], float]] = {
    LeaveOneOut: compute_press,
    NormalEquations: compute_weighted_sse,
    OneStepPredictions: compute_one_step_cost,
    Predictions: compute_prediction_cost,
    PythonCall: compute_python_cost,
    SmallCoefficients: compute_penalised_sse,
}
_INLINED: Any = {"_nrt": False, "forceinline": True}


def _compute_objective_cost(objective: Any, scorer: Scorer, chosen: Ints) -> float:
    raise TypeError("Only compiled code can call this.")


@overload(_compute_objective_cost, strict=False, jit_options=_INLINED)
def _dispatch_by_type(objective: Any, scorer: Any, chosen: Any) -> Callable[..., float]:
    """Return the implementation for the argument types. Numba calls this at compile time, so dispatch is free."""
    if not hasattr(objective, "instance_class"):
        return lambda objective, scorer, chosen: compute_sse(scorer, chosen) * scorer.weights[len(chosen)]
    cost_function = COST_FUNCTIONS[objective.instance_class]
    return lambda objective, scorer, chosen: cost_function(objective, scorer, chosen)


@subroutine
def compute_cost(scorer: Scorer, chosen: Ints) -> float:
    return _compute_objective_cost(scorer.objective, scorer, chosen) if len(chosen) else np.inf


@kernel
def compute_subset_cost(scorer: Scorer, chosen: Ints) -> float:
    """Call `compute_cost` from Python."""
    return compute_cost(scorer, chosen)


@inlined
def get_memoised_cost(scorer: Scorer, mask: Words) -> float:
    slot = mask[0]
    if len(scorer.triangle) - 1 <= MEMO_BITS:  # one slot per subset: direct indexing
        if scorer.memo_costs[slot] != 0.0:
            return scorer.memo_costs[slot]
    else:
        for word in range(1, len(mask)):
            slot = mix_bits(slot) ^ mask[word]
        slot = mix_bits(slot) >> np.uint64(64 - MEMO_BITS)
        if scorer.memo_costs[slot] != 0.0 and masks_equal(scorer.memo_masks[slot], mask):
            return scorer.memo_costs[slot]
    # Write the slot only after the solve, which Ctrl-C may interrupt.
    scorer.memo_costs[slot] = compute_cost(scorer, scorer.chosen[: decode_mask(scorer, mask)])
    copy_into(scorer.memo_masks[slot], mask)
    return scorer.memo_costs[slot]

"""What a search that is written in Numba calls. `docs/extending.md` has an example."""

from narxsweep.search.kernels.masks import flip_bit, has_bit, set_bit
from narxsweep.search.kernels.run_record import evaluate_mask, get_remaining_budget

__all__ = ["evaluate_mask", "flip_bit", "get_remaining_budget", "has_bit", "set_bit"]

"""Uniform sampling: the baseline for all other searches."""

from dataclasses import dataclass

import numpy as np

from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.random_numbers import create_generator, randomise_mask
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Words
from narxsweep.utils.jit import kernel
from narxsweep.utils.settings import Count


@dataclass(frozen=True, kw_only=True)
class RandomSearch:
    """Subsets drawn uniformly at random.

    Parameters
    ----------
    samples : int, default 10_000
        Number of subsets to draw.
    """

    samples: Count = 10_000

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.samples

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        samples = min(self.samples, evaluator.remaining)
        _sample_subsets(
            evaluator.mask_scorer, evaluator.record, create_generator(rng), evaluator.create_empty_masks(1)[0], samples
        )


@kernel
def _sample_subsets(scorer: Scorer, record: RunRecord, generator: Words, mask: Words, samples: int) -> None:
    for _ in range(samples):
        randomise_mask(generator, mask, len(scorer.triangle) - 1)
        evaluate_mask(scorer, record, mask)

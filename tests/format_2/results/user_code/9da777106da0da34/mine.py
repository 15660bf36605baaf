import numpy as np


class Singles:
    def __init__(self, fail: bool = False):
        self.fail = fail

    def search(self, evaluator, rng):
        if self.fail:
            raise RuntimeError("it was told to fail")
        evaluator(np.eye(evaluator.n_candidates, dtype=bool))

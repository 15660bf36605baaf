"""Screening of a large candidate set by forward regression, which makes the default method's factorisations cheap.

Each step's next-best candidates are kept too, since a correlated term that is selected first can mask a true one.
"""

from dataclasses import replace

import numpy as np

from narxsweep.estimators.auto.training_data import TrainingData
from narxsweep.optimization.householder import DEPENDENCE_TOLERANCE
from narxsweep.search.algorithms.dma import PATIENCE
from narxsweep.search.design import Design
from narxsweep.search.kernels.moves import add_next_column
from narxsweep.search.kernels.updated_qr import create_empty_qr
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import Candidates
from narxsweep.terms.term import is_noise
from narxsweep.utils.progress import begin_stage

MAX_UNSCREENED_CANDIDATES = 500
KEPT_PER_STEP = 20


def screen_candidates(problem: Problem, design: Design, min_steps: int) -> Candidates:
    """Return the forced, linear and noise terms, and the best `KEPT_PER_STEP` at each forward step on `design`.

    The path ends `PATIENCE` terms after the criterion's optimal size or `min_steps`, whichever is larger.
    """
    begin_stage("screening the candidates")
    candidates = design.candidates
    excerpt_design = TrainingData.from_design(design).take_excerpt().create_design(candidates, design.scaler)
    max_terms = min(excerpt_design.max_terms, problem.design.max_terms)
    qr, costs = create_empty_qr(excerpt_design.build_matrix().columns, max_terms), [np.inf]
    kept = {j for j, product in enumerate(candidates.products) if len(product) <= 1 or is_noise(product)}
    for step in range(max_terms):
        column, sse = add_next_column(qr, step if step < candidates.n_forced else -1)
        gains = qr.overlaps[:-1] ** 2 / np.where(qr.tails[:-1] > DEPENDENCE_TOLERANCE, qr.tails[:-1], np.inf)
        kept.update([column, *np.argsort(-gains, kind="stable")[:KEPT_PER_STEP].tolist()])
        costs.append(sse * problem.weights[step + 1])
        if step >= max(int(np.argmin(costs)), min_steps, candidates.n_forced) + PATIENCE:
            break
    products = tuple(candidates.products[column] for column in sorted(kept))
    return replace(candidates, products=products, n_screened_out=len(candidates) - len(products), _terms={})

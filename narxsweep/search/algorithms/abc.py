"""The artificial bee colony (Karaboga and Basturk 2008), as Zabidi, Md Tahir and Yassin apply it to NARX terms."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.masks import binarise_position, set_bit
from narxsweep.search.kernels.random_numbers import (
    build_roulette_wheel,
    create_generator,
    draw_integer,
    draw_uniform,
    fill_uniform,
    select_by_roulette,
)
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask, get_remaining_budget
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats, Ints, Words
from narxsweep.utils.jit import inlined, kernel, subroutine
from narxsweep.utils.settings import MAX_POPULATION, Count


class Colony(NamedTuple):
    """One row for each food source."""

    positions: Floats
    masks: Words
    costs: Floats
    failures: Ints
    wheel: Floats
    generator: Words


@dataclass(frozen=True, kw_only=True)
class BeeColony:
    """Artificial bee colony on positions in [0, 1]; a term is selected if its coordinate exceeds 0.5.

    Parameters
    ----------
    swarm_size : int, default 30
        Number of bees. Half are employed bees, one per food source; the rest are onlookers.
    iterations : int, default 1000
        Number of iterations.
    limit : int, default 50
        Number of failed trials after which a food source may be abandoned to a scout.
    """

    swarm_size: Annotated[int, Ge(4), Le(MAX_POPULATION)] = 30
    iterations: Count = 1000
    limit: Count = 50

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.swarm_size * self.iterations

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        n_sources = self.swarm_size // 2
        colony = Colony(
            positions=np.empty((n_sources, evaluator.n_candidates)),
            masks=evaluator.create_empty_masks(n_sources),
            costs=np.empty(n_sources),
            failures=np.empty(n_sources, dtype=np.int64),
            wheel=np.empty(n_sources),
            generator=create_generator(rng),
        )
        _run_colony(
            evaluator.mask_scorer, evaluator.record, colony, self.swarm_size - n_sources, self.iterations, self.limit
        )


@subroutine
def _send_scout(scorer: Scorer, record: RunRecord, colony: Colony, source: int) -> None:
    fill_uniform(colony.generator, colony.positions[source])
    binarise_position(colony.positions[source], colony.masks[source])
    colony.costs[source] = evaluate_mask(scorer, record, colony.masks[source])
    colony.failures[source] = 0


@inlined
def _try_neighbour(scorer: Scorer, record: RunRecord, colony: Colony, source: int) -> None:
    """Move one coordinate, x + φ(x - x_other), and keep the move only if it is better."""
    term = draw_integer(colony.generator, colony.positions.shape[1])
    other = draw_integer(colony.generator, len(colony.costs) - 1)
    other += other >= source
    x = colony.positions[source, term]
    moved = x + (2 * draw_uniform(colony.generator) - 1) * (x - colony.positions[other, term])
    mask = colony.masks[source]
    set_bit(mask, term, moved > 0.5)
    cost = evaluate_mask(scorer, record, mask)
    if cost < colony.costs[source]:
        colony.positions[source, term] = min(max(moved, 0.0), 1.0)
        colony.costs[source] = cost
        colony.failures[source] = 0
    else:
        set_bit(mask, term, x > 0.5)
        colony.failures[source] += 1


@inlined
def _find_most_failed_source(colony: Colony) -> int:
    worst = 0
    for source in range(1, len(colony.failures)):
        if colony.failures[source] > colony.failures[worst]:
            worst = source
    return worst


@kernel
def _run_colony(
    scorer: Scorer, record: RunRecord, colony: Colony, n_onlookers: int, iterations: int, limit: int
) -> None:
    n_sources = len(colony.costs)
    for source in range(n_sources):
        _send_scout(scorer, record, colony, source)
    for _ in range(iterations):
        if get_remaining_budget(record) <= 0:
            break
        for source in range(n_sources):
            _try_neighbour(scorer, record, colony, source)
        build_roulette_wheel(colony.costs, colony.wheel)
        for _ in range(n_onlookers):
            _try_neighbour(scorer, record, colony, select_by_roulette(colony.generator, colony.wheel))
        exhausted = _find_most_failed_source(colony)
        if colony.failures[exhausted] > limit:
            _send_scout(scorer, record, colony, exhausted)

"""Binary particle swarm optimisation (Kennedy and Eberhart 1997)."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from narxsweep.search.evaluator import Evaluator
from narxsweep.search.kernels.masks import ONE, binarise_position, find_lowest_bit, has_bit
from narxsweep.search.kernels.random_numbers import create_generator, draw_uniform, fill_uniform
from narxsweep.search.kernels.run_record import RunRecord, evaluate_mask, get_remaining_budget
from narxsweep.search.kernels.scorer import Scorer
from narxsweep.utils.arrays import Floats, Words
from narxsweep.utils.jit import inlined, kernel
from narxsweep.utils.settings import MAX_POPULATION, NEUTRAL_DEFAULT, Count, NonNegative, Positive
from narxsweep.utils.vectors import copy_into

SIGMOID_MAX_VELOCITY = 4.0
THRESHOLD_MAX_VELOCITY = 1.0


class Swarm(NamedTuple):
    """One row for each particle. With the sigmoid transfer, a position is each bit's probability of being set."""

    positions: Floats
    velocities: Floats
    masks: Words
    best_positions: Floats
    best_masks: Words
    best_costs: Floats
    draws: Floats
    generator: Words
    inertia: float
    c1: float
    c2: float
    max_velocity: float


@dataclass(frozen=True, kw_only=True)
class ParticleSwarm:
    """Binary particle swarm.

    Parameters
    ----------
    swarm_size : int, default 30
        Number of particles.
    iterations : int, default 1000
        Number of iterations.
    transfer : {"sigmoid", "threshold"}, default "sigmoid"
        `sigmoid` draws each bit with probability sigmoid(v). `threshold` moves positions in [0, 1] and binarises them
        at 0.5.
    inertia : float, default 1.0
        The factor by which a velocity persists from one iteration to the next.
    c1 : float, default 2.0
        The attraction of a particle's own best position.
    c2 : float, default 2.0
        The attraction of the swarm's best position.
    max_velocity : float or None, default None
        The limit of a velocity's magnitude. None is 4 for `sigmoid`, and 1 for `threshold`.
    """

    swarm_size: Annotated[int, Ge(1), Le(MAX_POPULATION)] = 30
    iterations: Count = 1000
    transfer: Literal["sigmoid", "threshold"] = "sigmoid"
    inertia: Annotated[float, Ge(0), Le(2), NEUTRAL_DEFAULT] = 1.0
    c1: Annotated[NonNegative, NEUTRAL_DEFAULT] = 2.0
    c2: Annotated[NonNegative, NEUTRAL_DEFAULT] = 2.0
    max_velocity: Annotated[Positive | None, NEUTRAL_DEFAULT] = None

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.swarm_size * self.iterations

    def search(self, evaluator: Evaluator, rng: np.random.Generator) -> None:
        shape = (self.swarm_size, evaluator.n_candidates)
        default_limit = SIGMOID_MAX_VELOCITY if self.transfer == "sigmoid" else THRESHOLD_MAX_VELOCITY
        swarm = Swarm(
            positions=np.full(shape, 0.5),
            velocities=np.zeros(shape),
            masks=evaluator.create_empty_masks(self.swarm_size),
            best_positions=np.zeros(shape),
            best_masks=evaluator.create_empty_masks(self.swarm_size),
            best_costs=np.full(self.swarm_size, np.inf),
            draws=np.empty((2, evaluator.n_candidates)),
            generator=create_generator(rng),
            inertia=float(self.inertia),
            c1=float(self.c1),
            c2=float(self.c2),
            max_velocity=float(self.max_velocity or default_limit),
        )
        _run_swarm(evaluator.mask_scorer, evaluator.record, swarm, self.iterations, self.transfer == "sigmoid")


@inlined
def _update_bit_velocities(swarm: Swarm, particle: int, leader: int) -> None:
    mask, personal_best, global_best = swarm.masks[particle], swarm.best_masks[particle], swarm.best_masks[leader]
    for word in range(len(mask)):
        # Both attraction terms are zero for all other bits.
        differing_bits = (mask[word] ^ personal_best[word]) | (mask[word] ^ global_best[word])
        if swarm.inertia != 1:  # every velocity then changes
            differing_bits = ~np.uint64(0) >> np.uint64(max(64 * (word + 1) - swarm.velocities.shape[1], 0))
        while differing_bits:
            term = 64 * word + find_lowest_bit(differing_bits)
            differing_bits &= differing_bits - ONE
            x = int(has_bit(mask, term))
            attraction = swarm.c1 * draw_uniform(swarm.generator) * (has_bit(personal_best, term) - x)
            attraction += swarm.c2 * draw_uniform(swarm.generator) * (has_bit(global_best, term) - x)
            velocity = swarm.inertia * swarm.velocities[particle, term] + attraction
            velocity = min(max(velocity, -swarm.max_velocity), swarm.max_velocity)
            if velocity != swarm.velocities[particle, term]:
                swarm.velocities[particle, term] = velocity
                swarm.positions[particle, term] = 1.0 / (1.0 + np.exp(-velocity))


@inlined
def _draw_bits(swarm: Swarm, particle: int) -> None:
    draws, probabilities = swarm.draws[0], swarm.positions[particle]
    fill_uniform(swarm.generator, draws)
    for term in range(len(draws)):
        draws[term] = draws[term] < probabilities[term]
    binarise_position(draws, swarm.masks[particle])


@inlined
def _move_particle(swarm: Swarm, particle: int, leader: int) -> None:
    x, v = swarm.positions[particle], swarm.velocities[particle]
    personal_best, global_best, r1, r2 = (
        swarm.best_positions[particle],
        swarm.best_positions[leader],
        swarm.draws[0],
        swarm.draws[1],
    )
    fill_uniform(swarm.generator, r1)
    fill_uniform(swarm.generator, r2)
    for term in range(len(x)):
        attraction = swarm.c1 * r1[term] * (personal_best[term] - x[term])
        attraction += swarm.c2 * r2[term] * (global_best[term] - x[term])
        v[term] = min(max(swarm.inertia * v[term] + attraction, -swarm.max_velocity), swarm.max_velocity)
        x[term] = min(max(x[term] + v[term], 0.0), 1.0)


@inlined
def _update_bests(scorer: Scorer, record: RunRecord, swarm: Swarm, is_first: bool) -> int:
    """Evaluate every particle, update the personal bests, and return the index of the global best."""
    leader = 0
    for particle in range(len(swarm.masks)):
        cost = evaluate_mask(scorer, record, swarm.masks[particle])
        if is_first or cost < swarm.best_costs[particle]:
            swarm.best_costs[particle] = cost
            copy_into(swarm.best_masks[particle], swarm.masks[particle])
            copy_into(swarm.best_positions[particle], swarm.positions[particle])
        if swarm.best_costs[particle] < swarm.best_costs[leader]:
            leader = particle
    return leader


@kernel
def _run_swarm(scorer: Scorer, record: RunRecord, swarm: Swarm, iterations: int, sigmoid: bool) -> None:
    leader = 0
    for iteration in range(iterations + 1):  # iteration 0 initialises the swarm
        for particle in range(len(swarm.masks)):
            if sigmoid:
                _update_bit_velocities(swarm, particle, leader)
                _draw_bits(swarm, particle)
            else:
                if iteration == 0:
                    fill_uniform(swarm.generator, swarm.positions[particle])
                else:
                    _move_particle(swarm, particle, leader)
                binarise_position(swarm.positions[particle], swarm.masks[particle])
        leader = _update_bests(scorer, record, swarm, iteration == 0)
        if get_remaining_budget(record) <= 0:
            break

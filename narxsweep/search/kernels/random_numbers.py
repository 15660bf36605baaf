"""Random number generation for compiled searches."""

import numpy as np

from narxsweep.utils.arrays import Floats, Words
from narxsweep.utils.jit import inlined

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def create_generator(rng: np.random.Generator) -> Words:
    """Return the state of a SplitMix64 generator (Steele, Lea and Flood 2014), which, unlike NumPy's, is inlined."""
    return rng.bit_generator.random_raw(1)


@inlined
def mix_bits(z: np.uint64) -> np.uint64:
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@inlined
def draw_word(generator: Words) -> np.uint64:
    generator[0] += GOLDEN_GAMMA
    return mix_bits(generator[0])


@inlined
def to_uniform(word: np.uint64) -> float:
    return np.int64(word >> np.uint64(11)) * 2.0**-53


@inlined
def draw_uniform(generator: Words) -> float:
    return to_uniform(draw_word(generator))


@inlined
def fill_uniform(generator: Words, values: Floats) -> None:
    """Fill `values` with the same numbers as repeated `draw_uniform` calls, in a vectorisable loop."""
    state = generator[0]
    for i in range(len(values)):
        state += GOLDEN_GAMMA
        values[i] = to_uniform(mix_bits(state))
    generator[0] = state


@inlined
def draw_integer(generator: Words, stop: int) -> int:
    return int(draw_uniform(generator) * stop)


@inlined
def randomise_mask(generator: Words, mask: Words, n_bits: int) -> None:
    for word in range(len(mask)):
        mask[word] = draw_word(generator)
    mask[len(mask) - 1] >>= np.uint64(-n_bits & 63)


@inlined
def build_roulette_wheel(costs: Floats, wheel: Floats) -> None:
    """Fill `wheel` with the cumulative sum of 1/cost."""
    total = 0.0
    for i in range(len(costs)):
        total += 1.0 / costs[i]
        wheel[i] = total


@inlined
def select_by_roulette(generator: Words, wheel: Floats) -> int:
    point = draw_uniform(generator) * wheel[len(wheel) - 1]
    chosen = 0
    for i in range(len(wheel) - 1):  # branch-free search
        chosen += wheel[i] <= point
    return chosen

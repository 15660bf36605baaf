"""Subsets as masks of 64-bit words."""

from typing import Any

import numpy as np
from numba import int64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from narxsweep.utils.arrays import Bools, Floats, Ints, Words
from narxsweep.utils.jit import inlined

ONE = np.uint64(1)


def count_words(n_bits: int) -> int:
    return (n_bits + 63) // 64


def unpack_masks(masks: Words, n_bits: int) -> Bools:
    """Return a mask, or each row of `masks`, as booleans."""
    return np.unpackbits(masks.view(np.uint8), axis=-1, count=n_bits, bitorder="little").view(bool)


@inlined
def has_bit(mask: Words, bit: int) -> bool:
    return (mask[bit >> 6] >> np.uint64(bit & 63)) & ONE != 0


@inlined
def flip_bit(mask: Words, bit: int) -> None:
    mask[bit >> 6] ^= ONE << np.uint64(bit & 63)


@inlined
def set_bit(mask: Words, bit: int, value: bool) -> None:
    bit_index = np.uint64(bit & 63)
    mask[bit >> 6] = mask[bit >> 6] & ~(ONE << bit_index) | np.uint64(value) << bit_index


@inlined
def fill_mask(mask: Words, columns: Ints) -> None:
    for word in range(len(mask)):
        mask[word] = 0
    for column in columns:
        flip_bit(mask, column)


@inlined
def find_lowest_bit(word: np.uint64) -> int:
    return np.int64(trailing_zeros(word))  # type: ignore[call-arg, return-value]


def _generate_popcount(_: object, word: Any) -> Any:
    return int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_generate_popcount)


@inlined
def count_bits(mask: Words) -> int:
    count = _popcount(mask[0])
    for word in range(1, len(mask)):
        count += _popcount(mask[word])
    return count


@inlined
def masks_equal(a: Words, b: Words) -> bool:
    difference = np.uint64(0)
    for i in range(len(a)):
        difference |= a[i] ^ b[i]
    return difference == 0


@inlined
def binarise_position(position: Floats, mask: Words) -> None:
    """Set each bit of `mask` to whether its coordinate in `position` exceeds 0.5."""
    for word in range(len(mask)):
        bits = np.uint64(0)
        for bit_index, coordinate in enumerate(position[64 * word : 64 * word + 64]):
            bits |= np.uint64(coordinate > 0.5) << np.uint64(bit_index)
        mask[word] = bits

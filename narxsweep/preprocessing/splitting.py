"""Scaling, and the choice of training and test rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from narxsweep.utils.arrays import Ints
from narxsweep.utils.settings import Count, Fraction, Whole


@dataclass(frozen=True)
class Preprocessing:
    """How regressor rows are scaled and split.

    Parameters
    ----------
    scale : bool, default False
        Map each signal to [-1, 1] over the samples that training rows use.
    split : {"usual", "none", "block", "interleaved"}, default "none"
        `block` trains on the first rows, `interleaved` on evenly spaced ones, `none` on all, and `usual` as the
        literature does for the data set.
    train_fraction : float, default 0.5
        Fraction of the rows used for training, if the rows are split.
    resample : int or None, default None
        Seed of a block-bootstrap resample of the training rows. None disables resampling.
    block_length : int or None, default None
        Rows per bootstrap block. None uses twice the cube root of the row count.
    """

    scale: bool = False
    split: Literal["usual", "none", "block", "interleaved"] = "none"
    train_fraction: Fraction = 0.5
    resample: Whole | None = None
    block_length: Count | None = None

    def split_rows(self, rows: Ints, usually_halved: bool) -> tuple[Ints, Ints]:
        """Return the training rows and the test rows."""
        # Rounding first keeps 0.7 * 10 from counting as more than 7.
        if self.split == "interleaved":
            is_train = np.diff(np.ceil(np.round(np.arange(len(rows) + 1) * self.train_fraction, 6))) > 0
            return self._resample_rows(rows[is_train]), rows[~is_train]
        in_blocks = self.split == "block" or (self.split == "usual" and usually_halved)
        n_train = int(np.ceil(round(len(rows) * self.train_fraction, 6))) if in_blocks else len(rows)
        return self._resample_rows(rows[:n_train]), rows[n_train:]

    def _resample_rows(self, rows: Ints) -> Ints:
        """Apply the circular block bootstrap of Politis and Romano, which draws every row with equal probability."""
        if self.resample is None or len(rows) == 0:
            return rows
        length = min(self.block_length or round(2 * len(rows) ** (1 / 3)), len(rows))
        starts = np.random.default_rng(self.resample).integers(len(rows), size=-(-len(rows) // length))
        return np.sort(rows[(starts[:, None] + np.arange(length)).ravel()[: len(rows)] % len(rows)])

"""Affine scaling of signals."""

from dataclasses import dataclass

import numpy as np

from narxsweep.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scaler:
    """Maps each signal x, output first, to (x - offset) / scale."""

    offset: Floats
    scale: Floats

    @classmethod
    def from_moments(cls, values: Floats) -> Scaler:
        """Return the scaler that gives each row of `values` zero mean and unit variance."""
        deviations = np.nanstd(values, axis=1)
        return cls(np.nanmean(values, axis=1), np.where(deviations > 0, deviations, 1.0))

    def apply(self, values: Floats) -> Floats:
        return (values - self.offset[:, None]) / self.scale[:, None]

    def restore_output(self, scaled: Floats) -> Floats:
        return scaled * self.scale[0] + self.offset[0]

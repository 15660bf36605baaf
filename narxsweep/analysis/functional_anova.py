"""Functional ANOVA by regression on orthonormal functions of each setting and each pair (polynomial chaos).

On a full grid this is the classical analysis of variance. Each effect's variance is corrected for the noise in its
coefficients, and the noise between repeated runs is not part of the total.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from narxsweep.analysis.groups import encode_groups
from narxsweep.analysis.intervals import NORMAL_QUANTILE
from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Floats

MAX_LEVELS = 12  # a number with more values gets a polynomial in its rank
MAX_DEGREE = 8
MAX_PAIR_DEGREE = 5
MAX_COLUMNS = 1500
CELLS_PER_COLUMN = 3  # for drawn settings, which do not fill a grid
CURVE_POINTS = 21
BLOCK_ROWS = 4096


class _Basis(NamedTuple):
    """Functions of one setting, with zero mean and unit variance over the cells."""

    levels: pd.Index
    codes: np.ndarray
    values: Floats  # one row per level
    is_smooth: bool

    @classmethod
    def from_setting(cls, setting: pd.Series, max_degree: int) -> _Basis:
        is_numeric = pd.api.types.is_numeric_dtype(setting) and setting.notna().all()
        codes, levels = pd.factorize(setting, sort=is_numeric, use_na_sentinel=False)
        fractions, is_smooth = np.bincount(codes) / len(codes), bool(is_numeric and len(levels) > MAX_LEVELS)
        if not is_smooth and len(levels) > MAX_COLUMNS:
            raise NarxsweepError(
                f"The setting {setting.name} has {len(levels):,} values; the limit is {MAX_COLUMNS:,}."
            )
        ranks = 2 * fractions.cumsum() - fractions - 1
        raw = np.polynomial.legendre.legvander(ranks, max_degree) if is_smooth else np.tri(len(levels))
        values = np.linalg.qr(raw * np.sqrt(fractions)[:, None])[0][:, 1:] / np.sqrt(fractions)[:, None]
        return cls(levels, codes, values, is_smooth)


class Decomposition:
    """The effects of the columns of `settings` on the mean of `values`."""

    def __init__(self, settings: pd.DataFrame, values: Floats) -> None:
        cell_codes = encode_groups(settings, settings.columns)
        counts, cells = np.bincount(cell_codes), settings.iloc[np.unique(cell_codes, return_index=True)[1]]
        means = np.bincount(cell_codes, values) / counts
        degree = int(np.clip(len(cells) // (CELLS_PER_COLUMN * cells.shape[1]), 1, MAX_DEGREE))
        self._bases = {str(name): _Basis.from_setting(cells[name], degree) for name in cells}
        self._widths = self._choose_effects(len(cells))
        self._mean, blocks = means.mean(), np.array_split(np.arange(len(cells)), -(-len(cells) // BLOCK_ROWS))
        centred, matrices = means - self._mean, [self._build_columns(rows) for rows in blocks[:1]]

        def get_matrix(index: int) -> Floats:
            return matrices[0] if index == 0 else self._build_columns(blocks[index])

        gram = np.asarray(sum(block.T @ block for block in map(get_matrix, range(len(blocks)))))
        inverse, self._gram = np.linalg.pinv(gram, 1e-10, hermitian=True), gram / len(cells)
        self._coefficients = inverse @ sum(get_matrix(i).T @ centred[rows] for i, rows in enumerate(blocks))
        residuals = centred - np.concatenate([get_matrix(i) @ self._coefficients for i in range(len(blocks))])
        if has_repeats := len(values) > len(cells):
            squares = np.bincount(cell_codes, (values - means[cell_codes]) ** 2)
            pooled = squares.sum() / (len(values) - len(cells))
            noise = np.where(counts > 1, squares / np.maximum(counts - 1, 1), pooled) / counts
        else:  # what the effects leave unexplained counts as noise
            residual_dof = len(cells) - 1 - round(float(np.sum(inverse * gram)))
            noise = residuals**2 * len(cells) / residual_dof if residual_dof > 0 else 0 * residuals
        weighted = (get_matrix(i) * np.sqrt(noise[rows, None]) for i, rows in enumerate(blocks))
        self._covariance = inverse @ sum(block.T @ block for block in weighted) @ inverse
        explained = self._coefficients @ self._gram @ self._coefficients - np.sum(self._gram * self._covariance)
        self._total = max(centred.var() - noise.mean() * (1 - 1 / len(cells)), explained) if has_repeats else explained

    def tabulate_importance(self) -> pd.DataFrame:
        """Return each effect's share of the variance, with a 95 % interval by the delta method."""
        rows, total_gradient = [], 2 * self._gram @ self._coefficients
        for names, part in self._list_effects():
            gram, coefficients = self._gram[part, part], self._coefficients[part]
            scaled_covariance = gram @ self._covariance[part, part]
            if not self._total > 1e-14 * self._mean**2:  # the expected measure does not vary
                rows.append([":".join(names), np.nan, np.nan, np.nan])
                continue
            share = (coefficients @ gram @ coefficients - np.trace(scaled_covariance)) / self._total
            gradient = -share * total_gradient
            gradient[part] += 2 * gram @ coefficients
            variance = gradient @ self._covariance @ gradient + 2 * np.sum(scaled_covariance * scaled_covariance.T)
            margin = NORMAL_QUANTILE * np.sqrt(max(variance, 0)) / self._total
            rows.append([":".join(names), *np.clip([share, share - margin, share + margin], 0, 1)])
        table = pd.DataFrame(rows, columns=["setting", "importance", "importance_low", "importance_high"])
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def tabulate_curves(self) -> pd.DataFrame:
        """Return each setting's main effect plus the overall mean, with a 95 % interval for the effect."""
        curves = []
        for (name, *others), part in self._list_effects():
            if not others:
                basis = self._bases[name]
                count = min(CURVE_POINTS, len(basis.levels)) if basis.is_smooth else len(basis.levels)
                shown = np.linspace(0, len(basis.levels) - 1, count).round().astype(int)
                values = basis.values[shown]
                mean = self._mean + values @ self._coefficients[part]
                margin = NORMAL_QUANTILE * np.sqrt(
                    ((values @ self._covariance[part, part]) * values).sum(axis=1).clip(0)
                )
                described = {"setting": name, "value": basis.levels[shown].astype(object)}
                curves.append(
                    pd.DataFrame(described | {"mean": mean, "mean_low": mean - margin, "mean_high": mean + margin})
                )
        return pd.concat(curves, ignore_index=True)

    def _choose_effects(self, n_cells: int) -> dict[tuple[str, ...], tuple[int, ...]]:
        """Return the number of functions of each setting in each effect. Pairs get the degree that the cells allow."""
        mains: dict[tuple[str, ...], tuple[int, ...]] = {(n,): (b.values.shape[1],) for n, b in self._bases.items()}
        is_drawn = any(basis.is_smooth for basis in self._bases.values())
        max_columns = min(MAX_COLUMNS, n_cells // CELLS_PER_COLUMN if is_drawn else n_cells)
        for degree in range(MAX_PAIR_DEGREE, 0, -1):
            widths = {n: min(b.values.shape[1], degree if b.is_smooth else MAX_COLUMNS) for n, b in self._bases.items()}
            effects = mains | {(a, b): (widths[a], widths[b]) for a, b in combinations(widths, 2)}
            if sum(map(np.prod, effects.values())) <= max_columns:
                return effects
        return mains

    def _list_effects(self) -> list[tuple[tuple[str, ...], slice]]:
        stops = np.cumsum([np.prod(widths) for widths in self._widths.values()]).tolist()
        return list(zip(self._widths, map(slice, [0, *stops[:-1]], stops, strict=True), strict=True))

    def _build_columns(self, cells: np.ndarray) -> Floats:
        values, columns = {name: basis.values[basis.codes[cells]] for name, basis in self._bases.items()}, []
        for names, widths in self._widths.items():
            first, *second = (values[name][:, :width] for name, width in zip(names, widths, strict=True))
            columns.append((first[:, :, None] * second[0][:, None]).reshape(len(cells), -1) if second else first)
        return np.hstack(columns)

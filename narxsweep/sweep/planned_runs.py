"""Which problems, variants and seeds a sweep combines into runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from narxsweep.utils.arrays import Ints

RUN_KEYS = ["problem_id", "variant_id", "seed"]


class Block(NamedTuple):
    """The Cartesian product of problem indices, variant indices and seeds."""

    problems: Sequence[int]
    variants: Sequence[int]
    seeds: Sequence[int]


def merge_blocks(blocks: Iterable[Block]) -> list[Block]:
    """Return the same runs in fewer blocks, by merging those that differ in only one dimension."""
    rows: list[Any] = [tuple(axis if isinstance(axis, range) else tuple(axis) for axis in block) for block in blocks]
    for dimension in range(3):
        groups: dict[Any, list[Sequence[int]]] = {}
        for row in rows:
            groups.setdefault((row[:dimension], row[dimension + 1 :]), []).append(row[dimension])
        rows = [(*before, _merge_axes(axes), *after) for (before, after), axes in groups.items()]
    return [Block(*row) for row in rows]


def serialise_axis(axis: Sequence[Any]) -> Any:
    """Return `axis` as JSON data, with a range stored as its start, stop and step."""
    return {"range": [axis.start, axis.stop, axis.step]} if isinstance(axis, range) else list(axis)


def deserialise_axis(record: Any) -> Sequence[int]:
    return range(*record["range"]) if isinstance(record, dict) else _merge_axes([tuple(record)])


class PlannedRuns:
    """Indexes the runs of possibly overlapping blocks, in the order of problem, variant and seed."""

    def __init__(self, problem_ids: Sequence[str], variant_ids: Sequence[str], blocks: Sequence[Block]) -> None:
        seed_axes = {id(block.seeds): _to_array(block.seeds) for block in blocks}
        self.seeds = np.concatenate([_to_array([]), *seed_axes.values()])
        if len(seed_axes) > 1:
            self.seeds = np.unique(self.seeds)
        self._key_values = [
            pa.array(problem_ids, pa.string()),
            pa.array(variant_ids, pa.string()),
            pa.array(self.seeds),
        ]
        self._shape = n_problems, n_variants, n_seeds = len(problem_ids), len(variant_ids), len(self.seeds)
        # The planned cells of the whole grid, in order. If one block fills it, they need not be listed.
        self._cells: Ints | None = None
        if len(blocks) != 1 or tuple(map(len, blocks[0])) != self._shape:
            cells = [_to_array([])]
            for problems, variants, seeds in blocks:
                seed_indices = (
                    np.searchsorted(self.seeds, seed_axes[id(seeds)]) if len(seed_axes) > 1 else np.arange(n_seeds)
                )
                pairs = _to_array(problems)[:, None] * n_variants + _to_array(variants)
                cells.append((pairs[:, :, None] * n_seeds + seed_indices).ravel())
            ordered = np.sort(np.concatenate(cells))
            self._cells = ordered[np.diff(ordered, prepend=-1) > 0]
        self._size = n_problems * n_variants * n_seeds if self._cells is None else len(self._cells)

    def __len__(self) -> int:
        return self._size

    def get_run_indices(self, runs: pa.Table) -> Ints:
        """Return the run index of each row of a table with the columns `RUN_KEYS`, or -1 if it is not planned."""
        indices = [
            pc.index_in(runs[key].cast(known.type), known).fill_null(-1).to_numpy().astype(np.int64)
            for key, known in zip(RUN_KEYS, self._key_values, strict=True)
        ]
        cells = (indices[0] * self._shape[1] + indices[1]) * self._shape[2] + indices[2]
        cells[np.minimum.reduce(indices) < 0] = -1
        if self._cells is None:
            return cells
        run_indices = np.searchsorted(self._cells, cells)
        return np.where(np.searchsorted(self._cells, cells, side="right") > run_indices, run_indices, -1)

    def find_missing(self, tables: Iterable[pa.Table]) -> np.ndarray:
        """Return a mask of the planned runs that have no row in `tables`."""
        absent = np.ones(len(self) + 1, dtype=bool)  # the extra element absorbs the index -1
        for table in tables:
            absent[self.get_run_indices(table)] = False
        return absent[:-1]

    def select_problem_runs(self, problem: int, run_mask: np.ndarray) -> tuple[Ints, Ints]:
        """Return the variants and seeds of a problem's runs that are selected by `run_mask`."""
        _, n_variants, n_seeds = self._shape
        first = problem * n_variants * n_seeds
        if self._cells is None:
            cells = np.flatnonzero(run_mask[first : first + n_variants * n_seeds])
        else:
            start, stop = np.searchsorted(self._cells, [first, first + n_variants * n_seeds])
            cells = self._cells[start:stop][run_mask[start:stop]] - first
        return cells // n_seeds, self.seeds[cells % n_seeds]

    def counts(self, run_mask: np.ndarray) -> Iterator[Ints]:
        """Yield, for each problem, the number of runs of each variant that are selected by `run_mask`."""
        if self._cells is None:
            return iter(run_mask.reshape(self._shape).sum(axis=2))
        variants = (self.select_problem_runs(problem, run_mask)[0] for problem in range(self._shape[0]))
        return (np.bincount(each, minlength=self._shape[1]) for each in variants)


def _to_array(axis: Sequence[int]) -> Ints:
    return np.arange(axis.start, axis.stop, axis.step) if isinstance(axis, range) else np.array(axis, dtype=np.int64)


def _merge_axes(axes: list[Sequence[int]]) -> Sequence[int]:
    if len(set(axes)) == 1 and isinstance(axes[0], range):
        return axes[0]
    values = tuple(dict.fromkeys(value for axis in axes for value in axis))
    consecutive = range(values[0], values[0] + len(values))
    return consecutive if values == tuple(consecutive) else values

"""Tables of named vectors, as NumPy, MATLAB, TDMS and Parquet files hold them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from narxsweep.data.files.table import PREVIEW_ROWS, Cells, DecimalMark, Table, normalise_name
from narxsweep.errors import NarxsweepError
from narxsweep.utils.extras import import_extra

# The names of scalar variables that hold the sample time (exponent 1) or the sample rate (exponent -1).
_SAMPLE_TIME_EXPONENTS = dict.fromkeys(["ts", "dt", "sampletime", "samplingtime", "samplingperiod"], 1)
_SAMPLE_TIME_EXPONENTS |= dict.fromkeys(["fs", "samplerate", "samplingrate"], -1)
# A struct with one of these pairs of fields is a named channel, as dSPACE and Simulink save them.
_CHANNEL_FIELDS = (("Name", "Data"), ("label", "values"))


class Vector(NamedTuple):
    """One column. `alias` is a second name for it, and `starts` are the first samples of its experiments."""

    name: str
    values: np.ndarray
    alias: str = ""
    sample_time: float | None = None
    starts: tuple[int, ...] = (0,)
    may_be_time: bool = False


class ArrayTable(Table):
    """Vectors, which may differ in length."""

    def __init__(self, vectors: Iterable[Vector], decimal: DecimalMark | None, notes: Sequence[str] = ()) -> None:
        self.vectors = list(vectors)
        super().__init__([vector.name for vector in self.vectors], decimal)
        self.aliases = [vector.alias or name for vector, name in zip(self.vectors, self.aliases, strict=True)]
        self.notes += notes
        if not self.vectors:
            raise NarxsweepError(" ".join(["No vectors or matrices of numbers were found.", *self.notes]))

    def preview(self, column: int) -> np.ndarray:
        return np.asarray(_to_cells(self.vectors[column].values[:PREVIEW_ROWS]))

    def load(self, columns: Sequence[int]) -> None:
        self.cells = {column: _to_cells(self.vectors[column].values) for column in columns}

    def may_be_time(self, column: int) -> bool:
        return self.vectors[column].may_be_time

    def get_stored_timing(self, columns: Sequence[int]) -> tuple[float | None, tuple[int, ...]]:
        vectors = [self.vectors[column] for column in columns]
        sample_times = sorted({vector.sample_time for vector in vectors if vector.sample_time})
        if len(sample_times) > 1 and not np.isclose(sample_times[0], sample_times[-1]):
            raise NarxsweepError(
                f"The columns have different sample times, {sample_times[0]:g} and {sample_times[-1]:g}."
            )
        return next(iter(sample_times), None), max((vector.starts for vector in vectors), key=len, default=(0,))


class ParquetTable(Table):
    def __init__(self, path: Path, decimal: DecimalMark | None) -> None:
        from pyarrow.parquet import ParquetFile

        self.file = ParquetFile(path.absolute())  # Arrow takes a relative a:b for a URI
        if not self.file.metadata.num_rows:
            raise NarxsweepError("The file has no rows.")
        self.first_rows = next(self.file.iter_batches(PREVIEW_ROWS))
        super().__init__([name.strip() for name in self.first_rows.column_names], decimal)

    def preview(self, column: int) -> np.ndarray:
        return np.asarray(_convert_arrow(pa.chunked_array([self.first_rows[column]])))

    def load(self, columns: Sequence[int]) -> None:
        self.cells = {c: _convert_arrow(self.file.read([self.first_rows.column_names[c]])[0]) for c in columns}


def load_numpy(path: Path) -> Iterator[Vector]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return list_vectors("", loaded if isinstance(loaded, np.ndarray) else dict(loaded))


def load_tdms(path: Path) -> Iterator[Vector]:
    nptdms = import_extra("nptdms", extra="tdms", purpose="Reading a TDMS file")
    groups = nptdms.TdmsFile.read(path).groups()
    for channel in (channel for group in groups for channel in group.channels()):
        path_name, increment = f"{channel.group_name}.{channel.name}", channel.properties.get("wf_increment")
        sample_time = float(f"{increment:.12g}") if increment else None
        yield Vector(channel.name if len(groups) == 1 else path_name, channel[:], path_name, sample_time)


def list_vectors(name: str, value: object, sample_time: float | None = None) -> Iterator[Vector]:
    """Yield the vectors in nested arrays, mappings and lists, each named by its path."""
    if isinstance(value, Vector):
        yield value._replace(name=_join_names(name, value.name), alias=value.alias and _join_names(name, value.alias))
    elif isinstance(value, Mapping):
        yield from _list_fields(name, [value], _find_sample_time(value) or sample_time)
    elif isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
        yield from _list_fields(name, value, sample_time)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            is_numbered = name and len(value) > 1 and not isinstance(item, Vector)
            yield from list_vectors(f"{name}_{index}" if is_numbered else name, item, sample_time)
    elif isinstance(value, np.ndarray):
        array = value.squeeze()
        if value.dtype.names:
            yield from list_vectors(name, {field: value[field] for field in value.dtype.names}, sample_time)
        elif value.dtype.kind == "O":
            yield from list_vectors(name, list(value.ravel(order="F")), sample_time)
        elif array.size and array.ndim == 1:
            yield Vector(name, array, sample_time=sample_time)
        elif array.size and array.ndim == 2:
            first, *others = list_vectors(
                name, list(array.T if array.shape[0] >= array.shape[1] else array), sample_time
            )
            yield from (first._replace(may_be_time=True), *others)


def _list_fields(name: str, structs: Sequence[Mapping], sample_time: float | None) -> Iterator[Vector]:
    """Yield the vectors of a struct array. Those of a named channel get its name, and keep their path as an alias."""
    label_field, data_field = next((pair for pair in _CHANNEL_FIELDS if set(pair) <= structs[0].keys()), ("", ""))
    for field in structs[0]:
        for index, struct in enumerate(structs):
            path = _join_names(name, field) + f"_{index}" * (len(structs) > 1)
            vectors = list(list_vectors(path, struct.get(field), sample_time))
            if field == data_field and len(vectors) == 1:
                label = struct.get(label_field)
                label = label.replace('"', "").strip() if isinstance(label, str) else ""
                vectors = [vectors[0]._replace(name=label or path, alias=path, may_be_time=not label)]
            yield from vectors


def _find_sample_time(variables: Mapping) -> float | None:
    for name, value in variables.items():
        exponent = _SAMPLE_TIME_EXPONENTS.get(normalise_name(name).replace("_", ""))
        if (
            exponent
            and (array := np.asarray(value)).size == 1
            and array.dtype.kind in "iuf"
            and 0 < array.item() < np.inf
        ):
            return float(array.item()) ** exponent
    return None


def _join_names(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _to_cells(vector: np.ndarray) -> Cells:
    """Return numbers and dates as they are, and anything else as text."""
    return pa.chunked_array([vector.astype(str)], pa.string()) if vector.dtype.kind in "OSU" else vector


def _convert_arrow(column: pa.ChunkedArray) -> Cells:
    """Convert an Arrow column. Categories, booleans and decimals are cast first, as NumPy has no null for them."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_boolean(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return _to_cells(column.to_numpy())

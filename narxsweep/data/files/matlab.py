"""MAT-files. SciPy and h5py read the arrays; tables, timetables and other objects need mat-io.

mat-io is an extra because it has no wheels for Python 3.14, and so needs a C compiler.
"""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from narxsweep.data.files.array_files import ArrayTable, Vector, list_vectors
from narxsweep.data.files.table import DecimalMark
from narxsweep.utils.extras import MissingExtraError, import_extra

_OBJECT = object()  # sentinel for a value that only mat-io can decode
_NUMERIC_CLASSES = (b"double", b"single", b"int", b"uint", b"logical")


def open_matlab(path: Path, is_hdf5: bool, decimal: DecimalMark | None) -> ArrayTable:
    variables, notes = _simplify(_load_hdf5(path) if is_hdf5 else _load_with_scipy(path)), []
    if objects := ", ".join(name for name, value in variables.items() if _contains_object(value)):
        try:
            matio = import_extra("matio", extra="matlab", purpose=f"Reading the MATLAB objects in {objects}")
            with warnings.catch_warnings(action="ignore"):
                variables = _simplify(matio.load_from_mat(path))
        except MissingExtraError as error:
            notes.append(f"{error}.")
        except Exception as error:  # the format of objects is undocumented, and the arrays are still usable
            notes.append(f"MATLAB objects are not read ({objects}): decoding them raised {type(error).__name__}.")
    return ArrayTable(list_vectors("", variables), decimal, notes)


def _load_with_scipy(path: Path) -> dict[str, Any]:
    from scipy.io.matlab import loadmat, matfile_version, varmats_from_mat

    # SciPy calls every object "None" and has its name in a field, so variables are loaded one at a time.
    with path.open("rb") as file:
        parts = [part for _, part in varmats_from_mat(file)] if matfile_version(file)[0] else [file]
        found = [item for part in parts for item in loadmat(part).items() if item[0][:2] != "__"]
    return {value["s0"].item().decode() if name == "None" else name: value for name, value in found}


def _load_hdf5(path: Path) -> Any:
    import h5py

    def unpack(node: Any) -> object:
        kind = np.bytes_(node.attrs.get("MATLAB_class", ""))
        if node.attrs.get("MATLAB_object_decode") == 3 or "MATLAB_sparse" in node.attrs:
            return None if "MATLAB_sparse" in node.attrs else _OBJECT
        if isinstance(node, h5py.Group):
            fields = {name: unpack(node[name]) for name in node if name[0] != "#"}
            if fields and not any("MATLAB_class" in node[name].attrs for name in fields) and kind == b"struct":
                return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
            return fields
        if h5py.check_ref_dtype(node.dtype):
            return [unpack(node.file[reference]) for reference in node[()].flat]
        if "MATLAB_empty" in node.attrs or not kind.startswith((*_NUMERIC_CLASSES, b"char")):
            return None
        array = node[()].T
        if kind == b"char":
            return "".join(map(chr, array.ravel()))
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    with h5py.File(path, "r") as file:
        return unpack(file)


def _simplify(value: Any) -> Any:
    """Convert structs to dicts, cell and struct arrays to lists, and tables and `iddata` to lists of vectors."""
    if type(value).__name__ in ("MatlabOpaque", "MatlabFunction"):
        return _OBJECT
    if hasattr(value, "columns"):
        return list(_list_table_columns(value))
    if hasattr(value, "properties"):  # an object of a class that mat-io does not convert
        return _simplify(value.properties)
    if isinstance(value, Mapping):
        fields = {name: _simplify(item) for name, item in value.items()}
        # Recent releases of MATLAB store some of iddata's properties with a trailing underscore.
        properties = {name.rstrip("_"): item for name, item in fields.items()}
        return list(_list_iddata_channels(properties)) if {"OutputData", "InputData"} <= properties.keys() else fields
    if isinstance(value, np.ndarray) and value.dtype.names:
        structs = [_simplify({name: item[name] for name in value.dtype.names}) for item in np.ravel(value, "F")]
        return structs[0] if len(structs) == 1 else structs
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind == "O"):
        return [_simplify(item) for item in (value if isinstance(value, list) else value.ravel("F"))]
    if isinstance(value, np.ndarray) and value.dtype.kind in "UT" and value.size <= 1:
        return "".join(value.ravel().tolist())
    return value


def _contains_object(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is _OBJECT or any(map(_contains_object, items))


def _list_table_columns(table: Any) -> Iterator[Vector]:
    if table.index.dtype.kind in "mM":
        yield Vector(str(table.index.name or "Time"), table.index.to_numpy())
    for name, column in table.items():
        yield Vector(str(name), column.to_numpy())


def _list_iddata_channels(fields: dict[str, Any]) -> Iterator[Vector]:
    """Yield the outputs and the inputs, with the experiments concatenated, and the sampling instants if stored."""

    def list_cells(name: str) -> list[Any]:
        return value if isinstance(value := fields.get(name), list) else [value]

    periods = [np.ravel(period) for period in list_cells("Ts") if period is not None]
    sample_time = next((float(period[0]) for period in periods if period.size and period[0] > 0), None)
    for kind in ("Output", "Input", "SamplingInstants"):
        field = kind if kind == "SamplingInstants" else f"{kind}Data"
        experiments = [np.atleast_2d(data) for data in list_cells(field) if data is not None and np.size(data)]
        if not experiments:
            continue
        columns, labels = np.vstack(experiments).T, ["time"] if kind == field else list_cells(f"{kind}Name")
        starts = tuple(np.cumsum([0, *map(len, experiments[:-1])]).tolist())
        for index, column in enumerate(columns):
            label = labels[index] if index < len(labels) and isinstance(labels[index], str) else ""
            name = label or f"{'y' if kind == 'Output' else 'u'}{index + 1}"
            yield Vector(name, column, field + f"_{index}" * (len(columns) > 1), sample_time, starts)

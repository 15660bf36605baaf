import struct
from datetime import datetime, timedelta

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from narxsweep.data.files import read_signals
from narxsweep.errors import NarxsweepError

U = np.array([1, 0, 3, 2, 5, 4])
Y = np.array([0.5, 1.234, np.nan, 2.5, 3.5, 4.5])
SECONDS = np.array([0, 1, 2, 3, 9, 10])
DATES = [datetime(2024, 1, 1) + timedelta(seconds=int(second)) for second in SECONDS]


def write_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("Run")
    rows = [[date, int(u), None if np.isnan(y) else y] for date, u, y in zip(DATES, U, Y, strict=True)]
    for row in [["Rig 4"], [], ["when", "u", "y"], [None, "V", "m/s"], *rows[:2], [], *rows[2:]]:
        sheet.append(row)
    book.save(path)


def write_mat_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, vector in {"run/time": SECONDS, "run/u": U, "run/y": Y, "other": np.arange(3)}.items():
            file.create_dataset(name, data=[vector]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"Any text may lead the header".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "run.xlsx": write_xlsx,
    "run.parquet": lambda path: pq.write_table(pa.table({"when": DATES, "u": U, "y": Y}), path),
    "run.npz": lambda path: np.savez(path, time=SECONDS, u=U, y=Y, other=np.arange(3)),
    "run.npy": lambda path: np.save(path, np.rec.fromarrays([SECONDS, U, Y], names="time,u,y")),
    "v5.mat": lambda path: savemat(path, {"run": {"time": SECONDS, "u": U, "y": Y, "by": "me"}, "fs": 1}),
    "v73.mat": write_mat_73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_all_formats_give_same_signals(tmp_path, name):
    WRITERS[name](tmp_path / name)
    signals = read_signals(tmp_path / name, ["U"], "y")
    assert_array_equal(signals.values, [Y, U])
    assert signals.values.dtype == np.float64
    assert signals.starts.tolist() == [0, 4]


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_gives_one_line_error(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(NarxsweepError, match=rf"^.*{name}: .*cannot be read.*\Z"):
        read_signals(path, ["u"], "y")


def test_non_data_file_is_rejected(tmp_path):
    (tmp_path / "noise.csv").write_bytes(np.random.default_rng(0).bytes(5000))
    for name, cause in [("noise.csv", "binary"), ("absent.csv", "No such file"), (".", "directory")]:
        with pytest.raises(NarxsweepError, match=cause):
            read_signals(tmp_path / name, [], 0)


def test_sheet_is_selected_by_name_or_index(tmp_path):
    write_xlsx(tmp_path / "run.xlsx")
    for sheet in ("run", 1):
        assert_array_equal(read_signals(tmp_path / "run.xlsx", [], 2, sheet=sheet).y, Y)
    with pytest.raises(NarxsweepError, match=r"Unknown sheet 'Third'.*Sheet, Run"):
        read_signals(tmp_path / "run.xlsx", [], 2, sheet="Third")


@pytest.mark.parametrize("matrix", [np.c_[U, Y], np.c_[U, Y].T])
def test_matrix_gives_one_column_per_signal(tmp_path, matrix):
    np.save(tmp_path / "run.npy", matrix)
    savemat(tmp_path / "run.mat", {"data": matrix})
    for name, names in [("run.npy", ("y", "u")), ("run.mat", ("data_1", "data_0"))]:
        signals = read_signals(tmp_path / name, [0], 1)
        assert_array_equal(signals.values, [Y, U])
        assert signals.names == names


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("short", "'short' has 3 samples and column 'u' has 6"),
        ("y", "ambiguous.*'a.y'.*'b.y'"),
        ("wave", "not a real number"),
        ("spike", "index 2, column 'spike': 'inf'"),
    ],
)
def test_unusable_variables_are_rejected(tmp_path, output, message):
    spike = np.where(np.isnan(Y), np.inf, Y)
    variables = {"u": U, "short": U[:3], "a": {"y": Y}, "b": {"y": Y}, "wave": U * 1j, "spike": spike}
    savemat(tmp_path / "run.mat", variables)
    with pytest.raises(NarxsweepError, match=message):
        read_signals(tmp_path / "run.mat", ["u"], output)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "run.npy", np.array([1, "a"], dtype=object))
    with pytest.raises(NarxsweepError, match="pickle"):
        read_signals(tmp_path / "run.npy", [], 0)


@pytest.mark.parametrize(
    ("name", "output", "length", "first"),
    [
        ("gas_furnace.csv", "CO2", 296, 53.8),
        ("y_cc.csv", 0, 500_000, -143.8),
        ("dryer.dat", 1, 1000, 4.7660989),
        ("furnace.dat", 4, 1247, 0.054008),
        ("dataBenchmark.csv", "yEst", 1024, 5.205),
        ("SNLS80mV.csv", "V2", 131_072, 0.0093978),
        ("WienerHammerBenchMark.mat", "yBenchMark", 188_000, 0.08343206),
        ("buck_id.csv", "y", 1001, 14),
        ("formats/comment_header.txt", "a", 2000, 2),
        ("formats/two_heaters.txt", "Temperature 1", 201, 21.09),
        ("formats/scope_semicolons.csv", "Channel A", 19_972, 12.12598419),
        ("formats/ball_hoop_v5.mat", "y", 8150, 0.00196654),
        ("formats/ball_beam_v73.mat", "Y.Data_1", 56_748, -0.30499611),
    ],
)
def test_published_files_are_read_completely(data_file, name, output, length, first):
    signals = read_signals(data_file(name), [], output)
    assert (len(signals), signals.starts.tolist(), signals.notes) == (length, [0], ())
    assert signals.y[0] == pytest.approx(first, abs=1e-8)


def test_spreadsheet_error_row_is_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in [["u", "y"], [1, 2], ["#N/A", "#DIV/0!"], [3, 4]]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    assert_array_equal(read_signals(tmp_path / "run.xlsx", ["u"], "y").y, [2, np.nan, 4])


def test_version_4_mat_file_is_read(tmp_path):
    savemat(tmp_path / "RUN.MAT", {"u": U, "y": Y}, format="4", appendmat=False)
    assert_array_equal(read_signals(tmp_path / "RUN.MAT", ["u"], "y").values, [Y, U])


def write_mat_5_with_objects(path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(array_class, *parts):
        return element(14, element(6, struct.pack("<II", array_class, 0)) + b"".join(parts))

    savemat(path, {"u": U, "y": Y})
    reference = struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)
    metadata = matrix(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, reference))
    with path.open("ab") as file:
        for name, kind in ((b"log", b"table"), (b"title", b"string")):
            file.write(matrix(17, element(1, name), element(1, b"MCOS"), element(1, kind), metadata))


def write_mat_73_with_objects(path):
    write_mat_73(path)
    with h5py.File(path, "r+") as file:
        del file["other"], file["run/time"]
        for name, kind in (("log", "table"), ("title", "string")):
            reference = file.create_dataset(name, data=np.uint32([[0xDD000000, 2, 1, 1, 1, 1]]))
            reference.attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", [write_mat_5_with_objects, write_mat_73_with_objects])
def test_undecodable_matlab_objects_are_reported(tmp_path, write):
    write(path := tmp_path / "run.mat")
    signals = read_signals(path, [0], 1)
    assert_array_equal(signals.values, [Y, U])
    assert "not read (log, title)" in signals.notes[0]
    with pytest.raises(NarxsweepError, match=r"Valid: (run\.)?u, (run\.)?y\. .*not read \(log, title\)"):
        read_signals(path, [], "speed")


@pytest.mark.parametrize(
    ("text", "note", "expected"),
    [("1,5", "a;b", 1.5), ("1.5", "2,5", 1.5), ("1,234", "2,5", 1.234), ("1,234", "2.5", 1234), (7, "1,000", 7)],
)
def test_text_numbers_do_not_affect_numeric_cells(tmp_path, text, note, expected):
    book = openpyxl.Workbook()
    for row in [["u", "note", "y"], [1, 'two\n"lines"', 2.345], [2, note, text], [3, None, 1e-7]]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    assert read_signals(tmp_path / "run.xlsx", ["u"], "y").y.tolist() == [2.345, expected, 1e-7]


def test_ambiguous_decimal_mark_in_sheet_is_rejected(tmp_path):
    book = openpyxl.Workbook()
    for row in [["u", "y"], [1, 2.5], [2, "1,234"]]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    with pytest.raises(NarxsweepError, match=r"row 3, column 'y': '1,234' .* pass decimal"):
        read_signals(tmp_path / "run.xlsx", ["u"], "y")
    assert read_signals(tmp_path / "run.xlsx", ["u"], "y", decimal=",").y.tolist() == [2.5, 1.234]


def test_text_columns_of_arrays_are_read_as_cells(tmp_path):
    columns = {
        "when": [f"{date:%d.%m.%Y %H:%M:%S}" for date in DATES],
        "y": ["0,5", "1,234", None, "2,5", "3,5", "4,5"],
    }
    pq.write_table(pa.table(columns), tmp_path / "run.parquet")
    np.savez(tmp_path / "run.npz", **{name: np.array(cells, dtype="S") for name, cells in columns.items()})
    for name in ("run.parquet", "run.npz"):
        signals = read_signals(tmp_path / name, [], "y")
        assert_array_equal(signals.y, Y)
        assert signals.starts.tolist() == [0, 4]

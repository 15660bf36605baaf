"""No sample is dropped or invented, and stored sample times and channel names are kept."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from narxsweep import NarxsweepError, read_signals

pytestmark = pytest.mark.usefixtures("in_tmp")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)).round(4), columns=["u", "y"])
GAPPED = FRAME.mask(FRAME.index.isin([4, 5, 9])[:, None] & np.ones(2, bool))


def read_text(text, inputs=("u",), output="y"):
    with open("log.txt", "w") as file:  # noqa: PTH123
        file.write(text)
    return read_signals("log.txt", inputs, output)


@pytest.mark.parametrize("columns", [["y", "u"], ["y"]])
@pytest.mark.parametrize("name", ["rig.csv", "rig.xlsx"])
def test_rows_without_values_are_gaps(name, columns):
    (GAPPED[columns].to_csv if name.endswith("csv") else GAPPED[columns].to_excel)(name, index=False)
    signals = read_signals(name, columns[1:], "y")
    assert_array_equal(signals.values, GAPPED[columns].T)
    assert "3 rows without values" in signals.notes[0]


@pytest.mark.parametrize(
    ("times", "expected"), [((0, 1, 2, 3, 4), [1, 2, 3, 4, 5]), ((0, 1, 2, 4, 5), [1, 2, 3, np.nan, 4, 5])]
)
def test_time_column_determines_whether_empty_row_is_gap(times, expected):
    signals = read_text("time,u,y\n{},0,1\n{},1,2\n{},0,3\n,,\n{},1,4\n{},0,5\n".format(*times))
    assert_array_equal(signals.y, expected)
    assert (signals.sample_time, signals.starts.tolist()) == (1, [0])


@pytest.mark.parametrize("text", ["u,y\n,\n0,1\n\n1,2\n0,3\n1,4\n,\n", "u,y\n0,1\n,\n1,2\n,\n0,3\n,\n1,4\n"])
def test_layout_rows_are_not_gaps(text):
    assert read_text(text).y.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("index", "inputs", "output"), [(True, [1], 2), (True, ["0"], "1"), (False, [0], 1)])
def test_default_pandas_header_is_skipped(index, inputs, output):
    pd.DataFrame(FRAME.to_numpy()).to_csv("rig.csv", index=index)
    signals = read_signals("rig.csv", inputs, output)
    assert_array_equal(signals.values, FRAME[["y", "u"]].T)
    assert signals.sample_time is None


def test_parquet_nulls_are_gaps():
    columns = {"y": pd.Categorical(["1", None, "2", "5"]), "u": pd.array([True, None, False, True])}
    pd.DataFrame(columns).to_parquet("rig.parquet")
    assert_array_equal(read_signals("rig.parquet", ["u"], "y").values, [[1, np.nan, 2, 5], [1, np.nan, 0, 1]])


@pytest.mark.parametrize(
    ("name", "inputs", "output", "names", "sample_time"),
    [
        ("iddata_only.mat", ["id.u1"], "id.y1", ("id.y1", "id.u1"), 0.03418),
        ("iddata_only.mat", ["val.InputData"], "val.OutputData", ("val.y1", "val.u1"), 0.03418),
        ("dspace.mat", ["u1"], "Y.Data_2", ("Model Root/y1/Out1", "Model Root/u1/Out1"), 0.025),
        ("ball_beam_v73.mat", ["In1"], "In2", ("In2", "In1"), 0.001),
        ("quarc_scope.mat", [1], 2, ("data_th11_2", "data_th11_1"), 0.002),
        ("serial_speed.txt", [2], 1, ("velocity_fed", "velocity_com"), 0.1021),
        ("ros_bag2csv.csv", [29], 17, ("z_17", "z_29"), 0.03333),
        ("labview.tdms", [0], 1, ("Second Chan", "First  Channel"), 2e-5),
    ],
)
def test_real_files_keep_metadata(data_file, name, inputs, output, names, sample_time):
    signals = read_signals(data_file(f"formats/{name}"), inputs, output)
    assert (signals.names, signals.sample_time) == (names, pytest.approx(sample_time, rel=1e-3))
    assert_array_equal(read_signals(data_file(f"formats/{name}"), names[1:], names[0]).values, signals.values)


def test_iddata_experiments_are_records():
    def make_cells(*items):
        cells = np.empty(len(items), dtype=object)
        cells[:] = items
        return cells

    data = {
        f"{kind}Data": make_cells(FRAME[[c]][:5].values, FRAME[[c]][5:].values)
        for kind, c in [("Output", "y"), ("Input", "u")]
    }
    names = {"OutputName": make_cells("speed"), "InputName": make_cells("volts"), "Ts": make_cells(0.5, 0.5)}
    savemat("rig.mat", {"z": data | names})
    signals = read_signals("rig.mat", ["volts"], "speed")
    assert (signals.sample_time, signals.starts.tolist()) == (0.5, [0, 5])
    assert_array_equal(signals.y, FRAME["y"])


@pytest.mark.parametrize("scalar", [{"Ts": 0.25}, {"fs": 4}])
def test_scalar_variable_gives_sample_time(scalar):
    savemat("rig.mat", {"u": FRAME["u"].to_numpy(), "y": FRAME["y"].to_numpy(), **scalar})
    assert read_signals("rig.mat", ["u"], "y").sample_time == 0.25


@pytest.mark.filterwarnings("ignore:duration_to_mat")
@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("sample_time", [None, 2])
def test_matlab_tables_are_read(version, sample_time):
    table = FRAME.set_axis(pd.to_timedelta(FRAME.index * sample_time, "s")) if sample_time else FRAME
    pytest.importorskip("matio").save_to_mat("rig.mat", {"log": table}, version=version)
    signals = read_signals("rig.mat", ["u"], "y")
    assert_array_equal(signals.values, FRAME[["y", "u"]].T)
    assert signals.sample_time == sample_time


def test_matlab_table_error_names_missing_extra(monkeypatch):
    pytest.importorskip("matio").save_to_mat("rig.mat", {"log": FRAME}, version="v7")
    monkeypatch.setitem(sys.modules, "matio", None)
    with pytest.raises(NarxsweepError, match=r"narxsweep\[matlab\]"):
        read_signals("rig.mat", ["u"], "y")


def make_long_table():
    stamps = pd.date_range("2024-03-01", periods=len(FRAME), freq="10s", name="DateTime")
    return FRAME.set_axis(stamps).melt(var_name="Tag", value_name="Value", ignore_index=False).assign(Quality="Good")


def test_long_format_is_pivoted_with_bad_quality_as_gap():
    table = make_long_table()
    table.iloc[-2, -1] = "Bad"
    signals = read_text(table.to_csv())
    assert_array_equal(signals.values, [FRAME["y"].mask(FRAME.index == 10), FRAME["u"]])
    assert signals.sample_time == 10


def test_long_format_with_unaligned_tags_is_rejected():
    table = make_long_table()
    table.index += pd.to_timedelta((table["Tag"] == "y").to_numpy() * 1, "s")
    with pytest.raises(NarxsweepError, match="share only 0 of 24 time stamps"):
        read_text(table.to_csv())


@pytest.mark.parametrize(
    ("line", "inputs", "output", "sample_time"),
    [
        ("10:00:{:02d}.000 -> {},{}", [1], 2, 1),
        ("10:00:{:02d}.000 -> pwm:{} rpm:{}", ["pwm"], "rpm", 1),
        ("pwm:{1},rpm:{2}", ["pwm"], "rpm", None),
    ],
)
def test_serial_logs_are_read(line, inputs, output, sample_time):
    signals = read_text("\n".join(line.format(*row) for row in FRAME.itertuples()), inputs, output)
    assert_allclose(signals.values, FRAME[["y", "u"]].T)
    assert signals.sample_time == sample_time


def test_note_names_unit_of_serial_dates():
    assert "in days (60 s)" in read_text(FRAME.assign(Date=45_000 + FRAME.index / 1440).to_csv(index=False)).notes[0]

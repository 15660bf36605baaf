import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from narxsweep.data.files import read_signals
from narxsweep.data.files.delimited_text import TextTable
from narxsweep.errors import NarxsweepError

CLEAN = "time,volts,rpm\n0,1.5,10\n1,-2.25,20.5\n2,3,1030\n"
VALUES = [[10, 20.5, 1030], [1.5, -2.25, 3]]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture(params=["as text", "as numbers"])
def read(request, tmp_path, monkeypatch):
    """Return a reader that parses text once with Arrow's number conversion and once with the text fallback."""
    if request.param == "as text":
        monkeypatch.setattr(TextTable, "_parse_numbers", lambda *_: None)

    def write_and_read(content, inputs=("volts",), output="rpm", encoding="utf-8", **options):
        (tmp_path / "rig.csv").write_bytes(content.encode(encoding))
        return read_signals(tmp_path / "rig.csv", inputs, output, **options)

    return write_and_read


LAYOUTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "runs of spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "quoted decimal commas": 'time,"volts","rpm"\n0,"1,5",10\n1,"-2,25","20,5"\n2,3,"1.030"\n',
    "thousands": CLEAN.replace("1030", '"1,030.0"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "title and details": "Rig 4, second run\nRate,1000\nOperator,A,B\n\n" + CLEAN,
    "units": "time,volts,rpm\ns,V,rpm\n" + BODY,
    "dashes for units": "time,volts,rpm\n-,-,-\n" + BODY,
    "header in a comment": "# Rig 4\n# time volts rpm\n# second run\n" + BODY.replace(",", " "),
    "row commented out": CLEAN.replace("1,-2", "#0.5,7,7\n1,-2"),
    "footer": CLEAN + "Mean,0.75,353.5\nEnd of log\n",
    "text elsewhere": 'volts,note,rpm\n1.5,"open,\nslowly",10\n-2.25,a;b,20.5\n3,,1030\n',
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_layouts_give_same_signals(read, layout):
    for columns in [(["volts"], "rpm"), ([0 if layout == "text elsewhere" else 1], 2)]:
        signals = read(LAYOUTS[layout], *columns)
        assert_array_equal(signals.values, VALUES)
        assert signals.names == ("rpm", "volts")
        assert signals.values.flags.c_contiguous
        assert signals.starts.tolist() == [0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_column_names_are_decoded(read, encoding):
    signals = read(CLEAN.replace("rpm", "Température °C"), output="température °c", encoding=encoding)
    assert signals.names[0] == "Température °C"
    assert_array_equal(signals.values, VALUES)


@pytest.mark.parametrize("marker", ["", "NaN", "NA", "#N/A", "null", "#DIV/0!"])
def test_missing_markers_are_gaps_in_any_row(read, marker):
    signals = read(f"volts,rpm\n{marker},1\n2,3\n4,{marker}\n5,6\n")
    assert_array_equal(signals.values, [[1, 3, np.nan, 6], [np.nan, 2, 4, 5]])


def test_row_with_only_time_is_gap(read):
    assert_array_equal(read(CLEAN.replace("-2.25,20.5", ","), time=False).y, [10, np.nan, 1030])


def test_numbers_above_header_are_skipped(read):
    assert_array_equal(read("2024-01-01,10:00,3\n" + CLEAN).values, VALUES)


def test_multiline_last_cell_is_not_footer(read):
    assert read('volts,rpm,note\n1,2,a\n3,4,"open\nslowly"\n').notes == ()


def test_skipped_lines_are_reported(read):
    assert read(LAYOUTS["footer"]).notes == ("Left out 2 lines as a footer, first line 5.",)


def test_unnamed_columns_get_default_names(read):
    assert read(BODY, [1], "2").names == ("y", "u")
    assert read(BODY, [0, 1], 2).names == ("y", "u1", "u2")
    assert_array_equal(read("Rig 4 second run\n" + BODY.replace(",", " "), [1], 2).values, VALUES)


def test_pandas_column_labels_are_skipped(read):
    assert_array_equal(read("0,1\n0.5,1.5\n2.5,3.5\n", [0], 1).values, [[1.5, 3.5], [0.5, 2.5]])


def test_names_match_after_normalisation(read):
    assert read(CLEAN, [" VOLTS "], "Rpm").names == ("rpm", "volts")


def test_exact_name_match_takes_precedence(read):
    assert read("p,P\n1,2\n3,4\n", ["p"], "P").values.tolist() == [[2, 4], [1, 3]]


def test_absent_optional_output_is_all_nan(read):
    signals = read(CLEAN, output="speed", output_optional=True)
    assert signals.names == ("speed", "volts")
    assert_array_equal(signals.values, [[np.nan] * 3, VALUES[1]])


def test_decimal_option_resolves_ambiguous_format(read):
    content = "volts;rpm\n1;1,234\n2;5,678\n"
    assert read(content, decimal=",").y.tolist() == [1.234, 5.678]
    assert read(content, decimal=".").y.tolist() == [1234, 5678]
    assert read("rpm\n1,5\n2,25\n", [], decimal=",").y.tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("20.5", "stall"), "line 5, column 'rpm': 'stall' is not a number"),
        (CLEAN.replace("1.5", "err"), "line 2, column 'volts': 'err'"),
        (CLEAN.replace("1,-2", "paused,a,b\n1,-2"), "line 3, column 'rpm': 'b'"),
        (CLEAN + "err,err,err\n", "line 5, column 'rpm': 'err'"),
        ("volts rpm note\n1 2 a\n3 4\n5 6 c\n", "Line 3 has 2 cell"),
        (CLEAN.replace("20.5", "-inf"), "line 3, column 'rpm': '-inf' is infinite"),
        (CLEAN.replace("-2.25,", ""), "Line 3 has 2 cell"),
        (CLEAN.replace(".", ","), "Line 2 has 4 cell"),
        ('volts,rpm,note\n1,2,"a\n3,4,b\n5,6,c\n', "Line 2 .* quote"),
        ("volts;rpm\n1;1,234\n2;5,678\n", "line 2, column 'rpm': '1,234' .* pass decimal"),
        ("rpm\n1,5\n2,25\n", "one number or two; pass decimal"),
        (CLEAN.replace("rpm", "speed"), "Unknown column 'rpm'.* time, volts, speed"),
        (CLEAN.replace("time", "rpm"), "'rpm' is ambiguous"),
        ("time,volts,rpm\n", "No rows of numbers"),
        ("", "empty"),
    ],
)
def test_error_describes_invalid_content(read, content, message):
    with pytest.raises(NarxsweepError, match=rf"rig\.csv: .*{message}"):
        read(content)


def test_duplicate_column_is_rejected(read):
    with pytest.raises(NarxsweepError, match="column 'rpm' is given twice"):
        read(CLEAN, [2])


@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=20),
    separator=st.sampled_from([",", ";", "\t", "|", "  "]),
    mark=st.sampled_from(".,"),
    above=st.sampled_from(["", "Rig 4\n\n", "# rate: 100\n"]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
@example(rows=[(0.0, 0.0)], separator="  ", mark=",", above="Rig 4\n\n", end="\n")
def test_floats_round_trip_exactly(tmp_path_factory, rows, separator, mark, above, end):
    mark = "." if separator == "," else mark
    lines = [separator.join(f"{value:.17e}".replace(".", mark) for value in row) for row in rows]
    path = tmp_path_factory.getbasetemp() / "exact.txt"
    path.write_bytes((above + end.join([f"u{separator}y", *lines])).encode())
    assert_array_equal(read_signals(path, ["y"], "u").values.T, rows)


IRREGULAR_LINES = [
    "",
    "  ",
    ",,",
    ",",
    '"",""',
    "# note",
    " % 1,2,3",
    "//",
    "#N/A,1,2",
    "Total,1,2",
    "End of log",
    ",,7",
]
IRREGULAR_LINES += ['"1","2","3"', '4,"5,6', "4,5", "4,5,6,", "4,5,6,7", "4, 5 ,NA", "4,inf,6", "4,+5,1e3", "4,0x10,6"]
IRREGULAR_LINES += [
    '4,"1,234",6',
    "4,5.,.6",
    '"Mean",1,2',
    "90,5,6",
    "late,5,6",
    "\u00a0,,",
    "\x1a",
    '4, "5",6',
    "4,nAn,6",
]
IRREGULAR_LINES += ["4,-nan(ind),6", '# a 3" pipe']


@pytest.mark.slow
@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    changes=st.lists(st.tuples(st.sampled_from([1, 5, 305, 320]), st.sampled_from(IRREGULAR_LINES)), max_size=3),
    separator=st.sampled_from([",", ";", "\t", "  "]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_numeric_parser_matches_text_fallback(tmp_path_factory, changes, separator, end):
    lines = ["time,u,y", *(f"{t},{t % 7}.5,{t % 5}" for t in range(310))]
    for index, line in changes:
        lines.insert(index, line)
    path = tmp_path_factory.getbasetemp() / "untidy.txt"
    path.write_bytes(end.join(lines).replace(",", separator).encode())

    def read_result():
        try:
            signals = read_signals(path, ["u"], "y")
        except NarxsweepError as error:
            return str(error).split()
        return np.nan_to_num(signals.values, nan=-1).tolist(), signals.starts.tolist(), signals.notes

    as_numbers = read_result()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextTable, "_parse_numbers", lambda *_: None)
        assert as_numbers == read_result()


@pytest.mark.parametrize("layout", ["footer", "row commented out", "blank rows", "runs of spaces", "title and details"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_common_irregularities_use_bulk_parser(tmp_path, monkeypatch, layout, encoding):
    monkeypatch.delattr(TextTable, "_format_row")
    (tmp_path / "rig.csv").write_text(LAYOUTS[layout], encoding=encoding)
    assert_array_equal(read_signals(tmp_path / "rig.csv", ["volts"], "rpm").values, VALUES)


def test_numbers_are_read_without_pandas(tmp_path):
    (tmp_path / "small.csv").write_text("note,y\na,1\nb,2\n")
    (tmp_path / "large.csv").write_text("time,y\n0,\n" + "".join(f"{k},0.5\n" for k in range(1, 40_000)))
    script = (
        "import sys; from narxsweep.data.files import read_signals\n"
        "for name in ('small.csv', 'large.csv'): read_signals(name, [], 'y')\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_wide_file_is_read_completely(read):
    rows = np.arange(7)[:, None] + np.arange(40_000) / 2
    content = "\n".join(",".join(map(str, row)) for row in rows.tolist())
    assert_array_equal(read(content, [1], 39_999, time=False).values, rows[:, [39_999, 1]].T)

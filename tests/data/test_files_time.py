from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from narxsweep import as_signals
from narxsweep.data.files import read_signals
from narxsweep.data.files.delimited_text import TextTable
from narxsweep.errors import NarxsweepError

STEPS = np.arange(200.0)
GAPPED_TIMES = np.r_[0:10, 15:30]


@pytest.fixture(params=["as numbers", "as text"])
def read(request, tmp_path, monkeypatch):
    """Return a reader for a file with the given times, whose output is the row index."""
    if request.param == "as text":
        monkeypatch.setattr(TextTable, "_parse_numbers", lambda *_: None)

    def write_and_read(times, name="time", **options):
        path = tmp_path / "log.csv"
        path.write_text(f"{name};y\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times)))
        return read_signals(path, [], "y", **options)

    return write_and_read


def test_time_gaps_start_new_records(read):
    signals = read(np.r_[0:10, 11:20, 50:60] / 10)
    assert signals.starts.tolist() == [0, 10, 19]
    assert signals.notes == ("Time in column 'time' skips 2 stretches, first at line 12; no lag crosses them.",)


def test_time_reset_starts_new_record(read):
    signals = read(np.r_[0:10, 0:10])
    assert signals.starts.tolist() == [0, 10]
    assert "goes back 1 time, first at line 12" in signals.notes[0]


def test_descending_file_is_reversed(read):
    signals = read(GAPPED_TIMES[::-1])
    assert signals.y.tolist() == list(range(25))[::-1]
    assert signals.starts.tolist() == [0, 10]
    assert "reversed" in signals.notes[0]


@pytest.mark.parametrize(
    "times",
    [
        STEPS + np.random.default_rng(0).uniform(-0.2, 0.2, 200),
        STEPS + 0.7 * (STEPS == 50),
        np.where(STEPS == 50, np.nan, STEPS),
        *(np.floor(STEPS * period) for period in (0.1, 0.4, 0.51, 0.9, 1.1, 1.4, 1.6)),
    ],
)
def test_imprecise_timestamps_do_not_split_record(read, times):
    assert read(times).starts.tolist() == [0]


def test_gap_is_detected_in_coarse_timestamps(read):
    assert read(np.r_[0:100, 150:250] // 10).starts.tolist() == [0, 100]


def test_uneven_step_is_reported(read):
    assert "1 uneven step, first at line 52" in read(STEPS + 0.3 * (STEPS >= 50)).notes[0]


def test_small_jitter_is_not_reported(read):
    assert read(STEPS + 0.01 * np.sin(STEPS)).notes == ()


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%f+02:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%d%H%M%S",
        "%H:%M:%S",
    ],
)
def test_all_date_formats_give_same_records(read, date_format):
    times = [datetime(2024, 2, 1, 23, 40) + timedelta(minutes=int(step)) for step in GAPPED_TIMES]
    signals = read([time.strftime(date_format) for time in times])
    assert signals.starts.tolist() == [0, 10]
    assert signals.notes == read(GAPPED_TIMES).notes
    assert signals.sample_time == 60


def test_date_column_is_joined_with_time_of_day(read):
    times = [datetime(2024, 2, 1, 22) + timedelta(minutes=10 * k, days=k >= 20) for k in range(30)]
    assert read([f"{time:%d.%m.%Y;%H:%M}" for time in times], "Day;Clock").starts.tolist() == [0, 20]


def test_time_false_ignores_time_column(read):
    assert read(GAPPED_TIMES, time=False).starts.tolist() == [0]


def test_time_option_selects_column(read):
    assert read(GAPPED_TIMES, "tick").starts.tolist() == [0]
    assert read(GAPPED_TIMES, "tick", time="tick").starts.tolist() == [0, 10]
    assert read(GAPPED_TIMES, "tick", time=0).starts.tolist() == [0, 10]


def test_temperature_named_t_is_not_time(read):
    assert read(80 * np.exp(-STEPS / 30), "T").y.tolist() == STEPS.tolist()
    assert read(GAPPED_TIMES, "t").starts.tolist() == [0, 10]


def test_invalid_time_is_rejected_only_in_explicit_column(read):
    times = [0, 1, 2, "late", 4, 5]
    assert "unknown in 1 row, first at line 5" in read(times).notes[0]
    with pytest.raises(NarxsweepError, match="line 5, column 'time': 'late'"):
        read(times, time="time")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (STEPS / 10, 0.1),
        (GAPPED_TIMES[::-1] / 4, 0.25),
        (np.r_[0:10, 0:10] * 2, 2),
        (np.where(STEPS == 50, np.nan, STEPS), 1),
        (np.floor(STEPS / 10), 0.1),
        (["23:59:59.5", "00:00:00.0", "00:00:00.5"], 0.5),
        (["00:59.8", "01:00.0", "01:00.2"], 0.2),
        (["2024-03-31T01:30+01:00", "31.03.2024 03:00+02:00", "31.03.2024 03:30+02:00"], 1800),
        (["99:59:59", "100:00:01", "100:00:03"], 2),
        (["1/2/24 11:30 AM", "1/2/24 12:00 PM", "1/2/24 12:30 PM", "1/2/24 1:00 PM"], 1800),
        (["31.03.2024 01:30 UTC+01:00", "31.03.2024 03:00 UTC+02:00"], 1800),
        ([3], None),
    ],
)
def test_time_column_gives_sample_time(read, times, expected):
    assert read(times).sample_time == expected


def test_row_counter_gives_no_sample_time(read):
    assert (read(STEPS, "").sample_time, read(STEPS / 2, "").sample_time) == (None, 0.5)
    assert read(STEPS, time=False).sample_time is None


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("2024-03-31", periods=25, freq="30min", tz="Europe/Oslo"), 1800),
        (pd.to_timedelta(np.arange(25) * 20, "ms"), 0.02),
        (pd.period_range("2024-01-01", periods=25, freq="D"), 86_400),
        (pd.bdate_range("2024-01-01", periods=26)[:25], 115_200),
        (pd.RangeIndex(25), None),
    ],
)
def test_time_index_gives_sample_time(index, expected):
    series = pd.Series(np.arange(25.0), index)
    for signals in (
        as_signals(series, series),
        as_signals(series.to_frame(), series.to_numpy()),
        as_signals(None, series),
    ):
        assert (signals.sample_time, signals.starts.tolist()) == (expected, [0])


def test_time_index_gap_starts_new_record():
    y = pd.Series(np.arange(25.0), pd.to_datetime(GAPPED_TIMES, unit="s"))
    signals = as_signals(None, y)
    assert (signals.sample_time, signals.starts.tolist()) == (1, [0, 10])


def test_descending_time_index_is_rejected():
    y = pd.Series(np.arange(25.0), pd.to_datetime(GAPPED_TIMES, unit="s"))
    with pytest.raises(NarxsweepError, match="newest first"):
        as_signals(None, y[::-1])


def test_mismatched_indexes_are_rejected():
    y = pd.Series(STEPS)
    for u in (y.set_axis(y.index + 1), y[::-1], y[::-1].to_frame("u")):
        for pair in ((u, y), ([y, u], [y, y])):
            with pytest.raises(NarxsweepError, match="different indexes"):
                as_signals(*pair)
    assert as_signals(y[::-1].to_numpy(), y).u[0, 0] == 199

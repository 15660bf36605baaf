"""Read cells as dates and times of day."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from dateutil.parser import parse

from narxsweep.utils.arrays import Floats

SECONDS_PER_DAY = 86_400
TIME_OF_DAY = re.compile(
    r"(?i)(?:^|[\sT_,]+)\d+:\d\d(?::\d\d)?(?:[.,]\d+)?\s*(?:[AP]\.?M\.?)?"
    r"\s*(?:Z|UTC|GMT|[A-Z]{1,3}[SDE]T)?(?:[+-]\d\d:?(?:\d\d)?)?(?:\s|$)"
)
_MONTH, _NUMBER = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?", r"\d{1,4}(?:st|nd|rd|th)?"
CALENDAR_DAY = re.compile(
    r"(?i)\d{1,4}([-/.])\d\d?\1\d{1,4}|\d{4}[-/]\d\d|(?:19|20)\d{6}"
    rf"|(?:[a-z]{{3,9}},? )?(?:{_NUMBER}[-/. ]*)?{_MONTH}[-/ ]*{_NUMBER}(?:[-/, ]+\d{{2,4}})?"
)
BEFORE_COLON_PATTERN = r"^(?P<day>.*?)[\sT_,]*(?P<hour>\d*)$"
AFTER_COLON_PATTERN = r"^(?P<minute>\d*)(?::(?P<second>\d+))?(?P<fraction>[.,]\d+)?(?:\s*(?:UTC|GMT))?(?P<rest>.*)"


def is_date(cell: str) -> bool:
    """Return True if `cell` is formatted as a date, a time of day or both."""
    return bool(CALENDAR_DAY.fullmatch(day) if (day := _extract_date(cell)) else cell.strip())


def to_seconds(texts: pa.ChunkedArray) -> Floats:
    """Return seconds from the start of the first day, with NaN for cells that are not a date or a time.

    dateutil is slow, so it parses each distinct timestamp with the time set to 0:00, and the time is added afterwards.
    """
    import pandas as pd  # slow to import, and most files have no dates
    import pyarrow.compute as pc

    def extract_groups(half: int, pattern: str) -> dict[str, Any]:
        """Return the named groups in one half of each timestamp. Halves repeat, so only distinct ones are matched."""
        codes, distinct = pd.arrays.ArrowExtensionArray(pc.list_element(halves, half)).factorize()
        matches = pd.Series(distinct).str.extract(pattern).fillna("")
        return {name: pd.Categorical(group.astype(str))[codes] for name, group in matches.items()}

    texts = pc.if_else(pc.match_substring(texts, ":"), texts, pc.binary_join_element_wise(texts, "0:00", " "))
    halves = pc.split_pattern(texts.fill_null("unknown:"), ":", max_splits=1)
    stamps = extract_groups(0, BEFORE_COLON_PATTERN) | extract_groups(1, AFTER_COLON_PATTERN)
    hour, minute, second, fraction = (
        ("0" + stamps[name].categories.str.replace(",", ".")).astype(float).to_numpy()[stamps[name].codes]
        for name in ("hour", "minute", "second", "fraction")
    )
    hour[(hour == 12) & stamps["rest"].categories.str.match(r"(?i)\s*[AP]\.?M\b")[stamps["rest"].codes]] = 0
    is_stopwatch = (stamps["second"] == "") & (stamps["fraction"] != "")  # minutes:seconds.fraction
    seconds = np.where(is_stopwatch, 1, 60) * (60 * hour + minute) + second + fraction

    days, rests = stamps["day"].categories.tolist(), stamps["rest"].categories.tolist()
    codes, pairs = pd.factorize(stamps["day"].codes.astype(np.int64) * len(rests) + stamps["rest"].codes)
    midnights = [f"{days[pair // len(rests)]} 0:00 {rests[pair % len(rests)]}" for pair in pairs]
    has_date = any(CALENDAR_DAY.fullmatch(_extract_date(text)) for text in midnights)
    interpretations = [
        np.array([_parse_timestamp(text, has_date, day_first) for text in midnights]) for day_first in (False, True)
    ]
    # Swapping day and month causes large jumps, so choose the order with the smallest total variation.
    starts = min(interpretations, key=lambda starts: np.abs(np.diff(starts[~np.isnan(starts)])).sum())
    seconds += (starts - np.fmin.reduce(starts) // SECONDS_PER_DAY * SECONDS_PER_DAY)[codes]
    if not has_date:
        seconds[~np.isnan(seconds)] = np.unwrap(
            seconds[~np.isnan(seconds)], 0.75 * SECONDS_PER_DAY, period=SECONDS_PER_DAY
        )
    return seconds


def _extract_date(stamp: str) -> str:
    return TIME_OF_DAY.sub(" ", stamp[:64], count=1).strip()


def _parse_timestamp(stamp: str, has_date: bool, day_first: bool) -> float:
    """Return the POSIX time of `stamp`, or NaN. A time zone with a name and no offset counts as UTC."""
    day, base = _extract_date(stamp), datetime(2000, 1, 1, tzinfo=UTC)
    with suppress(ValueError, OverflowError):
        if CALENDAR_DAY.fullmatch(day) if has_date else not day:
            day_first &= not day[:4].isdecimal()
            return parse(stamp, default=base, dayfirst=day_first, tzinfos=lambda _, offset: offset or 0).timestamp()
    return np.nan

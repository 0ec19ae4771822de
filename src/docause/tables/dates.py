"""Dates and durations, as people and programs spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from numpy.typing import NDArray

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)
}
_DATE = re.compile(
    r"""(?:(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)
    |(?:(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]
      |(?P<before>\d\d?)[-.\ ]*(?P<name>[a-z]{3,9})[-.,\ ]*
      |(?P<leading>[a-z]{3,9})\.?\ (?P<after>\d\d?),?\ )(?P<last>\d{4}|\d\d))
    (?:[T:\ ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?
      (?:\ ?(?P<half>[ap])m)?\ ?(?:Z|UTC|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_MONTH = re.compile(
    r"([12]\d{3})[-/mM](\d\d?)|(\d\d?(?=\D)|[A-Za-z]{3,9})(?:[-/ ]|\. |)([12]\d{3})", re.ASCII
)
_PERIOD = re.compile(
    r"(?P<year>[12]\d{3})(?P<unit>[- ]?[qQ]|w|-?W)(?P<number>\d\d?)"
    r"|[qQ](?P<quarter>\d)[-/ ]?([12]\d{3})",
    re.ASCII,
)
_DURATION = re.compile(
    r"(-?)(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?",
    re.IGNORECASE | re.ASCII,
)
_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


def date_readings(labels: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Days since 1970 (NaN for other text), for each order that these dates can have."""
    found = list(map(_DATE.fullmatch, labels))
    if not any(found):
        return {}
    orders = ("dmy", "mdy") if any(date and date["first"] for date in found) else ("plain",)
    return {
        order: np.array([_days(date, order) if date else np.nan for date in found])
        for order in orders
    }


def first_day(label: str) -> float:
    """The day since 1970 on which a month, a quarter or a week starts, or NaN."""
    with suppress(ValueError):
        if found := _MONTH.fullmatch(label):
            year, month = int(found[1] or found[4]), _month(found[2] or found[3])
            return (datetime(year, month, 1, tzinfo=UTC) - _EPOCH) / _DAY
        if found := _PERIOD.fullmatch(label):
            year, number = int(found["year"] or found[5]), int(found["number"] or found["quarter"])
            if (unit := (found["unit"] or "Q")[-1]) == "W":
                start = datetime.fromisocalendar(year, number, 1)
            elif unit == "w":  # Stata's weeks start on the first of January
                start = datetime(year, 1, 1) + 7 * (number - 1) * _DAY
            else:
                start = datetime(year, 3 * number - 2, 1)
            return (start.replace(tzinfo=UTC) - _EPOCH) / _DAY
    return np.nan


def duration_days(label: str) -> float:
    """A duration or a time of day, such as `26:15` or `2:05:30 PM`, as a number of days, or NaN."""
    if not (found := _DURATION.fullmatch(label)):
        return np.nan
    sign, days, hours, minutes, seconds, half = found.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    rest = (3600 * hour + 60 * int(minutes) + float(seconds)) / 86_400
    return int(sign + days) + (-rest if sign and not found[2] else rest)


def duration_text(days: float) -> str:
    """A number of days as hours, minutes and seconds."""
    minutes, milliseconds = divmod(round(abs(days) * 86_400_000), 60_000)
    seconds = f"{milliseconds / 1000:06.3f}".removesuffix(".000")
    return f"{'-' * (days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds}"


def date_text(days: float) -> str:
    """The one spelling of a date as a state: ISO 8601, with the time only if there is one."""
    moment = np.datetime64(round(days * 86_400_000), "ms")
    return str(np.datetime_as_string(moment, unit="auto"))


def _month(word: str) -> int:
    return _MONTHS.get(word.lower()) or int(word)


def _days(date: re.Match[str], order: str) -> float:
    try:
        moment = datetime.fromisoformat(date[0])
    except ValueError:
        try:
            moment = _spelled_out(date, order)
        except ValueError:
            return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY


def _spelled_out(date: re.Match[str], order: str) -> datetime:
    day, month = date.group("first", "second") if order == "dmy" else date.group("second", "first")
    day = day or date["day"] or date["before"] or date["after"]
    month = month or date["month"] or date["name"] or date["leading"]
    if len(year := date["year"] or date["last"]) == 2:  # completed as POSIX does
        year = ("19" if year >= "69" else "20") + year
    hour, minute = int(date["hour"] or 0), int(date["minute"] or 0)
    if date["half"] and hour <= 12:
        hour = hour % 12 + 12 * (date["half"] in "pP")
    zone = date["zone"] or "+00"
    offset = timedelta(hours=int(zone), minutes=int(zone[0] + (date["zone_minutes"] or "0")))
    start = datetime(int(year), _month(month), int(day), hour, minute, tzinfo=timezone(offset))
    return start + timedelta(seconds=min(float(date["seconds"] or 0), 59.999999))

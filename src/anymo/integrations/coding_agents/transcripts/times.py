"""Reads a time in any spelling that has only one meaning."""

import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

_LONGEST = 100
# The years 1980 to 2200. A count since 1970 falls among them in one unit at most.
_EARLIEST_SECOND = 315_532_800
_LATEST_SECOND = 7_258_118_400
_MICROSECONDS_IN_A_UNIT = (10**6, 10**3, 1, 10**-3)
_NUMBER = r"\d+(?:\.\d+)?(?:E\+?\d\d?)?"
_COMPACT = r"((?:19|20)\d{6})(\d{4}|\d{6})"
_CLOCK = (
    r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[AP])\.?M\b\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: \(.*\))?)?"
)
_MONTHS = """JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER
    DECEMBER""".split()
_FILLER = r"(?:MON|TUES?|WED(?:NES)?|THU(?:RS?)?|FRI|SAT(?:UR)?|SUN)(?:DAY)?|AT|ON|OF|T|UTC|GMT"
_WORD_OR_NUMBER = r"(\d+)(?:ST|ND|RD|TH|[年月日])?|([^\W\d]+)"


def microseconds(written: Any) -> int | None:
    """Return the time since 1970, or None if it is no time or could be either of two.

    Without a zone it is UTC, so that every machine reads a file alike.
    """
    text = str(written).strip().upper() if isinstance(written, str | int | float) else ""
    if len(text) > _LONGEST:
        return None
    compact = re.fullmatch(_COMPACT, text)
    if compact:
        text = f"{compact[1]}T{compact[2]}"
    elif re.fullmatch(_NUMBER, text) and len(text) != len("20231114"):
        return _from_a_count(float(text))
    try:
        moment = _moment(text)
    except ValueError:
        return None
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=UTC)
    is_plausible = 1900 < moment.year < 3000
    return round(moment.timestamp() * 10**6) if is_plausible else None


def _from_a_count(count: float) -> int | None:
    for unit in _MICROSECONDS_IN_A_UNIT:
        if _EARLIEST_SECOND <= count * unit / 10**6 < _LATEST_SECOND:
            return round(count * unit)
    return None


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        clock = re.search(_CLOCK, text)
    if not clock:
        return _day(text)
    day = _day(f"{text[: clock.start()]} {text[clock.end() :]}")
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "P" else 0)
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    return day.replace(
        hour=hour,
        minute=int(clock["minute"]),
        second=int(clock["second"] or 0),
        microsecond=int((clock["fraction"] or "").ljust(6, "0")[:6]),
        tzinfo=timezone(-offset if clock["sign"] == "-" else offset),
    )


def _day(text: str) -> datetime:
    """Read a date from its numbers and at most one month's name, or raise ValueError.

    Any other word is refused, since it may be a zone's name that has several meanings. Each
    unpacking below raises ValueError too, unless it finds just as many values as it needs.
    """
    found = re.findall(_WORD_OR_NUMBER, text)
    numbers = [number for number, _ in found if number]
    words = [word for _, word in found if word and not re.fullmatch(_FILLER, word)]
    (year,) = (number for number in numbers if len(number) == 4)
    others = [int(number) for number in numbers if len(number) <= 2]
    if len(others) != len(numbers) - 1:
        raise ValueError("not a date")
    if words:
        (word,) = words
        (day,) = others
        (month,) = _months_starting_with(word)
    elif numbers[0] == year:
        month, day = others
    else:
        month, day = sorted(others)
        if month != day and day <= 12:
            raise ValueError("either could be the month")
    return datetime(int(year), month, day)


def _months_starting_with(word: str) -> list[int]:
    if len(word) < len("JAN"):
        return []
    return [number for number, name in enumerate(_MONTHS, 1) if name.startswith(word)]

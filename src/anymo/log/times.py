"""Times as people type and read them."""

import re
from datetime import date, datetime

from anymo.errors import InputError


def parse_time(moment: str | date, *, start_of_day: bool = False) -> int:
    """Convert a time to microseconds since 1970. Without a zone it is local time.

    A date alone means the end of that day, or its start with `start_of_day`.
    """
    if not isinstance(moment, datetime):
        text = str(moment).strip().upper()
        text = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)\b", _iso_date, text)
        if re.fullmatch(r"[\d-]{8,10}", text) and not start_of_day:
            text += "T23:59:59.999999"
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise InputError(
                f"{moment!r} is not a time with the year first, such as 2026-03-01 or "
                "2026-03-01T14:30. Other orders of day and month are ambiguous."
            ) from None
    try:
        return round(moment.replace(microsecond=0).timestamp()) * 10**6 + moment.microsecond
    except (ValueError, OverflowError):
        raise InputError(f"{moment} is out of range.") from None


def local_time(moment: datetime) -> str:
    """Format a moment to the minute, in this machine's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _iso_date(match: re.Match[str]) -> str:
    return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}"

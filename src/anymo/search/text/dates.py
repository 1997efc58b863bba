"""The day, month or year that a question names."""

import re
from datetime import UTC, datetime, timedelta

import msgspec

_DAY_SECONDS = 86_400
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_SPELLINGS = (
    rf"\b{_YEAR}[-/](?P<month>[01]?\d)(?:[-/]{_DAY})?",
    rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH},? (?:of )?{_YEAR}",
    # Alone, "may" and "march" are usually verbs, and four digits are usually a number.
    rf"\b(?:in|during|of|since|early|late|last|mid) {_MONTH}",
    rf"\b(?:in|during|of|summer|winter|spring|fall|autumn) {_YEAR}",
)


class Period(msgspec.Struct, frozen=True):
    """A day, month or year, with the words that named it. Parts that were not named are None."""

    words: str
    year: int | None
    month: int | None
    day: int | None

    def span(self, around: int) -> tuple[float, float] | None:
        """Return the start and end in seconds since 1970, or None if there is no such date.

        If no year was named, it is the year of the moment `around`.
        """
        year = self.year or (datetime(1970, 1, 1) + timedelta(seconds=around)).year
        try:
            start = datetime(year, self.month or 1, self.day or 1, tzinfo=UTC).timestamp()
        except ValueError:
            return None
        if self.day:
            days = 1
        elif self.month:
            days = 31
        else:
            days = 365
        return start, start + _DAY_SECONDS * days

    def closeness(self, seconds: int) -> float:
        """Score how near a moment is to the period, from 0 to 1. A whole year scores less."""
        span = self.span(seconds)
        if not span:
            return 0
        start, end = span
        # It halves every two days before, but every seven after: people tell of what has been.
        halvings = max((start - seconds) / 2, (seconds - end) / 7, 0) / _DAY_SECONDS
        return float(0.5**halvings) * (1 if self.month else 0.4)


def period_in(text: str) -> Period | None:
    """Find a day, month or year in English text, preferring the most exact spelling."""
    lowered = text[:2000].lower()
    if not re.search(rf"\d|\b{_MONTH}", lowered):
        return None
    for spelling in _SPELLINGS:
        match = re.search(spelling, lowered)
        if match:
            parts = match.groupdict()
            return Period(
                words=match[0],
                year=_number(parts.get("year")),
                month=_number(parts.get("month")),
                day=_number(parts.get("day")),
            )
    return None


def _number(written: str | None) -> int | None:
    """Read digits, or the name of a month."""
    if not written:
        return None
    return int(written) if written.isdigit() else _MONTHS.index(written[:3]) + 1

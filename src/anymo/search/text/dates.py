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
    words: str
    year: int | None
    month: int | None
    day: int | None

    def span(self, around: int) -> tuple[float, float] | None:
        """In seconds since 1970. If no year was given, it is the year of `around`."""
        year = self.year or (datetime(1970, 1, 1) + timedelta(seconds=around)).year
        try:
            start = datetime(year, self.month or 1, self.day or 1, tzinfo=UTC).timestamp()
        except ValueError:
            return None
        return start, start + _DAY_SECONDS * (1 if self.day else 31 if self.month else 365)

    def closeness(self, seconds: int) -> float:
        """1 inside the period. It falls slowly afterwards, since people tell of what has been."""
        if not (span := self.span(seconds)):
            return 0
        halvings = max((span[0] - seconds) / 2, (seconds - span[1]) / 7, 0) / _DAY_SECONDS
        return float(0.5**halvings) * (1 if self.month else 0.4)


def period_in(text: str) -> Period | None:
    lowered = text[:2000].lower()
    if not re.search(rf"\d|\b{_MONTH}", lowered):
        return None
    for spelling in _SPELLINGS:
        if match := re.search(spelling, lowered):
            year, month, day = map(match.groupdict().get, ("year", "month", "day"))
            if month and not month.isdigit():
                month = str(_MONTHS.index(month[:3]) + 1)
            return Period(match[0], *(int(part) if part else None for part in (year, month, day)))
    return None

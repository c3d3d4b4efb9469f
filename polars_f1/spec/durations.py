"""Parsing of Polars duration strings."""

import re
from datetime import timedelta
from typing import NamedTuple

from polars_f1.errors import InputError

NANOSECONDS_PER_DAY = 86_400 * 10**9
NANOSECONDS_PER_UNIT = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3_600 * 10**9,
    "d": NANOSECONDS_PER_DAY,
    "w": 7 * NANOSECONDS_PER_DAY,
}
MONTHS_PER_UNIT = {"mo": 1, "q": 3, "y": 12}


class Duration(NamedTuple):
    text: str
    length: int
    is_in_months: bool

    @property
    def longest(self) -> int:
        """The maximum length in nanoseconds, ignoring daylight saving time."""
        return self.length * 31 * NANOSECONDS_PER_DAY if self.is_in_months else self.length


def parse_duration(value: str | timedelta, role: str) -> Duration:
    if isinstance(value, timedelta):
        is_whole_days = not value % timedelta(days=1)
        value = f"{value.days}d" if is_whole_days else f"{value // timedelta(microseconds=1)}us"
    for units in (NANOSECONDS_PER_UNIT, MONTHS_PER_UNIT):
        pattern = rf"(\d+)({'|'.join(sorted(units, key=len, reverse=True))})"
        if isinstance(value, str) and re.fullmatch(f"(?:{pattern})+", value):
            length = sum(int(number) * units[unit] for number, unit in re.findall(pattern, value))
            if length:
                return Duration(value, length, units is MONTHS_PER_UNIT)
    raise InputError(
        f"{role}: {value!r} is not a length of time. Write it as '15m', '1h', '7d', '1w' or '3mo'."
    )

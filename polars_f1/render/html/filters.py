"""The templates' filters, which format numbers, times and users' values as plain text."""

from collections.abc import Iterable
from datetime import date, datetime
from itertools import pairwise, takewhile
from operator import eq

from polars_f1.render.formatting import (
    UNDEFINED,
    abbreviate_count,
    assign_distinct_names,
    escape_text,
    format_count,
    make_unique_name,
)

MAX_TEXT_LENGTH, MAX_NAME_LENGTH = 400, 70
# The characters that a shortened name keeps of its start, of its distinctive part, and of its end.
HEAD_LENGTH, MIDDLE_LENGTH, TAIL_LENGTH = 20, 30, 15
EMPTY_TEXT_NAME = "(empty text)"


def format_text(value: object) -> str:
    text = escape_text(value) or EMPTY_TEXT_NAME
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"


def assign_short_names(values: Iterable[object]) -> dict[object, str]:
    """A distinct name for each value. A long one keeps the part where it differs from others."""
    names = assign_distinct_names(list(dict.fromkeys(values)))
    if "" in names:
        names[""] = make_unique_name(EMPTY_TEXT_NAME, set(names.values()))
    prefix_lengths = dict.fromkeys(names.values(), 0)
    for first, second in pairwise(sorted(prefix_lengths)):
        prefix_lengths[second] = _measure_common_prefix(first, second)
        prefix_lengths[first] = max(prefix_lengths[first], prefix_lengths[second])
    used_names: set[str] = set()
    for value, name in names.items():
        name = _shorten_name(name, prefix_lengths[name])
        if name in used_names:
            name = make_unique_name(f"{name} ({len(used_names) + 1})", used_names)
        used_names.add(name)
        names[value] = name
    return names


def _measure_common_prefix(first: str, second: str) -> int:
    are_equal = map(eq, first, second, strict=False)
    return len(list(takewhile(bool, are_equal)))


def _shorten_name(name: str, prefix_length: int) -> str:
    if len(name) <= MAX_NAME_LENGTH:
        return name
    last_start = len(name) - TAIL_LENGTH - MIDDLE_LENGTH
    start = min(max(prefix_length - MIDDLE_LENGTH // 3, HEAD_LENGTH), last_start)
    head = name[:HEAD_LENGTH] + ("…" if start > HEAD_LENGTH else "")
    tail = ("…" if start < last_start else "") + name[-TAIL_LENGTH:]
    return head + name[start : start + MIDDLE_LENGTH] + tail


def _count_decimals(value: float) -> int:
    """At least three decimals, and enough that a value near 0 or 1 does not round to it."""
    if value in (0, 1):
        return 3
    return next((digits for digits in range(3, 12) if round(value, digits) not in (0, 1)), 3)


def format_decimal(value: float | None) -> str:
    if value is None or value != value:
        return UNDEFINED
    return f"{value:.{_count_decimals(value)}f}"


def format_percent(value: float | None) -> str:
    if value is None or value != value:
        return UNDEFINED
    value = round(value, 12)
    return f"{value:.{0 if value in (0, 1) else _count_decimals(value) - 2}%}"


def format_number(value: float) -> str:
    return f"{round(value):,}" if 1000 <= value < 1e18 else format_count(value)


def format_short_number(value: float) -> str:
    """For a table cell, where a million or more would be too wide on a phone."""
    return abbreviate_count(value) if value >= 1e6 else format_number(value)


def format_bound(value: float) -> str:
    """A threshold or the edge of a range, with all of its digits."""
    return repr(value).removesuffix(".0")


def format_quantity(count: float, singular: str, plural: str | None = None) -> str:
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{format_number(count)} {noun}"


def format_time(time: date) -> str:
    if not isinstance(time, datetime):
        return time.isoformat()
    text = f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
    return f"{text} {time:%Z}" if time.tzinfo and " " in text else text


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]

"""Escaping of user values, and formatting of numbers for display."""

import math
import unicodedata
from collections.abc import Container, Mapping

# Control characters, line separators and lone surrogates; then bidirectional controls.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
UNDEFINED = "-"


def escape_text(value: object) -> str:
    text = "null" if value is None else str(value)
    return text if text.isprintable() else "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    is_unsafe = (
        unicodedata.category(character) in UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in UNSAFE_DIRECTIONS
    )
    return character.encode("unicode_escape").decode() if is_unsafe else character


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Wrap `name` in parentheses until it is not in `used_names`."""
    while name in used_names:
        name = f"({name})"
    return name


def assign_distinct_names(values: list[object]) -> dict[object, str]:
    """A unique display name for each value, even for None and "null"."""
    used_names: set[str] = set()
    names = {}
    for value in sorted(values, key=lambda value: value is None):
        names[value] = make_unique_name(escape_text(value) or "''", used_names)
        used_names.add(names[value])
    return names


def format_slice_name(keys: Mapping[str, object]) -> str:
    """A name such as `country='NO', year=2027`, without the keys that a total aggregates over."""
    active_keys = keys.get("sliced_by")
    parts = [
        f"{escape_text(key)}={repr(value) if isinstance(value, str) else escape_text(value)}"
        for key, value in keys.items()
        if key != "sliced_by" and (active_keys is None or f",{key}," in f",{active_keys},")
    ]
    return ", ".join(parts) or "all"


def format_rate(value: float | None, digits: int) -> str:
    return UNDEFINED if value is None or math.isnan(value) else f"{value:.{digits}f}"


def format_interval(low: float | None, high: float | None) -> str:
    return "none" if low is None else f"{format_rate(low, 3)} to {format_rate(high, 3)}"


def format_count(value: float | None, digits: int = 2) -> str:
    """Integers in full, and fractions with `digits` decimals, or more if they would round to 0."""
    if value is None:
        return UNDEFINED
    if value == int(value) and abs(value) < 1e18:
        return str(int(value))
    return f"{value:.{digits}f}" if 10**-digits <= abs(value) < 1e18 else f"{value:.2g}"


def abbreviate_count(value: float) -> str:
    """Format `value` in about five characters, for a heat map cell."""
    value = float(f"{value:.3g}") if value >= 10_000 or value % 1 else value
    for magnitude, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= max(magnitude, 10_000):
            return f"{value / magnitude:g}{suffix}"
    return f"{value:g}"

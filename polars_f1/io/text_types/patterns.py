"""Classifying the values of a text column by pattern, as the input of type inference."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.read_spec import ReadSpec
from polars_f1.spec.frame import select_column

# Maps each value kind and trait that occurs in a column to an example value.
type ValuePatterns = dict[str, str]

NATURAL = "(0|[1-9][0-9]*)"
DAY_AND_MONTH = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})"
YEAR_FIRST = r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})"
CLOCK = r"[T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
ZONE = r" ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
TIME = f"({CLOCK}({ZONE})?)?$"
OVER_12 = "(1[3-9]|2[0-9]|3[01])"
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"


def _build_decimal_pattern(mark: str, group: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+"
    return f"^[+-]?(({NATURAL}|{grouped})?[{mark}][0-9]+([eE][+-]?[0-9]+)?|{grouped})$"


# These words mean a missing value among numbers, Booleans and dates.
MISSING = r"(?i)^(na|n/a|nan|#n/a|<na>|null|(?-i:None)|\\n)$"
WHOLE = r"^\+?(-?(?:0|[1-9][0-9]*))(?:\.0*|,00?)?$"
GROUPED_BY_SPACES = r"^[+-]?[1-9][0-9]{0,2}([\u00a0\u202f][0-9]{3})+([.,][0-9]+)?$"
# A value's kind is the first of these that it matches.
VALUE_KINDS = {
    "whole": "^[+-]?(0|[1-9][0-9]{0,14})$",
    "long": "^[+-]?[1-9][0-9]{15,17}$",  # A float would lose its last digits.
    "point or thousands": r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$",
    "comma or thousands": "^[+-]?[1-9][0-9]{0,2},[0-9]{3}$",
    "point": f"{_build_decimal_pattern('.', ',')}|^[+-]?{NATURAL}[.]$",
    "comma": _build_decimal_pattern(",", "."),
    "exponent": "(?i)^[+-]?([0-9]+e[+-][0-9]+|inf|infinity)$",
    "exponent or code": "^[+-]?[1-9][eE][0-9]{1,2}$",
    "boolean": "(?i)^(true|false)$",
    "missing": MISSING,
    "none": "(?i)^none$",
    "placeholder": "^[-\u2013\u2014?]+$",  # A spreadsheet shows zero as a dash too.
    "year first": YEAR_FIRST + TIME,
    "day first": rf"^({OVER_12}[-/][0-9]{{1,2}}[-/]|[0-9]{{1,2}}\.[0-9]{{1,2}}\.)[0-9]{{4}}{TIME}",
    "month first": f"^[0-9]{{1,2}}[-/]{OVER_12}[-/][0-9]{{4}}{TIME}",
    "day or month first": DAY_AND_MONTH + TIME,
    "%d %B %Y": f"^[0-9]{{1,2}} {MONTH} [0-9]{{4}}$",
    "%d-%B-%Y": f"^[0-9]{{1,2}}-{MONTH}-[0-9]{{4}}$",
    "%B %d, %Y": f"^{MONTH} [0-9]{{1,2}}, [0-9]{{4}}$",
    "text": "",
}
# Properties that a value may have in addition to its kind.
TRAITS = {
    "fraction": "[.,][0-9]*[1-9]",
    # Programs write these for a missing value, but among text they may also be labels.
    "marker": r"^(NA|NaN|nan|<NA>|NULL|null|\\N)$",
    "padded": "[.,][0-9]*[1-9]0+$",
    "clock": f"{CLOCK}$",
    "zoned": f"{CLOCK}{ZONE}$",
    "day only": f"({YEAR_FIRST}|{DAY_AND_MONTH})$",
}
NUMBER_KINDS = set(list(VALUE_KINDS)[: list(VALUE_KINDS).index("boolean") + 1])
NUMERIC_DATE_KINDS = {"year first", "day first", "month first", "day or month first"}
FORMATTED = "formatted"
DATE_KINDS = {*NUMERIC_DATE_KINDS, FORMATTED, *(kind for kind in VALUE_KINDS if "%" in kind)}


def is_number_or_boolean(text: str) -> bool:
    return bool(re.fullmatch(r"(?i)[+-]?[0-9.,]+|true|false", text))


def normalize_whole_numbers(text: pl.Expr) -> pl.Expr:
    """Rewrite 1.0 and +1 as 1. Other values are unchanged."""
    return text.str.replace(WHOLE, "$1")


def clean_text(name: str) -> pl.Expr:
    """Strip surrounding whitespace and spaces between thousands. An empty string becomes null."""
    text = select_column(name).str.strip_chars()
    ungrouped = text.str.replace_all(r"[\u00a0\u202f]", "")
    return pl.when(text.str.contains(GROUPED_BY_SPACES)).then(ungrouped).when(text != "").then(text)


def find_value_patterns(
    frame: pl.LazyFrame, names: Sequence[str], spec: ReadSpec
) -> dict[str, ValuePatterns]:
    if not names:
        return {}
    text = pl.col("text")
    renamed = [select_column(name).alias(str(index)) for index, name in enumerate(names)]
    traits = [text.str.contains(pattern).alias(name) for name, pattern in TRAITS.items()]
    conditions = {name: text.str.contains(pattern) for name, pattern in VALUE_KINDS.items()}
    if date_format := spec.text.date_format:
        date_columns = [
            str(index) for index, name in enumerate(names) if spec.accepts_date_format(name)
        ]
        parsed = text.str.to_datetime(date_format, strict=False).dt.year() >= 1000  # %Y takes "27".
        conditions = {FORMATTED: pl.col("column_index").is_in(date_columns) & parsed, **conditions}
    kind: Any = pl
    for name, condition in conditions.items():
        kind = kind.when(condition).then(pl.lit(name))
    examples = (
        frame.select(renamed)
        .unpivot(variable_name="column_index", value_name="text")
        .with_columns(clean_text("text").alias("text"))
        .group_by("column_index", *traits, kind=kind)
        .agg(text.min())
        .drop_nulls("kind")
    )
    by_column: dict[str, ValuePatterns] = {name: {} for name in names}
    for row in examples.collect().rows(named=True):
        present = [row["kind"], *(trait for trait in TRAITS if row[trait])]
        by_column[names[int(row["column_index"])]].update(dict.fromkeys(present, row["text"]))
    return by_column


def merge_value_patterns(
    results: Iterable[Mapping[str, ValuePatterns]],
) -> dict[str, ValuePatterns]:
    by_column: dict[str, ValuePatterns] = {}
    for result in results:
        for name, patterns in result.items():
            by_column.setdefault(name, {}).update(patterns)
    return by_column


def get_value_kinds(patterns: ValuePatterns) -> set[str]:
    """The kinds of the values that are not missing."""
    return patterns.keys() - {"missing", *TRAITS}


def validate_patterns(name: str, patterns: ValuePatterns, spec: ReadSpec) -> None:
    if name in spec.numeric_columns and (
        invalid_kinds := get_value_kinds(patterns) - NUMBER_KINDS - {"none"}
    ):
        raise InputError(
            f"column {name!r} must hold numbers, but holds {patterns[min(invalid_kinds)]!r}.",
            build_option_hint("null_values", "If that means missing, name it with {}."),
        )
    if name in spec.times and (invalid_kinds := get_value_kinds(patterns) - DATE_KINDS):
        raise InputError(
            f"column {name!r} must hold dates, but holds {patterns[min(invalid_kinds)]!r}.",
            build_option_hint("date_format", "Specify their format with {}, such as '%d/%m/%y'."),
        )

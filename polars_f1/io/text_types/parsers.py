"""Building the expression that parses each text column, from its value patterns."""

from collections.abc import Mapping

import polars as pl

from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.text_types.patterns import (
    DATE_KINDS,
    DAY_AND_MONTH,
    FORMATTED,
    MISSING,
    NUMBER_KINDS,
    NUMERIC_DATE_KINDS,
    VALUE_KINDS,
    YEAR_FIRST,
    ValuePatterns,
    clean_text,
    get_value_kinds,
    normalize_whole_numbers,
    validate_patterns,
)
from polars_f1.io.text_types.usage import is_used_as_text


def build_parsers(
    columns: Mapping[str, ValuePatterns],
    spec: ReadSpec,
    has_semicolons: bool,
    is_stored: bool,
    has_typed_text_labels: bool = False,
) -> dict[str, pl.Expr]:
    """Build for each column the expression that parses it as the narrowest dtype of its values.

    `has_typed_text_labels` means that a typed file has string labels, so all labels are strings.
    """
    text_labels = _find_text_label_columns(columns, spec, has_typed_text_labels)
    has_numbers = any(columns[name].keys() & NUMBER_KINDS - {"boolean"} for name in text_labels)
    parsers = {}
    for name, patterns in columns.items():
        validate_patterns(name, patterns, spec)
        is_label_input = name in spec.transform_inputs and set(spec.labels) & set(
            spec.computed_columns
        )
        if (name in spec.label_columns or is_label_input) and not (
            is_stored or spec.text.null_values
        ):
            _validate_null_markers(name, patterns, name in text_labels or "text" in patterns)
        text = clean_text(name)
        try:
            if name in text_labels and not has_typed_text_labels:
                text = _normalize_text_labels(text, has_numbers)
            value = (
                text
                if name in text_labels
                else _build_parser(text, name, patterns, spec, has_semicolons)
            )
        except InputError:
            if name in spec.required_columns:
                raise
            value = text  # An ambiguous column that the spec does not name stays text.
        parsers[name] = value.alias(name)
    return parsers


def _find_text_label_columns(
    columns: Mapping[str, ValuePatterns], spec: ReadSpec, has_typed_text_labels: bool
) -> set[str]:
    """Labels are compared across columns, so one word among numbers makes them all text."""
    labels = {name: columns[name] for name in spec.label_columns if name in columns}
    texts = {name for name, patterns in labels.items() if "text" in patterns}
    numeric = {*NUMBER_KINDS, "missing", "none", "placeholder"}
    if has_typed_text_labels or any(labels[name].keys() & numeric for name in texts):
        texts |= {
            name
            for name, patterns in labels.items()
            if "fraction" not in patterns and get_value_kinds(patterns) <= numeric and patterns
        }
    return texts


def _validate_null_markers(name: str, patterns: ValuePatterns, is_text: bool) -> None:
    ambiguous = ["marker"] if is_text else ["none", "placeholder"]
    if word := next((patterns[kind] for kind in ambiguous if kind in patterns), None):
        raise InputError(
            f"column {name!r} holds {word!r}, which may be a label or a missing value.",
            build_option_hint(
                "null_values", f"Name what is missing with {{}}: {word!r}, or '' if it is a label."
            ),
        )


def _normalize_text_labels(text: pl.Expr, has_numbers: bool) -> pl.Expr:
    """As text, 1.0 must still agree with 1, and TRUE with true."""
    words = text.str.to_lowercase().replace({"true": "1", "false": "0"} if has_numbers else {})
    return (
        pl.when(text.str.contains(VALUE_KINDS["boolean"]))
        .then(words)
        .otherwise(normalize_whole_numbers(text))
    )


def _build_parser(
    text: pl.Expr, name: str, patterns: ValuePatterns, spec: ReadSpec, has_semicolons: bool
) -> pl.Expr:
    kinds, missing = get_value_kinds(patterns), MISSING
    if name in spec.numeric_columns:
        kinds, missing = kinds - {"none"}, f"{MISSING}|{VALUE_KINDS['none']}"
    non_missing: pl.Expr = pl.when(~text.str.contains(missing)).then(text)
    is_key = spec.is_key(name)
    if kinds <= NUMBER_KINDS - {"boolean"} and is_used_as_text(name, spec):
        return text
    if not kinds:  # As a key, NA may be a country code.
        dtype = pl.Datetime if name in spec.times else pl.Null
        return text if is_key and patterns else pl.lit(None, dtype)
    if kinds == {"boolean"}:
        return non_missing.str.to_lowercase() == "true"
    is_integer = kinds <= {"whole", "long", "boolean"}
    # As keys, 1.10 and 1.1 are two versions.
    is_lossless = not (kinds & {"long", "exponent or code"} or (is_key and "padded" in patterns))
    if is_integer or (kinds <= NUMBER_KINDS and (is_lossless or name in spec.numeric_columns)):
        if "boolean" in kinds:
            non_missing = non_missing.str.to_lowercase().replace(["true", "false"], ["1", "0"])
        if is_integer:
            return non_missing.cast(pl.Int64)
        return _parse_floats(non_missing, name, patterns, spec.text.decimal, has_semicolons)
    if kinds <= DATE_KINDS and name not in spec.labels:
        return _parse_datetimes(non_missing, name, patterns, spec.text.date_format)
    return text if "fraction" in patterns else normalize_whole_numbers(text)


def _parse_floats(
    text: pl.Expr,
    name: str,
    patterns: ValuePatterns,
    decimal_mark: str | None,
    has_semicolons: bool,
) -> pl.Expr:
    """Parse floats. An ambiguous value such as 1,234 takes the decimal mark of the others."""
    observed_marks = [sign for kind, sign in (("point", "."), ("comma", ",")) if kind in patterns]
    ambiguous_kinds = [kind for kind in patterns if kind.endswith("thousands")]
    if decimal_mark is None and len(observed_marks) == 1:
        decimal_mark = observed_marks[0]
    if decimal_mark is None and ambiguous_kinds:
        if observed_marks or has_semicolons or "comma or thousands" in patterns:
            raise InputError(
                f"column {name!r} holds {patterns[ambiguous_kinds[0]]!r}, whose mark may be for "
                "decimals or thousands.",
                build_option_hint("decimal", "Name the decimal mark with {}."),
            )
        decimal_mark = "."
    ambiguous = text.str.contains("^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
    has_decimal_comma = (
        pl.when(ambiguous)
        .then(decimal_mark == ",")
        .otherwise(text.str.contains(VALUE_KINDS["comma"]))
    )
    with_point = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    text = pl.when(has_decimal_comma).then(with_point).otherwise(text.str.replace_all(",", ""))
    return text.cast(pl.Float64)


def _parse_datetimes(
    text: pl.Expr, name: str, patterns: ValuePatterns, date_format: str | None
) -> pl.Expr:
    if date_format and FORMATTED in patterns:
        if other := min(patterns.keys() & VALUE_KINDS.keys() - {"missing"}, default=None):
            raise InputError(f"column {name!r} holds {patterns[other]!r}, not {date_format!r}.")
        has_time = any(f"%{letter}" in date_format for letter in "HIkTRXs+")
        return text.str.to_datetime(date_format) if has_time else text.str.to_date(date_format)
    orders = patterns.keys() & {"day first", "month first"}
    if len(orders) > 1 or (not orders and "day or month first" in patterns):
        example = patterns[min(patterns.keys() & NUMERIC_DATE_KINDS - {"year first"})]
        raise InputError(
            f"column {name!r} holds {example!r}, and it is unclear whether day or month comes "
            "first.",
            build_option_hint("date_format", "Specify the format with {}, such as '%d/%m/%Y'."),
        )
    if "zoned" in patterns and (naive_example := patterns.get("clock", patterns.get("day only"))):
        raise InputError(
            f"column {name!r} holds times with a zone, {patterns['zoned']!r}, and without, "
            f"{naive_example!r}. Write them all in one format."
        )
    for pattern_format in (kind for kind in patterns if "%" in kind):
        text = pl.coalesce(text.str.to_date(pattern_format, strict=False).cast(pl.String), text)
    if orders:
        text = text.str.replace(DAY_AND_MONTH, "$3-$2-$1" if "day first" in orders else "$3-$1-$2")
    text = text.str.replace(YEAR_FIRST, "$1-$2-$3")
    if "zoned" in patterns:
        text = text.str.replace(" ?(Z|UTC)$", "+00:00").str.replace(" ([+-])", "$1")
        return text.str.to_datetime(time_unit="us", time_zone="UTC")
    return text.str.to_datetime(time_unit="us") if "clock" in patterns else text.str.to_date("%F")

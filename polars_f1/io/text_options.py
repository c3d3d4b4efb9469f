"""Rejecting a text option that applies to none of the files that are read."""

from collections.abc import Collection

from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.read_spec import ReadSpec


def validate_text_options(
    spec: ReadSpec, formats: set[str], partition_keys: Collection[str] = ()
) -> None:
    """Raise if an option of `spec.text` would be ignored. `null_values` applies to every format."""
    if "csv" in formats:
        return
    options = spec.text
    has_json = "jsonl" in formats
    parses_text = bool(
        spec.parsed_columns
        or (spec.join and (spec.join.on or spec.join.keep_last))
        or set(partition_keys) & set(spec.required_columns)
        or (partition_keys and spec.pretyped_columns is None)
    )
    parsed = "CSV files, partition keys, join keys and the time column"
    # Each option, whether it would be ignored, and what it applies to.
    rules = [
        ("separator", options.separator is not None, "CSV files"),
        ("has_header", not options.has_header, "CSV files"),
        ("quoting", options.quoting is not None, "CSV files"),
        ("encoding", not options.is_utf8 and not has_json, "CSV and JSON files"),
        ("case", options.case == "fold" and not (has_json or parses_text), f"JSON and {parsed}"),
        ("decimal", options.decimal is not None and not parses_text, parsed),
        ("date_format", options.date_format is not None and not parses_text, parsed),
    ]
    ignored = [(name, scope) for name, is_ignored, scope in rules if is_ignored]
    if ignored:
        name, scope = ignored[0]
        raise InputError(
            f"{name} applies only to {scope}, but the input is {' and '.join(sorted(formats))}.",
            build_option_hint(name, "Remove {}."),
        )

"""Combining the counts of all splits into one table, and parsing the text that remains in it."""

import polars as pl

from polars_f1.errors import InputError, to_input_error
from polars_f1.io.merging import cast_to_common_dtypes, sum_counts
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.tasks import SplitCounts
from polars_f1.io.text_types.labels import normalize_case, validate_text_labels
from polars_f1.io.text_types.parsers import build_parsers
from polars_f1.io.text_types.patterns import clean_text, find_value_patterns, merge_value_patterns
from polars_f1.spec.dtypes import is_text


def combine_counts(results: list[SplitCounts], spec: ReadSpec) -> pl.DataFrame:
    """Combine `results`, which has one entry per file schema, and parse their text columns."""
    _validate_compatible(results)
    table = pl.concat(cast_to_common_dtypes(_parse_untyped_columns(results, spec)))
    table = _normalize_text_columns(table, results, spec)
    has_text = any(result.untyped_columns or result.text_columns for result in results)
    return sum_counts([table]) if len(results) > 1 or has_text else table


def _validate_compatible(results: list[SplitCounts]) -> None:
    if absent := set.intersection(*(set(result.absent_columns) for result in results)):
        raise InputError(f"{results[0].path}: there is no column {min(absent)!r}.")
    paths = {result.is_stored: result.path for result in results}
    if len(paths) > 1:
        raise InputError(
            f"{paths[False]} holds rows and {paths[True]} stored counts, perhaps of those same "
            "rows. Count the rows first and stack the counts, or leave one out."
        )


def _get_inferred_columns(result: SplitCounts) -> set[str]:
    """The text columns whose dtype is inferred from their values."""
    return set(result.text_columns) - set(result.case_only_columns)


def _parse_untyped_columns(
    results: list[SplitCounts], spec: ReadSpec
) -> list[tuple[str, pl.DataFrame]]:
    string_columns = {
        column.name
        for result in results
        for column in result.table
        if column.name not in (*result.untyped_columns, *_get_inferred_columns(result))
        and is_text(column.dtype)
        and column.count()
    }
    patterns = merge_value_patterns(
        find_value_patterns(result.table.lazy(), result.untyped_columns, spec) for result in results
    )
    parsers = build_parsers(
        patterns,
        spec,
        has_semicolons=any(result.has_semicolons for result in results),
        is_stored=results[0].is_stored,
        has_typed_text_labels=bool(string_columns & set(spec.label_columns)),
    )
    parsers |= {name: clean_text(name).alias(name) for name in string_columns}
    try:
        return [
            (result.path, result.table.with_columns(map(parsers.get, result.untyped_columns)))
            for result in results
        ]
    except pl.exceptions.PolarsError as error:
        raise to_input_error(error) from error


def _normalize_text_columns(
    table: pl.DataFrame, results: list[SplitCounts], spec: ReadSpec
) -> pl.DataFrame:
    """Normalize each key separately, and the label columns together."""
    text_columns = {name for result in results for name in result.text_columns}
    text_columns -= set(spec.numeric_columns)
    inferred_columns = set.union(*map(_get_inferred_columns, results))
    key_count = results[0].key_count
    key_groups = [[key] for key in table.columns[:key_count]]
    label_group = table.columns[key_count:]
    for group in [*key_groups, label_group]:
        names = [name for name in group if name in text_columns]
        are_labels = group is label_group and not results[0].is_stored
        inferred_names = [name for name in names if name in inferred_columns]
        table = validate_text_labels(table, inferred_names, are_labels)
        table = normalize_case(table, names, spec.text.case)
    return table

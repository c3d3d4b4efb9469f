"""Validating the labels and keys of a counts table that was read from text, and folding case."""

from collections.abc import Sequence

import polars as pl

from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.read_spec import Case
from polars_f1.spec.frame import STORED_COUNT

SPREADSHEET_ERRORS = "^#(N/A|DIV/0!|VALUE!|REF!|NAME\\?|NUM!|NULL!|SPILL!|CALC!)$"
# Lists, sets and tuples as Python, NumPy, JSON or SQL print them. "[UNK]" and "(0, 5]" are not.
LIST_AS_TEXT = (
    r"""(?s)^(\[(\s*|[^\[\]]*[,'"].*|[0-9\s.]+)\]|\{(['"0-9].*|.*,.*)?\}|\(['"].*,.*\)|set\(\))$"""
)


def validate_text_labels(
    counts: pl.DataFrame, names: Sequence[str], are_labels: bool
) -> pl.DataFrame:
    """Reject spreadsheet errors and serialized lists, and cast whole floats to integers."""
    columns = [_downcast_whole_floats(counts[name]) for name in names]
    texts = [column for column in columns if column.dtype == pl.String]
    for column in texts:
        if error := _find_first_match(column, SPREADSHEET_ERRORS):
            raise InputError(
                f"column {column.name!r} holds the spreadsheet error {error!r}.",
                build_option_hint("null_values", "Fix the cell, or count it as missing with {}."),
            )
        if are_labels and (example := _find_first_match(column, LIST_AS_TEXT)):
            raise InputError(
                f"column {column.name!r} holds lists saved as text, such as {example[:60]!r}, and "
                "each would count as one class. Save them as Parquet or JSON Lines, which keep "
                "lists, and keep text as text."
            )
    return counts.with_columns(columns)


def _find_first_match(column: pl.Series, pattern: str) -> str | None:
    matches = column.filter(column.str.contains(pattern))
    return str(matches.min()) if len(matches) else None


def _downcast_whole_floats(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float64 and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column


def normalize_case(counts: pl.DataFrame, names: Sequence[str], case: Case) -> pl.DataFrame:
    """Apply `case` to the columns `names`, whose values are compared with one another.

    "fold" maps the variants of a value to the most frequent one. With None, they are an error.
    """
    names = [name for name in names if counts.schema[name] in (pl.String, pl.List(pl.String))]
    if not names or case == "keep":
        return counts
    text = pl.col("text")
    variants = (
        pl.concat(_list_values(counts, name) for name in names)
        .group_by(text)
        .agg(pl.col("row_count").sum(), pl.col("column").min())
        .sort("row_count", text, descending=[True, False])
        .with_columns(canonical=text.first().over(text.str.normalize("NFKC").str.to_lowercase()))
        .filter(text != pl.col("canonical"))
    )
    if variants.is_empty():
        return counts
    if case is None:
        variant, _, name, canonical = variants.row(0)
        quote = repr if variant.lower() == canonical.lower() else ascii
        raise InputError(
            f"{quote(canonical)} and {quote(variant)} (in column {name!r}) differ only in letter "
            "case or in their Unicode form.",
            build_option_hint(
                "case", "Pass {} fold to count them as one, or keep to keep them apart."
            ),
        )
    mapping = dict(variants.select("text", "canonical").rows())
    return counts.with_columns(
        counts[name].replace(mapping)
        if counts.schema[name] == pl.String
        else counts[name].list.eval(pl.element().replace(mapping))
        for name in names
    )


def _list_values(counts: pl.DataFrame, name: str) -> pl.DataFrame:
    values = pl.DataFrame({"text": counts[name], "row_count": counts[STORED_COUNT]})
    if counts.schema[name] != pl.String:
        values = values.explode("text", empty_as_null=False)
    return values.with_columns(column=pl.lit(name))

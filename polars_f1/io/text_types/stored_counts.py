"""Parsing a counts table that was written as CSV."""

from collections.abc import Sequence

import polars as pl

from polars_f1.spec.frame import STORED_COLUMNS, STORED_COUNT, select_column


def parse_stored_counts(
    frame: pl.LazyFrame, names: Sequence[str], has_semicolons: bool
) -> pl.LazyFrame:
    """Parse the columns `names` if they are a counts table, which has no thousands separators."""
    if STORED_COUNT not in names:
        return frame
    return frame.with_columns(_parse_column(name, has_semicolons) for name in names)


def _parse_column(name: str, has_semicolons: bool) -> pl.Expr:
    text = select_column(name)
    if name not in STORED_COLUMNS:
        # The writer prefixes an apostrophe to prevent formula injection in spreadsheets.
        return text.str.replace(r"^'(\s*[=+\-@])", "$1")
    if name == STORED_COUNT:
        return text.str.strip_chars().str.replace(r"[.,]00?$", "").cast(pl.Int64)
    if has_semicolons:
        text = text.str.replace(",", ".")
    return text.str.strip_chars().cast(pl.Float64)

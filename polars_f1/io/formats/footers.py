"""Rejecting a CSV footer that holds the total of the count or weight column."""

import math
import re
from collections.abc import Sequence

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.formats.dialect import CsvDialect
from polars_f1.io.read_spec import ReadSpec
from polars_f1.spec.frame import STORED_COUNT, select_column

TOTAL_CAPTION = re.compile(r"\b(totals?|sum)\b", re.IGNORECASE)
# A spreadsheet exports rounded weights, whose sum differs from the rounded total.
WEIGHT_TOLERANCE = 1e-3


def validate_no_total_row(
    frame: pl.LazyFrame, last_lines: Sequence[str], dialect: CsvDialect, spec: ReadSpec
) -> None:
    """Raise if the last row has a caption, an empty label or key, and the sum of the other rows.

    `last_lines` is searched first, so that a file without a caption is not scanned.
    """
    if not any(map(TOTAL_CAPTION.search, last_lines)):
        return
    weights = [name for name in (*spec.weight_columns, STORED_COUNT) if isinstance(name, str)]
    weights = [name for name in weights if name in dialect.header]
    if not weights:
        return
    last_rows = frame.tail(1).collect()
    if last_rows.is_empty():
        return
    row = last_rows.row(0, named=True)
    cells = {name: (row[name] or "").strip() for name in dialect.header}
    has_empty_cell = any(cells.get(name) == "" for name in spec.required_columns)
    if not has_empty_cell or not any(map(TOTAL_CAPTION.search, cells.values())):
        return
    for name in weights:
        if _is_last_value_total(frame, name, WEIGHT_TOLERANCE if name == spec.weight else 0):
            raise InputError(
                f"the last row, {dialect.separator.join(cells.values())!r}, is a footer: its "
                f"{name!r} is the sum of the rows before it. Remove it, or move "
                "it up if it is data."
            )


def _is_last_value_total(frame: pl.LazyFrame, name: str, tolerance: float) -> bool:
    """Either decimal mark may match, since the column is not parsed yet."""
    for thousands_separator in ",.":
        digits = select_column(name).str.replace_all(rf"[\s{thousands_separator}]", "")
        value = digits.str.replace(",", ".").cast(pl.Float64, strict=False)
        total, last = frame.select(total=value.sum(), last=value.last()).collect().row(0)
        if last and math.isclose(total - last, last, rel_tol=tolerance):
            return True
    return False

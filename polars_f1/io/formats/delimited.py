"""Scanning CSV and TSV with every cell as text."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.io.formats.dialect import CsvDialect
from polars_f1.io.formats.quoting import NormalizedCsv
from polars_f1.io.formats.text_source import LINE_NUMBER
from polars_f1.io.read_spec import TextOptions
from polars_f1.io.text_types.patterns import is_number_or_boolean

ROW_NUMBER = f"polars_f1 {LINE_NUMBER}"
CELL_COUNT_HINT = "Quote any cell that holds the separator, or name another separator."


def scan_delimited(
    file: NormalizedCsv,
    dialect: CsvDialect,
    options: TextOptions,
    requested: Sequence[str],
    keeps_header_rows: bool,
) -> pl.LazyFrame:
    """Scan the rows with their `ROW_NUMBER`, without blank rows and repeated headers."""
    width = len(dialect.header)
    field_names = [str(index) for index in range(max(width, dialect.width) + 1)]
    rows = pl.scan_csv(
        file.source,
        separator=dialect.separator,
        quote_char=None if options.quoting == "none" else '"',
        skip_lines=file.skip_lines,
        has_header=False,
        schema=dict.fromkeys(field_names, pl.String),
        null_values="NA" if file.na_is_missing else None,
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
        row_index_name=ROW_NUMBER,
    )
    cells, extra_cells = (
        list(map(pl.col, field_names[:width])),
        list(map(pl.col, field_names[width:])),
    )
    violations = [
        (_has_text(extra_cells), f"has too many cells for the header's {width}. {CELL_COUNT_HINT}")
    ]
    if dialect.separator == " ":
        is_short = cells[0].is_not_null() & cells[-1].is_null()
        violations.append((is_short, "has too few cells, and spaces do not show which is missing."))
    columns = {}
    for name in dict.fromkeys(dialect.header):
        duplicates = {
            f"{name} (column {n + 1})": cells[n] for n in range(width) if dialect.header[n] == name
        }
        columns[name], *others = duplicates.values()
        if others:
            columns |= duplicates
            if name in requested:
                differs = pl.any_horizontal(other.ne_missing(columns[name]) for other in others)
                violations.append(
                    (differs, f"has two values for {name!r}. Ask for one of {[*duplicates]}.")
                )
    for is_invalid, message in violations:
        number = (pl.col(ROW_NUMBER) + dialect.skip_lines + 1).cast(pl.String)
        text = pl.when(is_invalid).then(
            pl.concat_str(pl.lit("line "), number, pl.lit(f" {message}"))
        )
        rows = rows.filter(build_assertion(text))
    if not file.na_is_missing:  # R writes no blank rows, so an all-null row is data.
        rows = rows.filter(_has_text(cells))
    is_numeric_header = all(map(is_number_or_boolean, dialect.header))
    if options.has_header and not (keeps_header_rows or is_numeric_header):
        rows = rows.filter(~_is_repeated_header(cells, dialect.header))
    return rows.select(ROW_NUMBER, *(cell.alias(name) for name, cell in columns.items()))


def _has_text(cells: Sequence[pl.Expr]) -> pl.Expr:
    # The regex is slow, so it is evaluated only where the comparison is inconclusive.
    begins_with_text = pl.any_horizontal(cell >= "!" for cell in cells)
    has_text = pl.any_horizontal(cell.str.contains(r"\S") for cell in cells)
    return pl.when(begins_with_text).then(True).otherwise(has_text).fill_null(False)


def _is_repeated_header(cells: Sequence[pl.Expr], header: Sequence[str]) -> pl.Expr:
    """Whether a row repeats the header, as in concatenated files."""
    cell_matches = [
        cell.fill_null("").str.contains(rf"(?i)^[\s\x{{feff}}]*{pl.escape_regex(name)}\s*$")
        for cell, name in zip(cells, header, strict=True)
    ]
    index = max(index for index, name in enumerate(header) if name)
    case_variants = {
        header[index],
        header[index].upper(),
        header[index].lower(),
        header[index].title(),
    }
    is_candidate = pl.any_horizontal(cells[index] == variant for variant in sorted(case_variants))
    return pl.when(is_candidate).then(pl.all_horizontal(cell_matches)).otherwise(False)

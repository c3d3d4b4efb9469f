"""Formatting of a table as plain text, Markdown, CSV or JSON. Labels stay text in each."""

import re
import sys
from collections.abc import Callable
from tempfile import NamedTemporaryFile
from typing import Any

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.count_files import count_files
from polars_f1.methods.report_layout import MISSING_KINDS
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.render.formatting import UNDEFINED, escape_text, format_count
from polars_f1.render.text import get_terminal_width
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import STORED_COLUMNS, STORED_COUNT

COUNT_COLUMNS = (*OUTCOMES, *STORED_COLUMNS, "support", "count", "excess_errors")
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//)")
# A spreadsheet evaluates a cell with this prefix, unless it is a plain number.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
PLAIN_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
MAX_TERMINAL_TABLE_ROWS = 500


def format_cells(table: pl.DataFrame, key_count: int, digits: int) -> pl.DataFrame:
    """The header and the rows, as text. The first `key_count` columns are never rounded."""

    def format_column(index: int, column: pl.Series) -> pl.Series:
        is_exact = index < key_count or column.name in ("label", "threshold")
        if column.dtype.is_integer() or (column.dtype.is_float() and is_exact):
            text = column.cast(pl.String)  # This is the shortest text that reads back the same.
        elif not column.dtype.is_float():
            text = _format_distinct_values(column, escape_text)
        elif column.name in ("p_value", "p_adjusted"):
            text = _format_distinct_values(column, "{:.2g}".format)
        elif column.name in COUNT_COLUMNS:
            is_fractional = ((column % 1 != 0) & (column.abs() >= 0.01)).fill_null(False)
            others = _format_distinct_values(column.set(is_fractional, None), format_count)
            text = _format_decimals(column, 2).zip_with(is_fractional, others)
        else:
            text = _format_decimals(column.fill_nan(None), digits)
        null = "null" if index < key_count else "" if column.name == "label" else UNDEFINED
        return pl.Series(str(index), [escape_text(column.name)]).append(text.fill_null(null))

    return pl.DataFrame(list(map(format_column, range(table.width), table, strict=True)))


def _format_distinct_values(column: pl.Series, format_value: Callable[[Any], str]) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(
            [None if v is None else format_value(v) for v in column.to_list()], dtype=pl.String
        )
    values = column.drop_nulls().unique()
    formatted = pl.Series(list(map(format_value, values)), dtype=pl.String)
    return (
        column.replace_strict(values, formatted, default=None)
        if len(values)
        else column.cast(pl.String)
    )


def _format_decimals(column: pl.Series, digits: int) -> pl.Series:
    """Polars rounds to a fixed number of decimals only as it writes CSV."""
    lines = column.to_frame("value").write_csv(float_precision=digits)
    return pl.read_csv(lines.encode(), infer_schema=False).to_series()


def format_plain_table(lines: pl.DataFrame) -> str:
    def pad_column(column: pl.Series) -> pl.Series:
        if (column.str.len_bytes() == column.str.len_chars()).all():
            return column.str.pad_start(column.str.len_bytes().max())  # type: ignore[arg-type]
        max_width = max(map(get_terminal_width, column.unique()))
        return _format_distinct_values(
            column, lambda text: " " * (max_width - get_terminal_width(text)) + text
        )

    return (
        pl.DataFrame(list(map(pad_column, lines)))
        .select(pl.concat_str(pl.all(), separator="  ").str.strip_chars_end())
        .write_csv(include_header=False, quote_style="never")
    )


def print_terminal_table(lines: pl.DataFrame) -> None:
    """To fit the terminal, wrap headings and omit all-zero missing counts. Never truncate."""
    from rich import box, cells, console, table, text

    rich_table = table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    terminal = console.Console(file=sys.stdout)
    columns = [column.to_list() for column in lines]
    fits = sum(max(map(cells.cell_len, column)) + 2 for column in columns) <= terminal.width
    if not fits:
        columns = [c for c in columns if c[0] not in MISSING_KINDS or set(c[1:]) != {"0"}]
    header, *rows = zip(*columns, strict=True)
    for heading in header:
        wrapped = heading if fits else heading.replace("_", "\n")
        rich_table.add_column(text.Text(wrapped), justify="right", no_wrap=True)
    for line in rows:
        rich_table.add_row(*map(text.Text, line))
    terminal.width = sys.maxsize
    terminal.print(rich_table)


def format_markdown(lines: pl.DataFrame) -> str:
    header, *rows = (
        [MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell) for cell in line] for line in lines.rows()
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["--:"] * len(header), *rows])


def format_csv(table: pl.DataFrame) -> str:
    def escape_formulas(text: pl.Series) -> pl.Series:
        is_formula = text.str.contains(FORMULA) & ~text.str.contains(PLAIN_NUMBER)
        return ("'" + text).zip_with(is_formula.fill_null(False), text)

    for column in table:
        if column.dtype.is_nested():
            raise InputError(
                f"CSV cannot hold {column.name!r}, a {column.dtype}. Write Parquet or JSON."
            )
    safe = [escape_formulas(c.cast(pl.String)) if is_text(c.dtype) else c for c in table]
    names = escape_formulas(pl.Series(table.columns))
    return pl.DataFrame(dict(zip(names, safe, strict=True))).write_csv()


def validate_csv_round_trip(counts: pl.DataFrame) -> None:
    """Stored counts must read back as they are, and CSV cannot tell the text "1.0" from 1."""
    names = [name for name, dtype in counts.schema.items() if is_text(dtype)]
    text = format_csv(counts)
    if not names:
        return
    try:
        with NamedTemporaryFile(suffix=".csv") as copy:
            copy.write(text.encode())
            copy.flush()
            reread = count_files(copy.name, *names, case="keep")
    except InputError:
        reread = counts.clear()
    except OSError as error:
        raise InputError(f"a temporary file cannot be written: {error.strerror}.") from error
    for name in names:
        written, read = (
            set(table.group_by(value=table[name].cast(pl.String)).agg(pl.sum(STORED_COUNT)).rows())
            for table in (counts, reread)
        )
        if lost := [value for value, _ in written - read if value is not None]:
            raise InputError(
                f"CSV would not give back {min(lost)!r} in column {name!r} as it is. "
                "Write these counts as Parquet or JSON."
            )


def format_json(table: pl.DataFrame) -> str:
    return table.write_json() + "\n"

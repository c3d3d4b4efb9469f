"""Validating and normalizing the quotes of a CSV file.

Polars does not validate quotes: a misplaced one silently shifts cells or merges rows. The lines of
a file that contains quotes are therefore matched against the CSV grammar first.
"""

import mmap
import re
from contextlib import ExitStack
from typing import NamedTuple

import polars as pl

from polars_f1.errors import ErrorHint, InputError, build_option_hint
from polars_f1.io.discovery import COMPRESSION_SUFFIXES
from polars_f1.io.formats.dialect import CsvDialect
from polars_f1.io.formats.text_source import LINE, LINE_NUMBER, TextSource, scan_lines, write_lines
from polars_f1.io.read_spec import TextOptions

line = pl.col(LINE)
INSIDE_QUOTES = '(?:[^"]|"")*'
# Under the grammar, a line begins inside a quoted cell if an odd number of quotes precede it.
continues_a_cell = line.str.count_matches('"', literal=True).cum_sum().shift(fill_value=0) % 2 == 1
TAIL_BYTES = 2**16
TAIL_LINES = 20
ZSTD_HEADER = b"\x28\xb5\x2f\xfd"


class NormalizedCsv(NamedTuple):
    """A source that Polars parses correctly, and the number of lines before its data."""

    source: TextSource
    skip_lines: int
    # The last non-blank lines of the original file.
    last_lines: list[str]
    # Whether an unquoted NA is known to be a null.
    na_is_missing: bool = False


def normalize_csv(
    source: TextSource, dialect: CsvDialect, options: TextOptions, copies: ExitStack
) -> NormalizedCsv:
    lines = scan_lines(source).slice(dialect.skip_lines)
    has_quotes, last_lines = _find_quotes_and_last_lines(source, lines)
    if last_lines:
        _validate_last_line(last_lines[-1], dialect)
    is_space_separated = dialect.separator == " "
    if options.quoting == "none" or not has_quotes:
        if not is_space_separated:
            return NormalizedCsv(source, dialect.skip_lines, last_lines, dialect.quotes_all_text)
        single_spaced = line.str.strip_chars().str.replace_all(r"[ \t]+", " ")
        return NormalizedCsv(write_lines(lines.select(single_spaced), copies), 0, last_lines)
    if options.quoting == "spark":
        lines = lines.with_columns(line.str.replace_many(["\\\\", '\\"'], ["\\", '""']))
    # Prefixed with a quote, the continuation of a multiline cell parses as the start of a row.
    reopened = pl.when(continues_a_cell).then('"' + line).otherwise(line)
    lines = lines.with_columns(reopened.alias(LINE), was_inside=continues_a_cell)
    summary = _summarize_quotes(lines, dialect.separator)
    if summary["first_bad"] is not None:
        raise InputError(
            f"line {summary['first_bad']} has a stray or unclosed quote.",
            _build_quoting_hint(options),
        )
    if dialect.separator == "\t" and options.quoting is None and summary["joins_lines"]:
        _validate_multiline_cells(lines, len(dialect.header))
    na_is_missing = dialect.quotes_all_text and not summary["quotes_na"]
    if not (is_space_separated or summary["is_padded"] or options.quoting == "spark"):
        return NormalizedCsv(source, dialect.skip_lines, last_lines, na_is_missing)
    quoted = f'"{INSIDE_QUOTES}(?:"|$)'
    normalized = line.str.replace_all(f"(^|{re.escape(dialect.separator)}) *({quoted}) *", "$1$2")
    if is_space_separated:
        cells = line.str.extract_all(rf"{quoted}|[^ \t]+")
        normalized = cells.list.join(" ")
    normalized = pl.when("was_inside").then(normalized.str.slice(1)).otherwise(normalized)
    return NormalizedCsv(
        write_lines(lines.select(normalized.alias(LINE)), copies), 0, last_lines, na_is_missing
    )


def _summarize_quotes(lines: pl.LazyFrame, separator: str) -> dict[str, object]:
    delimiter = r"[ \t]+" if separator == " " else re.escape(separator)
    plain = rf'[^"{re.escape(separator)}]'
    # An unquoted cell may hold quotes if they pair up, since those cannot hide a line break.
    unquoted = f'(?: *[^" {re.escape(separator)}]{plain}*(?:"{plain}*"{plain}*)*| *)'

    def build_row_pattern(padding: str) -> str:
        cell = f'(?:{padding}"{INSIDE_QUOTES}"{padding}|{unquoted})'
        return f'^(?:{cell}{delimiter})*(?:{cell}|{padding}"{INSIDE_QUOTES})$'

    is_left_open = line.str.count_matches('"', literal=True) % 2 == 1
    last_opening = pl.col(LINE_NUMBER).filter(is_left_open & ~pl.col("was_inside")).max()
    summary = lines.filter(line.str.contains('"', literal=True)).select(
        first_bad=pl.coalesce(
            pl.col(LINE_NUMBER).filter(~line.str.contains(build_row_pattern(" *"))).min(),
            pl.when(is_left_open.last()).then(last_opening),
        ),
        is_padded=(~line.str.contains(build_row_pattern(""))).any(),
        joins_lines=is_left_open.any(),
        quotes_na=line.str.contains('"NA"', literal=True).any(),
    )
    return summary.collect().row(0, named=True)


def _validate_multiline_cells(lines: pl.LazyFrame, width: int) -> None:
    """TSV is often unquoted, and then two literal quotes can parse as one multiline cell."""
    is_row = (line.str.count_matches("\t", literal=True) == width - 1) | (line == "")
    if width > 1 and lines.select(is_row.all()).collect().item():
        raise InputError(
            "a quoted cell spans several lines, but each of them is also a whole row.",
            build_option_hint(
                "quoting", "Pass {} none if quotes are plain text, or else standard."
            ),
        )


def _build_quoting_hint(options: TextOptions) -> ErrorHint:
    sentence = (
        "Pass {} spark if quotes are escaped with a backslash, or none if they are plain text."
    )
    return build_option_hint(
        "quoting", sentence if options.quoting in (None, "standard") else "Check {}."
    )


def _find_quotes_and_last_lines(source: TextSource, lines: pl.LazyFrame) -> tuple[bool, list[str]]:
    """Return whether there is any quote, and the last non-blank lines with their line breaks."""
    with ExitStack() as stack:
        file = stack.enter_context(open(source, "rb")) if isinstance(source, str) else source
        data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if not (str(source).lower().endswith(COMPRESSION_SUFFIXES) or data[:4] == ZSTD_HEADER):
            tail = data[-TAIL_BYTES:].splitlines(keepends=True)
            if len(data) > TAIL_BYTES:
                tail = tail[1:]  # The first line may be partial.
            last_lines = [each.decode(errors="replace") for each in tail if each.strip()]
            return data.find(b'"') >= 0, last_lines[-TAIL_LINES:]
    summary = lines.select(
        has_quotes=line.str.contains('"').any(),
        last_lines=(line.filter(line != "").tail(TAIL_LINES) + "\n").implode(),
    ).collect()
    return bool(summary["has_quotes"].item()), summary["last_lines"].item().to_list()


def _validate_last_line(last_line: str, dialect: CsvDialect) -> None:
    if '"' in last_line or dialect.separator == " " or not last_line.strip():
        return
    cells, width = last_line.count(dialect.separator) + 1, len(dialect.header)
    if cells < width and (cells == 1 or not last_line.endswith("\n")):
        raise InputError(
            f"the last line, {last_line.strip()[:60]!r}, has {cells} of the header's {width} "
            "cells: the file is cut short, or ends in a footer."
        )

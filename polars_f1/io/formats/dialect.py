"""Detecting the separator and the header of a CSV or TSV file, from its first lines."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.formats.text_source import LINE, LINE_NUMBER, EmptyFile, TextSource, scan_lines
from polars_f1.io.read_spec import ReadSpec, TextOptions
from polars_f1.spec.frame import STORED_COLUMNS

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50
# The cells of each row that is not blank, by the number of its last line.
type Sample = dict[int, list[str]]


class CsvDialect(NamedTuple):
    separator: str
    # The number of lines before the data, including the header.
    skip_lines: int
    header: tuple[str, ...]
    # The number of cells in the widest sampled row, which may have trailing separators.
    width: int
    # R quotes all text, including the header, so an unquoted NA is a null.
    quotes_all_text: bool = False


def detect_dialect(source: TextSource, spec: ReadSpec) -> CsvDialect:
    """The header is the first row that contains the most columns of `spec`."""
    options, requested = spec.text, [*spec.required_columns, *STORED_COLUMNS]
    try:
        lines = scan_lines(source).head(MAX_HEADER_LINE).collect()[LINE].to_list()
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError) as error:
        raise UnicodeError from error
    samples = {
        candidate: _parse_sample(lines, candidate, options)
        for candidate in options.separator or SEPARATORS + " "
    }
    header_row = _find_header_row(samples, requested) if options.has_header else None
    is_blank = not any(line.strip() for line in lines)
    expects_header = options.has_header and (is_blank or spec.pretyped_columns is not None)
    if expects_header and header_row is None and len(lines) == MAX_HEADER_LINE:
        _validate_header_position(source, spec.required_columns)
    if is_blank:
        _validate_all_lines_blank(source)
        raise EmptyFile
    separator, header_line = header_row or _infer_separator(samples, options)
    sample = samples[separator]
    width = max(len(row) for number, row in sample.items() if number >= header_line)
    if not options.has_header:
        names = tuple(f"column_{index + 1}" for index in range(len(sample[header_line])))
        return CsvDialect(separator, 0, names, width)
    is_quoted = lines[header_line - 1].count('"') == 2 * len(sample[header_line])
    return CsvDialect(
        separator, header_line, match_name_case(sample[header_line], requested), width, is_quoted
    )


def _validate_header_position(source: TextSource, names: Sequence[str]) -> None:
    """Raise if a line after the sample has two of `names` as cells, or the only one."""
    if not names:
        return
    boundary = r'[\s,;|"]'
    matches = [
        pl.col(LINE).str.contains(f"(?i)(^|{boundary}){pl.escape_regex(name)}($|{boundary})")
        for name in names
    ]
    is_header = pl.sum_horizontal(matches) >= min(2, len(names))
    headers = scan_lines(source).slice(MAX_HEADER_LINE).filter(is_header).head(1).collect()
    if len(headers):
        line_number = headers[LINE_NUMBER].item()
        raise InputError(
            f"the header appears to be line {line_number}, but it must be within the "
            f"first {MAX_HEADER_LINE} lines. Remove the lines before it."
        )


def _validate_all_lines_blank(source: TextSource) -> None:
    if len(scan_lines(source).filter(pl.col(LINE).str.contains(r"\S")).head(1).collect()):
        raise InputError(f"the first {MAX_HEADER_LINE} lines are blank. Remove them.")


def match_name_case(names: Sequence[str], requested: Sequence[str]) -> tuple[str, ...]:
    """Replace each of `names` with the `requested` name that it equals case-insensitively."""
    by_casefold = {name.casefold(): name for name in requested if name not in names}
    return tuple(
        name if name in requested else by_casefold.get(name.casefold(), name) for name in names
    )


def _parse_sample(lines: list[str], separator: str, options: TextOptions) -> Sample:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        escapechar="\\" if options.quoting == "spark" else None,
        quoting=csv.QUOTE_NONE if options.quoting == "none" else csv.QUOTE_MINIMAL,
    )
    sample = {}
    with suppress(csv.Error):  # A cell too long for Python's reader only ends the sample.
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                sample[reader.line_num] = cells
    return sample


def _find_header_row(
    samples: dict[str, Sample], requested: Sequence[str]
) -> tuple[str, int] | None:
    names = {name.casefold().partition(" (column ")[0] for name in requested}
    best_score, best_match = (0, 0), None
    for separator, sample in samples.items():
        for number, row in sample.items():
            later_widths = [len(other) for later, other in sample.items() if later > number]
            matches = len(names & {cell.casefold() for cell in row})
            # Titles contain spaces, so a space is the separator only if the next row is as wide.
            is_inferred_space = separator == " " and len(samples) > 1
            if is_inferred_space and (matches <= best_score[0] or later_widths[:1] != [len(row)]):
                continue
            match_score = (matches, len(row) > 1 and len(row) in later_widths and any(row[1:]))
            if matches and match_score > best_score:
                best_score, best_match = match_score, (separator, number)
    return best_match


def _infer_separator(samples: dict[str, Sample], options: TextOptions) -> tuple[str, int]:
    """Return the only separator that gives several columns, and the first full row's line."""
    tables = {}
    for separator, sample in samples.items():
        if not sample:
            raise InputError("its first row is too long to read.")
        widths = Counter(map(len, sample.values()))
        width = max(widths, key=lambda width: (widths[width], width))
        rows = [number for number, row in sample.items() if len(row) == width]
        # A title may precede the header, and a footer is rejected later.
        table = [r for n, r in sample.items() if rows[0] <= n <= rows[-1] or not options.has_header]
        if width > 1 and all(len(row) > 1 for row in table):
            tables[separator] = rows[0]
    if len(tables) > 1 or options.has_header:
        tables = {k: v for k, v in tables.items() if k != " " or options.separator}
    if len(tables) > 1:
        raise InputError(
            f"both {' and '.join(map(repr, tables))} could be the separator.",
            build_option_hint("separator", "Name the separator with {}."),
        )
    separator = next(iter(tables or samples))
    return separator, tables.get(separator) or min(samples[separator])

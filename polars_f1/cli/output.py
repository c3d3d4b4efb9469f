"""Writing a result to standard output, or atomically to a file."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import TextIO

import polars as pl

from polars_f1.cli import table_formats
from polars_f1.errors import InputError, format_values
from polars_f1.io.discovery import InputFile
from polars_f1.io.stores import is_url
from polars_f1.render.formatting import escape_text

FORMATS_BY_SUFFIX = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".txt": "table",
}
UNSUPPORTED_SUFFIXES = (".pdf", ".html", ".htm", ".xlsx", ".xls", ".docx", ".png", ".svg")


@dataclass(frozen=True)
class Output:
    path: Path | None
    format: str
    digits: int

    def write_table(
        self,
        table: pl.DataFrame,
        key_count: int,
        format_text: Callable[[pl.DataFrame, int], str] | None = None,
    ) -> None:
        """`format_text` replaces the default layout of the format 'table'."""
        if self.path and self.format == "parquet":
            _write_atomically(self.path, table.write_parquet)
        elif binary := [name for name, dtype in table.schema.items() if dtype == pl.Binary]:
            raise InputError(f"Only Parquet can hold the bytes in {format_values(binary)}.")
        elif self.format == "csv":
            self.write_text(table_formats.format_csv(table))
        elif self.format == "json":
            self.write_text(table_formats.format_json(table))
        elif self.format == "markdown":
            self.write_text(
                table_formats.format_markdown(
                    table_formats.format_cells(table, key_count, self.digits)
                )
            )
        elif format_text:
            self.write_text(format_text(table, self.digits))
        elif (
            not self.path
            and sys.stdout
            and sys.stdout.isatty()
            and len(table) <= table_formats.MAX_TERMINAL_TABLE_ROWS
        ):
            table_formats.print_terminal_table(
                table_formats.format_cells(table, key_count, self.digits)
            )
        else:
            self.write_text(
                table_formats.format_plain_table(
                    table_formats.format_cells(table, key_count, self.digits)
                )
            )

    def write_text(self, text: str) -> None:
        if self.path:
            _write_atomically(self.path, lambda path: path.write_bytes(text.encode()))
            return
        if sys.stdout is None:
            raise InputError("standard output is closed.")
        try:
            is_terminal = sys.stdout.isatty()
            write_all(
                sys.stdout, "\n".join(map(escape_text, text.split("\n"))) if is_terminal else text
            )
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"the output is cut short: {error.strerror or error}.") from error


def write_all(stream: TextIO, text: str) -> None:
    """Write the whole text, or raise an OSError."""
    data = memoryview(text.encode())
    try:
        while data:  # An unbuffered stream may take only a part, and says so only by its count.
            data = data[stream.buffer.write(data) or 0 :]
        stream.flush()
    except OSError:
        # Python flushes again at exit, and a failure there would replace our exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def build_output(
    path: Path | None, format: str | None, digits: int, inputs: list[InputFile]
) -> Output:
    """Validate --output and --format. Call it before reading, so that an error comes early."""
    if path is None:
        return Output(None, format or "table", digits)
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"--output: there is no directory {path.parent}.")
    if path.exists():
        if not path.is_file():
            raise InputError(f"--output: {path} is not a regular file.")
        if any(not is_url(file.path) and path.samefile(file.path) for file in inputs):
            raise InputError(f"--output: {path} is one of the inputs. Write somewhere else.")
    if format == "html" and path.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(
            f"--output: the report is HTML, so {path.name} must end in .html, or in .json for "
            "its findings. For a PDF, print the page from a browser."
        )
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES and format != "html":
        raise InputError(
            f"--output: this command cannot write {path.suffix}. "
            f"Use {format_values(FORMATS_BY_SUFFIX)}."
        )
    suffix_format = FORMATS_BY_SUFFIX.get(path.suffix.lower())
    if format and suffix_format not in (format, "table", None):
        raise InputError(
            f"--output: {path.name} is named as {suffix_format}, but would hold {format}."
        )
    if not (output_format := format or suffix_format):
        raise InputError(
            f"--output must end in one of {format_values(FORMATS_BY_SUFFIX)}, "
            "or come with --format."
        )
    return Output(path, output_format, digits)


def _write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    temporary_path = path.with_name(f".polars-f1-{token_hex(8)}")  # Discovery skips dotfiles.
    try:
        temporary_path.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, temporary_path)
        write(temporary_path)
        with temporary_path.open("rb") as written:
            os.fsync(written.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)

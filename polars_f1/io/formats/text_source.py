"""Converting a text file to a source that Polars can scan: local, UTF-8, with line feeds."""

import codecs
import gzip
import io
from compression import zstd
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from polars_f1.io.read_spec import TextOptions
from polars_f1.io.stores import is_url, open_object_store

# A path, or a temporary file. That is anonymous, so it is deleted even if the process is killed.
type TextSource = str | IO[bytes]
LINE, LINE_NUMBER = "line", "line_number"
CHUNK_SIZE = 2**16
# Polars decompresses a source that starts with this zlib header, unless a BOM precedes it.
ZLIB_HEADER = b"x^"


class EmptyFile(Exception):
    """The file contains only blank lines."""


def open_text_source(path: str, options: TextOptions, copies: ExitStack) -> TextSource:
    """Return `path` if Polars can scan it, or else a temporary file that `copies` closes."""
    with ExitStack() as files:
        stream = files.enter_context(_open_binary_stream(path))
        if path.lower().endswith((".gz", ".gzip")):
            stream = files.enter_context(gzip.open(stream))  # type: ignore[arg-type]
        elif path.lower().endswith(".zst"):
            stream = files.enter_context(zstd.open(stream))  # type: ignore[arg-type]
        if options.is_utf8 and not is_url(path):
            start = stream.read(CHUNK_SIZE)
            has_cr_line_endings = b"\r" in start and b"\n" not in start
            if not has_cr_line_endings and not start.startswith(ZLIB_HEADER):
                return path
            stream.seek(0)
        copy = create_temporary_file(copies)
        text = io.TextIOWrapper(stream, "utf-8-sig" if options.is_utf8 else options.encoding)
        while chunk := text.read(CHUNK_SIZE):
            data = chunk.encode()
            if copy.tell() == 0 and data.startswith(ZLIB_HEADER):
                copy.write(codecs.BOM_UTF8)
            copy.write(data)
        return rewind_file(copy)


def _open_binary_stream(path: str) -> IO[bytes]:
    if not is_url(path):
        return open(path, "rb")
    store, key = open_object_store(path)
    stream: IO[bytes] = store.open_input_stream(key, compression=None)
    return stream


def create_temporary_file(copies: ExitStack) -> IO[bytes]:
    return copies.enter_context(TemporaryFile())


def rewind_file(copy: IO[bytes]) -> IO[bytes]:
    copy.flush()
    copy.seek(0)
    return copy


def scan_lines(source: TextSource) -> pl.LazyFrame:
    """Scan each `LINE` with its 1-based `LINE_NUMBER`. A null byte is an error."""
    return pl.scan_csv(
        source,
        has_header=False,
        separator="\0",
        quote_char=None,
        schema={LINE: pl.String},
        empty_string_is_null=False,
        raise_if_empty=False,
        glob=False,
        row_index_name=LINE_NUMBER,
        row_index_offset=1,
    )


def write_lines(lines: pl.LazyFrame, copies: ExitStack) -> IO[bytes]:
    """Write each `LINE` to a temporary file, after a BOM that masks any `ZLIB_HEADER`."""
    copy = create_temporary_file(copies)
    lines.select(LINE).sink_csv(copy, include_header=False, include_bom=True, quote_style="never")
    return rewind_file(copy)

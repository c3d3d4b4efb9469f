"""The sources of a command, including standard input."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import click

from polars_f1.errors import InputError
from polars_f1.io.discovery import FORMATS_BY_SUFFIX, InputFile, find_files

INPUT_FORMATS = ["csv", "tsv", "conll", "jsonl", "json", "parquet", "arrow"]


class Sources(NamedTuple):
    locations: Sequence[str]
    input_format: str | None
    files: list[InputFile]


@contextmanager
def open_sources(locations: Sequence[str], format_name: str | None) -> Iterator[Sources]:
    input_format = FORMATS_BY_SUFFIX[f".{format_name}"] if format_name else None
    if not any(location == "-" or Path(location).is_fifo() for location in locations):
        yield Sources(locations, input_format, find_files(locations, input_format))
        return
    if len(locations) > 1 or input_format is None:
        raise InputError(
            "Standard input or a pipe must be the only source, and needs --input-format."
        )
    with ExitStack() as stack:
        # The rows may be read twice, so they are copied to a file that only this user can read.
        try:
            copy = stack.enter_context(
                NamedTemporaryFile(suffix=f".{format_name}", delete_on_close=False)
            )
            with copy.file, click.open_file(locations[0], "rb") as stream:
                shutil.copyfileobj(stream, copy)
        except OSError as error:
            raise InputError(
                f"standard input cannot be copied to a temporary file: {error.strerror or error}. "
                "Pass a file, or set TMPDIR to a directory with enough free space."
            ) from error
        try:
            yield Sources([copy.name], input_format, [InputFile(copy.name, input_format, None)])
        except InputError as error:
            problem = error.problem.replace(copy.name, "standard input")
            raise InputError(problem, error.advice) from None


def split_sources_and_columns(values: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    """`counts` takes any number of both, since a shell expands a glob to many sources."""
    extra_sources = list(takewhile(_is_source, values["columns"][:-1]))
    sources, output = [values["sources"], *extra_sources], values["output"]
    for directory in filter(os.path.isdir, sources):
        if output and output.resolve().is_relative_to(Path(directory).resolve()):
            raise InputError(
                f"--output: {output} is in the source, whose rows would then count twice."
            )
    return {"sources": sources, "columns": values["columns"][len(extra_sources) :]}


def _is_source(argument: str) -> bool:
    """An identifier is taken as a column even if a directory has that name."""
    is_directory = os.path.isdir(argument) and not argument.isidentifier()
    return is_directory or os.path.isfile(argument) or "://" in argument


def describe_sources(values: Mapping[str, Any]) -> str:
    """The sources and the options that select their rows, for the HTML report."""
    parts = ["standard input" if source == "-" else source for source in values["sources"]]
    parts += [f"joined with {source}" for source in values["join"]]
    if values["join_type"] == "full":
        parts.append("including unmatched joined rows")
    if values["keep_last"]:
        parts.append(f"keeping the last by {values['keep_last']}")
    parts += [f"with {definition}" for definition in values["computed_columns"]]
    parts += [f"where {condition}" for condition in values["where"]]
    parts += [f"with {value} as missing" for value in values["null_values"]]
    return ", ".join(parts)

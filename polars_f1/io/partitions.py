"""Adding the Hive partition keys in file paths as string columns."""

from collections.abc import Sequence

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats.columnar import FILE_PATH_COLUMN
from polars_f1.io.read_spec import ReadSpec


def add_partition_columns(
    frame: pl.LazyFrame, files: Sequence[InputFile], spec: ReadSpec
) -> tuple[pl.LazyFrame, list[str]]:
    """Add the partition keys that `frame` lacks, drop `FILE_PATH_COLUMN`, and name those keys."""
    schema = frame.collect_schema()
    names = [name for name in files[0].partitions if name not in schema]
    if spec.pretyped_columns is not None and set(spec.required_columns) <= {*schema, *names}:
        names = [name for name in names if name in spec.required_columns]
    partitions_by_path = {file.path: file.partitions for file in files} if names else {}

    def build_column(name: str) -> pl.Expr:
        if any(name not in partitions for partitions in partitions_by_path.values()):
            raise InputError(f"there is no column {name!r}.")
        values = {path: partitions[name] for path, partitions in partitions_by_path.items()}
        if len(values) == 1:
            return pl.lit(values[files[0].path], pl.String).alias(name)
        return pl.col(FILE_PATH_COLUMN).replace_strict(values, return_dtype=pl.String).alias(name)

    return frame.with_columns(map(build_column, names)).drop(FILE_PATH_COLUMN, strict=False), names

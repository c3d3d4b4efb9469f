"""The worker task that reads the schema of an input split, and the patterns of its untyped text."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.splits import InputSplit
from polars_f1.io.tasks import SplitReader, run_with_bisection
from polars_f1.io.text_types.patterns import ValuePatterns, find_value_patterns, validate_patterns


class InferredSchema(NamedTuple):
    """The value patterns of a split's untyped columns. `schema_frame` has no rows."""

    schema_frame: pl.DataFrame
    patterns: dict[str, ValuePatterns]
    has_semicolons: bool


def infer_split_schemas(
    split: InputSplit, spec: ReadSpec, names: Sequence[str] | None
) -> list[InferredSchema]:
    """Find the value patterns of the untyped columns among `names`, or of all with None."""

    def infer_schema(split: InputSplit, read_rows: SplitReader) -> InferredSchema:
        rows = read_rows(False)
        selected = [name for name in rows.untyped if names is None or name in names]
        frame = rows.frame
        if not rows.header and set(selected) <= split.files[0].partitions.keys():
            partitions = [file.partitions for file in split.files]
            frame = pl.LazyFrame(partitions, dict.fromkeys(selected, pl.String))
        patterns = find_value_patterns(frame, selected, spec)
        for name, column_patterns in patterns.items():
            validate_patterns(name, column_patterns, spec)
        return InferredSchema(
            pl.DataFrame(schema=rows.frame.collect_schema()), patterns, rows.has_semicolons
        )

    return run_with_bisection(split, spec, infer_schema)

"""The worker task that reads an input split and aggregates it into counts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.aggregation.moments import SUM_COLUMNS
from polars_f1.aggregation.running_merge import aggregate_in_batches
from polars_f1.aggregation.score_sums import (
    SCORE_EPSILONS,
    ScoreSumSpec,
    can_sum_scores,
    sum_scores,
)
from polars_f1.aggregation.validation import collapse_fractions
from polars_f1.errors import InputError, format_values
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.formats.text_source import EmptyFile
from polars_f1.io.merging import sum_counts
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.row_wise import validate_row_wise
from polars_f1.io.scanning import FILE_ERRORS, ScannedRows, attribute_errors_to, scan_split
from polars_f1.io.splits import BATCHED_FORMATS, InputSplit
from polars_f1.io.text_types.null_values import replace_null_values
from polars_f1.io.text_types.patterns import (
    is_number_or_boolean,
)
from polars_f1.methods.counts import build_counts_table, select_stored_columns
from polars_f1.spec.frame import STORED_COLUMNS, STORED_COUNT, InputFrame, select_column
from polars_f1.spec.slices import SliceSpec, validate_time_column

# Polars' streaming group-by keeps at most 98,304 groups in its hash table, and buffers the rows of
# other groups until the scan ends. A sample of SAMPLE_ROWS rows shows over half of that many.
MAX_STREAMED_GROUPS = 50_000
SAMPLE_ROWS = 100_000
MIN_SAMPLED_BYTES = 2**23
BATCH_ROWS = 2_000_000

# Scans a split. The argument is `keeps_header_rows`.
type SplitReader = Callable[[bool], ScannedRows]


class SplitCounts(NamedTuple):
    """The counts table of a split. The cache stores each field as a table or as JSON."""

    table: pl.DataFrame
    path: str
    # The number of leading columns of `table` that are slice keys.
    key_count: int
    is_stored: bool
    # The input of `ReadSpec.transform_rows`, without rows.
    transform_input: pl.DataFrame
    # The columns that are not parsed yet, and those that the options for text apply to.
    untyped_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    # Required fields that no object in a JSON file has.
    absent_columns: Sequence[str] = ()
    has_semicolons: bool = False
    # The fields of `JoinStatistics`, if the rows were joined.
    join_statistics: Sequence[int] = ()
    # As in `ScannedRows`.
    case_only_columns: Sequence[str] = ()


def count_split(
    split: InputSplit, spec: ReadSpec, parsers: Mapping[str, pl.Expr]
) -> list[SplitCounts]:
    def count_scanned_rows(split: InputSplit, rows: ScannedRows) -> SplitCounts:
        frame = rows.frame.with_columns(parsers[name] for name in rows.untyped if name in parsers)
        schema, absent = frame.collect_schema(), []
        if split.files[0].format == "jsonl" and spec.pretyped_columns is not None:
            # Spark omits a field that is null throughout a file.
            absent = [name for name in spec.required_columns if name not in schema]
            frame = frame.with_columns(pl.lit(None).alias(name) for name in absent)
        count = count_batches if _has_many_combinations(frame, spec, split) else count_rows
        counts = count(frame, spec, split.files[0].path)
        file_columns = [name for name in counts.table.columns if name not in spec.computed_columns]
        return counts._replace(
            untyped_columns=[
                name for name in file_columns if name in rows.untyped and name not in parsers
            ],
            text_columns=[name for name in file_columns if name in rows.text_columns],
            case_only_columns=[name for name in file_columns if name in rows.case_only_columns],
            absent_columns=absent,
            has_semicolons=rows.has_semicolons,
        )

    def count_split_files(split: InputSplit, read_rows: SplitReader) -> SplitCounts:
        result = count_scanned_rows(split, rows := read_rows(False))
        if _is_header_possible_data(rows.header, result.table):
            return count_scanned_rows(split, read_rows(True))
        return result

    return run_with_bisection(split, spec, count_split_files)


def count_rows(frame: pl.LazyFrame, spec: ReadSpec, path: str) -> SplitCounts:
    """Transform and count `frame`, whose rows come from `path`."""
    schema = frame.collect_schema()
    source = prepare_rows(frame, spec)
    slices = SliceSpec(source, list(spec.by), allows_ranges=True)
    if spec.score_sums and can_sum_scores(source, spec.score_sums):
        table = collect_frame(_build_sums_table(source, slices, spec, spec.score_sums))
    else:
        table = collect_frame(build_counts_table(source, spec.columns, slices, spec.labels))
    transform_input = pl.DataFrame(schema=schema if spec.has_transform else None)
    return SplitCounts(table, path, len(slices.keys), STORED_COUNT in schema, transform_input)


def count_batches(frame: pl.LazyFrame, spec: ReadSpec, path: str) -> SplitCounts:
    """`count_rows` on `BATCH_ROWS` rows at a time, so that memory follows the combinations."""
    counts = count_rows(frame.clear(), spec, path)
    if spec.pretyped_columns is not None:
        names = [*spec.required_columns, *STORED_COLUMNS]
        frame = frame.select(pl.selectors.by_name(names, require_all=False))
    table = aggregate_in_batches(
        frame, BATCH_ROWS, lambda batch: count_rows(batch, spec, path).table, sum_counts
    )
    return counts._replace(table=table)


def prepare_rows(frame: pl.LazyFrame, spec: ReadSpec) -> InputFrame:
    """Apply the transforms of `spec`, and validate the columns that it names."""
    schema = frame.collect_schema()
    missing = [name for name in spec.required_columns if name not in schema]
    if missing and spec.pretyped_columns is not None:
        raise InputError(
            f"there is no column {missing[0]!r}. The columns are {format_values(schema)}."
        )
    if spec.has_transform:
        validate_row_wise(spec.transform_rows, schema)
        frame = spec.transform_rows(frame)
    source = InputFrame(frame, spec.weight, spec.count, is_split=True)
    if STORED_COUNT in schema and not source.is_stored_counts:
        raise InputError(f"it holds stored counts, so prepare must keep {STORED_COUNT!r}.")
    for name in spec.times:
        validate_time_column(source.column(name, "time"))
    for name in set(spec.scores).intersection(spec.pretyped_columns or ()):
        if not source.schema[name].is_nested():
            source.number(name, "score")
    return source


def read_split(
    split: InputSplit,
    spec: ReadSpec,
    copies: ExitStack,
    keeps_header_rows: bool = False,
    keeps_row_numbers: bool = False,
) -> ScannedRows:
    """Scan `split`, and replace the `null_values` of `spec` with nulls."""
    rows = scan_split(split, spec, copies, keeps_header_rows)
    frame = rows.frame if keeps_row_numbers else rows.frame.drop(ROW_NUMBER, strict=False)
    if null_values := spec.text.null_values:
        frame = frame.with_columns(
            replace_null_values(select_column(name), dtype, null_values, name in rows.untyped)
            for name, dtype in frame.collect_schema().items()
            if name not in (*STORED_COLUMNS, ROW_NUMBER)
            and (spec.pretyped_columns is None or name in spec.required_columns)
        )
    return rows._replace(frame=frame)


def _build_sums_table(
    source: InputFrame, slices: SliceSpec, spec: ReadSpec, score_sums: ScoreSumSpec
) -> pl.LazyFrame:
    """The counts table with `score_sums`. The method that reads it validates the labels."""
    columns = {}
    for index, each in enumerate(spec.columns):
        column = source.column(each, "counts")
        is_label = column.name in spec.labels
        columns[f"column{index}"] = collapse_fractions(column) if is_label else column
    cells = sum_scores(source, slices, columns, score_sums)
    values = [pl.col(key).alias(column.name) for key, column in columns.items()]
    sums = map(pl.col, [SCORE_EPSILONS, *pl.selectors.expand_selector(cells, SUM_COLUMNS)])
    return slices.name_columns(cells, [*values, *select_stored_columns(source), *sums])


def _has_many_combinations(frame: pl.LazyFrame, spec: ReadSpec, split: InputSplit) -> bool:
    """Whether samples of a large split have more groups than Polars aggregates as they stream."""
    is_table = split.files[0].version is None
    if not is_table and sum(file.size for file in split.files) < MIN_SAMPLED_BYTES:
        return False
    samples = [frame.head(SAMPLE_ROWS)]
    if split.files[0].format in BATCHED_FORMATS:  # Other formats would be read to their end.
        samples.append(frame.tail(SAMPLE_ROWS))
    path = split.files[0].path
    return any(len(count_rows(each, spec, path).table) > MAX_STREAMED_GROUPS for each in samples)


def _is_header_possible_data(header: Sequence[str], counts: pl.DataFrame) -> bool:
    """Whether a row that equals the header could be data, since its names are labels too."""
    text_names = [name for name in header if not is_number_or_boolean(name)]
    texts = [column for column in counts if column.dtype == pl.String]
    return bool(text_names) and all(any(name in column for column in texts) for name in text_names)


def run_with_bisection[Result](
    split: InputSplit, spec: ReadSpec, task: Callable[[InputSplit, SplitReader], Result]
) -> list[Result]:
    """Run `task` on `split`. On an error, bisect its files until they succeed or one fails."""
    files = split.files
    with ExitStack() as copies:

        def read_rows(keeps_header_rows: bool) -> ScannedRows:
            return read_split(split, spec, copies, keeps_header_rows)

        if len(files) == 1:
            ignored_errors = [EmptyFile] if files[0].is_from_spark else []
            with attribute_errors_to(files[0], spec.text), suppress(*ignored_errors):
                return [task(split, read_rows)]
            return []
        with suppress(*FILE_ERRORS):
            return [task(split, read_rows)]
    halves = files[: len(files) // 2], files[len(files) // 2 :]
    return [
        result for half in halves for result in run_with_bisection(InputSplit(half), spec, task)
    ]

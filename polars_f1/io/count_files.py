"""The counts table of a source of files."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import cast

import polars as pl

from polars_f1.io.pipeline import read_counts_table
from polars_f1.io.read_spec import (
    Case,
    Decimal,
    JoinType,
    Location,
    Prepare,
    Progress,
    Quoting,
    ReadSpec,
    TextOptions,
    build_join_spec,
    list_locations,
    list_root_names,
)
from polars_f1.io.sql import parse_computed_columns, parse_conditions
from polars_f1.methods.counts import flatten_targets, sort_counts
from polars_f1.methods.docstrings import document_parameters
from polars_f1.spec.binning import parse_score_bits
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import IntoColumn, Target, to_list
from polars_f1.spec.numeric_ranges import NumericRanges


@document_parameters
def count_files(
    source: Location | Iterable[Location],
    *columns: Target | Sequence[IntoColumn],
    by: IntoColumn | NumericRanges | Sequence[IntoColumn | NumericRanges] | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    where: str | pl.Expr | Sequence[str | pl.Expr] | None = None,
    computed_columns: Mapping[str, str | pl.Expr] | None = None,
    join: Location | Iterable[Location] | None = None,
    on: str | Sequence[str] | None = None,
    join_type: JoinType = "left",
    keep_last: str | None = None,
    prepare: Prepare | None = None,
    approximate: bool | float = False,
    cache: Location | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    has_header: bool = True,
    quoting: Quoting = None,
    null_values: str | float | Sequence[str | float] = (),
    case: Case = None,
    decimal: Decimal = None,
    date_format: str | None = None,
) -> pl.DataFrame:
    """Count Parquet, Arrow, CSV, TSV or JSON Lines files, or a Delta or Iceberg table.

    A file that cannot be counted raises an `InputError` with its name.

    Parameters
    ----------
    source
        A file, directory, glob or object-store URL, or a list of them. Directories named
        `key=value` give columns. The files hold either rows or stored counts.
    *columns
        What to count, as `counts` takes it. With `entities`, text is read as CoNLL.
    by
        Plain keys to count by too. `numeric_ranges` stores the bins of a number.
    where
        Conditions that a row must meet, as SQL text or expressions.
    computed_columns
        Maps new names to SQL text or expressions. Each may use the ones before it, and `where`
        may use them all.
    join
        Other files to take columns from, such as late labels, in any form that `source` takes.
        A name that both sides have takes the suffix `_left` or `_right`. It is an error if no
        row matches.
    on
        The keys of `join`. Without any, the files are paired by name, and then line by line.
    join_type
        "full" also counts the rows of `join` that have no partner, so that a label without a
        prediction is a miss.
    keep_last
        Of the rows of `join` with equal keys, use the one with the greatest value in this column.
        Without it, a repeated key is an error.
    prepare
        A function from LazyFrame to LazyFrame, applied last. It sees one split of the rows at a
        time, so a step that reads other rows is rejected.
    approximate
        Bin the float columns that `columns` names, as the methods' `approximate` does. The table
        gains `confusion_score_bits`, and its scores support only ranking metrics.
    cache
        A directory in which to keep each file's counts, so that a run reads only changed files.
    executor
        Any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`.
    progress
        Called with the number of splits done, and the number known so far.
    separator, encoding, has_header
        How text files are laid out. The separator is found from the header by default. Without
        a header, the columns are `column_1`, `column_2` and so on.
    quoting
        "standard" by default. "spark" where a backslash escapes quotes, or "none" where they are
        plain text.
    null_values
        Values that mean missing, in every format. Numbers are compared by value.
    case, decimal, date_format
        What to do where text is ambiguous: "fold" or "keep" labels that differ only in letter
        case, read "." or "," as the decimal mark, read dates as in "%d/%m/%Y".
    {shared}

    Returns
    -------
    DataFrame
        The table that `counts` gives.

    Examples
    --------
    >>> _ = Path("log.csv").write_text("Y;Y_HAT\\n1;1.0\\n0;NA\\n1;1\\n")
    >>> polars_f1.count_files("log.csv", "y", "y_hat")
    shape: (2, 3)
    ┌─────┬───────┬─────────────────┐
    │ y   ┆ y_hat ┆ confusion_count │
    │ --- ┆ ---   ┆ ---             │
    │ i64 ┆ i64   ┆ i64             │
    ╞═════╪═══════╪═════════════════╡
    │ 0   ┆ null  ┆ 1               │
    │ 1   ┆ 1     ┆ 2               │
    └─────┴───────┴─────────────────┘
    """
    null_texts = tuple(map(str, to_list(null_values)))
    entity_columns = [each.column for each in columns if isinstance(each, Entities)]
    spec = ReadSpec(
        sources=list_locations(source),
        columns=cast(list[IntoColumn], flatten_targets(columns)),
        by=cast(list[IntoColumn | NumericRanges], to_list(by)),
        weight=weight,
        count=count,
        text=TextOptions(
            separator, encoding, has_header, quoting, null_texts, case, decimal, date_format
        ),
        join=build_join_spec(join, on, join_type, keep_last),
        computed_columns=parse_computed_columns(computed_columns),
        where=parse_conditions(where),
        prepare=prepare,
        score_bits=parse_score_bits(approximate),
        entities=list_root_names(entity_columns),
        cache=cache,
        executor=executor,
        progress=progress,
    )
    return sort_counts(read_counts_table(spec).counts.lazy()).collect()

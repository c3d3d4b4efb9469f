"""The counts table that users store."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_f1.aggregation.combinations import count_combinations
from polars_f1.aggregation.single_labels import validate_labels
from polars_f1.aggregation.validation import collapse_fractions
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.errors import InputError
from polars_f1.methods.docstrings import document_parameters
from polars_f1.spec.binning import STORED_SCORE_BITS
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import (
    STORED_COLUMNS,
    InputFrame,
    IntoColumn,
    Namespace,
    Target,
    to_list,
    validate_unique_names,
)
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.slice_keys import By, Key
from polars_f1.spec.slices import SliceSpec

WEIGHT_COLUMNS = pl.selectors.by_name(STORED_COLUMNS, require_all=False)


@document_parameters
def counts(
    self: Namespace,
    *columns: Target | Sequence[IntoColumn],
    by: By | NumericRanges | Sequence[Key | NumericRanges] = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """How often each combination of values occurs, as a small table to store.

    Stack it with others or filter it: every method gives on it what it gives on the original rows.

    Parameters
    ----------
    *columns
        Names or expressions, usually the truth and the predictions. A list stands for its items,
        and a mapping of labels for its columns.
    by
        Plain keys to count by too. Ask for totals and windows when you read the counts.
        `numeric_ranges` stores the bins of a number under the name of its column.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, *columns, confusion_count`. With weights, `confusion_weight` and
        `confusion_weight_sq` follow.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> df.metrics.counts("y", "y_hat").collect()
    shape: (3, 3)
    ┌─────┬───────┬─────────────────┐
    │ y   ┆ y_hat ┆ confusion_count │
    │ --- ┆ ---   ┆ ---             │
    │ str ┆ str   ┆ i64             │
    ╞═════╪═══════╪═════════════════╡
    │ a   ┆ a     ┆ 1               │
    │ a   ┆ b     ┆ 1               │
    │ b   ┆ b     ┆ 2               │
    └─────┴───────┴─────────────────┘
    """
    source = InputFrame(self.frame, weight, count)
    slices = SliceSpec(source, by, allows_ranges=True)
    return sort_counts(build_counts_table(source, columns, slices))


def build_counts_table(
    source: InputFrame, specs: Sequence[object], slices: SliceSpec, labels: Sequence[str] = ()
) -> pl.LazyFrame:
    """The counts table, unsorted. The columns named in `labels` must not hold scores."""
    slices.validate_plain_keys(
        "store the counts by plain keys, and request totals and windows when reading them."
    )
    columns = [
        column for spec in flatten_targets(specs) for column in source.columns(spec, "counts")
    ]
    if not columns:
        raise InputError("counts needs the columns to count, as in counts('y', 'y_hat').")
    # Binning is idempotent, so bins may be stored under the name of their input column.
    all_columns = [*(slices.columns | slices.ranges).values(), *columns]
    if STORED_SCORE_BITS in source.schema and all(
        column.name != STORED_SCORE_BITS for column in all_columns
    ):
        columns.append(source.column(STORED_SCORE_BITS, "counts"))
    for column in all_columns:
        if column.is_computed and column.name in source.schema:
            raise InputError(
                f"counts: a computed column would be stored as {column.name!r}, the name of an "
                "input column, and could be computed a second time when it is read. "
                f"Give it a new name with .alias({column.name + '_counted'!r})."
            )
    validate_unique_names(all_columns, STORED_COLUMNS, "counts")
    by_name = {f"column{index}": column for index, column in enumerate(columns)}
    values = [pl.col(name).alias(column.name) for name, column in by_name.items()]
    label_columns = {name: column for name, column in by_name.items() if column.name in labels}
    collapsed = {name: collapse_fractions(column) for name, column in label_columns.items()}
    dtypes = {name: column.dtype for name, column in label_columns.items()}
    table = count_combinations(source, slices, by_name | collapsed)
    table = validate_labels(table, label_columns, dtypes, slices.keys)
    return slices.name_columns(table, [*values, *select_stored_columns(source)])


def sort_counts(counts: pl.LazyFrame) -> pl.LazyFrame:
    return counts.sort(~WEIGHT_COLUMNS, nulls_last=True)


def select_stored_columns(source: InputFrame) -> list[pl.Expr]:
    names = zip(get_weight_columns(source).distinct, STORED_COLUMNS, strict=False)
    return [pl.col(name).alias(stored_name) for name, stored_name in names]


def flatten_targets(specs: Sequence[object]) -> list[object]:
    """Expand each list to its items, and each mapping of labels to its columns."""
    groups = [list(spec.values()) if isinstance(spec, Mapping) else to_list(spec) for spec in specs]
    targets = [target for group in groups for target in group]
    wrappers = (ClassScores, Entities, RankedLabels)
    return [each.column if isinstance(each, wrappers) else each for each in targets]


def merge_counts(counts: pl.DataFrame, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Sum the counts by `columns`, or by all value columns if `columns` is None."""
    groups = counts.lazy().group_by(~WEIGHT_COLUMNS if columns is None else columns)
    return groups.agg(WEIGHT_COLUMNS.as_expr().sum()).collect()

"""What Polars lacks: keyed operations without keys, deterministic sums and lazy assertions.

All parsing of plan text is here too. It accepts only known forms, so a change in that text can
cost speed or reject too much, but cannot give a wrong result.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal, TypeGuard

import polars as pl

from polars_f1.errors import ErrorHint, InputError

# Fixed-point numbers with this scale hold values up to 1e17, in steps of 1e-21.
FIXED_POINT_SCALE = 2.0**70
# The in-memory engine holds every intermediate table, and `by` may repeat a row 1,000 times.
MAX_SMALL_FRAME_ROWS = 5_000
# A few rows can hold many values, in long lists or in many columns.
MAX_SMALL_FRAME_BYTES = 2**20
# On small input, no other optimisation saves more time than it takes.
MINIMAL_OPTIMIZATIONS = pl.QueryOptFlags.none(projection_pushdown=True)


def apply_over_keys(aggregate: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    return aggregate.over(keys) if keys else aggregate


def aggregate_by_keys(
    frame: pl.LazyFrame, keys: Sequence[str], aggregates: Iterable[pl.Expr], in_order: bool = False
) -> pl.LazyFrame:
    """A group-by that gives one row if there are no `keys`, even for an empty `frame`."""
    if not keys:
        return frame.select(aggregates)
    return frame.group_by(keys, maintain_order=in_order).agg(aggregates)


def join_on_keys(
    left: pl.LazyFrame,
    right: pl.LazyFrame,
    keys: Sequence[str],
    how: Literal["left", "inner"] = "left",
    in_order: bool = False,
) -> pl.LazyFrame:
    """A join in which null keys match, and a cross join if there are no `keys`."""
    order: Literal["left", "none"] = "left" if in_order else "none"
    if not keys:
        return left.join(right, how="cross", maintain_order=order)
    return left.join(right, on=keys, how=how, nulls_equal=True, maintain_order=order)


def append_rows_to_each_slice(
    frame: pl.LazyFrame, keys: Sequence[str], rows: pl.LazyFrame
) -> pl.LazyFrame:
    """Append `rows` once for each combination of `keys`. The columns that they lack are null."""
    if keys:
        frame = frame.cache()
        rows = frame.select(keys).unique().join(rows, how="cross")
    return pl.concat([frame, rows], how="diagonal_relaxed")


def repeat_rows(frame: pl.LazyFrame, values: pl.Series) -> pl.LazyFrame:
    """Each row once for each of `values`. Unlike a cross join, this keeps the plan linear."""
    literal = _build_list_literal(values.name, tuple(values.to_list()), values.dtype)
    return frame.with_columns(literal).explode(values.name)


@lru_cache(maxsize=64)
def _build_list_literal(name: str, values: tuple[object, ...], dtype: pl.DataType) -> pl.Expr:
    return pl.lit(values, pl.List(dtype)).alias(name)


def lookup_by_index(values: Iterable[object], index: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return pl.lit(list(values), pl.List(dtype)).list.get(index)


# Polars adds floats in the order in which its threads finish, which changes the last bits from run
# to run. These three sums do not depend on that order.


def sum_in_order(values: pl.Expr) -> pl.Expr:
    """For a table whose rows have a fixed order. One thread sums a list from its start."""
    return values.implode().list.sum()


def sum_sorted(values: pl.Expr) -> pl.Expr:
    """For values of any magnitude. It holds them all in memory."""
    return values.implode().list.sort().list.sum()


def sum_in_fixed_point(values: pl.Expr) -> pl.Expr:
    """For values that are at most a row count. It streams, since integer sums are exact."""
    scaled = (values * FIXED_POINT_SCALE).cast(pl.Int128, strict=False)
    return scaled.sum().cast(pl.Float64) / FIXED_POINT_SCALE


def is_small_frame(frame: pl.DataFrame | pl.LazyFrame | None) -> TypeGuard[pl.DataFrame]:
    """Whether a query of `frame` is faster with `skip_optimization`. A LazyFrame has no size."""
    return (
        isinstance(frame, pl.DataFrame)
        and frame.height <= MAX_SMALL_FRAME_ROWS
        and frame.estimated_size() <= MAX_SMALL_FRAME_BYTES
    )


def collect_frame(
    frame: pl.DataFrame | pl.LazyFrame, *, skip_optimization: bool = False
) -> pl.DataFrame:
    """`skip_optimization` suits small input, where the optimiser takes longer than the query."""
    if skip_optimization:
        return frame.lazy().collect(engine="in-memory", optimizations=MINIMAL_OPTIMIZATIONS)
    return frame.lazy().collect()


def collect_frames(
    frames: Sequence[pl.LazyFrame], *, skip_optimization: bool = False
) -> list[pl.DataFrame]:
    """`collect_frame` for several plans that share cached nodes."""
    if skip_optimization:
        return pl.collect_all(frames, engine="in-memory", optimizations=MINIMAL_OPTIMIZATIONS)
    return pl.collect_all(frames)


def build_assertion(
    message: pl.Expr, hints: Mapping[str, ErrorHint | None] | None = None
) -> pl.Expr:
    """A predicate that is true for every row, and raises `InputError` where `message` is not null.

    `hints` maps a message to the hint of its error. Only the non-null messages become list
    elements, so valid rows never reach the Python callback.
    """
    callback = partial(_raise_first_message, hints or {})
    raise_error = pl.element().map_batches(callback, pl.String, is_elementwise=True)
    messages = pl.when(message.is_not_null()).then(pl.concat_list(message))
    return messages.list.eval(raise_error).is_null()


def assert_no_rows(
    frame: pl.LazyFrame,
    condition: pl.Expr,
    message: str | pl.Expr,
    keys: Sequence[str] = (),
    hints: Mapping[str, ErrorHint | None] | None = None,
) -> pl.LazyFrame:
    """Make `frame` raise `message` at collect if any row meets `condition`.

    The window over `keys` lets the optimiser move only a filter on those keys across the assertion.
    `condition` must read an aggregated column, or the assertion is moved below the group-by.
    """
    text = pl.lit(message) if isinstance(message, str) else message
    return (
        frame.with_columns(error_message=pl.when(apply_over_keys(condition.any(), keys)).then(text))
        .filter(build_assertion(pl.col("error_message"), hints))
        .drop("error_message")
    )


def _raise_first_message(hints: Mapping[str, ErrorHint | None], messages: pl.Series) -> pl.Series:
    if messages.null_count() == len(messages):
        return messages
    message = messages.drop_nulls()[0]

    # Polars re-creates a callback's exception as type(error)(text), with the failed expression
    # appended to the text. This subclass makes that call return the original message and hint.
    class CallbackError(InputError):
        def __new__(cls, *_: object) -> InputError:  # type: ignore[misc]
            return InputError(message, hints.get(message))

    error = InputError.__new__(CallbackError)
    InputError.__init__(error, message, hints.get(message))
    raise error


# The text of a plan that only selects columns from files or from a frame.
PLAIN_SCAN = re.compile(
    r"""(SELECT \[(col\("[^"]*"\)(, )?)+\]\s+(FROM\s+)?)*((Parquet|Ipc|Csv|NDJson) SCAN|DF) \["""
)


def is_plain_scan(frame: pl.LazyFrame) -> bool:
    return bool(PLAIN_SCAN.match(frame.explain(optimized=False)))


def is_parquet_scan(frame: pl.LazyFrame) -> bool:
    return "Parquet SCAN" in frame.explain(optimized=False)


def list_scanned_sources(frame: pl.LazyFrame) -> list[str]:
    """For each scan of files: the first path, and how many others follow."""
    return list(dict.fromkeys(re.findall(r"SCAN \[(.*)\]", frame.explain(optimized=False))))


def is_elementwise(expr: pl.Expr, schema: pl.Schema) -> bool:
    """Whether `expr` reads only its own row: the optimiser then moves a filter below it."""
    probe = pl.LazyFrame(schema={**schema, "polars_f1 kept": pl.Boolean})
    plan = probe.with_columns(pl.struct(expr).alias("polars_f1 value")).filter("polars_f1 kept")
    return bool(re.search(r"WITH_COLUMNS.*\n\s*FILTER", plan.explain(), re.DOTALL))

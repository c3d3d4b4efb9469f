"""The table of estimates: all that intervals, tests and gates know about a metric.

It has one row for each slice, arm, metric and class. Beside the keys and any `ARM`, its columns are
`METRIC_INDEX`, `LABEL` (null unless the metric is per class) and the fields of `Estimate`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_f1.metrics.ranges import ValueRange
from polars_f1.metrics.sufficient_statistics import ARM

METRIC_INDEX = "metric_index"
ARM_NAMES = ("baseline", "candidate")
NULL = pl.lit(None, pl.Float64)


class Estimate(NamedTuple):
    """The Float64 columns that an estimator supplies. Null means "does not apply".

    For a paired difference, `value` is left out and the other fields describe the difference.

    Attributes
    ----------
    effective_sample_size
        The number of Bernoulli trials that would have this variance, on the unit scale.
    degrees_of_freedom
        Of the variance. Null if it needs no correction by Student's t.
    bias
        An upper bound on how far noise alone raises the value.
    center
        The bias-corrected value on the unit scale, if that differs from the value.
    pessimistic_value
        A value that the interval must include: that with a few more errors.
    row_count
        The number of independent rows, which limits the effective sample size in a test.
    error
        A bound on the error from approximating the scores.
    cluster_count, imbalance, covariance
        See `Variance`.
    failure_loss
        The change in the value if every row failed. By default, the span of the range.
    null_value, null_variance
        For a score test of a paired difference: its numerator and variance if the models are equal.
    step_squared
        The square of the change in a paired difference when one prediction changes.
    support, true_support
        The weight of the metric's denominator, and that of the true rows that it is about.
    sample_size
        The rows of that denominator, or those of a model without errors if they are more.
    """

    value: pl.Expr = NULL
    variance: pl.Expr = NULL
    effective_sample_size: pl.Expr = NULL
    degrees_of_freedom: pl.Expr = NULL
    bias: pl.Expr = NULL
    center: pl.Expr = NULL
    pessimistic_value: pl.Expr = NULL
    row_count: pl.Expr = NULL
    error: pl.Expr = NULL
    cluster_count: pl.Expr = NULL
    imbalance: pl.Expr = NULL
    covariance: pl.Expr = NULL
    failure_loss: pl.Expr = NULL
    null_value: pl.Expr = NULL
    null_variance: pl.Expr = NULL
    step_squared: pl.Expr = NULL
    support: pl.Expr = NULL
    true_support: pl.Expr = NULL
    sample_size: pl.Expr = NULL


class EstimateTable(NamedTuple):
    """A table of estimates, and the fields that it has. Reading any other gives null."""

    frame: pl.LazyFrame
    fields: frozenset[str]

    def read(self, suffix: str = "") -> Estimate:
        return Estimate(**{name: pl.col(name + suffix) for name in self.fields})

    def read_arms(self) -> list[Estimate]:
        """After `pivot_arms`: the baseline or reference, then the candidate."""
        return [self.read(f"_{arm}") for arm in ARM_NAMES]


def stack_estimates(
    table: pl.LazyFrame, columns: Sequence[str | pl.Expr], estimates: Mapping[int, Estimate]
) -> EstimateTable:
    """Each row of `table` once for each of `estimates`, which are keyed by `METRIC_INDEX`."""
    stacked = {METRIC_INDEX: [pl.lit(index, pl.Int32) for index in estimates]}
    for name in Estimate._fields:
        values = [getattr(estimate, name) for estimate in estimates.values()]
        if any(value is not NULL for value in values):
            stacked[name] = [value.cast(pl.Float64) for value in values]
    # Unlike select, with_columns broadcasts literals to the length of the table.
    if len(estimates) == 1:
        frame = table.with_columns(**{name: values[0] for name, values in stacked.items()})
        frame = frame.select(*columns, *stacked)
    else:
        frame = table.with_columns(
            **{name: pl.concat_list(values) for name, values in stacked.items()}
        )
        frame = frame.select(*columns, *stacked).explode(*stacked)
    return EstimateTable(frame, frozenset(stacked) - {METRIC_INDEX})


def concat_estimates(tables: Sequence[EstimateTable]) -> EstimateTable:
    frame = pl.concat([table.frame for table in tables], how="diagonal")
    return EstimateTable(frame, frozenset().union(*(table.fields for table in tables)))


def pivot_arms(frame: pl.LazyFrame, keys: Sequence[str], columns: Sequence[str]) -> pl.LazyFrame:
    """One row for each of `keys`, with `<column>_baseline` and `<column>_candidate`."""
    pivoted = [
        pl.when(pl.col(ARM) == arm).then(column).first(ignore_nulls=True).alias(f"{column}_{name}")
        for arm, name in enumerate(ARM_NAMES)
        for column in columns
    ]
    return frame.group_by(keys).agg(pivoted) if keys else frame.select(pivoted)


def select_by_range(
    ranges: Sequence[ValueRange], build_expr: Callable[[ValueRange], pl.Expr]
) -> pl.Expr:
    """For each row, `build_expr` of its metric's range. `ranges` is indexed by `METRIC_INDEX`."""
    first, *others = dict.fromkeys(ranges)
    result = build_expr(first)
    for value_range in others:
        indexes = [index for index, each in enumerate(ranges) if each == value_range]
        result = (
            pl.when(pl.col(METRIC_INDEX).is_in(indexes))
            .then(build_expr(value_range))
            .otherwise(result)
        )
    return result

"""From a z statistic to a p-value and an interval that agrees with it, and corrections."""

from collections.abc import Sequence

import polars as pl

from polars_f1.inference.distributions import compute_upper_tail
from polars_f1.inference.estimate import select_by_range
from polars_f1.inference.intervals import HIGH, LOW
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.ranges import ValueRange

DIFFERENCE, P_VALUE = "difference", "p_value"
difference = pl.col(DIFFERENCE)


def compute_difference(baseline: pl.Expr, candidate: pl.Expr) -> pl.Expr:
    change = candidate - baseline
    return pl.when(change.abs() < ROUNDING_TOLERANCE).then(0.0).otherwise(change).alias(DIFFERENCE)


def align_interval_with_test(
    frame: pl.LazyFrame,
    z_statistic: pl.Expr,
    margins: tuple[pl.Expr, pl.Expr],
    ranges: Sequence[ValueRange],
    z: float,
) -> pl.LazyFrame:
    """Add `P_VALUE`, and an interval that excludes 0 exactly when the test rejects.

    `margins` are the distances from `DIFFERENCE` to the lower and the upper end before alignment.
    """
    frame = frame.with_columns(
        z_statistic=z_statistic, lower_margin=margins[0], upper_margin=margins[1]
    )
    statistic, below, above = pl.col("z_statistic"), pl.col("lower_margin"), pl.col("upper_margin")
    magnitude, is_gain = difference.abs(), difference >= 0
    # The end that faces 0 moves, if necessary, to the side of 0 that the test requires. Far from 0
    # the test says little about that end, so it moves by at most a tenth of the difference.
    inner_end = magnitude - pl.when(is_gain).then(below).otherwise(above)
    inner_end = (
        pl.when(statistic > z)
        .then(pl.max_horizontal(inner_end, magnitude * (1 - z / statistic).clip(upper_bound=0.1)))
        .otherwise(pl.min_horizontal(inner_end, magnitude * (statistic / z - 1)))
    )
    low = pl.when(is_gain).then(inner_end).otherwise(difference - below)
    high = pl.when(is_gain).then(difference + above).otherwise(-inner_end)
    span = select_by_range(ranges, lambda each: pl.lit(each.span))
    is_defined = (difference + below + above).is_not_nan()
    return frame.with_columns(
        pl.when(is_defined).then(low.clip(-span, span)).alias(LOW),
        pl.when(is_defined).then(high.clip(-span, span)).alias(HIGH),
        pl.when(is_defined).then(2 * compute_upper_tail(statistic)).alias(P_VALUE),
    )


def adjust_p_values_holm(p_value: pl.Expr, family_keys: Sequence[str]) -> pl.Expr:
    """Holm's correction for the number of tests among the rows that share `family_keys`."""
    scaled = p_value * (p_value.count() - p_value.cum_count() + 1)
    return scaled.cum_max().clip(upper_bound=1).over(family_keys, order_by=p_value)

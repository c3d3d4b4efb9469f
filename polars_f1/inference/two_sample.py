"""The difference and the ratio of one model's values on two sets of rows."""

import math
from collections.abc import Sequence

import polars as pl

from polars_f1.inference.deviance import compute_deviance
from polars_f1.inference.estimate import ARM_NAMES, Estimate, EstimateTable, select_by_range
from polars_f1.inference.intervals import HIGH, LOW, SIZE_REDUCTION
from polars_f1.inference.p_values import align_interval_with_test, difference
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.ranges import ValueRange

RATIO, RATIO_LOW, RATIO_HIGH = "ratio", "ratio_low", "ratio_high"


def _read_arms(name: str) -> list[pl.Expr]:
    return [pl.col(f"{name}_{arm}") for arm in ARM_NAMES]


def _name_arms(name: str, values: Sequence[pl.Expr]) -> list[pl.Expr]:
    return [value.alias(f"{name}_{arm}") for arm, value in zip(ARM_NAMES, values, strict=True)]


def add_two_sample_test(
    table: EstimateTable, ranges: Sequence[ValueRange], z: float
) -> pl.LazyFrame:
    """`table` has `DIFFERENCE`, and each arm's estimate with its interval."""
    arms = table.read_arms()
    scale = _compute_overlap_scale(arms) if "covariance" in table.fields else pl.lit(1.0)
    values = [arm.value for arm in arms]
    lows, highs = _read_arms(LOW), _read_arms(HIGH)
    frame = table.frame.with_columns(
        *_name_arms(
            "lower_margin", [(v - low) * scale for v, low in zip(values, lows, strict=True)]
        ),
        *_name_arms(
            "upper_margin", [(high - v) * scale for v, high in zip(values, highs, strict=True)]
        ),
        *_name_arms("test_size", [_limit_size(*pair) / scale**2 for pair in (arms, arms[::-1])]),
    )
    # Newcombe's interval adds the margins of the two arms in quadrature.
    below, above = _read_arms("lower_margin"), _read_arms("upper_margin")
    errors = [arm.error.fill_null(0) for arm in arms]

    def combine_margins(reference: pl.Expr, candidate: pl.Expr) -> pl.Expr:
        if "error" not in table.fields:
            return (candidate**2 + reference**2).sqrt()
        # The error bounds are not random, so they add linearly.
        squares = [
            (margin - error * scale).clip(lower_bound=0) ** 2
            for margin, error in zip((reference, candidate), errors, strict=True)
        ]
        return (squares[0] + squares[1]).sqrt() + errors[0] + errors[1]

    margins = combine_margins(above[0], below[1]), combine_margins(below[0], above[1])
    frame = align_interval_with_test(frame, _compute_z_statistic(arms), margins, ranges, z)
    return _add_ratio(frame, values[0], values[1], ranges)


def _compute_overlap_scale(arms: Sequence[Estimate]) -> pl.Expr:
    """Clusters that span both arms move them together, which narrows their difference."""
    independent_variance = pl.sum_horizontal(arm.variance for arm in arms)
    variance_ratio = 1 - 2 * arms[1].covariance.fill_null(0) / independent_variance
    # The covariance does not describe the unsampled clusters behind a zero-failure bound.
    reduction = pl.max_horizontal(_read_arms(SIZE_REDUCTION))
    return pl.max_horizontal(variance_ratio.fill_nan(1).clip(lower_bound=0.01).sqrt(), reduction**4)


def _limit_size(own: Estimate, other: Estimate) -> pl.Expr:
    """A few rows without an error imply a larger effective sample than rows can provide."""
    design_factor = pl.max_horizontal(1, other.effective_sample_size / other.row_count)
    return pl.min_horizontal(own.effective_sample_size, own.row_count * design_factor)


def _compute_z_statistic(arms: Sequence[Estimate]) -> pl.Expr:
    """The test of two proportions, on the unit scale."""
    proportions, sizes = [arm.center for arm in arms], _read_arms("test_size")
    pooled = (proportions[0] * sizes[0] + proportions[1] * sizes[1]) / (sizes[0] + sizes[1])
    unit_difference = (proportions[1] - proportions[0]) * difference.sign()
    score = unit_difference / (pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1])).sqrt()
    deviances = [compute_deviance(*each, pooled) for each in zip(proportions, sizes, strict=True)]
    # In the far tail the score test and the G test each err on one side, so the smaller is used.
    statistic = pl.min_horizontal(score, pl.sum_horizontal(deviances).sqrt())
    errors = pl.sum_horizontal(arm.error for arm in arms)
    offset = pl.max_horizontal(0.0, *(arm.bias for arm in arms)) + errors
    statistic *= (1 - offset / difference.abs()).clip(0)
    return pl.when(unit_difference > ROUNDING_TOLERANCE).then(statistic).otherwise(0.0)


def _add_ratio(
    frame: pl.LazyFrame, reference: pl.Expr, value: pl.Expr, ranges: Sequence[ValueRange]
) -> pl.LazyFrame:
    """Add the ratio with Donner and Zou's interval. A metric that can be negative has none."""
    below, above = _read_arms("lower_margin"), _read_arms("upper_margin")
    product, low, high = value * reference, pl.col(LOW), pl.col(HIGH)

    def solve_quadratic(own_margin: pl.Expr, other_margin: pl.Expr) -> pl.Expr:
        discriminant = product**2 - (value**2 - own_margin**2) * (reference**2 - other_margin**2)
        return product + discriminant.clip(0).sqrt()

    ratio_low = (value**2 - below[1] ** 2) / solve_quadratic(below[1], above[0])
    ratio_high = solve_quadratic(above[1], below[0]) / (reference**2 - below[0] ** 2).clip(0)
    # The ends are read several times below, and planning time grows with expression size.
    frame = frame.with_columns(ratio_low.alias(RATIO_LOW), ratio_high.alias(RATIO_HIGH))
    ratio_low = pl.col(RATIO_LOW).fill_nan(0).clip(0)
    ratio_high = pl.col(RATIO_HIGH).fill_nan(math.inf)
    # The interval must exclude 1 exactly when that of the difference excludes 0.
    ratio_low = (
        pl.when((ratio_low > 1) != (low > 0))
        .then((1 + low / reference).clip(0))
        .otherwise(ratio_low)
    )
    ratio_high = (
        pl.when((ratio_high < 1) != (high < 0)).then(1 + high / reference).otherwise(ratio_high)
    )
    has_ratio = select_by_range(ranges, lambda each: pl.lit(each.lowest >= 0))
    return frame.with_columns(
        pl.when(has_ratio).then((value / reference).fill_nan(None)).alias(RATIO),
        pl.when(has_ratio, low.is_not_null()).then(ratio_low).alias(RATIO_LOW),
        pl.when(has_ratio, low.is_not_null()).then(ratio_high).alias(RATIO_HIGH),
    )

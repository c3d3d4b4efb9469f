"""Confidence intervals of one estimate: Wilson's, at the effective sample size."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_f1.inference.distributions import compute_critical_t
from polars_f1.inference.estimate import EstimateTable, select_by_range
from polars_f1.metrics.ranges import ValueRange

LOW, HIGH, SIZE_REDUCTION = "low", "high", "size_reduction"


def compute_wilson_bound(proportion: pl.Expr, sample_size: pl.Expr, z: float) -> pl.Expr:
    """The upper end of Wilson's interval, or the lower end if `z` is negative."""
    margin = z * (sample_size * proportion * (1 - proportion) + z**2 / 4).sqrt()
    return ((sample_size * proportion + z**2 / 2 + margin) / (sample_size + z**2)).clip(0, 1)


def compute_zero_failure_bound(cluster_count: pl.Expr, z: float) -> pl.Expr:
    """The upper end of Wilson's interval for 0 failures in `cluster_count` trials."""
    return z**2 / (cluster_count + z**2)


def compute_effective_sample_size(
    value: pl.Expr, variance: pl.Expr, sample_size: pl.Expr, value_range: ValueRange
) -> pl.Expr:
    """For the mean of `sample_size` rows. It equals `sample_size` if their values are 0 or 1."""
    proportion = value_range.to_unit(value_range.clip(value))
    # A pseudocount of 0.25 keeps the variance positive when the estimate is 0 or 1.
    pseudocount = 0.25 / sample_size
    unit_variance = variance * value_range.get_unit_derivative(proportion) ** 2
    return (proportion * (1 - proportion) + pseudocount) / (
        unit_variance + pseudocount / sample_size
    )


def add_intervals(table: EstimateTable, ranges: Sequence[ValueRange], z: float) -> EstimateTable:
    """Add `LOW` and `HIGH`. Also fill in `center`, and correct `effective_sample_size`."""
    estimate, by_range = table.read(), partial(select_by_range, ranges)
    unit_value, center, size = (
        pl.col("unit_value"),
        pl.col("center"),
        pl.col("effective_sample_size"),
    )
    to_unit = by_range(lambda each: each.to_unit(each.clip(estimate.value)))
    corrected_size = estimate.effective_sample_size
    if "degrees_of_freedom" in table.fields:
        corrected_size *= (z / compute_critical_t(z, estimate.degrees_of_freedom)) ** 2
    frame = table.frame.with_columns(
        unit_value=to_unit,
        center=pl.coalesce(estimate.center, to_unit),
        effective_sample_size=corrected_size,
    )
    if "cluster_count" in table.fields:
        frame = _apply_zero_failure_bound(table._replace(frame=frame), ranges, z)

    # However large the bias correction, the value keeps half its margin on either side.
    frame = frame.with_columns(
        unit_low=pl.min_horizontal(
            compute_wilson_bound(center, size, -z), compute_wilson_bound(unit_value, size, -z / 2)
        ),
        unit_high=pl.max_horizontal(
            compute_wilson_bound(center, size, z), compute_wilson_bound(unit_value, size, z / 2)
        ),
    )
    error = estimate.error.fill_null(0)
    low_shift = estimate.bias.fill_null(0) + error
    low = by_range(lambda each: each.clip(each.from_unit(pl.col("unit_low")) - low_shift))
    high = by_range(lambda each: each.clip(each.from_unit(pl.col("unit_high")) + error))
    included = [estimate.value, estimate.pessimistic_value.fill_nan(None)]
    is_defined = (estimate.value + center + size).is_not_nan()
    frame = frame.with_columns(
        pl.when(is_defined).then(pl.min_horizontal(low, *included)).alias(LOW),
        pl.when(is_defined).then(pl.max_horizontal(high, *included)).alias(HIGH),
    )
    return EstimateTable(frame, table.fields | {"center", "effective_sample_size"})


def _apply_zero_failure_bound(
    table: EstimateTable, ranges: Sequence[ValueRange], z: float
) -> pl.LazyFrame:
    """Reduce the effective sample size until the interval allows for unsampled failing clusters.

    A cluster-robust variance is 0 if no failing cluster was sampled. As in the rule of three, the
    proportion of such clusters may still be as high as the zero-failure bound.
    """
    estimate = table.read()
    proportion = compute_zero_failure_bound(estimate.cluster_count, z)
    if "failure_loss" in table.fields:
        loss = proportion * estimate.failure_loss
        proportion = pl.coalesce(
            select_by_range(ranges, lambda each: each.to_unit(loss)), proportion
        )
    bound, center, size = pl.col("failure_bound"), pl.col("center"), estimate.effective_sample_size
    distance = (bound - pl.min_horizontal(center, 1 - center)).clip(lower_bound=0)
    limit = z**2 * bound * (1 - bound) / distance**2
    return table.frame.with_columns(failure_bound=proportion).with_columns(
        size.clip(upper_bound=limit),
        (1 - limit / size).fill_nan(0).clip(lower_bound=0).alias(SIZE_REDUCTION),
    )

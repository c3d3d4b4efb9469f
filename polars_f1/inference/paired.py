"""The test and the interval of the difference between two models on the same rows."""

import math
from collections.abc import Sequence

import polars as pl

from polars_f1.inference.distributions import compute_critical_t, convert_t_to_z
from polars_f1.inference.estimate import Estimate, EstimateTable, select_by_range
from polars_f1.inference.intervals import compute_zero_failure_bound
from polars_f1.inference.p_values import align_interval_with_test, difference
from polars_f1.metrics.ranges import ValueRange

MIN_MARGIN_DEGREES = 5


def add_paired_test(table: EstimateTable, ranges: Sequence[ValueRange], z: float) -> pl.LazyFrame:
    """`table` has `DIFFERENCE`, and the fields that describe it. Add its interval and p-value."""
    estimate = table.read()
    critical = compute_critical_t(z, estimate.degrees_of_freedom.clip(MIN_MARGIN_DEGREES))
    # A few rows on which the models agree do not prove them equal. As in Agresti and Coull's
    # interval, a pseudocount of z^2 / 2 discordant rows is added to the variance.
    margin = critical * (estimate.variance + z**2 / 2 * estimate.step_squared).sqrt()
    margin += estimate.bias.fill_null(0) + estimate.error.fill_null(0)
    if "cluster_count" in table.fields:
        margin += _compute_unsampled_margin(estimate, ranges, z)
    return align_interval_with_test(
        table.frame, _compute_z_statistic(estimate), (margin, margin), ranges, z
    )


def _compute_z_statistic(estimate: Estimate) -> pl.Expr:
    """A score test where the estimator supplies one, as McNemar's is, and otherwise a t test."""
    # Between very different models the score statistic can be large while the difference is not,
    # so the Wald statistic must be significant too.
    score = estimate.null_value.abs() / estimate.null_variance.sqrt()
    wald = difference.abs() / pl.min_horizontal(estimate.variance, estimate.null_variance).sqrt()
    has_same_sign = (difference * estimate.null_value > 0) & estimate.null_value.is_not_nan()
    score_test = pl.when(has_same_sign).then(pl.min_horizontal(score, wald)).otherwise(0.0)

    # However similar they are, n units give no more evidence than a sign test on n would.
    excess = difference.abs() - estimate.bias.fill_null(0) - estimate.error.fill_null(0)
    variance = pl.max_horizontal(estimate.variance, excess**2 / (estimate.degrees_of_freedom + 1))
    t_as_z = convert_t_to_z(excess / variance.sqrt(), estimate.degrees_of_freedom.clip(1))
    t_test = pl.when(excess > 0).then(t_as_z).otherwise(0.0)
    return pl.when(estimate.null_value.is_null()).then(t_test).otherwise(score_test)


def _compute_unsampled_margin(
    estimate: Estimate, ranges: Sequence[ValueRange], z: float
) -> pl.Expr:
    """The margin for unsampled clusters in which only one model fails.

    It is the zero-failure bound if no cluster deviates from the mean difference. It decays with
    `imbalance`, to 0 where half of the clusters are on each side of that mean.
    """
    span = select_by_range(
        ranges, lambda each: pl.lit(each.span if math.isfinite(each.span) else 1.0)
    )
    proportion = compute_zero_failure_bound(estimate.cluster_count, z) * estimate.imbalance**3
    return proportion * pl.coalesce(estimate.failure_loss, span)

"""The significance of a slice's excess errors."""

import polars as pl

from polars_f1._polars import sum_sorted
from polars_f1.aggregation.weights import rows
from polars_f1.inference.deviance import compute_g_statistic
from polars_f1.inference.variance import MIN_CLUSTERS
from polars_f1.methods.slice_search.key_subsets import errors
from polars_f1.metrics.sufficient_statistics import UNIT

excess, total_rows, total_errors = map(pl.col, ("excess", "total_rows", "total_errors"))
eligible_sq, error_sq = pl.col("eligible_sq"), pl.col("error_sq")
# The variance of the excess, relative to that for independent rows of weight 1.
DESIGN_EFFECT = "design_effect"


def with_cluster_effect(slices: pl.LazyFrame, clusters: pl.LazyFrame | None) -> pl.LazyFrame:
    """`cluster_effect` is null if there are fewer than `MIN_CLUSTERS` clusters."""
    if clusters is None:
        return slices.with_columns(cluster_effect=1.0)
    return slices.join(_estimate_cluster_effect(clusters), how="cross")


def build_design_effect(is_weighted: bool) -> pl.Expr:
    effect = pl.lit(1.0)
    if is_weighted:
        # Errors may have larger weights than correct rows, as when they are undersampled.
        error_weight = (error_sq / errors).fill_nan(None)
        correct_weight = ((eligible_sq - error_sq) / (rows - errors)).fill_nan(None)
        rate = total_errors / total_rows
        by_outcome = (1 - rate) * error_weight + rate * correct_weight
        effect = pl.max_horizontal(by_outcome, eligible_sq / rows)
    return (effect * pl.col("cluster_effect")).alias(DESIGN_EFFECT)


def _estimate_cluster_effect(clusters: pl.LazyFrame) -> pl.LazyFrame:
    """The variance of the clusters' excess errors, relative to that for independent rows."""
    rate = pl.col("error_rate")
    variance = error_sq * (1 - rate) ** 2 + (eligible_sq - error_sq) * rate**2
    totals = clusters.group_by(UNIT).agg(
        rows.sum(), excess=(errors - rows * rate).sum(), variance=variance.sum()
    )
    ratio = sum_sorted(excess**2) / sum_sorted(pl.col("variance"))
    is_estimable = (rows > 0).sum() >= MIN_CLUSTERS
    return totals.select(cluster_effect=pl.when(is_estimable).then(ratio.fill_nan(1).clip(1)))


def compute_z_statistic(*, continuity_correction: bool) -> pl.Expr:
    """The root of the G statistic of the 2x2 table (slice, rest) by (error, correct).

    It is anticonservative at small counts. `continuity_correction` applies Yates' correction.
    """
    effect = pl.col(DESIGN_EFFECT).fill_null(1)
    correction = pl.min_horizontal(effect / 2, excess) if continuity_correction else pl.lit(0.0)
    slice_errors, slice_excess = errors - correction, excess - correction
    other_errors = total_errors - slice_errors
    cells = [
        (slice_errors, slice_excess),
        (rows - slice_errors, -slice_excess),
        (other_errors, -slice_excess),
        (total_rows - rows - other_errors, slice_excess),
    ]
    g_statistic = compute_g_statistic((count, count - delta, delta) for count, delta in cells)
    return (g_statistic / effect).sqrt()

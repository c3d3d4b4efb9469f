"""Shrinkage estimates of the sum of squared weights, for variances.

With heavy-tailed weights, a small sample usually lacks the large ones, so its observed squares make
an interval too narrow. They are shrunk toward the estimate from the whole slice, unless the weights
depend on the outcome, as they do under outcome-dependent sampling.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import apply_over_keys
from polars_f1.aggregation.weights import rows, weight, weight_sq

EXPECTED_WEIGHT_SQ = "expected_weight_sq"
# A combination's mean weight is pooled with the slice's if within this many standard errors.
MAX_Z_STATISTIC = 3
# At this row count, the observed and the expected squares have equal weight.
PRIOR_ROW_COUNT = 30
# The low-weight combinations of a slice share this many high-weight rows, at most half each.
PSEUDOCOUNT = 1
# A squared coefficient of variation below this is rounding error.
MIN_VARIATION = 1e-6


def add_expected_weight_sq(counts: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """`counts` has one row for each combination of truth and predictions in a slice."""

    def sum_over_slice(values: pl.Expr) -> pl.Expr:
        # Unlabelled rows whose weight was null have a weight of 0, and are excluded.
        return apply_over_keys(pl.when(weight > 0).then(values).sum(), keys)

    combination_mean = weight / rows
    # This is the squared coefficient of variation of the weights within a combination.
    variation = sum_over_slice(
        weight_sq / combination_mean / combination_mean - rows
    ) / sum_over_slice(rows - 1)
    counts = counts.with_columns(
        slice_mean=sum_over_slice(weight) / sum_over_slice(rows),
        variation=pl.when(variation.is_finite()).then(variation.clip(0)).otherwise(0.0),
    )
    slice_mean, variation = pl.col("slice_mean"), pl.col("variation")
    has_distinct_mean = (combination_mean / slice_mean - 1).abs() > MAX_Z_STATISTIC * (
        variation / rows
    ).sqrt()
    expected = weight * (
        pl.when(has_distinct_mean)
        .then(combination_mean * (1 + variation * (rows - 1) / rows))
        .otherwise(slice_mean * (1 + variation))
    )
    shrunk = expected * (weight_sq / expected) ** (rows / (rows + PRIOR_ROW_COUNT))
    # Weights that vary within combinations are not determined by the outcome. A low-weight
    # combination may then have unsampled rows of the slice's size-biased mean weight.
    is_low_weight = (
        has_distinct_mean & (combination_mean < slice_mean) & (variation > MIN_VARIATION)
    )
    pseudocount = PSEUDOCOUNT / sum_over_slice(is_low_weight).clip(lower_bound=2)
    unsampled = pseudocount * (sum_over_slice(weight_sq) / sum_over_slice(weight)) ** 2
    shrunk += pl.when(is_low_weight).then(unsampled).otherwise(0.0)
    shrunk = pl.when(weight > 0).then(shrunk).otherwise(0.0)
    return counts.with_columns(shrunk.alias(EXPECTED_WEIGHT_SQ)).drop("slice_mean", "variation")

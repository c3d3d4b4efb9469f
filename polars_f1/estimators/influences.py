"""The estimate of a metric of scores, from its value and the influence of each row."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import aggregate_by_keys
from polars_f1.inference.estimate import Estimate
from polars_f1.inference.intervals import compute_effective_sample_size
from polars_f1.inference.variance import ClusterTerms, Variance, compute_cluster_variances
from polars_f1.metrics.ranges import ValueRange
from polars_f1.metrics.sufficient_statistics import UNIT, WEIGHT, WEIGHT_SQ

# The change in the estimate per unit of a row's weight, and the row's part of the data behind it.
INFLUENCE, PROPORTION = "influence", "proportion"
MIN_INTERVAL_DEGREES = 5


def compute_influence_variance(
    influences: pl.LazyFrame, groups: Sequence[str], has_clusters: bool
) -> tuple[pl.LazyFrame, Variance]:
    """A row for each of `groups`, and how to read its variance.

    `influences` has `INFLUENCE`, `PROPORTION`, `WEIGHT` and `WEIGHT_SQ`. It has `UNIT` if several
    of its rows come from one input row or cluster.
    """
    influence = pl.col(INFLUENCE)
    if has_clusters:
        clusters = influences.group_by(*groups, UNIT).agg(
            (influence * pl.col(WEIGHT)).sum(), pl.sum(PROPORTION)
        )
        table, (variance,) = compute_cluster_variances(
            clusters, groups, [ClusterTerms(influence, pl.col(PROPORTION))]
        )
        return table, variance
    if UNIT in influences.collect_schema():
        influences = influences.group_by(*groups, UNIT).agg(influence.sum(), pl.first(WEIGHT_SQ))
    square_sum = (influence**2 * pl.col(WEIGHT_SQ)).sum().alias("square_sum")
    return aggregate_by_keys(influences, groups, [square_sum]), Variance(pl.col("square_sum"))


def build_mean_estimate(
    value: pl.Expr, variance: Variance, sample_size: pl.Expr, value_range: ValueRange
) -> Estimate:
    """The estimate of a value that behaves like the mean of `sample_size` rows."""
    degrees = pl.min_horizontal(variance.degrees_of_freedom, sample_size - 1)
    return Estimate(
        **variance._replace(degrees_of_freedom=degrees.clip(MIN_INTERVAL_DEGREES))._asdict(),
        value=value.fill_nan(None),
        effective_sample_size=compute_effective_sample_size(
            value, variance.variance, sample_size, value_range
        ),
    )


def build_difference_estimate(variance: Variance, sample_size: pl.Expr) -> Estimate:
    """The uncertainty of the difference of two such values, for a t test."""
    degrees = pl.min_horizontal(variance.degrees_of_freedom, sample_size - 1)
    return Estimate(
        **variance._replace(degrees_of_freedom=degrees)._asdict(),
        step_squared=0.25 / sample_size**2,
    )

"""The variance of an estimate from the influences of its sampling units.

The influence of a row or cluster is the first-order change in the estimate that it causes. By the
delta method, the variance is the sum of the squared influences.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys, sum_sorted
from polars_f1.inference.estimate import NULL
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.sufficient_statistics import ARM, UNIT

# With fewer clusters than this the variance is too uncertain, and is null.
MIN_CLUSTERS = 10


class Variance(NamedTuple):
    """Fields of an `Estimate`.

    Attributes
    ----------
    cluster_count
        The effective number of clusters.
    imbalance
        1 minus twice the proportion of clusters whose influence has the less frequent sign.
    covariance
        Of the two arms of a comparison between groups, from clusters that span both.
    """

    variance: pl.Expr
    degrees_of_freedom: pl.Expr = NULL
    cluster_count: pl.Expr = NULL
    imbalance: pl.Expr = NULL
    covariance: pl.Expr = NULL


class ClusterTerms(NamedTuple):
    """A cluster's total influence, and its proportion of the data behind the estimate."""

    influence: pl.Expr
    proportion: pl.Expr


def compute_satterthwaite_degrees(square_sum: pl.Expr, fourth_power_sum: pl.Expr) -> pl.Expr:
    """The degrees of freedom of a variance that a few large influences dominate."""
    return (2 * square_sum**2 / fourth_power_sum).fill_nan(None)


def compute_cluster_variances(
    clusters: pl.LazyFrame, groups: Sequence[str], terms: Sequence[ClusterTerms]
) -> tuple[pl.LazyFrame, list[Variance]]:
    """A row for each of `groups`, and how to read the variance of each of `terms` from it.

    `clusters` has one row for each group and `UNIT`.
    """
    columns: list[pl.Expr] = []
    aggregates: list[pl.Expr] = []
    products: list[pl.Expr] = []
    variances = []
    for index, term in enumerate(terms):
        proportion, influence = pl.col(f"proportion:{index}"), pl.col(f"influence:{index}")
        clusters = clusters.with_columns(term.proportion.alias(f"proportion:{index}"))
        # A large cluster pulls the estimate towards itself. As in the CR3 estimator, dividing by
        # 1 minus its leverage restores its influence.
        corrected = term.influence / (1 - proportion).clip(lower_bound=0.01)
        columns.append(corrected.alias(f"influence:{index}"))
        fields = _aggregate_clusters(influence, proportion)
        aggregates += [value.alias(f"{name}:{index}") for name, value in fields.items()]
        names = list(fields)
        if ARM in groups:
            baseline, candidate = ((influence * (pl.col(ARM) == arm)).sum() for arm in (0, 1))
            products.append((baseline * candidate).alias(f"covariance:{index}"))
            names.append("covariance")
        variances.append(Variance(**{name: pl.col(f"{name}:{index}") for name in names}))
    clusters = clusters.with_columns(columns)
    if not products:
        return aggregate_by_keys(clusters, groups, aggregates), variances
    clusters, comparison_keys = clusters.cache(), [key for key in groups if key != ARM]
    covariances = aggregate_by_keys(
        clusters.group_by(*comparison_keys, UNIT).agg(products),
        comparison_keys,
        [sum_sorted(pl.col(product.meta.output_name())) for product in products],
    )
    return join_on_keys(
        aggregate_by_keys(clusters, groups, aggregates), covariances, comparison_keys
    ), variances


def _aggregate_clusters(influence: pl.Expr, proportion: pl.Expr) -> dict[str, pl.Expr]:
    count = (proportion > 0).sum().cast(pl.Float64)
    variance = sum_sorted(influence**2) * (count - 1) / count
    entropy = -sum_sorted(
        pl.when(proportion > 0).then(proportion * proportion.log()).otherwise(0.0)
    )
    sign_counts = [(sign * influence > ROUNDING_TOLERANCE).sum() for sign in (1, -1)]
    return {
        "variance": pl.when(count >= MIN_CLUSTERS).then(variance),
        "degrees_of_freedom": count - 1,
        # The perplexity of the proportions equals the number of clusters if their sizes are equal.
        "cluster_count": entropy.exp(),
        "imbalance": (1 - 2 * pl.min_horizontal(sign_counts) / count).clip(0, 1),
    }

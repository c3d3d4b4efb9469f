"""The variance that post-stratification removes, since the size of each stratum is known.

Inverse-probability weights give a stratum of N rows and n labels the variance N²/n (S² + m²), where
m and S² are the mean and the variance of its influences. The unlabelled rows show its size, so only
N m² of the second term remains, as if all rows were labelled.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys, sum_sorted
from polars_f1.estimators.labels.gradients import Linearization
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.metrics.sufficient_statistics import (
    ARM,
    LABELLED,
    ROWS,
    SAMPLING_STRATUM,
    UNIT,
    WEIGHT,
)

label_count, size, excess = pl.col("label_count"), pl.col("stratum_size"), pl.col("excess")


def compute_variance_reductions(
    gradients: pl.LazyFrame,
    contributions: pl.LazyFrame,
    joined: pl.LazyFrame,
    influences: Sequence[pl.Expr],
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
) -> tuple[pl.LazyFrame, list[pl.Expr]]:
    """A row for each group of `scope`, and how to read the reduction of each linearization.

    `joined` and `influences` give the part of an influence that is a contribution's own.
    """
    stratum_keys = [*scope.keys, SAMPLING_STRATUM]
    labelled = contributions.filter(LABELLED.name)
    if scope.is_paired:
        labelled = labelled.filter(pl.col(ARM) == 0)
    strata = (
        labelled.group_by(stratum_keys)
        .agg(label_count=pl.sum(ROWS), stratum_size=pl.sum(WEIGHT))
        .filter(label_count > 1)  # One label cannot tell m² from S².
        .with_columns(excess=size**2 / label_count - size)
        .cache()
    )
    own_influences, moments, sums, shared_terms, reductions = {}, {}, {}, {}, []
    for each, influence in zip(linearizations, influences, strict=True):
        if each.statistic.ignores_weights or not each.statistic.needs_truth:
            reductions.append(pl.lit(0.0))
            continue
        name, own = each.get_column_name, pl.col(each.key)
        own_influences[each.key] = influence.sum()
        moments[name("mean")] = sum_sorted(pl.col(WEIGHT) * own)
        moments[name("mean_square")] = sum_sorted(pl.col(WEIGHT) * own**2)
        mean, mean_square = pl.col(name("mean")) / size, pl.col(name("mean_square")) / size
        unbiased_square = (label_count * mean**2 - mean_square) / (label_count - 1)
        sums[name("excess_square")] = sum_sorted(excess * unbiased_square)
        sums[name("excess_mean")] = sum_sorted(excess * mean)
        derivatives = [each.read_derivative(v) for v in each.statistic.variables if v.whole]
        shared_terms[name("common")] = sum_sorted(
            pl.sum_horizontal(0.0 * LABELLED.read(ROWS), *derivatives)
        )
        shared = pl.col(name("common"))
        cross_terms = shared * (2 * pl.col(name("excess_mean")).fill_null(0) + shared * excess)
        reductions.append((pl.col(name("excess_square")).fill_null(0) + cross_terms).fill_null(0))

    groups = [*scope.groups, SAMPLING_STRATUM]
    units = joined.group_by(*groups, UNIT).agg(pl.first(WEIGHT), **own_influences)
    by_stratum = join_on_keys(units.group_by(groups).agg(**moments), strata, stratum_keys, "inner")
    table = aggregate_by_keys(
        gradients, scope.groups, [v.alias(k) for k, v in shared_terms.items()]
    )
    totals = aggregate_by_keys(by_stratum, scope.groups, [v.alias(k) for k, v in sums.items()])
    table = join_on_keys(table, totals, scope.groups)
    slice_totals = aggregate_by_keys(strata, scope.keys, [sum_sorted(excess)])
    return join_on_keys(table, slice_totals, scope.keys), reductions

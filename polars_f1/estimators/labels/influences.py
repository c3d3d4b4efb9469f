"""The variance of a statistic of labels, from its gradient and the contributions of the rows.

A row adds to the complements, such as tn, of every class that it has no contribution for. So its
influence has a part that all rows share and a part of its own. Keeping the two apart makes the cost
follow the classes plus the contributions, and not their product.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import polars as pl

from polars_f1._polars import (
    aggregate_by_keys,
    apply_over_keys,
    join_on_keys,
    sum_in_fixed_point,
    sum_sorted,
)
from polars_f1.aggregation.squared_weights import EXPECTED_WEIGHT_SQ
from polars_f1.estimators.labels.batches import concat_batches, split_key_values
from polars_f1.estimators.labels.gradients import Linearization, add_gradients
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.estimators.labels.stratification import compute_variance_reductions
from polars_f1.inference.variance import (
    MIN_CLUSTERS,
    ClusterTerms,
    Variance,
    compute_cluster_variances,
    compute_satterthwaite_degrees,
)
from polars_f1.metrics.averaging import Statistic
from polars_f1.metrics.sufficient_statistics import (
    LABEL,
    ROWS,
    SAMPLING_STRATUM,
    UNIT,
    WEIGHT_SQ,
    WEIGHTED,
)

# A cluster's part of a complement is a difference of sums. Below this it is rounding error, which
# must not make the cluster count.
MIN_PROPORTION = 1e-14


def compute_variances(
    sums: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
) -> tuple[pl.LazyFrame, pl.LazyFrame, list[Variance]]:
    """`sums` with the gradients; a row for each group of `scope`; its variance expressions."""
    sizes = [_linearize_sample_size(each) for each in linearizations if scope.has_clusters]
    gradients = add_gradients(sums, scope, [*linearizations, *sizes])

    def build_plan(
        gradients: pl.LazyFrame, contributions: pl.LazyFrame
    ) -> tuple[pl.LazyFrame, list[Variance]]:
        if scope.has_clusters:
            return _sum_cluster_influences(gradients, contributions, scope, linearizations, sizes)
        return _compute_row_variances(gradients, contributions, scope, linearizations)

    table, variances = build_plan(gradients, contributions)
    # The leverage correction is not linear, so it needs each cluster's influence on each class.
    pairs_classes_with_clusters = (
        scope.has_clusters
        and scope.per_class
        and any(
            variable.whole
            for each in (*linearizations, *sizes)
            for variable in each.statistic.variables
        )
    )
    batch_keys = [LABEL] if pairs_classes_with_clusters else scope.window_keys
    if not batch_keys:
        return gradients, table, variances

    def build_batch_plans(
        gradients: pl.DataFrame, contributions: pl.DataFrame
    ) -> Iterator[pl.LazyFrame]:
        product_rows = contributions.height
        if pairs_classes_with_clusters:
            cluster_count = contributions.select(*scope.arm_keys, UNIT).n_unique()
            product_rows = cluster_count * gradients.get_column(LABEL).n_unique()
        for values in split_key_values(gradients.select(batch_keys), product_rows):
            batch = gradients.lazy().join(values, on=batch_keys, how="semi", nulls_equal=True)
            yield build_plan(batch, contributions.lazy())[0]

    table = concat_batches([gradients, contributions], build_batch_plans, table.collect_schema())
    return gradients, table, variances


def _sum_cluster_influences(
    gradients: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
    sizes: Sequence[Linearization],
) -> tuple[pl.LazyFrame, list[Variance]]:
    clusters = _sum_by_cluster(gradients, contributions, scope, [*linearizations, *sizes])
    terms = []
    for each, size in zip(linearizations, sizes, strict=True):
        proportion = pl.col(size.key) / apply_over_keys(sum_sorted(pl.col(size.key)), scope.groups)
        proportion = pl.when(proportion.abs() < MIN_PROPORTION).then(0.0).otherwise(proportion)
        if each.is_null_hypothesis:  # These influences are measured from 0, so none has leverage.
            proportion = proportion.sign() * 1e-300
        terms.append(ClusterTerms(pl.col(each.key), proportion))
    return compute_cluster_variances(clusters, scope.groups, terms)


@lru_cache(maxsize=256)
def _linearize_sample_size(linearization: Linearization) -> Linearization:
    """A sample size is linear in the sums, so its gradient gives each cluster's part of it.

    It is cached, since the identity of its statistic is a key of the cache of gradients.
    """
    sample_size = linearization.statistic.sample_size
    statistic = Statistic(
        lambda total: total(sample_size),
        sample_size,
        ignores_weights=linearization.statistic.ignores_weights,
    )
    return Linearization(
        linearization.get_column_name("size"), statistic, linearization.get_counts, is_signed=False
    )


def join_own_influences(
    gradients: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
) -> tuple[pl.LazyFrame, list[pl.Expr]]:
    """The contributions with their class's coefficients, and the influence per unit of weight."""
    available = contributions.collect_schema().names()
    coefficients, influences = {}, []
    for each in linearizations:
        products = [pl.lit(0.0)]
        for statistic, coefficient in each.get_coefficients().items():
            if statistic.name in available:
                name = each.get_column_name(f"coefficient:{statistic.name}")
                coefficients[name] = coefficient
                products.append(pl.col(statistic.name) * pl.col(name))
        influences.append(pl.sum_horizontal(products[1:] or products))
    class_keys = [*scope.arm_keys, LABEL]
    return join_on_keys(
        contributions, gradients.select(*class_keys, **coefficients), class_keys, "inner"
    ), influences


def _compute_row_variances(
    gradients: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
) -> tuple[pl.LazyFrame, list[Variance]]:
    joined, influences = join_own_influences(gradients, contributions, scope, linearizations)
    available = contributions.collect_schema().names()
    own_influences: list[pl.Expr] = []
    moments: dict[str, pl.Expr] = {}
    shared_terms: dict[str, pl.Expr] = {}
    variances = []
    for each, influence in zip(linearizations, influences, strict=True):
        weights, name = each.statistic.select_weights(scope.weights), each.get_column_name
        own, weight_sq = pl.col(each.key), pl.col(ROWS)
        if weights == WEIGHTED:
            weight_sq = pl.col(WEIGHT_SQ if each.is_null_hypothesis else EXPECTED_WEIGHT_SQ)
        total = influence.sum() if weights == WEIGHTED else sum_in_fixed_point(influence)
        own_influences.append(total.alias(each.key))
        moments[name("square_sum")] = sum_sorted(weight_sq * own**2)
        variance = Variance(pl.col(name("square_sum")).fill_null(0))
        if scope.has_entities:
            moments[name("fourth_power_sum")] = sum_sorted((weight_sq * own**2) ** 2 / pl.col(ROWS))
            degrees = compute_satterthwaite_degrees(
                variance.variance, pl.col(name("fourth_power_sum"))
            )
            variance = variance._replace(
                degrees_of_freedom=degrees.fill_null(0).clip(MIN_CLUSTERS - 1)
            )
        for complement in (variable for variable in each.statistic.variables if variable.whole):
            members = [complement, *(part for part in complement.parts if part.name in available)]
            all_weight_sq = pl.sum_horizontal(member.read(weights.weight_sq) for member in members)
            moments[name("own_sum")] = sum_sorted(weight_sq * own)
            shared_terms[name("shared")] = sum_sorted(each.read_derivative(complement))
            shared_terms[name("weight_sq")] = all_weight_sq.max()
            shared, own_sum = pl.col(name("shared")), pl.col(name("own_sum")).fill_null(0)
            cross_terms = shared * (2 * own_sum + shared * pl.col(name("weight_sq")))
            variance = variance._replace(
                variance=(variance.variance + cross_terms).clip(lower_bound=0)
            )
        variances.append(variance)

    weight_columns = [name for name in (ROWS, WEIGHT_SQ, EXPECTED_WEIGHT_SQ) if name in available]

    def sum_moments(gradients: pl.LazyFrame, contributions: pl.LazyFrame) -> pl.LazyFrame:
        joined, _ = join_own_influences(gradients, contributions, scope, linearizations)
        units = joined.group_by(*scope.groups, UNIT).agg(
            pl.col(weight_columns).first(), *own_influences
        )
        return aggregate_by_keys(
            units, scope.groups, [value.alias(name) for name, value in moments.items()]
        )

    if scan_contributions := scope.scan_contributions:
        schema = sum_moments(gradients, contributions.with_row_index(UNIT)).collect_schema()

        def accumulate_moments(gradients: pl.DataFrame) -> list[pl.LazyFrame]:
            totals = pl.LazyFrame(schema=schema)
            for batch in scan_contributions(gradients):
                parts = pl.concat([totals, sum_moments(gradients.lazy(), batch)])
                totals = aggregate_by_keys(parts, scope.groups, [pl.sum(*moments)]).collect().lazy()
            return [totals]

        table = concat_batches([gradients], accumulate_moments, schema)
    else:
        table = sum_moments(gradients, contributions)
    if shared_terms:
        columns = [value.alias(name) for name, value in shared_terms.items()]
        table = join_on_keys(
            aggregate_by_keys(gradients, scope.groups, columns), table, scope.groups
        )
    is_reducible = any(
        each.statistic.needs_truth and not each.statistic.ignores_weights for each in linearizations
    )
    if SAMPLING_STRATUM in available and is_reducible:
        reduction_table, reductions = compute_variance_reductions(
            gradients, contributions, joined, influences, scope, linearizations
        )
        table = join_on_keys(table, reduction_table, scope.groups)
        variances = [
            variance._replace(variance=(variance.variance - reduction).clip(lower_bound=0))
            for variance, reduction in zip(variances, reductions, strict=True)
        ]
    return table, variances


def _sum_by_cluster(
    gradients: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    linearizations: Sequence[Linearization],
) -> pl.LazyFrame:
    """For each estimate and cluster, its total influence under the key of each linearization."""
    joined, influences = join_own_influences(gradients, contributions, scope, linearizations)
    own_parts, shared_parts, cluster_totals, derivatives = {}, {}, {}, {}
    for each, influence in zip(linearizations, influences, strict=True):
        weight = each.statistic.select_weights(scope.weights).weight
        own_parts[each.key] = influence * pl.col(weight)
        products = [pl.lit(0.0)]
        # Every row of a cluster adds to the complements of every class.
        for complement in each.statistic.variables:
            for whole in complement.whole:
                name = each.get_column_name(f"shared:{whole.name}")
                derivatives[name] = sum_sorted(each.read_derivative(complement))
                cluster_totals[whole.get_column_name(weight)] = (
                    pl.col(whole.name) * pl.col(weight)
                ).sum()
                products.append(pl.col(name) * whole.read(weight))
        shared_parts[each.key] = pl.sum_horizontal(products)
    parts = [joined.select(*scope.groups, UNIT, **own_parts)]
    if derivatives:
        estimate_keys = [*scope.arm_keys, LABEL] if scope.per_class else scope.arm_keys
        by_estimate = aggregate_by_keys(
            gradients, estimate_keys, [v.alias(k) for k, v in derivatives.items()]
        )
        by_cluster = contributions.group_by(*scope.arm_keys, UNIT).agg(**cluster_totals)
        shared = join_on_keys(by_cluster, by_estimate, scope.arm_keys, "inner")
        parts.append(shared.with_columns(**shared_parts).select(*scope.groups, UNIT, *shared_parts))
    sum_values = pl.Expr.sum if scope.weights == WEIGHTED else sum_in_fixed_point
    return (
        pl.concat(parts)
        .group_by(*scope.groups, UNIT)
        .agg(sum_values(pl.col(key)) for key in own_parts)
    )

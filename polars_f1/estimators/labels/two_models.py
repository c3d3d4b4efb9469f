"""The uncertainty of the difference between two models' metrics of labels.

The score test takes the gradient at the mean of the two models' sums, which is where both would be
if the models were equal. A row on which they agree then has no influence.
"""

from collections.abc import Mapping

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys, sum_sorted
from polars_f1.estimators.labels.gradients import Linearization
from polars_f1.estimators.labels.influences import compute_variances
from polars_f1.estimators.labels.pseudocounts import add_pseudocounts, read_typical_weight
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.inference.estimate import Estimate
from polars_f1.metrics.confusion_counts import ConfusionCounts, read_counts
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import (
    LABEL,
    SufficientStatistic,
    WeightColumns,
    get_adjacent_statistics,
)


def estimate_difference_uncertainty(
    sums: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    metrics: Mapping[int, Metric],
) -> tuple[pl.LazyFrame, dict[int, Estimate]]:
    """A row for each of the scope's groups, and the fields to read from it."""
    observed, null, means, terms, weighted_statistics = [], [], {}, [], []
    for metric in metrics.values():
        statistic, weights = metric.statistic, metric.statistic.select_weights(scope.weights)
        observed.append(Linearization(f"metric:{metric.name}", statistic, _read_observed_counts))
        null.append(
            Linearization(
                f"null:{metric.name}", statistic, _read_mean_counts, is_null_hypothesis=True
            )
        )
        for each in statistic.inputs:
            mean = each.read(weights.weight).mean().over(*scope.keys, LABEL)
            means[each.get_column_name(f"{weights.weight}_mean")] = mean
        terms += _list_class_terms(observed[-1], null[-1], weights)
        for variable in statistic.variables:
            weighted_statistics += [variable, *get_adjacent_statistics(variable)[:1]]
    sums = add_pseudocounts(sums.with_columns(**means), scope, weighted_statistics)
    gradients, variance_table, variances = compute_variances(
        sums, contributions, scope, [*observed, *null]
    )
    table = aggregate_by_keys(gradients, scope.groups, map(sum_sorted, terms))

    estimates = {}
    for position, index in enumerate(metrics):
        name = observed[position].get_column_name
        squares, fourth_powers = pl.col(name("step_squares")), pl.col(name("step_fourth_powers"))
        estimates[index] = Estimate(
            **variances[position]._asdict(),
            null_value=pl.col(name("null_value")),
            null_variance=variances[len(metrics) + position].variance,
            step_squared=pl.when(squares > 0).then(fourth_powers / squares).otherwise(0.0),
        )
    return join_on_keys(table, variance_table, scope.groups), estimates


def _read_observed_counts(weights: WeightColumns) -> ConfusionCounts:
    return read_counts(weights.weight)


def _read_mean_counts(weights: WeightColumns) -> ConfusionCounts:
    return read_counts(f"{weights.weight}_mean")


def _list_class_terms(
    observed: Linearization, null: Linearization, weights: WeightColumns
) -> list[pl.Expr]:
    """What each class and arm adds to the score statistic and to the moments of the step."""
    variables, mean_counts = observed.statistic.variables, _read_mean_counts(weights)
    null_value = pl.sum_horizontal(
        null.read_derivative(each) * (each.read(weights.weight) - mean_counts.read(each).value)
        for each in variables
    )

    def read_derivative(statistic: SufficientStatistic) -> pl.Expr:
        return observed.read_derivative(statistic) if statistic in variables else pl.lit(0.0)

    # A step is the change in the statistic when one row moves between two adjacent sums.
    steps = {}
    for source in variables:
        for target in get_adjacent_statistics(source)[:1]:
            weight = pl.max_horizontal(
                read_typical_weight(source, weights), read_typical_weight(target, weights)
            )
            steps[frozenset((source, target))] = (
                read_derivative(source) - read_derivative(target)
            ) * weight
    step_squared = pl.sum_horizontal(0.0 * null_value, *(step**2 for step in steps.values()))
    return [
        null_value.alias(observed.get_column_name("null_value")),
        step_squared.alias(observed.get_column_name("step_squares")),
        (step_squared**2).alias(observed.get_column_name("step_fourth_powers")),
    ]

"""The uncertainty of one model's metrics of labels."""

import math
from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from polars_f1._polars import join_on_keys
from polars_f1.estimators.labels.gradients import Linearization
from polars_f1.estimators.labels.influences import compute_variances
from polars_f1.estimators.labels.pseudocounts import (
    PSEUDOCOUNT,
    add_pseudocounts,
    read_pessimistic_counts,
    read_smoothed_counts,
    read_typical_weight,
)
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.inference.estimate import NULL, Estimate
from polars_f1.inference.variance import Variance
from polars_f1.metrics.averaging import ClassTerm
from polars_f1.metrics.confusion_counts import ConfusionCounts, Formula, read_counts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.ranges import CORRELATION
from polars_f1.metrics.sufficient_statistics import ROWS, ClassFlag, WeightColumns
from polars_f1.metrics.totals import SharedTerms

# Classes with one or two rows indicate unseen classes, which no bias correction can allow for.
IS_RARE = read_counts(ROWS).positives.value.is_between(1, 2)
MIN_RARE_CLASSES = 5


def estimate_uncertainty(
    sums: pl.LazyFrame,
    contributions: pl.LazyFrame,
    scope: EstimateScope,
    metrics: Mapping[int, Metric],
    terms: list[pl.Expr],
    z: float,
) -> tuple[pl.LazyFrame, dict[int, Estimate]]:
    """A row for each estimate, with the totals of `terms`, and the fields to read from it."""
    linearizations = [_linearize(metric) for metric in metrics.values()]
    variables = [variable for metric in metrics.values() for variable in metric.statistic.variables]
    sums = add_pseudocounts(sums, scope, variables)
    gradients, variance_table, variances = compute_variances(
        sums, contributions, scope, linearizations
    )
    own_terms, intermediates = _build_intermediates(tuple(metrics.values()), scope.weights, z)
    table = scope.sum_terms(gradients, [*terms, *own_terms]).with_columns(intermediates)
    estimates = {
        index: _read_estimate(metric, variance, scope, z)
        for (index, metric), variance in zip(metrics.items(), variances, strict=True)
    }
    return join_on_keys(table, variance_table, scope.groups), estimates


def _linearize(metric: Metric) -> Linearization:
    # Like an average, a correlation depends on a small class as much as on a large one.
    is_sensitive = bool(metric.statistic.with_class_term) or metric.value_range == CORRELATION
    return Linearization(
        f"metric:{metric.name}",
        metric.statistic,
        read_smoothed_counts,
        corrects_small_classes=is_sensitive,
    )


@lru_cache(maxsize=64)
def _build_intermediates(
    metrics: tuple[Metric, ...], input_weights: WeightColumns, z: float
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The terms to sum over classes, and the columns of `_read_estimate` from their totals."""
    terms, columns = SharedTerms("interval_total"), []
    for metric in metrics:
        statistic, value_range, linearization = (
            metric.statistic,
            metric.value_range,
            _linearize(metric),
        )
        weights = statistic.select_weights(input_weights)
        observed = terms.build_total(read_counts(weights.weight))
        smoothed = terms.build_total(read_smoothed_counts(weights))
        pessimistic = terms.build_total(read_pessimistic_counts(weights, z**2))
        steps = [
            linearization.read_derivative(each) * read_typical_weight(each, weights)
            for each in statistic.variables
        ]
        corrected, rare_proportion = statistic, pl.lit(0.0)
        if statistic.with_class_term:
            corrected = statistic.with_class_term(_build_jackknife_term(weights))
            has_rare_classes = (
                terms.add_term(IS_RARE & pl.col(ClassFlag.AVERAGED)) >= MIN_RARE_CLASSES
            )
            rare_mean = statistic.with_class_term(
                lambda _, weight: lambda c: weight(c).where(IS_RARE)
            )
            rare_proportion = has_rare_classes * rare_mean.formula(observed).value
        intermediates = {
            "smoothed": value_range.to_unit(value_range.clip(statistic.formula(smoothed).value)),
            "center": value_range.to_unit(value_range.clip(corrected.formula(observed).value)),
            "pessimistic": value_range.clip(statistic.formula(pessimistic).value),
            "rare_proportion": rare_proportion,
            "observed_proportion": (
                observed(statistic.sample_size) / smoothed(statistic.sample_size)
            ).value,
            "row_count": terms.build_total(read_counts(ROWS))(statistic.sample_size).value,
            "pseudo_variance": terms.add_term(
                PSEUDOCOUNT * pl.sum_horizontal(step**2 for step in steps)
            ),
        }
        columns += [
            value.alias(linearization.get_column_name(name))
            for name, value in intermediates.items()
        ]
    return terms.columns, columns


def _read_estimate(metric: Metric, variance: Variance, scope: EstimateScope, z: float) -> Estimate:
    def read(name: str) -> pl.Expr:
        return pl.col(_linearize(metric).get_column_name(name))

    # For a plain proportion, this effective sample size is the number of rows.
    proportion = read("smoothed")
    unit_variance = variance.variance + read("pseudo_variance")
    unit_variance *= metric.value_range.get_unit_derivative(proportion) ** 2
    size = proportion * (1 - proportion) / unit_variance * read("observed_proportion")
    size = pl.when(unit_variance == 0).then(read("row_count")).otherwise(size)
    if metric.statistic.with_class_term:
        size = pl.when(read("rare_proportion") <= z * variance.variance.sqrt()).then(size)
    return Estimate(
        **variance._asdict(),
        effective_sample_size=size,
        center=read("center"),
        pessimistic_value=read("pessimistic"),
        row_count=NULL if scope.has_clusters else read("row_count"),
    )


def _build_jackknife_term(weights: WeightColumns) -> ClassTerm:
    """A class's term minus its jackknife bias, which does not average out over classes."""

    def build_term(formula: Formula, class_weight: Formula) -> Formula:
        def compute_corrected(c: ConfusionCounts) -> DualExpr:
            value = formula(c).value
            result = value * class_weight(c).value
            for variable in formula(c.with_gradients()).gradient:
                count = c.read(variable)
                # One row in a trillion would be lost to rounding, so more is removed there.
                row_weight = variable.read(weights.weight_sq) / count.value
                removed = DualExpr(row_weight.clip(count.value * 1e-8, count.value))
                reduced = c.with_value(variable, count - removed)
                bias = (
                    count / removed * (formula(reduced) - DualExpr(value)) * class_weight(reduced)
                )
                result -= bias.value.replace(pl.lit(math.nan, pl.Float64), pl.lit(0.0, pl.Float64))
            return DualExpr(result)

        return compute_corrected

    return build_term

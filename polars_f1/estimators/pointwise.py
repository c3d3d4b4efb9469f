"""The estimator for pointwise metrics. Their variances follow from moments, so they stream."""

import math
from collections.abc import Mapping, Sequence

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys
from polars_f1.aggregation.moments import (
    Moment,
    get_error_moment,
    has_heavy_tail,
    list_mean_moments,
    list_variance_moments,
)
from polars_f1.aggregation.pointwise import (
    aggregate_moments,
    build_inclusion_mask,
    get_bin_column,
    get_definition,
    get_unscored_column,
    is_labelled,
)
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.estimators.base import SliceTotal
from polars_f1.estimators.influences import build_difference_estimate, build_mean_estimate
from polars_f1.estimators.null_model import linearize_d2_moments
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.estimate import (
    NULL,
    Estimate,
    EstimateTable,
    concat_estimates,
    stack_estimates,
)
from polars_f1.inference.variance import (
    ClusterTerms,
    Variance,
    compute_cluster_variances,
    compute_satterthwaite_degrees,
)
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import ARM, ROWS, UNIT, ClassFlag
from polars_f1.spec.scores import has_binned_scores

MIN_HEAVY_TAIL_DEGREES = 3
total_weight, size = pl.col("total_weight"), pl.col("size")


class PointwiseEstimator:
    """Implements `Estimator`. No pointwise metric is per class."""

    def __init__(
        self,
        spec: EvaluationSpec,
        metrics: Mapping[int, Metric],
        z: float | None,
        needs_support: bool,
    ) -> None:
        self._spec, self._metrics, self._needs_variance = spec, metrics, z is not None
        self._keys, self._arms = spec.aggregation_slices.keys, range(len(spec.score_specs))
        self._weights = get_weight_columns(spec.source)
        self._has_clusters = self._needs_variance and spec.source.cluster is not None
        self._is_binned = has_binned_scores(spec.source)
        moments = [moment for metric in metrics.values() for moment in self._list_moments(metric)]
        self._cells = aggregate_moments(
            spec.source,
            spec.score_specs,
            spec.aggregation_slices,
            list(metrics.values()),
            moments,
            self._has_clusters,
        )

    def tabulate_classes(self) -> pl.LazyFrame:
        raise TypeError("pointwise metrics have no classes")

    def tabulate_slices(
        self,
        totals: Sequence[SliceTotal],
        classes: pl.LazyFrame | None = None,
        lists: Sequence[str] = (),
    ) -> pl.LazyFrame:
        rows, tables = pl.col(ROWS), []
        for arm in self._arms:
            terms = {
                "support": pl.col(self._weights.weight) * is_labelled,
                "labelled": rows * is_labelled,
                "unlabelled": rows * ~is_labelled,
                "unpredicted": rows * pl.col(get_unscored_column(arm)),
            }
            sums = [terms.get(name, rows * 0).sum().alias(name) for name in totals]
            tables.append(self._add_arm(aggregate_by_keys(self._cells, self._keys, sums), arm))
        table = pl.concat(tables)
        return table.sort(self._keys, nulls_last=True) if self._keys else table

    def estimate(self, per_class: bool, class_flag: ClassFlag | None) -> EstimateTable:
        tables = []
        for index, metric in self._metrics.items():
            for arm in self._arms:
                table, value = self._aggregate_slices(metric), pl.col(f"value:{arm}")
                estimate = Estimate(value.fill_nan(None))
                if self._needs_variance and not self._spec.is_paired:
                    table, variance = self._add_variance(metric, {arm: 1})
                    estimate = self._build_estimate(metric, variance, value)
                if self._is_binned:
                    estimate = estimate._replace(error=pl.col(f"error:{arm}").fill_nan(None))
                stacked = stack_estimates(table, self._keys, {index: estimate})
                tables.append(stacked._replace(frame=self._add_arm(stacked.frame, arm)))
        return concat_estimates(tables)

    def estimate_differences(self, per_class: bool) -> EstimateTable:
        tables = []
        for index, metric in self._metrics.items():
            table, variance = self._add_variance(metric, {0: -1, 1: 1})
            baseline, candidate = pl.col("value:0"), pl.col("value:1")
            estimate = build_difference_estimate(variance, size)
            if get_definition(metric).is_proportion and not self._has_clusters:
                # McNemar's test, as for accuracy.
                estimate = estimate._replace(
                    degrees_of_freedom=NULL,
                    null_value=candidate - baseline,
                    null_variance=pl.col("uncentered_square_sum") / total_weight**2,
                    step_squared=1 / size**2,
                )
            estimate = self._add_loss_fields(
                estimate, metric, pl.min_horizontal(baseline, candidate)
            )
            if self._is_binned:
                estimate = estimate._replace(error=pl.col("error:0") + pl.col("error:1"))
            tables.append(stack_estimates(table, self._keys, {index: estimate}))
        return concat_estimates(tables)

    def _add_arm(self, table: pl.LazyFrame, arm: int) -> pl.LazyFrame:
        return table.with_columns(**{ARM: arm}) if self._spec.is_paired else table

    def _has_heavy_tail(self, metric: Metric) -> bool:
        return self._needs_variance and has_heavy_tail(metric, len(self._arms), self._has_clusters)

    def _list_moments(self, metric: Metric) -> list[Moment]:
        moments = list_mean_moments(metric, len(self._arms))
        if self._is_binned:
            moments += [get_error_moment(metric, arm) for arm in self._arms]
        if self._needs_variance:
            moments += list_variance_moments(metric, len(self._arms), self._has_clusters)
        return moments

    def _select_cells(self, metric: Metric) -> pl.LazyFrame:
        """The cells, with `weight` and `weight_sq` of the included rows, and each arm's `sign`."""
        is_included, columns = build_inclusion_mask(metric, len(self._arms)), {}
        for arm in self._arms:
            sign = pl.lit(1.0)
            if get_definition(metric).assign_bin:
                bin_keys = [*self._keys, get_bin_column(metric, arm)]
                sign = Moment(metric.name, (arm,), 1).read().sum().over(bin_keys).sign()
            columns[f"sign:{arm}"] = sign
        cells = self._cells.with_columns(
            is_included=is_included,
            included_weight=pl.col(self._weights.weight).cast(pl.Float64) * is_included,
            included_weight_sq=pl.col(self._weights.weight_sq).cast(pl.Float64) * is_included,
            **columns,
        )
        if get_definition(metric).null_loss:
            moments = self._list_moments(metric)
            return linearize_d2_moments(cells, self._keys, metric, moments, self._arms)
        return cells

    def _aggregate_slices(
        self, metric: Metric, extra: Mapping[str, pl.Expr] | None = None
    ) -> pl.LazyFrame:
        """For each slice: `total_weight`, the effective `size`, each `value:<arm>` and `extra`."""
        weight = pl.sum("included_weight")
        columns = {
            "total_weight": weight,
            "size": weight**2 / pl.sum("included_weight_sq"),
            **(extra or {}),
        }
        for arm in self._arms:
            columns[f"value:{arm}"] = _sum_signed(metric, {arm: 1}, 1).sum() / weight
            if self._is_binned:
                columns[f"error:{arm}"] = get_error_moment(metric, arm).read().sum() / weight
        return aggregate_by_keys(
            self._select_cells(metric), self._keys, [v.alias(k) for k, v in columns.items()]
        )

    def _add_variance(
        self, metric: Metric, coefficients: Mapping[int, int]
    ) -> tuple[pl.LazyFrame, Variance]:
        """`_aggregate_slices`, with the variance of the arms' values times `coefficients`."""
        mean = pl.sum_horizontal(
            factor * pl.col(f"value:{arm}") for arm, factor in coefficients.items()
        )
        if self._has_clusters:
            table = self._aggregate_slices(metric).cache()
            clusters = (
                self._select_cells(metric)
                .group_by(*self._keys, UNIT)
                .agg(
                    cluster_sum=_sum_signed(metric, coefficients, 1).sum(),
                    cluster_weight=pl.sum("included_weight"),
                )
            )
            weight = pl.col("cluster_weight")
            terms = ClusterTerms(
                (pl.col("cluster_sum") - mean * weight) / total_weight, weight / total_weight
            )
            variances, (variance,) = compute_cluster_variances(
                join_on_keys(clusters, table, self._keys), self._keys, [terms]
            )
            table = join_on_keys(table, variances, self._keys)
        else:
            table, variance = self._add_row_variance(metric, coefficients, mean)
        if get_definition(metric).assign_bin:
            table = join_on_keys(table, self._sum_bin_noise(metric), self._keys)
        return table, variance

    def _add_row_variance(
        self, metric: Metric, coefficients: Mapping[int, int], mean: pl.Expr
    ) -> tuple[pl.LazyFrame, Variance]:
        squares = pl.sum_horizontal(
            coefficients[first]
            * coefficients[second]
            * pl.col(f"sign:{first}")
            * pl.col(f"sign:{second}")
            * Moment(metric.name, (min(first, second), max(first, second)), 2).read()
            for first in coefficients
            for second in coefficients
        )
        sums = {
            "uncentered_square_sum": squares.sum(),
            "linear_sum": _sum_signed(metric, coefficients, 2).sum(),
            "weight_sq_sum": pl.sum("included_weight_sq"),
        }
        centered = (
            pl.col("uncentered_square_sum")
            - 2 * mean * pl.col("linear_sum")
            + mean**2 * pl.col("weight_sq_sum")
        )
        square_sum = centered.clip(lower_bound=0)
        variance = Variance(square_sum / total_weight**2)
        if self._has_heavy_tail(metric):
            powers = [Moment(metric.name, (0,) * power, 4) for power in range(5)]
            sums |= {each.name: (each.read() * pl.col("is_included")).sum() for each in powers}
            fourth_power_sum = pl.sum_horizontal(
                math.comb(4, power) * (-mean) ** (4 - power) * each.read()
                for power, each in enumerate(powers)
            )
            degrees = compute_satterthwaite_degrees(
                square_sum, fourth_power_sum.clip(lower_bound=0)
            )
            variance = variance._replace(
                degrees_of_freedom=pl.when(
                    square_sum > 1e-12 * pl.col("uncentered_square_sum")
                ).then(degrees)
            )
        return self._aggregate_slices(metric, sums), variance

    def _sum_bin_noise(self, metric: Metric) -> pl.LazyFrame:
        """Noise alone gives each bin an absolute sum of at most its standard error, on average."""
        tables = []
        for arm in self._arms:
            noise = Moment(metric.name, (arm, arm), 2).read().sum().sqrt().alias("noise")
            bins = self._cells.group_by(*self._keys, get_bin_column(metric, arm)).agg(noise)
            tables.append(aggregate_by_keys(bins, self._keys, [pl.sum("noise")]))
        return aggregate_by_keys(pl.concat(tables), self._keys, [pl.max("noise")])

    def _build_estimate(self, metric: Metric, variance: Variance, value: pl.Expr) -> Estimate:
        estimate = build_mean_estimate(value, variance, size, metric.value_range)
        if get_definition(metric).is_proportion and not self._has_clusters:
            # A binomial variance follows from the mean, so it needs no correction by Student's t.
            estimate = estimate._replace(degrees_of_freedom=NULL, row_count=size)
        elif self._has_heavy_tail(metric):
            degrees = pl.min_horizontal(estimate.degrees_of_freedom, variance.degrees_of_freedom)
            estimate = estimate._replace(degrees_of_freedom=degrees.clip(MIN_HEAVY_TAIL_DEGREES))
        return self._add_loss_fields(estimate, metric, value)

    def _add_loss_fields(self, estimate: Estimate, metric: Metric, value: pl.Expr) -> Estimate:
        definition = get_definition(metric)
        if definition.assign_bin:
            estimate = estimate._replace(bias=pl.col("noise") / total_weight)
        if definition.failure_loss and self._has_clusters:
            estimate = estimate._replace(failure_loss=definition.failure_loss(value))
        return estimate


def _sum_signed(metric: Metric, coefficients: Mapping[int, int], order: int) -> pl.Expr:
    """A cell's sum of weighted values, with the sign of its bin and each arm's coefficient."""
    return pl.sum_horizontal(
        factor * pl.col(f"sign:{arm}") * Moment(metric.name, (arm,), order).read()
        for arm, factor in coefficients.items()
    )

"""The pipeline that the methods share: spec, aggregation, metrics, inference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys, lookup_by_index
from polars_f1.aggregation.strata import StratumKey, resolve_stratum_keys
from polars_f1.errors import InputError
from polars_f1.estimators.base import Estimator, SliceTotal
from polars_f1.estimators.change.decomposition import (
    ADJUSTED_COLUMNS,
    estimate_adjusted_differences,
    validate_decomposable,
)
from polars_f1.estimators.labels.estimator import LabelEstimator
from polars_f1.estimators.one_vs_rest import create_ranking_estimator
from polars_f1.estimators.pointwise import PointwiseEstimator
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.inference.estimate import (
    ARM_NAMES,
    METRIC_INDEX,
    EstimateTable,
    concat_estimates,
    pivot_arms,
)
from polars_f1.inference.intervals import HIGH, LOW, SIZE_REDUCTION, add_intervals
from polars_f1.inference.p_values import compute_difference
from polars_f1.inference.paired import add_paired_test
from polars_f1.inference.two_sample import add_two_sample_test
from polars_f1.metrics.metric import Metric, MetricKind
from polars_f1.metrics.sufficient_statistics import LABEL, ClassFlag

type EstimatorFactory = Callable[
    [EvaluationSpec, Mapping[int, Metric], float | None, bool], Estimator
]

# The first estimator that a call uses also supplies its classes and its slice totals.
ESTIMATORS: dict[MetricKind, EstimatorFactory] = {
    "labels": LabelEstimator,
    "ranking": create_ranking_estimator,
    "pointwise": PointwiseEstimator,
}
ROW_TOTALS: tuple[SliceTotal, ...] = (
    "support",
    "labelled",
    "unlabelled",
    "unpredicted",
    "excluded_classes",
)
# The column of each of `ROW_TOTALS` in a long table.
SLICE_COLUMNS = {name: f"slice_{name}" for name in ROW_TOTALS}
CLASS_RANK = "class_rank"
# In a comparison of binned scores, the sum of the arms' error bounds.
DIFFERENCE_ERROR = "difference_error"


class Evaluator:
    """Evaluates the metrics of `spec`, with intervals at the level `ci` if that is not None.

    The `tabulate` methods give a column for each metric, and `estimate_metrics` a row for each.
    The latter needs `needs_support`.
    """

    def __init__(self, spec: EvaluationSpec, ci: float | None, needs_support: bool = False) -> None:
        self._z = None if ci is None else compute_critical_z(ci)
        self._metrics: dict[MetricKind, dict[int, Metric]] = {}
        for kind in ESTIMATORS:
            metrics = {index: each for index, each in enumerate(spec.metrics) if each.kind == kind}
            if metrics or (kind == "labels" and spec.label_spec.predictions and not spec.metrics):
                self._metrics[kind] = metrics
        self._stratum_keys = None
        if spec.has_groups and spec.adjust_for is not None:
            self._stratum_keys = resolve_stratum_keys(spec.source, spec.adjust_for, "adjust_for")
            if not spec.source.can_scan_again:
                spec = replace(spec, source=spec.source.with_cached_frame())
        has_branches = len(self._metrics) > 1 or ("ranking" in self._metrics and spec.is_paired)
        if has_branches and not (spec.approximate and spec.source.can_scan_again):
            spec = replace(spec, source=spec.source.with_cached_frame())
        self._spec, self._ranges = spec, [metric.value_range for metric in spec.metrics]
        self._estimators = {
            kind: ESTIMATORS[kind](spec, metrics, self._z, needs_support)
            for kind, metrics in self._metrics.items()
        }
        self._primary = next(iter(self._estimators.values()))

    def list_columns(self, metric: Metric) -> list[str]:
        """The suffixes of the metric's columns in a table of `tabulate_*`."""
        suffixes = ["", "_low", "_high"] if self._z is not None and not metric.is_count else [""]
        return (
            [*suffixes, "_error"]
            if self._spec.approximate and metric.kind != "labels"
            else suffixes
        )

    def tabulate_classes(self) -> pl.LazyFrame:
        """`Estimator.tabulate_classes`, with the columns of every per-class metric."""
        return self._join_metric_columns(self._primary.tabulate_classes(), per_class=True)

    def tabulate_slices(
        self,
        totals: Sequence[SliceTotal],
        classes: pl.LazyFrame | None = None,
        lists: Sequence[str] = (),
    ) -> pl.LazyFrame:
        """`Estimator.tabulate_slices`, with the columns of every other metric."""
        return self._join_metric_columns(
            self._primary.tabulate_slices(totals, classes, lists), per_class=False
        )

    def tabulate_row_totals(self) -> pl.LazyFrame:
        """A row for each slice with `SLICE_COLUMNS`. In a comparison each has an arm suffix."""
        spec = self._spec
        table = self._primary.tabulate_slices(ROW_TOTALS)
        table = table.select(
            *spec.arm_keys,
            **{column: pl.col(name).cast(pl.Float64) for name, column in SLICE_COLUMNS.items()},
        )
        if spec.has_arms:
            table = pivot_arms(table, spec.slices.keys, list(SLICE_COLUMNS.values()))
        return table.with_columns(pl.exclude(spec.slices.keys).fill_null(0)).cache()

    def estimate_metrics(self, class_flag: ClassFlag, row_totals: pl.LazyFrame) -> pl.LazyFrame:
        """An unsorted row for each slice, metric and, if per class, each class with `class_flag`.

        It has the fields of `Estimate`, `LOW`, `HIGH`, `CLASS_RANK` and those of `row_totals`.
        In a comparison the estimate's value and supports have an arm suffix, and the interval is
        that of `DIFFERENCE`, with its `P_VALUE` and, between groups, its ratio.
        """
        spec, keys = self._spec, self._spec.slices.keys
        scopes = sorted({metric.is_per_class for metric in spec.metrics})
        table = concat_estimates(
            [
                self._add_label(estimator.estimate(per_class, class_flag), per_class)
                for per_class in scopes
                for estimator in self._select_estimators(per_class)
            ]
        )
        missing_fields = {"support", "true_support", "sample_size"} - table.fields
        frame = table.frame.with_columns(**dict.fromkeys(missing_fields, pl.lit(None, pl.Float64)))
        table = EstimateTable(frame, table.fields | missing_fields)
        if spec.approximate:
            table = _fill_errors(table)
        if self._z is not None and not spec.is_paired:
            table = add_intervals(table, self._ranges, self._z)
        frame = self._compare_arms(table, scopes) if spec.has_arms else table.frame
        if self._stratum_keys is not None:
            frame = self._adjust_differences(frame, self._stratum_keys)
        if True in scopes:
            frame = self._add_slices_without_classes(frame.cache(), row_totals)
        frame = join_on_keys(frame, row_totals, keys).with_columns(self._list_slice_supports())
        is_positive = [metric.average == "positive" for metric in spec.metrics]
        if any(is_positive):
            positive = pl.lit(spec.resolve_positive_class().label).first()
            has_label = lookup_by_index(is_positive, pl.col(METRIC_INDEX), pl.Boolean())
            frame = frame.with_columns(
                pl.when(has_label).then(positive).otherwise(LABEL).alias(LABEL)
            )
        has_own_labels = spec.single_score_label is not None and not spec.label_spec.predictions
        return frame.with_columns(
            (pl.col(LABEL) if has_own_labels else spec.label_spec.rank_label(pl.col(LABEL))).alias(
                CLASS_RANK
            )
        )

    def _select_estimators(self, per_class: bool) -> list[Estimator]:
        return [
            self._estimators[kind]
            for kind, metrics in self._metrics.items()
            if any(metric.is_per_class == per_class for metric in metrics.values())
        ]

    def _join_metric_columns(self, table: pl.LazyFrame, per_class: bool) -> pl.LazyFrame:
        """Add the columns that `table` lacks. An estimator of labels has added its own values."""
        fields = {"": "value", "_low": LOW, "_high": HIGH, "_error": "error"}
        columns, tables = [], []
        for kind, metrics in self._metrics.items():
            own_columns = [
                pl.when(pl.col(METRIC_INDEX) == index)
                .then(fields[suffix])
                .max()
                .alias(metric.name + suffix)
                for index, metric in metrics.items()
                for suffix in self.list_columns(metric)
                if metric.is_per_class == per_class and (suffix or kind != "labels")
            ]
            if own_columns:
                columns += own_columns
                tables.append(self._estimators[kind].estimate(per_class, None))
        if not columns:
            return table
        estimates = concat_estimates(tables)
        if self._spec.approximate:
            estimates = _fill_errors(estimates)
        if self._z is not None:
            estimates = add_intervals(estimates, self._ranges, self._z)
        keys = [*self._spec.slices.keys, LABEL] if per_class else self._spec.slices.keys
        return join_on_keys(
            table, aggregate_by_keys(estimates.frame, keys, columns), keys, in_order=True
        )

    def _add_label(self, table: EstimateTable, per_class: bool) -> EstimateTable:
        if per_class:
            return table
        return table._replace(
            frame=table.frame.with_columns(pl.lit(None, self._spec.label_dtype).alias(LABEL))
        )

    def _compare_arms(self, table: EstimateTable, scopes: Sequence[bool]) -> pl.LazyFrame:
        assert self._z is not None
        keys, columns = [*self._spec.slices.keys, METRIC_INDEX, LABEL], sorted(table.fields)
        if self._spec.has_groups:
            columns += (
                [LOW, HIGH, SIZE_REDUCTION] if "cluster_count" in table.fields else [LOW, HIGH]
            )
        baseline, candidate = table.read_arms()
        frame = pivot_arms(table.frame, keys, columns).with_columns(
            compute_difference(baseline.value, candidate.value)
        )
        if self._spec.approximate:
            frame = frame.with_columns((baseline.error + candidate.error).alias(DIFFERENCE_ERROR))
        if self._spec.has_groups:
            return add_two_sample_test(table._replace(frame=frame), self._ranges, self._z)
        differences = concat_estimates(
            [
                self._add_label(estimator.estimate_differences(per_class), per_class)
                for per_class in scopes
                for estimator in self._select_estimators(per_class)
            ]
        )
        return add_paired_test(
            differences._replace(frame=join_on_keys(frame, differences.frame, keys)),
            self._ranges,
            self._z,
        )

    def _adjust_differences(
        self, frame: pl.LazyFrame, stratum_keys: Sequence[StratumKey]
    ) -> pl.LazyFrame:
        """Replace each difference and its statistics with those of the performance effect."""
        assert self._z is not None
        spec = self._spec
        validate_decomposable(spec, "adjust_for")
        for metric in spec.metrics:
            if metric.name.partition("_")[0] in ("coverage", "prevalence"):
                raise InputError(
                    f"adjust_for holds the mix of true labels fixed, so {metric.name!r} cannot "
                    "change. Compare it in a call without adjust_for."
                )
        adjusted = estimate_adjusted_differences(spec, stratum_keys, self._z)
        frame = frame.drop(ADJUSTED_COLUMNS, strict=False)
        return join_on_keys(frame, adjusted, [*spec.slices.keys, METRIC_INDEX])

    def _add_slices_without_classes(
        self, frame: pl.LazyFrame, row_totals: pl.LazyFrame
    ) -> pl.LazyFrame:
        """Give a per-class metric a null row where it has no class, or a gate would miss the slice.

        That happens in a slice without labels, and between groups that share no class.
        """
        spec = self._spec
        indexes = [index for index, metric in enumerate(spec.metrics) if metric.is_per_class]
        if not spec.has_groups:
            row_totals = row_totals.filter(
                pl.col(SLICE_COLUMNS["labelled"] + self.arm_suffixes[-1]) == 0
            )
        keys = [*spec.slices.keys, METRIC_INDEX]
        expected = row_totals.join(
            pl.LazyFrame({METRIC_INDEX: indexes}, {METRIC_INDEX: pl.Int32}), how="cross"
        )
        missing = expected.select(keys).join(frame, on=keys, how="anti", nulls_equal=True)
        return pl.concat([frame, missing], how="diagonal")

    def _list_slice_supports(self) -> list[pl.Expr]:
        """A metric of all classes without a support of its own has that of its slice."""
        has_own = [metric.is_about_one_class for metric in self._spec.metrics]
        is_of_slice = ~lookup_by_index(has_own, pl.col(METRIC_INDEX), pl.Boolean())
        defaults: dict[str, SliceTotal] = {
            "support": "support",
            "true_support": "support",
            "sample_size": "labelled",
        }
        return [
            pl.coalesce(field + suffix, pl.when(is_of_slice).then(SLICE_COLUMNS[total] + suffix))
            for field, total in defaults.items()
            for suffix in self.arm_suffixes
        ]

    @property
    def arm_suffixes(self) -> list[str]:
        return [f"_{arm}" for arm in ARM_NAMES] if self._spec.has_arms else [""]


def _fill_errors(table: EstimateTable) -> EstimateTable:
    """Give an error bound of 0 to each defined value that is exact."""
    estimate = table.read()
    error = pl.when(estimate.value.is_not_null()).then(estimate.error.fill_null(0))
    return EstimateTable(table.frame.with_columns(error=error), table.fields | {"error"})


def validate_rates(metrics: Sequence[Metric], purpose: str) -> None:
    for metric in metrics:
        if metric.is_count:
            raise InputError(
                f"{metric.name!r} is a count, and {purpose} only on rates, such as "
                "'recall', 'fpr' or 'accuracy'."
            )

"""The estimator for metrics of labels: from contributions to class sums to estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import polars as pl

from polars_f1.aggregation import label_bias, single_labels
from polars_f1.aggregation.class_sums import aggregate_class_sums, resolve_required_statistics
from polars_f1.aggregation.contributions import ContributionRequest
from polars_f1.aggregation.entities import contributions as entities
from polars_f1.aggregation.label_sets import contributions as label_sets
from polars_f1.aggregation.label_sets import second_scan
from polars_f1.aggregation.squared_weights import EXPECTED_WEIGHT_SQ
from polars_f1.aggregation.validation import validate_positive_class
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.errors import format_values
from polars_f1.estimators.base import CLASS_SUPPORT, IS_REPORTED, SliceTotal
from polars_f1.estimators.labels import group_batches
from polars_f1.estimators.labels.batches import concat_batches
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.estimators.labels.single_model import estimate_uncertainty
from polars_f1.estimators.labels.two_models import estimate_difference_uncertainty
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.estimate import METRIC_INDEX, Estimate, EstimateTable, stack_estimates
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.averaging import build_single_class_total, restrict_to
from polars_f1.metrics.confusion_counts import ConfusionCounts, read_counts, to_perfect_counts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import LABEL, ROWS, UNIT, ClassFlag, WeightColumns
from polars_f1.metrics.totals import SharedTerms
from polars_f1.spec.frame import InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

type LabelAggregator = Callable[
    [InputFrame, LabelSpec, SliceSpec, ContributionRequest], pl.LazyFrame
]


def select_aggregator(label_spec: LabelSpec) -> LabelAggregator:
    if label_spec.entities:
        return entities.compute_contributions
    if label_spec.is_multilabel:
        return label_sets.compute_contributions
    return single_labels.compute_contributions


class LabelEstimator:
    """Implements `Estimator`. `z` is None if no interval is requested."""

    def __init__(
        self,
        spec: EvaluationSpec,
        metrics: Mapping[int, Metric],
        z: float | None,
        needs_support: bool,
    ) -> None:
        self._spec, self._metrics, self._z = spec, metrics, z
        self._weights = get_weight_columns(spec.source)
        source, label_spec = spec.source, spec.label_spec
        needs_variance = z is not None and any(not metric.is_count for metric in metrics.values())
        is_clustered = needs_variance and source.cluster is not None
        checks_label_bias = (
            any(metric.needs_truth for metric in metrics.values())
            and not label_spec.entities
            and source.needs_label_bias_check(label_spec.truth)
        )
        inputs = {each for metric in metrics.values() for each in metric.statistic.inputs}
        requested = {*inputs, sums.TN} if needs_support else set(inputs)
        if needs_variance and source.is_weighted:  # An empty sum borrows their typical weight.
            requested |= {
                sums.TN,
                *(other for each in inputs for other in sums.get_adjacent_statistics(each)),
            }
        if checks_label_bias:
            requested |= set(label_bias.REQUIRED_STATISTICS)
        statistics = resolve_required_statistics(requested, label_spec)

        has_positive = any(metric.average == "positive" for metric in metrics.values())
        request = ContributionRequest(
            tuple(each for each in statistics if each.is_direct),
            self._weights,
            for_variance=needs_variance and not is_clustered,
            is_stratified=source.is_reweighted and not source.has_own_weights,
        )
        slices = spec.aggregation_slices
        slices = slices.with_key(UNIT, source.cluster) if is_clustered else slices
        self._scan_contributions = None
        if request.for_variance and second_scan.can_scan_twice(source, label_spec, slices):
            request = replace(request, for_variance=False)
            self._scan_contributions = partial(
                second_scan.iterate_contributions, source, label_spec, slices, request
            )
        aggregator = select_aggregator(label_spec)
        self._batches_groups = (
            spec.has_groups
            and aggregator is single_labels.compute_contributions
            and not group_batches.fits_in_one_batch(source, slices)
        )
        self._request, self._slices, self._statistics = request, slices, statistics
        self._positive = spec.resolve_positive_class() if has_positive else None
        self._sum_columns = tuple(
            dict.fromkeys(self._weights if needs_variance else self._weights[:2])
        )
        self._has_selection_rate = sums.SELECTED in inputs
        self._checks_label_bias = checks_label_bias
        if self._batches_groups:
            # These have no arms, which are added to each batch of groups.
            contributions = aggregator(
                source, label_spec, group_batches.remove_arms(slices), request
            )
            self._contributions = self._validate_positive_class(contributions).cache()
            return

        contributions = aggregator(source, label_spec, slices, request)
        if is_clustered:
            weight_sq = pl.col(self._weights.weight_sq).alias(EXPECTED_WEIGHT_SQ)
            contributions = contributions.with_columns(weight_sq).cache()
        self._contributions = contributions
        table = self._aggregate_class_sums(self._validate_positive_class(contributions))
        self._sums = table.cache() if needs_variance or needs_support else table

    def _validate_positive_class(self, contributions: pl.LazyFrame) -> pl.LazyFrame:
        if not self._positive:
            return contributions
        column_names = format_values(target.name for target in self._spec.label_spec.targets)
        return validate_positive_class(contributions, LABEL, self._positive, column_names)

    def _aggregate_class_sums(self, contributions: pl.LazyFrame) -> pl.LazyFrame:
        spec = self._spec
        table = aggregate_class_sums(
            contributions,
            self._statistics,
            self._sum_columns,
            spec.label_spec,
            spec.slices.keys,
            self._positive.label if self._positive else None,
            spec.has_arms,
            spec.has_arms or spec.macro_labels == "true",
            self._has_selection_rate,
        )
        if not self._checks_label_bias:
            return table
        has_unknown = sums.UNKNOWN in self._statistics
        return label_bias.assert_unbiased_class_sums(table, spec.arm_keys, has_unknown)

    def _map_class_sums(
        self, build_plan: Callable[[pl.LazyFrame, pl.LazyFrame], pl.LazyFrame], needs_units: bool
    ) -> pl.LazyFrame:
        """`build_plan(class_sums, contributions)`, for a batch of groups at a time if need be."""
        if not self._batches_groups:
            return build_plan(self._sums, self._contributions)
        contributions, slices, request = self._contributions, self._slices, self._request
        if not needs_units:
            slices, request = self._spec.aggregation_slices, replace(request, for_variance=False)
        elif request.for_variance:
            contributions = group_batches.index_label_pairs(contributions, request)
        contributions = group_batches.merge_contributions(contributions, slices, request)

        def build_batch_plan(arms: pl.LazyFrame) -> pl.LazyFrame:
            arms = arms.cache()
            return build_plan(self._aggregate_class_sums(arms).cache(), arms)

        empty = pl.LazyFrame(schema=contributions.collect_schema())
        empty_arms = group_batches.build_arm_contributions(empty, slices, request)
        return concat_batches(
            [contributions],
            lambda table: map(
                build_batch_plan, group_batches.iterate_group_batches(table, slices, request)
            ),
            build_batch_plan(empty_arms).collect_schema(),
        )

    def tabulate_classes(self) -> pl.LazyFrame:
        metrics = tuple(self._select_metrics(per_class=True).values())
        columns = _build_class_columns(metrics, self._weights)
        return self._map_class_sums(lambda table, _: table.with_columns(columns), needs_units=False)

    def tabulate_slices(
        self,
        totals: Sequence[SliceTotal],
        classes: pl.LazyFrame | None = None,
        lists: Sequence[str] = (),
    ) -> pl.LazyFrame:
        metrics = tuple(self._select_metrics(per_class=False).values())
        terms, values = _build_slice_columns(metrics, self._weights)
        total_terms = _build_total_terms(self._weights, bool(self._spec.label_spec.entities))
        terms = [*terms, *(total_terms[name] for name in totals)]

        def sum_classes(table: pl.LazyFrame) -> pl.LazyFrame:
            return self._get_scope(False).sum_terms(table, terms, lists).with_columns(values)

        if classes is not None:
            return sum_classes(classes)
        return self._map_class_sums(lambda table, _: sum_classes(table), needs_units=False)

    def estimate(self, per_class: bool, class_flag: ClassFlag | None) -> EstimateTable:
        fields: set[str] = set()

        def build_plan(class_sums: pl.LazyFrame, contributions: pl.LazyFrame) -> pl.LazyFrame:
            table = self._build_estimates(class_sums, contributions, per_class, class_flag)
            fields.update(table.fields)
            return table.frame

        frame = self._map_class_sums(build_plan, needs_units=True)
        return EstimateTable(frame, frozenset(fields))

    def _build_estimates(
        self,
        class_sums: pl.LazyFrame,
        contributions: pl.LazyFrame,
        per_class: bool,
        class_flag: ClassFlag | None,
    ) -> EstimateTable:
        scope, metrics = self._get_scope(per_class), self._select_metrics(per_class)
        terms, fields = _build_estimate_fields(
            tuple(metrics.items()), self._weights, scope.has_entities, bool(class_flag)
        )
        rates = {index: metric for index, metric in metrics.items() if not metric.is_count}
        estimates: dict[int, Estimate] = {}
        if self._z is None or scope.is_paired or not rates:
            table = scope.sum_terms(class_sums, terms)
        else:
            table, estimates = estimate_uncertainty(
                class_sums, contributions, scope, rates, terms, self._z
            )
        estimates = {
            index: estimates.get(index, Estimate())._replace(**fields[index]) for index in metrics
        }
        keys = [*scope.arm_keys, LABEL] if per_class else scope.arm_keys
        if not (per_class and class_flag):
            return stack_estimates(table, keys, estimates)
        stacked = stack_estimates(table, [*keys, class_flag, ClassFlag.SELECTABLE], estimates)
        needs_no_truth = pl.col(METRIC_INDEX).is_in(
            [index for index, each in metrics.items() if not each.needs_truth]
        )
        is_shown = pl.when(needs_no_truth).then(ClassFlag.SELECTABLE).otherwise(class_flag)
        return stacked._replace(
            frame=stacked.frame.filter(is_shown).drop(class_flag, ClassFlag.SELECTABLE)
        )

    def estimate_differences(self, per_class: bool) -> EstimateTable:
        scope = self._get_scope(per_class)
        table, estimates = estimate_difference_uncertainty(
            self._sums, self._contributions, scope, self._select_metrics(per_class)
        )
        return stack_estimates(table, scope.groups, estimates)

    def _select_metrics(self, per_class: bool) -> dict[int, Metric]:
        return {
            index: each for index, each in self._metrics.items() if each.is_per_class == per_class
        }

    def _get_scope(self, per_class: bool) -> EstimateScope:
        spec = self._spec
        has_clusters, has_entities = spec.source.cluster is not None, bool(spec.label_spec.entities)
        return EstimateScope(
            spec.aggregation_slices.keys,
            self._weights,
            per_class,
            spec.is_paired,
            has_clusters,
            has_entities,
            [] if self._batches_groups else list(spec.slices.windows),
            self._scan_contributions,
            self._request.is_stratified,
        )


def _build_supports(
    metric: Metric, counts: ConfusionCounts, terms: SharedTerms, has_entities: bool
) -> dict[str, pl.Expr]:
    """The fields `support`, `true_support` and `sample_size` of the metric's estimate."""
    counts_entities = has_entities and metric.counts_labels

    def count_denominator(c: ConfusionCounts) -> DualExpr:
        if metric.is_about_one_class:
            return metric.statistic.sample_size(c)
        if counts_entities:
            return c.union
        return (
            c.read(sums.LABELLED)
            if metric.needs_truth
            else c.read(sums.LABELLED) + c.read(sums.UNLABELLED)
        )

    total, row_counts = terms.build_total(counts), read_counts(ROWS)
    row_totals = [terms.build_total(each) for each in (row_counts, to_perfect_counts(row_counts))]
    true_support = support = total(count_denominator).value
    if metric.needs_truth and (metric.is_about_one_class or has_entities):
        flag = ClassFlag.POSITIVE if metric.average == "positive" else None
        true_support = total(restrict_to(flag, lambda c: c.positives)).value
    return {
        "support": true_support if counts_entities and not metric.is_about_one_class else support,
        "true_support": true_support,
        "sample_size": pl.max_horizontal(each(count_denominator).value for each in row_totals),
    }


# Building these expressions takes as long as running a small query, so they are cached.


@lru_cache(maxsize=256)
def _build_class_columns(metrics: tuple[Metric, ...], weights: WeightColumns) -> list[pl.Expr]:
    columns = [
        pl.col(ClassFlag.SELECTABLE).alias(IS_REPORTED),
        read_counts(weights.weight).positives.value.alias(CLASS_SUPPORT),
    ]
    for metric in metrics:
        total = build_single_class_total(
            read_counts(metric.statistic.select_weights(weights).weight)
        )
        columns.append(metric.statistic.compute_value(total).alias(metric.name))
    return columns


@lru_cache(maxsize=256)
def _build_slice_columns(
    metrics: tuple[Metric, ...], weights: WeightColumns
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The terms to sum over classes, and the value of each metric from their totals."""
    terms, values = SharedTerms("total"), []
    for metric in metrics:
        total = terms.build_total(read_counts(metric.statistic.select_weights(weights).weight))
        values.append(metric.statistic.compute_value(total).alias(metric.name))
    return terms.columns, values


@lru_cache(maxsize=256)
def _build_estimate_fields(
    indexed_metrics: tuple[tuple[int, Metric], ...],
    weights: WeightColumns,
    has_entities: bool,
    needs_supports: bool,
) -> tuple[list[pl.Expr], dict[int, dict[str, pl.Expr]]]:
    """The terms to sum over classes, and each metric's value and supports from their totals."""
    terms, fields = SharedTerms("total"), {}
    for index, metric in indexed_metrics:
        counts = read_counts(metric.statistic.select_weights(weights).weight)
        fields[index] = {"value": metric.statistic.compute_value(terms.build_total(counts))}
        if needs_supports:
            fields[index] |= _build_supports(metric, counts, terms, has_entities)
    return terms.columns, fields


@lru_cache
def _build_total_terms(weights: WeightColumns, has_entities: bool) -> dict[SliceTotal, pl.Expr]:
    positives = read_counts(weights.weight).positives.value
    is_listed, is_averaged = pl.col(ClassFlag.LISTED), pl.col(ClassFlag.AVERAGED)
    terms: dict[SliceTotal, pl.Expr] = {
        "support": positives if has_entities else sums.LABELLED.read(weights.weight),
        "labelled": sums.LABELLED.read(ROWS),
        "unlabelled": sums.UNLABELLED.read(ROWS),
        "unpredicted": sums.UNPREDICTED.read(ROWS),
        "averaged_support": positives * is_averaged,
        "excluded": read_counts(ROWS).positives.value * ~is_listed,
        "excluded_classes": is_listed & ~is_averaged,
    }
    return {name: term.alias(name) for name, term in terms.items()}

"""The estimator for ROC AUC where each group is compared with all the others."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property

import polars as pl

from polars_f1.aggregation.label_bias import build_bias_violation, detect_bias_in_scores
from polars_f1.aggregation.one_vs_rest import OUTCOME_PAIRS, sum_ranks_by_arm
from polars_f1.aggregation.rankings import RankingAggregator
from polars_f1.aggregation.score_rows import is_positive, score
from polars_f1.aggregation.validation import assert_no_violation
from polars_f1.estimators.base import CLASS_SUPPORT, IS_REPORTED
from polars_f1.estimators.influences import build_mean_estimate
from polars_f1.estimators.ranking import RankingEstimator
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.estimate import Estimate, EstimateTable, stack_estimates
from polars_f1.inference.variance import Variance
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.ranking_metrics import RANKING_METRICS
from polars_f1.metrics.sufficient_statistics import ROWS, ClassFlag
from polars_f1.spec.slices import GROUP

positives, negatives = pl.col("positive"), pl.col("negative")


def create_ranking_estimator(
    spec: EvaluationSpec, metrics: Mapping[int, Metric], z: float | None, needs_support: bool
) -> RankingEstimator:
    comparison, source = spec.slices.comparison, spec.source
    has_closed_form = (
        comparison is not None
        and comparison.reference is None
        and not (source.is_weighted or source.cluster or spec.score_specs[0].has_class_scores)
        and all(metric.definition is RANKING_METRICS["roc_auc"] for metric in metrics.values())
    )
    estimator = OneVsRestEstimator if has_closed_form else RankingEstimator
    return estimator(spec, metrics, z, needs_support)


class OneVsRestEstimator(RankingEstimator):
    """The results of `RankingEstimator`, in memory that does not grow with the groups."""

    def tabulate_classes(self) -> pl.LazyFrame:
        return self._arms.with_columns(
            pl.lit(True).alias(IS_REPORTED),
            positives.alias(CLASS_SUPPORT),
            positive_weight_sum=positives,
            support=positives + negatives,
            labelled=positives + negatives,
        ).sort(self._keys, nulls_last=True)

    def estimate(self, per_class: bool, class_flag: ClassFlag | None) -> EstimateTable:
        value, size = pl.col("value"), pl.min_horizontal(positives, negatives)
        estimates = {}
        for index, metric in self._select_metrics(per_class).items():
            estimate = Estimate(value)
            if self._needs_variance:
                variance = Variance(pl.col("variance"))
                estimate = build_mean_estimate(value, variance, size, metric.value_range)
            if self._spec.approximate:
                estimate = estimate._replace(error=pl.col("error"))
            if class_flag and metric.is_about_one_class:
                estimate = estimate._replace(support=size, true_support=positives, sample_size=size)
            estimates[index] = estimate
        return stack_estimates(self._arms, self._get_groups(per_class), estimates)

    @cached_property
    def _arms(self) -> pl.LazyFrame:
        spec, slices = self._spec, copy(self._spec.slices)
        slices.comparison = None
        keys = [key for key in slices.keys if key != GROUP]
        rows = RankingAggregator(spec.source, spec.score_specs[0], slices, self._options).rows
        if spec.source.needs_label_bias_check(spec.label_spec.truth):
            is_biased = detect_bias_in_scores(score, is_positive.is_not_null(), pl.col(ROWS))
            for each in (slices.keys, keys):
                rows = assert_no_violation(rows, build_bias_violation(is_biased), each)
        pair_count = positives * negatives
        columns = {
            "value": pl.col("positive_rank_sum") / (2 * pair_count),
            "error": pl.col("tied_pairs") / (2 * pair_count),
            "variance": pl.sum_horizontal(_compute_variance(*pair) for pair in OUTCOME_PAIRS),
        }
        return (
            sum_ranks_by_arm(rows, keys)
            .with_columns(
                self._get_label(0, is_by_class=False),
                *(pl.when(pair_count > 0).then(each).alias(name) for name, each in columns.items()),
            )
            .cache()
        )


def _compute_variance(outcome: str, other: str) -> pl.Expr:
    """One outcome's term in DeLong's variance: that of the mean of its placements."""
    count = pl.col(outcome)
    squared_deviations = (
        pl.col(f"{outcome}_rank_square_sum") - pl.col(f"{outcome}_rank_sum") ** 2 / count
    ).clip(lower_bound=0)
    return squared_deviations / (2 * pl.col(other)) ** 2 / count / (count - 1).clip(lower_bound=0.5)

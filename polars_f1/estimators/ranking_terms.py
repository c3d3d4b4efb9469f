"""The expressions of a metric on a sorted ranking, in one form for every kind of definition."""

from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.rankings import SortedRanking
from polars_f1.aggregation.score_lists import OUTCOME_MASKS, UNLABELLED_OUTCOME
from polars_f1.estimators.operating_points import OperatingPointEvaluator
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.operating_points.definition import OperatingPointMetric
from polars_f1.metrics.ranking_metrics import RankingMetric


class RankingTerms(NamedTuple):
    """Aggregates of one row of `frame`, which has the rows of the ranking.

    Attributes
    ----------
    columns
        `value`, and `error` for binned scores. For a variance also `size`, and for an operating
        point `step` and `bias`.
    influences
        For a variance: the influences of the rows of each outcome. They read the column `value`.
    """

    frame: pl.LazyFrame
    columns: dict[str, pl.Expr]
    influences: dict[str, pl.Expr]


class RankingTermBuilder:
    def __init__(self, needs_variance: bool, needs_error: bool) -> None:
        self._needs_variance, self._needs_error = needs_variance, needs_error
        self._operating_points = OperatingPointEvaluator(needs_variance)

    def build_terms(self, ranking: SortedRanking, metric: Metric) -> RankingTerms:
        definition = metric.definition
        if isinstance(definition, OperatingPointMetric):
            return self._build_operating_point_terms(ranking, metric, definition)
        assert isinstance(definition, RankingMetric)
        return self._build_area_terms(ranking, metric, definition)

    def _build_area_terms(
        self, ranking: SortedRanking, metric: Metric, definition: RankingMetric
    ) -> RankingTerms:
        scores, parameters = ranking.read_sorted_scores(), metric.parameters
        columns = {"value": definition.value(*scores, **parameters)}
        if self._needs_error:
            columns["error"] = definition.error(*scores, **parameters)
        if not self._needs_variance:
            return RankingTerms(ranking.frame, columns, {})
        columns["size"] = read_outcome_minimum("size")
        influences = definition.influences(*scores, pl.first("value"), **parameters)
        influences_by_outcome = dict(zip(OUTCOME_MASKS, influences, strict=True))
        return RankingTerms(ranking.frame, columns, influences_by_outcome)

    def _build_operating_point_terms(
        self, ranking: SortedRanking, metric: Metric, definition: OperatingPointMetric
    ) -> RankingTerms:
        frame, rows, scalars = self._operating_points.evaluate(ranking, metric)
        columns = {"value": definition.value(scalars)}
        if self._needs_error:
            columns["error"] = definition.error(rows, scalars)
        if not self._needs_variance:
            return RankingTerms(frame, columns, {})
        resolution = definition.resolution(scalars)
        bias = pl.lit(0.0) if resolution.bias is None else resolution.bias
        columns |= {"size": resolution.size, "step": resolution.step, "bias": bias}
        outcomes = list(OUTCOME_MASKS)
        if definition.ranks_unlabelled:
            outcomes.append(UNLABELLED_OUTCOME)
        influences = definition.influences(rows, scalars)
        return RankingTerms(frame, columns, dict(zip(outcomes, influences, strict=True)))


def has_resolution(metric: Metric) -> bool:
    """Whether the terms of `metric` for a variance have `step` and `bias`."""
    return isinstance(metric.definition, OperatingPointMetric)


def needs_unlabelled_rows(metric: Metric) -> bool:
    definition = metric.definition
    return isinstance(definition, OperatingPointMetric) and definition.ranks_unlabelled


def read_outcome_minimum(name: str) -> pl.Expr:
    """The smaller of the totals `positive_<name>` and `negative_<name>` of a ranking."""
    return pl.min_horizontal(pl.first(f"{outcome}_{name}") for outcome in OUTCOME_MASKS)

"""Evaluate the stages of an `OperatingPointMetric` on a sorted ranking."""

from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_f1._polars import aggregate_by_keys, join_on_keys
from polars_f1.aggregation.rankings import SortedRanking
from polars_f1.aggregation.score_lists import UNLABELLED_OUTCOME
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.operating_points.definition import (
    OperatingPointMetric,
    RankedRows,
    Scalars,
    Stage,
)


class OperatingPoint(NamedTuple):
    """`frame` is that of the ranking, with a column for each scalar. `scalars` are aggregates."""

    frame: pl.LazyFrame
    rows: RankedRows
    scalars: Scalars


class OperatingPointEvaluator:
    """Metrics with equal stages and parameters share one evaluation of them."""

    def __init__(self, needs_variance: bool) -> None:
        self._needs_variance = needs_variance
        self._evaluate_stages = lru_cache(maxsize=None)(_evaluate_stages)

    def evaluate(self, ranking: SortedRanking, metric: Metric) -> OperatingPoint:
        definition = metric.definition
        assert isinstance(definition, OperatingPointMetric)
        stages = definition.stages + (definition.variance_stages if self._needs_variance else ())
        parameters = tuple(metric.parameters.items())
        return self._evaluate_stages(ranking, stages, parameters, definition.ranks_unlabelled)


def _evaluate_stages(
    ranking: SortedRanking,
    stages: tuple[Stage, ...],
    parameters: tuple[tuple[str, object], ...],
    ranks_unlabelled: bool,
) -> OperatingPoint:
    positives, negatives = ranking.read_sorted_scores()
    unlabelled = ranking.read_outcome(UNLABELLED_OUTCOME) if ranks_unlabelled else None
    rows = RankedRows(positives, negatives, unlabelled)
    scalars = {name: pl.lit(value) for name, value in parameters}
    scalars |= {name: pl.first(name) for name in ("positive_size", "negative_size")}
    frame = ranking.frame
    for stage in stages:
        results = stage(rows, scalars)
        columns = [value.alias(f"point_{name}") for name, value in results.items()]
        if ranking.keys:
            table = aggregate_by_keys(frame, ranking.keys, columns)
            frame = join_on_keys(frame, table, ranking.keys).cache()
        else:
            frame = frame.with_columns(columns).cache()
        scalars |= {name: pl.first(f"point_{name}") for name in results}
    return OperatingPoint(frame, rows, scalars)

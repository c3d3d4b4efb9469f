"""A requested metric: its definition, with the average and the parameters of the call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from polars_f1.metrics.averaging import Statistic, build_statistic
from polars_f1.metrics.definition import Direction, MetricDefinition
from polars_f1.metrics.identification import require_identification
from polars_f1.metrics.label_metrics import OutcomeCount, PerClassMetric
from polars_f1.metrics.operating_points.definition import OperatingPointMetric
from polars_f1.metrics.pointwise_metrics import PointwiseMetric
from polars_f1.metrics.ranges import ValueRange
from polars_f1.metrics.ranking_metrics import RankingMetric

type MetricKind = Literal["labels", "ranking", "pointwise"]


def get_metric_kind(definition: MetricDefinition) -> MetricKind:
    """Which estimator computes the metric."""
    if isinstance(definition, RankingMetric | OperatingPointMetric):
        return "ranking"
    return "pointwise" if isinstance(definition, PointwiseMetric) else "labels"


@dataclass(frozen=True, eq=False)
class Metric:
    """`average` is the suffix of `name`, "positive" for a bare per-class name, or else None."""

    name: str
    definition: MetricDefinition
    average: str | None
    parameters: Mapping[str, object]
    zero_division: float | None
    is_reweighted: bool = False

    @property
    def kind(self) -> MetricKind:
        return get_metric_kind(self.definition)

    @property
    def value_range(self) -> ValueRange:
        return self.definition.value_range

    @property
    def direction(self) -> Direction:
        return self.definition.direction

    @property
    def needs_truth(self) -> bool:
        return self.definition.needs_truth

    @property
    def is_count(self) -> bool:
        return isinstance(self.definition, OutcomeCount)

    @property
    def is_per_class(self) -> bool:
        """Whether it has a value for each class, and not one for the slice."""
        return self.average == "each"

    @property
    def is_about_one_class(self) -> bool:
        return self.average in ("positive", "each")

    @property
    def counts_labels(self) -> bool:
        """Whether it counts labels or entities, as opposed to whole rows."""
        return isinstance(self.definition, PerClassMetric | OutcomeCount)

    @cached_property
    def statistic(self) -> Statistic:
        """For a metric of labels: its formula over the table of class sums."""
        statistic = build_statistic(
            self.name, self.definition, self.average, self.parameters, self.zero_division
        )
        return require_identification(statistic, self.average) if self.is_reweighted else statistic

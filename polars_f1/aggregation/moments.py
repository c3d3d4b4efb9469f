"""The sums from which the mean of a pointwise metric and its variance follow."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import polars as pl

from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import UNWEIGHTED, WeightColumns

# The prefix of the columns in which a counts table holds the moments of each cell's rows.
SUM_PREFIX = "polars_f1 sum:"
SUM_COLUMNS = pl.selectors.starts_with(SUM_PREFIX)


class Moment(NamedTuple):
    """The sum over rows of a weight times the product of one metric's values in `arms`.

    `order` 1 takes the weight, 2 its square and 4 its fourth power. So `arms=(0, 0), order=2` is
    the sum of the squares of the weighted values of the first model.
    """

    metric_name: str
    arms: tuple[int, ...]
    order: int

    @property
    def name(self) -> str:
        return f"{self.metric_name}:{self.arms}:{self.order}"

    def read(self) -> pl.Expr:
        return pl.col(self.name)

    def normalize_order(self, weights: WeightColumns) -> Moment:
        """Without weights all orders are equal, so only order 1 needs to be summed."""
        return self._replace(order=1) if weights == UNWEIGHTED else self

    def build_term(self, weights: WeightColumns) -> pl.Expr:
        """A row's addend."""
        term = pl.col(weights.weight if self.order == 1 else weights.weight_sq)
        if self.order == 4 and weights != UNWEIGHTED:  # Exact if counted rows have equal weights.
            term = (term * (term / pl.col(weights.weight)) ** 2).fill_nan(0)
        return term * self.build_product() if self.arms else term

    def build_product(self) -> pl.Expr:
        """The product of a row's values in `arms`, which must not be empty."""
        return reduce(mul, (pl.col(get_value_column(self.metric_name, arm)) for arm in self.arms))

    def get_sum_column(self, score_names: Sequence[str], is_positive: bool) -> str:
        """The column of a counts table with this moment, if the true class `is_positive`."""
        names = sorted(score_names[arm] for arm in self.arms)
        return f"{SUM_PREFIX}{self.metric_name}:{names}:{self.order}:{is_positive}"


def get_value_column(metric_name: str, arm: int) -> str:
    return f"{metric_name}:{arm}"


def get_error_moment(metric: Metric, arm: int) -> Moment:
    """For binned scores: the sum of the bounds on the error in each row's value."""
    return Moment(f"{metric.name}:error", (arm,), 1)


def has_heavy_tail(metric: Metric, arm_count: int, has_clusters: bool) -> bool:
    """With an unbounded loss, a few rows may carry most of the variance."""
    return arm_count == 1 and not has_clusters and math.isinf(metric.value_range.span)


def list_mean_moments(metric: Metric, arm_count: int) -> list[Moment]:
    return [Moment(metric.name, (arm,), 1) for arm in range(arm_count)]


def list_variance_moments(metric: Metric, arm_count: int, has_clusters: bool) -> list[Moment]:
    products = [(0,), (0, 0)] if arm_count == 1 else [(0,), (1,), (0, 0), (0, 1), (1, 1)]
    moments = [Moment(metric.name, arms, 2) for arms in products]
    if has_heavy_tail(metric, arm_count, has_clusters):
        moments += [Moment(metric.name, (0,) * power, 4) for power in range(5)]
    return moments

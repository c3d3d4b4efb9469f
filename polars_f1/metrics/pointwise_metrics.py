"""The definitions of the metrics that are a mean of a function of each row's scores."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from sys import float_info
from typing import Literal, NamedTuple

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.definition import MetricDefinition, MetricParameter
from polars_f1.metrics.ranges import AT_MOST_ONE, NON_NEGATIVE, ValueRange
from polars_f1.spec.binning import assign_bin, parse_bin_edges

EPSILONS: dict[object, float] = {pl.Float16: 2.0**-10, pl.Float32: 2.0**-23}
# A mean null loss below this is rounding error: there is one true class, and D² is undefined.
MIN_NULL_LOSS = 1e-14


class ScoredRow(NamedTuple):
    """A labelled row with its scores.

    Attributes
    ----------
    true_score
        The score of the true class.
    confidence, is_correct
        The score of the positive class, and whether that is the true class. With a score for each
        class, the same for the class with the highest score.
    squared_error
        The sum over classes of the squared difference between the score and the 0/1 truth.
    brier
        The same, but halved for two classes, as in scikit-learn.
    higher_count, tied_count
        The number of classes that score above the true class, and the same, itself included.
        For ranked labels these are the only fields, and `higher_count` is null if the true class
        is not in the list.
    epsilon
        The machine epsilon of the scores' dtype.
    """

    true_score: pl.Expr
    confidence: pl.Expr
    is_correct: pl.Expr
    squared_error: pl.Expr
    brier: pl.Expr
    higher_count: pl.Expr
    tied_count: pl.Expr
    epsilon: float


@dataclass(frozen=True, eq=False)
class PointwiseMetric(MetricDefinition):
    """`value` takes a `ScoredRow` and any parameters.

    Attributes
    ----------
    score_kind
        Whether it needs "one" score, "class" scores, or takes "any".
    unscored_value
        The value of a row without scores. With None, such rows are excluded.
    assign_bin
        If set, the values are summed in each bin, and the absolute sums are averaged.
    failure_loss
        Given the mean, the value of a wholly wrong row. By default it is the span of the range.
    is_proportion
        The value of a row is 0 or 1, apart from ties, so the metric is a binomial proportion.
    is_monotonic
        Whether a row's value is monotonic in its one score, so that binned scores bound it.
    validates_range
        Whether a row's value outside `value_range` is an error.
    accepts_ranked_labels
        Whether `value` reads only the rank of the true class.
    null_loss
        If set, the metric is 1 - mean value / mean null loss. It is the loss of a row under a model
        that predicts the class proportions, given its class's and the sum of their squares.
    """

    value: Callable[..., pl.Expr]
    score_kind: Literal["one", "class", "any"] = "any"
    needs_probabilities: bool = True
    unscored_value: float | None = None
    assign_bin: Callable[..., pl.Expr] | None = None
    failure_loss: Callable[[pl.Expr], pl.Expr] | None = None
    is_proportion: bool = False
    is_monotonic: bool = False
    validates_range: bool = False
    accepts_ranked_labels: bool = False
    null_loss: Callable[[pl.Expr, pl.Expr], pl.Expr] | None = None


def get_epsilon(dtype: pl.DataType) -> float:
    return EPSILONS.get(type(dtype), float_info.epsilon)


def build_binary_row(is_positive: pl.Expr, score: pl.Expr, dtype: pl.DataType) -> ScoredRow:
    confidence = score.cast(pl.Float64)
    true_score = (confidence - _to_indicator(~is_positive)).abs()
    brier = (confidence - _to_indicator(is_positive)) ** 2
    return ScoredRow(
        true_score,
        confidence,
        is_positive,
        squared_error=2 * brier,
        brier=brier,
        higher_count=(true_score < 0.5) * 1.0,
        tied_count=(true_score == 0.5) + 1.0,
        epsilon=get_epsilon(dtype),
    )


def build_multiclass_row(true_index: pl.Expr, scores: pl.Expr, dtype: pl.DataType) -> ScoredRow:
    """`true_index` is the index of the true class in the list `scores`."""
    true_score, element = scores.list.get(true_index, null_on_oob=True), pl.element()
    # An infinite score minus itself is NaN, which Polars ranks above every number.
    is_higher = (scores - true_score).list.eval((element > 0) & element.is_not_nan())
    is_tied = (scores - true_score).list.eval((element == 0) | element.is_nan())
    squares = scores.list.eval(element.cast(pl.Float64) ** 2).list.sum()
    other_squares = (squares - true_score.cast(pl.Float64) ** 2).clip(lower_bound=0)
    squared_error = other_squares + (1 - true_score.cast(pl.Float64)) ** 2
    return ScoredRow(
        true_score.cast(pl.Float64),
        confidence=scores.list.max().cast(pl.Float64),
        is_correct=scores.list.arg_max() == true_index,
        squared_error=squared_error,
        brier=squared_error / (1 + (scores.list.len() == 2)),
        higher_count=is_higher.list.sum().cast(pl.Float64),
        tied_count=is_tied.list.sum(),
        epsilon=get_epsilon(dtype),
    )


def build_ranked_row(true_index: pl.Expr) -> ScoredRow:
    """`true_index` is the index of the true class in a list of ranked labels, or null."""
    null = pl.lit(None, pl.Float64)
    return ScoredRow(
        true_score=null,
        confidence=null,
        is_correct=null,
        squared_error=null,
        brier=null,
        higher_count=true_index.cast(pl.Float64),
        tied_count=pl.lit(1),
        epsilon=float_info.epsilon,
    )


def _to_indicator(condition: pl.Expr) -> pl.Expr:
    """Equal to a cast to Float64, which takes several times as long."""
    return pl.when(condition).then(1.0).when(~condition).then(0.0)


def _compute_log_loss(row: ScoredRow) -> pl.Expr:
    return -row.true_score.clip(row.epsilon, 1 - row.epsilon).log()


def _compute_log_failure_loss(mean_loss: pl.Expr) -> pl.Expr:
    """The loss of a wrong row that is as confident as the mean row, and at least 1."""
    error_probability = (1 - (-mean_loss).exp()).clip(lower_bound=float_info.epsilon)
    return (-error_probability.log()).clip(lower_bound=1)


def _compute_top_k_credit(row: ScoredRow, k: int) -> pl.Expr:
    """Classes that tie at rank `k` share the credit."""
    return ((k - row.higher_count) / row.tied_count).clip(0, 1).fill_null(0)


def _compute_reciprocal_rank(row: ScoredRow) -> pl.Expr:
    """The mean of 1 / rank over the ranks of the classes that tie with the true class."""
    first_rank = row.higher_count.cast(pl.Int64) + 1
    ranks = pl.int_ranges(first_rank, first_rank + row.tied_count)
    return ranks.list.eval(1 / pl.element()).list.mean().fill_null(0)


def _parse_k(k: object) -> int:
    if not (isinstance(k, Integral) and int(k) >= 1):
        raise InputError(f"k must be a whole number, 1 or more, not {k!r}.")
    return int(k)


K = MetricParameter("k", "For `top_k_accuracy`: how many of the highest scores count.", _parse_k, 2)
BINS = MetricParameter(
    "bins",
    "For calibration and `ece`: a number of equal bins from 0 to 1, or their edges.",
    lambda bins: tuple(parse_bin_edges(bins)),
    15,
)

POINTWISE_METRICS: dict[str, MetricDefinition] = {
    "log_loss": PointwiseMetric(
        _compute_log_loss,
        failure_loss=_compute_log_failure_loss,
        is_monotonic=True,
        direction="lower",
        value_range=NON_NEGATIVE,
    ),
    "brier": PointwiseMetric(
        lambda row: row.brier,
        failure_loss=lambda _: pl.lit(1.0),
        is_monotonic=True,
        direction="lower",
        value_range=ValueRange(0.0, 2.0),
    ),
    "ece": PointwiseMetric(
        lambda row, bins: row.is_correct - row.confidence,
        assign_bin=lambda confidence, bins: assign_bin(confidence, pl.Series(bins)),
        is_monotonic=True,
        direction="lower",
        parameters=(BINS,),
    ),
    "top_k_accuracy": PointwiseMetric(
        _compute_top_k_credit,
        score_kind="class",
        needs_probabilities=False,
        unscored_value=0.0,
        is_proportion=True,
        accepts_ranked_labels=True,
        parameters=(K,),
    ),
    "mrr": PointwiseMetric(
        _compute_reciprocal_rank,
        score_kind="class",
        needs_probabilities=False,
        unscored_value=0.0,
        accepts_ranked_labels=True,
    ),
    "d2_log_loss": PointwiseMetric(
        _compute_log_loss,
        null_loss=lambda proportion, square_sum: -proportion.log(),
        value_range=AT_MOST_ONE,
    ),
    "d2_brier": PointwiseMetric(
        lambda row: row.squared_error,
        null_loss=lambda proportion, square_sum: 1 - 2 * proportion + square_sum,
        value_range=AT_MOST_ONE,
    ),
}

"""The definitions of the metrics that depend only on the order of the scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal, NamedTuple

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.definition import MetricDefinition, MetricParameter
from polars_f1.metrics.ranges import CORRELATION

type Side = Literal["left", "right"]
AVERAGES = ("micro", "macro", "weighted", "each")
ONE_VS_ONE_AVERAGES = ("ovo", "ovo_weighted")


class SortedScores(NamedTuple):
    """The positives or the negatives, by ascending score, with the missing scores first."""

    scores: pl.Expr
    # None where every row has a weight of 1.
    weights: pl.Expr | None

    @property
    def total(self) -> pl.Expr:
        return (self.scores.len() if self.weights is None else self.weights.sum()).cast(pl.Float64)

    def sum_below(self, scores: pl.Expr, side: Side) -> pl.Expr:
        """The weight below each of `scores`. "right" includes equal scores."""
        indexes = self.scores.search_sorted(scores, side)
        if self.weights is None:
            return indexes.cast(pl.Float64)
        return pl.lit(0.0).append(self.weights.cum_sum()).gather(indexes)

    def sum_above(self, scores: pl.Expr, side: Side = "left") -> pl.Expr:
        """The weight above each of `scores`. "left" includes equal scores."""
        indexes = self.scores.search_sorted(scores, side)
        if self.weights is None:
            return self.total - indexes
        # Subtracting from the total would lose small weights, so this sums from the top.
        return self.weights.cum_sum(reverse=True).append(pl.lit(0.0)).gather(indexes)

    def apply_weights(self, values: pl.Expr) -> pl.Expr:
        return values if self.weights is None else values * self.weights

    def with_values(self, values: pl.Expr) -> SortedScores:
        """The same scores, with each weight multiplied by its value in `values`."""
        return SortedScores(self.scores, self.apply_weights(values))

    def compute_mean(self, values: pl.Expr) -> pl.Expr:
        return self.apply_weights(values).sum() / self.total

    def compute_placements(self, scores: pl.Expr) -> pl.Expr:
        """The proportion of the weight below each of `scores`. Equal scores count half."""
        return (self.sum_below(scores, "left") + self.sum_below(scores, "right")) / 2 / self.total


@dataclass(frozen=True, eq=False)
class RankingMetric(MetricDefinition):
    """Each function takes the positives and the negatives, then any parameters.

    Attributes
    ----------
    influences
        It also takes the value, as its third argument. It returns the derivative of the value with
        respect to the weight of each positive, and of each negative.
    error
        A bound on the change in the value if tied scores were in truth distinct.
    """

    value: Callable[..., pl.Expr]
    influences: Callable[..., tuple[pl.Expr, pl.Expr]]
    error: Callable[..., pl.Expr]
    averages: tuple[str, ...] = field(default=AVERAGES, kw_only=True)


def _compute_roc_auc(positives: SortedScores, negatives: SortedScores) -> pl.Expr:
    return positives.compute_mean(negatives.compute_placements(positives.scores))


def _compute_roc_influences(
    positives: SortedScores, negatives: SortedScores, value: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """DeLong's placements, minus their mean."""
    return (
        (negatives.compute_placements(positives.scores) - value) / positives.total,
        (1 - positives.compute_placements(negatives.scores) - value) / negatives.total,
    )


def _compute_roc_error(positives: SortedScores, negatives: SortedScores) -> pl.Expr:
    scores = positives.scores
    tied_weight = negatives.sum_below(scores, "right") - negatives.sum_below(scores, "left")
    return positives.compute_mean(tied_weight * scores.is_not_null()) / negatives.total / 2


def _compute_gini_influences(
    positives: SortedScores, negatives: SortedScores, value: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    of_positives, of_negatives = _compute_roc_influences(positives, negatives, (value + 1) / 2)
    return 2 * of_positives, 2 * of_negatives


def _compute_precision(tp: pl.Expr, fp: pl.Expr) -> pl.Expr:
    return 1 / (1 + fp / tp)


def _compute_average_precision(positives: SortedScores, negatives: SortedScores) -> pl.Expr:
    tp, fp = positives.sum_above(positives.scores), negatives.sum_above(positives.scores)
    return positives.compute_mean(_compute_precision(tp, fp))


def _compute_precision_influences(
    positives: SortedScores, negatives: SortedScores, value: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """A row also changes the precision at each positive whose score is not above its own."""
    tp, fp = positives.sum_above(positives.scores), negatives.sum_above(positives.scores)
    gain = positives.with_values(fp / (tp + fp) / (tp + fp)).sum_below(positives.scores, "right")
    loss = positives.with_values(tp / (tp + fp) / (tp + fp)).sum_below(negatives.scores, "right")
    # On empty input `loss` has no dtype, and Polars cannot negate that.
    return (_compute_precision(tp, fp) - value + gain) / positives.total, loss / -positives.total


def _compute_precision_error(positives: SortedScores, negatives: SortedScores) -> pl.Expr:
    scores = positives.scores
    tp, fp = positives.sum_above(scores), negatives.sum_above(scores)
    best = _compute_precision(tp, negatives.sum_above(scores, "right"))
    worst = _compute_precision(positives.sum_above(scores, "right"), fp).fill_nan(1)
    errors = (best - _compute_precision(tp, fp), _compute_precision(tp, fp) - worst)
    return pl.max_horizontal(positives.compute_mean(each * scores.is_not_null()) for each in errors)


class _RocSegments(NamedTuple):
    """For each positive, the false positive rates over which the ROC curve passes its score."""

    start: pl.Expr
    end: pl.Expr
    # The proportion of the segment that is at or below `max_fpr`.
    included: pl.Expr
    # The positive's contribution to the area up to `max_fpr`.
    area: pl.Expr


def _find_roc_segments(
    positives: SortedScores, negatives: SortedScores, max_fpr: float
) -> _RocSegments:
    start = negatives.sum_above(positives.scores, "right") / negatives.total
    end = negatives.sum_above(positives.scores, "left") / negatives.total
    included = ((max_fpr - start) / (end - start)).fill_nan(0).clip(0, 1)
    area = included * (max_fpr - start - included * (end - start) / 2)
    return _RocSegments(start, end, included, area)


def _get_mcclish_scale(max_fpr: float) -> float:
    """McClish's standardisation maps a random ranking to 0.5 and a perfect one to 1."""
    return 1 / (2 * max_fpr - max_fpr**2)


def _compute_partial_auc(
    positives: SortedScores, negatives: SortedScores, max_fpr: float
) -> pl.Expr:
    area = positives.compute_mean(_find_roc_segments(positives, negatives, max_fpr).area)
    return 0.5 + (area - max_fpr**2 / 2) * _get_mcclish_scale(max_fpr)


def _compute_partial_auc_influences(
    positives: SortedScores, negatives: SortedScores, value: pl.Expr, max_fpr: float
) -> tuple[pl.Expr, pl.Expr]:
    """A negative moves the start and the end of the segment of each positive below it."""
    start, end, included, area = _find_roc_segments(positives, negatives, max_fpr)
    scale = _get_mcclish_scale(max_fpr)
    start_derivative, end_derivative = included**2 / 2 - included, included**2 / -2
    shift = positives.with_values(start_derivative).sum_below(negatives.scores, "left")
    shift += positives.with_values(end_derivative).sum_below(negatives.scores, "right")
    mean_shift = positives.compute_mean(start_derivative * start + end_derivative * end)
    return (
        (0.5 + (area - max_fpr**2 / 2) * scale - value) / positives.total,
        (shift / positives.total - mean_shift) * scale / negatives.total,
    )


def _compute_partial_auc_error(
    positives: SortedScores, negatives: SortedScores, max_fpr: float
) -> pl.Expr:
    start, end, included, _ = _find_roc_segments(positives, negatives, max_fpr)
    width = included * (end - start) * positives.scores.is_not_null()
    return positives.compute_mean(width) * _get_mcclish_scale(max_fpr)


def _parse_max_fpr(max_fpr: object) -> float:
    if not (isinstance(max_fpr, Real) and 0 < float(max_fpr) <= 1):
        raise InputError(f"max_fpr must be a rate above 0 and at most 1, not {max_fpr!r}.")
    return float(max_fpr)


MAX_FPR = MetricParameter(
    "max_fpr", "For `partial_roc_auc`: the highest false positive rate to include.", _parse_max_fpr
)

RANKING_METRICS: dict[str, MetricDefinition] = {
    "roc_auc": RankingMetric(
        _compute_roc_auc,
        _compute_roc_influences,
        _compute_roc_error,
        averages=(*AVERAGES, *ONE_VS_ONE_AVERAGES),
    ),
    "gini": RankingMetric(
        lambda positives, negatives: 2 * _compute_roc_auc(positives, negatives) - 1,
        _compute_gini_influences,
        lambda positives, negatives: 2 * _compute_roc_error(positives, negatives),
        value_range=CORRELATION,
    ),
    "average_precision": RankingMetric(
        _compute_average_precision, _compute_precision_influences, _compute_precision_error
    ),
    "partial_roc_auc": RankingMetric(
        _compute_partial_auc,
        _compute_partial_auc_influences,
        _compute_partial_auc_error,
        parameters=(MAX_FPR,),
    ),
}

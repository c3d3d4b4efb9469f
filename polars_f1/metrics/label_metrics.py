"""The definitions of the metrics of predicted labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.confusion_counts import ConfusionCounts, Formula
from polars_f1.metrics.definition import Direction, MetricDefinition, MetricParameter
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.ordinal import OrdinalDistance, ScaleStatistic
from polars_f1.metrics.ranges import CORRELATION, NON_NEGATIVE
from polars_f1.metrics.sufficient_statistics import SufficientStatistic


@dataclass(frozen=True, eq=False)
class PerClassMetric(MetricDefinition):
    """A metric of one class against the rest.

    `formula` takes the counts and any parameters, and is NaN where the metric is undefined.
    `sample_size` is the amount of data behind the value: for a proportion, its denominator.
    """

    formula: Callable[..., DualExpr]
    sample_size: Formula
    averages: tuple[str, ...] = field(
        default=("micro", "macro", "weighted", "samples", "each"), kw_only=True
    )


@dataclass(frozen=True, eq=False)
class MulticlassMetric(MetricDefinition):
    """A metric of all classes: `combine` takes each of `terms`, summed over the classes."""

    terms: Callable[..., Sequence[DualExpr]]
    combine: Callable[..., DualExpr] = DualExpr.__truediv__
    # The definition for label sets, if there is one.
    multilabel: MulticlassMetric | ExactMatch | None = None
    needs_ordered_labels: bool = False


@dataclass(frozen=True, eq=False)
class ExactMatch(MetricDefinition):
    """The proportion of rows whose whole label set is correct."""


@dataclass(frozen=True, eq=False)
class RowProportion(MetricDefinition):
    """The proportion of rows in `part`, out of `part` and `complement`. It ignores weights."""

    part: SufficientStatistic
    complement: SufficientStatistic


@dataclass(frozen=True, eq=False)
class OutcomeCount(MetricDefinition):
    outcome: SufficientStatistic


def define_proportion(
    numerator: Formula,
    denominator: Formula,
    direction: Direction = "higher",
    needs_truth: bool = True,
) -> PerClassMetric:
    return PerClassMetric(
        lambda c: numerator(c) / denominator(c),
        denominator,
        direction=direction,
        needs_truth=needs_truth,
    )


def _parse_beta(beta: object) -> float:
    if not (isinstance(beta, Real) and 0 <= float(beta) < 1e100):
        raise InputError(f"beta must be a finite number, 0 or more, not {beta!r}.")
    return float(beta)


BETA = MetricParameter(
    "beta", "For `fbeta`: how many times as much recall matters as precision.", _parse_beta, 1.0
)


def _compute_f_score(c: ConfusionCounts, beta: float = 1.0) -> DualExpr:
    weighted_tp = c.tp * (1 + beta**2)
    return weighted_tp / (weighted_tp + c.fn * beta**2 + c.fp)


def _compute_likelihood_ratio(c: ConfusionCounts) -> DualExpr:
    return (c.tp / c.positives / (c.fp / c.negatives)).where(c.fp.value > 0, math.nan)


def _compute_negative_likelihood_ratio(c: ConfusionCounts) -> DualExpr:
    return (c.fn / c.positives / (c.tn / c.negatives)).where(c.tn.value > 0, math.nan)


def _count_minority(c: ConfusionCounts) -> DualExpr:
    has_fewer_positives = c.positives.value <= c.negatives.value
    return c.positives.where(has_fewer_positives) + c.negatives.where(~has_fewer_positives)


def _list_balanced_accuracy_terms(c: ConfusionCounts) -> list[DualExpr]:
    is_present = c.observed.positives.value > 0
    return [(c.tp / c.positives).where(is_present), DualExpr(is_present.cast(pl.Float64))]


def _rescale_counts(counts: ConfusionCounts) -> ConfusionCounts:
    """Scale to about 1, since products of extreme weights overflow. A power of 2 is exact."""
    scale = DualExpr(2.0 ** counts.observed.read(sums.SLICE_LABELLED).value.log(2).floor())
    return counts.with_reader(lambda statistic: counts.read(statistic) / scale)


def _list_mcc_terms(counts: ConfusionCounts) -> list[DualExpr]:
    c = _rescale_counts(counts)
    covariance = c.tp * c.tn - c.fp * c.fn
    return [covariance, c.predicted_positives * c.predicted_negatives, c.positives * c.negatives]


def _list_kappa_terms(counts: ConfusionCounts) -> list[DualExpr]:
    c = _rescale_counts(counts)
    return [c.tp * c.tn - c.fp * c.fn, c.positives * c.predicted_negatives]


def _define_weighted_kappa(power: int) -> MulticlassMetric:
    distance = OrdinalDistance(f"distance{power}", power=power)
    span = ScaleStatistic(f"span{power}", power=power)
    to_predictions = ScaleStatistic(f"to_predictions{power}", power=power, target="predictions")
    to_truths = ScaleStatistic(f"to_truths{power}", power=power, target="truths")

    def list_terms(c: ConfusionCounts) -> list[DualExpr]:
        observed = c.observed
        disagreement = c.read(distance) + c.read(sums.LABELLED_UNPREDICTED) * observed.read(span)
        # The expected disagreement is a product of both margins. The second term is 0, and only
        # supplies the gradient with respect to the predicted margin.
        expected = c.positives * observed.read(to_predictions)
        expected += (c.predicted_positives - observed.predicted_positives) * observed.read(
            to_truths
        )
        return [disagreement, c.positives, expected]

    return MulticlassMetric(
        list_terms,
        lambda disagreement, total, expected: 1 - disagreement * total / expected,
        value_range=CORRELATION,
        needs_ordered_labels=True,
    )


LABEL_METRICS: dict[str, MetricDefinition] = {
    "precision": define_proportion(lambda c: c.tp, lambda c: c.predicted_positives),
    "recall": define_proportion(lambda c: c.tp, lambda c: c.positives),
    "f1": PerClassMetric(_compute_f_score, lambda c: c.union),
    "fbeta": PerClassMetric(_compute_f_score, lambda c: c.union, parameters=(BETA,)),
    "jaccard": define_proportion(lambda c: c.tp, lambda c: c.union),
    "specificity": define_proportion(lambda c: c.tn, lambda c: c.negatives),
    "npv": define_proportion(lambda c: c.tn, lambda c: c.predicted_negatives),
    "fpr": define_proportion(lambda c: c.fp, lambda c: c.negatives, "lower"),
    "fnr": define_proportion(lambda c: c.fn, lambda c: c.positives, "lower"),
    "informedness": PerClassMetric(
        lambda c: c.tp / c.positives + c.tn / c.negatives - 1,
        _count_minority,
        value_range=CORRELATION,
    ),
    "positive_likelihood_ratio": PerClassMetric(
        _compute_likelihood_ratio, _count_minority, value_range=NON_NEGATIVE
    ),
    "negative_likelihood_ratio": PerClassMetric(
        _compute_negative_likelihood_ratio,
        _count_minority,
        direction="lower",
        value_range=NON_NEGATIVE,
    ),
    "selection_rate": define_proportion(
        lambda c: c.read(sums.SELECTED),
        lambda c: c.read(sums.SELECTED) + c.read(sums.UNSELECTED),
        direction=None,
        needs_truth=False,
    ),
    "prevalence": define_proportion(lambda c: c.positives, lambda c: c.total, direction=None),
    **{
        name: OutcomeCount(outcome, direction=None, value_range=NON_NEGATIVE, averages=("each",))
        for name, outcome in sums.OUTCOMES.items()
    },
    "accuracy": MulticlassMetric(lambda c: (c.tp, c.positives), multilabel=ExactMatch()),
    "balanced_accuracy": MulticlassMetric(_list_balanced_accuracy_terms),
    "mcc": MulticlassMetric(
        _list_mcc_terms,
        lambda covariance, predicted, true: covariance / (predicted * true).sqrt(),
        value_range=CORRELATION,
    ),
    "kappa": MulticlassMetric(_list_kappa_terms, value_range=CORRELATION),
    "hamming_loss": MulticlassMetric(
        lambda c: (c.fn, c.positives),
        multilabel=MulticlassMetric(lambda c: (c.fp + c.fn, c.total), direction="lower"),
        direction="lower",
    ),
    "kappa_linear": _define_weighted_kappa(1),
    "kappa_quadratic": _define_weighted_kappa(2),
    "coverage": RowProportion(sums.LABELLED, sums.UNLABELLED, needs_truth=False),
    "unpredicted_rate": RowProportion(
        sums.UNPREDICTED, sums.PREDICTED, direction="lower", needs_truth=False
    ),
}

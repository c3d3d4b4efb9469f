"""The metrics of labels, evaluated at each point of a curve."""

from collections.abc import Iterable, Mapping
from functools import reduce

import polars as pl

from polars_f1.errors import format_values
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.averaging import build_single_class_total
from polars_f1.metrics.confusion_counts import ConfusionCounts, Formula
from polars_f1.metrics.definition import MetricDefinition
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.label_metrics import MulticlassMetric, OutcomeCount, PerClassMetric
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.registry import DEFINITIONS, build_resolver, build_unknown_metric_error
from polars_f1.metrics.sufficient_statistics import OUTCOMES, SufficientStatistic

ROUNDING_TOLERANCE = 1e-13
tp, fp, fn, tn = (pl.col(name).cast(pl.Float64) for name in OUTCOMES)


def resolve_curve_metrics(
    names: Iterable[str], parameters: Mapping[str, object]
) -> dict[str, Metric]:
    resolver, metrics = build_resolver(parameters), {}
    valid_names = [name for name, definition in DEFINITIONS.items() if _is_curve_metric(definition)]
    for name in names:
        if name not in valid_names:
            choices = f"A curve is of one class, and takes {format_values(valid_names)}."
            raise build_unknown_metric_error(name, valid_names, choices)
        metrics[name] = resolver.resolve(f"{name}_each" if DEFINITIONS[name].averages else name)
    return metrics


def compute_point_value(metric: Metric) -> pl.Expr:
    """The metric's value on the columns of a `Ranking`. It is NaN where it is undefined."""
    if metric.is_per_class:
        total = build_single_class_total(_to_counts(_get_positive_class_sums()))
        return metric.statistic.formula(total).value

    def sum_over_classes(formula: Formula) -> DualExpr:
        return reduce(DualExpr.__add__, (formula(_to_counts(each)) for each in _list_class_sums()))

    return metric.statistic.formula(sum_over_classes).value


def _is_curve_metric(definition: MetricDefinition) -> bool:
    if isinstance(definition, MulticlassMetric):
        return not definition.needs_ordered_labels
    return isinstance(definition, PerClassMetric | OutcomeCount)


def _get_positive_class_sums() -> dict[SufficientStatistic, pl.Expr]:
    selected, unlabelled = pl.col("unlabelled_selected"), pl.col("all_unlabelled_weight")
    return {
        **dict(zip(OUTCOMES.values(), (tp, fp, fn, tn), strict=True)),
        sums.SELECTED: tp + fp + selected,
        sums.UNSELECTED: tn + fn + (unlabelled - selected),
    }


def _list_class_sums() -> list[dict[SufficientStatistic, pl.Expr]]:
    """The positive class, the negative class and "no prediction", as `summary` would count them."""
    positives, negatives = pl.col("unscored_positives"), pl.col("unscored_negatives")
    total = (pl.col("all_positives") + pl.col("all_negatives")).cast(pl.Float64)
    classes = [
        (tp, fp, fn, tn),
        (_subtract(tn, negatives), _subtract(fn, positives), fp + negatives, tp + positives),
        (0 * tp, 0 * tp + positives + negatives, 0 * tp, _subtract(total, positives + negatives)),
    ]
    return [
        dict(zip(OUTCOMES.values(), outcomes, strict=True)) | {sums.SLICE_LABELLED: total}
        for outcomes in classes
    ]


def _subtract(total: pl.Expr, part: pl.Expr) -> pl.Expr:
    """Equal sums of weights may differ by rounding, which must not make a zero count positive."""
    return pl.when(total - part > total * ROUNDING_TOLERANCE).then(total - part).otherwise(0.0)


def _to_counts(values: Mapping[SufficientStatistic, pl.Expr]) -> ConfusionCounts:
    return ConfusionCounts(lambda statistic: DualExpr(values[statistic]), lambda _: pl.lit(True))

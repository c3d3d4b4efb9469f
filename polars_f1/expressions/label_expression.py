"""A metric of predicted labels as one expression.

It runs the stages of `summary` on one list of structs per group: counts of label pairs,
contributions, class sums, and the metric's formula.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.adaptive import is_stored_column
from polars_f1.aggregation.class_sums import (
    build_class_flags,
    build_scale_position,
    collect_required_labels,
    compute_complement,
    resolve_dependencies,
)
from polars_f1.aggregation.codes import restore_dtype
from polars_f1.aggregation.label_bias import (
    build_bias_violation,
    count_class_rates,
    detect_bias_in_callback,
)
from polars_f1.aggregation.single_labels import (
    binarize_truth,
    compute_ordinal_distances,
    compute_outcome_indicators,
    get_comparison_dtypes,
)
from polars_f1.aggregation.validation import (
    build_violation_assertion,
    cast_label,
    list_group_positive_class_violations,
    list_label_violations,
    list_truth_violations,
)
from polars_f1.errors import format_values
from polars_f1.evaluation_spec import reads_unlabelled_weights
from polars_f1.expressions.inputs import (
    ExpressionInputs,
    build_group_assertion,
    build_row_weight,
    build_weight_violation,
)
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.confusion_counts import ConfusionCounts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.ordinal import ScaleStatistic, compute_scale_statistic
from polars_f1.metrics.sufficient_statistics import LABEL, WEIGHT, SufficientStatistic
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import Column
from polars_f1.spec.labels import LabelSpec, PositiveClass
from polars_f1.spec.thresholds import SingleThreshold
from polars_f1.spec.to_label import to_label

# A complement below this fraction of the total weight is rounding error.
COMPLEMENT_TOLERANCE = 1e-15
# A packed pair of labels has two digits, each an Int16.
DIGIT_BASE = 2**16
MIN_DIGIT = -DIGIT_BASE // 2

_get_field = pl.element().struct.field


def build_label_expression(
    inputs: ExpressionInputs,
    *,
    metric: Metric,
    labels: Sequence[Label] | None,
    pos_label: Label | None,
    threshold: SingleThreshold | None,
    averages_true_classes: bool,
    checks_label_bias: bool,
) -> pl.Expr:
    targets = {"y_true": inputs.truth.name, "y_pred": inputs.prediction.name}
    # LabelSpec only needs to know that there is a threshold: its frame has no threshold column.
    label_spec = LabelSpec(
        inputs.source, targets, labels, pos_label, None if threshold is None else 0
    )
    positive = None
    if metric.average == "positive":
        positive = label_spec.resolve_positive_class("request an average such as 'f1_macro'")
    if label_spec.dtype == pl.Null:  # Both columns are all null, so any label dtype fits.
        label_spec.dtype = pl.Boolean()
    positive_label = positive.label if positive else None
    statistics = resolve_dependencies([sums.TP, sums.FP, sums.FN, *metric.statistic.inputs])
    direct_statistics = sorted((each for each in statistics if each.is_direct), key=str)

    pairs = _count_pairs(inputs, metric, threshold)
    is_weighted = inputs.weight is not None
    pairs = pairs.list.eval(_validate_pairs(label_spec, positive, is_weighted, checks_label_bias))
    # An absent positive class needs a row only for its complements, since its other sums are 0.
    has_complements = any(each.whole for each in statistics)
    required_labels = collect_required_labels(
        label_spec, positive_label if has_complements else None
    )
    contributions = pairs.list.eval(
        _build_contributions(direct_statistics, label_spec, required_labels)
    )
    class_sums = _aggregate_class_sums(contributions, direct_statistics, label_spec)
    flags = build_class_flags(
        _get_field(LABEL),
        _read_direct_statistic,
        has_selection_rate=sums.SELECTED in statistics,
        labels=label_spec.labels,
        positive_label=positive_label,
        averages_true_classes=averages_true_classes,
    )
    if any(isinstance(each, ScaleStatistic) for each in statistics):
        position, violation = build_scale_position(_get_field(LABEL), flags.__getitem__, label_spec)
        position = pl.when(build_violation_assertion([violation])).then(position)
        class_sums = class_sums.list.eval(pl.element().struct.with_fields(position=position))

    counts = ConfusionCounts(
        lambda each: DualExpr(_read_statistic(each, direct_statistics, is_weighted)),
        flags.__getitem__,
    )
    value = class_sums.list.agg(
        metric.statistic.compute_value(lambda formula: formula(counts).map_value(pl.Expr.sum))
    )
    return value.cast(pl.Int64) if metric.is_count and not is_weighted else value


def _count_pairs(
    inputs: ExpressionInputs, metric: Metric, threshold: SingleThreshold | None
) -> pl.Expr:
    """A list of the distinct pairs of labels, each with its total weight unless that is 0."""
    truth, prediction = inputs.truth.expr, inputs.prediction.expr
    if threshold is not None:
        prediction = to_label(prediction, threshold)
    pair = pl.struct(truth=truth, prediction=prediction).alias("pair")
    if inputs.weight is None:
        if threshold is None and all(map(_is_packable, (inputs.truth, inputs.prediction))):
            return _count_packed_pairs(inputs.truth, inputs.prediction, pair)
        return pair.value_counts(name=WEIGHT).implode()
    reads_unlabelled_rows = reads_unlabelled_weights(metric.name)
    weight = build_row_weight(inputs.weight, None if reads_unlabelled_rows else truth)
    if metric.statistic.ignores_weights:
        weight = weight.sign()
    pair_field, weight_field = _get_field("pair"), _get_field(WEIGHT)
    totals = pl.struct(pair_field, weight_field.sum().over(pair_field))
    return (
        pl.struct(pair, weight.alias(WEIGHT))
        .implode()
        .list.eval(totals.filter(pair_field.is_first_distinct()))
        .list.filter(weight_field != 0)
    )


def _is_packable(column: Column) -> bool:
    """The column is evaluated several times, so it must not be computed."""
    has_codes = isinstance(column.dtype, pl.Boolean | pl.Enum | pl.Categorical)
    return (column.dtype.is_integer() or has_codes) and is_stored_column(column)


def _count_packed_pairs(truth: Column, prediction: Column, pair: pl.Expr) -> pl.Expr:
    """Count each pair as one integer of two digits, which is faster than hashing a struct.

    Only the pairs with a null, or with a label outside the range of a digit, remain structs.
    """
    high, low = (
        column.expr.to_physical().cast(pl.Int16, strict=False).cast(pl.Int32)
        for column in (truth, prediction)
    )
    packed = (high * DIGIT_BASE + (low - MIN_DIGIT)).alias("packed")
    unpacked = pl.struct(
        truth=restore_dtype(_get_field("packed") // DIGIT_BASE, truth.dtype),
        prediction=restore_dtype(_get_field("packed") % DIGIT_BASE + MIN_DIGIT, prediction.dtype),
    )
    return pl.concat_list(
        packed.value_counts(name=WEIGHT)
        .implode()
        .list.filter(_get_field("packed").is_not_null())
        .list.eval(pl.struct(unpacked.alias("pair"), _get_field(WEIGHT))),
        pair.filter(packed.is_null()).value_counts(name=WEIGHT).implode(),
    )


def _validate_pairs(
    label_spec: LabelSpec,
    positive: PositiveClass | None,
    is_weighted: bool,
    checks_label_bias: bool,
) -> pl.Expr:
    """Assert that the counted pairs are valid, and cast their labels to the comparison dtype."""
    weight = _get_field(WEIGHT).cast(pl.Float64)
    violations = [build_weight_violation(weight)] if is_weighted else []
    columns = label_spec.get_single_label_columns("")
    cast_labels = []
    for name, column, dtype in zip(
        ("truth", "prediction"), columns, get_comparison_dtypes(label_spec), strict=True
    ):
        value = _get_field("pair").struct.field(name)
        violations += list_label_violations(value, column, dtype)
        if dtype != column.dtype or dtype.is_float():
            value = cast_label(value, column.dtype, dtype)
        cast_labels.append(value)
    truth, prediction = cast_labels
    if label_spec.binarized_class:
        violations += list_group_positive_class_violations(
            truth, label_spec.binarized_class, repr(columns[0].name)
        )
    else:
        violations += list_truth_violations(truth, label_spec)
        if positive:
            violations += list_group_positive_class_violations(
                truth.append(prediction), positive, format_values(each.name for each in columns)
            )
    if checks_label_bias:
        rates = count_class_rates(prediction, truth.is_not_null(), _get_field(WEIGHT))
        violations.append(build_bias_violation(detect_bias_in_callback(rates)))
    if violations:
        weight = pl.when(build_group_assertion(violations)).then(weight)
    return pl.struct(
        weight.alias(WEIGHT), truth=binarize_truth(truth, label_spec), prediction=prediction
    )


def _build_contributions(
    statistics: Sequence[SufficientStatistic],
    label_spec: LabelSpec,
    required_labels: pl.Series | None,
) -> pl.Expr:
    """Two contributions per pair, and an empty one for each of `required_labels`."""
    truth, prediction, weight = map(_get_field, ("truth", "prediction", WEIGHT))

    def build_contribution(to_true_class: pl.Expr) -> pl.Expr:
        label, values = compute_outcome_indicators(truth, prediction, to_true_class)
        values |= compute_ordinal_distances(
            truth, prediction, to_true_class, label_spec, statistics
        )
        weighted_values = [(weight * values[each]).alias(each.name) for each in statistics]
        return pl.struct(label.alias(LABEL), *weighted_values)

    contributions = build_contribution(pl.lit(True)).append(build_contribution(pl.lit(False)))
    if required_labels is None:
        return contributions
    zeros = {each.name: [0.0] * len(required_labels) for each in statistics}
    return contributions.append(pl.lit(pl.DataFrame({LABEL: required_labels, **zeros}).to_struct()))


def _aggregate_class_sums(
    contributions: pl.Expr, statistics: Sequence[SufficientStatistic], label_spec: LabelSpec
) -> pl.Expr:
    """One struct per class, in class order, which also makes the rounding deterministic."""
    label = _get_field(LABEL)
    fields = [label, *(_get_field(each.name).sum().over(label) for each in statistics)]
    if label_spec.labels is not None:
        fields.insert(0, label_spec.rank_label(label).alias("rank"))
    return contributions.list.eval(pl.struct(fields).filter(label.is_first_distinct())).list.sort()


def _read_direct_statistic(statistic: SufficientStatistic) -> pl.Expr:
    return _get_field(statistic.name)


def _read_statistic(
    statistic: SufficientStatistic,
    direct_statistics: Sequence[SufficientStatistic],
    is_weighted: bool,
) -> pl.Expr:
    if statistic.is_direct:
        return _read_direct_statistic(statistic)
    tp, fp, fn = map(_read_direct_statistic, (sums.TP, sums.FP, sums.FN))
    if isinstance(statistic, ScaleStatistic):
        return compute_scale_statistic(
            statistic, _get_field("position"), tp + fn, tp + fp, lambda aggregate: aggregate
        )
    complement, total = compute_complement(statistic, direct_statistics, _read_direct_statistic)
    if not statistic.parts:
        return complement + 0 * tp  # Broadcast the slice total to every class.
    if not is_weighted:
        return complement
    return pl.when(complement > total * COMPLEMENT_TOLERANCE).then(complement).otherwise(0.0)

"""A metric of one column of scores as one expression."""

from collections.abc import Mapping

import polars as pl

from polars_f1.aggregation.label_bias import (
    build_bias_violation,
    count_score_rates,
    detect_bias_in_callback,
)
from polars_f1.aggregation.pointwise import build_range_violation, get_definition
from polars_f1.aggregation.score_rows import build_probability_violation
from polars_f1.aggregation.validation import (
    cast_label,
    list_group_positive_class_violations,
    list_label_violations,
)
from polars_f1.expressions.inputs import (
    ExpressionInputs,
    build_group_assertion,
    build_row_weight,
    build_weight_violation,
)
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.operating_points.definition import OperatingPointMetric, RankedRows
from polars_f1.metrics.pointwise_metrics import MIN_NULL_LOSS, ScoredRow, build_binary_row
from polars_f1.metrics.ranking_metrics import RankingMetric, SortedScores
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import Column
from polars_f1.spec.labels import PositiveClass
from polars_f1.spec.scores import ScoreSpec


def build_score_expression(
    inputs: ExpressionInputs,
    *,
    metric: Metric,
    pos_label: Label | None,
    checks_label_bias: bool,
) -> pl.Expr:
    truth = inputs.truth
    score_spec = ScoreSpec(inputs.source, truth.name, inputs.prediction.name, pos_label, "y_pred")
    positive = score_spec.resolve_positive_class()
    score = inputs.prediction.expr.cast(score_spec.dtype)
    if score_spec.dtype.is_float():
        score = score.fill_nan(None)
    label = cast_label(truth.expr, truth.dtype, positive.label.dtype)
    is_positive = label == pl.lit(positive.label.item(), positive.label.dtype)
    weight, violations = None, []
    if inputs.weight is not None:
        weight = build_row_weight(inputs.weight, truth.expr)
        is_positive = pl.when(weight > 0).then(is_positive)
        violations.append(build_weight_violation(weight))
    if checks_label_bias:
        rates = count_score_rates(score, label.is_not_null())
        violations.append(build_bias_violation(detect_bias_in_callback(rates)))

    if metric.kind == "ranking":
        is_unlabelled = label.is_null()
        if inputs.weight is not None:
            is_unlabelled &= inputs.weight.is_not_null()
        value = _compute_ranking_metric(metric, is_positive, is_unlabelled, score, weight)
    else:
        definition, row = (
            get_definition(metric),
            build_binary_row(is_positive, score, score_spec.dtype),
        )
        is_included = is_positive.is_not_null() & score.is_not_null()
        row_value = definition.value(row, **metric.parameters)
        if definition.needs_probabilities:
            counted_score = score if weight is None else pl.when(weight > 0).then(score)
            violations.append(build_probability_violation(counted_score, inputs.prediction.name))
        if definition.validates_range:  # A user's formula need not propagate nulls.
            row_value = pl.when(is_included).then(row_value)
            violations.append(build_range_violation(metric, row_value, is_included))
        value = _compute_pointwise_metric(metric, row, row_value, weight)
    value = value.fill_nan(None)
    if violations:
        value = pl.when(build_group_assertion(violations)).then(value)
    return _with_truth_assertion(value, truth, positive, weight)


def _with_truth_assertion(
    value: pl.Expr, truth: Column, positive: PositiveClass, weight: pl.Expr | None
) -> pl.Expr:
    """Make `value` validate the distinct true labels, unless their dtype rules out violations."""
    dtype = positive.label.dtype
    label = cast_label(pl.element(), truth.dtype, dtype)
    violations = [
        *list_label_violations(pl.element(), truth, dtype),
        *list_group_positive_class_violations(label, positive, repr(truth.name)),
    ]
    if not violations:
        return value
    labels = truth.expr if weight is None else pl.when(weight > 0).then(truth.expr)
    assertion = labels.unique().implode().list.agg(build_group_assertion(violations))
    return pl.when(assertion).then(value)


def _compute_ranking_metric(
    metric: Metric,
    is_positive: pl.Expr,
    is_unlabelled: pl.Expr,
    score: pl.Expr,
    weight: pl.Expr | None,
) -> pl.Expr:
    def sort_scores(is_in_class: pl.Expr) -> SortedScores:
        class_scores = score.filter(is_in_class)
        weights = None if weight is None else weight.filter(is_in_class).sort_by(class_scores)
        return SortedScores(class_scores.sort(), weights)

    definition = metric.definition
    positives, negatives = sort_scores(is_positive), sort_scores(~is_positive)
    if isinstance(definition, OperatingPointMetric):
        unlabelled = sort_scores(is_unlabelled) if definition.ranks_unlabelled else None
        rows = RankedRows(positives, negatives, unlabelled)
        value = _compute_operating_point(definition, rows, metric.parameters)
    else:
        assert isinstance(definition, RankingMetric)
        value = definition.value(positives, negatives, **metric.parameters)
    return metric.value_range.clip(value)


def _compute_operating_point(
    definition: OperatingPointMetric, rows: RankedRows, parameters: Mapping[str, object]
) -> pl.Expr:
    """Each stage reads the previous one's results from a struct, so none is computed twice."""
    read_field = pl.element().struct.field

    def read_list(name: str) -> pl.Expr:
        return read_field(name).explode(empty_as_null=False, keep_nulls=False)

    fields, outcomes = {}, {}
    for name, (scores, weights) in rows.outcomes.items():
        fields[f"{name}_scores"] = scores.implode()
        if weights is not None:
            fields[f"{name}_weights"] = weights.implode()
        outcomes[name] = SortedScores(
            read_list(f"{name}_scores"), None if weights is None else read_list(f"{name}_weights")
        )
    state, field_names = pl.struct(each.alias(name) for name, each in fields.items()), list(fields)
    scalars = {name: pl.lit(value) for name, value in parameters.items()}
    for stage in definition.stages:
        results = stage(RankedRows(**outcomes), scalars)
        previous = [read_field(name).first() for name in field_names]
        added = [each.alias(name) for name, each in results.items()]
        state = pl.concat_list(state).list.agg(pl.struct(*previous, *added))
        field_names += results
        scalars |= {name: read_field(name).first() for name in results}
    return pl.concat_list(state).list.agg(definition.value(scalars))


def _compute_pointwise_metric(
    metric: Metric, row: ScoredRow, row_value: pl.Expr, weight: pl.Expr | None
) -> pl.Expr:
    definition = get_definition(metric)
    if weight is None:
        weighted_value, total_weight = row_value, row_value.count()
    else:
        weighted_value, total_weight = row_value * weight, (weight * row_value.is_not_null()).sum()
    if definition.null_loss:
        is_positive = row.is_correct & row_value.is_not_null()
        prevalence = (is_positive if weight is None else is_positive * weight).sum() / total_weight
        square_sum = prevalence**2 + (1 - prevalence) ** 2
        null_loss = prevalence * definition.null_loss(prevalence, square_sum)
        null_loss += (1 - prevalence) * definition.null_loss(1 - prevalence, square_sum)
        value = 1 - weighted_value.sum() / total_weight / null_loss
        return pl.when(null_loss > MIN_NULL_LOSS).then(value)
    if definition.assign_bin is None:
        return weighted_value.sum() / total_weight
    bin_index = definition.assign_bin(row.confidence, **metric.parameters)
    bin_totals = weighted_value.sum().over(bin_index).filter(bin_index.is_first_distinct())
    return bin_totals.abs().sum() / total_weight

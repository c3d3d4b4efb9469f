"""The aggregator for pointwise metrics: sums of powers of each row's value, which stream."""

from collections.abc import Sequence
from itertools import product

import polars as pl

from polars_f1.aggregation.combinations import read_rows
from polars_f1.aggregation.complete_rows import has_complete_rows, sum_complete_rows
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_bias import assert_unbiased_pairs
from polars_f1.aggregation.moments import SUM_PREFIX, Moment, get_error_moment, get_value_column
from polars_f1.aggregation.score_rows import (
    has_missing_score,
    list_score_violations,
    validate_true_classes,
)
from polars_f1.aggregation.validation import (
    VIOLATION_INDEX,
    Violation,
    assert_no_violations,
    cast_label,
    collapse_fractions,
    find_first_violation,
    list_label_violations,
)
from polars_f1.aggregation.weights import get_weight_columns, validate_weights
from polars_f1.errors import InputError
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.pointwise_metrics import (
    PointwiseMetric,
    ScoredRow,
    build_binary_row,
    build_multiclass_row,
    build_ranked_row,
)
from polars_f1.metrics.sufficient_statistics import ROWS, UNIT
from polars_f1.spec.binning import STORED_SCORE_BITS, get_far_bin_edge
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec, has_binned_scores, validate_exact_scores
from polars_f1.spec.slices import SliceSpec

IS_LABELLED, TRUE_CLASS = "is_labelled", "true_class"
truth, is_labelled, rows = pl.col("truth"), pl.col(IS_LABELLED), pl.col(ROWS)


def get_unscored_column(arm: int) -> str:
    return f"is_unscored:{arm}"


def get_bin_column(metric: Metric, arm: int) -> str:
    return f"{metric.name}:bin:{arm}"


def get_definition(metric: Metric) -> PointwiseMetric:
    assert isinstance(metric.definition, PointwiseMetric)
    return metric.definition


def aggregate_moments(
    source: InputFrame,
    score_specs: Sequence[ScoreSpec],
    slices: SliceSpec,
    metrics: Sequence[Metric],
    moments: Sequence[Moment],
    by_cluster: bool,
) -> pl.LazyFrame:
    """The weights and `moments` of each cell, from one pass over the rows of all models.

    A cell is one combination of the keys, `IS_LABELLED`, each model's unscored flag, the bins of
    any binned metric, any cluster and, for a metric with a null model, `TRUE_CLASS`.
    """
    _validate_inputs(score_specs[0], metrics)
    weights = get_weight_columns(source)
    distinct_moments = list(dict.fromkeys(each.normalize_order(weights) for each in moments))
    if is_single_cell(source, score_specs, slices, metrics, by_cluster):
        cells = _sum_single_cell(source, score_specs, metrics, distinct_moments)
    else:
        cells = _group_rows(source, score_specs, slices, metrics, distinct_moments, by_cluster)
    return cells.with_columns(
        each.normalize_order(weights).read().alias(each.name) for each in dict.fromkeys(moments)
    ).cache()


def is_single_cell(
    source: InputFrame,
    score_specs: Sequence[ScoreSpec],
    slices: SliceSpec,
    metrics: Sequence[Metric],
    by_cluster: bool,
) -> bool:
    """Whether all rows are known to be valid and in one cell, which needs no group-by."""
    if slices.keys or by_cluster:
        return False
    for definition in map(get_definition, metrics):
        if definition.assign_bin or definition.null_loss or definition.validates_range:
            return False
    return has_complete_rows(source, score_specs)


def _sum_single_cell(
    source: InputFrame,
    score_specs: Sequence[ScoreSpec],
    metrics: Sequence[Metric],
    moments: Sequence[Moment],
) -> pl.LazyFrame:
    values, cell_keys = {}, {IS_LABELLED: True}
    for arm, score_spec in enumerate(score_specs):
        assert isinstance(score_spec.label_spec.truth, Column)
        is_positive = _is_positive(score_spec.label_spec.truth.expr, score_spec)
        row = build_binary_row(is_positive, score_spec.scores.expr, score_spec.dtype)
        cell_keys[get_unscored_column(arm)] = False
        for metric in metrics:
            value = get_definition(metric).value(row, **metric.parameters)
            values[get_value_column(metric.name, arm)] = value
    return sum_complete_rows(source, values, moments).with_columns(**cell_keys)


def _is_positive(label: pl.Expr, score_spec: ScoreSpec) -> pl.Expr:
    return label == pl.lit(score_spec.labels).first()


def _group_rows(
    source: InputFrame,
    score_specs: Sequence[ScoreSpec],
    slices: SliceSpec,
    metrics: Sequence[Metric],
    moments: Sequence[Moment],
    by_cluster: bool,
) -> pl.LazyFrame:
    first, label_spec = score_specs[0], score_specs[0].label_spec
    assert isinstance(label_spec.truth, Column)
    columns = {"truth": collapse_fractions(label_spec.truth)}
    columns |= {f"scores:{arm}": each.scores for arm, each in enumerate(score_specs)}
    if has_binned_scores(source):
        if first.has_class_scores:
            validate_exact_scores(source, f"{metrics[0].name!r} of class scores")
        columns[STORED_SCORE_BITS] = source.column(STORED_SCORE_BITS, "approximate")
    summed_moments = _read_summed_moments(source, score_specs, moments)
    cell_keys = [IS_LABELLED, *map(get_unscored_column, range(len(score_specs)))]
    if by_cluster and source.cluster:
        columns[UNIT] = source.cluster
        cell_keys.append(UNIT)
    violations = list_label_violations(truth, label_spec.truth, label_spec.dtype)
    needs_probabilities = any(get_definition(metric).needs_probabilities for metric in metrics)
    for arm, score_spec in enumerate(score_specs):
        violations += list_score_violations(
            score_spec, pl.col(f"scores:{arm}"), needs_probabilities, needs_unit_sum=True
        )
    label = cast_label(truth, label_spec.truth.dtype, label_spec.dtype)
    table = read_rows(source, {**slices.columns, **columns, **summed_moments}).with_columns(
        find_first_violation(violations), label, label.is_not_null().alias(IS_LABELLED)
    )
    table, scored_rows = _add_scored_rows(table, score_specs)
    table, bin_keys, range_violations = _add_values(table, scored_rows, metrics)
    cell_keys += bin_keys
    if any(get_definition(metric).null_loss for metric in metrics):
        true_class = truth if first.has_class_scores else scored_rows[0].is_correct
        table = table.with_columns(true_class.alias(TRUE_CLASS))
        cell_keys.append(TRUE_CLASS)
    if has_binned_scores(source):
        table = _add_error_bounds(table, scored_rows, metrics)
    if range_violations:
        index = find_first_violation(range_violations) + len(violations)
        table = table.with_columns(pl.coalesce(VIOLATION_INDEX, index))
        violations += range_violations

    validation_keys = ["truth"]
    if first.has_class_scores:  # Grouping by every class would multiply the cells.
        is_unmapped = pl.lit(False)
        for arm, score_spec in enumerate(score_specs):
            if not score_spec.is_ranked:  # Ranked labels need not include the true class.
                is_unmapped |= pl.col(f"true_index:{arm}").is_null()
        table = table.with_columns(unmapped=pl.when(is_unmapped).then(truth))
        validation_keys = ["unmapped"]
    predictions = {}
    if source.needs_label_bias_check(label_spec.truth):
        for arm, score_spec in enumerate(score_specs):
            scores = pl.col(f"scores:{arm}")
            if score_spec.is_ranked:
                predicted = scores.list.first()
            else:
                predicted = scores.list.arg_max() if first.has_class_scores else scores >= 0.5
            predictions[f"predicted:{arm}"] = pl.when(~pl.col(get_unscored_column(arm))).then(
                predicted
            )
    if source.is_weighted or source.count:  # A row whose count is 0 has no violation.
        table = table.with_columns(pl.when(rows > 0).then(VIOLATION_INDEX))
    table = table.with_columns(**predictions)
    weights = get_weight_columns(source)
    sums = {
        moment.name: _select_summed_moment(moment, scored_rows[0], len(score_specs)).sum()
        if summed_moments
        else moment.build_term(weights).sum()
        for moment in moments
    }
    cells = table.group_by(*slices.base_keys, *cell_keys, *validation_keys, *predictions).agg(
        pl.col(weights.distinct).sum(), pl.min(VIOLATION_INDEX), **sums
    )

    cells = assert_no_violations(validate_weights(source, cells, []), violations)
    cells = validate_true_classes(cells, first)
    for name in predictions:
        cells = assert_unbiased_pairs(cells, slices.base_keys, name, is_labelled)
    return expand_slices(cells, slices, cell_keys, [*weights.distinct, *sums])


def _validate_inputs(score_spec: ScoreSpec, metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        score_kind = get_definition(metric).score_kind
        if score_spec.label_spec.is_multilabel:
            raise InputError(
                f"{metric.name!r} needs one label a row. Pass one label's indicator and score."
            )
        if score_kind == "class" and not score_spec.has_class_scores:
            raise InputError(f"{metric.name!r} needs a score for each class.")
        if score_kind == "one" and score_spec.has_class_scores:
            raise InputError(
                f"{metric.name!r} needs one score column. Pass that of one class, with pos_label."
            )


def _add_scored_rows(
    table: pl.LazyFrame, score_specs: Sequence[ScoreSpec]
) -> tuple[pl.LazyFrame, list[ScoredRow]]:
    scored_rows = []
    for arm, score_spec in enumerate(score_specs):
        scores, dtype = pl.col(f"scores:{arm}"), score_spec.dtype
        if score_spec.is_ranked:
            table = table.with_columns(
                _find_first_index(scores, truth.cast(dtype, strict=False)).alias(
                    f"true_index:{arm}"
                ),
                scores.list.first().is_null().alias(get_unscored_column(arm)),
            )
            scored_rows.append(build_ranked_row(pl.col(f"true_index:{arm}")))
        elif score_spec.has_class_scores:
            if not dtype.is_float() or dtype == pl.Float16:
                table = table.with_columns(scores.cast(pl.List(pl.Float64)))
            table = table.with_columns(
                score_spec.get_class_index(truth, scores).alias(f"true_index:{arm}"),
                has_missing_score(scores).alias(get_unscored_column(arm)),
            )
            scored_rows.append(build_multiclass_row(pl.col(f"true_index:{arm}"), scores, dtype))
        else:
            table = table.with_columns(
                scores.is_nan().fill_null(True).alias(get_unscored_column(arm))
            )
            scored_rows.append(build_binary_row(_is_positive(truth, score_spec), scores, dtype))
    return table, scored_rows


def _find_first_index(lists: pl.Expr, item: pl.Expr) -> pl.Expr:
    """The index of the first `item` in each of `lists`, or null if there is none."""
    # A list expression cannot read another column, so `item` is prepended to the list.
    matches = pl.concat_list(item, lists).list.eval(pl.element() == pl.element().first())
    matches = matches.list.slice(1)
    return pl.when(matches.list.any()).then(matches.list.arg_max())


def _add_values(
    table: pl.LazyFrame, scored_rows: Sequence[ScoredRow], metrics: Sequence[Metric]
) -> tuple[pl.LazyFrame, list[str], list[Violation]]:
    """Add each row's values, which are null where it is excluded, and any bins."""
    values, bins, violations = {}, {}, []
    for metric in metrics:
        definition = get_definition(metric)
        is_included = build_inclusion_mask(metric, len(scored_rows))
        for arm, row in enumerate(scored_rows):
            name, is_scored = get_value_column(metric.name, arm), ~pl.col(get_unscored_column(arm))
            value = definition.value(row, **metric.parameters)
            if definition.unscored_value is not None:
                value = pl.when(is_scored).then(value).otherwise(definition.unscored_value)
            values[name] = pl.when(is_included).then(value)
            if definition.assign_bin:
                confidence = pl.when(is_scored).then(row.confidence)
                bins[get_bin_column(metric, arm)] = definition.assign_bin(
                    confidence, **metric.parameters
                )
            if definition.validates_range:
                violations.append(build_range_violation(metric, pl.col(name), is_included))
    return table.with_columns(**values, **bins), list(bins), violations


def _add_error_bounds(
    table: pl.LazyFrame, scored_rows: Sequence[ScoredRow], metrics: Sequence[Metric]
) -> pl.LazyFrame:
    """Add the most that each row's exact score could change the sum of the values."""
    bounds = {}
    for metric, (arm, row) in product(metrics, enumerate(scored_rows)):
        definition, value = get_definition(metric), pl.col(get_value_column(metric.name, arm))
        far_score = get_far_bin_edge(row.confidence, pl.col(STORED_SCORE_BITS))
        # The scores may have been Float32 or Float64, which log loss clips differently.
        extremes = [
            definition.value(build_binary_row(row.is_correct, score, dtype), **metric.parameters)
            for score, dtype in product((row.confidence, far_score), (pl.Float32(), pl.Float64()))
        ]
        bound = pl.max_horizontal((extreme - value).abs() for extreme in extremes)
        if definition.assign_bin:  # A row that changes its bin leaves one sum and joins another.
            far_bin = definition.assign_bin(far_score.fill_nan(None), **metric.parameters)
            bound += 2 * value.abs() * (far_bin != pl.col(get_bin_column(metric, arm)))
        bounds[get_value_column(get_error_moment(metric, arm).metric_name, arm)] = bound
    return table.with_columns(**bounds)


def build_range_violation(metric: Metric, value: pl.Expr, is_included: pl.Expr) -> Violation:
    lowest, highest = metric.value_range
    is_valid = value.is_finite() & value.is_between(
        lowest - ROUNDING_TOLERANCE, highest + ROUNDING_TOLERANCE
    )
    message = (
        f"the formula of {metric.name!r} gives a value that is null, not finite or outside "
        f"value_range=({lowest:g}, {highest:g}). Check the scores, or register a wider range."
    )
    return Violation(is_included & ~is_valid.fill_null(False), message)


def build_inclusion_mask(metric: Metric, model_count: int) -> pl.Expr:
    """The rows in the metric's mean. Two models are compared on the rows that both scored."""
    if get_definition(metric).unscored_value is not None:
        return is_labelled
    return is_labelled & _is_scored_by_all(model_count)


def _is_scored_by_all(model_count: int) -> pl.Expr:
    return ~pl.any_horizontal(map(get_unscored_column, range(model_count)))


def _read_summed_moments(
    source: InputFrame, score_specs: Sequence[ScoreSpec], moments: Sequence[Moment]
) -> dict[str, Column]:
    """The columns of `moments` if `source` comes from `sum_scores`, and otherwise none."""
    if not any(name.startswith(SUM_PREFIX) for name in source.schema):
        return {}
    score_names = [each.scores.name for each in score_specs]
    return {
        f"{moment.name}:{is_positive}": source.column(
            moment.get_sum_column(score_names, is_positive), "score sums"
        )
        for moment, is_positive in product(moments, (False, True))
    }


def _select_summed_moment(moment: Moment, row: ScoredRow, model_count: int) -> pl.Expr:
    """A cell's sum for its true class, or null if its rows are excluded."""
    is_scored = _is_scored_by_all(model_count)
    return (
        pl.when(is_scored & row.is_correct)
        .then(f"{moment.name}:{True}")
        .when(is_scored & ~row.is_correct)
        .then(f"{moment.name}:{False}")
    )

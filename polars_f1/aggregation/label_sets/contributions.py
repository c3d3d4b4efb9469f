"""The aggregator for multilabel data.

Nearly every row may have a distinct pair of sets, which makes a counts table as large as the input.
So unless a variance is requested, rows are split into entries before they are counted.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from polars_f1.aggregation.combinations import count_combinations, read_rows
from polars_f1.aggregation.contributions import ContributionRequest, index_sampling_units
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_sets import indicators
from polars_f1.aggregation.label_sets.entries import (
    HAS_PREDICTION,
    HAS_TRUTH,
    OUTCOME,
    list_row_columns,
    split_into_entries,
    to_contributions,
)
from polars_f1.aggregation.label_sets.list_validation import build_list_validation
from polars_f1.aggregation.label_sets.sets import LabelSets, create_column_reader, read_label_sets
from polars_f1.aggregation.validation import (
    VIOLATION_INDEX,
    assert_no_violations,
    find_first_violation,
)
from polars_f1.aggregation.weights import validate_weights
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.sufficient_statistics import LABEL, UNIT
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

TRUE_LABELS, UNKNOWN_LABELS = "true_labels", "unknown_labels"


def compute_contributions(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, request: ContributionRequest
) -> pl.LazyFrame:
    columns, (truth, *predictions) = _read_targets(label_spec)
    if request.for_variance:
        counts = count_combinations(source, slices, columns)
        arms = _split_sampling_units(counts, truth, predictions, label_spec, slices, request)
    else:
        rows = read_rows(source, {**slices.columns, **columns})
        arms = [
            _count_entries(source, rows, truth, prediction, label_spec, slices, request)
            for prediction in predictions
        ]
    return to_contributions(arms, label_spec, slices, request)


def compute_batch_contributions(
    source: InputFrame,
    label_spec: LabelSpec,
    slices: SliceSpec,
    request: ContributionRequest,
    class_counts: pl.LazyFrame,
    batch_row_count: int,
) -> Iterator[pl.LazyFrame]:
    """Scan `source`, which must have been validated, and make each row of a batch a `UNIT`."""
    columns, (truth, prediction) = _read_targets(label_spec)
    lists = _build_lists(truth, [prediction], pl.lit(True), label_spec.dtype)
    passthrough = [*slices.keys, *request.inherited_columns]
    rows = read_rows(source, {**slices.columns, **columns})
    for batch in rows.collect_batches(chunk_size=batch_row_count):
        units = batch.lazy().with_columns(**lists).with_row_index(UNIT)
        entries = _split_label_lists(units, 0, label_spec, request, passthrough)
        yield to_contributions([entries], label_spec, slices, request, class_counts)


def _read_targets(label_spec: LabelSpec) -> tuple[dict[str, Column], list[LabelSets]]:
    """The input columns to read, and the sets of the truth and of each prediction."""
    columns, read_column = create_column_reader()
    return columns, [
        read_label_sets(target, label_spec.dtype, read_column, is_truth=target is label_spec.truth)
        for target in label_spec.targets
    ]


def _count_entries(
    source: InputFrame,
    rows: pl.LazyFrame,
    truth: LabelSets,
    prediction: LabelSets,
    label_spec: LabelSpec,
    slices: SliceSpec,
    request: ContributionRequest,
) -> pl.LazyFrame:
    violations = [*truth.violations, *prediction.violations]
    list_validation = build_list_validation([truth, prediction])
    rows = rows.with_columns(find_first_violation(violations), **list_validation.flags)
    validation_columns = [VIOLATION_INDEX, *list_validation.flags]
    weight_columns = request.weights.distinct
    entry_keys = [OUTCOME, LABEL, *list_row_columns(request)]
    if label_spec.has_only_indicators and len(truth.indicators) <= indicators.MAX_LABELS:
        entries = indicators.count_indicator_entries(
            rows, truth, prediction, label_spec, slices.base_keys, request
        )
    else:
        # An invalid row gets null sets, so that scores passed as labels cannot inflate the counts.
        is_valid = pl.col(VIOLATION_INDEX).is_null()
        rows = rows.with_columns(**_build_lists(truth, [prediction], is_valid, label_spec.dtype))
        passthrough = [*slices.base_keys, *weight_columns]
        entries = (
            _split_label_lists(rows, 0, label_spec, request, passthrough, validation_columns)
            .group_by(*slices.base_keys, *entry_keys, *validation_columns)
            .agg(pl.col(weight_columns).sum())
        )
    entries = assert_no_violations(validate_weights(source, entries, []), violations)
    entries = list_validation.apply_assertions(entries)
    return expand_slices(entries, slices, entry_keys, weight_columns)


def _split_sampling_units(
    counts: pl.LazyFrame,
    truth: LabelSets,
    predictions: Sequence[LabelSets],
    label_spec: LabelSpec,
    slices: SliceSpec,
    request: ContributionRequest,
) -> list[pl.LazyFrame]:
    violations = [violation for sets in (truth, *predictions) for violation in sets.violations]
    counts = assert_no_violations(counts.with_columns(find_first_violation(violations)), violations)
    for prediction in predictions:
        list_validation = build_list_validation([truth, prediction])
        counts = list_validation.apply_assertions(counts.with_columns(**list_validation.flags))
    sets = _build_lists(truth, predictions, pl.lit(True), label_spec.dtype)
    weight_columns = request.weights.distinct
    counts = (
        counts.with_columns(**{name: each.list.unique().list.sort() for name, each in sets.items()})
        .group_by(*slices.base_keys, *sets)
        .agg(pl.col(weight_columns).sum())
    )
    units = index_sampling_units(
        expand_slices(counts, slices, list(sets), weight_columns), slices.keys, request.weights
    )
    passthrough = [*slices.keys, *request.inherited_columns]
    return [
        _split_label_lists(units, arm, label_spec, request, passthrough)
        for arm in range(len(predictions))
    ]


def _build_lists(
    truth: LabelSets, predictions: Sequence[LabelSets], is_valid: pl.Expr, dtype: pl.DataType
) -> dict[str, pl.Expr]:
    """Each set as a list, which is null where the set is missing."""
    unknown = pl.lit([], pl.List(dtype)) if truth.unknown is None else truth.unknown
    names = [TRUE_LABELS, *map(_get_prediction_column, range(len(predictions)))]
    lists = {
        name: pl.when(sets.is_known & is_valid).then(sets.members)
        for name, sets in zip(names, (truth, *predictions), strict=True)
    }
    return lists | {UNKNOWN_LABELS: pl.when(truth.is_known).then(unknown)}


def _get_prediction_column(arm: int) -> str:
    return f"predicted_labels{arm}"


def _split_label_lists(
    table: pl.LazyFrame,
    arm: int,
    label_spec: LabelSpec,
    request: ContributionRequest,
    passthrough: Sequence[str],
    row_attributes: Sequence[str] = (),
) -> pl.LazyFrame:
    empty_list = pl.lit([], pl.List(label_spec.dtype))
    has_truth = pl.col(TRUE_LABELS).is_not_null()

    def read_labels(name: str) -> pl.Expr:
        # Polars' set operations panic on an empty chunk, and list.concat removes those.
        return pl.col(name).fill_null(empty_list).list.concat(empty_list)

    prediction_column = _get_prediction_column(arm)
    true, predicted, unknown = map(read_labels, (TRUE_LABELS, prediction_column, UNKNOWN_LABELS))
    false_positives = predicted.list.set_difference(true)
    if sums.UNKNOWN in request.statistics:
        false_positives = false_positives.list.set_difference(unknown)
    by_outcome = {
        sums.TP: true.list.set_intersection(predicted),
        sums.FP: pl.when(has_truth).then(false_positives).otherwise(empty_list),
        sums.FN: true.list.set_difference(predicted),
        sums.UNKNOWN: unknown,
        sums.SELECTED: predicted.list.unique(),
    }
    flags = {HAS_TRUTH: has_truth, HAS_PREDICTION: pl.col(prediction_column).is_not_null()}
    return split_into_entries(
        table, by_outcome, flags, label_spec, request, passthrough, row_attributes
    )

"""The aggregator for named entities. A row is a sentence, and contributes once per entity."""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.combinations import read_rows
from polars_f1.aggregation.contributions import ContributionRequest, index_sampling_units
from polars_f1.aggregation.entities.pairs import (
    PREDICTED_TYPE,
    TRUE_TYPE,
    get_has_prediction_column,
    get_pairs_column,
)
from polars_f1.aggregation.entities.spans import match_spans
from polars_f1.aggregation.entities.tags import match_tags
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_sets.entries import (
    HAS_PREDICTION,
    HAS_TRUTH,
    OUTCOME,
    list_row_columns,
    split_into_entries,
    to_contributions,
)
from polars_f1.aggregation.weights import get_weight_columns, validate_weights
from polars_f1.metrics.sufficient_statistics import FN, FP, LABEL, TP
from polars_f1.spec.frame import InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec


def compute_contributions(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, request: ContributionRequest
) -> pl.LazyFrame:
    sentences = _read_entity_pairs(source, label_spec, slices)
    weight_columns = request.weights.distinct
    arms = range(len(label_spec.predictions))
    outcomes = [each for arm in arms for each in _list_types_by_outcome(arm)]
    has_truth = pl.col(get_pairs_column(0)).is_not_null()
    sentences = sentences.with_columns(*outcomes, has_truth.alias(HAS_TRUTH))

    def aggregate_weights(table: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
        counts = table.group_by(*slices.base_keys, *columns).agg(pl.col(weight_columns).sum())
        return expand_slices(validate_weights(source, counts, []), slices, columns, weight_columns)

    if request.for_variance:
        # Sentences with the same outcomes have the same influence, so they are counted together.
        outcome_columns = [each.meta.output_name() for each in outcomes]
        sentences = sentences.with_columns(pl.col(outcome_columns).list.sort())
        flags = [HAS_TRUTH, *map(get_has_prediction_column, arms)]
        counts = aggregate_weights(sentences, [*outcome_columns, *flags])
        units = index_sampling_units(counts, slices.keys, request.weights)
        passthrough = [*slices.keys, *request.inherited_columns]
        entries = [_split_rows(units, arm, label_spec, request, passthrough) for arm in arms]
    else:
        entry_keys = [OUTCOME, LABEL, *list_row_columns(request)]
        passthrough = [*slices.base_keys, *weight_columns]
        sentences = sentences.cache() if len(arms) > 1 else sentences
        tables = [_split_rows(sentences, arm, label_spec, request, passthrough) for arm in arms]
        entries = [aggregate_weights(each, entry_keys) for each in tables]
    return to_contributions(entries, label_spec, slices, request)


def count_entity_pairs(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec
) -> pl.LazyFrame:
    """Sum the weights of each pair of a true and a predicted type, for a confusion matrix."""
    counts = (
        _read_entity_pairs(source, label_spec, slices)
        .explode(get_pairs_column(0), empty_as_null=False, keep_nulls=False)
        .unnest(get_pairs_column(0))
        .group_by(*slices.base_keys, TRUE_TYPE, PREDICTED_TYPE)
        .agg(pl.col(get_weight_columns(source).distinct).sum())
    )
    return validate_weights(source, counts, [])


def _read_entity_pairs(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec
) -> pl.LazyFrame:
    columns = {f"target{index}": column for index, column in enumerate(label_spec.entities)}
    sentences = read_rows(source, {**slices.columns, **columns})
    passthrough = [*slices.base_keys, *get_weight_columns(source).distinct]
    if label_spec.entities[0].fields:
        return match_spans(sentences, columns, passthrough, label_spec.dtype)
    return match_tags(sentences, columns, passthrough)


def _list_types_by_outcome(arm: int) -> list[pl.Expr]:
    """For each of tp, fp and fn, a list column with the types of the row's entities."""
    pairs = pl.col(get_pairs_column(arm))
    true_type, predicted_type = map(pl.element().struct.field, (TRUE_TYPE, PREDICTED_TYPE))
    is_match = true_type.eq_missing(predicted_type)
    types = {
        TP: true_type.filter(is_match),
        FP: predicted_type.filter(~is_match & predicted_type.is_not_null()),
        FN: true_type.filter(~is_match & true_type.is_not_null()),
    }
    return [
        pairs.list.eval(each).fill_null([]).alias(f"{outcome.name}{arm}")
        for outcome, each in types.items()
    ]


def _split_rows(
    sentences: pl.LazyFrame,
    arm: int,
    label_spec: LabelSpec,
    request: ContributionRequest,
    passthrough: Sequence[str],
) -> pl.LazyFrame:
    by_outcome = {outcome: pl.col(f"{outcome.name}{arm}") for outcome in (TP, FP, FN)}
    flags = {HAS_TRUTH: pl.col(HAS_TRUTH), HAS_PREDICTION: pl.col(get_has_prediction_column(arm))}
    return split_into_entries(sentences, by_outcome, flags, label_spec, request, passthrough)

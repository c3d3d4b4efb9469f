"""Counts of label pairs by stratum, in both arms of a comparison between groups."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_bias import assert_unbiased_pairs
from polars_f1.aggregation.single_labels import count_labels
from polars_f1.aggregation.validation import validate_positive_class
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.errors import InputError
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.metrics.sufficient_statistics import UNIT
from polars_f1.spec.frame import Column, InputFrame, validate_unique_names
from polars_f1.spec.numeric_ranges import resolve_search_keys

TRUTH, PREDICTION = "truth", "prediction"


class StratumKey(NamedTuple):
    """`name` is the column's name inside a plan."""

    name: str
    column: Column
    is_range: bool


def resolve_stratum_keys(source: InputFrame, keys: object, role: str) -> list[StratumKey]:
    columns = resolve_search_keys(source, keys, role)
    validate_unique_names([column for column, _ in columns], [], role)
    for column, _ in columns:
        if column.dtype.is_nested():
            raise InputError(f"{role}: {column.name!r} is {column.dtype}, and not a plain key.")
    return [StratumKey(f"stratum{index}", *each) for index, each in enumerate(columns)]


def count_strata(spec: EvaluationSpec, keys: Sequence[StratumKey]) -> pl.LazyFrame:
    """The weights of each slice, `ARM`, value of `keys`, `TRUTH`, `PREDICTION` and any `UNIT`."""
    source, label_spec, slices = spec.source, spec.label_spec, spec.aggregation_slices
    columns = {key.name: key.column for key in keys}
    if source.cluster:
        columns[UNIT] = source.cluster
    counted_slices = slices
    for name, column in columns.items():
        counted_slices = counted_slices.with_key(name, column)
    prediction = label_spec.get_single_label_columns("")[1]
    for key in keys:
        if key.column.expr.meta.eq(prediction.expr):
            raise InputError(
                f"{key.column.name!r} is the prediction. As a key, it would make every change in "
                "the predictions a change of mix."
            )
    # Otherwise a key's rate of labelling would pass for its share of the traffic.
    source = source.with_label_strata([key.column for key in keys])
    counts = count_labels(source, label_spec, counted_slices, [TRUTH, PREDICTION])
    needs_truth = any(metric.needs_truth for metric in spec.metrics)
    if needs_truth and source.needs_label_bias_check(label_spec.truth):
        is_labelled = pl.col(TRUTH).is_not_null()
        counts = assert_unbiased_pairs(counts, slices.base_keys, PREDICTION, is_labelled)
    if any(metric.average == "positive" for metric in spec.metrics):
        for name, target in zip((TRUTH, PREDICTION), label_spec.targets, strict=True):
            if name == TRUTH or not spec.resolve_positive_class().is_named:
                counts = validate_positive_class(
                    counts, name, spec.resolve_positive_class(), repr(target.name)
                )
    weight_columns = get_weight_columns(source).distinct
    return expand_slices(counts, slices, [*columns, TRUTH, PREDICTION], weight_columns)

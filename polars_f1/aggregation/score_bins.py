"""Scans of one binned score column whose memory follows the bins."""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.combinations import build_dictionary_casts, read_rows
from polars_f1.aggregation.running_merge import aggregate_in_batches
from polars_f1.aggregation.score_rows import (
    IS_LABELLED,
    IS_POSITIVE,
    IS_UNSCORED,
    SCORE,
    TRUTH,
    is_positive,
    score,
    validate_true_classes,
)
from polars_f1.aggregation.validation import cast_label
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.metrics.sufficient_statistics import ROWS, WEIGHT_SQ
from polars_f1.spec.binning import decode_bin_key, encode_bin_key, quantize_score
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec
from polars_f1.spec.slices import SliceSpec

BATCH_ROWS = 1_000_000
truth, rows = pl.col(TRUTH), pl.col(ROWS)


def has_single_label_and_score(score_spec: ScoreSpec) -> bool:
    label_spec = score_spec.label_spec
    is_single_label = isinstance(label_spec.truth, Column) and not label_spec.is_multilabel
    return is_single_label and not score_spec.has_class_scores


def can_sum_outcomes(source: InputFrame, score_spec: ScoreSpec) -> bool:
    if source.is_weighted or source.count or not has_single_label_and_score(score_spec):
        return False
    dtype = _get_truth_column(score_spec).dtype
    return dtype == score_spec.label_spec.dtype and (dtype.is_integer() or dtype == pl.Boolean)


def sum_outcomes_by_bin(
    source: InputFrame, score_spec: ScoreSpec, slices: SliceSpec, bits: int
) -> pl.LazyFrame:
    """The merged table of `read_scored_rows`, from a group-by without the truth among its keys.

    That halves the groups. The lowest and highest label of each suffice to validate the truth.
    """
    assert score_spec.labels is not None
    dtype = score_spec.label_spec.dtype
    positive_label = pl.lit(score_spec.labels.item(), dtype)
    columns = {**slices.columns, TRUTH: _get_truth_column(score_spec), SCORE: score_spec.scores}
    encoders, decoders = build_dictionary_casts(source, slices.columns)
    other_label = pl.when(truth != positive_label).then(truth)
    aggregates = [pl.sum(ROWS, "labelled", "positives")]
    if dtype == pl.Boolean:  # There is one negative label, so no range of them to find.
        row_labels, bin_labels = {}, {"lowest": ~positive_label, "highest": ~positive_label}
    else:
        row_labels, bin_labels = {"lowest": other_label, "highest": other_label}, {}
        aggregates += [pl.min("lowest"), pl.max("highest")]
    outcomes = read_rows(source, columns).select(
        *(pl.col(key) for key in slices.base_keys),
        encode_bin_key(score, bits).alias(SCORE),
        rows,
        labelled=truth.is_not_null().cast(pl.Int8),
        positives=(truth == positive_label).cast(pl.Int8),
        **row_labels,
    )
    outcomes, keys = outcomes.with_columns(encoders), [*slices.base_keys, SCORE]
    if slices.base_keys and not source.is_in_memory:
        bins = _group_in_batches(outcomes, keys, aggregates)
    else:
        bins = outcomes.group_by(keys).agg(aggregates)
    bins = bins.with_columns(**bin_labels)
    labelled, positives = pl.col("labelled"), pl.col("positives")
    # The negatives' own labels are only validated, so one row stands for the highest of them.
    highest_count = pl.col("lowest").ne_missing(pl.col("highest")).cast(pl.Int64)
    row_counts = [positives, labelled - positives - highest_count, highest_count, rows - labelled]
    table = (
        bins.with_columns(
            *decoders,
            decode_bin_key(score).fill_nan(None),
            pl.concat_list(positive_label, "lowest", "highest", pl.lit(None, dtype)).alias(TRUTH),
            pl.concat_list(row_counts).alias(ROWS),
        )
        .select(*slices.base_keys, SCORE, TRUTH, ROWS)
        .explode(TRUTH, ROWS)
        .filter(rows > 0)
        .with_columns(
            (truth == positive_label).alias(IS_POSITIVE),
            truth.is_not_null().alias(IS_LABELLED),
            score.is_null().alias(IS_UNSCORED),
        )
    )
    return table if dtype == pl.Boolean else validate_true_classes(table, score_spec)


def _group_in_batches(
    table: pl.LazyFrame, keys: list[str], aggregates: list[pl.Expr]
) -> pl.LazyFrame:
    """A lazy `aggregate_in_batches`. Each of `aggregates` must also merge its own results."""

    def aggregate_rows(frame: pl.LazyFrame) -> pl.DataFrame:
        return frame.group_by(keys).agg(aggregates).collect()

    def merge_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        return aggregate_rows(pl.concat(tables).lazy())

    return pl.defer(
        lambda: aggregate_in_batches(table, BATCH_ROWS, aggregate_rows, merge_tables),
        schema=table.group_by(keys).agg(aggregates).collect_schema(),
    )


def look_up_bins(
    source: InputFrame,
    score_specs: Sequence[ScoreSpec],
    slices: SliceSpec,
    bits: int,
    tables: Sequence[pl.LazyFrame],
) -> pl.LazyFrame:
    """The labelled rows with `WEIGHT_SQ`, joined to the row of their bin in each model's table.

    Each of `tables` has one row for each slice, `IS_POSITIVE` and `SCORE`.
    """
    first = score_specs[0]
    assert first.labels is not None
    truth_column = _get_truth_column(first)
    scores = {f"{SCORE}{arm}": each.scores for arm, each in enumerate(score_specs)}
    label = cast_label(truth, truth_column.dtype, first.label_spec.dtype)
    frame = read_rows(source, {**slices.columns, TRUTH: truth_column, **scores})
    frame = frame.with_columns(
        *(quantize_score(pl.col(name), bits).fill_nan(None).alias(name) for name in scores),
        (label == pl.lit(first.labels.item(), first.labels.dtype)).alias(IS_POSITIVE),
        pl.col(get_weight_columns(source).weight_sq).cast(pl.Float64).alias(WEIGHT_SQ),
    ).filter(is_positive.is_not_null())
    for name, table in zip(scores, tables, strict=True):
        frame = frame.join(
            table.rename({SCORE: name}),
            on=[*slices.keys, IS_POSITIVE, name],
            how="left",
            nulls_equal=True,
            build_side="force_right",
        )
    return frame


def _get_truth_column(score_spec: ScoreSpec) -> Column:
    assert isinstance(score_spec.label_spec.truth, Column)
    return score_spec.label_spec.truth

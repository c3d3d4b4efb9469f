"""Marginal counts: the outcomes of each class, without the pairs of labels.

Point estimates of one model need a few sums for each of K classes, where there are K² pairs. Every
aggregator here returns the keys, `LABEL`, `OUTCOME` and the weight columns. A combination may span
several rows.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import polars as pl

from polars_f1.aggregation.codes import CodeRange, estimate_code_range
from polars_f1.aggregation.combinations import (
    build_dictionary_casts,
    count_groups,
    read_rows,
)
from polars_f1.aggregation.mask_sums import (
    IS_OUT_OF_RANGE,
    decode_or_fall_back,
    get_mask,
    sum_masks,
)
from polars_f1.aggregation.weights import get_weight_columns, sum_weights, validate_weights
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.sufficient_statistics import LABEL, ROWS, SufficientStatistic
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.slices import SliceSpec

OUTCOME, TRUTH, PREDICTION = "outcome", "target0", "target1"
# With fewer possible combinations of keys and labels, one group-by of the pairs is as fast.
MIN_PAIR_COUNT = 50_000
MAX_MASKED_CLASS_COUNT = 32
# Masks for classes that the sample lacks, which would otherwise cost a second scan.
SPARE_CLASS_COUNT = 2


class Outcome(IntEnum):
    """Every row counts for its true class. Unless it is correct, it also counts for its prediction.

    Either class may be null.
    """

    # For the true class:
    MISSED = 0
    CORRECT = 1
    UNPREDICTED = 2
    # For the predicted class:
    FALSE_ALARM = 3
    UNLABELLED = 4


def _build_indicators() -> dict[SufficientStatistic, pl.Expr]:
    outcome, has_class = pl.col(OUTCOME), pl.col(LABEL).is_not_null()
    is_correct = outcome == Outcome.CORRECT.value
    is_unpredicted = outcome == Outcome.UNPREDICTED.value
    is_for_truth = outcome <= Outcome.UNPREDICTED.value
    return {
        sums.TP: is_correct,
        sums.FP: outcome == Outcome.FALSE_ALARM.value,
        sums.FN: is_for_truth & has_class & ~is_correct,
        sums.SELECTED: is_correct | (~is_for_truth & has_class),
        sums.LABELLED: is_for_truth & has_class,
        sums.UNLABELLED: is_for_truth & ~has_class,
        sums.PREDICTED: is_for_truth & ~is_unpredicted,
        sums.UNPREDICTED: is_unpredicted,
        sums.LABELLED_UNPREDICTED: is_unpredicted & has_class,
    }


# Whether a row of marginal counts contributes to each statistic.
INDICATORS = _build_indicators()


def count_marginals(
    source: InputFrame, slices: SliceSpec, columns: Mapping[str, Column], sample: pl.DataFrame
) -> pl.LazyFrame | None:
    """Count by mask sums or by a union, or return None if counting pairs is as fast.

    `columns` are the keys, `TRUTH` and `PREDICTION`. The last two must have the same dtype.
    """
    if not source.is_weighted and not slices.base_keys:
        code_range = estimate_code_range([sample[TRUTH], sample[PREDICTION]], source.reads_parquet)
        if code_range and code_range.size <= MAX_MASKED_CLASS_COUNT:
            spare_count = 0 if code_range.is_complete else SPARE_CLASS_COUNT
            code_range = code_range._replace(size=code_range.size + spare_count)
            return count_by_masks(source, columns, code_range)
    # With keys in memory, pairs under one packed key are faster.
    allows_union = not (slices.base_keys and source.is_in_memory)
    if allows_union and sample[TRUTH].n_unique() ** 2 >= MIN_PAIR_COUNT:
        return count_by_union(source, slices, columns)
    return None


def count_by_union(
    source: InputFrame, slices: SliceSpec, columns: Mapping[str, Column]
) -> pl.LazyFrame:
    """Group all rows by true class and the incorrect rows by predicted class."""
    keys = slices.base_keys
    to_codes, _ = build_dictionary_casts(source, columns)
    outcomes = _stack_outcomes(source, read_rows(source, columns).with_columns(to_codes), keys)
    # No outcome holds an input row twice, so no group is longer than the input.
    counts = outcomes.group_by(*keys, LABEL, OUTCOME).agg(sum_weights(source))
    dtypes = {key: columns[key].dtype for key in keys} | {LABEL: columns[TRUTH].dtype}
    return validate_weights(source, counts.cast(pl.Schema(dtypes)), keys)


def count_by_masks(
    source: InputFrame, columns: Mapping[str, Column], code_range: CodeRange
) -> pl.LazyFrame:
    """Sum masks for the classes in `code_range`. It needs unit weights and no keys."""
    codes = code_range.codes
    truths = [get_mask(TRUTH, code) for code in codes]
    predictions = [get_mask(PREDICTION, code) for code in codes]
    is_unlabelled, is_unpredicted = truths[-1], predictions[-1]
    masks = {
        "true": truths,
        "predicted": predictions,
        # Two nulls are not a correct prediction.
        "correct": [truths[code] & predictions[code] for code in codes[:-1]] + [pl.lit(False)],
        "unpredicted": [is_true & is_unpredicted for is_true in truths],
        "unlabelled": [is_predicted & is_unlabelled for is_predicted in predictions],
    }
    ranges = {TRUTH: code_range, PREDICTION: code_range}
    class_counts = sum_masks(read_rows(source, columns), ranges, {LABEL: codes}, masks, {})
    correct = pl.col("correct")
    outcome_counts = {
        Outcome.MISSED: pl.col("true") - correct - pl.col("unpredicted"),
        Outcome.CORRECT: correct,
        Outcome.UNPREDICTED: pl.col("unpredicted"),
        Outcome.FALSE_ALARM: pl.col("predicted") - correct - pl.col("unlabelled"),
        Outcome.UNLABELLED: pl.col("unlabelled"),
    }
    outcomes = class_counts.select(
        LABEL,
        IS_OUT_OF_RANGE,
        pl.lit([each.value for each in outcome_counts], pl.List(pl.UInt8)).alias(OUTCOME),
        pl.concat_list(outcome_counts.values()).alias(ROWS),
    )
    fallback = _stack_outcomes(source, count_groups(source, columns), [])
    return decode_or_fall_back(outcomes.explode(OUTCOME, ROWS), {LABEL: code_range}, fallback)


def _stack_outcomes(source: InputFrame, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Each row of `table` under its true class, and each incorrect one under its prediction."""
    truth, prediction = pl.col(TRUTH), pl.col(PREDICTION)
    is_correct = (truth == prediction).fill_null(False)
    true_outcome = (
        is_correct.cast(pl.UInt8) + prediction.is_null().cast(pl.UInt8) * Outcome.UNPREDICTED.value
    )
    predicted_outcome = truth.is_null().cast(pl.UInt8) + Outcome.FALSE_ALARM.value
    weight_columns = get_weight_columns(source).distinct
    branches = [
        table.select(*keys, truth.alias(LABEL), true_outcome.alias(OUTCOME), *weight_columns),
        table.filter(~is_correct).select(
            *keys, prediction.alias(LABEL), predicted_outcome.alias(OUTCOME), *weight_columns
        ),
    ]
    return pl.union(branches)

"""Detect labels whose presence depends on the prediction, as when only alerts are reviewed.

Metrics of the labelled rows then misstate the metrics of all rows, so such input is rejected
unless the call passes `weight` or `missing_labels`.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import polars as pl

from polars_f1._polars import apply_over_keys
from polars_f1.aggregation.validation import Violation, assert_no_violation
from polars_f1.errors import MISSING_LABELS_HINT
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.sufficient_statistics import LABEL, ROWS, SufficientStatistic

MAX_RATE_RATIO = 3
ONE_SIDED_Z = 1.645
# Labels that are missing at random exceed this G statistic with a probability under 1e-9, so a
# million combinations of slice and class give a false alarm in under 0.1% of data sets.
MIN_DEVIANCE = 42
REQUIRED_STATISTICS = (sums.SELECTED, sums.PREDICTED, sums.LABELLED_UNPREDICTED)

LABEL_BIAS_MESSAGE = (
    "whether a row has a true label depends on its prediction: in some slice, the rows with one "
    f"prediction are labelled at least {MAX_RATE_RATIO} times as often as the others, or at most "
    f"1/{MAX_RATE_RATIO} as often. Metrics such as recall cannot be known from the labelled rows "
    "alone."
)


class LabelRate(NamedTuple):
    """How many of `row_count` rows are labelled."""

    labelled_count: pl.Expr
    row_count: pl.Expr

    def subtract(self, other: LabelRate) -> LabelRate:
        return LabelRate(
            self.labelled_count - other.labelled_count, self.row_count - other.row_count
        )


_get_field = pl.element().struct.field
_FIELD_NAMES = ("first_labelled", "first_rows", "second_labelled", "second_rows")
_RATE_FIELDS = (
    LabelRate(_get_field("first_labelled"), _get_field("first_rows")),
    LabelRate(_get_field("second_labelled"), _get_field("second_rows")),
)


def build_bias_violation(is_biased: pl.Expr) -> Violation:
    return Violation(is_biased, LABEL_BIAS_MESSAGE, MISSING_LABELS_HINT)


def is_labelled_more_often(first: LabelRate, second: LabelRate) -> pl.Expr:
    """Whether the rate of `first` is significantly `MAX_RATE_RATIO` times that of `second`."""
    log_ratio, variance = _estimate_log_ratio(first, second)
    exceeds_ratio = log_ratio - ONE_SIDED_Z * variance.sqrt() >= math.log(MAX_RATE_RATIO)
    return exceeds_ratio & (_compute_deviance(first, second) >= MIN_DEVIANCE)


def has_unequal_rates(first: LabelRate, second: LabelRate) -> pl.Expr:
    """The two-sided form of `is_labelled_more_often`."""
    log_ratio, variance = _estimate_log_ratio(first, second)
    exceeds_ratio = log_ratio.abs() - ONE_SIDED_Z * variance.sqrt() >= math.log(MAX_RATE_RATIO)
    return exceeds_ratio & (_compute_deviance(first, second) >= MIN_DEVIANCE)


def _estimate_log_ratio(first: LabelRate, second: LabelRate) -> tuple[pl.Expr, pl.Expr]:
    """The log of the ratio of the rates and its variance, with a pseudocount of 0.5."""
    labelled_1, rows_1, labelled_2, rows_2 = (count + 0.5 for count in (*first, *second))
    log_ratio = (labelled_1 / rows_1 * rows_2 / labelled_2).log()
    return log_ratio, 1 / labelled_1 - 1 / rows_1 + 1 / labelled_2 - 1 / rows_2


def _compute_deviance(first: LabelRate, second: LabelRate) -> pl.Expr:
    """The G statistic of the two-by-two table."""

    def compute_log_likelihood(labelled_count: pl.Expr, row_count: pl.Expr) -> pl.Expr:
        terms = [
            count * (count / row_count).log()
            for count in (labelled_count, row_count - labelled_count)
        ]
        return terms[0].fill_nan(0) + terms[1].fill_nan(0)

    pooled = compute_log_likelihood(
        first.labelled_count + second.labelled_count, first.row_count + second.row_count
    )
    return 2 * (compute_log_likelihood(*first) + compute_log_likelihood(*second) - pooled)


def detect_bias_by_class(own: LabelRate, predicted: LabelRate, is_unpredicted: pl.Expr) -> pl.Expr:
    """Compare the rows of one predicted class with the other rows that have a prediction.

    Rows that lack both a prediction and a label are an outage, which `unpredicted` reports. So the
    rows without a prediction count as biased only if they are labelled more often.
    """
    return (
        pl.when(is_unpredicted)
        .then(is_labelled_more_often(own, predicted))
        .otherwise(has_unequal_rates(own, predicted.subtract(own)))
    )


def detect_bias_in_pairs(
    prediction: pl.Expr, is_labelled: pl.Expr, row_count: pl.Expr, keys: Sequence[str] = ()
) -> pl.Expr:
    """Whether each row's predicted class is biased. A prediction may span several rows."""
    rates = count_class_rates(prediction, is_labelled, row_count, keys)
    return _evaluate_fields(rates, _build_class_test())


def detect_bias_in_scores(score: pl.Expr, is_labelled: pl.Expr, row_count: pl.Expr) -> pl.Expr:
    """An aggregate that compares the rows above and below the mean score of the labelled rows."""
    return _evaluate_fields(count_score_rates(score, is_labelled, row_count), _build_split_test())


def detect_bias_in_callback(rates: pl.Expr) -> pl.Expr:
    """Test the result of `count_class_rates` or `count_score_rates` outside the query plan.

    Inside an aggregation, Polars takes several times as long to plan the test as to compute a
    metric of a small frame. The callback receives only the counts, for a batch of groups.
    """
    return rates.map_batches(_test_rates, pl.Boolean, is_elementwise=True)


def count_class_rates(
    prediction: pl.Expr, is_labelled: pl.Expr, row_count: pl.Expr, keys: Sequence[str] = ()
) -> pl.Expr:
    """A struct of two label rates: of each row's predicted class, and of all predicted rows."""
    row_count = row_count.cast(pl.Float64)
    counts = row_count * is_labelled, row_count
    class_rate = LabelRate(*(count.sum().over(*keys, prediction) for count in counts))
    predicted_rate = LabelRate(
        *(apply_over_keys((count * prediction.is_not_null()).sum(), keys) for count in counts)
    )
    return _pack_rates(class_rate, predicted_rate, is_unpredicted=prediction.is_null())


def count_score_rates(
    score: pl.Expr, is_labelled: pl.Expr, row_count: pl.Expr | None = None
) -> pl.Expr:
    """A struct of two label rates: of the rows with a high score, and of all scored rows."""

    def count_rows(condition: pl.Expr) -> pl.Expr:
        counts = condition if row_count is None else row_count.cast(pl.Float64) * condition
        return counts.sum().cast(pl.Float64)

    value, is_scored = score.cast(pl.Float64).clip(-1e30, 1e30), score.is_not_null()
    overall_rate = LabelRate(count_rows(is_scored & is_labelled), count_rows(is_scored))
    if row_count is None:
        mean_score = value.filter(is_labelled).mean()
    else:
        mean_score = (value * row_count * is_labelled).sum() / overall_rate.labelled_count
    is_high = value >= mean_score - 1e-9
    high_rate = LabelRate(count_rows(is_high & is_labelled), count_rows(is_high))
    return _pack_rates(high_rate, overall_rate)


def _pack_rates(first: LabelRate, second: LabelRate, **fields: pl.Expr) -> pl.Expr:
    """The tests read each count many times. As struct fields, the counts are computed once."""
    fields = dict(zip(_FIELD_NAMES, (*first, *second), strict=True)) | fields
    return pl.struct(value.alias(name) for name, value in fields.items())


def _evaluate_fields(struct: pl.Expr, condition: pl.Expr) -> pl.Expr:
    return pl.concat_list(struct).list.eval(condition).list.first()


@cache
def _build_class_test() -> pl.Expr:
    return detect_bias_by_class(*_RATE_FIELDS, _get_field("is_unpredicted"))


@cache
def _build_split_test() -> pl.Expr:
    high_rate, overall_rate = _RATE_FIELDS
    return has_unequal_rates(high_rate, overall_rate.subtract(high_rate))


def _test_rates(rates: pl.Series) -> pl.Series:
    fields = rates.struct.unnest()
    is_by_class = "is_unpredicted" in fields
    may_be_biased = fields.select(_build_low_rate_test()).to_series()
    if not may_be_biased.any():
        return may_be_biased
    test = _build_class_test() if is_by_class else _build_split_test()
    return rates.implode().list.eval(test).explode()


@cache
def _build_low_rate_test() -> pl.Expr:
    """A necessary condition for bias: no rate exceeds 1, so one is at most 1 / `MAX_RATE_RATIO`."""
    columns = [pl.col(name) for name in _FIELD_NAMES]
    first, second = LabelRate(*columns[:2]), LabelRate(*columns[2:])
    return pl.any_horizontal(
        rate.labelled_count * MAX_RATE_RATIO < rate.row_count
        for rate in (first, second, second.subtract(first))
    )


def assert_unbiased_pairs(
    counts: pl.LazyFrame, keys: Sequence[str], prediction: str, is_labelled: pl.Expr
) -> pl.LazyFrame:
    is_biased = detect_bias_in_pairs(pl.col(prediction), is_labelled, pl.col(ROWS), keys)
    return _assert_unbiased(counts, is_biased, keys)


def assert_unbiased_class_sums(
    table: pl.LazyFrame, keys: Sequence[str], has_unknown_labels: bool
) -> pl.LazyFrame:
    """`table` holds the class sums, which must include `REQUIRED_SUMS`."""

    def get_total(statistic: SufficientStatistic) -> pl.Expr:
        return apply_over_keys(statistic.read(ROWS).sum(), keys)

    is_unpredicted = pl.col(LABEL).is_null()
    labelled = get_total(sums.LABELLED) - get_total(sums.LABELLED_UNPREDICTED)
    counts = {
        "class_labelled": pl.when(is_unpredicted)
        .then(get_total(sums.LABELLED_UNPREDICTED))
        .otherwise(sums.TP.read(ROWS) + sums.FP.read(ROWS)),
        "class_rows": pl.when(is_unpredicted)
        .then(get_total(sums.UNPREDICTED))
        .otherwise(sums.SELECTED.read(ROWS)),
        "all_labelled": labelled - sums.UNKNOWN.read(ROWS) if has_unknown_labels else labelled,
        "all_rows": get_total(sums.PREDICTED),
    }
    columns = [pl.col(name) for name in counts]
    is_biased = detect_bias_by_class(
        LabelRate(*columns[:2]), LabelRate(*columns[2:]), is_unpredicted
    )
    return _assert_unbiased(table.with_columns(**counts), is_biased, keys).drop(*counts)


def _assert_unbiased(table: pl.LazyFrame, is_biased: pl.Expr, keys: Sequence[str]) -> pl.LazyFrame:
    table = table.with_columns(is_biased=is_biased)
    violation = build_bias_violation(pl.col("is_biased"))
    return assert_no_violation(table, violation, keys).drop("is_biased")

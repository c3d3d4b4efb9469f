"""The long format of rows with several labels, and its conversion to contributions.

A row becomes one entry per label, whose `OUTCOME` names a sufficient statistic such as "tp", and
one entry with the outcome `ROW` and a null label, which holds the row-level columns.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_f1._polars import apply_over_keys, join_on_keys
from polars_f1.aggregation.contributions import ContributionRequest, stack_arms
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.confusion_counts import ConfusionCounts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.sufficient_statistics import ARM, LABEL, RowScore, SufficientStatistic
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

OUTCOME, ROW = "outcome", "row"
HAS_TRUTH, HAS_PREDICTION, IS_EXACT = "has_truth", "has_prediction", "is_exact"
CLASS_COUNT = "class_count"


def list_label_outcomes(request: ContributionRequest) -> list[SufficientStatistic]:
    """The outcomes that an entry about one label can have."""
    return [each for each in request.statistics if each in (*sums.TN.parts, sums.SELECTED)]


def get_count_column(outcome: SufficientStatistic) -> str:
    """The column with the number of a row's reported labels that have `outcome`."""
    return f"{outcome.name}_label_count"


def list_row_columns(request: ContributionRequest) -> list[str]:
    """The row-level columns that `request` needs on the `ROW` entry."""
    formulas = [each.formula for each in request.statistics if isinstance(each, RowScore)]
    columns = [HAS_TRUTH, HAS_PREDICTION]
    if None in formulas:
        columns.append(IS_EXACT)
    if any(formulas):
        columns += [get_count_column(each) for each in sums.TN.parts if each in request.statistics]
    return columns


def split_into_entries(
    table: pl.LazyFrame,
    by_outcome: Mapping[SufficientStatistic, pl.Expr],
    presence_flags: Mapping[str, pl.Expr],
    label_spec: LabelSpec,
    request: ContributionRequest,
    passthrough: Sequence[str],
    row_attributes: Sequence[str] = (),
) -> pl.LazyFrame:
    """Split each row into its entries. `row_attributes` are null except on the `ROW` entry.

    `by_outcome` maps each outcome to its list of labels. `presence_flags` defines `HAS_TRUTH` and
    `HAS_PREDICTION`. The `passthrough` columns are copied to every entry.
    """
    outcomes = list_label_outcomes(request)

    def count_reported(labels: pl.Expr) -> pl.Expr:
        if label_spec.labels is None:
            return labels.list.len()
        return labels.list.eval(pl.element().is_in(label_spec.labels.implode())).list.sum()

    error_count = pl.col(sums.FP.name).list.len() + pl.col(sums.FN.name).list.len()
    row_expressions = {
        **presence_flags,
        IS_EXACT: error_count == 0,
        **{get_count_column(each): count_reported(pl.col(each.name)) for each in outcomes},
    }
    row_entry_columns = [*list_row_columns(request), *row_attributes]
    return (
        table.with_columns(
            *(by_outcome[each].alias(each.name) for each in outcomes),
            pl.lit([None], pl.List(label_spec.dtype)).alias(ROW),
        )
        .with_columns(row_expressions[name].alias(name) for name in list_row_columns(request))
        .unpivot(
            [*(each.name for each in outcomes), ROW],
            index=[*passthrough, *row_entry_columns],
            variable_name=OUTCOME,
            value_name=LABEL,
        )
        .with_columns(pl.when(pl.col(OUTCOME) == ROW).then(pl.col(row_entry_columns)))
        .explode(LABEL, empty_as_null=False)
    )


def to_contributions(
    entries_by_arm: Sequence[pl.LazyFrame],
    label_spec: LabelSpec,
    slices: SliceSpec,
    request: ContributionRequest,
    class_counts: pl.LazyFrame | None = None,
) -> pl.LazyFrame:
    """`class_counts` has each slice's `CLASS_COUNT`, if the entries are only part of the slice."""
    is_row, has_prediction = pl.col(OUTCOME) == ROW, pl.col(HAS_PREDICTION)
    labelled, unlabelled = is_row & pl.col(HAS_TRUTH), is_row & ~pl.col(HAS_TRUTH)
    row_indicators = {
        sums.LABELLED: labelled,
        sums.UNLABELLED: unlabelled,
        sums.PREDICTED: is_row & has_prediction,
        sums.UNPREDICTED: is_row & ~has_prediction,
        sums.LABELLED_UNPREDICTED: labelled & ~has_prediction,
    }

    def build_contribution(each: SufficientStatistic) -> pl.Expr:
        if not isinstance(each, RowScore):
            return row_indicators.get(each, pl.col(OUTCOME) == each.name)
        score = pl.when(labelled).then(_compute_row_score(each, request))
        return (1 - score if each.is_shortfall else score).fill_null(0.0)

    entries, keys = stack_arms(entries_by_arm), [key for key in slices.slice_keys if key != ARM]
    if class_counts is None or label_spec.labels is not None:
        entries = entries.with_columns(_count_classes(label_spec, keys).alias(CLASS_COUNT))
    else:
        entries = join_on_keys(entries, class_counts, keys)
    return entries.select(
        *slices.keys,
        *([ARM] if len(entries_by_arm) > 1 else []),
        LABEL,
        *(build_contribution(each).alias(each.name) for each in request.statistics),
        *request.inherited_columns,
    )


def _compute_row_score(score: RowScore, request: ContributionRequest) -> pl.Expr:
    """The value of a metric on one row's labels, or null if the row is left out of the mean."""
    if score.formula is None:
        return (pl.col(IS_EXACT) & pl.col(HAS_PREDICTION)).cast(pl.Float64)
    counts = {
        each: pl.col(get_count_column(each)).cast(pl.Float64)
        if each in request.statistics
        else pl.lit(0.0)
        for each in sums.TN.parts
    }
    counts[sums.TN] = pl.col(CLASS_COUNT) - pl.sum_horizontal(counts.values())
    value: pl.Expr = score.formula(ConfusionCounts(lambda each: DualExpr(counts[each]))).value
    value = value.fill_nan(score.fill_value).fill_nan(None)
    if sums.UNKNOWN not in request.statistics:
        return value
    return pl.when(counts[sums.UNKNOWN] < pl.col(CLASS_COUNT)).then(value)


def _count_classes(label_spec: LabelSpec, keys: Sequence[str]) -> pl.Expr:
    if label_spec.labels is not None:
        return pl.lit(len(label_spec.labels))
    label = pl.when(pl.col(OUTCOME) != sums.SELECTED.name).then(LABEL)
    if label_spec.declared_labels is None:
        return apply_over_keys(label.drop_nulls().n_unique(), keys)
    undeclared = label.filter(~label.is_in(label_spec.declared_labels.implode()))
    return apply_over_keys(undeclared.n_unique(), keys) + len(label_spec.declared_labels)

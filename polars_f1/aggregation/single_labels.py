"""The aggregator for data with one label per row."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from polars_f1._polars import repeat_rows
from polars_f1.aggregation.adaptive import plan_from_sample
from polars_f1.aggregation.combinations import count_combinations
from polars_f1.aggregation.contributions import (
    ContributionRequest,
    index_sampling_units,
    stack_arms,
)
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.marginals import INDICATORS, PREDICTION, TRUTH, count_marginals
from polars_f1.aggregation.reweighting import name_strata_columns, reweight_counts
from polars_f1.aggregation.validation import (
    assert_no_violation,
    cast_label,
    collapse_fractions,
    list_label_violations,
    list_truth_violations,
)
from polars_f1.aggregation.weights import get_weight_columns, rows
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.ordinal import OrdinalDistance, compute_distance
from polars_f1.metrics.sufficient_statistics import LABEL, SufficientStatistic
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

# Each pair of labels contributes twice: to its true class, and to its predicted class.
TO_TRUE_CLASS = pl.Series("to_true_class", [True, False])


def compute_contributions(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, request: ContributionRequest
) -> pl.LazyFrame:
    if _needs_pairs(source, label_spec, request):
        return _compute_pair_contributions(source, label_spec, slices, request)
    truth, prediction = label_spec.get_single_label_columns("")
    columns = {**slices.columns, TRUTH: truth, PREDICTION: prediction}

    def build_plan(sample: pl.DataFrame | None) -> pl.LazyFrame:
        marginals = None if sample is None else count_marginals(source, slices, columns, sample)
        if marginals is None:
            return _compute_pair_contributions(source, label_spec, slices, request)
        contributions = marginals.select(
            *slices.base_keys,
            pl.col(LABEL).cast(label_spec.dtype),
            *(INDICATORS[each].alias(each.name) for each in request.statistics),
            *request.inherited_columns,
        )
        contribution_keys = [LABEL, *(statistic.name for statistic in request.statistics)]
        return expand_slices(contributions, slices, contribution_keys, request.weights.distinct)

    return plan_from_sample(source, columns, build_plan)


def _needs_pairs(source: InputFrame, label_spec: LabelSpec, request: ContributionRequest) -> bool:
    """Variances, comparisons, ordinal distances and the validation of cast labels read pairs."""
    truth, *predictions = label_spec.get_single_label_columns("")
    return (
        request.for_variance
        or source.is_reweighted
        or source.count is not None
        or truth.dtype == pl.Boolean
        or truth.dtype.is_float()
        or [prediction.dtype for prediction in predictions] != [truth.dtype]
        or not (truth.dtype == label_spec.dtype or isinstance(truth.dtype, pl.Categorical))
        or label_spec.binarized_class is not None
        or any(statistic not in INDICATORS for statistic in request.statistics)
    )


def _compute_pair_contributions(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, request: ContributionRequest
) -> pl.LazyFrame:
    target_names = [f"target{index}" for index in range(len(label_spec.targets))]
    truth, *predictions = target_names
    counts = count_labels(source, label_spec, slices, target_names, request.stratum_columns)
    weight_columns = request.weights.distinct
    if request.for_variance:
        cell_keys = [*target_names, *request.stratum_columns]
        counts = expand_slices(counts, slices, cell_keys, weight_columns)
        counts = index_sampling_units(counts, slices.keys, request.weights)
    keys = slices.keys if request.for_variance else slices.base_keys
    repeated_counts = repeat_rows(counts, TO_TRUE_CLASS)
    arms = []
    for prediction in predictions:
        distances = compute_ordinal_distances(
            pl.col(truth),
            pl.col(prediction),
            pl.col(TO_TRUE_CLASS.name),
            label_spec,
            request.statistics,
        )
        arms.append(
            repeated_counts.select(
                *keys,
                *_build_indicator_columns(truth, prediction, request.statistics),
                *(distance.alias(statistic.name) for statistic, distance in distances.items()),
                *request.inherited_columns,
            )
        )
    if slices.needs_expansion and not request.for_variance:
        # Distinct contributions are far fewer than pairs of labels, so they are cheaper to expand.
        contribution_keys = [LABEL, *(statistic.name for statistic in request.statistics)]
        arms = [expand_slices(arm, slices, contribution_keys, weight_columns) for arm in arms]
    return stack_arms(arms)


@lru_cache
def _build_indicator_columns(
    truth: str, prediction: str, statistics: tuple[SufficientStatistic, ...]
) -> list[pl.Expr]:
    label, indicators = compute_outcome_indicators(
        pl.col(truth), pl.col(prediction), pl.col(TO_TRUE_CLASS.name)
    )
    return [
        label.alias(LABEL),
        *(indicators[each].alias(each.name) for each in statistics if each in indicators),
    ]


def compute_ordinal_distances(
    truth: pl.Expr,
    prediction: pl.Expr,
    to_true_class: pl.Expr,
    label_spec: LabelSpec,
    statistics: Iterable[SufficientStatistic],
) -> dict[SufficientStatistic, pl.Expr]:
    """A row's contribution to each `OrdinalDistance` in `statistics`. The true class gets it."""
    distances: dict[SufficientStatistic, pl.Expr] = {}
    for statistic in statistics:
        if isinstance(statistic, OrdinalDistance):
            positions = (
                label_spec.get_ordinal_value(truth),
                label_spec.get_ordinal_value(prediction),
            )
            distances[statistic] = compute_distance(statistic, *positions) * to_true_class
    return distances


def compute_outcome_indicators(
    truth: pl.Expr, prediction: pl.Expr, to_true_class: pl.Expr
) -> tuple[pl.Expr, dict[SufficientStatistic, pl.Expr]]:
    """The class that a row contributes to, and whether it contributes to each statistic.

    A missing prediction counts as a prediction of the class null, which MCC and kappa need.
    """
    is_labelled, is_correct = truth.is_not_null(), truth.eq_missing(prediction)
    counts_as_labelled = to_true_class & is_labelled
    return pl.when(to_true_class).then(truth).otherwise(prediction), {
        sums.TP: counts_as_labelled & is_correct,
        sums.FP: is_labelled & ~(to_true_class | is_correct),
        sums.FN: counts_as_labelled & ~is_correct,
        sums.SELECTED: ~to_true_class & prediction.is_not_null(),
        sums.LABELLED: counts_as_labelled,
        sums.UNLABELLED: to_true_class & ~is_labelled,
        sums.PREDICTED: to_true_class & prediction.is_not_null(),
        sums.UNPREDICTED: to_true_class & prediction.is_null(),
        sums.LABELLED_UNPREDICTED: counts_as_labelled & prediction.is_null(),
    }


def count_labels(
    source: InputFrame,
    label_spec: LabelSpec,
    slices: SliceSpec,
    names: list[str],
    stratum_columns: Sequence[str] = (),
) -> pl.LazyFrame:
    """Count each combination of validated labels. `names` are the output columns, truth first.

    Reweighted counts keep their `SAMPLING_STRATUM` if it is in `stratum_columns`.
    """
    columns = dict(zip(names, label_spec.get_single_label_columns(""), strict=True))
    group_columns = {name: collapse_fractions(column) for name, column in columns.items()}
    counts = count_combinations(source, slices, group_columns | name_strata_columns(source))
    dtypes = dict(zip(names, get_comparison_dtypes(label_spec), strict=True))
    counts = validate_labels(counts, columns, dtypes, slices.base_keys)
    counts = validate_truth(counts, names[0], label_spec)
    if source.is_reweighted:
        keys = [key for key in slices.base_keys if key in slices.slice_keys]
        counts = reweight_counts(counts, source, keys, names[0], names[1:])
    # Casting and binarizing can map distinct values, such as NaN and null, to one label.
    has_floats = any(column.dtype.is_float() for column in columns.values())
    if source.is_reweighted or label_spec.binarized_class or has_floats:
        counts = counts.group_by(*slices.base_keys, *names, *stratum_columns).agg(
            pl.col(get_weight_columns(source).distinct).sum()
        )
    return counts


def get_comparison_dtypes(label_spec: LabelSpec) -> list[pl.DataType]:
    """The dtype that each target is cast to, before the truth is binarized."""
    positive = label_spec.binarized_class
    truth_dtype = positive.label.dtype if positive else label_spec.dtype
    return [truth_dtype, *(label_spec.dtype for _ in label_spec.predictions)]


def binarize_truth(truth: pl.Expr, label_spec: LabelSpec) -> pl.Expr:
    """Whether `truth` is the positive class if scores were thresholded, and otherwise `truth`."""
    positive = label_spec.binarized_class
    return truth == pl.lit(positive.label).first() if positive else truth


def validate_labels(
    counts: pl.LazyFrame,
    columns: Mapping[str, Column],
    dtypes: Mapping[str, pl.DataType],
    keys: list[str],
) -> pl.LazyFrame:
    """Assert that each of `columns` holds valid labels, and cast it to its entry in `dtypes`."""
    for name, column in columns.items():
        for violation in list_label_violations(pl.col(name), column, dtypes[name]):
            condition = violation.condition & (rows > 0)
            counts = assert_no_violation(counts, violation._replace(condition=condition), keys)
        if dtypes[name] != column.dtype or column.dtype.is_float():
            counts = counts.with_columns(cast_label(pl.col(name), column.dtype, dtypes[name]))
    return counts


def validate_truth(counts: pl.LazyFrame, truth: str, label_spec: LabelSpec) -> pl.LazyFrame:
    """Validate and binarize `truth` across all slices, since one slice may lack some classes."""
    for violation in list_truth_violations(pl.when(rows > 0).then(truth), label_spec):
        counts = assert_no_violation(counts, violation)
    if label_spec.binarized_class:
        return counts.with_columns(binarize_truth(pl.col(truth), label_spec))
    return counts

"""Combine the classes of a slice into one value: micro, macro, weighted and samples averages."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_f1.metrics.confusion_counts import ConfusionCounts, Formula, read_counts
from polars_f1.metrics.definition import MetricDefinition
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.label_metrics import (
    MulticlassMetric,
    OutcomeCount,
    PerClassMetric,
    RowProportion,
)
from polars_f1.metrics.sufficient_statistics import (
    LABELLED,
    ROWS,
    SLICE_LABELLED,
    UNLABELLED,
    UNWEIGHTED,
    ClassFlag,
    RowScore,
    SufficientStatistic,
    WeightColumns,
)

# Sums a formula over the classes in scope: those of a slice, or a single one.
type Total = Callable[[Formula], DualExpr]
# From a class's value and its weight, the term that it adds to an average.
type ClassTerm = Callable[[Formula, Formula], Formula]


@dataclass(frozen=True, eq=False)
class Statistic:
    """A function of totals over classes: a metric of labels with its average applied.

    Attributes
    ----------
    fill_value
        The value to report where `formula` is NaN.
    with_class_term
        For a mean of per-class values, this returns the same mean of another term.
    is_identified
        If set, the value is null where this is false.
    """

    formula: Callable[[Total], DualExpr]
    sample_size: Formula
    fill_value: float | None = None
    is_count: bool = False
    needs_truth: bool = True
    ignores_weights: bool = False
    with_class_term: Callable[[ClassTerm], Statistic] | None = None
    is_identified: Callable[[Total], pl.Expr] | None = None

    def select_weights(self, input_weights: WeightColumns) -> WeightColumns:
        return UNWEIGHTED if self.ignores_weights else input_weights

    def compute_value(self, total: Total) -> pl.Expr:
        """The reported value: null where it is undefined, unless there is a `fill_value`."""
        value = self._fill_undefined(total)
        return pl.when(self.is_identified(total)).then(value) if self.is_identified else value

    def _fill_undefined(self, total: Total) -> pl.Expr:
        value = self.formula(total).value
        if self.is_count:
            return value
        if self.fill_value is None and not self.with_class_term:
            return value.fill_nan(None)
        # Fill values would make an average look defined even in a slice without rows.
        row_count = total(lambda c: c.read(LABELLED if self.with_class_term else SLICE_LABELLED))
        if not self.needs_truth:
            row_count += total(self.sample_size) + total(lambda c: c.read(UNLABELLED))
        return pl.when(row_count.value > 0).then(value.fill_nan(self.fill_value))

    @cached_property
    def inputs(self) -> frozenset[SufficientStatistic]:
        """The sufficient statistics that its formulas read."""
        found: set[SufficientStatistic] = set()

        def record_read(statistic: SufficientStatistic) -> DualExpr:
            found.add(statistic)
            return DualExpr(pl.lit(1.0))

        self.compute_value(build_single_class_total(ConfusionCounts(record_read)))
        self.sample_size(ConfusionCounts(record_read))
        return frozenset(found)

    @cached_property
    def variables(self) -> tuple[SufficientStatistic, ...]:
        """The sufficient statistics in its gradient."""
        total = build_single_class_total(read_counts(ROWS).with_gradients())
        return tuple(self.formula(total).gradient)


def build_single_class_total(counts: ConfusionCounts) -> Total:
    return lambda formula: formula(counts)


def restrict_to(flag: ClassFlag | None, formula: Formula) -> Formula:
    """`formula` for the classes that have `flag`, and 0 for the others."""
    return formula if flag is None else lambda c: formula(c).apply_mask(c.has_flag(flag))


def build_statistic(
    name: str,
    definition: MetricDefinition,
    average: str | None,
    parameters: Mapping[str, object],
    zero_division: float | None,
) -> Statistic:
    """`average` is a suffix of the name, or "positive" for the class `pos_label`."""
    flags = {"positive": ClassFlag.POSITIVE, "each": None}
    if isinstance(definition, OutcomeCount):
        return _sum_outcome(definition.outcome, flags.get(average or "", ClassFlag.LISTED))
    if isinstance(definition, RowProportion):
        proportion = _build_proportion(definition.part, definition.complement, None)
        return replace(proportion, needs_truth=definition.needs_truth, ignores_weights=True)
    if isinstance(definition, MulticlassMetric):
        return _combine_class_terms(definition, parameters)
    if not isinstance(definition, PerClassMetric):
        return _average_over_rows(RowScore("exact_match"))

    formula = partial(definition.formula, **parameters)
    fill_value = zero_division
    if zero_division is not None and definition.direction == "lower":
        fill_value = 1 - zero_division  # So that fnr stays 1 - recall.
    class_fill_value = _get_worst_value(definition) if fill_value is None else fill_value
    # Only macro averages exclude classes. The others give each class its real weight, and would
    # otherwise overlook errors.
    flag: ClassFlag | None = ClassFlag.AVERAGED if average == "macro" else ClassFlag.LISTED
    flag = flags.get(average or "", flag if definition.needs_truth else ClassFlag.SELECTABLE)
    if average in ("macro", "weighted"):
        assert flag
        statistic = _average_classes(
            definition, formula, flag, class_fill_value, average == "weighted"
        )
    elif average == "samples" and definition.needs_truth:
        statistic = _average_over_rows(RowScore(name, formula=formula, fill_value=class_fill_value))
    else:  # Without truth every row has the same denominator, so samples equals micro.
        statistic = Statistic(
            lambda total: formula(ConfusionCounts(partial(_sum_statistic, total, flag))),
            restrict_to(flag, definition.sample_size),
        )
    return replace(statistic, fill_value=fill_value, needs_truth=definition.needs_truth)


def _get_worst_value(definition: PerClassMetric) -> float:
    """The default for an undefined class in an average. NaN excludes the class."""
    lowest, highest = definition.value_range
    if definition.direction == "lower":
        return highest if math.isfinite(highest) else math.nan
    return 0.0 if lowest <= 0 < highest else lowest if math.isfinite(lowest) else math.nan


def _sum_statistic(
    total: Total, flag: ClassFlag | None, statistic: SufficientStatistic
) -> DualExpr:
    return total(restrict_to(flag, lambda c: c.read(statistic)))


def _sum_outcome(outcome: SufficientStatistic, flag: ClassFlag | None) -> Statistic:
    sample_size = restrict_to(flag, lambda c: c.total)
    return Statistic(lambda total: _sum_statistic(total, flag, outcome), sample_size, is_count=True)


def _multiply_by_weight(value: Formula, weight: Formula) -> Formula:
    return lambda c: value(c) * weight(c)


def _average_classes(
    definition: PerClassMetric,
    formula: Formula,
    flag: ClassFlag,
    fill_value: float,
    is_weighted_by_support: bool,
    term: ClassTerm = _multiply_by_weight,
) -> Statistic:
    skips_undefined = math.isnan(fill_value)

    def is_defined(c: ConfusionCounts) -> pl.Expr:
        # Pseudocounts must not give a class a value that it lacks.
        return formula(c.observed).value.is_not_nan()

    def is_included(c: ConfusionCounts) -> pl.Expr:
        return c.has_flag(flag) & is_defined(c) if skips_undefined else c.has_flag(flag)

    def compute_filled(c: ConfusionCounts) -> DualExpr:
        return formula(c).where(is_defined(c), 0.0 if skips_undefined else fill_value)

    def get_equal_weight(c: ConfusionCounts) -> DualExpr:
        return DualExpr(is_included(c).cast(pl.Float64))

    def get_support_weight(c: ConfusionCounts) -> DualExpr:
        return c.positives.apply_mask(is_included(c))

    def compute_mean(total: Total) -> DualExpr:
        macro = total(term(compute_filled, get_equal_weight)) / total(get_equal_weight)
        if not is_weighted_by_support:
            return macro
        weight = total(get_support_weight)
        # As in scikit-learn, classes that all lack support have equal weights.
        return (total(term(compute_filled, get_support_weight)) / weight).map_value(
            lambda value: pl.when(weight.value > 0).then(value).otherwise(macro.value)
        )

    return Statistic(
        compute_mean,
        restrict_to(
            flag, (lambda c: c.positives) if definition.needs_truth else definition.sample_size
        ),
        with_class_term=partial(
            _average_classes, definition, formula, flag, fill_value, is_weighted_by_support
        ),
    )


def _build_proportion(
    part: SufficientStatistic, complement: SufficientStatistic, flag: ClassFlag | None
) -> Statistic:
    def compute_proportion(total: Total) -> DualExpr:
        numerator = _sum_statistic(total, flag, part)
        return numerator / (numerator + _sum_statistic(total, flag, complement))

    return Statistic(
        compute_proportion, restrict_to(flag, lambda c: c.read(part) + c.read(complement))
    )


def _average_over_rows(score: RowScore) -> Statistic:
    return _build_proportion(score, score.opposite, ClassFlag.NO_CLASS)


def _combine_class_terms(
    definition: MulticlassMetric, parameters: Mapping[str, object]
) -> Statistic:
    list_terms = partial(definition.terms, **parameters)

    def select_term(index: int) -> Formula:
        return lambda c: list_terms(c)[index].where(c.has_flag(ClassFlag.SEEN))

    def combine_totals(total: Total) -> DualExpr:
        totals = [total(select_term(index)) for index in range(len(list_terms(read_counts(ROWS))))]
        return definition.combine(*totals).map_value(definition.value_range.clip)

    return Statistic(combine_totals, restrict_to(ClassFlag.SEEN, lambda c: c.positives))

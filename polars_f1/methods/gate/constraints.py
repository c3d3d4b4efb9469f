"""The constraints of a gate: those that the user passed, and those that they imply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from polars_f1.errors import ErrorHint, InputError, build_option_hint
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.evaluator import validate_rates
from polars_f1.metrics.constraints import MetricConstraint
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.ranges import NON_NEGATIVE, ValueRange

type BoundType = Literal["absolute", "difference", "ratio"]

UNPREDICTED_RATE, COVERAGE = "unpredicted_rate", "coverage"
# A bound on one of these replaces a default rule, so it may be met by every value.
WAIVERS = (
    MetricConstraint(UNPREDICTED_RATE, "at most", 1.0),
    MetricConstraint(COVERAGE, "at least", 0.0),
)


@dataclass(frozen=True, eq=False)
class GateConstraint:
    """A bound resolved against the spec of the call.

    Attributes
    ----------
    is_implied
        The gate added it. Its rows appear only where they fail.
    parent
        For an implied micro average: the constraint whose excluded classes it covers.
    """

    bound: MetricConstraint
    metric: Metric
    bound_type: BoundType
    is_implied: bool = False
    parent: GateConstraint | None = None

    @property
    def applies_to_both_arms(self) -> bool:
        """Missing predictions in a baseline or a reference would flatter the other arm."""
        return self.metric.name == UNPREDICTED_RATE

    @property
    def value_column(self) -> str:
        """The column of `Evaluator.estimate_metrics` that the bound applies to."""
        end = self.bound.interval_end.removeprefix("_")
        if self.bound_type == "ratio":
            return "ratio" + self.bound.interval_end
        return end or ("value" if self.bound_type == "absolute" else "difference")

    @property
    def reads_row_counts(self) -> bool:
        return self.applies_to_both_arms and not self.bound.interval_end


def resolve_constraints(
    spec: EvaluationSpec, bounds: Sequence[MetricConstraint]
) -> list[GateConstraint]:
    """The validated `bounds`, in order, followed by the constraints that they imply."""
    given = [_resolve_bound(spec, bound) for bound in bounds]
    has_effective_bound = any(_get_plain_bound(each) not in WAIVERS for each in given)
    for constraint in given:
        if not (has_effective_bound and _get_plain_bound(constraint) in WAIVERS):
            _validate_can_fail(constraint)
    implied = [_imply_micro_average(spec, each) for each in given if _may_exclude_classes(each)]
    if not any(
        (bound.metric_name, bound.operator) == (UNPREDICTED_RATE, "at most") for bound in bounds
    ):
        no_missing_predictions = _resolve_bound(
            spec, MetricConstraint(UNPREDICTED_RATE, "at most", 0.0)
        )
        implied.append(replace(no_missing_predictions, is_implied=True))
    return [*given, *implied]


def _get_plain_bound(constraint: GateConstraint) -> MetricConstraint | None:
    is_absolute = constraint.bound_type == "absolute"
    return (
        replace(constraint.bound, name=constraint.metric.name + constraint.bound.interval_end)
        if is_absolute
        else None
    )


def _resolve_bound(spec: EvaluationSpec, bound: MetricConstraint) -> GateConstraint:
    metric = spec.resolve_metric(bound.metric_name)
    has_groups, has_baseline = spec.has_groups, spec.is_paired
    if bound.is_ratio and not has_groups:
        raise InputError(
            f"{bound.name!r} is a ratio between groups.",
            build_option_hint("between", "Name them with {}."),
        )
    if bound.interval_end:
        validate_rates([metric], "intervals are given")
    if metric.name == UNPREDICTED_RATE and (has_groups or has_baseline):
        if bound.interval_end or bound.is_ratio:
            raise InputError(
                f"In a comparison, each side must meet a bound on {UNPREDICTED_RATE!r} itself, so "
                "that bound takes no _low, _high or _ratio."
            )
        return GateConstraint(bound, metric, "absolute")
    # Two models on the same rows have the same coverage, so its difference is always 0.
    is_compared = has_groups or (has_baseline and metric.name != COVERAGE)
    if bound.is_absolute or not is_compared:
        return GateConstraint(bound, metric, "absolute")
    validate_rates([metric], "differences are tested")
    return GateConstraint(bound, metric, "ratio" if bound.is_ratio else "difference")


def _validate_can_fail(constraint: GateConstraint) -> None:
    bound, bound_type = constraint.bound, constraint.bound_type
    value_range = constraint.metric.value_range
    if bound_type == "ratio":
        value_range = NON_NEGATIVE
    elif bound_type == "difference":
        value_range = ValueRange(-value_range.span, value_range.span)
    is_lower_bound = bound.operator == "at least"
    if bound.limit > value_range.lowest if is_lower_bound else bound.limit < value_range.highest:
        return
    subject = "value" if bound_type == "absolute" else bound_type
    highest = "infinity" if math.isinf(value_range.highest) else f"{value_range.highest:g}"
    hint = "Write a rate as a fraction, such as 0.05 for 5%."
    if bound_type == "absolute" and is_lower_bound:
        hint = "For a bound on a difference, also pass {0}baseline{1} or {0}between{1}."
    raise InputError(
        f"The bound '{bound.name} {bound}' cannot fail: the {subject} is always between "
        f"{value_range.lowest:g} and {highest}.",
        ErrorHint(hint.format("", "="), hint.format("--", ""), bound.operator.replace(" ", "_")),
    )


def _may_exclude_classes(constraint: GateConstraint) -> bool:
    """Counts and metrics without a direction have no micro average on the same scale."""
    metric = constraint.metric
    if metric.is_count or metric.direction is None:
        return False
    is_weighted_area = metric.kind == "ranking" and metric.average == "weighted"
    return is_weighted_area or metric.average in ("macro", "each", "ovo", "ovo_weighted")


def _imply_micro_average(spec: EvaluationSpec, parent: GateConstraint) -> GateConstraint:
    micro_name = parent.metric.name.removesuffix(f"_{parent.metric.average}") + "_micro"
    suffixes = parent.bound.name.removeprefix(parent.metric.name)
    bound = replace(parent.bound, name=micro_name + suffixes)
    return GateConstraint(bound, spec.resolve_metric(micro_name), parent.bound_type, True, parent)

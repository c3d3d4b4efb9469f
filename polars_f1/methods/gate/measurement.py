"""Measure the value of each constraint in each slice, and the data that supports it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import polars as pl

from polars_f1._polars import collect_frames, is_small_frame
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.evaluator import CLASS_RANK, DIFFERENCE_ERROR, SLICE_COLUMNS, Evaluator
from polars_f1.inference.estimate import METRIC_INDEX
from polars_f1.methods.gate.constraints import GateConstraint
from polars_f1.metrics.sufficient_statistics import LABEL, ClassFlag
from polars_f1.spec.slices import GROUP

# A measurement has these columns beside the keys. The two lists have an item for each arm.
COLUMNS = [
    "constraint_index",
    LABEL,
    CLASS_RANK,
    "value",
    "error",
    "worst_value",
    "support",
    "sample_size",
    "excluded_class_count",
    "labelled_counts",
    "row_counts",
    "unmatched_share",
]


def measure_constraints(
    spec: EvaluationSpec, constraints: Sequence[GateConstraint], ci: float
) -> pl.DataFrame:
    """One row for each slice and constraint, and for each class of an `_each` constraint."""
    compared: dict[int, GateConstraint] = {}
    own: dict[int, GateConstraint] = {}
    for index, constraint in enumerate(constraints):
        is_own_value = constraint.bound_type == "absolute" and not constraint.applies_to_both_arms
        (own if spec.has_arms and is_own_value else compared)[index] = constraint
    table = _measure(spec, compared, ci)
    if not own:
        return table
    own_table = _measure(_drop_comparison(spec), own, ci)
    if spec.slices.comparison and (reference := spec.slices.comparison.reference) is not None:
        own_table = own_table.filter(pl.col(GROUP).ne_missing(pl.lit(reference).first()))
    return pl.concat([table, own_table], how="vertical_relaxed")


def _drop_comparison(spec: EvaluationSpec) -> EvaluationSpec:
    """The spec of the candidate alone, with each group of `between` as a plain slice."""
    label_spec, slices = copy(spec.label_spec), copy(spec.slices)
    label_spec.predictions = label_spec.predictions[-1:]
    label_spec.targets = [label_spec.truth, *label_spec.predictions]
    if label_spec.entities:
        label_spec.entities = [label_spec.entities[0], label_spec.entities[-1]]
    slices.comparison = None
    return replace(spec, label_spec=label_spec, slices=slices, score_specs=spec.score_specs[-1:])


def _compute_error(constraint: GateConstraint) -> pl.Expr:
    """How far binning may have moved the value, difference or ratio in the passing direction."""
    if constraint.bound_type != "ratio":
        return pl.col("error" if constraint.bound_type == "absolute" else DIFFERENCE_ERROR)
    sign = -1 if constraint.bound.operator == "at least" else 1
    value = pl.col("value_candidate") + sign * pl.col("error_candidate")
    reference = pl.col("value_baseline") - sign * pl.col("error_baseline")
    error = (value.clip(lower_bound=0) / reference.clip(lower_bound=0) - pl.col("ratio")).abs()
    return pl.when(pl.col(DIFFERENCE_ERROR) == 0).then(0.0).otherwise(error)


def _compute_worst_value(constraint: GateConstraint, error: pl.Expr) -> pl.Expr:
    """The value within `error` that is closest to failing the bound."""
    bound = constraint.bound
    sign, strict_end = (-1, "_low") if bound.operator == "at least" else (1, "_high")
    if not bound.interval_end:
        error_count = 1
    elif bound.interval_end != strict_end:
        error_count = 2  # The interval was widened by the error in the passing direction.
    else:
        # The interval of a ratio adds the arms' errors in quadrature, which is no bound.
        error_count = int(constraint.bound_type == "ratio")
    value = pl.col(constraint.value_column)
    return value + sign * error_count * error if error_count else value


def _measure(
    spec: EvaluationSpec, constraints: Mapping[int, GateConstraint], ci: float
) -> pl.DataFrame:
    estimated = [each.metric for each in constraints.values() if not each.reads_row_counts]
    # Without a metric of its own, the query still needs the estimator that counts these rows.
    metrics = list(dict.fromkeys(estimated)) or list(spec.metrics[:1])
    needs_ci = any(
        each.bound.interval_end or each.bound_type != "absolute" for each in constraints.values()
    )
    evaluator = Evaluator(spec.with_metrics(metrics), ci if needs_ci else None, needs_support=True)
    row_totals = evaluator.tabulate_row_totals()
    queries = (
        [row_totals, evaluator.estimate_metrics(ClassFlag.AVERAGED, row_totals)]
        if estimated
        else [row_totals]
    )
    totals, *estimates = collect_frames(
        queries, skip_optimization=is_small_frame(spec.source.loaded)
    )

    def read_arms(name: str) -> list[pl.Expr]:
        return [pl.col(name + suffix).fill_null(0) for suffix in evaluator.arm_suffixes]

    labelled = read_arms(SLICE_COLUMNS["labelled"])
    row_counts = list(
        map(pl.Expr.add, labelled, read_arms(SLICE_COLUMNS["unlabelled"]), strict=True)
    )
    tables = []
    for index, constraint in constraints.items():
        if constraint.reads_row_counts:
            rates = map(
                pl.Expr.truediv, read_arms(SLICE_COLUMNS["unpredicted"]), row_counts, strict=True
            )
            no_label = pl.lit(None, spec.label_dtype)
            table = totals.with_columns(
                no_label.alias(LABEL),
                pl.lit(None).alias(CLASS_RANK),
                value=pl.max_horizontal(rate.fill_nan(None) for rate in rates),
                support=pl.min_horizontal(row_counts),
                sample_size=pl.max_horizontal(row_counts),
            )
            table = table.with_columns(error=0.0, worst_value="value")
        else:
            # Two models share their rows, but two groups must each have enough of their own.
            combine = pl.min_horizontal if spec.has_groups else pl.max_horizontal
            has_sample = pl.any_horizontal(
                pl.col("sample_size" + suffix).is_not_null() for suffix in evaluator.arm_suffixes
            )
            table = estimates[0].filter(pl.col(METRIC_INDEX) == metrics.index(constraint.metric))
            error = _compute_error(constraint) if spec.approximate else pl.lit(0.0)
            table = table.with_columns(
                value=constraint.value_column,
                error=error,
                worst_value=_compute_worst_value(constraint, error),
                support=pl.min_horizontal(read_arms("support")),
                sample_size=pl.when(has_sample).then(combine(read_arms("sample_size"))),
            )
        table = table.with_columns(
            constraint_index=index,
            excluded_class_count=pl.max_horizontal(read_arms(SLICE_COLUMNS["excluded_classes"])),
            labelled_counts=pl.concat_list(labelled),
            row_counts=pl.concat_list(row_counts),
        )
        if "unmatched_share" not in table:
            table = table.with_columns(unmatched_share=pl.lit(None, pl.Float64))
        tables.append(table.select(*spec.slices.keys, *COLUMNS))
    return pl.concat(tables, how="vertical_relaxed")

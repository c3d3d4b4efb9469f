"""Quality gates. Whatever cannot be shown to pass, fails."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from polars_f1.errors import ErrorHint, InputError
from polars_f1.evaluation_spec import MacroLabels, build_evaluation_spec
from polars_f1.evaluator import CLASS_RANK
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.methods.docstrings import document_parameters
from polars_f1.methods.gate.constraints import UNPREDICTED_RATE, resolve_constraints
from polars_f1.methods.gate.measurement import measure_constraints
from polars_f1.methods.gate.messages import build_quality_error
from polars_f1.methods.gate.results import (
    evaluate_constraints,
    find_missing_slices,
    find_unevaluated_constraints,
    parse_expected_slices,
)
from polars_f1.metrics.constraints import Bounds, parse_constraints, validate_row_count
from polars_f1.metrics.registry import parse_zero_division
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace, Target
from polars_f1.spec.slice_keys import By, SearchKeys
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

COLUMNS = ["metric", "label", "value", "error", "bound", "support", "passed", "bound_type"]


@document_parameters
def check(
    self: Namespace,
    y_true: Target,
    y_pred: Target,
    *,
    at_least: Bounds = None,
    at_most: Bounds = None,
    baseline: Target | None = None,
    between: IntoColumn | Sequence[IntoColumn] | None = None,
    reference: object = None,
    adjust_for: SearchKeys | None = None,
    min_support: int = 0,
    expected_slices: Iterable[object] | pl.DataFrame | pl.LazyFrame | None = None,
    raise_on_failure: bool = True,
    ci: float = 0.95,
    by: By = None,
    labels: Iterable[Label] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    zero_division: float | None = None,
    macro_labels: MacroLabels = "observed",
    approximate: bool | float = False,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
    **metric_parameters: Any,
) -> pl.DataFrame:
    """Run at once, and raise `QualityError` unless every bound holds in every slice.

    An undefined value fails, and so does a bound that is evaluated nowhere. A slice with missing
    predictions fails too, unless `at_most` bounds `unpredicted_rate`. Where a macro or `_each`
    bound leaves out classes that have rows, the micro average must meet it too.

    Parameters
    ----------
    at_least, at_most
        Bounds by metric. The names are those of `summary`, and `_each` bounds every class. With
        `baseline` or `between`, a bound is on the difference; `_absolute` puts it on the model's
        own value, and with `between`, `_ratio` puts it on the ratio. A final `_low` or `_high`
        selects that end of the `ci` interval. A bound that cannot fail is an error.
    baseline
        Another model's predictions. Both models must meet any bound on `unpredicted_rate`.
    min_support
        A value that is based on fewer rows is exempt, and its `passed` is null. Precision is
        evaluated once its class has this many true rows. A slice that has this many rows but fewer
        labels fails, unless a bound names `coverage`.
    expected_slices
        Slices that fail if they have no rows: values of the one key, or a frame of several keys.
    raise_on_failure
        If False, return the table whether or not the bounds hold.
    zero_division
        Validated, so that `summary` and `check` can share their options. It never makes a bound
        pass: an undefined rate fails, and has its worst value in an average.
    {shared}

    Returns
    -------
    DataFrame
        The columns are `*by, metric, label, value, bound, support, passed, bound_type`.
        `bound_type` is `absolute`, `difference` or `ratio`. `approximate` adds `error` after
        `value`, and a bound must then hold for every value within that error.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> df.metrics.check("y", "y_hat", at_least={"recall_each": 0.8})
    Traceback (most recent call last):
    polars_f1.errors.QualityError: 1 of 2 checks failed:
      recall_each of class 'a' is 0.5, but must be at least 0.8 (support 2)
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    models = {"y_pred": y_pred} if baseline is None else {"baseline": baseline, "y_pred": y_pred}
    bounds = parse_constraints(at_least, at_most)
    parse_zero_division(zero_division)
    slices = SliceSpec(source, by)
    if between is not None and baseline is not None:
        raise InputError(
            "check compares two models or two sets of rows. Give baseline or between, not both."
        )
    if between is not None:
        slices = slices.with_comparison_groups(source, between, reference)
    elif adjust_for is not None:
        raise InputError("adjust_for applies to a comparison, so it needs between.")
    elif reference is not None:
        raise InputError("reference names a value of between, which is missing.")
    # The rate of missing predictions is read from the row counts, and needs no estimator.
    names = [bound.metric_name for bound in bounds if bound.name != UNPREDICTED_RATE]
    spec = build_evaluation_spec(
        source,
        slices,
        {"y_true": y_true, **models},
        names,
        labels=labels,
        pos_label=pos_label,
        threshold=threshold,
        zero_division=None,
        macro_labels=macro_labels,
        parameters=metric_parameters,
        approximate=approximate,
        adjust_for=adjust_for,
    )
    if not bounds:
        example = ErrorHint(
            "Try at_least={'f1_macro': 0.8}.", "Try --at-least f1_macro=0.8.", "at_least"
        )
        raise InputError("check needs a bound.", example)
    validate_row_count(min_support, "min_support")
    compute_critical_z(ci)
    constraints = resolve_constraints(spec, bounds)
    expected = parse_expected_slices(expected_slices, slices)

    measurements = measure_constraints(spec, constraints, ci)
    results = evaluate_constraints(measurements, constraints, slices, min_support)
    parts = [results.sort(*slices.sort_keys, "constraint_index", CLASS_RANK, nulls_last=True)]
    if expected is not None:
        parts.append(find_missing_slices(expected, measurements, slices))
    parts.append(find_unevaluated_constraints(results, constraints))
    results = pl.concat(parts, how="diagonal_relaxed").with_columns(
        pl.col("support").fill_null(0).cast(source.count_dtype)
    )
    index = results["constraint_index"]
    table = results.with_columns(
        metric=pl.Series([each.bound.name for each in constraints]).gather(index),
        bound=pl.Series([each.bound.limit for each in constraints]).gather(index),
        bound_type=pl.Series([each.bound_type for each in constraints]).gather(index),
    )
    columns = [name for name in COLUMNS if name != "error" or spec.approximate]
    table = slices.name_columns(table.lazy(), [pl.col(name) for name in columns]).collect()
    if table["passed"].all() or not raise_on_failure:
        return table
    key_names = table.columns[: -len(columns)]
    comparison = "reference" if baseline is None else "baseline"
    raise build_quality_error(table, results, constraints, key_names, comparison, min_support)

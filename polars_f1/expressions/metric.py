"""A metric as a Polars expression."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.errors import InputError
from polars_f1.evaluation_spec import MacroLabels, validate_macro_labels
from polars_f1.expressions.inputs import ExpressionInputs, resolve_inputs
from polars_f1.expressions.label_expression import build_label_expression
from polars_f1.expressions.score_expression import build_score_expression
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.ranking_metrics import ONE_VS_ONE_AVERAGES
from polars_f1.metrics.registry import build_resolver, validate_slice_metric
from polars_f1.spec.dtypes import Label, build_label_series
from polars_f1.spec.frame import (
    STORED_COLUMNS,
    STORED_COUNT,
    STORED_WEIGHT,
    IntoColumn,
    MissingLabels,
    select_column,
    validate_missing_labels,
)
from polars_f1.spec.to_label import parse_threshold


@document_parameters
def metric(
    name: str,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    labels: Iterable[Label] | None = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    zero_division: float | None = None,
    threshold: float | IntoColumn | None = None,
    macro_labels: MacroLabels = "observed",
    missing_labels: MissingLabels = None,
    **metric_parameters: Any,
) -> pl.Expr:
    """A metric as an expression, for `select`, `agg`, `over`, `rolling` and `group_by_dynamic`.

    It gives the value that `summary` gives. An expression sees one group at a time, so unlike
    `summary` it cannot reject a `pos_label` that occurs in none.

    Parameters
    ----------
    name
        Any name that `summary` takes for one label a row, or for one column of scores.
    y_true, y_pred
        Column names or expressions. With `threshold` or a metric of scores, `y_pred` holds scores.
    {shared}

    Returns
    -------
    Expr
        One value for each group, named `name`. It is null where the metric is undefined.

    Examples
    --------
    >>> df = pl.DataFrame({"shop": list("aabb"), "y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> df.group_by("shop", maintain_order=True).agg(polars_f1.metric("recall", "y", "y_hat"))
    shape: (2, 2)
    ┌──────┬────────┐
    │ shop ┆ recall │
    │ ---  ┆ ---    │
    │ str  ┆ f64    │
    ╞══════╪════════╡
    │ a    ┆ 1.0    │
    │ b    ┆ 0.5    │
    └──────┴────────┘
    """
    validate_macro_labels(macro_labels)
    resolved = build_resolver(metric_parameters, zero_division).resolve(name)
    validate_slice_metric(resolved)
    columns = {"y_true": _parse_column(y_true, "y_true"), "y_pred": _parse_column(y_pred, "y_pred")}
    if weight is not None:
        columns["weight"] = _parse_column(weight, "weight")
    if pos_label is not None:
        pos_label = build_label_series([pos_label], None, "pos_label").item()
    if missing_labels == "reweight":
        raise InputError("metric takes no missing_labels='reweight'. Use summary with by=.")
    checks_label_bias = (
        validate_missing_labels(missing_labels) is None and weight is None and resolved.needs_truth
    )
    if resolved.kind != "labels":
        is_one_vs_one = resolved.average in ONE_VS_ONE_AVERAGES
        if is_one_vs_one or getattr(resolved.definition, "score_kind", "") == "class":
            raise InputError(f"{name!r} needs a score for each class. Use summary or evaluate.")
        build_expression = partial(
            build_score_expression,
            metric=resolved,
            pos_label=pos_label,
            checks_label_bias=checks_label_bias,
        )
    else:
        if labels is not None:
            label_dtype = None if threshold is None else pl.Boolean()
            labels = build_label_series(labels, label_dtype, "labels").to_list()
        if threshold is not None and not isinstance(threshold, str | pl.Expr):
            threshold = parse_threshold(threshold)
        build_expression = partial(
            build_label_expression,
            metric=resolved,
            labels=labels,
            pos_label=pos_label,
            threshold=threshold,
            averages_true_classes=macro_labels == "true" and labels is None,
            checks_label_bias=checks_label_bias,
        )
    # The dtype of this struct tells whether the frame is a counts table. It is never evaluated.
    stored_count = pl.struct(pl.selectors.by_name(STORED_COUNT, require_all=False), placeholder=0)
    callback = partial(_build_for_dtypes, build_expression, list(columns))
    return pl.pipe_with_dtype([*columns.values(), stored_count], callback).alias(name)


def _build_for_dtypes(
    build_expression: Callable[[ExpressionInputs], pl.Expr],
    parameters: Sequence[str],
    typed_columns: list[tuple[pl.Expr, pl.DataType]],
) -> pl.Expr:
    """Polars calls this while it resolves the plan."""
    *arguments, (_, stored_count_dtype) = typed_columns
    try:
        inputs = resolve_inputs(dict(zip(parameters, arguments, strict=True)))
        if STORED_COUNT in stored_count_dtype.to_schema():  # type: ignore[attr-defined]
            _validate_stored_weight(inputs)
        return build_expression(inputs)
    except InputError as error:
        # Polars would append the plan to the message of an error raised here, and drop its hint.
        assertion = build_assertion(pl.lit(error.problem), {error.problem: error.advice})
        return assertion.cast(pl.Float64)


def _validate_stored_weight(inputs: ExpressionInputs) -> None:
    """On a counts table, `weight` must read a stored count or weight."""
    weight_names = [] if inputs.weight is None else inputs.weight.meta.root_names()
    if set(weight_names).isdisjoint(STORED_COLUMNS):
        raise InputError(
            f"This is a counts table (it has {STORED_COUNT!r}), and polars_f1.metric would count "
            f"each of its rows once. Use .metrics.summary, or pass weight={STORED_COUNT!r} "
            f"({STORED_WEIGHT!r} if the table has it)."
        )


def _parse_column(column: object, parameter: str) -> pl.Expr:
    if isinstance(column, str):
        return select_column(column)
    if not isinstance(column, pl.Expr):
        raise InputError(
            f"{parameter} must be a column name or an expression, not {type(column).__name__}. For "
            "values use polars_f1.evaluate, and for a mapping of labels use .metrics.summary."
        )
    return column

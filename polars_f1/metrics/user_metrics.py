"""Metrics that users define."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from numbers import Real
from typing import Any

import polars as pl

from polars_f1._polars import is_elementwise
from polars_f1.errors import InputError, get_error_summary
from polars_f1.metrics.confusion_counts import ConfusionCounts
from polars_f1.metrics.constraints import CONSTRAINT_SUFFIXES, ROUNDING_TOLERANCE
from polars_f1.metrics.definition import Direction
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.label_metrics import PerClassMetric
from polars_f1.metrics.pointwise_metrics import PointwiseMetric
from polars_f1.metrics.ranges import ValueRange
from polars_f1.metrics.registry import BUILT_IN_METRICS, DEFINITIONS, add_definition
from polars_f1.metrics.sufficient_statistics import OUTCOMES

# A metric becomes a column of a result, so it cannot share a name with another column.
RESERVED_NAMES = frozenset(
    {"kind", "label", "support", "unlabelled", "unpredicted", "excluded", "sentences", "sliced_by"}
    | {"threshold", "cost", "labelled", "arm", "level", "group", "unit", "rows", "score", "curve"}
)
PROBE_COUNTS = (1.0, 7.0, 300.0)


def register_metric(
    name: str,
    formula: Callable[[ConfusionCounts], Any],
    *,
    higher_is_better: bool | None = True,
    value_range: tuple[float, float] = (0, 1),
) -> None:
    """Define a per-class metric, which then has averages, intervals, tests, gates and charts.

    Parameters
    ----------
    name
        A new name, or one that you registered before.
    formula
        A function of one class's counts `c.tp`, `c.fp`, `c.fn` and `c.tn`, written with
        `+ - * / **`. Where it divides by 0, the metric is undefined.
    higher_is_better
        None for a metric without a direction.
    value_range
        The lowest and the highest possible value. Either may be infinite.

    Returns
    -------
    None
        The name is registered for the rest of the process.

    Examples
    --------
    >>> polars_f1.register_metric("fdr", lambda c: c.fp / (c.tp + c.fp), higher_is_better=False)
    >>> polars_f1.evaluate("fdr", [1, 0, 1, 1, 0], [1, 1, 1, 1, 0])
    0.25
    """
    _validate_name(name)
    parsed_range = _parse_value_range(value_range)
    variables = list(_probe_formula(name, formula, parsed_range).gradient)

    def compute_value(counts: ConfusionCounts) -> DualExpr:
        value: DualExpr = formula(counts)
        return value.where(value.value.is_finite(), math.nan)

    def count_sample(counts: ConfusionCounts) -> DualExpr:
        return reduce(DualExpr.__add__, map(counts.read, variables))

    direction = _parse_direction(higher_is_better)
    add_definition(
        name,
        PerClassMetric(compute_value, count_sample, direction=direction, value_range=parsed_range),
    )


def register_score_metric(
    name: str,
    formula: Callable[[pl.Expr, pl.Expr], pl.Expr],
    *,
    higher_is_better: bool | None = True,
    value_range: tuple[float, float] = (0, 1),
) -> None:
    """Define a metric of one score column, as a mean over the rows.

    Parameters
    ----------
    name
        A new name, or one that you registered before.
    formula
        A row-wise function of two Float64 expressions: the truth, as 0 or 1, and the score.
    higher_is_better
        None for a metric without a direction.
    value_range
        The lowest and the highest value of a row. A value outside it is an error at collect.

    Returns
    -------
    None
        The name is registered for the rest of the process.

    Examples
    --------
    >>> polars_f1.register_score_metric(
    ...     "absolute_error", lambda y, score: (y - score).abs(), higher_is_better=False
    ... )
    >>> polars_f1.evaluate("absolute_error", [1, 0], [0.75, 0.5])
    0.375
    """
    _validate_name(name)
    _probe_score_formula(name, formula)
    definition = PointwiseMetric(
        lambda row: formula(row.is_correct.cast(pl.Float64), row.confidence).cast(pl.Float64),
        score_kind="one",
        needs_probabilities=False,
        validates_range=True,
        direction=_parse_direction(higher_is_better),
        value_range=_parse_value_range(value_range),
    )
    add_definition(name, definition)


def _validate_name(name: str) -> None:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"name must be an identifier, such as 'fdr', not {name!r}.")
    if name in BUILT_IN_METRICS or name in RESERVED_NAMES:
        raise InputError(f"name {name!r} is a built-in metric or column. Choose another.")
    average_suffixes = {f"_{average}" for each in DEFINITIONS.values() for average in each.averages}
    for suffix in (*sorted(average_suffixes), *CONSTRAINT_SUFFIXES):
        if name.endswith(suffix):
            raise InputError(
                f"name {name!r} ends with the reserved suffix {suffix!r}. Choose another."
            )


def _parse_direction(higher_is_better: bool | None) -> Direction:
    if higher_is_better is None:
        return None
    if not isinstance(higher_is_better, bool):
        raise InputError(f"higher_is_better must be True, False or None, not {higher_is_better!r}.")
    return "higher" if higher_is_better else "lower"


def _parse_value_range(value_range: tuple[float, float]) -> ValueRange:
    is_pair = isinstance(value_range, tuple | list) and len(value_range) == 2
    if not (
        is_pair
        and all(isinstance(x, Real) for x in value_range)
        and value_range[0] < value_range[1]
    ):
        raise InputError(f"value_range must be two ascending numbers, not {value_range!r}.")
    return ValueRange(float(value_range[0]), float(value_range[1]))


def _probe_formula(
    name: str, formula: Callable[[ConfusionCounts], Any], value_range: ValueRange
) -> DualExpr:
    """Evaluate and differentiate `formula` on a grid of positive counts."""
    grid = pl.DataFrame(list(product(PROBE_COUNTS, repeat=4)), list(OUTCOMES), orient="row")
    counts = ConfusionCounts(lambda statistic: DualExpr(pl.col(statistic.name))).with_gradients()
    try:
        result = formula(counts)
        if not (isinstance(result, DualExpr) and result.gradient):
            raise TypeError("its result does not depend on the counts")
        derivatives = pl.sum_horizontal(each.abs() for each in result.gradient.values())
        probes = grid.with_columns(value=result.value, derivatives=derivatives)
    except Exception as error:  # The formula is arbitrary code.
        raise InputError(
            f"The formula of {name!r} cannot be differentiated: {get_error_summary(error)}. "
            "Write it with c.tp, c.fp, c.fn, c.tn, numbers and + - * / **."
        ) from error
    defined = probes.filter(pl.col("value").is_finite(), pl.col("derivatives").is_finite())
    if len(defined) < len(probes) / 2:
        raise InputError(f"The formula of {name!r} or its gradient is undefined for most counts.")
    lowest, highest = (
        value_range.lowest - ROUNDING_TOLERANCE,
        value_range.highest + ROUNDING_TOLERANCE,
    )
    outside = defined.filter(~pl.col("value").is_between(lowest, highest))
    if len(outside):
        example = ", ".join(f"{outcome}={outside[outcome][0]:g}" for outcome in OUTCOMES)
        raise InputError(
            f"The formula of {name!r} gives {outside['value'][0]:g} for {example}, which is "
            f"outside value_range={tuple(value_range)}."
        )
    return result


def _probe_score_formula(name: str, formula: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> None:
    rows = pl.DataFrame({"y": [0.0, 1.0], "score": [0.25, 0.75]})
    try:
        value = formula(pl.col("y"), pl.col("score"))
        if not isinstance(value, pl.Expr):
            raise TypeError(f"it returns {type(value).__name__}, and not an expression")
        dtype = rows.select(value).to_series().dtype
    except Exception as error:  # The formula is arbitrary code.
        raise InputError(
            f"The formula of {name!r} cannot be evaluated: {get_error_summary(error)}."
        ) from error
    if not (dtype.is_numeric() or dtype == pl.Boolean) or not is_elementwise(value, rows.schema):
        raise InputError(
            f"The formula of {name!r} must give a number for each row, from that row alone."
        )

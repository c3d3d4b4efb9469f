"""The message of a failed gate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.errors import ErrorHint, QualityError, format_key
from polars_f1.estimators.change.decomposition import MAX_UNMATCHED_SHARE
from polars_f1.methods.gate.constraints import GateConstraint
from polars_f1.methods.gate.results import MISSING_SLICE, NOT_EVALUATED, TOO_FEW_LABELS

MAX_FAILURES_SHOWN = 20


def build_quality_error(
    table: pl.DataFrame,
    results: pl.DataFrame,
    constraints: Sequence[GateConstraint],
    key_names: Sequence[str],
    comparison: str,
    min_support: int,
) -> QualityError:
    """`table` is the public form of `results`. `comparison` is "baseline" or "reference"."""
    is_failure = ~table["passed"]
    failures, keys = results.filter(is_failure), table.filter(is_failure)
    lines = [f"{len(failures):,} of {table['passed'].count():,} checks failed:"]
    for index, row in enumerate(failures.head(MAX_FAILURES_SHOWN).iter_rows(named=True)):
        line = _describe_failure(row, constraints[row["constraint_index"]], comparison, min_support)
        slice_name = ", ".join(f"{key}={format_key(keys[key][index])}" for key in key_names)
        has_slice = slice_name and row["cause"] != NOT_EVALUATED
        lines.append(f"{slice_name}: {line}" if has_slice else line)
    if len(failures) > MAX_FAILURES_SHOWN:
        lines.append(f"and {len(failures) - MAX_FAILURES_SHOWN:,} more")
    last = constraints[-1]
    outages = failures.filter(pl.col("constraint_index") == len(constraints) - 1)["value"]
    has_outage = last.is_implied and last.applies_to_both_arms and len(outages)
    hint = _suggest_unpredicted_rate(outages.max()) if has_outage else None
    return QualityError("\n  ".join(lines), table, hint)


def _describe_failure(
    row: Mapping[str, Any], constraint: GateConstraint, comparison: str, min_support: int
) -> str:
    bound = constraint.bound
    subject = bound.name if row["label"] is None else f"{bound.name} of class {row['label']!r}"
    if row["cause"] == MISSING_SLICE:
        return "the slice is in expected_slices, but has no rows"
    if row["cause"] == NOT_EVALUATED:
        cause = f"no slice has a support of {min_support}" if min_support else "there are no rows"
        return f"{subject} must be {bound}, but was evaluated nowhere: {cause}"
    if row["cause"] == TOO_FEW_LABELS:
        arms = zip(row["labelled_counts"], row["row_counts"], strict=True)
        labelled_count, row_count = min(arm for arm in arms if arm[1] >= min_support)
        return (
            f"{subject} cannot be evaluated: {labelled_count:,.0f} of {row_count:,.0f} rows are "
            f"labelled, and min_support is {min_support}. A bound on coverage exempts such slices"
        )
    value = row["value"]
    if value is None and (row["unmatched_share"] or 0) > MAX_UNMATCHED_SHARE:
        outcome = (
            f"cannot be adjusted, as {row['unmatched_share']:.0%} of one side is in strata that "
            "the other lacks"
        )
    elif value is None or math.isnan(value):
        outcome = (
            "is undefined" if constraint.bound_type == "absolute" else "is undefined on one side"
        )
    elif constraint.bound_type == "difference":
        outcome = f"has a difference of {_format_value(value, bound.limit)} from the {comparison}"
    else:
        outcome = f"is {_format_value(value, bound.limit)}"
    if row["error"]:
        outcome += f" with an approximation error of up to {row['error']:.2g}"
    support = f"{round(row['support'], 2):,}".removesuffix(".0")
    line = f"{subject} {outcome}, but must be {bound} (support {support})"
    if constraint.parent:
        line += f", since {constraint.parent.metric.name} leaves out classes that have rows"
    return line


def _format_value(value: float, limit: float) -> str:
    """Four significant digits, or as many as distinguish `value` from `limit`."""
    for digits in range(4, 17):
        if f"{value:.{digits}g}" != f"{limit:.{digits}g}":
            return f"{value:.{digits}g}"
    return repr(value)


def _suggest_unpredicted_rate(rate: Any) -> ErrorHint:
    decimals = 1 - math.floor(math.log10(rate))
    limit = math.ceil(rate * 10**decimals) / 10**decimals
    start = "Predictions are missing. To allow that, add"
    return ErrorHint(
        f"{start} at_most={{'unpredicted_rate': {limit:g}}}.",
        f"{start} --at-most unpredicted_rate={limit:g}.",
        "at_most",
    )

"""Decide from its measurement whether a constraint passed, failed or is exempt in a slice."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import apply_over_keys
from polars_f1.errors import InputError, format_values
from polars_f1.methods.gate.constraints import COVERAGE, GateConstraint
from polars_f1.spec.slices import GROUP, SliceSpec

# The values of the column `cause`, which says why a row failed without its value being compared.
TOO_FEW_LABELS, MISSING_SLICE, NOT_EVALUATED = "too_few_labels", "missing_slice", "not_evaluated"

constraint_index, passed = pl.col("constraint_index"), pl.col("passed")


def evaluate_constraints(
    measurements: pl.DataFrame,
    constraints: Sequence[GateConstraint],
    slices: SliceSpec,
    min_support: int,
) -> pl.DataFrame:
    """Add `passed`, which is null for an exempt row, and `cause`."""
    bounds_coverage = any(constraint.metric.name == COVERAGE for constraint in constraints)
    parts: dict[GateConstraint, pl.DataFrame] = {}
    for index, constraint in enumerate(constraints):
        rows = measurements.filter(constraint_index == index)
        rows = _evaluate_rows(rows, constraint, slices, min_support, bounds_coverage)
        if constraint.parent:
            rows = _keep_slices_with_excluded_classes(rows, parts[constraint.parent], slices.keys)
        parts[constraint] = rows.filter(~passed) if constraint.is_implied else rows
    return pl.concat(parts.values())


def _evaluate_rows(
    rows: pl.DataFrame,
    constraint: GateConstraint,
    slices: SliceSpec,
    min_support: int,
    bounds_coverage: bool,
) -> pl.DataFrame:
    labelled_counts, row_counts = pl.col("labelled_counts"), pl.col("row_counts")
    needs_truth = constraint.metric.needs_truth
    has_no_labels = labelled_counts.list.min() == 0
    if needs_truth:  # Without labels a count is 0, which would pass any upper bound.
        rows = rows.with_columns(
            pl.when(~has_no_labels).then(name) for name in ("value", "worst_value")
        )
    meets_bound = constraint.bound.is_met_by(pl.col("worst_value"))
    if constraint.is_implied and constraint.applies_to_both_arms:
        # An outage fails in a slice of any size, and a slice without rows has none.
        no_outage = meets_bound | pl.col("value").is_null()
        return rows.with_columns(passed=no_outage, cause=pl.lit(None, pl.String))

    is_large_slice = row_counts.list.max() >= min_support
    # A row without a sample size stands for a slice that has no class to evaluate.
    is_evaluated = (pl.col("sample_size") >= min_support).fill_null(is_large_slice & ~has_no_labels)
    if slices.comparison and constraint.bound_type != "absolute":
        # A small group is exempt, but one that is absent or wholly unlabelled is a broken feed.
        is_empty = has_no_labels if needs_truth else row_counts.list.min() == 0
        is_evaluated |= is_empty & is_large_slice
    is_evaluated |= min_support == 0

    lacks_labels = pl.lit(False)
    if needs_truth and not bounds_coverage and not constraint.is_implied:
        arms = [(row_counts.list.get(arm), labelled_counts.list.get(arm)) for arm in (0, -1)]
        lacks_labels = pl.any_horizontal(
            (row_count >= min_support) & (labelled_count < min_support)
            for row_count, labelled_count in arms
        )
    return rows.with_columns(
        passed=pl.when(lacks_labels).then(False).when(is_evaluated).then(meets_bound),
        cause=pl.when(lacks_labels).then(pl.lit(TOO_FEW_LABELS)),
    )


def _keep_slices_with_excluded_classes(
    micro_rows: pl.DataFrame, parent_rows: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """A class is excluded if the average skips it, or if `min_support` exempts its own row."""
    has_exempt_class = (passed.is_null() & pl.col("label").is_not_null()).any()
    is_incomplete = (pl.col("excluded_class_count") > 0) | apply_over_keys(has_exempt_class, keys)
    incomplete = parent_rows.filter(is_incomplete)
    if not keys:
        return micro_rows if len(incomplete) else micro_rows.clear()
    return micro_rows.join(incomplete, on=keys, how="semi", nulls_equal=True)


def parse_expected_slices(expected_slices: object, slices: SliceSpec) -> pl.DataFrame | None:
    """`expected_slices` as a frame, with the internal name and the type of each key."""
    if expected_slices is None:
        return None
    keys = {column.name: key for key, column in slices.columns.items()}
    if isinstance(expected_slices, pl.DataFrame | pl.LazyFrame):
        frame = expected_slices.lazy().collect()
    else:
        names = [name for name, key in keys.items() if key != GROUP] or list(keys)
        is_list = isinstance(expected_slices, list | tuple | set | range | pl.Series)
        if len(names) != 1 or not is_list:
            raise InputError(
                "expected_slices must be a list of the values of the one key in by, or a frame "
                f"with a column for each key. The keys are {format_values(keys) or 'none'}."
            )
        frame = pl.DataFrame({names[0]: list(expected_slices)}, strict=False)  # type: ignore[call-overload]
    if not frame.width or not set(frame.columns) <= set(keys):
        raise InputError(
            f"expected_slices has the columns {format_values(frame.columns)}, "
            f"but the keys are {format_values(keys) or 'none'}."
        )
    columns = []
    for values in frame:
        dtype = slices.columns[keys[values.name]].dtype
        cast = values.cast(dtype, strict=False)
        if not cast.cast(values.dtype, strict=False).equals(values):
            raise InputError(
                f"expected_slices holds a value that is not {dtype}, as key {values.name!r} is."
            )
        columns.append(cast.alias(keys[values.name]))
    return pl.DataFrame(columns).unique(maintain_order=True)


def find_missing_slices(
    expected: pl.DataFrame, measurements: pl.DataFrame, slices: SliceSpec
) -> pl.DataFrame:
    """A failed row of the first constraint for each expected slice that has no rows."""
    if slices.comparison and slices.comparison.reference is not None and GROUP in expected.columns:
        expected = expected.filter(
            pl.col(GROUP).ne_missing(pl.lit(slices.comparison.reference).first())
        )
    present = measurements.filter(pl.col("row_counts").list.max() > 0)
    missing = expected.join(present, on=expected.columns, how="anti", nulls_equal=True)
    return missing.with_columns(constraint_index=0, passed=False, cause=pl.lit(MISSING_SLICE))


def find_unevaluated_constraints(
    results: pl.DataFrame, constraints: Sequence[GateConstraint]
) -> pl.DataFrame:
    """A failed row for each of the user's constraints that is exempt in every slice."""
    evaluated = set(results.drop_nulls("passed")["constraint_index"])
    indexes = [
        index
        for index, constraint in enumerate(constraints)
        if not constraint.is_implied and index not in evaluated
    ]
    frame = pl.DataFrame({"constraint_index": indexes}, {"constraint_index": pl.Int32})
    return frame.with_columns(passed=False, cause=pl.lit(NOT_EVALUATED))

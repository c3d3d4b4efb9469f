"""Rows, errors and expected errors in every slice of every small subset of the keys."""

from itertools import combinations
from math import comb

import polars as pl

from polars_f1._polars import sum_in_fixed_point
from polars_f1.aggregation.combinations import read_rows
from polars_f1.aggregation.label_bias import build_bias_violation, detect_bias_in_pairs
from polars_f1.aggregation.single_labels import (
    binarize_truth,
    get_comparison_dtypes,
    validate_truth,
)
from polars_f1.aggregation.validation import (
    VIOLATION_INDEX,
    assert_no_violation,
    assert_no_violations,
    cast_label,
    collapse_fractions,
    find_first_violation,
    list_label_violations,
    validate_positive_class,
)
from polars_f1.aggregation.weights import get_weight_columns, rows, validate_weights
from polars_f1.errors import InputError
from polars_f1.methods.slice_search.error_definition import ErrorDefinition
from polars_f1.metrics.sufficient_statistics import UNIT
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

MAX_SUBSETS = 500
PREDICTION = "prediction_key"
errors = pl.col("errors")


def list_key_subsets(keys: list[str], depth: int) -> list[tuple[str, ...]]:
    """In order of size. Pairs are included at depth 1 too, to estimate the overlap of slices."""

    def count_up_to(max_size: int) -> int:
        return sum(comb(len(keys), size) for size in range(1, min(max_size, len(keys)) + 1))

    if count_up_to(depth) > MAX_SUBSETS:
        raise InputError(
            f"{len(keys)} keys make {count_up_to(depth):,} combinations at depth {depth}, and the "
            f"limit is {MAX_SUBSETS}. Lower depth, or pass fewer keys in among."
        )
    max_size = min(max(depth, 2) if count_up_to(2) <= MAX_SUBSETS else depth, len(keys))
    return [subset for size in range(1, max_size + 1) for subset in combinations(keys, size)]


def count_subsets(
    source: InputFrame,
    slices: SliceSpec,
    subsets: list[tuple[str, ...]],
    label_spec: LabelSpec,
    definition: ErrorDefinition,
) -> tuple[pl.LazyFrame, pl.LazyFrame | None]:
    """Return a row per slice and, with clusters, a table with a row per cluster and true class.

    A slice has the index of its subset as `level`, its keys, and its `labelled` row count. `rows`
    is the denominator of the metric, with its observed `errors` and `expected` errors.
    `eligible_sq` and `error_sq` are the squared weights of `rows` and `errors`. Only maximal
    subsets are counted from the input: grouping by all keys would give about one group per row.
    """
    non_maximal = {part for each in subsets for part in combinations(each, len(each) - 1)}
    maximal = [subset for subset in subsets if subset not in non_maximal]
    levels_by_subset: list[list[int]] = [[] for _ in maximal]
    for level, subset in enumerate(subsets):
        superset = next(index for index, each in enumerate(maximal) if set(subset) <= set(each))
        levels_by_subset[superset].append(level)
    columns, clusters = slices.columns, []
    if source.cluster:
        columns, clusters = {**columns, UNIT: source.cluster}, [(UNIT,)]
    counted_subsets = [*maximal, *clusters]
    if source.needs_label_bias_check(label_spec.truth):
        prediction = collapse_fractions(label_spec.get_single_label_columns("")[1])
        columns = {**columns, PREDICTION: prediction}
        counted_subsets.append((PREDICTION,))
    counts = _count_in_one_pass(source, columns, counted_subsets, label_spec, definition).cache()
    by_class = (
        counts.filter(pl.col("subset") == 0)
        .group_by("truth")
        .agg(rows.sum(), errors.sum())
        .select(
            "truth",
            error_rate=(errors / rows).fill_nan(0),
            total_rows=rows.sum(),
            total_errors=errors.sum(),
        )
    )
    counts = counts.join(by_class, on="truth")
    levels = pl.LazyFrame({"level": levels_by_subset}, {"level": pl.List(pl.UInt16)})

    def mask_key(key: str) -> pl.Expr:
        key_levels = [level for level, subset in enumerate(subsets) if key in subset]
        return pl.when(pl.col("level").is_in(key_levels)).then(key)

    sum_values = pl.Expr.sum if source.is_weighted else sum_in_fixed_point
    by_slice = (
        counts.join(levels.with_row_index("subset"), on="subset")
        .explode("level")
        .group_by("level", *map(mask_key, slices.base_keys))
        .agg(
            pl.col("rows", "errors", "labelled", "eligible_sq", "error_sq").sum().cast(pl.Float64),
            expected=sum_values(rows * pl.col("error_rate")),
            total_rows=pl.col("total_rows").first(),
            total_errors=pl.col("total_errors").first(),
        )
        .filter(rows > 0)
    )
    return by_slice, counts.filter(pl.col("subset") == len(maximal)) if clusters else None


def _count_in_one_pass(
    source: InputFrame,
    columns: dict[str, Column],
    subsets: list[tuple[str, ...]],
    label_spec: LabelSpec,
    definition: ErrorDefinition,
) -> pl.LazyFrame:
    """Aggregate the labelled rows by `subset`, its keys and `truth`.

    Polars runs several group-bys sequentially and buffers the rows for the later ones, so this is
    one group-by over a copy of the rows for each subset. Keys of one dtype share slot columns.
    """
    labels = dict(zip(("true", "predicted"), label_spec.get_single_label_columns(""), strict=True))
    dtypes = dict(zip(labels, get_comparison_dtypes(label_spec), strict=True))
    truth, prediction = (
        cast_label(pl.col(name), column.dtype, dtypes[name]) for name, column in labels.items()
    )
    violations = [
        violation
        for name, column in labels.items()
        for violation in list_label_violations(pl.col(name), column, dtypes[name])
    ]
    label_columns = {name: collapse_fractions(column) for name, column in labels.items()}
    label_keys = {"truth": truth}
    if violations:
        label_keys[VIOLATION_INDEX] = find_first_violation(violations)
    weight_columns = get_weight_columns(source)
    weight, weight_sq = pl.col(weight_columns.weight), pl.col(weight_columns.weight_sq)
    is_eligible, is_error = definition.classify_rows(binarize_truth(truth, label_spec), prediction)
    sums = {"errors": weight * is_error}
    if is_eligible is not None:
        sums |= {"eligible": weight * is_eligible}
    if source.is_weighted:
        sums |= {"eligible_sq": weight_sq if is_eligible is None else weight_sq * is_eligible}
        sums |= {"error_sq": weight_sq * is_error}
    table = read_rows(source, {**columns, **label_columns})
    table = table.select(*columns, *weight_columns.distinct, **sums, **label_keys).cache()
    summed_columns = [*weight_columns.distinct, *sums]
    slots = [_assign_slots(subset, columns) for subset in subsets]
    copies = [
        table.select(*summed_columns, *label_keys, subset=pl.lit(index, pl.UInt32), **keys)
        for index, keys in enumerate(slots)
    ]
    all_slots = dict.fromkeys(slot for keys in slots for slot in keys)
    groups = pl.concat(copies, how="diagonal").group_by("subset", *label_keys, *all_slots)

    def restore_key(key: str) -> pl.Expr:
        indexes_by_slot = {
            slot: [index for index, keys in enumerate(slots) if keys.get(slot) == key]
            for slot in all_slots
        }
        return pl.coalesce(
            pl.when(pl.col("subset").is_in(indexes)).then(slot)
            for slot, indexes in indexes_by_slot.items()
            if indexes
        )

    counts = validate_weights(source, groups.agg(pl.sum(*summed_columns)), [])
    counts = assert_no_violations(counts, violations)
    if PREDICTION in columns:
        # The other subsets have a null prediction, and are left out through a row count of 0.
        prediction = restore_key(PREDICTION)
        prediction = cast_label(prediction, columns[PREDICTION].dtype, dtypes["predicted"])
        row_count = rows * (pl.col("subset") == subsets.index((PREDICTION,)))
        is_labelled = pl.col("truth").is_not_null()
        is_biased = detect_bias_in_pairs(pl.col(PREDICTION), is_labelled, row_count)
        counts = counts.with_columns(prediction.alias(PREDICTION)).with_columns(is_biased=is_biased)
        counts = assert_no_violation(counts, build_bias_violation(pl.col("is_biased")))
    counts = validate_truth(counts, "truth", label_spec).drop_nulls("truth")
    if definition.positive:
        counts = validate_positive_class(
            counts, "truth", definition.positive, repr(label_spec.truth.name)
        )
    denominator = weight if is_eligible is None else pl.col("eligible")
    return counts.select(
        "subset",
        errors,
        # Only accuracy is stratified by true class.
        truth="truth" if is_eligible is None else pl.lit(True),
        labelled=rows,
        rows=denominator,
        eligible_sq="eligible_sq" if source.is_weighted else denominator,
        error_sq="error_sq" if source.is_weighted else errors,
        **{key: restore_key(key) for key in columns},
    )


def _assign_slots(subset: tuple[str, ...], columns: dict[str, Column]) -> dict[str, str]:
    """Map the name of each slot column to the key of `subset` that it holds."""
    dtypes = [column.dtype for column in columns.values()]
    dtype_ids = [dtypes.index(columns[key].dtype) for key in subset]
    return {
        f"slot{dtype_id}.{dtype_ids[:index].count(dtype_id)}": key
        for index, (key, dtype_id) in enumerate(zip(subset, dtype_ids, strict=True))
    }

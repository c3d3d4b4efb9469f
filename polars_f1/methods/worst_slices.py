"""The slices with the strongest evidence of excess errors."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral

import polars as pl

from polars_f1._polars import assert_no_rows
from polars_f1.aggregation.reweighting import reweight_rows
from polars_f1.aggregation.weights import rows
from polars_f1.errors import InputError
from polars_f1.inference.distributions import compute_upper_tail
from polars_f1.methods.docstrings import document_parameters
from polars_f1.methods.slice_search.error_definition import ErrorDefinition
from polars_f1.methods.slice_search.key_subsets import count_subsets, errors, list_key_subsets
from polars_f1.methods.slice_search.ranges import RangeSearch
from polars_f1.methods.slice_search.redundancy import (
    OverlapEstimator,
    build_conditions,
    compute_overlap_probabilities,
    drop_redundant_slices,
    excess,
)
from polars_f1.methods.slice_search.significance import (
    DESIGN_EFFECT,
    build_design_effect,
    compute_z_statistic,
    with_cluster_effect,
)
from polars_f1.metrics.constraints import validate_row_count
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.predictions import build_label_spec
from polars_f1.spec.scores import validate_stored_predictions
from polars_f1.spec.slice_keys import By, Key
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

MAX_TOP = 10_000
MIN_UNCORRECTED_SUPPORT = 30
expected, test_count = pl.col("expected"), pl.col("test_count")
MAX_INTEGER_VALUES = 100


@document_parameters
def worst_slices(
    self: Namespace,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    among: By | NumericRanges | Sequence[Key | NumericRanges],
    metric: str = "accuracy",
    depth: int = 2,
    min_support: int = 30,
    top: int = 10,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
) -> pl.LazyFrame:
    """The slices with the clearest excess of errors, leaving out those that others explain.

    Parameters
    ----------
    among
        The keys to search. Wrap a number in `numeric_ranges` to search its ranges.
    metric
        `"accuracy"`; or `"recall"`, `"precision"` or `"specificity"` of the class `pos_label`.
    depth
        A slice combines up to this many keys.
    min_support
        Slices with fewer labelled rows are not tested.
    top
        How many slices to list.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*among, sliced_by, <metric>, expected, excess_errors, p_value, support`.
        `expected` is the accuracy that the slice's mix of true classes would give at their
        overall recall; for another metric it is the overall value. `p_value` is one-sided, and is
        corrected for the number of slices tested. `support` is the metric's denominator.

    Examples
    --------
    >>> df = pl.DataFrame({"os": list("aabb"), "y": 1, "y_hat": [1, 0] * 2, "n": [90, 10, 70, 30]})
    >>> df.metrics.worst_slices("y", "y_hat", among="os", count="n").collect()
    shape: (1, 7)
    ┌─────┬───────────┬──────────┬──────────┬───────────────┬──────────┬─────────┐
    │ os  ┆ sliced_by ┆ accuracy ┆ expected ┆ excess_errors ┆ p_value  ┆ support │
    │ --- ┆ ---       ┆ ---      ┆ ---      ┆ ---           ┆ ---      ┆ ---     │
    │ str ┆ str       ┆ f64      ┆ f64      ┆ f64           ┆ f64      ┆ i64     │
    ╞═════╪═══════════╪══════════╪══════════╪═══════════════╪══════════╪═════════╡
    │ b   ┆ os        ┆ 0.7      ┆ 0.8      ┆ 10.0          ┆ 0.000316 ┆ 100     │
    └─────┴───────────┴──────────┴──────────┴───────────────┴──────────┴─────────┘
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    label_spec = build_label_spec(
        source, {"y_true": y_true, "y_pred": y_pred}, None, pos_label, threshold
    )
    validate_stored_predictions(source, label_spec)
    source.is_weight_optional = label_spec.is_unlabelled
    slices = SliceSpec(source, among, "among", allows_ranges=True, bins_floats=True)
    source = reweight_rows(source.with_label_strata(list(slices.columns.values())), label_spec)
    _validate_arguments(source, label_spec, slices, depth, top)
    validate_row_count(min_support, "min_support")
    subsets = list_key_subsets(slices.base_keys, depth)
    return search_slices(source, label_spec, slices, subsets, metric, depth, min_support, top)


def _validate_integer_keys(
    slice_counts: pl.LazyFrame, slices: SliceSpec, subsets: list[tuple[str, ...]], min_support: int
) -> pl.LazyFrame:
    """Reject a key whose values are too many to test one by one, as a search would find nothing."""
    for key, column in slices.columns.items():
        if column.dtype.is_integer():
            is_value, labelled = pl.col("level") == subsets.index((key,)), pl.col("labelled")
            untested_rows = (labelled * (is_value & (labelled < min_support))).sum()
            is_too_fine = (is_value.sum() > MAX_INTEGER_VALUES) & (
                2 * untested_rows > (labelled * is_value).sum()
            )
            message = (
                f"among: {column.name!r} has over {MAX_INTEGER_VALUES} values, and most rows are "
                f"in slices under min_support={min_support}. If it is a quantity, pass "
                f"numeric_ranges({column.name!r}), or --ranges to the command. If it is an "
                "id, cast it to String."
            )
            slice_counts = assert_no_rows(slice_counts, is_too_fine, message)
    return slice_counts


def search_slices(
    source: InputFrame,
    label_spec: LabelSpec,
    slices: SliceSpec,
    subsets: list[tuple[str, ...]],
    metric: str,
    depth: int,
    min_support: int,
    top: int,
) -> pl.LazyFrame:
    """The table of `worst_slices` for these `subsets` of the keys, which come smallest first."""
    keys = slices.base_keys
    definition = ErrorDefinition(metric, label_spec)
    slice_counts, clusters = count_subsets(source, slices, subsets, label_spec, definition)
    slice_counts = _validate_integer_keys(slice_counts, slices, subsets, min_support)
    slice_counts = with_cluster_effect(slice_counts, clusters)
    is_unweighted_accuracy = metric == "accuracy" and not (source.is_weighted or source.cluster)
    needs_correction = not is_unweighted_accuracy or min_support < MIN_UNCORRECTED_SUPPORT
    # Rounded, so that of two slices with the same rows, the one with fewer keys ranks first.
    z_statistic = compute_z_statistic(continuity_correction=needs_correction).round_sig_figs(9)
    # The family-wise error rate at this z threshold is well below 5%.
    critical_value = (2 * (10.0 * test_count).log()).sqrt()
    conditions = build_conditions(subsets, keys)
    is_testable = (pl.col("labelled") >= min_support) & (rows < pl.col("total_rows") * (1 - 1e-14))

    def score_slices(tested: pl.LazyFrame) -> pl.LazyFrame:
        return (
            tested.with_columns(build_design_effect(source.is_weighted), excess=errors - expected)
            .filter(excess > 1e-9 * errors)
            .with_columns(z_statistic=z_statistic)
        )

    def select_slices(scored: pl.LazyFrame, estimate_overlaps: OverlapEstimator) -> pl.LazyFrame:
        ranked = scored.with_columns(critical_value=critical_value).sort(
            -pl.col("z_statistic"), "level", *keys, nulls_last=True
        )
        return slices.name_columns(drop_redundant_slices(ranked, estimate_overlaps, top), columns)

    def search_values(counts: pl.LazyFrame) -> pl.LazyFrame:
        counts = counts.with_columns(conditions=conditions).cache()
        tested = counts.filter(pl.col("conditions").list.len() <= depth).filter(is_testable)
        scored = score_slices(tested.with_columns(test_count=pl.len()))
        return select_slices(scored, partial(compute_overlap_probabilities, counts))

    def search_ranges(counts: pl.DataFrame) -> pl.DataFrame:
        search = RangeSearch(counts, subsets, keys, list(slices.ranges))
        scored = search.list_candidates(depth, top, is_testable, score_slices)
        scored = scored.with_columns(conditions=conditions)
        return select_slices(scored.lazy(), search.compute_overlap_probabilities).collect()

    p_value = (compute_upper_tail(pl.col("z_statistic")) * test_count).clip(0, 1)
    columns = [
        slices.build_sliced_by([set(keys) - set(subset) for subset in subsets]),
        (1 - errors / rows).alias(metric),
        (1 - expected / rows).alias("expected"),
        excess.alias("excess_errors"),
        pl.when(pl.col(DESIGN_EFFECT).is_not_null()).then(p_value).alias("p_value"),
        rows.cast(source.count_dtype).alias("support"),
    ]
    if not slices.ranges:
        return search_values(slice_counts)
    # The ranges to enumerate depend on the counts, so that search runs when they are collected.
    with_text_keys = slice_counts.with_columns(pl.col(*slices.ranges).cast(pl.String))
    return slice_counts.map_batches(
        search_ranges,
        schema=search_values(with_text_keys).collect_schema(),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def _validate_arguments(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, depth: int, top: int
) -> None:
    slices.validate_plain_keys("every combination of its keys is already searched.")
    if not slices.keys:
        raise InputError("among must name the keys to search, as in among=['country', 'device'].")
    if label_spec.entities:
        raise InputError("worst_slices takes one label a row. For entities, use gaps.")
    if label_spec.is_multilabel:
        raise InputError("worst_slices takes one label a row. Pass one label's indicator columns.")
    for name, value in (("depth", depth), ("top", top)):
        if not (isinstance(value, Integral) and 1 <= value <= MAX_TOP):
            raise InputError(f"{name} must be an integer from 1 to {MAX_TOP:,}, not {value!r}.")

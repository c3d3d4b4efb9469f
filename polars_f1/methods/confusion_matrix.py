"""The confusion matrix, in long form."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_f1._polars import append_rows_to_each_slice, apply_over_keys, assert_no_rows
from polars_f1.aggregation.entities.contributions import count_entity_pairs
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_bias import assert_unbiased_pairs
from polars_f1.aggregation.single_labels import count_labels
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.errors import InputError, format_values
from polars_f1.methods.docstrings import document_parameters
from polars_f1.spec.dtypes import Label
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace
from polars_f1.spec.labels import validate_no_pos_label
from polars_f1.spec.predictions import build_label_spec
from polars_f1.spec.scores import validate_stored_predictions
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

AXES = ["y_true", "y_pred"]
NORMALIZE_AXES = {"true": ["y_true"], "pred": ["y_pred"], "all": []}
MAX_LABELS = 5_000
MAX_FILLED_CELLS = MAX_LABELS**2


@document_parameters
def confusion_matrix(
    self: Namespace,
    y_true: IntoColumn | Entities,
    y_pred: IntoColumn | Entities,
    *,
    by: By = None,
    labels: Iterable[Label] | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
) -> pl.LazyFrame:
    """How often each true class was predicted as each class.

    Entities are paired where their ends are the same. Null stands opposite one that was missed or
    invented.

    Parameters
    ----------
    labels
        The classes to show: every pair of them, with zeros filled in. By default the result has
        the pairs that occur, those with a null too.
    normalize
        Adds `share`: the count over all labelled rows of that true class, that predicted class,
        or the slice.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, y_true, y_pred, count`, and any `share`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> df.metrics.confusion_matrix("y", "y_hat", normalize="true").collect()
    shape: (3, 4)
    ┌────────┬────────┬───────┬───────┐
    │ y_true ┆ y_pred ┆ count ┆ share │
    │ ---    ┆ ---    ┆ ---   ┆ ---   │
    │ str    ┆ str    ┆ i64   ┆ f64   │
    ╞════════╪════════╪═══════╪═══════╡
    │ a      ┆ a      ┆ 1     ┆ 0.5   │
    │ a      ┆ b      ┆ 1     ┆ 0.5   │
    │ b      ┆ b      ┆ 2     ┆ 1.0   │
    └────────┴────────┴───────┴───────┘
    """
    source = InputFrame(
        self.frame, weight, count, missing_labels=missing_labels, label_strata=label_strata
    )
    label_spec = build_label_spec(
        source, {"y_true": y_true, "y_pred": y_pred}, labels, pos_label, threshold
    )
    validate_stored_predictions(source, label_spec)
    validate_no_pos_label(label_spec, "confusion_matrix")
    slices = SliceSpec(source, by)
    if label_spec.is_multilabel and not label_spec.entities:
        raise InputError(
            "A row with several labels belongs in no single cell of a confusion matrix. "
            "For a matrix per label, call report with 'tp', 'fp', 'fn', 'tn'."
        )
    if normalize is not None and normalize not in list(NORMALIZE_AXES):
        choices = format_values(NORMALIZE_AXES)
        raise InputError(f"normalize must be None or one of {choices}, not {normalize!r}.")
    weight_column, count = get_weight_columns(source).weight, pl.col("count")
    pair_counts = (
        count_entity_pairs(source, label_spec, slices)
        if label_spec.entities
        else count_labels(source, label_spec, slices, AXES)
    )
    if (
        normalize in ("true", "all")
        and not label_spec.entities
        and source.needs_label_bias_check(label_spec.truth)
    ):
        pair_counts = assert_unbiased_pairs(
            pair_counts, slices.base_keys, "y_pred", pl.col("y_true").is_not_null()
        )
    cells = expand_slices(pair_counts, slices, AXES, [weight_column])
    cells = cells.select(*slices.keys, *AXES, count=weight_column)
    if label_spec.labels is not None:
        cells = _fill_missing_cells(cells, slices.keys, label_spec.labels)
    columns = [*map(pl.col, AXES), count]
    if normalize is not None:
        numerator = (
            count if label_spec.entities else pl.when(pl.col("y_true").is_not_null()).then(count)
        )
        denominator = apply_over_keys(numerator.sum(), [*slices.keys, *NORMALIZE_AXES[normalize]])
        cells = cells.with_columns(share=(numerator / denominator).fill_nan(None))
        columns.append(pl.col("share"))
    order = {f"{axis}_order": label_spec.rank_label(pl.col(axis)) for axis in AXES}
    cells = cells.with_columns(**order)
    if label_spec.labels is not None:
        cells = cells.drop_nulls(list(order))
    return slices.sort_and_name(cells, columns, list(order))


def _fill_missing_cells(cells: pl.LazyFrame, keys: list[str], labels: pl.Series) -> pl.LazyFrame:
    pair_count = len(labels) ** 2
    hint = "Omit labels to get only the observed cells."
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"labels requests all {pair_count:,} pairs of {len(labels):,} classes, and the "
            f"limit is {MAX_LABELS:,} classes. {hint}"
        )
    if keys:
        exceeds_limit = (
            pl.struct(keys).filter(pl.col("count") >= 0).n_unique() > MAX_FILLED_CELLS // pair_count
        )
        message = (
            f"labels requests {pair_count:,} pairs of classes in each slice, and the limit is "
            f"{MAX_FILLED_CELLS:,} in all slices together. {hint}"
        )
        cells = assert_no_rows(cells, exceeds_limit, message)
    true, predicted = (labels.alias(axis).to_frame().lazy() for axis in AXES)
    filled = append_rows_to_each_slice(cells, keys, true.join(predicted, how="cross"))
    return filled.group_by(*keys, *AXES).agg(pl.col("count").sum())

"""Post-stratification: each labelled row stands for the unlabelled rows of its sampling stratum.

A stratum is one combination of the predictions and the `label_strata` columns. Strata with few
labels are pooled, so that many classes do not leave most of them without any.
"""

from collections.abc import Sequence
from copy import copy

import polars as pl

from polars_f1._polars import apply_over_keys, assert_no_rows, join_on_keys
from polars_f1.aggregation.combinations import count_combinations
from polars_f1.aggregation.weights import rows, weight, weight_sq
from polars_f1.metrics.identification import is_sizeable
from polars_f1.metrics.sufficient_statistics import SAMPLING_STRATUM
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

FACTOR = "polars_f1 sampling factor"
# A stratum is not pooled if it has or can expect this many labels, or has this share of the rows.
MIN_UNPOOLED_LABELS, MIN_UNPOOLED_PROPORTION = 8, 0.1
# Nor is one that was labelled at this multiple of the overall rate, as rare alerts are.
MIN_UNPOOLED_RATE_RATIO = 5
# Strata lack labels by chance if each is this likely to, and they are not many more than expected.
MIN_EMPTY_PROBABILITY, MAX_EXTRA_EMPTY_STRATA = 1e-6, 3
factor = pl.col(FACTOR)


def name_strata_columns(source: InputFrame) -> dict[str, Column]:
    return {f"label_stratum{index}": column for index, column in enumerate(source.label_strata)}


def reweight_counts(
    counts: pl.LazyFrame,
    source: InputFrame,
    keys: Sequence[str],
    truth: str,
    predictions: Sequence[str],
) -> pl.LazyFrame:
    """Scale the weights within each combination of `keys`, and add `SAMPLING_STRATUM`.

    An unlabelled row gets the weight 0, unless no labelled row stands for it. Row counts stay.
    """
    is_labelled = pl.col(truth).is_not_null()
    counts = _add_sampling_factors(counts, source, keys, is_labelled, predictions)
    mean_weight = apply_over_keys((weight * is_labelled).sum() / (rows * is_labelled).sum(), keys)
    # The weight of an unlabelled row may be missing.
    unrepresented = pl.when(weight > 0).then(weight).otherwise(rows * mean_weight.fill_nan(1))
    scale = pl.when(is_labelled).then(factor).otherwise(factor.is_null())
    return counts.with_columns(
        pl.when(factor.is_null()).then(unrepresented).otherwise(weight * scale).alias("weight"),
        weight_sq * scale**2,
    ).drop(FACTOR)


def reweight_rows(
    source: InputFrame, label_spec: LabelSpec, time_key: Column | None = None
) -> InputFrame:
    """An input with the sampling weights of all its rows as `weight`, for searches over slices.

    It reads `source` twice. A sizeable stratum without a label is an error. If `time_key` is one
    of the label strata, the rows after the last label are exempt: their labels may be yet to come.
    """
    if not source.is_reweighted:
        return source
    if not source.can_scan_again:
        source = source.with_cached_frame()
    models = label_spec.get_single_label_columns("")[1:]
    predictions = {f"polars_f1 prediction{index}": each for index, each in enumerate(models)}
    columns = predictions | name_strata_columns(source)
    labelled = Column("", ~label_spec.is_unlabelled, pl.Boolean(), is_computed=True)
    source.is_weight_optional = label_spec.is_unlabelled
    counts = count_combinations(source, SliceSpec(source, None), columns | {"labelled": labelled})
    for time in (pl.col(name) for name, column in columns.items() if column is time_key):
        counts = counts.remove(time > time.filter(pl.col("labelled")).max())
    counts = _add_sampling_factors(counts, source, [], pl.col("labelled"), list(predictions))
    counts = _cover_empty_strata(counts, list(predictions))
    unrepresented_share = (rows * factor.is_null()).sum() / rows.sum()
    counts = assert_no_rows(
        counts,
        is_sizeable(unrepresented_share, (rows * pl.col("labelled")).sum()),
        "the labelled rows cannot stand for all rows, since a sizeable stratum of predictions, "
        "keys and label_strata has no label. Label some of its rows, or pass "
        "missing_labels='drop'.",
    )
    factors = counts.group_by(*columns).agg(factor.first().fill_null(1))
    keyed = source.frame.with_columns(**{name: column.expr for name, column in columns.items()})
    assert source.weight is not None
    result = copy(source)
    result.frame = join_on_keys(keyed, factors, list(columns))
    result.loaded, result.missing_labels, result.label_strata = None, "drop", []
    result.has_sampling_weights = True
    scale = pl.when(labelled.expr).then(factor).otherwise(1.0).fill_null(1)
    result.weight = Column(source.weight.name, source.weight.expr * scale, pl.Float64(), True)
    if source.weight_sq:
        result.weight_sq = Column("", source.weight_sq.expr * scale**2, pl.Float64(), True)
    return result


def _cover_empty_strata(counts: pl.LazyFrame, predictions: Sequence[str]) -> pl.LazyFrame:
    """Let the labelled rows of a prediction stand for its strata that lack labels by chance.

    A search over several keys has hundreds of strata, and a few of them then draw no label.
    """
    is_empty, size = factor.is_null(), pl.col("stratum_size")
    label_rate = ((rows * pl.col("labelled")).sum() / rows.sum()).over(predictions)
    counts = counts.with_columns(stratum_size=rows.sum().over(SAMPLING_STRATUM)).with_columns(
        empty_probability=(1 - label_rate) ** size
    )
    probability = pl.col("empty_probability")
    empty_rows, expected_rows = (rows * is_empty).sum(), (rows * probability).sum()
    is_chance = (
        (empty_rows <= 2 * expected_rows + MAX_EXTRA_EMPTY_STRATA * (size * is_empty).max())
        & (probability.filter(is_empty).min() > MIN_EMPTY_PROBABILITY)
        & (empty_rows < rows.sum())
    )
    scale = rows.sum() / (rows.sum() - empty_rows)
    covered = pl.when(is_chance).then(factor.fill_null(1) * scale).otherwise(factor)
    return counts.with_columns(covered.over(predictions).alias(FACTOR))


def _add_sampling_factors(
    counts: pl.LazyFrame,
    source: InputFrame,
    keys: Sequence[str],
    is_labelled: pl.Expr,
    predictions: Sequence[str],
) -> pl.LazyFrame:
    """Add `SAMPLING_STRATUM`, and its rows for each labelled row as `FACTOR`, or null if none."""
    strata, stratum = list(name_strata_columns(source)), pl.col(SAMPLING_STRATUM)
    labelled_rows = rows * is_labelled
    counts = counts.with_row_index(SAMPLING_STRATUM).with_columns(
        stratum.first().over(*keys, *predictions, *strata),
        stratum_rows=rows.sum().over(*keys, *predictions, *strata),
        stratum_labels=labelled_rows.sum().over(*keys, *predictions, *strata),
        slice_rows=apply_over_keys(rows.sum(), keys),
        slice_labels=apply_over_keys(labelled_rows.sum(), keys),
    )
    size, label_count = pl.col("stratum_rows"), pl.col("stratum_labels")
    share = size / pl.col("slice_rows")
    expected_count = share * pl.col("slice_labels")
    is_unpooled = (
        (pl.max_horizontal(label_count, expected_count) >= MIN_UNPOOLED_LABELS)
        | (share >= MIN_UNPOOLED_PROPORTION)
        | (label_count == size)
        | ((label_count >= 3) & (label_count >= MIN_UNPOOLED_RATE_RATIO * expected_count))
    )
    # Whether a judge or another model agrees with a prediction says most about its correctness.
    texts = [pl.col(name).cast(pl.String) for name in (*predictions, *strata)]
    agreements = [
        prediction.eq_missing(other)
        for index, prediction in enumerate(texts[: len(predictions)])
        for other in texts[index + 1 :]
    ]
    pool = pl.sum_horizontal(0, *(each * 2**index for index, each in enumerate(agreements)))
    pool_keys = [*keys, "pool"]
    return (
        counts.with_columns(pool=pl.when(~is_unpooled).then(pool))
        .with_columns(
            pl.when(pl.col("pool").is_null()).then(stratum).otherwise(stratum.min().over(pool_keys))
        )
        .with_columns(
            pl.when(labelled_rows.sum() > 0)
            .then(rows.sum() / labelled_rows.sum())
            .first()
            .over(stratum)
            .alias(FACTOR)
        )
        .drop("pool", "stratum_rows", "stratum_labels", "slice_rows", "slice_labels")
    )

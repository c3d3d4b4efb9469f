"""A counts table whose size does not depend on the number of distinct scores, yet is exact.

Each score is replaced by a representative that has the same bin, the same side of 0.5 and the same
validity, and each cell holds the moments of its exact scores. A split may be counted before its
labels are parsed, so each moment is summed twice: for a positive and for a negative true class.

Such a table supports only the call that it was built for, and is never a stored counts table.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_f1._polars import lookup_by_index
from polars_f1.aggregation.combinations import read_rows
from polars_f1.aggregation.moments import (
    SUM_PREFIX,
    get_value_column,
    list_mean_moments,
    list_variance_moments,
)
from polars_f1.aggregation.pointwise import get_definition
from polars_f1.aggregation.weights import get_weight_columns, validate_weights
from polars_f1.metrics.pointwise_metrics import build_binary_row, get_epsilon
from polars_f1.metrics.registry import build_resolver
from polars_f1.metrics.sufficient_statistics import WeightColumns
from polars_f1.spec.binning import assign_bin
from polars_f1.spec.frame import (
    STORED_COUNT,
    STORED_WEIGHT,
    Column,
    InputFrame,
    select_column,
)
from polars_f1.spec.slices import SliceSpec

# The machine epsilon of each score column's dtype, as text. Log loss clips the scores to it.
SCORE_EPSILONS = "polars_f1 epsilons"
SCORE_SUM = f"{SUM_PREFIX}score"
BELOW_HALF = math.nextafter(0.5, 0)


@dataclass(frozen=True)
class ScoreSumSpec:
    """Its `repr` is part of the cache key, so it holds only plain values.

    Attributes
    ----------
    score_names
        The score column of each model.
    metric_names
        Built-in pointwise metrics. With none, the sum is that of the score, for `calibration`.
    bin_edges
        The bins that the representatives preserve.
    """

    score_names: tuple[str, ...]
    metric_names: tuple[str, ...]
    bin_edges: tuple[float, ...]
    has_clusters: bool


def can_sum_scores(source: InputFrame, spec: ScoreSumSpec) -> bool:
    """Stored counts may be binned already, and class scores have no single representative."""
    has_class_scores = any(source.schema[name].is_nested() for name in spec.score_names)
    return not (source.is_stored_counts or has_class_scores)


def sum_scores(
    source: InputFrame, slices: SliceSpec, columns: Mapping[str, Column], spec: ScoreSumSpec
) -> pl.LazyFrame:
    """`count_combinations` by the representatives, with `SUM_COLUMNS` and `SCORE_EPSILONS`."""
    scores = [source.number(name, "score") for name in spec.score_names]
    exact_scores = {
        f"scores:{arm}": replace(score, expr=score.expr.cast(pl.Float64))
        for arm, score in enumerate(scores)
    }
    table = read_rows(source, {**slices.columns, **columns, **exact_scores}).with_columns(
        _build_representative(pl.col(key), spec.bin_edges).alias(key)
        for key, column in columns.items()
        if column.name in spec.score_names
    )
    weights, sums = get_weight_columns(source), {}
    if not spec.metric_names:
        sums[SCORE_SUM] = (pl.col("scores:0") * pl.col(weights.weight)).sum()
    for is_positive in (False, True):
        table, terms = _add_terms(table, scores, spec, weights, is_positive)
        sums |= {name: pl.col(name).sum() for name in terms}
    cells = table.group_by(*slices.columns, *columns).agg(pl.col(weights.distinct).sum(), **sums)
    epsilons = pl.lit(str([get_epsilon(score.dtype) for score in scores])).alias(SCORE_EPSILONS)
    return validate_weights(source, cells, slices.base_keys).with_columns(epsilons)


def has_mixed_precision(counts: pl.DataFrame) -> bool:
    """Whether the splits summed scores of different float dtypes, instead of a common one."""
    return SCORE_EPSILONS in counts and counts[SCORE_EPSILONS].n_unique() > 1


def restore_mean_scores(counts: pl.DataFrame, spec: ScoreSumSpec) -> pl.DataFrame:
    """Replace each valid representative by its cell's mean score, if `counts` has `SCORE_SUM`."""
    if SCORE_SUM not in counts:
        return counts
    (name,) = spec.score_names
    representative = select_column(name)
    weight = STORED_WEIGHT if STORED_WEIGHT in counts else STORED_COUNT
    # Rounding must not move the mean to another bin. Each bin but the first excludes its low edge.
    minima = [0.0, *(math.nextafter(edge, 1) for edge in spec.bin_edges[1:-1])]
    bin_index = assign_bin(representative, pl.Series(spec.bin_edges))
    mean = (pl.col(SCORE_SUM) / pl.col(weight)).clip(
        lookup_by_index(minima, bin_index, pl.Float64()), representative
    )
    is_valid = representative.is_between(0, 1)
    return counts.with_columns(pl.when(is_valid).then(mean).otherwise(representative).alias(name))


def _build_representative(score: pl.Expr, bin_edges: tuple[float, ...]) -> pl.Expr:
    """The greatest number in the bin of `score` and on its side of 0.5, or -1, 2 or null."""
    score = score.cast(pl.Float64).fill_nan(None)
    high_edge = pl.lit(1.0)
    if len(bin_edges) > 2:
        bin_index = assign_bin(score, pl.Series(bin_edges))
        high_edge = lookup_by_index(bin_edges[1:], bin_index, pl.Float64())
    return (
        pl.when(score < 0)
        .then(-1.0)
        .when(score < 0.5)
        .then(high_edge.clip(upper_bound=BELOW_HALF))
        .when(score <= 1)
        .then(high_edge)
        .when(score > 1)
        .then(2.0)
    )


def _add_terms(
    table: pl.LazyFrame,
    scores: list[Column],
    spec: ScoreSumSpec,
    weights: WeightColumns,
    is_positive: bool,
) -> tuple[pl.LazyFrame, list[str]]:
    """Add each row's addend for each moment, supposing that its true class `is_positive`."""
    resolver = build_resolver({"bins": spec.bin_edges})
    values, terms = {}, {}
    for metric in map(resolver.resolve, spec.metric_names):
        for arm, score in enumerate(scores):
            row = build_binary_row(pl.lit(is_positive), pl.col(f"scores:{arm}"), score.dtype)
            value = get_definition(metric).value(row, **metric.parameters)
            values[get_value_column(metric.name, arm)] = value
        for moment in (
            *list_mean_moments(metric, len(scores)),
            *list_variance_moments(metric, len(scores), spec.has_clusters),
        ):
            name = moment.normalize_order(weights).get_sum_column(spec.score_names, is_positive)
            terms[name] = moment.build_term(weights)
    return table.with_columns(**values).with_columns(**terms), list(terms)

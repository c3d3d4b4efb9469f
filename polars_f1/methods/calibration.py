"""Predicted probabilities against how often they come true."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import join_on_keys, lookup_by_index
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.score_rows import (
    CLASS_INDEX,
    IS_POSITIVE,
    RAW_SCORE,
    SCORE,
    ScoreReadOptions,
    is_positive,
    list_identity_columns,
    read_scored_rows,
)
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.estimators.influences import (
    INFLUENCE,
    PROPORTION,
    build_mean_estimate,
    compute_influence_variance,
)
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.inference.estimate import stack_estimates
from polars_f1.inference.intervals import HIGH, LOW, add_intervals
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.ranges import ValueRange
from polars_f1.metrics.sufficient_statistics import LABEL, UNIT, WEIGHT, WEIGHT_SQ
from polars_f1.spec.binning import assign_bin, parse_bin_edges
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Namespace, Target
from polars_f1.spec.scores import ScoreSpec
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec


@document_parameters
def calibration(
    self: Namespace,
    y_true: Target,
    y_score: Target,
    *,
    bins: int | Sequence[float] = 15,
    ci: float = 0.95,
    by: By = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
) -> pl.LazyFrame:
    """For each bin of predicted probability, the proportion of its rows that are positive.

    Parameters
    ----------
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, label, bin_low, bin_high, mean_score, observed, observed_low,
        observed_high, support`. Empty bins are left out, as are rows without a label or a score.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0.25, 0.25, 0.5, 0.75]})
    >>> table = df.metrics.calibration("y", "p", bins=[0, 0.4, 1]).collect()
    >>> table.select("bin_high", "mean_score", "observed", "support").rows()
    [(0.4, 0.25, 0.5, 2), (1.0, 0.625, 1.0, 2)]
    """
    source = InputFrame(self.frame, weight, count, cluster=cluster)
    score_spec, slices = ScoreSpec(source, y_true, y_score, pos_label), SliceSpec(source, by)
    score_spec.validate_no_pos_label()
    source.is_weight_optional = score_spec.label_spec.is_unlabelled
    edges, weights, z = parse_bin_edges(bins), get_weight_columns(source), compute_critical_z(ci)
    weight_sum, weight_sq = pl.col(weights.weight), pl.col(weights.weight_sq)
    options = ScoreReadOptions(
        merges_rows=True,
        assign_bin=lambda score: assign_bin(score, edges),
        extra_columns={UNIT: source.cluster} if source.cluster else {},
        extra_sums={"score_sum": (pl.col(RAW_SCORE).cast(pl.Float64) * weight_sum).sum()},
        needs_probabilities=True,
    )
    counts = read_scored_rows(source, score_spec, slices, options)
    counts = expand_slices(
        counts, slices, list_identity_columns(score_spec, options), [*weights.distinct, "score_sum"]
    )
    counts = counts.drop_nulls([SCORE, IS_POSITIVE]).cache()

    bin_keys = [CLASS_INDEX, SCORE] if score_spec.has_class_scores else [SCORE]
    groups, observed, support = [*slices.keys, *bin_keys], pl.col("observed"), pl.col("bin_support")
    table = (
        counts.group_by(groups)
        .agg(
            observed=(weight_sum * is_positive).sum() / weight_sum.sum(),
            size=weight_sum.sum().cast(pl.Float64) ** 2 / weight_sq.sum(),
            mean_score=pl.sum("score_sum") / weight_sum.sum(),
            bin_support=weight_sum.sum(),
        )
        .cache()
    )
    influences = join_on_keys(counts, table, groups).select(
        *groups,
        *options.extra_columns,
        ((is_positive - observed) / support).alias(INFLUENCE),
        (weight_sum / support).alias(PROPORTION),
        weight_sum.alias(WEIGHT),
        weight_sq.alias(WEIGHT_SQ),
    )
    variances, variance = compute_influence_variance(influences, groups, cluster is not None)
    estimate = build_mean_estimate(observed, variance, pl.col("size"), ValueRange())
    table = join_on_keys(table, variances, groups)
    estimates = stack_estimates(table, [*groups, "mean_score", observed, support], {0: estimate})

    class_index = pl.col(CLASS_INDEX) if score_spec.has_class_scores else pl.lit(0)
    columns = [
        score_spec.get_label_at(class_index).alias(LABEL),
        lookup_by_index(edges, pl.col(SCORE), pl.Float64()).alias("bin_low"),
        lookup_by_index(edges, pl.col(SCORE) + 1, pl.Float64()).alias("bin_high"),
        pl.col("mean_score"),
        observed,
        pl.col(LOW).alias("observed_low"),
        pl.col(HIGH).alias("observed_high"),
        support.alias("support"),
    ]
    return slices.sort_and_name(
        add_intervals(estimates, [ValueRange()], z).frame, columns, bin_keys
    )

"""The second pass over the input, which counts one score. A large log's scores are binned."""

from dataclasses import dataclass

import polars as pl

from polars_f1.aggregation.combinations import read_rows
from polars_f1.aggregation.single_labels import binarize_truth, get_comparison_dtypes
from polars_f1.aggregation.validation import cast_label
from polars_f1.aggregation.weights import sum_weights, validate_weights
from polars_f1.diagnostics.log_counts import CLUSTER, PREDICTION, TRUTH, LogCounts
from polars_f1.methods.counts import select_stored_columns
from polars_f1.spec.binning import encode_bin_key, parse_score_bits
from polars_f1.spec.frame import Column

SCORE, HIGHEST_SCORE, BIN = "score", "highest_score", "bin"
MAX_EXACT_ROWS, APPROXIMATE_ERROR = 100_000, 0.0002
# In a large log, more clusters than this are merged at random into fewer, which stay independent.
MAX_CLUSTERS, MERGED_CLUSTER_COUNT = 500, 100


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """The labelled rows. `SCORE` is the lowest of its bin, so it is an exact threshold."""

    table: pl.DataFrame
    # The value for the methods' parameter of this name.
    approximate: bool | float


def get_approximation(counts: LogCounts) -> bool | float:
    return APPROXIMATE_ERROR if counts.row_count > MAX_EXACT_ROWS else False


def build_cluster_column(counts: LogCounts) -> pl.Expr | None:
    cluster = counts.source.cluster
    if cluster is None:
        return None
    if get_approximation(counts) and counts.totals[CLUSTER].n_unique() > MAX_CLUSTERS:
        return cluster.expr.hash() % MERGED_CLUSTER_COUNT
    return cluster.expr


def count_scores(counts: LogCounts, scores: Column) -> ScoreCounts:
    source, label_spec = counts.source, counts.label_spec
    truth, prediction, *_ = label_spec.get_single_label_columns("")
    columns = {TRUTH: truth, PREDICTION: prediction, SCORE: scores}
    if (cluster := build_cluster_column(counts)) is not None:
        columns[CLUSTER] = Column(CLUSTER, cluster, pl.Unknown())
    label = cast_label(pl.col(TRUTH), truth.dtype, get_comparison_dtypes(label_spec)[0])
    score = pl.col(SCORE)
    if not scores.dtype.is_integer():
        score = score.cast(scores.dtype if scores.dtype.is_float() else pl.Float64).fill_nan(None)
    rows = read_rows(source, columns).with_columns(binarize_truth(label, label_spec), score)
    score, bits = pl.col(SCORE), parse_score_bits(get_approximation(counts))
    keys = [name for name in columns if name != SCORE]
    bins = rows.group_by(*keys, (encode_bin_key(score, bits) if bits else score).alias(BIN)).agg(
        *sum_weights(source), score.min(), score.max().alias(HIGHEST_SCORE)
    )
    table = (
        validate_weights(source, bins, [])
        .drop_nulls(TRUTH)
        .select(
            *keys,
            score.min().over(BIN),
            pl.col(HIGHEST_SCORE).max().over(BIN),
            *select_stored_columns(source),
        )
        .collect()
    )
    is_exact = (table[SCORE] == table[HIGHEST_SCORE]).all()
    return ScoreCounts(table, False if is_exact else APPROXIMATE_ERROR)

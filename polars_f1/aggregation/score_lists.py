"""Sorted scores for unit weights: only the scores are held, and totals follow from list lengths."""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.label_bias import count_score_rates, detect_bias_in_callback
from polars_f1.aggregation.score_rows import SCORE, is_positive, score
from polars_f1.aggregation.slice_batches import (
    BATCH_SCORE_COUNT,
    RESULTS,
    count_list_items,
    evaluate_in_batches,
)

OUTCOME_MASKS = {"positive": is_positive, "negative": ~is_positive}
# The rows without a true label, which are sorted only with `RankingOptions.ranks_unlabelled`.
UNLABELLED_OUTCOME = "unlabelled_scores"
LIST_NAMES = (*OUTCOME_MASKS, UNLABELLED_OUTCOME)
# Each partition takes one pass over the keys.
MAX_PARTITION_COUNT = 32


def read_list(name: str) -> pl.Expr:
    return pl.col(name).explode(empty_as_null=False, keep_nulls=False)


def split_scores_by_outcome(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """`keys` and a column for each of `LIST_NAMES`, from rows read with `collects_scores`."""
    masks = OUTCOME_MASKS | {UNLABELLED_OUTCOME: is_positive.is_null()}
    return table.select(*keys, **{name: pl.when(mask).then(score) for name, mask in masks.items()})


def merge_score_lists(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Concatenate each of `LIST_NAMES` over the rows with equal `keys`, and sort it."""

    def merge_lists(lists: pl.LazyFrame) -> pl.LazyFrame:
        merged = lists.group_by(keys).agg(map(read_list, LIST_NAMES))
        return merged.with_columns(pl.col(LIST_NAMES).list.sort())

    def merge_partitions(lists: pl.DataFrame) -> pl.DataFrame:
        """Merging copies the scores several times, so it takes a part of the slices at a time."""
        score_count = lists.select(count_list_items().sum()).item()
        partition_count = min(score_count // BATCH_SCORE_COUNT + 1, MAX_PARTITION_COUNT)
        partitions = lists.select(keys).hash_rows() % partition_count
        return pl.concat(
            merge_lists(lists.filter(partitions == index).lazy()).collect(engine="in-memory")
            for index in range(partition_count)
        )

    table = table.select(*keys, *LIST_NAMES)
    return table.map_batches(merge_partitions, predicate_pushdown=True)


def add_list_totals(frame: pl.LazyFrame, checks_label_bias: bool) -> pl.LazyFrame:
    """Add the totals of `SortedRanking`, and on request `is_biased`, to the merged lists."""
    columns = _build_totals() | ({"is_biased": _detect_label_bias()} if checks_label_bias else {})
    totals = evaluate_in_batches(frame, LIST_NAMES, lambda batch: batch.select(**columns))
    return frame.with_columns(totals).unnest(RESULTS)


def _build_totals() -> dict[str, pl.Expr]:
    counts = {name: pl.col(name).list.len().cast(pl.Int64) for name in LIST_NAMES}
    labelled = counts["positive"] + counts["negative"]
    null_counts = (pl.col(name).list.agg(pl.element().null_count()) for name in LIST_NAMES)
    totals = {
        "support": labelled.cast(pl.Float64),
        "labelled": labelled,
        "unlabelled": counts[UNLABELLED_OUTCOME],
        "unpredicted": pl.sum_horizontal(count.cast(pl.Int64) for count in null_counts),
    }
    for outcome, count in counts.items():
        totals[f"{outcome}_rows"] = count
        totals[f"{outcome}_weight_sum"] = totals[f"{outcome}_size"] = count.cast(pl.Float64)
    return totals


def _detect_label_bias() -> pl.Expr:
    """`detect_bias_in_scores` for each row of the columns `LIST_NAMES`."""
    # Only a slice with unlabelled rows can be biased, so the others have no rows to test.
    tagged_lists = [
        pl.when(pl.col(UNLABELLED_OUTCOME).list.len() > 0)
        .then(name)
        .list.eval(pl.struct(score=pl.element(), is_labelled=name in OUTCOME_MASKS))
        for name in LIST_NAMES
    ]
    get_field = pl.element().struct.field
    rates = count_score_rates(get_field(SCORE), get_field("is_labelled"))
    return pl.concat_list(tagged_lists).list.agg(detect_bias_in_callback(rates))

"""The sums behind ROC AUC for each group and for all other groups, without copying any row.

A row's rank is twice the rows of the other outcome below its score, plus those at its score. Its
rank among the other groups is its pooled rank minus its rank in the group. So the sums of the ranks
and of their squares over the other groups expand into pooled sums and sums over the group's own
scores. They are Int128, which makes the subtractions exact.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import aggregate_by_keys, apply_over_keys, assert_no_rows, join_on_keys
from polars_f1.aggregation.score_rows import IS_UNSCORED, SCORE, is_labelled, is_positive, score
from polars_f1.metrics.sufficient_statistics import ARM, ROWS
from polars_f1.spec.slices import GROUP

# The sums are cubic in the number of rows, and must fit in an Int128.
MAX_SLICE_ROWS = 2**40
OUTCOME_PAIRS = (("positive", "negative"), ("negative", "positive"))
ROW_COUNTS = ("positive", "negative", "unlabelled", "unpredicted")


def sum_ranks_by_arm(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """One row for each of `keys`, `GROUP` and `ARM`, from the unweighted scored rows `table`.

    The columns are `ROW_COUNTS`, `tied_pairs`, and for each outcome `<outcome>_rank_sum` and
    `<outcome>_rank_square_sum`.
    """
    rows, group_keys = pl.col(ROWS), [*keys, GROUP]
    cells = (
        table.group_by(*group_keys, SCORE)
        .agg(
            positive=(rows * is_positive).sum(),
            negative=(rows * ~is_positive).sum(),
            unlabelled=(rows * ~is_labelled).sum(),
            unpredicted=(rows * pl.col(IS_UNSCORED)).sum(),
        )
        .with_columns(pl.col(ROW_COUNTS).cast(pl.Int128))
        .cache()
    )
    pooled = _add_ranks(cells.group_by(*keys, SCORE).agg(pl.sum(*ROW_COUNTS)), keys)
    pooled = pooled.with_columns(
        _sum_above(values, keys).alias(f"{outcome}_{name}")
        for outcome, _ in OUTCOME_PAIRS
        for name, values in (
            ("above", pl.col(outcome)),
            ("rank_sum_above", pl.col(outcome) * pl.col(f"{outcome}_rank")),
        )
    ).cache()
    sums = _build_sums()
    totals = aggregate_by_keys(
        pooled, keys, [value.sum().alias(f"total_{name}") for name, value in sums.items()]
    )
    totals = assert_no_rows(
        totals,
        pl.col("total_positive") + pl.col("total_negative") > MAX_SLICE_ROWS,
        "roc_auc between groups takes at most 2^40 rows in a slice. Pass reference=.",
        keys,
    )
    cells = _add_ranks(cells, group_keys).join(
        pooled, on=[*keys, SCORE], nulls_equal=True, suffix="_pooled"
    )
    groups = cells.group_by(group_keys).agg(
        *(value.sum().alias(name) for name, value in sums.items()),
        *(value.sum().alias(f"removed_{name}") for name, value in _build_removed_sums().items()),
    )
    groups = join_on_keys(groups, totals, keys).cache()
    other_groups = groups.select(
        *group_keys, **{name: pl.col(f"total_{name}") - pl.col(f"removed_{name}") for name in sums}
    ).filter(pl.sum_horizontal(ROW_COUNTS) > 0)
    arms = (other_groups, groups.select(*group_keys, *sums))
    return pl.concat(
        each.with_columns(pl.col(*sums).cast(pl.Float64), **{ARM: arm})
        for arm, each in enumerate(arms)
    )


def _add_ranks(counts: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Sort by score, with missing scores first, and add `<outcome>_rank`."""
    return counts.sort(SCORE).with_columns(
        (2 * apply_over_keys(pl.col(other).cum_sum(), keys) - pl.col(other)).alias(
            f"{outcome}_rank"
        )
        for outcome, other in OUTCOME_PAIRS
    )


def _sum_above(values: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    return apply_over_keys(values.cum_sum(reverse=True), keys) - values


def _build_sums() -> dict[str, pl.Expr]:
    """What each score adds to the sums of its own set of rows."""
    sums = {name: pl.col(name) for name in ROW_COUNTS}
    sums["tied_pairs"] = pl.col("positive") * pl.col("negative") * score.is_not_null()
    for outcome, _ in OUTCOME_PAIRS:
        count, rank = pl.col(outcome), pl.col(f"{outcome}_rank")
        sums[f"{outcome}_rank_sum"] = count * rank
        sums[f"{outcome}_rank_square_sum"] = count * rank * rank
    return sums


def _build_removed_sums() -> dict[str, pl.Expr]:
    """What each score of a group takes from the pooled sums when the group is left out."""
    sums = {name: pl.col(name) for name in ROW_COUNTS}
    positive, negative = pl.col("positive"), pl.col("negative")
    tied_pairs = pl.col("positive_pooled") * negative + positive * pl.col("negative_pooled")
    sums["tied_pairs"] = (tied_pairs - positive * negative) * score.is_not_null()
    for outcome, other in OUTCOME_PAIRS:
        count, other_count, rank = pl.col(outcome), pl.col(other), pl.col(f"{outcome}_rank")
        pooled_count, pooled_rank = pl.col(f"{outcome}_pooled"), pl.col(f"{outcome}_rank_pooled")
        count_above, rest_rank = pl.col(f"{outcome}_above"), pooled_rank - rank
        # The group's rank is a step function. It rises by `other_count` on reaching this score, and
        # again on passing it. These are that step's terms in sums over all the pooled rows.
        rank_sum = other_count * (2 * count_above + pooled_count)
        product_sum = other_count * (
            2 * pl.col(f"{outcome}_rank_sum_above") + pooled_count * pooled_rank
        )
        square_sum = other_count * (
            4 * rank * count_above + (2 * rank - other_count) * pooled_count
        )
        sums[f"{outcome}_rank_sum"] = rank_sum + count * rest_rank
        sums[f"{outcome}_rank_square_sum"] = (
            2 * product_sum - square_sum + count * rest_rank * rest_rank
        )
    return sums

"""Drop the slices whose excess errors a higher-ranked slice explains.

A condition is one key at one value. The overlap of two slices is estimated from the counts of
pairs of conditions, which is exact if one contains the other or if their keys are duplicates.
"""

from collections.abc import Callable

import polars as pl

from polars_f1.aggregation.weights import rows
from polars_f1.methods.slice_search.significance import DESIGN_EFFECT

# Slices ranked below these limits are neither listed nor used to explain others.
MAX_CANDIDATES = 400
MAX_CANDIDATES_PER_CONDITION = 20
MAX_EXPLAINING_SLICES = 30
# The smallest proportion of excess errors that counts as explained, or as remaining.
MIN_EXCESS_PROPORTION = 0.25

rank, excess, explained = pl.col("rank"), pl.col("excess"), pl.col("explained")

# Maps the candidates to a table of `condition`, `other_condition` and `probability`.
type OverlapEstimator = Callable[[pl.LazyFrame], pl.LazyFrame]


def hash_condition(key_index: int, key: str) -> pl.Expr:
    return pl.struct(pl.lit(key_index), key).hash()


def build_conditions(subsets: list[tuple[str, ...]], keys: list[str]) -> pl.Expr:
    """A slice's conditions: a list of structs of `key` and `condition`."""

    def build_condition(key_index: int, key: str) -> pl.Expr:
        levels = [level for level, subset in enumerate(subsets) if key in subset]
        condition = pl.struct(key=pl.lit(key_index), condition=hash_condition(key_index, key))
        return pl.when(pl.col("level").is_in(levels)).then(condition)

    return pl.concat_list(build_condition(*each) for each in enumerate(keys)).list.drop_nulls()


def drop_redundant_slices(
    ranked: pl.LazyFrame, estimate_overlaps: OverlapEstimator, top: int
) -> pl.LazyFrame:
    """The first `top` slices of `ranked` that no higher-ranked slices explain."""
    candidates = _select_candidates(ranked, top).cache()
    probabilities = estimate_overlaps(candidates)
    table = candidates.join(_estimate_explained_excess(candidates, probabilities), on="rank")
    table = table.with_columns(explained=0.0, last_kept=-1)
    for _ in range(min(top - 1, MAX_EXPLAINING_SLICES)):
        next_rank = rank.filter(rank > pl.col("last_kept"), _is_non_redundant()).min()
        table = table.with_columns(last_kept=next_rank)
        increment = pl.col("explained_by_rank").list.get("last_kept", null_on_oob=True).fill_null(0)
        table = table.with_columns(explained=explained + increment)
    return table.filter(_is_non_redundant()).sort("rank").head(top)


def _is_non_redundant() -> pl.Expr:
    residual = excess - explained
    expected_errors = (pl.col("expected") + explained).clip(0, rows)
    effect = pl.col(DESIGN_EFFECT).fill_null(1)
    variance = expected_errors * (1 - expected_errors / rows) * effect
    is_significant = residual > pl.col("critical_value") * variance.sqrt()
    min_excess = MIN_EXCESS_PROPORTION * excess
    return (explained < min_excess) | ((residual > min_excess) & is_significant)


def _select_candidates(ranked: pl.LazyFrame, top: int) -> pl.LazyFrame:
    """Limit the candidates per condition, so that the slices of one cannot displace all others."""
    rank_in_condition = rank.rank().over("conditions")
    return (
        ranked.with_row_index("rank")
        .with_columns(all_conditions=pl.col("conditions"))
        .explode("conditions")
        .filter(rank_in_condition.max().over("rank") <= MAX_CANDIDATES_PER_CONDITION + top)
        .unique("rank")
        .bottom_k(MAX_CANDIDATES + 2 * top, by="rank")
        .sort("rank")
        .with_columns(rank=pl.int_range(pl.len(), dtype=pl.Int32), conditions="all_conditions")
    )


def _estimate_explained_excess(
    candidates: pl.LazyFrame, probabilities: pl.LazyFrame
) -> pl.LazyFrame:
    """For each candidate, the excess errors that each higher-ranked one accounts for, by rank."""
    conditions = candidates.select("rank", "rows", "excess", "conditions").explode("conditions")
    conditions = conditions.unnest("conditions")
    higher_ranked = conditions.filter(rank < MAX_CANDIDATES).select(pl.all().name.prefix("other_"))
    is_same_key = pl.col("key") == pl.col("other_key")
    is_same_condition = (pl.col("condition") == pl.col("other_condition")).cast(pl.Float64)
    other_rows, other_excess = pl.col("other_rows").first(), pl.col("other_excess").first()
    overlap = pl.min_horizontal(rows.first() * pl.col("probability").product(), other_rows)
    # Two conditions on one key have a probability only if they are ranges that overlap.
    same_key_probability = pl.when(is_same_key).then(pl.coalesce("probability", is_same_condition))
    return (
        conditions.join(higher_ranked, how="cross")
        .filter(pl.col("other_rank") <= rank)
        .join(probabilities, on=["condition", "other_condition"], how="left")
        .with_columns(same_key_probability=same_key_probability)
        .group_by("rank", "other_rank", "other_condition")
        .agg(
            pl.col("rows", "other_rows", "other_excess").first(),
            pl.col("same_key_probability", "probability").max(),
        )
        .with_columns(probability=pl.coalesce("same_key_probability", "probability", 0.0))
        .group_by("rank", "other_rank")
        .agg(explained_by_rank=overlap * other_excess / other_rows)
        .with_columns(pl.col("explained_by_rank") * (pl.col("other_rank") < rank))
        .group_by("rank")
        .agg(pl.col("explained_by_rank").sort_by("other_rank"))
    )


def compute_overlap_probabilities(counts: pl.LazyFrame, candidates: pl.LazyFrame) -> pl.LazyFrame:
    """The proportion of the rows under `condition` that also meet `other_condition`."""
    conditions = candidates.select("conditions").explode("conditions").unnest("conditions")
    probability = rows / rows.sum().over("level", "condition")
    pair = pl.col("conditions").list.eval(pl.element().struct["condition"])
    return (
        counts.filter(pl.col("conditions").list.len() == 2)
        .select(rows, condition=pair, other_condition=pair.list.reverse(), level="level")
        .explode("condition", "other_condition")
        .join(conditions.select("condition"), on="condition", how="semi")
        .select("condition", "other_condition", probability=probability)
    )

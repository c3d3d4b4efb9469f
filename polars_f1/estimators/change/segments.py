"""The search for the segments with the largest mix and performance effects."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from operator import and_

import polars as pl

from polars_f1.aggregation.strata import TRUTH, StratumKey
from polars_f1.estimators.change.cells import ARMS, SLICE, STRATUM
from polars_f1.estimators.change.effects import build_interval, compute_p_value, round_to_zero
from polars_f1.estimators.change.segment_terms import (
    BASIS,
    KINDS,
    compute_segment_terms,
    compute_variance,
    list_basis_products,
    list_products,
)
from polars_f1.inference.p_values import adjust_p_values_holm
from polars_f1.inference.variance import MIN_CLUSTERS
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.sufficient_statistics import UNIT
from polars_f1.spec.numeric_ranges import format_range

SUBSET = "subset"
# The number of candidates to examine for each segment that is returned.
CANDIDATES_PER_RESULT = 20
# A segment is redundant if less than this fraction of its effect lies outside stronger segments.
MIN_OWN_FRACTION = 0.5


def list_subsets(keys: Sequence[StratumKey], depth: int) -> list[tuple[str, ...]]:
    names = [*(key.name for key in keys), TRUTH]
    return [subset for size in range(1, depth + 1) for subset in combinations(names, size)]


def search_segments(
    cells: pl.DataFrame, keys: Sequence[StratumKey], depth: int, top: int, z: float
) -> pl.DataFrame:
    """The `top` segments of each slice and kind, with the columns of `estimate_effects`.

    `SUBSET` is the index in `list_subsets` of the keys that define the segment.
    """
    cells, names = compute_segment_terms(cells)
    key_names = [*(key.name for key in keys), TRUTH]
    subsets = list_subsets(keys, depth)
    ranges = {key.name: _list_ranges(cells, key.name) for key in keys if key.is_range}
    sums = _sum_segments(cells, names, key_names, subsets, ranges)
    # A key with one value gives a segment that is the whole slice.
    sums = sums.filter(pl.min_horizontal("share:0", "share:1") < 1 - ROUNDING_TOLERANCE)
    segments = pl.concat(_estimate_segments(sums, kind, z) for kind in KINDS)
    p_value = pl.col("p_value")
    segments = segments.with_columns(adjust_p_values_holm(p_value, [SLICE]))
    # Of equally strong segments, the one with fewer keys comes first.
    strength = pl.col("strength").round_sig_figs(9)
    bounds = [f"{name}:{side}" for name in ranges for side in ("lower", "upper")]
    candidates = (
        segments.filter(pl.col("effect") != 0, pl.col("effect").is_finite())
        .sort(-strength, SUBSET, *key_names, *bounds, nulls_last=True)
        .filter(pl.int_range(pl.len()).over(SLICE, "kind") < CANDIDATES_PER_RESULT * top)
    )
    strata = cells.group_by(SLICE, STRATUM, *key_names).agg(pl.col("^effect:.*$").sum())
    strata_by_slice = strata.partition_by(SLICE, as_dict=True)
    selected = [candidates.clear()]
    for (slice_index, kind), group in candidates.partition_by(SLICE, "kind", as_dict=True).items():
        slice_strata = strata_by_slice[slice_index,]
        effects = slice_strata["effect:" + kind.removeprefix("segment_")]
        selected.append(_select_segments(group, slice_strata, effects, subsets).head(top))
    return pl.concat(selected).with_columns(
        format_range(pl.col(f"{name}:lower"), pl.col(f"{name}:upper")).alias(name)
        for name in ranges
    )


def _list_ranges(cells: pl.DataFrame, key: str) -> pl.DataFrame:
    """A row for each range and each bin in it. The bin null is a range with two null bounds."""
    bins = cells.select(SLICE, key).unique().sort(SLICE, key, nulls_last=True)
    value, lower, upper = pl.col(key), pl.col(f"{key}:lower"), pl.col(f"{key}:upper")
    numbers = bins.drop_nulls()
    # The lowest bin gives the open bound.
    edges = numbers.select(SLICE, pl.when(value > value.min().over(SLICE)).then(value))
    ranges = (
        edges.rename({key: f"{key}:lower"})
        .join(edges.rename({key: f"{key}:upper"}), SLICE)
        .filter(lower.is_not_null() | upper.is_not_null())
        .join(numbers, SLICE)
        .filter((value >= lower).fill_null(True), (value < upper).fill_null(True))
    )
    return pl.concat([ranges, bins.filter(value.is_null())], how="diagonal")


def _sum_segments(
    cells: pl.DataFrame,
    names: list[str],
    key_names: list[str],
    subsets: Sequence[tuple[str, ...]],
    ranges: dict[str, pl.DataFrame],
) -> pl.DataFrame:
    """The sums of the terms and of their products in each segment, with those of its slice."""
    has_clusters = UNIT in cells
    unit_keys = [UNIT] if has_clusters else []
    units = cells.group_by(SLICE, UNIT).agg(pl.col(BASIS).sum()) if has_clusters else cells
    totals = units.group_by(SLICE).agg(**{k: v.sum() for k, v in list_basis_products().items()})
    products = list_products()
    names = [name for name in names if name not in BASIS]
    if not has_clusters:
        cells, names = cells.with_columns(**products), [*names, *products]
    strata = cells.group_by(SLICE, *key_names, *unit_keys).agg(pl.col(names).sum())

    tables = [strata.select(key_names).clear(), *(each.clear() for each in ranges.values())]
    for index, subset in enumerate(subsets):
        groups = [SLICE, *subset]
        table = strata.group_by(*groups, *unit_keys).agg(pl.col(names).sum())
        for key in (key for key in subset if key in ranges):
            groups = [*(name for name in groups if name != key), f"{key}:lower", f"{key}:upper"]
            table = table.join(ranges[key], [SLICE, key], nulls_equal=True)
            table = table.group_by(*groups, *unit_keys).agg(pl.col(names).sum())
        if has_clusters:
            table = table.join(units, [SLICE, UNIT]).with_columns(**products)
            table = table.group_by(groups).agg(
                pl.col(*names, *products).sum(), cluster_count=pl.len()
            )
        tables.append(table.with_columns(pl.lit(index).alias(SUBSET)))
    return pl.concat(tables, how="diagonal").join(totals, SLICE)


def _estimate_segments(sums: pl.DataFrame, kind: str, z: float) -> pl.DataFrame:
    effect, variance = round_to_zero(pl.col(f"effect:{kind}")), compute_variance(kind)
    degrees = pl.lit(None, pl.Float64)
    if "cluster_count" in sums:
        count = pl.col("cluster_count")
        degrees, variance = count - 1.0, variance * count / (count - 1).clip(lower_bound=1)
    if kind == "performance":  # One more error in each arm, as for the effect of the slice.
        steps = (pl.col(f"step_square:{index}") / pl.col(f"weight:{index}") for index in ARMS)
        variance += pl.sum_horizontal(step.fill_nan(0) for step in steps)
    # The observed variance is too small in a few rows without errors, and the pooled one in a few
    # rows with a rare error.
    test_variance = pl.max_horizontal(variance, f"null_variance:{kind}")
    sums = sums.with_columns(variance=variance, test_variance=test_variance)
    has_variance = pl.col("cluster_count") >= MIN_CLUSTERS if "cluster_count" in sums else True
    variance, test_variance = (
        pl.when(has_variance).then(name) for name in ("variance", "test_variance")
    )
    signal = effect
    if kind == "mix":
        # A large segment holds the shifts within it too. Rank it by the shift of its own share.
        deviation_sum = pl.col("coefficient:mix:1") - pl.col("coefficient:mix:0")
        mean_deviation = deviation_sum / (pl.col("share:0") + pl.col("share:1"))
        signal = pl.col("coefficient:mix:2") * mean_deviation
    accuracies = [pl.col(f"correct:{index}") / pl.col(f"labelled:{index}") for index in ARMS]
    return sums.select(
        SLICE,
        SUBSET,
        pl.col(TRUTH, r"^stratum\d.*$"),
        *build_interval(effect, variance, degrees, z),
        kind=pl.lit(f"segment_{kind}"),
        reference_share="share:0",
        share="share:1",
        reference_value=accuracies[0].fill_nan(None),
        value=accuracies[1].fill_nan(None),
        effect=effect,
        p_value=compute_p_value(effect, test_variance, degrees),
        support="weight:1",
        strength=(signal**2 / pl.col("test_variance")).fill_nan(0),
    )


def _select_segments(
    candidates: pl.DataFrame,
    strata: pl.DataFrame,
    effects: pl.Series,
    subsets: Sequence[tuple[str, ...]],
) -> pl.DataFrame:
    """Keep each candidate, strongest first, unless those that are kept hold most of its effect.

    The result is sorted by the effect outside stronger segments. Otherwise a broad segment would
    outrank a regression by means of the part of that regression that it contains.
    """
    masks: dict[tuple[object, ...], pl.Series] = {}
    own_effects: list[float | None] = []
    for index, candidate in enumerate(candidates.iter_rows(named=True)):
        conditions = []
        for key in subsets[candidate[SUBSET]]:
            lower, upper = candidate.get(f"{key}:lower"), candidate.get(f"{key}:upper")
            condition = (key, candidate[key], lower, upper)
            if condition not in masks:
                value = candidates[key].slice(index, 1)
                masks[condition] = _match_values(strata[key], value, lower, upper)
            conditions.append(masks[condition])
        is_member = reduce(and_, conditions)
        own_effect = float(effects.filter(is_member).sum())
        is_kept = own_effect / candidate["effect"] >= MIN_OWN_FRACTION - ROUNDING_TOLERANCE
        own_effects.append(min(abs(own_effect), abs(candidate["effect"])) if is_kept else None)
        if is_kept:
            effects = effects.set(is_member, 0.0)
    sizes = pl.Series(own_effects, dtype=pl.Float64).round_sig_figs(9)
    return (
        candidates.with_columns(own_effect=sizes)
        .drop_nulls("own_effect")
        .sort("own_effect", descending=True, maintain_order=True)
        .drop("own_effect")
    )


def _match_values(
    values: pl.Series, value: pl.Series, lower: float | None, upper: float | None
) -> pl.Series:
    """Whether each of `values` is within the bounds, or equals `value` if both are None."""
    if lower is None and upper is None:
        return values.eq_missing(value)
    if upper is None:
        return (values >= lower).fill_null(False)
    if lower is None:
        return (values < upper).fill_null(False)
    return ((values >= lower) & (values < upper)).fill_null(False)

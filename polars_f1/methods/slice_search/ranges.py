"""The contiguous ranges of binned keys, enumerated from cumulative sums of the bins' counts."""

from collections.abc import Callable
from math import inf

import polars as pl

from polars_f1.aggregation.weights import rows
from polars_f1.methods.slice_search.redundancy import MAX_CANDIDATES, hash_condition
from polars_f1.spec.numeric_ranges import format_range

MAX_BIN_COUNT = 512
MIN_BIN_COUNT = 2
# Adjacent bins are merged until the number of slices to test is within about these limits.
MAX_SLICES_PER_SUBSET = 200_000
MAX_SLICES = 4_000_000
# The number of disjoint ranges kept for each value of the other keys of a subset.
MAX_DISJOINT_RANGES = 10
# The increase in the G statistic that a bound must give, so that noise does not add a bound.
BOUND_PENALTY = 6
SUMS = ("rows", "errors", "labelled", "eligible_sq", "error_sq", "expected")
CONSTANTS = ("level", "total_rows", "total_errors", "cluster_effect")


class RangeSearch:
    """`counts` has a row per slice of each subset, with a bin in each of `range_keys`."""

    def __init__(
        self,
        counts: pl.DataFrame,
        subsets: list[tuple[str, ...]],
        keys: list[str],
        range_keys: list[str],
    ) -> None:
        self.keys, self.range_keys = keys, range_keys
        self.cells = {
            subset: counts.filter(level=level).select(*subset, *SUMS, *CONSTANTS)
            for level, subset in enumerate(subsets)
        }
        self.cells = {subset: self._merge_bins(subset, MAX_BIN_COUNT) for subset in subsets}

    def list_candidates(
        self,
        depth: int,
        top: int,
        is_testable: pl.Expr,
        score_slices: Callable[[pl.LazyFrame], pl.LazyFrame],
    ) -> pl.DataFrame:
        """The strongest slices, with the text and bounds of their ranges, and `test_count`."""
        subsets = [subset for subset in self.cells if len(subset) <= depth]
        slice_limit = min(MAX_SLICES_PER_SUBSET, MAX_SLICES // len(subsets))
        candidates, test_count = [], 0
        for subset in subsets:
            tested = self._enumerate_slices(subset, slice_limit).filter(is_testable)
            test_count += len(tested)
            scored = score_slices(tested.lazy()).collect()
            value_keys, range_keys = self._split_keys(subset)
            if range_keys:
                scored = _select_disjoint_ranges(scored, value_keys, range_keys, top)
                scored = scored.head(MAX_CANDIDATES + 2 * top)
            candidates.append(scored)
        return pl.concat(candidates, how="diagonal").with_columns(
            *(format_range(*_get_bounds(key)).alias(key) for key in self.range_keys),
            test_count=pl.lit(test_count, pl.Int64),
        )

    def compute_overlap_probabilities(self, candidates: pl.LazyFrame) -> pl.LazyFrame:
        """The proportion of the rows under `condition` that also meet `other_condition`."""
        table = candidates.collect()
        members = {key: self._list_condition_values(table, key) for key in self.keys}
        key_pairs = [(key, key) for key in self.range_keys]
        for subset in self.cells:
            if len(subset) == 2:
                key_pairs += [(subset[0], subset[1]), (subset[1], subset[0])]
        probabilities = []
        for key, other_key in key_pairs:
            cells = self.cells[tuple(each for each in self.keys if each in (key, other_key))]
            other_members = members[other_key].rename({"condition": "other_condition"})
            probabilities.append(
                cells.lazy()
                .join(members[key].lazy(), on=key, nulls_equal=True)
                .group_by("condition", other_key)
                .agg(rows.sum())
                .with_columns(probability=rows / rows.sum().over("condition"))
                .join(other_members.lazy(), on=other_key, nulls_equal=True)
                .group_by("condition", "other_condition")
                .agg(pl.sum("probability"))
                .collect()
            )
        return pl.concat(probabilities).lazy()

    def _split_keys(self, subset: tuple[str, ...]) -> tuple[list[str], list[str]]:
        value_keys = [key for key in subset if key not in self.range_keys]
        return value_keys, [key for key in subset if key in self.range_keys]

    def _merge_bins(self, subset: tuple[str, ...], bin_count: int) -> pl.DataFrame:
        """The cells of `subset`, with at most `bin_count` bins of about equal weight per key."""
        cells = self.cells[subset]
        for key in self._split_keys(subset)[1]:
            bins = self.cells[key,].drop_nulls(key).sort(key)
            if len(bins) > bin_count:
                merged_index = ((rows.cum_sum() - rows) / rows.sum() * bin_count).floor()
                edges = bins.select(key, edge=pl.min(key).over(merged_index))
                cells = (
                    cells.join(edges, on=key, how="left", maintain_order="left")
                    .with_columns(pl.col("edge").alias(key))
                    .group_by(subset)
                    .agg(pl.sum(*SUMS), pl.first(*CONSTANTS))
                )
        return cells

    def _enumerate_slices(self, subset: tuple[str, ...], slice_limit: int) -> pl.DataFrame:
        value_keys, range_keys = self._split_keys(subset)
        cells = self.cells[subset]
        if not range_keys:
            return cells
        group_count = max(cells.n_unique(["level", *value_keys]), 1)
        # A key with n bins has about n ** 2 / 2 ranges.
        range_count = (slice_limit / group_count) ** (1 / len(range_keys))
        cells = self._merge_bins(subset, max(int((2 * range_count) ** 0.5), MIN_BIN_COUNT))
        for key in range_keys:
            cells = _enumerate_ranges(cells, key)
        return cells

    def _list_condition_values(self, candidates: pl.DataFrame, key: str) -> pl.DataFrame:
        """A row for each `condition` on `key` in `candidates`, and each value or bin in it."""
        condition = hash_condition(self.keys.index(key), key).alias("condition")
        levels = [level for level, subset in enumerate(self.cells) if key in subset]
        candidates = candidates.filter(pl.col("level").is_in(levels))
        if key not in self.range_keys:
            return candidates.select(condition, key).unique("condition")
        lower, upper = _get_bounds(key)
        is_in_range = pl.col(key).is_between(lower.fill_null(-inf), upper.fill_null(inf), "left")
        return (
            candidates.select(condition, lower, upper)
            .unique("condition")
            .join(self.cells[key,].select(key), how="cross")
            .filter(pl.when(_is_null_slice(key)).then(pl.col(key).is_null()).otherwise(is_in_range))
            .select("condition", key)
        )


def _get_bounds(key: str) -> tuple[pl.Expr, pl.Expr]:
    return pl.col(f"{key}:lower"), pl.col(f"{key}:upper")


def _is_null_slice(key: str) -> pl.Expr:
    lower, upper = _get_bounds(key)
    return lower.is_null() & upper.is_null()


def _enumerate_ranges(cells: pl.DataFrame, key: str) -> pl.DataFrame:
    """Replace the bins of `key` with the bounds of all their ranges. A null bound is open."""
    value, group = pl.col(key), pl.col("group")
    other_keys = [name for name in cells.columns if name not in (key, *SUMS, *CONSTANTS)]
    bins = (
        cells.with_row_index("group")
        .with_columns(
            group.min().over("level", *other_keys),
            has_null=value.has_nulls().over("level", *other_keys),
        )
        .drop_nulls(key)
        .sort("group", key)
        .with_columns(pl.col(SUMS).cum_sum().over(group))
    )
    starts = bins.select(
        group,
        pl.col(SUMS).shift(fill_value=0).over(group).name.suffix(":below"),
        start=value,
        is_first=group.is_first_distinct(),
    )
    is_first, upper = pl.col("is_first"), pl.col("upper")
    # The range of all bins differs from its group only by the null bin.
    is_all_bins = is_first & upper.is_null()
    ranges = (
        bins.with_columns(upper=value.shift(-1).over(group))
        .lazy()
        .join(starts.lazy(), on="group")
        .filter(pl.col("start") <= value, ~is_all_bins | pl.col("has_null"))
        .select(
            *other_keys,
            *CONSTANTS,
            *(pl.col(name) - pl.col(f"{name}:below") for name in SUMS),
            pl.when(~is_first | is_all_bins).then("start").alias(f"{key}:lower"),
            upper.alias(f"{key}:upper"),
        )
        # Differences of weighted sums have rounding errors.
        .with_columns(pl.col("errors").clip(upper_bound=rows))
        .filter(rows > 0)
        .collect()
    )
    return pl.concat([ranges, cells.filter(value.is_null()).drop(key)], how="diagonal")


def _select_disjoint_ranges(
    scored: pl.DataFrame, value_keys: list[str], range_keys: list[str], top: int
) -> pl.DataFrame:
    """Non-maximum suppression: drop each slice that overlaps a stronger one of the same subset."""
    group_keys = [*value_keys, *(_is_null_slice(key).alias(f"{key}:null") for key in range_keys)]
    bounds = [bound for key in range_keys for bound in _get_bounds(key)]
    penalty = BOUND_PENALTY * pl.sum_horizontal(bound.is_not_null() for bound in bounds)
    order = [penalty - pl.col("z_statistic") ** 2, *value_keys, *bounds]
    remaining = scored.sort(order).with_row_index("group")
    remaining = remaining.with_columns(pl.min("group").over(group_keys))
    overlaps = []
    for key in range_keys:
        lower, upper = _get_bounds(key)
        lower, upper = lower.fill_null(-inf), upper.fill_null(inf)
        overlaps += [lower < upper.first().over("group"), upper > lower.first().over("group")]
    selected = []
    for _ in range(min(top, MAX_DISJOINT_RANGES)):
        selected.append(remaining.filter(pl.col("group").is_first_distinct()))
        remaining = remaining.filter(~pl.all_horizontal(overlaps))
    return pl.concat(selected).drop("group").sort(order)

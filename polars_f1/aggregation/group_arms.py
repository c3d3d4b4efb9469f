"""Build two comparison arms for each group: its rows, and its reference rows."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import apply_over_keys, assert_no_rows, join_on_keys
from polars_f1.errors import format_key
from polars_f1.metrics.sufficient_statistics import ARM
from polars_f1.spec.slices import GROUP, SliceSpec

MAX_ONE_VS_REST_GROUPS = 1_000
group = pl.col(GROUP)


def add_reference_arm(
    counts: pl.LazyFrame,
    slices: SliceSpec,
    columns: Sequence[str],
    weight_columns: Sequence[str],
    selected_groups: pl.LazyFrame | None = None,
) -> pl.LazyFrame:
    """Arm 1 holds a group's counts, and arm 0 those of the reference or of all other groups.

    `selected_groups` restricts the result to its values of `GROUP`.
    """
    assert slices.comparison
    name, reference = slices.columns[GROUP].name, slices.comparison.reference
    keys = [key for key in slices.slice_keys if key not in (GROUP, ARM)]
    group_keys = [*(key for key in slices.keys if key != ARM), *columns]
    counts = counts.group_by(group_keys).agg(pl.col(weight_columns).sum())
    is_counted = pl.col(weight_columns[0]).is_not_null()
    if reference is None:
        exceeds_limit = (
            apply_over_keys(group.filter(is_counted).n_unique(), keys) > MAX_ONE_VS_REST_GROUPS
        )
        message = (
            f"{name!r} has over {MAX_ONE_VS_REST_GROUPS:,} values in a slice, which is the "
            "limit for one-vs-rest comparisons. Pass reference=."
        )
        group_counts = reference_counts = assert_no_rows(counts, exceeds_limit, message).cache()
    else:
        is_reference = group.eq_missing(pl.lit(reference).first())
        message = f"the reference {format_key(reference[0])} occurs nowhere in {name!r}."
        counts = assert_no_rows(
            counts, ~(is_reference & is_counted).any() & is_counted, message
        ).cache()
        group_counts, reference_counts = counts.filter(~is_reference), counts.filter(is_reference)
    groups = group_counts.select(*keys, GROUP).unique()
    reference_counts = reference_counts.rename({GROUP: "other_group"})
    if keys:
        # A slice that has only the reference keeps it, so that a gate can detect missing groups.
        groups = join_on_keys(reference_counts.select(keys).unique(), groups, keys)
    if selected_groups is not None:
        groups, group_counts = (
            table.join(selected_groups, on=GROUP, how="semi", nulls_equal=True)
            for table in (groups, group_counts)
        )
    paired = join_on_keys(reference_counts, groups, keys, "inner")
    reference_arm = (
        paired.filter(group.ne_missing(pl.col("other_group")))
        .group_by(group_keys)
        .agg(pl.col(weight_columns).sum())
    )
    return pl.concat(
        [reference_arm.with_columns(**{ARM: 0}), group_counts.with_columns(**{ARM: 1})]
    )

"""The contributions of both arms of a comparison between groups, for a batch of groups at a time.

The reference arm of each group repeats the contributions of the reference or of all other groups.
"""

from collections.abc import Iterator
from copy import copy

import polars as pl

from polars_f1._polars import is_small_frame, join_on_keys
from polars_f1.aggregation.adaptive import is_stored_column
from polars_f1.aggregation.contributions import ContributionRequest
from polars_f1.aggregation.group_arms import add_reference_arm
from polars_f1.aggregation.squared_weights import EXPECTED_WEIGHT_SQ, add_expected_weight_sq
from polars_f1.estimators.labels import batches
from polars_f1.metrics.sufficient_statistics import ARM, LABEL, LABELLED, UNIT, UNLABELLED, WEIGHTED
from polars_f1.spec.frame import InputFrame
from polars_f1.spec.slices import GROUP, SliceSpec

# A class has a row of sums and gradients in each arm, which take the memory of this many
# contributions.
ROWS_PER_CLASS = 12
IS_TRUE_CLASS = pl.col(LABELLED.name) | pl.col(UNLABELLED.name)


def fits_in_one_batch(source: InputFrame, slices: SliceSpec) -> bool:
    """Whether `source` is a DataFrame so small that all its groups certainly fit in one batch."""
    frame, group = source.loaded, slices.columns[GROUP]
    if not is_small_frame(frame) or not is_stored_column(group):
        return False
    if slices.levels or slices.windows:
        return False
    # An input row has two contributions, and at worst each belongs to a class of its own.
    rows_per_group = 2 * frame.height * (1 + ROWS_PER_CLASS)
    group_count = frame.select(group.expr).n_unique()
    return group_count * rows_per_group <= batches.MAX_BATCH_ROWS


def remove_arms(slices: SliceSpec) -> SliceSpec:
    """A copy of `slices` in which `GROUP` is a plain key."""
    result = copy(slices)
    result.comparison = None
    result.keys = [key for key in slices.keys if key != ARM]
    result.slice_keys = [key for key in slices.slice_keys if key != ARM]
    return result


def index_label_pairs(contributions: pl.LazyFrame, request: ContributionRequest) -> pl.LazyFrame:
    """Give the same `UNIT` to equal pairs of true and predicted labels in all groups."""
    pair = pl.struct(
        *request.stratum_columns,
        truth=pl.col(LABEL).filter(IS_TRUE_CLASS).first().over(UNIT),
        prediction=pl.col(LABEL).filter(~IS_TRUE_CLASS).first().over(UNIT),
    )
    return contributions.with_columns(pair.rank("dense").alias(UNIT))


def merge_contributions(
    contributions: pl.LazyFrame, slices: SliceSpec, request: ContributionRequest
) -> pl.LazyFrame:
    """One row for each distinct contribution of a group, and of a unit if `request` has units."""
    keys = [*remove_arms(slices).keys, *_list_contribution_keys(request)]
    return contributions.group_by(keys).agg(pl.col(request.weights.distinct).sum())


def _list_contribution_keys(request: ContributionRequest) -> list[str]:
    keys = [LABEL, *(statistic.name for statistic in request.statistics)]
    return [*keys, UNIT, *request.stratum_columns] if request.for_variance else keys


def iterate_group_batches(
    contributions: pl.DataFrame, slices: SliceSpec, request: ContributionRequest
) -> Iterator[pl.LazyFrame]:
    """The result of `build_arm_contributions` for each batch of groups."""
    assert slices.comparison
    reference_rows = contributions
    if (reference := slices.comparison.reference) is not None:
        reference_rows = contributions.filter(pl.col(GROUP).eq_missing(pl.lit(reference).first()))
    class_keys = [*(key for key in slices.slice_keys if key not in (GROUP, ARM)), LABEL]
    class_count = contributions.select(class_keys).n_unique()
    groups = contributions.select(pl.col(GROUP).unique().sort())
    product_rows = groups.height * (reference_rows.height + ROWS_PER_CLASS * class_count)
    # A slice that has only the reference gets a null group.
    for batch in batches.split_key_values(pl.concat([groups, groups.clear(1)]), product_rows):
        yield build_arm_contributions(contributions.lazy(), slices, request, batch)


def build_arm_contributions(
    contributions: pl.LazyFrame,
    slices: SliceSpec,
    request: ContributionRequest,
    groups: pl.LazyFrame | None = None,
) -> pl.LazyFrame:
    """The contributions of both arms of `groups`, or of all groups if that is None."""
    columns = _list_contribution_keys(request)
    arms = add_reference_arm(contributions, slices, columns, request.weights.distinct, groups)
    if not (request.for_variance and request.weights == WEIGHTED):
        return arms.with_columns(pl.col(request.weights.weight_sq).alias(EXPECTED_WEIGHT_SQ))
    arms, unit_keys = arms.cache(), [*slices.keys, UNIT]
    units = add_expected_weight_sq(arms.filter(IS_TRUE_CLASS), slices.keys)
    return join_on_keys(arms, units.select(*unit_keys, EXPECTED_WEIGHT_SQ), unit_keys)

"""A second scan of plain files, which gives the contributions of label sets in batches of rows.

A variance needs the labels of each row together, and the gradient from the sums of all rows. One
scan must therefore hold every distinct pair of sets. Two scans hold only a batch.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from polars_f1._polars import aggregate_by_keys, is_elementwise
from polars_f1.aggregation.contributions import ContributionRequest
from polars_f1.aggregation.label_sets.contributions import compute_batch_contributions
from polars_f1.aggregation.label_sets.entries import CLASS_COUNT
from polars_f1.metrics.sufficient_statistics import LABEL, ClassFlag
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

BATCH_ROW_COUNT = 100_000
# The whole text of a plan that is a file scan and nothing else. Any other text means one scan.


def can_scan_twice(source: InputFrame, label_spec: LabelSpec, slices: SliceSpec) -> bool:
    """Whether `source` is a plain file scan whose batches have independent contributions."""
    if not label_spec.is_multilabel or label_spec.entities or len(label_spec.predictions) != 1:
        return False
    # The expected squared weight of a row depends on all rows with the same pair of sets.
    if source.is_weighted or source.count is not None or slices.needs_expansion:
        return False
    if source.is_in_memory or not source.can_scan_again:
        return False
    columns = list(slices.columns.values())
    for target in label_spec.targets:
        columns += [target] if isinstance(target, Column) else target.columns
    return all(is_elementwise(each.expr, source.schema) for each in columns if each.is_computed)


def iterate_contributions(
    source: InputFrame,
    label_spec: LabelSpec,
    slices: SliceSpec,
    request: ContributionRequest,
    class_sums: pl.DataFrame,
) -> Iterator[pl.LazyFrame]:
    """The contributions of each batch of rows. `class_sums` come from the first scan."""
    is_class = pl.col(ClassFlag.SEEN) & pl.col(LABEL).is_not_null()
    class_counts = aggregate_by_keys(
        class_sums.lazy(), slices.keys, [is_class.sum().alias(CLASS_COUNT)]
    )
    request = replace(request, for_variance=True)
    return compute_batch_contributions(
        source, label_spec, slices, request, class_counts, BATCH_ROW_COUNT
    )

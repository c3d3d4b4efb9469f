"""Which rows of the table of class sums make up one estimate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polars_f1._polars import aggregate_by_keys, apply_over_keys, sum_in_order
from polars_f1.metrics.sufficient_statistics import ARM, LABEL, WeightColumns


@dataclass(frozen=True, eq=False)
class EstimateScope:
    """There is one estimate for each slice or, with `per_class`, for each class of each slice."""

    keys: Sequence[str]
    weights: WeightColumns
    per_class: bool
    is_paired: bool
    has_clusters: bool
    # A row is a sentence with many entities, so a few rows may carry most of the variance.
    has_entities: bool
    # The keys of trailing windows, which repeat each combination of labels in many slices.
    window_keys: Sequence[str] = ()
    # From the class sums to the contributions of each batch of rows, if the input is scanned twice.
    scan_contributions: Callable[[pl.DataFrame], Iterator[pl.LazyFrame]] | None = None
    # The weights come from post-stratification alone.
    is_reweighted: bool = False

    @property
    def groups(self) -> list[str]:
        """The columns that identify an estimate, or a paired difference."""
        return [*self.keys, LABEL] if self.per_class else list(self.keys)

    @property
    def arm_keys(self) -> list[str]:
        return [*self.keys, ARM] if self.is_paired else list(self.keys)

    def sum_terms(
        self, sums: pl.LazyFrame, terms: Sequence[pl.Expr], lists: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """One row for each estimate and arm, with `terms` summed over its classes.

        The row of a slice also gets each column in `lists`, as a list with an item for each class.
        """
        table = sums.with_columns(terms)
        if self.per_class:
            return table
        names = [term.meta.output_name() for term in terms]
        slices = aggregate_by_keys(
            table, self.arm_keys, [pl.col(*names, *lists).implode()], in_order=True
        )
        return slices.with_columns(pl.col(names).list.sum())

    def broadcast_sums(self, sums: pl.LazyFrame, terms: Sequence[pl.Expr]) -> pl.LazyFrame:
        """`sums`, with the totals of `terms` repeated on the row of each class."""
        table = sums.with_columns(terms)
        if self.per_class or not terms:
            return table
        names = [term.meta.output_name() for term in terms]
        return table.with_columns(apply_over_keys(sum_in_order(pl.col(names)), self.arm_keys))

"""The argument of a metric's formula: the sufficient statistics of one class."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.sufficient_statistics import FN, FP, TN, TP, ClassFlag, SufficientStatistic


@dataclass(frozen=True, eq=False)
class ConfusionCounts:
    """One class against the rest. A formula reads statistics from it, and never names a column."""

    read: Callable[[SufficientStatistic], DualExpr]
    has_flag: Callable[[ClassFlag], pl.Expr] = pl.col
    # Intervals evaluate a formula on modified counts. These are the counts before modification.
    original: ConfusionCounts | None = None

    @property
    def observed(self) -> ConfusionCounts:
        return self.original or self

    def with_reader(self, read: Callable[[SufficientStatistic], DualExpr]) -> ConfusionCounts:
        """The same class with modified statistics."""
        return replace(self, read=read, original=self.observed)

    def with_value(self, statistic: SufficientStatistic, value: DualExpr) -> ConfusionCounts:
        return self.with_reader(lambda each: value if each == statistic else self.read(each))

    def with_gradients(self) -> ConfusionCounts:
        """Counts on which a formula also gives its derivative with respect to each statistic."""
        one = pl.lit(1.0, pl.Float64)
        return self.with_reader(lambda each: DualExpr(self.read(each).value, {each: one}))

    @property
    def tp(self) -> DualExpr:
        return self.read(TP)

    @property
    def fp(self) -> DualExpr:
        return self.read(FP)

    @property
    def fn(self) -> DualExpr:
        return self.read(FN)

    @property
    def tn(self) -> DualExpr:
        return self.read(TN)

    @property
    def positives(self) -> DualExpr:
        return self.tp + self.fn

    @property
    def negatives(self) -> DualExpr:
        return self.tn + self.fp

    @property
    def predicted_positives(self) -> DualExpr:
        return self.tp + self.fp

    @property
    def predicted_negatives(self) -> DualExpr:
        return self.tn + self.fn

    @property
    def union(self) -> DualExpr:
        """The rows that are of the class, or were predicted to be."""
        return self.tp + self.fp + self.fn

    @property
    def total(self) -> DualExpr:
        return self.union + self.tn


type Formula = Callable[[ConfusionCounts], DualExpr]


def read_counts(weight_column: str) -> ConfusionCounts:
    """The counts in the table of class sums, in rows, weights or squared weights."""
    return ConfusionCounts(lambda statistic: DualExpr(statistic.read(weight_column)))


def to_perfect_counts(counts: ConfusionCounts) -> ConfusionCounts:
    """The counts that a model without errors would have on the same rows."""

    def read_perfect(statistic: SufficientStatistic) -> DualExpr:
        if statistic in (TP, TN):
            return counts.positives if statistic == TP else counts.negatives
        return DualExpr(pl.lit(0.0)) if statistic in (FP, FN) else counts.read(statistic)

    return counts.with_reader(read_perfect)

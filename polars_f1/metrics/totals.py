"""Totals over the classes of a slice, shared between metrics."""

import polars as pl

from polars_f1.metrics.averaging import Total
from polars_f1.metrics.confusion_counts import ConfusionCounts, Formula
from polars_f1.metrics.dual import DualExpr


class SharedTerms:
    """Gives each distinct expression one column, since planning time grows with expression size.

    Evaluate the formulas first. Then compute `columns` for each class and sum each under its own
    name: the formulas read their totals from those columns.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._columns: dict[bytes, pl.Expr] = {}

    def build_total(self, counts: ConfusionCounts) -> Total:
        def read_total(formula: Formula) -> DualExpr:
            return formula(counts).map_value(self.add_term)

        return read_total

    def add_term(self, term: pl.Expr) -> pl.Expr:
        """Register `term`, and return the column that will hold it."""
        column = term.alias(f"{self._prefix}:{len(self._columns)}")
        return pl.col(self._columns.setdefault(term.meta.serialize(), column).meta.output_name())

    @property
    def columns(self) -> list[pl.Expr]:
        return list(self._columns.values())

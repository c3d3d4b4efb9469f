"""The likelihood-ratio (G) statistic, which stays accurate far into the tail."""

from collections.abc import Iterable

import polars as pl


def compute_g_statistic(cells: Iterable[tuple[pl.Expr, pl.Expr, pl.Expr]]) -> pl.Expr:
    """Each cell is (observed, expected, residual). Passing all three avoids cancellation."""
    terms = [
        pl.when(observed > 0).then(observed * (residual / expected).log1p()).otherwise(0.0)
        for observed, expected, residual in cells
    ]
    return (2 * pl.sum_horizontal(terms, ignore_nulls=False)).clip(lower_bound=0)


def compute_deviance(share: pl.Expr, size: pl.Expr, expected: pl.Expr) -> pl.Expr:
    """The squared z statistic of the proportion `share` in `size` trials, against `expected`."""
    cells = [(share, expected), (1 - share, 1 - expected)]
    return size * compute_g_statistic((observed, mean, observed - mean) for observed, mean in cells)

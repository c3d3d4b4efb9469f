"""Compute one row of `summary` from literal labels or confusion counts."""

import polars as pl

from support.assertions import get_single_row


def summarize_labels(y, p, metrics, **options):
    return get_single_row(
        pl.DataFrame({"y": y, "p": p}).metrics.summary("y", "p", metrics=metrics, **options)
    )


def summarize_counts(tp, fp, fn, tn, metrics, dtype=pl.Int64):
    cells = {"y": [1, 0, 1, 0], "p": [1, 1, 0, 0], "n": pl.Series([tp, fp, fn, tn], dtype=dtype)}
    return get_single_row(pl.DataFrame(cells).metrics.summary("y", "p", metrics=metrics, count="n"))

"""Counts that users have stored stay readable. Never write the files in stored/ again."""

from datetime import date
from pathlib import Path

import polars as pl
import pytest
from support.assertions import assert_frames_close, get_single_row

from polars_f1 import count_files

STORED_DIRECTORY = Path(__file__).with_name("stored")
ROWS = pl.DataFrame(
    {
        "day": [date(2027, 1, 1)] * 4 + [date(2027, 1, 2)] * 3,
        "y": ["a", "a", "a", "b", "b", "b", None],
        "y_hat": ["a", "a", "b", "b", "b", None, "a"],
        "w": [1.0, 2.0, 0.5, 1.0, 3.0, 0.5, 4.0],
    }
)


@pytest.mark.parametrize(
    ("name", "weight", "accuracy"), [("plain", None, 4 / 6), ("weighted", "w", 7 / 8)]
)
def test_stored_counts_equal_their_source_rows(name, weight, accuracy):
    path = STORED_DIRECTORY / f"{name}.parquet"
    expected = ROWS.metrics.report("y", "y_hat", by="day", weight=weight, ci=0.95)
    for stored in (pl.scan_parquet(path), count_files(path, "y", "y_hat", by="day")):
        assert_frames_close(stored.metrics.report("y", "y_hat", by="day", ci=0.95), expected)
        assert get_single_row(stored.metrics.summary("y", "y_hat"))["accuracy"] == pytest.approx(
            accuracy
        )

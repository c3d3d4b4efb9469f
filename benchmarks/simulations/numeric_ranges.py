"""The false positive rate of `worst_slices` on ranges, and how closely it finds an injected one."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    FALSE_ALARMS,
    Column,
    Grid,
    Table,
)
from polars_f1 import Metrics, numeric_ranges

price = pl.col("price")
INJECTED_SLICES = {
    "one-sided": price >= 333,
    "two-sided": price.is_between(71.5, 93.3),
    "paired": (price >= 155.5) & (pl.col("country") == 1),
}


def generate_priced_log(seed, row_count, injected_slice=None):
    """`price` is log-normal. The error rate is 10%, and 40% in `injected_slice`."""
    rng = np.random.default_rng(seed)
    columns = {
        "price": rng.lognormal(4, 1, row_count),
        "country": rng.integers(5, size=row_count),
        "y": rng.integers(2, size=row_count),
    }
    error_rate = 0.1 if injected_slice is None else 0.1 + 0.3 * injected_slice
    is_error = pl.lit(pl.Series(rng.random(row_count))) < error_rate
    return pl.DataFrame(columns).with_columns(p=(pl.col("y") + is_error) % 2)


def parse_range(text, value=price):
    """The condition that the text of a range states."""
    if text is None:
        return value.is_null() | value.cast(pl.Float64).is_nan()
    if text.startswith("<"):
        return value < float(text[2:])
    if text.startswith(">="):
        return (value >= float(text[3:])) & value.cast(pl.Float64).is_not_nan()
    lower, upper = map(float, text[1:-1].split(", "))
    return value.is_between(lower, upper, closed="left")


def parse_slice(row):
    conditions = {
        "price": parse_range(row["price"]),
        "country": pl.col("country").eq_missing(row["country"]),
    }
    return pl.all_horizontal(conditions[key] for key in row["sliced_by"].split(","))


def find_worst_slice(log):
    among = [numeric_ranges("price"), "country"]
    return Metrics(log).worst_slices("y", "p", among=among, top=1).collect()


def measure_false_alarms(runs, row_count=5_000):
    results = (find_worst_slice(generate_priced_log(seed, row_count)) for seed in range(runs))
    return sum((result["p_value"] < 0.05).sum() for result in results) / runs


def measure_mismatch(seed, injected_slice, row_count=100_000):
    """The rows in just one of the found and the injected slice, relative to those injected."""
    log = generate_priced_log(seed, row_count, injected_slice)
    found_slice = parse_slice(find_worst_slice(log).row(0, named=True))
    return log.select((found_slice != injected_slice).sum() / injected_slice.sum()).item()


def measure_mismatches(kind, runs):
    return {"mismatch": [measure_mismatch(seed, INJECTED_SLICES[kind]) for seed in range(runs)]}


TABLES = [
    Table(
        "No range is worse",
        [FALSE_ALARMS],
        [Grid("{row_count:,} rows", measure_false_alarms, 100, row_count=[5_000])],
    ),
    Table(
        "One range is worse, 100,000 rows",
        [Column("mismatch", "Mismatched rows, %")],
        [Grid("{kind}", measure_mismatches, 10, kind=list(INJECTED_SLICES))],
    ),
]

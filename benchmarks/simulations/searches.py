"""The false positive rate of `worst_slices`, and its power on an injected slice."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    FALSE_ALARMS,
    Column,
    Grid,
    Table,
)
from polars_f1 import Metrics


def generate_sliced_log(seed, rows, is_injected):
    """Errors depend on the class, and the class priors on `a`. `a=1, b=2` is 2% of the rows."""
    rng = np.random.default_rng(seed)
    sizes = {"a": 5, "b": 10, "c": 3, "d": 20, "e": 2, "f": 8}
    keys = {key: rng.integers(size, size=rows) for key, size in sizes.items()}
    y = np.where(rng.random(rows) < 0.5, keys["a"], rng.integers(5, size=rows))
    errors = (0.03 + 0.04 * y) * np.where(is_injected & (keys["a"] == 1) & (keys["b"] == 2), 3, 1)
    return pl.DataFrame({**keys, "y": y, "p": np.where(rng.random(rows) < errors, (y + 1) % 5, y)})


def run_searches(rows, is_injected, runs):
    """The first row of each search."""
    logs = (Metrics(generate_sliced_log(seed, rows, is_injected)) for seed in range(runs))
    return pl.concat(m.worst_slices("y", "p", among=[*"abcdef"], top=1).collect() for m in logs)


def measure_false_alarms(metric, design, runs, rows=10_000):
    """Positives are rare. With "cluster", a user has one value of each key, and a difficulty."""
    alarms = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        user = rng.integers(500, size=rows) if design == "cluster" else np.arange(rows)
        keys = {key: rng.integers(size, size=rows)[user] for key, size in [("a", 5), ("b", 10)]}
        difficulty = rng.beta(1, 6, rows)[user] if design == "cluster" else 0.15
        y = rng.random(rows) < 0.05
        columns = {"y": y, "p": y ^ (rng.random(rows) < difficulty), "cluster": user}
        log = Metrics(pl.DataFrame({**keys, **columns, "weight": rng.lognormal(size=rows)}))
        options = {design: design} if design else {}
        found = log.worst_slices("y", "p", among=list(keys), metric=metric, top=1, **options)
        alarms += (found.collect()["p_value"] < 0.05).sum()
    return alarms / runs


def measure_class_mix_false_alarms(rows, runs):
    return (run_searches(rows, False, runs)["p_value"] < 0.05).sum() / runs


def measure_power(rows, runs):
    """The proportion of runs in which the injected slice is the first result."""
    return len(run_searches(rows, True, runs).filter(a=1, b=2)) / runs


METRICS = ["accuracy", "recall", "precision", "specificity"]
TABLES = [
    Table(
        "No slice is worse",
        [FALSE_ALARMS],
        [
            Grid(
                "Six keys, class mix differs by slice, {rows:,} rows",
                measure_class_mix_false_alarms,
                200,
                rows=[5_000, 100_000],
            ),
            Grid(
                "Two keys, 5% positives in 10,000 rows, four metrics",
                measure_false_alarms,
                300,
                design=[None],
                metric=METRICS,
            ),
            Grid(
                "The same with `{design}`",
                measure_false_alarms,
                300,
                design=["weight", "cluster"],
                metric=METRICS,
            ),
        ],
    ),
    Table(
        "One slice is worse",
        [Column("first", "Listed first, %")],
        [
            Grid(
                "2% of {rows:,} rows have three times the error rate",
                measure_power,
                100,
                rows=[100_000],
            ),
        ],
    ),
]

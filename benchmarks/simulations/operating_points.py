"""The intervals and paired tests of metrics whose threshold is chosen from the same rows."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    REJECTED,
    WITH_INTERVAL,
    Grid,
    Table,
)
from polars_f1 import Metrics

METRICS = [
    "precision_at_k",
    "recall_at_k",
    "lift_at_k",
    "recall_at_fpr",
    "recall_at_precision",
    "ks",
]
OPTIONS = {"metrics": METRICS, "k": 0.1, "max_fpr": 0.05, "min_precision": 0.5}
PREVALENCE = 0.1
# The number of runs for each expected number of positives.
RUN_COUNTS = {50: 600, 500: 900}


def generate_log(row_count, run_count, separation):
    """Two equally good models, whose normal scores have a correlation of 0.5 in each class."""
    rng = np.random.default_rng(0)
    y = rng.random(row_count * run_count) < PREVALENCE
    shared = rng.normal(separation * y, 0.5**0.5)
    scores = {name: rng.normal(shared, 0.5**0.5) for name in "ab"}
    return Metrics(pl.DataFrame({"run": np.arange(len(y)) // row_count, "y": y, **scores}))


def measure_intervals(log, truth):
    """Coverage and rejections are rates among the runs that have an interval."""
    table = log.summary("y", "a", by="run", ci=0.95, **OPTIONS).collect()
    tests = log.compare("y", "a", "b", by="run", **OPTIONS).collect()
    for name in METRICS:
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        yield {
            "metric": name,
            "coverage": ((low <= truth[name]) & (truth[name] <= high)).mean(),
            "given": low.is_not_null().mean(),
            "rejected": (tests.filter(metric=name)["p_value"] < 0.05).mean(),
        }


@cache
def compute_true_values(separation):
    population = generate_log(2_000_000, 1, separation).summary("y", "a", **OPTIONS)
    return population.collect().row(0, named=True)


def measure_operating_points(positives, separation, runs):
    log = generate_log(round(positives / PREVALENCE), runs, separation)
    return list(measure_intervals(log, compute_true_values(separation)))


TABLES = [
    Table(
        "Operating points",
        [COVERAGE, WITH_INTERVAL, REJECTED],
        [
            Grid(
                "`{metric}`, {positives} positives",
                measure_operating_points,
                runs,
                positives=[positives],
                separation=[1.5, 2.5],
            )
            for positives, runs in RUN_COUNTS.items()
        ],
    ),
]

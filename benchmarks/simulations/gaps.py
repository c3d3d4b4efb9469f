"""The coverage of `gaps`, and the familywise error rate over many groups or models."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    FALSE_ALARMS,
    Column,
    Grid,
    Table,
)
from benchmarks.simulations.models import (
    build_run_log,
    compute_true_values,
    predict_labels,
)
from polars_f1 import Metrics

AVERAGES = ["accuracy", "f1_macro", "precision_macro", "f1", "kappa"]


def _compute_coverage(table, value, reference):
    def compute_covered_proportion(prefix, truth):
        low, high = pl.col(f"{prefix}low"), pl.col(f"{prefix}high")
        return ((low <= truth + 1e-12) & (truth - 1e-12 <= high)).mean()

    ratio = (
        compute_covered_proportion("ratio_", value / reference)
        if reference
        else pl.lit(None, pl.Float64)
    )
    return table.select(difference=compute_covered_proportion("", value - reference), ratio=ratio)


def measure_rate_coverage(rows, reference_rows, rate, reference_rate, runs):
    rng = np.random.default_rng(0)
    hits = [rng.binomial(n, p, runs) for n, p in [(rows, rate), (reference_rows, reference_rate)]]
    cells = np.column_stack([hits[0], rows - hits[0], hits[1], reference_rows - hits[1]])
    index = pl.int_range(cells.size)
    log = pl.select(run=index // 4, group=index % 4 < 2, y=1, p=1 - index % 2, n=cells.ravel())
    table = Metrics(log).gaps(
        "y", "p", between="group", reference=False, metrics="recall", by="run", count="n"
    )
    return _compute_coverage(table.collect(), rate, reference_rate)


def measure_average_coverage(classes, rows, accuracy, runs):
    """The reference has four times the rows, and an accuracy of 0.85."""
    rng, priors = np.random.default_rng(0), np.ones(classes) / classes
    y, group = rng.integers(classes, size=5 * rows * runs), np.arange(5 * rows * runs) % 5 == 0
    p = predict_labels(rng, y, classes, np.where(group, accuracy, 0.85))
    options = {"metrics": AVERAGES, "pos_label": 1}
    log = Metrics(build_run_log(rng, 5 * rows, runs, y=y, p=p, group=group))
    table = log.gaps("y", "p", between="group", reference=False, by="run", **options).collect()
    own, other = (compute_true_values(priors, each, **options) for each in (accuracy, 0.85))
    return pl.concat(_compute_coverage(table.filter(metric=m), own[m], other[m]) for m in AVERAGES)


def _compute_familywise_error(table):
    by_run = table.group_by("run", "metric").agg(alarm=(pl.col("p_adjusted") < 0.05).any())
    return by_run.group_by("metric").agg(pl.mean("alarm")).collect()


def measure_group_false_alarms(rows, accuracy, reference, runs, groups=20):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows * groups * runs)
    columns = {
        "y": y,
        "p": predict_labels(rng, y, 3, accuracy),
        "group": np.arange(len(y)) % groups,
    }
    log = Metrics(build_run_log(rng, rows * groups, runs, **columns))
    return _compute_familywise_error(
        log.gaps("y", "p", between="group", reference=reference, by="run")
    )


def measure_model_false_alarms(rows, accuracy, runs, models=10):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows * runs)
    columns = {f"m{n}": predict_labels(rng, y, 3, accuracy) for n in range(models + 1)}
    baseline, *candidates = columns
    log = Metrics(build_run_log(rng, rows, runs, y=y, **columns))
    return _compute_familywise_error(log.compare("y", baseline, candidates, by="run"))


RATE_AXES = {
    "rows": [30, 300],
    "reference_rows": [300, 1_000_000],
    "reference_rate": [0.1, 0.5, 0.9],
}
AXES = {"rows": [100, 500], "accuracy": [0.7, 0.95]}
TABLES = [
    Table(
        "A group and its reference",
        [
            Column("difference", "Coverage of the difference, %"),
            Column("ratio", "Coverage of the ratio, %"),
        ],
        [
            Grid(
                "Rates of 0.1 to 0.8, {rows} rows against 300 or a million",
                measure_rate_coverage,
                4000,
                rate=[0.1, 0.3, 0.5, 0.8],
                **RATE_AXES,
            ),
            Grid(
                "Rates of 0 and 1, {rows} rows against 300 or a million",
                measure_rate_coverage,
                4000,
                rate=[0.0, 1.0],
                **RATE_AXES,
            ),
            Grid(
                "Accuracy, F1, kappa and macro averages, {rows} rows against four times as many",
                measure_average_coverage,
                1000,
                classes=[2, 5],
                **AXES,
            ),
        ],
    ),
    Table(
        "Any `p_adjusted` under 0.05",
        [FALSE_ALARMS],
        [
            Grid(
                "`gaps`, 20 equal groups of 100 or 500 rows",
                measure_group_false_alarms,
                1000,
                reference=[None, 0],
                **AXES,
            ),
            Grid(
                "`compare`, 10 equal candidates on 100 or 500 rows",
                measure_model_false_alarms,
                1000,
                **AXES,
            ),
        ],
    ),
]

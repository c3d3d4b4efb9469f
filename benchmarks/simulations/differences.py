"""The false positive rate of `compare`, and the coverage of its interval."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    REJECTED,
    WIDTH,
    Grid,
    Table,
)
from benchmarks.simulations.models import (
    BOOLEANS,
    GRID,
    build_run_log,
    compute_class_priors,
    compute_true_values,
    predict_labels,
    summarize_intervals,
)
from polars_f1 import Metrics
from polars_f1.metrics.label_metrics import LABEL_METRICS, PerClassMetric

AVERAGES = ["f1_macro", "precision_macro", "recall_macro", "f1_weighted", "precision_weighted"]
COMPARED_METRICS = ["accuracy", "mcc", "kappa", "balanced_accuracy", "f1_micro", *AVERAGES]
PER_CLASS_METRICS = [
    name for name, each in LABEL_METRICS.items() if isinstance(each, PerClassMetric)
]
ALL_METRICS = [*COMPARED_METRICS, "hamming_loss", *PER_CLASS_METRICS]


def _measure_rejection_rate(rng, y, rows, runs, classes, accuracy, weighted, metrics):
    a, b = (predict_labels(rng, y, classes, accuracy) for _ in "ab")
    log = Metrics(build_run_log(rng, rows, runs, y=y, a=a, b=b))
    options = {"by": "run", "weight": "w" if weighted else None, "pos_label": classes - 1}
    table = log.compare("y", "a", "b", metrics=metrics, **options)
    rejected = (pl.col("p_value") < 0.05).fill_null(False).mean()
    return table.group_by("metric").agg(rejected=rejected).collect()


def measure_rejections(classes, rows, accuracy, skewed, weighted, runs):
    """How often two independent, equally good models are found to differ at the 5% level."""
    rng = np.random.default_rng(0)
    y = rng.choice(classes, rows * runs, p=compute_class_priors(classes, rows, skewed))
    return _measure_rejection_rate(
        rng, y, rows, runs, classes, accuracy, weighted, COMPARED_METRICS
    )


def measure_rare_class_rejections(positives, accuracy, weighted, runs, rows=500):
    y = np.tile(np.arange(rows) < positives, runs).astype(int)
    return _measure_rejection_rate(
        np.random.default_rng(0), y, rows, runs, 2, accuracy, weighted, ALL_METRICS
    )


def measure_tiny_class_rejections(accuracy, weighted, runs, classes=300, rows_per_class=2):
    y, rng = np.tile(np.arange(classes), rows_per_class * runs), np.random.default_rng(0)
    return _measure_rejection_rate(
        rng, y, classes * rows_per_class, runs, classes, accuracy, weighted, COMPARED_METRICS
    )


def measure_difference_coverage(classes, rows, accuracy, skewed, weighted, gain, runs):
    """The candidate copies the baseline on half the rows, then fixes `gain` of its errors."""
    rng = np.random.default_rng(0)
    priors = compute_class_priors(classes, rows, skewed)
    y = rng.choice(classes, rows * runs, p=priors)
    a, b = (predict_labels(rng, y, classes, accuracy) for _ in "ab")
    b = np.where(rng.random(len(y)) < 0.5, a, b)
    b = np.where(rng.random(len(y)) < gain, y, b)
    before, after = (
        compute_true_values(priors, 1 - (1 - accuracy) * left, metrics=COMPARED_METRICS)
        for left in (1, 1 - gain)
    )
    log = Metrics(build_run_log(rng, rows, runs, y=y, a=a, b=b))
    table = log.compare(
        "y", "a", "b", metrics=COMPARED_METRICS, by="run", weight="w" if weighted else None
    )
    return pl.DataFrame(
        summarize_intervals(
            name, part["difference"], part["low"], part["high"], after[name] - before[name]
        )
        for (name,), part in table.collect().group_by("metric")
    )


TABLES = [
    Table(
        "Two equally good models",
        [REJECTED],
        [
            Grid(
                "2 to 20 classes, {rows:,} rows, {weighted}",
                measure_rejections,
                1000,
                weighted=BOOLEANS,
                rows=[500, 2000],
                **GRID,
            ),
            Grid(
                "{positives} of 500 rows positive, every label metric",
                measure_rare_class_rejections,
                1000,
                positives=[1, 2, 3, 5, 10, 30],
                accuracy=GRID["accuracy"],
                weighted=BOOLEANS,
            ),
            Grid(
                "300 classes of 2 rows, {weighted}",
                measure_tiny_class_rejections,
                500,
                weighted=BOOLEANS,
                accuracy=GRID["accuracy"],
            ),
        ],
    ),
    Table(
        "Interval of the difference",
        [COVERAGE, WIDTH],
        [
            Grid(
                "2 to 20 classes, {rows:,} rows, {weighted}",
                measure_difference_coverage,
                1000,
                weighted=BOOLEANS,
                rows=[200, 1000],
                gain=[0.0, 0.5],
                **GRID | {"accuracy": [0.6, 0.9, 0.97]},
            ),
        ],
    ),
]

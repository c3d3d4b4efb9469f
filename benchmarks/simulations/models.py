"""Models whose true metrics are known, and what to measure on their simulated logs."""

import numpy as np
import polars as pl

from polars_f1 import Metrics

BOOLEANS = [False, True]
GRID = {"classes": [2, 5, 20], "accuracy": [0.6, 0.8, 0.9, 0.97], "skewed": BOOLEANS}


def compute_class_priors(classes, rows, skewed):
    """Skewed priors decay as 1/rank, with a minimum expected count of ten rows."""
    floor = min(10 / rows, 1 / classes)
    shape = 1 / np.arange(1, classes + 1) if skewed else np.ones(classes)
    return floor + (1 - floor * classes) * shape / shape.sum()


def predict_labels(rng, truth, classes, accuracy):
    other = (truth + rng.integers(1, classes, len(truth))) % classes
    return np.where(rng.random(len(truth)) < accuracy, truth, other)


def compute_true_values(priors, accuracy, **options):
    """Return the population metrics of `predict_labels`."""
    classes = len(priors)
    true, predicted = np.divmod(np.arange(classes**2), classes)
    probability = priors[true] * np.where(
        true == predicted, accuracy, (1 - accuracy) / (classes - 1)
    )
    population = pl.DataFrame({"y": true, "p": predicted, "w": probability})
    return Metrics(population).summary("y", "p", weight="w", **options).collect().row(0, named=True)


def build_run_log(rng, rows, runs, **columns):
    """One log for each `run`, with lognormal weights `w`."""
    return pl.DataFrame(columns).with_columns(
        run=pl.int_range(rows * runs) // rows, w=rng.lognormal(size=rows * runs)
    )


def summarize_intervals(metric, value, low, high, truth):
    """Return coverage, mean width over the true width, and the proportion of non-null intervals.

    The true width is that of the middle 95% of the estimates.
    """
    assert ((low <= value) & (value <= high)).all(), metric
    true_width = value.quantile(0.975, "linear") - value.quantile(0.025, "linear")
    widths = (high - low).drop_nulls()
    return {
        "metric": metric,
        "coverage": ((low <= truth) & (truth <= high)).mean(),
        "width": widths.mean() / true_width if true_width and len(widths) else None,
        "given": low.count() / len(low),
    }


def summarize_metric_intervals(summary, truth, metrics):
    rows = [
        summarize_intervals(
            name, *(summary[name + end] for end in ("", "_low", "_high")), truth[name]
        )
        for name in metrics
    ]
    return pl.DataFrame(rows, schema_overrides={"coverage": pl.Float64, "width": pl.Float64})

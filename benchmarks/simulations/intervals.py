"""The coverage and the width of the intervals of one model."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    WIDTH,
    WITH_INTERVAL,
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
    summarize_metric_intervals,
)
from polars_f1 import Metrics

AVERAGES = ["f1_macro", "precision_macro", "recall_macro", "f1_weighted"]
METRICS = ["accuracy", *AVERAGES, "mcc", "kappa", "f1"]
SET_METRICS = ["accuracy", "hamming_loss", "f1_micro", "f1_macro", "f1_samples", "f1"]


def measure_coverage(classes, rows, accuracy, skewed, weighted, runs, metrics=METRICS):
    rng = np.random.default_rng(0)
    priors = compute_class_priors(classes, rows, skewed)
    options = {"metrics": metrics, "pos_label": classes - 1}
    y = rng.choice(classes, rows * runs, p=priors)
    log = Metrics(build_run_log(rng, rows, runs, y=y, p=predict_labels(rng, y, classes, accuracy)))
    table = log.summary("y", "p", by="run", weight="w" if weighted else None, ci=0.95, **options)
    return summarize_metric_intervals(
        table.collect(), compute_true_values(priors, accuracy, **options), metrics
    )


def measure_label_set_coverage(labels, rows, accuracy, weighted, runs, population=2_000_000):
    rng = np.random.default_rng(0)

    def draw_log(rows, runs):
        # A row's labels share a difficulty, so that they are not independent.
        true = rng.random((labels, rows * runs)) < np.linspace(0.4, 0.1, labels)[:, None]
        flipped = rng.random(true.shape) < (1 - accuracy) * 2 * rng.random(rows * runs)
        columns = {f"y{i}": true[i] for i in range(labels)}
        columns |= {f"p{i}": true[i] ^ flipped[i] for i in range(labels)}
        return Metrics(build_run_log(rng, rows, runs, **columns))

    sets = [{i: f"{side}{i}" for i in range(labels)} for side in "yp"]
    options = {"metrics": SET_METRICS, "pos_label": labels - 1}
    truth = draw_log(population, 1).summary(*sets, **options).collect().row(0, named=True)
    weight = "w" if weighted else None
    table = draw_log(rows, runs).summary(*sets, by="run", weight=weight, ci=0.95, **options)
    return summarize_metric_intervals(table.collect(), truth, SET_METRICS)


def measure_many_class_coverage(classes, rows_per_class, accuracy, runs):
    table = measure_coverage(classes, classes * rows_per_class, accuracy, False, False, runs)
    families = {"f1": "F1 of one class"} | dict.fromkeys(AVERAGES, "averages")
    family = pl.col("metric").replace_strict(families, default="accuracy, MCC, kappa")
    return table.with_columns(family=family)


TABLES = [
    Table(
        "One model",
        [COVERAGE, WIDTH],
        [
            Grid(
                "2 to 20 classes, {rows:,} rows, {weighted}",
                measure_coverage,
                2000,
                weighted=BOOLEANS,
                rows=[200, 1000],
                **GRID,
            ),
            Grid(
                "Sets of 3 and 10 labels, 200 and 1,000 rows, {weighted}",
                measure_label_set_coverage,
                1000,
                weighted=BOOLEANS,
                labels=[3, 10],
                rows=[200, 1000],
                accuracy=[0.8, 0.97],
            ),
        ],
    ),
    Table(
        "100 and 500 classes",
        [COVERAGE, WIDTH, WITH_INTERVAL],
        [
            Grid(
                "{rows_per_class} rows per class: {family}",
                measure_many_class_coverage,
                300,
                rows_per_class=[2, 5, 10, 30],
                classes=[100, 500],
                accuracy=GRID["accuracy"],
            ),
        ],
    ),
]

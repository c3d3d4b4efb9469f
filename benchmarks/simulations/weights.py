"""The intervals under weights that depend on the outcome, as they do in a sample of a log."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    WIDTH,
    Grid,
    Table,
)
from benchmarks.simulations.models import summarize_metric_intervals
from polars_f1 import Metrics

METRICS = ["precision", "recall", "f1", "accuracy", "f1_macro", "mcc", "fpr"]
# Each gives the probability that a row is labelled, from its truth, its prediction, and the alert
# of an older model. Its weight is the inverse.
DESIGNS = {
    "lognormal": lambda y, p, old: np.full(len(y), 0.01),
    "every alert and 1% of the rest": lambda y, p, old: np.where(p, 1.0, 0.01),
    "case-control": lambda y, p, old: np.where(y, 1.0, 0.01),
    "an older model's alerts and 1%": lambda y, p, old: np.where(old, 1.0, 0.01),
}


def measure_sampled_coverage(design, traffic, prevalence, recall, runs):
    rng = np.random.default_rng(0)
    y, p, old = (bits.ravel() for bits in np.indices((2, 2, 2)))
    alerts = np.where(y, recall, prevalence / 4)
    probability = np.where(y, prevalence, 1 - prevalence) * np.where(p, alerts, 1 - alerts)
    probability *= np.where(old == p, np.where(p, 0.9, 0.999), np.where(p, 0.1, 0.001))
    cells = pl.DataFrame({"y": y, "p": p, "w": probability})
    truth = Metrics(cells).summary("y", "p", metrics=METRICS, weight="w").collect()
    sampling_rate = DESIGNS[design](y, p, old)
    counts = rng.poisson(traffic * probability * sampling_rate, (runs, len(probability)))
    log = cells.with_columns(w=1 / sampling_rate)[
        np.tile(np.arange(len(probability)), runs)
    ].with_columns(run=pl.int_range(counts.size) // len(probability), n=counts.ravel())
    if design == "lognormal":
        log = log[np.repeat(np.arange(counts.size), counts.ravel())]
        log = log.with_columns(w=rng.lognormal(size=len(log)), n=1)
    table = Metrics(log).summary(
        "y", "p", metrics=METRICS, by="run", weight="w", count="n", ci=0.95
    )
    return summarize_metric_intervals(table.collect(), truth.row(0, named=True), METRICS)


TABLES = [
    Table(
        "Sampling design",
        [COVERAGE, WIDTH],
        [
            Grid(
                "{design}, from {traffic:,} rows",
                measure_sampled_coverage,
                2000,
                design=list(DESIGNS),
                traffic=[30_000, 100_000, 300_000],
                prevalence=[0.02, 0.1],
                recall=[0.6, 0.9],
            ),
        ],
    ),
]

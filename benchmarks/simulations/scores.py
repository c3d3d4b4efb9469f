"""The intervals and tests of the metrics of scores, on common and on rare positives."""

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
    build_run_log,
    summarize_metric_intervals,
)
from polars_f1 import Metrics

METRICS = ["roc_auc", "average_precision", "log_loss", "brier", "ece"]


def generate_probabilities(rng, y, prevalence, separation):
    """They are calibrated: the positives' normal scores lie `separation` above the negatives'."""
    logit = separation * (rng.normal(separation * y) - separation / 2)
    return 1 / (1 + np.exp(-logit) * (1 - prevalence) / prevalence)


def _generate_log(rng, rows, runs, prevalence, separation):
    y = rng.random(rows * runs) < prevalence
    a, b = (generate_probabilities(rng, y, prevalence, separation) for _ in "ab")
    return Metrics(build_run_log(rng, rows, runs, y=y, a=a, b=b))


def measure_score_coverage(rows, prevalence, separation, weighted, runs, metrics=METRICS):
    rng = np.random.default_rng(0)
    population = _generate_log(rng, 2_000_000, 1, prevalence, separation).summary(
        "y", "a", metrics=metrics
    )
    truth = population.collect().row(0, named=True) | {"ece": 0.0}
    table = _generate_log(rng, rows, runs, prevalence, separation).summary(
        "y", "a", metrics=metrics, by="run", weight="w" if weighted else None, ci=0.95
    )
    return summarize_metric_intervals(table.collect(), truth, metrics)


def measure_score_rejections(rows, prevalence, separation, weighted, runs):
    log = _generate_log(np.random.default_rng(0), rows, runs, prevalence, separation)
    table = log.compare("y", "a", "b", metrics=METRICS, by="run", weight="w" if weighted else None)
    rejected = (pl.col("p_value") < 0.05).fill_null(False).mean()
    return table.group_by("metric").agg(rejected=rejected).collect()


def measure_score_inference(**point):
    return measure_score_coverage(**point).join(measure_score_rejections(**point), on="metric")


TABLES = [
    Table(
        "Scores, weighted and unweighted",
        [COVERAGE, WIDTH, REJECTED],
        [
            Grid(
                f"`{{metric}}`, {rows * prevalence:.0f} positives in {rows:,} rows",
                measure_score_inference,
                600,
                rows=[rows],
                prevalence=[prevalence],
                separation=[1.0, 2.5],
                weighted=BOOLEANS,
            )
            for rows, prevalence in [(300, 0.3), (5000, 0.01), (1000, 0.01)]
        ],
    ),
]

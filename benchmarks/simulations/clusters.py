"""Intervals and tests where each user has a random effect on accuracy and class prior."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    REJECTED,
    Grid,
    Table,
)
from benchmarks.simulations.models import (
    BOOLEANS,
    summarize_intervals,
    summarize_metric_intervals,
)
from polars_f1 import Metrics

LABEL_METRICS = ["accuracy", "f1", "f1_macro", "mcc"]
METRICS = [*LABEL_METRICS, "roc_auc", "brier"]
THRESHOLD_OPTIONS = {"threshold": 0.5}


def generate_user_log(rng, clusters, uneven, runs, mean_size=20):
    """`a` and `b` have equal accuracy and independent user effects. `c` is more accurate."""
    users = clusters * runs
    spread = rng.lognormal(-0.5, 1, users) if uneven else np.ones(users)
    user = np.repeat(np.arange(users), np.ceil(mean_size * spread).astype(int))
    y = rng.random(len(user)) < rng.beta(4, 6, users)[user]
    shared = rng.normal(0, 0.4, users)

    def generate_scores(skill):
        own = (skill + shared + rng.normal(0, 0.3, users))[user]
        return 1 / (1 + np.exp(-rng.normal(own * (2 * y - 1))))

    columns = {
        "y": y,
        "a": generate_scores(0.9),
        "b": generate_scores(0.9),
        "c": generate_scores(1.2),
    }
    return pl.DataFrame(columns).with_columns(
        user=user,
        run=user // clusters,
        week=rng.random(len(user)) < 0.5,
        group=user % 2 == 0,
    )


@cache
def compute_true_values(uneven, model, metrics):
    log = Metrics(generate_user_log(np.random.default_rng(1), 100_000, uneven, 1))
    return (
        log.summary("y", model, metrics=metrics, **THRESHOLD_OPTIONS).collect().row(0, named=True)
    )


def measure_cluster_coverage(clusters, uneven, runs, metrics=METRICS, cluster="user"):
    log = Metrics(generate_user_log(np.random.default_rng(0), clusters, uneven, runs))
    table = log.summary(
        "y", "a", metrics=metrics, by="run", cluster=cluster, ci=0.95, **THRESHOLD_OPTIONS
    )
    return summarize_metric_intervals(
        table.collect(), compute_true_values(uneven, "a", tuple(metrics)), metrics
    )


def measure_difference_coverage(clusters, uneven, runs, metrics=METRICS):
    log = Metrics(generate_user_log(np.random.default_rng(0), clusters, uneven, runs))
    before, after = (compute_true_values(uneven, model, tuple(metrics)) for model in "ac")
    table = log.compare(
        "y", "a", "c", metrics=metrics, by="run", cluster="user", **THRESHOLD_OPTIONS
    )
    return pl.DataFrame(
        summarize_intervals(
            name, part["difference"], part["low"], part["high"], after[name] - before[name]
        )
        for (name,), part in table.collect().group_by("metric")
    )


def measure_cluster_rejections(clusters, uneven, sides, runs, metrics=METRICS, cluster="user"):
    """The `sides` are two "models"; two "week"s, which users span; or two "group"s of users."""
    users = clusters * (2 if sides == "group" else 1)
    log = Metrics(generate_user_log(np.random.default_rng(0), users, uneven, runs))
    options = {"metrics": metrics, "by": "run", "cluster": cluster, **THRESHOLD_OPTIONS}
    if sides == "models":
        table = log.compare("y", "a", "b", **options)
    else:
        table = log.gaps("y", "a", between=sides, reference=False, **options)
    rejected = (pl.col("p_value") < 0.05).fill_null(False).mean()
    return table.group_by("metric").agg(rejected=rejected).collect()


def generate_failure_log(is_failing, row_counts, cluster_count):
    """Two rows of counts a user. `a` is always right, and `b` is wrong where `is_failing`."""
    user = np.repeat(np.arange(len(is_failing)), 2)
    y = np.arange(len(user)) % 2 == 0
    scores = {"a": np.where(y, 0.99, 0.01), "b": np.where(y ^ is_failing[user], 0.99, 0.01)}
    columns = {"y": y, **scores, "n": row_counts[user] // 2, "user": user}
    return pl.DataFrame(columns).with_columns(run=pl.col("user") // cluster_count)


def measure_failure_coverage(clusters, failure_rate, uneven, method, runs, metrics=METRICS):
    """Each user fails on every row with probability `failure_rate`, and otherwise on none."""
    rng, user_count = np.random.default_rng(0), clusters * runs
    scale = rng.lognormal(-0.5, 1, user_count) if uneven else np.ones(user_count)
    is_failing = rng.random(user_count) < failure_rate
    log = generate_failure_log(is_failing, 2 * np.ceil(50 * scale).astype(int), clusters)
    weights = 2 * np.round([1e6 * failure_rate, 1e6 * (1 - failure_rate)]).astype(int)
    population = Metrics(generate_failure_log(np.array([True, False]), weights, 2))
    options = {"metrics": metrics, "count": "n", **THRESHOLD_OPTIONS}
    before, after = (
        population.summary("y", m, **options).collect().row(0, named=True) for m in "ab"
    )
    options |= {"by": "run", "cluster": "user", "ci": 0.95}
    if method == "summary":
        return summarize_metric_intervals(
            Metrics(log).summary("y", "b", **options).collect(), after, metrics
        )
    if method == "compare":
        table = Metrics(log).compare("y", "a", "b", **options)
    else:
        weeks = log.unpivot(["a", "b"], index=["y", "n", "user", "run"], variable_name="week")
        table = Metrics(weeks).gaps("y", "value", between="week", reference="a", **options)
    return pl.DataFrame(
        summarize_intervals(
            name, part["difference"], part["low"], part["high"], after[name] - before[name]
        )
        for (name,), part in table.collect().group_by("metric")
    )


AXES = {"clusters": [30, 100], "uneven": BOOLEANS}
FAILURE_AXES = {
    "method": ["summary", "compare", "gaps"],
    "uneven": BOOLEANS,
    "failure_rate": [0.02, 0.05, 0.15],
}
TABLES = [
    Table(
        "Users differ in accuracy",
        [COVERAGE],
        [
            Grid(
                "One model, {clusters} clusters, {uneven}", measure_cluster_coverage, 1000, **AXES
            ),
            Grid(
                "Difference of two models, {clusters} clusters, {uneven}",
                measure_difference_coverage,
                1000,
                **AXES,
            ),
        ],
    ),
    Table(
        "No true difference, 30 and 100 clusters",
        [REJECTED],
        [
            Grid("`compare`, {uneven}", measure_cluster_rejections, 1000, sides=["models"], **AXES),
            Grid(
                "`gaps` between two {sides}s, {uneven}",
                measure_cluster_rejections,
                1000,
                sides=["week", "group"],
                **AXES,
            ),
            Grid(
                "`compare` **without** `cluster`",
                measure_cluster_rejections,
                1000,
                sides=["models"],
                cluster=[None],
                **AXES,
            ),
        ],
    ),
    Table(
        "2% to 15% of clusters fail on every row",
        [COVERAGE],
        [
            Grid(
                "`{method}`, 10 to 100 clusters, {uneven}",
                measure_failure_coverage,
                500,
                clusters=[10, 30, 100],
                **FAILURE_AXES,
            ),
            Grid(
                "`{method}` of log loss and average precision, 30 clusters, {uneven}",
                measure_failure_coverage,
                500,
                clusters=[30],
                metrics=[["log_loss", "average_precision"]],
                **FAILURE_AXES,
            ),
        ],
    ),
]

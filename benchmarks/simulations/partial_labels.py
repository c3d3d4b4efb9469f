"""Coverage and width of intervals on partly labelled logs: reviewed alerts, and judges."""

import numpy as np
import polars as pl
from ppi_py import ppi_mean_ci

import polars_f1  # noqa: F401 - it registers the namespace
from benchmarks.simulations.grids import (
    COVERAGE,
    WITH_INTERVAL,
    Column,
    Grid,
    Table,
)

ROW_COUNT = 100_000
# The label rates of the rows without an alert in each stratum, and the options of `summary`.
ALERT_DESIGNS = {
    "1% of the rest": ([0.01, 0.01], {"missing_labels": "reweight"}),
    "0.5% or 5% of the rest, by stratum": ([0.005, 0.05], {"label_strata": "stratum"}),
}
# The probability that the judge gives the true class, and that it copies the model instead.
JUDGES = {"good": (0.97, 0.0), "poor": (0.75, 0.0), "useless": (None, 0.0), "lenient": (0.97, 0.4)}


def build_error_matrix(class_count, accuracy):
    matrix = np.full((class_count, class_count), (1 - accuracy) / (class_count - 1))
    np.fill_diagonal(matrix, accuracy)
    return matrix


def build_judge_population(class_count, judge):
    """The probability of each true class, prediction and judge's label."""
    accuracy, copy_rate = JUDGES[judge]
    prior = 1 / np.sqrt(np.arange(1, class_count + 1))
    model = build_error_matrix(class_count, 0.8)
    own_labels = build_error_matrix(class_count, accuracy or 1 / class_count)
    labels = (1 - copy_rate) * own_labels[:, None, :] + copy_rate * np.eye(class_count)[None]
    return prior[:, None, None] / prior.sum() * model[:, :, None] * labels


def draw_logs(population, label_rates, runs):
    """Counts of `runs` logs. `label_rates` is broadcast over the cells of `population`."""
    rng = np.random.default_rng(0)
    counts = rng.multinomial(ROW_COUNT, population.ravel(), runs)
    labelled = rng.binomial(counts, np.broadcast_to(label_rates, population.shape).ravel())
    shape = (runs, *population.shape)
    unlabelled = (counts - labelled).reshape(shape).sum(axis=1)

    def to_frame(array, names):
        indices = np.nonzero(array)
        return pl.DataFrame({**dict(zip(names, indices, strict=True)), "n": array[indices]})

    tables = [
        to_frame(labelled.reshape(shape), ["replicate", "y", "p", "stratum"]),
        to_frame(unlabelled, ["replicate", "p", "stratum"]),
    ]
    return pl.concat(tables, how="diagonal")


def measure_intervals(population, logs, metric, **options):
    y, p = np.indices(population.shape[:2]).reshape(2, -1)
    exact = pl.DataFrame({"y": y, "p": p, "w": population.sum(axis=2).ravel()})
    truth = exact.metrics.summary("y", "p", metrics=metric, weight="w").collect()[metric].item()
    arguments = {"metrics": metric, "ci": 0.95, "by": "replicate", "count": "n"}
    table = logs.metrics.summary("y", "p", **arguments, **options).collect()
    low, high = pl.col(f"{metric}_low"), pl.col(f"{metric}_high")
    return table.select(
        given=low.is_not_null().mean(),
        coverage=((low <= truth) & (truth <= high)).mean(),
        width=(high - low).mean(),
    ).row(0, named=True)


def measure_alert_coverage(design, runs):
    """All alerts are labelled, and the other rows at a rate that may differ by stratum."""
    outcomes = np.array([[0.955, 0.015], [0.008, 0.022]])
    # Stratum 1 has most of the misses.
    shares = np.array([[[0.7, 0.3], [0.5, 0.5]], [[0.2, 0.8], [0.5, 0.5]]])
    population = outcomes[:, :, None] * shares
    rates, options = ALERT_DESIGNS[design]
    logs = draw_logs(population, np.array([rates, [1.0, 1.0]]), runs)
    metrics = ("f1", "recall", "accuracy")
    return [measure_intervals(population, logs, metric, **options) for metric in metrics]


def measure_judge_coverage(class_count, judge, label_count, runs):
    population = build_judge_population(class_count, judge)
    logs = draw_logs(population, label_count / ROW_COUNT, runs)
    rows = []
    for metric in ("accuracy", "f1_macro"):
        result = measure_intervals(population, logs, metric, label_strata="stratum")
        gold = measure_intervals(population, logs, metric, missing_labels="drop")
        ratio = result["width"] and gold["width"] and result["width"] / gold["width"]
        rows.append(result | {"over_gold": ratio})
    return rows


def compare_with_ppi(class_count, label_count, runs):
    """The mean width of the interval of accuracy, over that of power-tuned PPI."""
    population = build_judge_population(class_count, "good")
    logs = draw_logs(population, label_count / ROW_COUNT, runs)
    widths = []
    for log in logs.partition_by("replicate"):
        rows = log[np.repeat(np.arange(len(log)), log["n"])].select(
            gold=(pl.col("y") == pl.col("p")).cast(pl.Float64),
            judge_correct=(pl.col("stratum") == pl.col("p")).cast(pl.Float64),
        )
        gold, judge_correct = rows.drop_nulls().to_numpy().T
        others = rows.filter(pl.col("gold").is_null())["judge_correct"].to_numpy()
        low, high = ppi_mean_ci(gold, judge_correct, others, alpha=0.05)
        widths.append((high - low).item())
    width = measure_intervals(population, logs, "accuracy", label_strata="stratum")["width"]
    return width / np.mean(widths)


AXES = {"label_count": [100, 300, 1_000], "class_count": [2, 5, 20]}
TABLES = [
    Table(
        "Reviewed alerts",
        [COVERAGE, WITH_INTERVAL],
        [Grid("Every alert and {design}", measure_alert_coverage, 400, design=list(ALERT_DESIGNS))],
    ),
    Table(
        "A judge, 2 to 20 classes",
        [COVERAGE, WITH_INTERVAL, Column("over_gold", "Width relative to gold labels alone", 1, 2)],
        [
            Grid(
                "{judge} judge, {label_count:,} gold labels",
                measure_judge_coverage,
                400,
                judge=list(JUDGES),
                **AXES,
            )
        ],
    ),
    Table(
        "Accuracy with a good judge",
        [Column("over_ppi", "Width relative to PPI", 1, 2)],
        [Grid("{label_count:,} gold labels", compare_with_ppi, 40, **AXES)],
    ),
]

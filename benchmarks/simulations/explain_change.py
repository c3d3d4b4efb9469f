"""The coverage of the effects of `explain_change`, its false alarms, and its power."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    FALSE_ALARMS,
    Column,
    Grid,
    Table,
)
from polars_f1 import Metrics, numeric_ranges

AXES = ["week", "country", "device", "y", "p"]
DEVICE_COUNT = 3
CLASS_PRIORS = {
    "accuracy": (0.5, 0.3, 0.2),
    "f1_macro": (0.5, 0.3, 0.2),
    "f1": (0.95, 0.05),
    "mcc": (0.7, 0.3),
}
# The index of each planted segment in `AXES[1:4]`, and its keys in the result.
SEGMENTS = {
    "keys": (np.s_[1, 1, :], {"country": 1, "device": 1, "sliced_by": "country,device"}),
    "class": (np.s_[:, 1, 1], {"device": 1, "label": 1, "sliced_by": "device,label"}),
}


@dataclass(frozen=True)
class Scenario:
    """Country 0 has three times the error rate, and each class 20% more than the one before.

    In week 1, the shifts multiply the odds of country 0 and of class 1, and the regressions are
    added to the error rates. `design` is "rows", "weights", "nested" (each cluster is in one week)
    or "spanning" (each cluster is in both).
    """

    metric: str = "accuracy"
    row_counts: tuple[int, int] = (10_000, 10_000)
    design: str = "rows"
    country_count: int = 5
    cluster_count: int = 200
    error_rate: float = 0.08
    country_shift: float = 1
    class_shift: float = 1
    general_regression: float = 0
    segment_regression: float = 0
    segment: str = "keys"


DESIGNS = {
    "small": {"row_counts": (500, 500)},
    "large": {"row_counts": (100_000, 100_000)},
    "sparse": {"row_counts": (1_000, 1_000), "country_count": 30},
    "unequal": {"row_counts": (20_000, 1_000)},
    "weights": {"design": "weights"},
    "nested": {"design": "nested"},
    "spanning": {"design": "spanning"},
}


def compute_probabilities(scenario, difficulty=1.0):
    """The probability of each cell of `AXES` in its week. `difficulty` multiplies error rates."""
    priors = np.array(CLASS_PRIORS[scenario.metric])
    shares = np.ones((2, scenario.country_count, DEVICE_COUNT, len(priors))) * priors
    errors = np.ones_like(shares) * scenario.error_rate * (1 + 0.2 * np.arange(len(priors)))
    shares[1, 0] *= scenario.country_shift
    shares[1, :, :, 1] *= scenario.class_shift
    shares /= shares.sum(axis=(1, 2, 3), keepdims=True)
    errors[:, 0] *= 3
    errors[1] += scenario.general_regression
    errors[1][SEGMENTS[scenario.segment][0]] += scenario.segment_regression
    errors = errors[..., None] * difficulty
    rates = np.where(np.eye(len(priors)), 1 - errors, errors / (len(priors) - 1))
    return shares[..., None] * rates


def _convert_to_frame(counts, names):
    indices = np.nonzero(counts)
    return pl.DataFrame({**dict(zip(names, indices, strict=True)), "n": counts[indices]})


def _draw_rows(rng, scenario, runs, proportion=1.0):
    probabilities = compute_probabilities(scenario)
    weeks = [
        rng.multinomial(round(row_count * proportion), cells.ravel(), runs)
        for row_count, cells in zip(scenario.row_counts, probabilities, strict=True)
    ]
    return _convert_to_frame(np.stack(weeks, 1).reshape(-1, *probabilities.shape), ["run", *AXES])


def _draw_clusters(rng, scenario, runs):
    """A user has one country, one device, and 0.4 or 1.6 times the error rates."""
    shape = (runs, scenario.cluster_count)
    sizes = (scenario.country_count, DEVICE_COUNT, 2)
    country, device, is_hard = (rng.integers(size, size=shape) for size in sizes)
    probabilities = np.stack([compute_probabilities(scenario, each) for each in (0.4, 1.6)])
    means = probabilities[is_hard, :, country, device] * scenario.country_count * DEVICE_COUNT
    means *= np.reshape(scenario.row_counts, (2, 1, 1)) / scenario.cluster_count
    if scenario.design == "nested":
        means *= 2 * np.eye(2)[np.arange(scenario.cluster_count) % 2, :, None, None]
    log = _convert_to_frame(rng.poisson(means), ["run", "user", "week", "y", "p"])
    users = log["run"].to_numpy(), log["user"].to_numpy()
    return log.with_columns(country=country[users], device=device[users])


def _explain_log(log, metric, **options):
    options = {"among": ["country", "device"], "metric": metric, **options}
    if metric == "f1":
        options["pos_label"] = 1
    return Metrics(log).explain_change("y", "p", between="week", reference=0, **options).collect()


def explain_runs(scenario, runs, **options):
    rng = np.random.default_rng(0)
    if scenario.design == "rows":
        log = _draw_rows(rng, scenario, runs)
    elif scenario.design == "weights":
        log = pl.concat(
            _draw_rows(rng, scenario, runs, proportion).with_columns(w=weight)
            for weight, proportion in [(1.0, 0.9), (8.0, 0.1)]
        )
        options["weight"] = "w"
    else:
        log = _draw_clusters(rng, scenario, runs)
        options["cluster"] = "user"
    return _explain_log(log, scenario.metric, by="run", count="n", **options)


def explain_population(scenario, top=0):
    log = _convert_to_frame(compute_probabilities(scenario) * 1e9, AXES)
    return _explain_log(log, scenario.metric, weight="n", top=top)


def _compute_coverage(table, expected):
    covers = pl.lit(expected).is_between(pl.col("low"), pl.col("high"))
    return table.select(covers.fill_null(False).mean()).item()


def measure_coverage(scenario, runs):
    """The coverage of each effect. Without a regression, the true performance effect is 0."""
    table = explain_runs(scenario, runs, top=0)
    expected = dict(explain_population(scenario).select("kind", "effect").rows())
    return {
        kind: _compute_coverage(table.filter(kind=kind), expected[kind])
        for kind in ("total", "mix", "performance")
    }


def measure_segment_coverage(scenario, runs):
    """How often the planted segment is listed, and the coverage of its effect if it is."""
    keys = {"kind": "segment_performance", **SEGMENTS[scenario.segment][1]}
    table = explain_runs(scenario, runs, top=2).filter(**keys)
    expected = explain_population(scenario, top=2).filter(**keys)["effect"].item()
    return {"listed": len(table) / runs, "segment": _compute_coverage(table, expected)}


def measure_false_alarms(scenario, runs, **options):
    table = explain_runs(scenario, runs, **options)
    segments = table.filter(pl.col("kind").str.starts_with("segment"))
    return segments.filter(pl.col("p_adjusted") < 0.05)["run"].n_unique() / runs


def plant_regression(scenario):
    """Set `segment_regression` so that it causes a third of the drop, by linear interpolation."""
    before, after = (
        explain_population(replace(scenario, segment_regression=each))["effect"][0]
        for each in (0, 0.1)
    )
    return replace(scenario, segment_regression=0.1 * before / 2 / (after - before))


def measure_power(scenario, runs):
    """How often the planted segment comes first."""
    table = explain_runs(plant_regression(scenario), runs).filter(kind="segment_performance")
    first = table.unique("run", keep="first")
    return len(first.filter(**SEGMENTS[scenario.segment][1])) / runs


def define_grid(text, measure, runs, designs=DESIGNS, metrics=tuple(CLASS_PRIORS), **fields):
    """A grid that calls `measure` on a `Scenario` with `fields`, for each design and metric."""

    def simulate(design, metric, runs):
        return measure(Scenario(metric, **designs[design], **fields), runs)

    return Grid(text, simulate, runs, design=list(designs), metric=metrics)


CHANGES = {
    "Countries and predictions change": {"country_shift": 2, "general_regression": 0.03},
    "Only countries change": {"country_shift": 3},
    "Only prevalence changes": {"class_shift": 2},
}
RARE_ERROR_DESIGNS = {
    "rare errors": {"error_rate": 0.002},
    "rare errors, unequal": {"error_rate": 0.002, **DESIGNS["unequal"]},
}
# With the general regression, each of the three causes has about a third of the drop.
OTHER_CAUSES = {
    "a mix shift": {"country_shift": 2},
    "a mix shift and a general regression": {"country_shift": 1.45, "general_regression": 0.012},
}
F1_METRICS = ["f1_macro", "f1"]
TABLES = [
    Table(
        "Coverage of the effects, seven designs",
        [Column(kind, f"`{kind}`, %") for kind in ("total", "mix", "performance")],
        [define_grid(text, measure_coverage, 500, **change) for text, change in CHANGES.items()],
    ),
    Table(
        "One segment regresses",
        [Column("listed", "In the top two, %"), Column("segment", "Coverage if listed, %")],
        [
            define_grid(
                "{design}",
                measure_segment_coverage,
                200,
                country_shift=2,
                segment_regression=0.3,
                segment="class",
            )
        ],
    ),
    Table(
        "Nothing changes",
        [FALSE_ALARMS],
        [
            define_grid(
                "{design}", measure_false_alarms, 400, DESIGNS | RARE_ERROR_DESIGNS, F1_METRICS
            ),
            define_grid(
                "{design}",
                partial(measure_false_alarms, among=[numeric_ranges("country"), "device"]),
                400,
                {"numeric ranges": {"country_count": 12}},
                F1_METRICS,
            ),
        ],
    ),
    Table(
        "A segment causes a third of the drop, 100,000 rows per period",
        [Column("first", "Listed first, %")],
        [
            define_grid(
                "Country and device, beside {design}",
                measure_power,
                200,
                OTHER_CAUSES,
                ["accuracy", "f1_macro"],
                row_counts=(100_000, 100_000),
                segment="keys",
            ),
            define_grid(
                "Device and class, beside {design}",
                measure_power,
                200,
                OTHER_CAUSES,
                ["accuracy", "f1_macro"],
                row_counts=(100_000, 100_000),
                segment="class",
            ),
        ],
    ),
]

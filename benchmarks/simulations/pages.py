"""How often the HTML report has a false finding, and how often it finds a planted fault."""

from datetime import date

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    Column,
    Grid,
    Table,
)
from benchmarks.simulations.models import predict_labels
from benchmarks.simulations.report_scenarios import SCENARIOS, has_right_finding
from polars_f1 import html_report

STATIONARY_KINDS = ["plain", "weighted", "clusters", "scores", "label sets", "reviewed alerts"]


def generate_stationary_log(rng, rows, classes=10, accuracy=0.9):
    """Accuracy is independent of the 90 days and three keys, and equal for `old` and `p`."""
    y = rng.integers(classes, size=rows)
    keys = {
        name: rng.integers(size, size=rows) for name, size in zip("abc", (3, 8, 40), strict=True)
    }
    models = {name: predict_labels(rng, y, classes, accuracy) for name in ("p", "old")}
    frame = pl.DataFrame({"y": y, **models, **keys, "day": rng.integers(90, size=rows)})
    return frame.with_columns(day=pl.lit(date(2027, 1, 1)) + pl.duration(days="day"))


def render_stationary_page(rng, rows, kind):
    log, options = generate_stationary_log(rng, rows), {"by": ["day", *"abc"], "baseline": "old"}
    if kind == "weighted":
        log, options["weight"] = log.with_columns(w=rng.lognormal(size=rows)), "w"
    if kind == "clusters":
        user = rng.integers(rows // 20, size=rows)
        probability = rng.beta(4, 0.5, rows // 20)[user]
        models = {
            name: predict_labels(rng, log["y"].to_numpy(), 10, probability) for name in ("p", "old")
        }
        log, options["cluster"] = log.with_columns(user=user, c=user % 40, **models), "user"
    if kind == "scores":  # With these positives and scores, F1 is highest at about 2.05.
        y = rng.random(rows) < 0.05
        scores = {name: rng.normal(2.2 * y) for name in ("p", "old")}
        log, options["threshold"] = log.with_columns(y=y, **scores), 2.05
    if kind == "reviewed alerts":  # All alerts are labelled, and a tenth of the other rows.
        y = rng.random(rows) < 0.1
        is_alert = rng.random(rows) < np.where(y, 0.6, 0.02)
        is_labelled = pl.Series(is_alert | (rng.random(rows) < 0.1))
        log = log.with_columns(y=pl.when(is_labelled).then(pl.Series(y)), p=is_alert)
        options = {"by": ["day", "a"], "missing_labels": "reweight"}
    if kind == "label sets":
        log = log.with_columns(pl.concat_list(name) for name in ("y", "p", "old"))
    return html_report(log, "y", "p", **options)


def list_tested_findings(page):
    """The kinds of the findings that result from a test, and do not just state a count."""
    kinds = [finding["kind"] for finding in page.findings]
    return [kind for kind in kinds if kind not in ("headline", "missing_labels")]


def measure_false_findings(rows, kind, runs):
    pages = (
        render_stationary_page(np.random.default_rng(seed), rows, kind) for seed in range(runs)
    )
    return pl.DataFrame(
        {"any finding": [np.mean([bool(list_tested_findings(page)) for page in pages])]}
    )


def measure_detection(fault, runs):
    results = [has_right_finding(SCENARIOS[fault], seed) for seed in range(runs)]
    return pl.DataFrame({"found": [np.mean(results)]})


TABLES = [
    Table(
        "Stationary logs",
        [Column("any finding", "Reports with a false finding, %")],
        [
            Grid(
                "{rows:,} rows, {kind}",
                measure_false_findings,
                200,
                rows=[20_000],
                kind=STATIONARY_KINDS,
            )
        ],
    ),
    Table(
        "Planted fault",
        [Column("found", "Reports with the right finding, %", decimals=0)],
        [Grid("{fault}", measure_detection, 30, fault=list(SCENARIOS))],
    ),
]

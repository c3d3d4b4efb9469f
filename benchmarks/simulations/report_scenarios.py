"""Logs with one planted fault each, and the finding that the HTML report must give for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from benchmarks.simulations.models import predict_labels
from polars_f1 import html_report

FIRST_DAY, DAY_COUNT, CHANGE_DAY = date(2027, 1, 1), 90, 71
COUNTRIES, DEVICES = np.array(["BR", "DE", "NO", "US"]), np.array(["android", "ios", "web"])
KEYS = ["day", "country", "device"]
SCORE_OPTIONS = {"threshold": 0.5}


@dataclass(frozen=True)
class Scenario:
    """`is_right` takes the data of the findings by kind."""

    generate_log: Callable[[np.random.Generator], pl.DataFrame]
    is_right: Callable[[dict], bool]
    options: dict = field(default_factory=lambda: {"by": KEYS})

    def render(self, seed):
        return html_report(self.generate_log(np.random.default_rng(seed)), "y", "p", **self.options)


def group_findings(page):
    """The data of the findings by kind."""
    groups = {}
    for finding in page.findings:
        groups.setdefault(finding["kind"], []).append(finding["data"])
    return groups


def format_day(index):
    return (FIRST_DAY + timedelta(days=index)).isoformat()


def is_near_day(text, index, tolerance=2):
    return format_day(index - tolerance) <= text <= format_day(index + tolerance)


def get_segment(data):
    return {condition["key"]: condition["value"] for condition in data["segment"]}


def draw_traffic(rng, rows=60_000, classes=5, late_share=0.25, early_share=0.25):
    """The share of Brazil changes on `CHANGE_DAY`."""
    day = rng.integers(DAY_COUNT, size=rows)
    is_brazil = rng.random(rows) < np.where(day >= CHANGE_DAY, late_share, early_share)
    return pl.DataFrame(
        {
            "index": day,
            "country": COUNTRIES[np.where(is_brazil, 0, rng.integers(1, 4, size=rows))],
            "device": rng.choice(DEVICES, rows),
            "price": rng.lognormal(5, 0.8, rows),
            "y": rng.integers(classes, size=rows),
        }
    ).with_columns(day=pl.lit(FIRST_DAY) + pl.duration(days="index"))


def add_predictions(rng, log, **accuracies):
    """Each keyword is a column to add, with an expression for its accuracy."""
    truth = log["y"].to_numpy()
    for name, accuracy in accuracies.items():
        values = log.with_columns(accuracy=accuracy)["accuracy"].to_numpy()
        log = log.with_columns(pl.Series(name, predict_labels(rng, truth, truth.max() + 1, values)))
    return log


def define_log(accuracy, finish=lambda log: log, baseline=None, **traffic):
    accuracies = {"p": accuracy} | ({} if baseline is None else {"old": baseline})
    return lambda rng: finish(add_predictions(rng, draw_traffic(rng, **traffic), **accuracies))


def set_null(name, condition):
    return lambda log: log.with_columns(pl.when(~condition).then(name))


def generate_uneven_classes(rng):
    sizes = [5_000] * 12 + [32] * 12
    log = pl.DataFrame({"y": np.repeat(np.arange(len(sizes)), sizes)})
    y = pl.col("y")
    return add_predictions(
        rng, log, p=pl.when(y >= 12).then(0.3).when(y < 2).then(0.7).otherwise(0.95)
    )


def generate_imprecise_class(rng):
    y = rng.choice(5, 20_000, p=[0.249] * 4 + [0.004])
    return pl.DataFrame({"y": y, "p": np.where(rng.random(len(y)) < 0.05, 4, y)})


def generate_score_log(rng, rows=20_000, shift=0.0):
    """Calibrated scores if `shift` is 0. Their F1 is highest at about 0.35."""
    y = rng.random(rows) < 0.1
    logit = 2 * rng.normal(2.0 * y) - 2 + np.log(1 / 9)
    return pl.DataFrame({"y": y, "p": 1 / (1 + np.exp(-logit - shift))})


def generate_reviewed_alerts(rng):
    """All alerts are labelled, and 2% of the other rows."""
    log = generate_score_log(rng, 100_000, shift=-1.5)
    is_reviewed = (pl.col("p") >= 0.5) | pl.Series(rng.random(len(log)) < 0.02)
    return log.with_columns(pl.when(is_reviewed).then("y"))


def has_cause(kind):
    def is_right(findings):
        change = findings["current_change"][0]
        is_fall = change["is_worse"] and is_near_day(change["start"], CHANGE_DAY)
        return is_fall and change["cause"]["kind"] == kind

    return is_right


def has_outage_and_fall(findings):
    outage = findings["temporary_change"][0]
    is_outage = outage["start"] == outage["end"] == format_day(29)
    is_explained = outage["cause"]["kind"] == "missing_predictions"
    return is_outage and is_explained and has_cause("performance")(findings)


def has_rise_and_fall(findings):
    rise = findings["earlier_change"][0]
    is_rise = not rise["is_worse"] and is_near_day(rise["start"], 30)
    return is_rise and has_cause("performance")(findings)


def has_trend(findings):
    change = findings["current_change"][0]
    is_only_change = "earlier_change" not in findings
    return change["shape"] == "trend" and change["after"]["value"] < 0.83 and is_only_change


def has_pair_drop(findings):
    drop = findings["segment_drop"][0]
    is_pair = get_segment(drop) == {"country": "NO", "device": "ios"}
    return is_pair and is_near_day(drop["start"], 80) and "weak_segment" not in findings


def has_no_segment_finding(findings):
    has_segment_finding = "weak_segment" in findings or "segment_drop" in findings
    return has_cause("performance")(findings) and not has_segment_finding


def has_regression(findings):
    regressions = [get_segment(each) for each in findings["segment_regression"]]
    weak = findings["weak_segment"][0]
    is_shared = get_segment(weak) == {"country": "BR"} and weak["baseline_error_rate"] > 0.25
    is_better = not findings["baseline_difference"][0]["is_worse"]
    return regressions == [{"country": "NO"}] and is_shared and is_better


def list_labels(findings, kind):
    return [row["label"] for row in findings[kind][0]["classes"]]


def has_price_range(findings):
    segment = get_segment(findings["weak_segment"][0])
    return segment in [{"price": f">= {edge}"} for edge in (240, 250, 260)]


def has_reweighted_advice(findings):
    """The promised recall is that of all rows at the advised threshold."""
    advice = findings["better_threshold"][0]
    population = generate_score_log(np.random.default_rng(0), 200_000, shift=-1.5).filter("y")
    return abs(advice["recall"] - (population["p"] >= advice["threshold"]).mean()) < 0.1


day, country, label = pl.col("index"), pl.col("country"), pl.col("y")
is_late, is_brazil = day >= CHANGE_DAY, country == "BR"
by_country = pl.when(is_brazil).then(0.65).otherwise(0.92)
WITH_BASELINE = {"by": KEYS, "baseline": "old"}
SCENARIOS = {
    "A hard country grows": Scenario(
        define_log(by_country, early_share=0.1, late_share=0.4), has_cause("mix")
    ),
    "Every country loses 6 points": Scenario(
        define_log(by_country - 0.06 * is_late), has_cause("performance")
    ),
    "Every country improves while the total falls": Scenario(
        define_log(by_country + 0.03 * is_late, early_share=0.1, late_share=0.45),
        has_cause("mix_despite_performance"),
    ),
    "An outage, and a lasting fall": Scenario(
        define_log(0.89 - 0.06 * is_late, set_null("p", day == 29)), has_outage_and_fall
    ),
    "A rise, and then a fall": Scenario(
        define_log(0.85 + 0.07 * (day >= 30) - 0.09 * is_late), has_rise_and_fall
    ),
    "An even decline": Scenario(define_log(0.92 - 0.12 * day / (DAY_COUNT - 1)), has_trend),
    "A pair of keys drops late": Scenario(
        define_log(0.9 - 0.25 * ((country == "NO") & (pl.col("device") == "ios") & (day >= 80))),
        has_pair_drop,
    ),
    "A country launches during a fall": Scenario(
        define_log(0.9 - 0.08 * is_late, early_share=0), has_no_segment_finding
    ),
    "One country is worse than under the baseline": Scenario(
        define_log(
            pl.when(is_brazil).then(0.7).when(country == "NO").then(0.9).otherwise(0.94),
            baseline=pl.when(is_brazil).then(0.7).when(country == "NO").then(0.98).otherwise(0.85),
        ),
        has_regression,
        WITH_BASELINE,
    ),
    "Eight classes are worse than under the baseline": Scenario(
        define_log(pl.when(label < 8).then(0.8).otherwise(0.99), baseline=0.9, classes=20),
        lambda findings: sorted(list_labels(findings, "class_regression")) == list(range(8)),
        WITH_BASELINE,
    ),
    "Large and tiny weak classes": Scenario(
        generate_uneven_classes,
        lambda findings: set(list_labels(findings, "low_recall")[:2]) == {0, 1},
        {},
    ),
    "A class with precision 0.07": Scenario(
        generate_imprecise_class, lambda findings: list_labels(findings, "low_precision") == [4], {}
    ),
    "A class without predictions": Scenario(
        define_log(0.99, set_null("p", (label == 2) & (pl.col("device") == "web"))),
        lambda findings: (
            findings["low_recall"][0]["classes"][0]["predicted_as"][0]["label"] is None
        ),
    ),
    "No labels for ten days": Scenario(
        define_log(0.9, set_null("y", day >= 80)),
        lambda findings: findings["unlabelled_period"][0]["start"] == format_day(80),
    ),
    "High prices are hard": Scenario(
        define_log(pl.when(pl.col("price") >= 250).then(0.61).otherwise(0.87)),
        has_price_range,
        {"by": "price"},
    ),
    "Only reviewed alerts, dropped": Scenario(
        generate_reviewed_alerts,
        lambda findings: "biased_labels" in findings and "better_threshold" not in findings,
        SCORE_OPTIONS | {"missing_labels": "drop"},
    ),
    "Only reviewed alerts, reweighted": Scenario(
        generate_reviewed_alerts,
        has_reweighted_advice,
        SCORE_OPTIONS | {"missing_labels": "reweight"},
    ),
    "A threshold that is too high": Scenario(
        lambda rng: generate_score_log(rng, shift=-1),
        lambda findings: findings["better_threshold"][0]["threshold"] < 0.3,
        SCORE_OPTIONS,
    ),
}


def has_right_finding(scenario, seed):
    findings = group_findings(scenario.render(seed))
    try:
        return scenario.is_right(findings)
    except KeyError:  # The kind of finding is absent.
        return False

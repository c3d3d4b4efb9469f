"""The findings about changes over time."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef
from support.pages import (
    corrupt_predictions,
    extract_text,
    generate_seeded_log,
    get_finding,
    list_kinds,
)

from benchmarks.simulations.report_scenarios import SCENARIOS
from polars_f1 import html_report
from polars_f1.diagnostics.change_points import Point, correct_for_dispersion, separate_excursions
from polars_f1.diagnostics.trends import fit_trend

day = pl.col("day")
IS_LATE = day >= date(2027, 3, 13)


def build_points(values, size=10_000):
    return [Point(index, index / len(values), value, size) for index, value in enumerate(values)]


def test_headline_is_about_the_level_that_still_holds():
    log = corrupt_predictions(generate_seeded_log(90_000), IS_LATE)
    log = log.filter((day.dt.weekday() < 6) | (pl.col("c") < 8))  # Weekends have few rows.
    page = html_report(log, "y", "p", by=["day", *"ab"])
    accuracy = log.filter(IS_LATE).select((pl.col("y") == pl.col("p")).mean()).item()
    assert list_kinds(page) == ["headline", "current_change"]
    headline, change = page.findings
    assert headline["text"].startswith(
        f"In the last 19 days with labels, since 2027-03-13, the model is right on {accuracy:.1%}"
    )
    assert (
        headline["data"]["low"] < accuracy < headline["data"]["high"] < headline["data"]["overall"]
    )
    assert change["text"].startswith("Accuracy fell on 2027-03-13")
    assert change["data"]["after"]["value"] == pytest.approx(accuracy)


def test_cause_has_each_segments_share_and_value():
    scenario = SCENARIOS["A hard country grows"]
    log = scenario.generate_log(np.random.default_rng(0))
    cause = get_finding(scenario.render(0), "current_change")["data"]["cause"]
    assert len(cause["breakdown"]) == 4
    assert cause["segments"][0]["segment"] == [{"key": "country", "value": "BR"}]
    for row in [*cause["segments"], *cause["breakdown"]]:
        is_selected = pl.col("country") == row["segment"][0]["value"]
        for prefix, period in (("reference_", log.filter(~IS_LATE)), ("", log.filter(IS_LATE))):
            share, value = period.select(
                share=is_selected.mean(),
                value=(pl.col("y") == pl.col("p")).filter(is_selected).mean(),
            ).row(0)
            assert (row[f"{prefix}share"], row[f"{prefix}value"]) == pytest.approx((share, value))


@pytest.mark.parametrize(
    ("metric", "compute_metric", "verb"),
    [
        ("f1_macro", lambda y, p: f1_score(y, p, average="macro"), "Macro F1 fell"),
        ("mcc", matthews_corrcoef, "Matthews correlation fell"),
        ("fnr_micro", lambda y, p: (y != p).mean(), "Micro false negative rate rose"),
    ],
)
def test_metric_chooses_the_lead(metric, compute_metric, verb):
    log = corrupt_predictions(generate_seeded_log(), IS_LATE)
    page = html_report(log, "y", "p", by=["day", "a"], metric=metric, baseline="old")
    change = get_finding(page, "current_change")
    assert change["text"].startswith(f"{verb} on 2027-03-13")
    assert (change["data"]["metric"], change["data"]["is_worse"]) == (metric, True)
    late = log.filter(IS_LATE)
    assert page.findings[0]["data"]["value"] == pytest.approx(compute_metric(late["y"], late["p"]))
    assert get_finding(page, "baseline_difference")["data"]["is_worse"]


def test_two_outages_are_both_reported():
    is_down = day.is_between(date(2027, 2, 1), date(2027, 2, 3)) | (day == date(2027, 3, 5))
    page = html_report(corrupt_predictions(generate_seeded_log(), is_down, 0.4), "y", "p", by="day")
    assert list_kinds(page) == ["headline", "temporary_change", "temporary_change"]
    assert "from 2027-02-01 to 2027-02-03" in page.findings[1]["text"]
    assert "on 2027-03-05" in page.findings[2]["text"]


@pytest.mark.parametrize(("first", "last"), [(403, 798), (100, 449)])
def test_long_temporary_change_among_many_steps(first, last):
    hours = pl.select(hour=pl.int_range(1000))
    is_correct, is_down = pl.col("y") == pl.col("p"), pl.col("hour").is_between(first, last)
    log = hours.join(pl.DataFrame({"y": [1, 1, 2], "p": [1, 2, 2]}), how="cross").with_columns(
        t=pl.lit(datetime(2027, 1, 1)) + pl.duration(hours="hour"),
        n=pl.when(is_correct).then(45).when(is_down).then(50).otherwise(10),
    )
    start, end = (f"{log.filter(hour=each)['t'][0]:%Y-%m-%d %H:%M}" for each in (first, last))
    page = html_report(log, "y", "p", by="t", count="n")
    assert f"from {start} to {end}" in get_finding(page, "temporary_change")["text"]


def test_timestamps_are_grouped():
    start = pl.lit(datetime(2027, 1, 1)).dt.replace_time_zone("Europe/Oslo")
    log = generate_seeded_log().with_columns(ts=start + pl.duration(seconds=pl.int_range(pl.len())))
    assert "grouped by hour" in extract_text(html_report(log, "y", "p", by="ts"), "time")


def test_months_are_named_as_months():
    log = generate_seeded_log().with_columns(day.dt.truncate("1mo"))
    page = html_report(corrupt_predictions(log, day == date(2027, 3, 1)), "y", "p", by="day")
    assert "fell in 2027-03," in get_finding(page, "current_change")["text"]


def test_disappearing_class_is_not_attributed_to_the_model():
    log = generate_seeded_log(accuracy=0.98).filter((pl.col("y") != 1) | (day < date(2027, 3, 1)))
    change = get_finding(html_report(log, "y", "p", by="day", pos_label=1), "current_change")
    assert change["data"]["cause"]["kind"] == "unmatched"
    assert "the true class is “1” went from" in change["text"]


def test_outage_during_a_trend():
    values = [0.92 - 0.002 * index for index in range(60)]
    values[20] = 0.3
    excursions, series, edges = separate_excursions(build_points(values))
    assert [[point.step for point in each.points] for each in excursions] == [[20]]
    ramp = fit_trend(series, edges)
    assert (ramp.start_value, ramp.end_value) == pytest.approx((0.92, 0.802))


def test_trend_that_starts_late():
    values = [0.9 - 0.005 * max(index - 20, 0) for index in range(39)]
    _, series, edges = separate_excursions(build_points(values))
    assert fit_trend(series, edges)[:2] == (20, 38)


def test_two_shifts_are_no_trend():
    _, series, edges = separate_excursions(build_points([0.9] * 20 + [0.85] * 20 + [0.8] * 20))
    assert (edges, fit_trend(series, edges)) == ([0, 20, 40, 60], None)


def test_daily_noise_in_a_large_log_is_no_change():
    values = np.random.default_rng(0).normal(0.9, 0.01, 90).tolist()
    points = build_points(values, size=10**7)
    assert separate_excursions(points)[0]
    excursions, _, edges = separate_excursions(correct_for_dispersion(points))
    assert (excursions, edges) == ([], [0, 90])


def test_weekly_pattern_is_one_finding():
    log = corrupt_predictions(generate_seeded_log(60_000), day.dt.weekday() >= 6)
    page = html_report(log, "y", "p", by="day")
    assert list_kinds(page) == ["headline", "temporary_change"]
    assert "on Saturdays and Sundays" in page.findings[1]["text"]
    assert page.findings[0]["data"]["value"] == pytest.approx((log["y"] == log["p"]).mean())


def test_baseline_is_compared_on_the_current_period():
    log = corrupt_predictions(generate_seeded_log(accuracy=0.98), IS_LATE, 0.15)
    log = corrupt_predictions(log.rename({"p": "new", "old": "p"}), pl.lit(True), 0.08)
    page = html_report(log, "y", "new", baseline="p", by="day")
    texts = [each["text"] for each in page.findings if each["kind"] == "baseline_difference"]
    assert texts[0].startswith("Since 2027-03-13, the model is worse than the baseline")
    assert texts[1].startswith("Over the whole log, the model is better than the baseline")


def test_cause_has_the_values_of_the_lead_metric():
    log = corrupt_predictions(generate_seeded_log(classes=2), IS_LATE & (pl.col("a") == 1), 0.4)
    page = html_report(log, "y", "p", by=["day", "a"], metric="f1", pos_label=1)
    rows = get_finding(page, "current_change")["data"]["cause"]["breakdown"]
    row = next(row for row in rows if row["segment"] == [{"key": "a", "value": 1}])
    late = log.filter(IS_LATE, a=1)
    assert (row["metric"], row["value"]) == ("f1", pytest.approx(f1_score(late["y"], late["p"])))


def test_new_model_version_is_not_attributed_to_the_traffic():
    log = corrupt_predictions(generate_seeded_log(), IS_LATE).with_columns(version=IS_LATE + 1)
    change = get_finding(html_report(log, "y", "p", by=["day", "version"]), "current_change")
    assert change["data"]["cause"]["kind"] == "unmatched"
    assert "Rows where version is" in change["text"]
    assert "got harder" not in change["text"]

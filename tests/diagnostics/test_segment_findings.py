"""The findings about segments."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from support.pages import corrupt_predictions, generate_seeded_log, get_finding, list_kinds

from benchmarks.simulations.pages import render_stationary_page
from benchmarks.simulations.report_scenarios import get_segment, group_findings
from polars_f1 import html_report

day, a = pl.col("day"), pl.col("a")
IS_LATE = day >= date(2027, 3, 13)


def test_weakest_segment_hides_no_other():
    log = corrupt_predictions(generate_seeded_log(accuracy=0.95), pl.col("b") < 2, 0.7)
    log = corrupt_predictions(log, pl.col("b") == 2, 0.15)
    weak_segments = group_findings(html_report(log, "y", "p", by="b"))["weak_segment"]
    assert sorted(get_segment(each)["b"] for each in weak_segments) == [0, 1, 2]
    others = log.filter(pl.col("b") > 2)
    expected = (others["y"] != others["p"]).mean()
    assert weak_segments[-1]["expected_error_rate"] == pytest.approx(expected, abs=0.002)


def test_drop_over_several_ranges_is_one_finding():
    log = generate_seeded_log(60_000).with_columns(price=pl.int_range(pl.len()) % 1_000)
    log = corrupt_predictions(log, IS_LATE & (a == 1) & (pl.col("price") >= 700), 0.4)
    findings = group_findings(html_report(log, "y", "p", by=["day", "a", "price"]))
    [drop] = findings["segment_drop"]
    assert (get_segment(drop), drop["start"]) == ({"a": 1, "price": ">= 700"}, "2027-03-13")
    assert "weak_segment" not in findings


def test_segment_that_has_recovered():
    log = corrupt_predictions(generate_seeded_log(), (a == 1) & (day < date(2027, 2, 1)), 0.4)
    text = get_finding(html_report(log, "y", "p", by=["day", "a"]), "weak_segment")["text"]
    assert "was weak from 2027-01-01 to 2027-01-31, and has recovered" in text


def test_missing_values_are_attributed_to_their_segment():
    log = generate_seeded_log().with_columns(
        pl.when(pl.col("b") != 3).then("y"), pl.when(~(IS_LATE & (a == 1))).then("p")
    )
    page = html_report(log, "y", "p", by=["day", "a", "b"])
    assert "Most are where b is 3, and make up 100%" in get_finding(page, "missing_labels")["text"]
    assert "Most are where a is 1" in get_finding(page, "missing_predictions")["text"]
    assert "100% of those rows have no prediction" in get_finding(page, "segment_drop")["text"]


@pytest.mark.parametrize("seed", range(2))
def test_sampling_weights_give_no_false_drop(seed):
    page = render_stationary_page(np.random.default_rng(seed), 30_000, "reviewed alerts")
    assert list_kinds(page) == ["headline", "missing_labels"]


def test_reweighting_allows_for_labels_that_are_yet_to_come():
    log = generate_seeded_log(classes=2).with_columns(pl.when(~IS_LATE).then("y"))
    page = html_report(log, "y", "p", by="day", missing_labels="reweight")
    labelled = log.drop_nulls("y")
    assert list_kinds(page) == ["headline", "unlabelled_period"]
    assert page.findings[0]["data"]["value"] == pytest.approx(
        (labelled["y"] == labelled["p"]).mean()
    )


def test_constant_missing_predictions_do_not_explain_a_drop():
    log = corrupt_predictions(generate_seeded_log(), IS_LATE & (a == 1), 0.3)
    log = log.with_columns(pl.when(pl.int_range(pl.len()) % 5 > 0).then("p"))
    text = get_finding(html_report(log, "y", "p", by=["day", "a"]), "segment_drop")["text"]
    assert "no prediction" not in text


def test_range_with_gradual_edges_is_one_finding():
    log = generate_seeded_log(60_000).with_columns(x=pl.int_range(pl.len()) % 1_000 / 1_000)
    for half_width, proportion in ((0.15, 0.4), (0.3, 0.1), (0.4, 0.05)):
        log = corrupt_predictions(log, (pl.col("x") - 0.5).abs() < half_width, proportion)
    assert list_kinds(html_report(log, "y", "p", by="x")) == ["headline", "weak_segment"]

"""Confidence intervals: known values, their shape, and their coverage."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint
from support.assertions import assert_close, assert_frames_close, get_single_row
from support.logs import generate_logs, generate_random_log
from support.registry import (
    AVERAGED_NAMES,
    OVERALL_NAMES,
    RATE_NAMES,
    ROW_PROPORTION_NAMES,
    get_value_range,
)

from benchmarks.simulations import intervals as simulations
from benchmarks.simulations import scores, weights

EVERY_RATE = [*RATE_NAMES, *AVERAGED_NAMES, *OVERALL_NAMES, *ROW_PROPORTION_NAMES]


@pytest.mark.parametrize(
    ("correct_count", "error_count"), [(0, 10), (1, 0), (7, 3), (200, 0), (10**12, 10**11)]
)
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_proportion_gets_wilsons_interval(correct_count, error_count, level):
    log = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0], "n": [correct_count, error_count, 5]})
    row = get_single_row(log.metrics.summary("y", "p", metrics="recall", count="n", ci=level))
    expected = proportion_confint(correct_count, correct_count + error_count, 1 - level, "wilson")
    assert_close([row["recall_low"], row["recall_high"]], expected)


@settings(max_examples=settings().max_examples // 4)
@given(generate_logs(), st.sampled_from([None, "w"]), st.sampled_from([None, 1]))
def test_every_interval_contains_its_estimate_and_stays_in_range(log, weight, zero_division):
    options = {"weight": weight, "zero_division": zero_division, "pos_label": 1}
    log = log.vstack(log[:1].with_columns(y=pl.lit(1, pl.Int64), w=1.0))
    row = get_single_row(log.metrics.summary("y", "p", metrics=EVERY_RATE, ci=0.95, **options))
    assert row["accuracy_low"] is not None
    for name in EVERY_RATE:
        low, value, high = row[f"{name}_low"], row[name], row[f"{name}_high"]
        if low is not None:
            minimum, maximum = get_value_range(name)
            assert minimum <= low <= value <= high <= maximum, name
            assert low < high, name
        assert value is not None or low is high is None


def test_intervals_are_invariant_to_weight_scale():
    log = generate_random_log(300)
    tables = [
        log.metrics.summary("y", "p", metrics=["f1_macro", "mcc"], weight=weight, ci=0.95)
        for weight in (None, pl.lit(1e-30), pl.lit(1e30))
    ]
    for table in tables[1:]:
        assert_frames_close(table.drop("support"), tables[0].drop("support"))


def test_the_interval_of_an_average_shrinks_with_the_rows_up_to_trillions():
    def compute_margins(repeat_count):
        row = get_single_row(
            generate_random_log(500).metrics.summary("y", "p", count=pl.lit(repeat_count), ci=0.95)
        )
        return [row[f"f1_macro_{end}"] - row["f1_macro"] for end in ("low", "high")]

    assert [100 * margin for margin in compute_margins(10**9)] == pytest.approx(
        compute_margins(10**5), rel=0.05
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("classes", "accuracy"), [(2, 0.6), (5, 0.97), (20, 0.9)])
def test_coverage(classes, accuracy, weighted):
    table = simulations.measure_coverage(classes, 200, accuracy, True, weighted, runs=1000)
    assert table["coverage"].is_between(0.91, 0.99).all(), table
    assert (table["given"] > 0.99).all()
    assert table["width"].median() < 1.25


@pytest.mark.parametrize("design", list(weights.DESIGNS)[:3])
def test_coverage_and_width_on_a_sample_of_the_log(design):
    table = weights.measure_sampled_coverage(design, 100_000, 0.1, 0.6, runs=1000)
    assert table["coverage"].is_between(0.91, 0.99).all(), table
    assert table["width"].is_between(0.8, 1.25).all(), table


def test_coverage_with_rarely_sampled_errors():
    table = weights.measure_sampled_coverage("case-control", 30_000, 0.02, 0.9, runs=1000)
    assert (table["coverage"] > 0.91).all(), table


def test_the_weights_of_other_rows_do_not_widen_an_interval():
    log = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0], "n": [750, 250, 2000], "w": [1, 1, 100]})
    row = get_single_row(
        log.metrics.summary("y", "p", metrics="precision", count="n", weight="w", ci=0.95)
    )
    expected = proportion_confint(750, 1000, method="wilson")
    assert_close([row["precision_low"], row["precision_high"]], expected)


def test_coverage_of_label_sets():
    table = simulations.measure_label_set_coverage(3, 200, 0.9, False, runs=600, population=500_000)
    assert table["coverage"].is_between(0.91, 0.99).all(), table


def test_many_small_classes_are_corrected_and_tiny_ones_get_no_interval():
    small = simulations.measure_coverage(
        300, 3000, 0.6, False, False, runs=150, metrics=["f1_macro"]
    )
    assert get_single_row(small)["coverage"] > 0.88
    tiny = simulations.measure_coverage(300, 900, 0.6, False, False, runs=20, metrics=["f1_macro"])
    assert get_single_row(tiny)["given"] == 0


@pytest.mark.parametrize(
    ("design", "traffic"), [("an older model's alerts and 1%", 100_000), ("lognormal", 30_000)]
)
def test_coverage_where_rows_of_high_weight_are_rarely_sampled(design, traffic):
    table = weights.measure_sampled_coverage(design, traffic, 0.02, 0.6, runs=2000)
    assert (table["coverage"] >= 0.91).all(), table


def test_coverage_of_log_loss_with_ten_weighted_positives():
    table = scores.measure_score_coverage(1000, 0.01, 1.0, True, runs=600, metrics=["log_loss"])
    assert get_single_row(table)["coverage"] >= 0.91

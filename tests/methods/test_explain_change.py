"""The effects of `explain_change` add up, and agree with Kitagawa's decomposition."""

import os
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import registry

import polars_f1
from benchmarks.simulations import explain_change as simulated
from polars_f1 import InputError, numeric_ranges

PARTS = ["mix", "performance", "unmatched"]
METRIC_NAMES = [
    *registry.RATE_NAMES,
    *registry.AVERAGED_NAMES,
    *registry.OVERALL_NAMES,
    *registry.ROW_PROPORTION_NAMES,
    "kappa_linear",
    "kappa_quadratic",
]
OPTIONS = {"between": "week", "reference": 0}


def generate_log(seed, row_count, hard_shares=(0.1, 0.4), drop=0.0):
    """Country 0 is hard. In week 1, class 2 on device 1 loses `drop` of its accuracy."""
    rng = np.random.default_rng(seed)
    week, device, y = (rng.integers(0, count, row_count) for count in (2, 3, 3))
    is_hard = rng.random(row_count) < np.array(hard_shares)[week]
    country = np.where(is_hard, 0, rng.integers(1, 4, row_count))
    accuracy = np.where(is_hard, 0.6, 0.9) - drop * ((week == 1) & (device == 1) & (y == 2))
    p = np.where(rng.random(row_count) < accuracy, y, (y + rng.integers(1, 3, row_count)) % 3)
    columns = {"week": week, "country": country, "device": device, "y": y, "p": p}
    return pl.DataFrame({**columns, "w": rng.uniform(0.5, 2, row_count)})


def collect_explanation(log, **options):
    return log.metrics.explain_change("y", "p", **{**OPTIONS, **options}).collect()


def get_effects(log, **options):
    return dict(collect_explanation(log, top=0, **options).select("kind", "effect").rows())


def build_counts(*rows):
    """Each row is a week, a country, and its numbers of correct and wrong predictions."""
    cells = [(week, country, 1, 1, correct) for week, country, correct, _ in rows]
    cells += [(week, country, 1, 0, wrong) for week, country, _, wrong in rows]
    return pl.DataFrame(cells, ["week", "country", "y", "p", "confusion_count"], orient="row")


@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_effects_add_up_to_the_gap_and_change_sign_with_the_reference(metric):
    log = generate_log(0, 300, drop=0.3).with_columns(
        pl.when(pl.int_range(300) % 17 > 0).then("p"), pl.when(pl.int_range(300) % 13 > 0).then("y")
    )
    options = {"weight": "w"}
    if metric in registry.RATE_NAMES:
        options["pos_label"] = 2
    gap = log.metrics.gaps("y", "p", metrics=metric, **OPTIONS, **options).collect()["difference"]
    options |= {"metric": metric, "among": ["country", "device"]}
    effects = get_effects(log, **options)
    assert effects["total"] == pytest.approx(gap.item(), abs=1e-9)
    assert sum(effects[kind] for kind in PARTS) == pytest.approx(gap.item(), abs=1e-9)
    swapped = get_effects(log, reference=1, **options)
    assert {kind: -effect for kind, effect in swapped.items()} == pytest.approx(effects, abs=1e-9)


@settings(max_examples=25, deadline=None)
@given(seed=st.integers(0, 1_000), row_count=st.integers(20, 200))
def test_total_equals_the_gap_on_sparse_strata(seed, row_count):
    log = generate_log(seed, row_count)
    gaps = log.metrics.gaps("y", "p", by="device", metrics="f1_macro", **OPTIONS).collect()
    table = collect_explanation(log, by="device", among="country").filter(kind="total")
    assert table["effect"].to_list() == pytest.approx(gaps["difference"].to_list(), abs=1e-9)


def test_accuracy_has_kitagawas_decomposition():
    log = generate_log(1, 5_000, drop=0.2)
    strata = log.group_by("country", "y", "week").agg(
        rate=(pl.col("y") == pl.col("p")).mean(), size=pl.len()
    )
    strata = strata.with_columns(share=pl.col("size") / pl.sum("size").over("week"))
    before, after = (strata.filter(week=week).sort("country", "y") for week in (0, 1))
    mix = (after["share"] - before["share"]) * (after["rate"] + before["rate"]) / 2
    performance = (after["rate"] - before["rate"]) * (after["share"] + before["share"]) / 2
    table = collect_explanation(log, among="country", metric="accuracy", depth=1)
    assert table["effect"][1:4].to_list() == pytest.approx([mix.sum(), performance.sum(), 0])
    for kind, effects in {"segment_mix": mix, "segment_performance": performance}.items():
        segment = table.filter(kind=kind).row(0, named=True)
        key = {"country": "country", "label": "y"}[segment["sliced_by"]]
        is_member = before[key] == segment[segment["sliced_by"]]
        share_change = (after["share"] - before["share"]).filter(is_member).sum()
        overall = ((after["rate"] + before["rate"]) * (after["share"] + before["share"])).sum() / 4
        centering = share_change * overall if kind == "segment_mix" else 0
        assert segment["effect"] == pytest.approx(effects.filter(is_member).sum() - centering)


def test_simpsons_paradox_has_a_negative_total_and_a_positive_performance_effect():
    counts = build_counts((0, "a", 810, 90), (0, "b", 50, 50), (1, "a", 95, 5), (1, "b", 495, 405))
    effects = get_effects(counts, among="country", metric="accuracy")
    assert effects == pytest.approx(
        {"total": -0.27, "mix": -0.32, "performance": 0.05, "unmatched": 0}
    )


def test_a_new_country_is_unmatched():
    counts = build_counts((0, "a", 90, 10), (1, "a", 90, 10), (1, "b", 50, 50))
    table = collect_explanation(counts, among="country", metric="accuracy")
    assert table["effect"].to_list() == pytest.approx([-0.2, 0, 0, -0.2])
    assert table.select("reference_share", "share", "support").row(3) == (0, 0.5, 100)


def test_rows_without_errors_do_not_prove_equality():
    table = collect_explanation(build_counts((0, "a", 20, 0), (1, "a", 20, 0)), metric="accuracy")
    assert table.filter(kind="performance")["low"].item() < -0.1


@pytest.mark.parametrize("cluster", [None, "user"])
def test_a_planted_regression_and_the_mix_shift_come_first(cluster):
    log = generate_log(2, 50_000, drop=0.25).with_columns(user=pl.int_range(pl.len()) % 200)
    table = collect_explanation(log, among=["country", "device"], cluster=cluster)
    columns = ["country", "device", "label", "sliced_by"]
    regressions = table.filter(pl.col("p_adjusted") < 0.05, kind="segment_performance")
    assert regressions.select(columns).rows() == [(None, 1, 2, "device,label")]
    assert table.filter(kind="segment_mix").select(columns).row(0) == (0, None, None, "country")


def test_a_numeric_range_and_missing_numbers_are_segments():
    rng = np.random.default_rng(3)
    price = pl.Series(rng.integers(1, 9, 20_000) * 100.0).scatter(range(0, 20_000, 10), np.nan)
    log = pl.DataFrame({"week": rng.integers(0, 2, 20_000), "price": price, "y": 1})
    has_regression = (pl.col("week") == 1) & (pl.col("price").is_between(300, 499) | price.is_nan())
    log = log.with_columns(p=pl.lit(rng.random(20_000)) < 0.9 - 0.3 * has_regression)
    table = collect_explanation(log, among=numeric_ranges("price"), metric="accuracy")
    regressions = table.filter(pl.col("p_adjusted") < 0.05, kind="segment_performance")
    assert regressions.select("price", "sliced_by").rows() == [
        ("[300, 500)", "price"),
        (None, "price"),
    ]


def test_counts_scores_and_several_periods_give_the_same_table():
    log = generate_log(4, 2_000).with_columns(pl.col("y", "p") == 1, week=pl.int_range(2_000) % 3)
    options = {"among": "country", "by": "device", "metric": "f1", "top": 2}
    expected = collect_explanation(log, weight="w", **options)
    counts = log.metrics.counts("y", "p", by=["week", "country", "device"], weight="w")
    scores = log.with_columns(pl.col("p") * 0.8)
    for table in (
        collect_explanation(counts, **options),
        collect_explanation(scores, weight="w", threshold=0.5, **options),
    ):
        assert table["effect"].to_list() == pytest.approx(expected["effect"].to_list())
    one_period = collect_explanation(log.filter(pl.col("week") < 2), weight="w", **options)
    assert one_period["high"].to_list() == pytest.approx(expected.filter(week=1)["high"].to_list())


def test_trailing_windows_are_slices():
    days = pl.Series([date(2027, 1, 1) + timedelta(days=index % 3) for index in range(600)])
    log = generate_log(5, 600).with_columns(day=days)
    table = collect_explanation(
        log, by=polars_f1.trailing("day", every="1d", period="3d"), among="country", top=0
    )
    last = table.filter(day=date(2027, 1, 3))
    assert dict(last.select("kind", "effect").rows()) == pytest.approx(
        get_effects(log, among="country")
    )


def test_a_period_without_labels_or_reference_has_null_effects():
    log = generate_log(6, 600).with_columns(
        pl.when(pl.col("week") + pl.col("device") < 3).then("y")
    )
    log = log.filter(pl.col("week") + pl.col("device") > 0)
    totals = collect_explanation(log, by="device", among="country").filter(kind="total")
    assert totals["effect"].is_null().to_list() == [True, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": 7}, "reference 7 occurs nowhere"),
        ({"reference": None}, "needs reference"),
        ({"metric": "roc_auc"}, "one of scores"),
        ({"metric": "recall_each"}, "one for each class"),
        ({"metric": "tp", "pos_label": 1}, "is a count"),
        ({"metric": "f1"}, "pos_label"),
        ({"among": numeric_ranges(pl.col("country").cast(pl.String))}, "needs numbers"),
        ({"among": pl.col("country").alias("effect")}, "also a column of the result"),
        ({"depth": 0}, "depth must be"),
        ({"by": polars_f1.rollup("device")}, "no rollup"),
        ({"among": pl.col("w").cast(pl.String)}, "100 strata, and the limit is 50"),
    ],
)
def test_invalid_input_is_rejected(monkeypatch, options, message):
    monkeypatch.setattr("polars_f1.estimators.change.cells.MAX_STRATA", 50)
    with pytest.raises(InputError, match=message):
        collect_explanation(generate_log(7, 100), **options)


def test_the_callback_runs_on_a_single_thread():
    program = (
        "import polars as pl, polars_f1\n"
        "log = pl.LazyFrame({'week': [0, 1], 'y': 1, 'p': [1, 0]})\n"
        "table = log.metrics.explain_change('y', 'p', between='week', reference=0)\n"
        "print(table.collect()['effect'][0])"
    )
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=60)
    assert float(output) == -1


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_effects_of_a_registered_metric_add_up(request, average):
    request.addfinalizer(lambda: registry.remove_metric("squared_overlap"))
    polars_f1.register_metric("squared_overlap", lambda c: (c.tp / (c.tp + c.fp + c.fn)) ** 2)
    log, metric = generate_log(8, 200, drop=0.3), f"squared_overlap_{average}"
    gap = log.metrics.gaps("y", "p", metrics=metric, **OPTIONS).collect()["difference"].item()
    effects = get_effects(log, metric=metric, among=["country", "device"])
    assert effects["unmatched"] != 0
    assert sum(effects[kind] for kind in PARTS) == pytest.approx(gap, abs=1e-6)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["0", "1"]), pl.Boolean])
def test_the_dtype_of_the_labels_does_not_change_the_effects(dtype):
    labels = pl.col("y", "p")
    log = generate_log(9, 2_000, drop=0.4).with_columns((labels == 2).cast(pl.Int64))
    expected = collect_explanation(log, among="device")
    converted = labels.cast(dtype) if dtype == pl.Boolean else labels.cast(pl.String).cast(dtype)
    table = collect_explanation(log.with_columns(converted), among="device")
    assert_frame_equal(table.drop("label"), expected.drop("label"))
    segment = table.filter(kind="segment_performance").row(0, named=True)
    assert (segment["device"], segment["label"]) == (1, True if dtype == pl.Boolean else "1")


@pytest.mark.parametrize("labels", [[0, 2], [0, 1, 2, 3]])
def test_labels_select_the_classes_of_the_average(labels):
    log = generate_log(10, 1_000, drop=0.3)
    gaps = log.metrics.gaps("y", "p", metrics="f1_macro", labels=labels, **OPTIONS).collect()
    effects = get_effects(log, among="country", labels=labels)
    assert sum(effects[kind] for kind in PARTS) == pytest.approx(gaps["difference"].item())


def test_a_null_key_is_a_value_of_its_own():
    log = generate_log(11, 5_000, drop=0.4)
    to_null = pl.col("device").replace(1, None)
    expected = collect_explanation(log, among=["country", "device"], top=2).with_columns(to_null)
    table = collect_explanation(log.with_columns(to_null), among=["country", "device"], top=2)
    assert_frame_equal(table, expected)


def test_several_between_keys_define_the_periods():
    log = generate_log(12, 2_000).with_columns(period=pl.col("week") * 3 + pl.col("device"))
    table = collect_explanation(log, between=["week", "device"], reference=(0, 0), among="country")
    expected = collect_explanation(log, between="period", among="country")
    assert_frame_equal(table.drop("week", "device"), expected.drop("period"))


@pytest.mark.parametrize("row_count", [0, 1])
def test_a_log_without_a_second_period_gives_no_rows(row_count):
    log = generate_log(13, 100).sort("week")
    table = collect_explanation(log.head(row_count), among="country")
    assert_frame_equal(table, collect_explanation(log, among="country").clear())


@pytest.mark.parametrize("metric", ["accuracy", "f1_macro"])
def test_the_whole_change_is_unmatched_if_no_stratum_is_matched(metric):
    counts = build_counts((0, "a", 90, 10), (1, "b", 50, 50))
    total, mix, performance, unmatched = collect_explanation(
        counts, among="country", metric=metric
    ).to_dicts()
    assert total["high"] < 0
    for name in ("effect", "low", "high"):
        assert unmatched[name] == pytest.approx(total[name])
    for row in (mix, performance):
        assert (row["effect"], row["low"], row["value"], row["p_adjusted"]) == (0, None, None, None)


def test_the_result_does_not_depend_on_the_run_or_on_the_order_of_the_input():
    log = generate_log(14, 600).with_columns(copy="country")
    options = {"by": "device", "among": ["country", "copy", numeric_ranges("w")]}
    expected = collect_explanation(log, **options)
    for seed in range(2):
        shuffled = log.sample(fraction=1, shuffle=True, seed=seed)
        assert_frame_equal(
            collect_explanation(shuffled, **options), expected, rel_tol=1e-9, abs_tol=1e-12
        )


@pytest.mark.parametrize(
    "scenario",
    [
        simulated.Scenario("f1_macro", country_shift=3),
        simulated.Scenario("f1", class_shift=2, design="weights"),
        simulated.Scenario("mcc", country_shift=2, general_regression=0.03, design="spanning"),
    ],
)
def test_intervals_cover_the_true_effects(scenario):
    coverage = simulated.measure_coverage(scenario, 300)
    assert coverage == pytest.approx(dict.fromkeys(coverage, 0.945), abs=0.035)


def test_segments_are_rarely_significant_without_a_change():
    assert simulated.measure_false_alarms(simulated.Scenario("f1_macro"), 100) <= 0.07


@pytest.mark.parametrize("segment", simulated.SEGMENTS)
def test_a_third_of_the_drop_comes_first_beside_a_mix_shift_and_a_general_regression(segment):
    scenario = simulated.Scenario(
        row_counts=(100_000, 100_000), country_shift=1.45, general_regression=0.012, segment=segment
    )
    assert simulated.measure_power(scenario, 20) >= 0.9


def test_a_wide_range_does_not_take_the_mix_effect_of_a_country():
    log = generate_log(8, 40_000).with_columns(length=pl.int_range(40_000) % 500)
    table = collect_explanation(log, among=["country", numeric_ranges("length")])
    assert table.filter(kind="segment_mix").select("country", "sliced_by").row(0) == (0, "country")

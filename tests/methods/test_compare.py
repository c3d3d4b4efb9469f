"""`compare`: paired tests and intervals for two models on the same rows."""

import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from support.assertions import assert_close, get_single_row
from support.logs import generate_logs, generate_random_log
from support.registry import AVERAGED_NAMES, OVERALL_NAMES, RATE_NAMES

from benchmarks.simulations import differences as simulations


@given(generate_logs())
def test_accuracy_is_mcnemars_test(log):
    rows = log.drop_nulls("y")
    old, new = rows["p"].eq_missing(rows["y"]), rows["q"].eq_missing(rows["y"])
    lost, gained = (old & ~new).sum(), (new & ~old).sum()
    expected = 1 if len(rows) else None
    if lost or gained:
        expected = mcnemar([[0, lost], [gained, 0]], exact=False, correction=False).pvalue
    row = get_single_row(log.metrics.compare("y", "p", "q", metrics="accuracy"))
    assert_close([row["p_value"]], [expected])


@given(generate_logs(), st.sampled_from([None, "w"]))
def test_each_arm_equals_its_summary(log, weight):
    options = {"metrics": ["f1_macro", "precision_weighted", *OVERALL_NAMES], "weight": weight}
    table = log.metrics.compare("y", "p", "q", **options).collect()
    true = log.filter(pl.col("w") > 0 if weight else True)["y"].drop_nulls().unique().to_list()
    options["labels"] = true or None
    assert table["metric"].to_list() == options["metrics"]
    for side, column in (("baseline", "p"), ("candidate", "q")):
        assert_close(table[side], log.metrics.summary("y", column, **options).collect().row(0)[:-3])
    assert_close(table["difference"], table["candidate"] - table["baseline"])
    assert ((table["low"] <= table["difference"]) & (table["difference"] <= table["high"])).all()


def test_a_model_does_not_differ_from_itself():
    metrics = [*RATE_NAMES, *AVERAGED_NAMES, *OVERALL_NAMES]
    table = generate_random_log(200).metrics.compare(
        "y", "p", "p", metrics=metrics, pos_label=1, weight="w"
    )
    assert table.select("difference", "p_value").unique().collect().rows() == [(0, 1)]


def test_each_gives_a_row_for_a_class_that_one_model_alone_predicts():
    log = pl.DataFrame({"y": list("aab"), "p": list("aab"), "q": list("azb")})
    table = log.metrics.compare("y", "p", "q", metrics=["precision_each", "recall"], pos_label="a")
    assert table.select("metric", "label", "baseline", "candidate", "support").collect().rows() == [
        ("precision_each", "a", 1, 1, 2),
        ("precision_each", "b", 1, 1, 1),
        ("precision_each", "z", None, 0, 0),
        ("recall", "a", 1, 0.5, 2),
    ]


def test_exact_match_of_label_sets_is_mcnemars_test_too():
    log = generate_random_log(200)
    sets = [pl.concat_list(pl.col(name) + 2, 9) for name in "ypq"]
    plain = get_single_row(log.metrics.compare("y", "p", "q", metrics="accuracy"))
    assert get_single_row(log.metrics.compare(*sets, metrics="accuracy"))[
        "p_value"
    ] == pytest.approx(plain["p_value"])


def test_one_discordant_row_is_not_significant():
    log = pl.DataFrame({"y": [1, 0], "a": [0, 0], "b": [1, 0], "n": [1, 999]})
    row = get_single_row(log.metrics.compare("y", "a", "b", metrics="recall", count="n"))
    assert row["p_value"] == pytest.approx(math.erfc(math.sqrt(1 / 2)))
    assert row["low"] < 0 < row["high"]


def test_a_spurious_predicted_class_is_excluded_from_macro_averages():
    log = pl.DataFrame(
        {"y": [*"pnppn"], "a": [*"pnpnp"], "b": [*"pn?pn"], "n": [449, 450, 1, 50, 50]}
    )
    row = get_single_row(log.metrics.compare("y", "a", "b", metrics="f1_macro", count="n"))
    assert row["difference"] == pytest.approx((998 / 999 + 1) / 2 - 0.9)
    assert (row["low"] > 0.05, row["p_value"] < 1e-10) == (True, True)


PROPERTY_METRICS = [
    "accuracy",
    "mcc",
    "f1_macro",
    "precision_weighted",
    "precision_each",
    "npv_each",
]
fewer_examples = settings(max_examples=settings().max_examples // 2)


@fewer_examples
@given(
    generate_logs(n=(pl.Int64, st.sampled_from([1, 1, 3, 40]))),
    st.sampled_from([None, "w"]),
    st.sampled_from([0.5, 0.8, 0.95, 0.999]),
)
def test_interval_excludes_zero_iff_the_test_rejects(log, weight, level):
    options = {"metrics": PROPERTY_METRICS, "weight": weight, "count": "n", "ci": level}
    options["missing_labels"] = "drop"
    table = log.metrics.compare("y", "p", "q", **options).collect()
    leaves_out_zero = (table["low"] > 0) | (table["high"] < 0)
    assert (table["p_value"] < 1 - level).to_list() == leaves_out_zero.to_list()
    assert table["p_value"].is_null().to_list() == table["difference"].is_null().to_list()


@fewer_examples
@given(generate_logs(), st.sampled_from([None, "w"]), st.integers(1, 5))
def test_p_value_of_few_discordant_rows_is_at_least_mcnemars(log, weight, differing):
    is_early = pl.int_range(pl.len()) < differing
    log = log.with_columns(
        q=pl.when(is_early).then("q").otherwise("p"), n=pl.when(is_early).then(1).otherwise(1000)
    )
    table = log.metrics.compare(
        "y", "p", "q", metrics=PROPERTY_METRICS, weight=weight, count="n", missing_labels="drop"
    ).collect()
    assert (table["p_value"] >= math.erfc(math.sqrt(differing / 2)) - 1e-9).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_false_positive_rate_of_equal_models(weighted):
    table = simulations.measure_rejections(5, 500, 0.8, True, weighted, runs=1500)
    assert table["rejected"].is_between(0.03, 0.07).all(), table


@pytest.mark.parametrize("positives", [1, 2, 3, 5, 10, 30])
def test_false_positive_rate_with_a_rare_class(positives):
    table = simulations.measure_rare_class_rejections(positives, 0.9, False, runs=1500, rows=200)
    assert (table["rejected"] <= 0.07).all(), table


def test_false_positive_rate_with_many_tiny_classes():
    table = simulations.measure_tiny_class_rejections(0.8, False, runs=600)
    assert table["rejected"].is_between(0.03, 0.07).all(), table


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gain", [0, 0.5])
def test_difference_interval_coverage(weighted, gain):
    table = simulations.measure_difference_coverage(5, 500, 0.8, True, weighted, gain, runs=800)
    assert table["coverage"].is_between(0.91, 0.99).all(), table
    assert (table["width"] < 1.25).all(), table


def test_two_models_are_compared_on_the_rows_that_both_scored():
    rows = {"y": [1, 1, 0, 0], "a": [0.9, 0.2, 0.1, 0.8], "b": [0.9, None, 0.1, None]}
    log = pl.concat([pl.DataFrame(rows)] * 50)
    table = log.metrics.compare("y", "a", "b", metrics=["log_loss", "brier", "ece"]).collect()
    assert table["difference"].to_list() == [0, 0, 0]
    assert table["baseline"][0] == pytest.approx(-math.log(0.9))
    assert table["unlabelled", "unpredicted_baseline", "unpredicted_candidate"].row(0) == (
        0,
        0,
        100,
    )

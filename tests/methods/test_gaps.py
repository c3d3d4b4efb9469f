"""`gaps` between groups of rows, and multiple-comparison corrections."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from sklearn import metrics as sk
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep
from support.assertions import assert_frames_close, get_single_row
from support.logs import generate_random_log

from benchmarks.simulations import gaps as simulated
from polars_f1 import InputError, QualityError, rollup

LOG = generate_random_log(900).with_columns(
    t=pl.col("y") >= 2, flag=pl.col("p") >= 2, group=pl.int_range(900) % 4
)


@pytest.mark.parametrize("weight", [None, "w"])
def test_values_equal_fairlearns(weight):
    functions = {
        "selection_rate": fair.selection_rate,
        "fnr": fair.false_negative_rate,
        "fpr": fair.false_positive_rate,
    }
    weights = {"sample_weight": LOG["w"].to_numpy()} if weight else {}
    expected_by_group = fair.MetricFrame(
        metrics=functions,
        y_true=LOG["t"].to_numpy(),
        y_pred=LOG["flag"].to_numpy(),
        sensitive_features=LOG["group"].to_numpy(),
        sample_params=dict.fromkeys(functions, weights),
    ).by_group
    table = LOG.metrics.gaps(
        "t", "flag", between="group", reference=1, metrics=list(functions), weight=weight
    ).collect()
    assert table["group"].unique().sort().to_list() == [0, 2, 3]
    for row in table.rows(named=True):
        own, other = expected_by_group[row["metric"]][[row["group"], 1]]
        actual = [row[name] for name in ("value", "reference", "difference", "ratio")]
        assert actual == pytest.approx([own, other, own - other, own / other])


@pytest.mark.parametrize(
    ("name", "column", "score"),
    [
        ("f1_macro", "p", lambda rows: sk.f1_score(rows["y"], rows["p"], average="macro")),
        ("roc_auc", "s", lambda rows: sk.roc_auc_score(rows["t"], rows["s"])),
    ],
)
def test_default_reference_is_the_complement_within_the_slice(name, column, score):
    truth = "y" if column == "p" else "t"
    table = LOG.metrics.gaps(truth, column, between="group", by="seg", metrics=name).collect()
    assert len(table) == 4 * LOG["seg"].n_unique()
    for seg, group, value, reference in table["seg", "group", "value", "reference"].rows():
        rows, is_own = LOG.filter(seg=seg), pl.col("group") == group
        expected = [score(rows.filter(is_own)), score(rows.filter(~is_own))]
        assert [value, reference] == pytest.approx(expected)


def test_both_arms_average_over_shared_true_classes():
    log = pl.DataFrame({"g": list("aaabb"), "y": [0, 1, 2, 0, 1], "p": [0, 1, 0, 0, 1]})
    row = get_single_row(
        log.metrics.gaps("y", "p", between="g", reference="a", metrics="recall_macro")
    )
    assert (row["value"], row["reference"]) == (1, 1)


def test_a_difference_of_rates_has_newcombes_interval():
    log = pl.DataFrame({"g": list("aabb"), "y": 1, "p": [1, 0] * 2, "n": [48, 32, 56, 14]})
    row = get_single_row(
        log.metrics.gaps("y", "p", between="g", reference="a", metrics="recall", count="n")
    )
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_the_test_and_both_intervals_agree():
    log = generate_random_log(20_000).with_columns(run=pl.int_range(20_000) // 50)
    table = log.metrics.gaps("y", "p", between="seg", by="run", ci=0.8).drop_nulls("low").collect()
    rejects = table["p_value"] < 0.2
    assert 0.1 < rejects.mean() < 0.3
    assert rejects.equals((table["low"] > 0) | (table["high"] < 0))
    assert rejects.equals((table["ratio_low"] > 1) | (table["ratio_high"] < 1))


def test_p_adjusted_is_holms():
    groups = LOG.metrics.gaps("y", "p", between=pl.int_range(900) % 9, metrics="accuracy")
    others = [pl.col("p").shift(n, fill_value=0).alias(f"shift {n}") for n in (1, 2)]
    models = LOG.metrics.compare("y", "q", ["p", *others], metrics="accuracy")
    for table in (groups.collect(), models.collect()):
        expected = multipletests(table["p_value"].to_numpy(), method="holm")[1]
        np.testing.assert_allclose(table["p_adjusted"], expected)


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (("y", "p", ["q", "y"]), {"by": rollup("seg"), "weight": "w"}),
        (("y", "p", ["q", "y"]), {"cluster": "w", "metrics": "f1_each"}),
        (("t", "s", ["w", "q"]), {"metrics": ["roc_auc", "f1"], "threshold": 0.5}),
    ],
)
def test_each_candidate_equals_its_single_comparison(models, options):
    truth, baseline, candidates = models
    table = LOG.metrics.compare(truth, baseline, candidates, **options)
    for name in candidates:
        single_comparison = LOG.metrics.compare(truth, baseline, name, **options)
        assert_frames_close(table.filter(model=name).drop("model", "p_adjusted"), single_comparison)


def test_stored_counts_and_totals():
    options = {"between": "group", "reference": 0}
    table = LOG.metrics.gaps("y", "p", by=rollup("seg"), **options)
    stored = LOG.metrics.counts("y", "p", by=["seg", "group"]).metrics
    assert_frames_close(stored.gaps("y", "p", by=rollup("seg"), **options), table)
    total = table.filter(sliced_by="").drop("seg", "sliced_by")
    assert_frames_close(total, LOG.metrics.gaps("y", "p", **options))


def test_a_missing_reference():
    with pytest.raises(InputError, match="reference 9 occurs nowhere"):
        LOG.metrics.gaps("y", "p", between="group", reference=9).collect()
    with pytest.raises(InputError, match="occurs nowhere"):
        LOG.metrics.gaps("y", "p", between="group", reference="a")
    log = LOG.filter((pl.col("seg") != "u") | (pl.col("group") != 0))
    table = log.metrics.gaps("y", "p", between="group", reference=0, by="seg").collect()
    assert table["p_value"].is_null().equals(table["seg"] == "u")


IS_U = pl.col("seg") == "u"
IS_CURRENT = pl.col("group") > 1
INCOMPLETE_LOGS = {
    "a segment has no reference rows": LOG.filter(~IS_U | IS_CURRENT),
    "a segment has only reference rows": LOG.filter(~IS_U | ~IS_CURRENT),
    "all rows are reference rows": LOG.filter(~IS_CURRENT),
    "a group has no labels": LOG.with_columns(y=pl.when(~(IS_U & IS_CURRENT)).then("y")),
    "the reference has no labels": LOG.with_columns(y=pl.when(~IS_U | IS_CURRENT).then("y")),
    "a group has no predictions": LOG.with_columns(p=pl.when(~(IS_U & IS_CURRENT)).then("p")),
    "there are no rows": LOG.clear(),
}


@pytest.mark.parametrize("log", INCOMPLETE_LOGS.values(), ids=INCOMPLETE_LOGS)
@pytest.mark.parametrize("bound", [{"f1_macro_high": -0.99}, {"recall_each_ratio": 0.01}])
def test_a_gate_fails_closed(log, bound):
    gate = {
        "between": IS_CURRENT,
        "reference": False,
        "by": "seg",
        "min_support": 20,
        "at_least": bound,
    }
    assert LOG.metrics.check("y", "p", **gate)["passed"].all()
    with pytest.raises(QualityError):
        log.metrics.check("y", "p", **gate)


def test_the_four_fifths_rule():
    log = pl.DataFrame({"g": list("aabb"), "y": None, "p": [1, 0] * 2, "n": [80, 20, 60, 40]})
    gate = {"between": "g", "reference": "a", "count": "n"}
    log.metrics.check("y", "p", at_least={"selection_rate_ratio": 0.75}, **gate)
    with pytest.raises(QualityError, match=r"g='b': selection_rate_ratio of class 1 is 0\.75"):
        log.metrics.check("y", "p", at_least={"selection_rate_ratio": 0.8}, **gate)


@pytest.mark.parametrize("rate", [0.0, 0.5, 1.0])
def test_coverage_with_unbalanced_groups(rate):
    assert min(simulated.measure_rate_coverage(30, 1_000_000, rate, 0.9, runs=1000).row(0)) >= 0.92


def test_familywise_error_rate():
    assert simulated.measure_group_false_alarms(100, 0.95, None, runs=300)["alarm"].max() <= 0.07
    assert simulated.measure_model_false_alarms(200, 0.8, runs=300)["alarm"].max() <= 0.07


@pytest.mark.parametrize("name", ["roc_auc_macro", "average_precision_weighted", "roc_auc_ovo"])
def test_gaps_of_averaged_areas(name):
    log = pl.DataFrame({"g": [*"AABB"], "y": [*"abab"], "a": [0.9, 0.1] * 2, "b": [0.1, 0.9] * 2})
    table = log.metrics.gaps("y", {"a": "a", "b": "b"}, between="g", reference="A", metrics=name)
    assert table.select("value", "reference", "difference").collect().rows() == [(1, 1, 0)]


def test_the_support_of_a_gap_is_the_denominator():
    log = pl.DataFrame({"g": [*"aabbb"], "y": [1, 0, 0, 0, 0], "p": [1, 0, 1, 0, 0]})
    table = log.metrics.gaps("y", "p", between="g", reference="a", metrics=["fpr", "precision"])
    assert table.collect()["support"].to_list() == [3, 1]


def test_between_accepts_multiple_keys():
    log = pl.DataFrame({"g": [*"aabb"], "h": [1, 2, 1, None], "y": 1, "p": [1, 0, 1, 0]})
    table = log.metrics.gaps("y", "p", between=["g", "h"], reference=("a", 1), metrics="accuracy")
    expected = [("a", 2, -1), ("b", 1, 0), ("b", None, -1)]
    assert table.select("g", "h", "difference").collect().rows() == expected
    options = {"between": ["g", "h"], "at_least": {"accuracy": -0.5}, "raise_on_failure": False}
    assert log.metrics.check("y", "p", **options)["passed"].to_list() == [True, False] * 2
    with pytest.raises(InputError, match="one value for each"):
        log.metrics.gaps("y", "p", between=["g", "h"], reference="a")

"""`cluster=` widens intervals for correlated rows, and changes no point estimate."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from support.assertions import assert_frames_close, get_single_row

from benchmarks.simulations import clusters as simulated
from polars_f1 import InputError, QualityError, entities

LOG = simulated.generate_user_log(np.random.default_rng(0), 400, uneven=False, runs=1).with_columns(
    row=pl.int_range(pl.len()), w=pl.col("b") + 0.5
)
SCORE_OPTIONS = {"metrics": simulated.METRICS, "threshold": 0.5, "ci": 0.95}
QUERIES = {
    "summary": lambda m, **more: m.summary("y", "a", **SCORE_OPTIONS, **more),
    "weighted": lambda m, **more: m.summary("y", "a", weight="w", **SCORE_OPTIONS, **more),
    "report": lambda m, **more: m.report("y", "a", threshold=0.5, ci=0.95, **more),
    "sets": lambda m, **more: m.report(
        {1: "y", 2: "week"}, {1: "a", 2: "b"}, threshold=0.5, ci=0.95, **more
    ),
    "compare": lambda m, **more: m.compare("y", "a", "c", **SCORE_OPTIONS, **more).drop("p_value"),
    "gaps": lambda m, **more: m.gaps("y", "a", between="week", **SCORE_OPTIONS, **more).drop(
        "^p_.*$"
    ),
    "auc": lambda m, **more: m.auc("y", "a", ci=0.95, **more),
    "calibration": lambda m, **more: m.calibration("y", "a", bins=3, **more),
}
INTERVAL_BOUNDS = pl.selectors.ends_with("low", "high") - pl.selectors.starts_with("bin")
every_query = pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)


@every_query
def test_singleton_clusters_approximate_unclustered_intervals(query):
    plain, clustered = query(LOG.metrics).collect(), query(LOG.metrics, cluster="row").collect()
    assert_frames_close(clustered.drop(INTERVAL_BOUNDS), plain.drop(INTERVAL_BOUNDS))
    np.testing.assert_allclose(
        clustered.select(INTERVAL_BOUNDS), plain.select(INTERVAL_BOUNDS), atol=1e-3
    )


@every_query
def test_too_few_clusters_give_no_interval(query):
    bounds = query(LOG.metrics, cluster=pl.col("user") % 9).collect().select(INTERVAL_BOUNDS)
    assert bounds.count().sum_horizontal().item() == 0


@every_query
def test_a_null_cluster_is_rejected(query):
    with pytest.raises(InputError, match="'user' holds a null"):
        query(LOG.metrics, cluster=pl.col("user").replace(7, None)).collect()


def test_accuracy_has_statsmodels_cluster_robust_error():
    is_correct = (LOG["y"] == (LOG["a"] >= 0.5)).to_numpy().astype(float)
    fit = sm.OLS(is_correct, np.ones(len(is_correct))).fit(
        cov_type="cluster", cov_kwds={"groups": LOG["user"].to_numpy()}
    )
    row = get_single_row(QUERIES["summary"](LOG.metrics, cluster="user"))
    error = (row["accuracy_high"] - row["accuracy_low"]) / 2 / stats.t.ppf(0.975, 399)
    assert error == pytest.approx(fit.bse[0], rel=0.005)


def test_stored_counts_keyed_by_cluster_equal_rows():
    log = LOG.with_columns(p=pl.col("a") > 0.5)
    stored = log.metrics.counts("y", "p", by="user").metrics
    options = {"cluster": "user", "ci": 0.95}
    assert_frames_close(stored.report("y", "p", **options), log.metrics.report("y", "p", **options))


def test_a_gate_on_too_few_clusters_fails():
    with pytest.raises(QualityError, match="undefined"):
        LOG.metrics.check("y", "a", threshold=0.5, cluster="group", at_least={"f1_high": 0.01})


def test_coverage_with_thirty_uneven_clusters():
    table = simulated.measure_cluster_coverage(
        30, True, runs=600, metrics=["accuracy", "f1", "roc_auc"]
    )
    assert table["coverage"].is_between(0.91, 0.98).all()


@pytest.mark.parametrize("sides", ["models", "week", "group"])
def test_false_positive_rate_of_equal_arms(sides):
    table = simulated.measure_cluster_rejections(
        30, False, sides, runs=500, metrics=["accuracy", "f1"]
    )
    assert table["rejected"].is_between(0.02, 0.08).all()


def create_perfect_log(user_count=10):
    row_counts = np.full(user_count, 1000)
    return simulated.generate_failure_log(np.zeros(user_count, bool), row_counts, user_count)


PERFECT_OPTIONS = {"threshold": 0.5, "count": "n", "cluster": "user", "ci": 0.95}
PERFECT_LOW, _ = proportion_confint(10, 10, method="wilson")


@pytest.mark.parametrize(
    "metric", ["accuracy", "recall", "f1", "f1_macro", "roc_auc", "average_precision"]
)
def test_ten_clusters_without_an_error_have_the_interval_of_ten_rows(metric):
    row = get_single_row(
        create_perfect_log().metrics.summary("y", "a", metrics=metric, **PERFECT_OPTIONS)
    )
    assert row[f"{metric}_low"] == pytest.approx(PERFECT_LOW)


@pytest.mark.parametrize(
    ("metric", "failure_loss"), [("fpr", 1), ("brier", 1), ("ece", 1), ("log_loss", -np.log(0.01))]
)
def test_zero_failure_upper_bound_of_losses(metric, failure_loss):
    row = get_single_row(
        create_perfect_log().metrics.summary("y", "a", metrics=metric, **PERFECT_OPTIONS)
    )
    assert row[f"{metric}_high"] == pytest.approx((1 - PERFECT_LOW) * failure_loss)


def test_zero_failure_bound_of_calibration():
    table = create_perfect_log().metrics.calibration("y", "a", count="n", cluster="user").collect()
    assert table["observed_low"].to_list() == pytest.approx([0, PERFECT_LOW])


def test_ten_clusters_of_correct_entities_have_the_interval_of_ten_rows():
    log = pl.DataFrame({"tags": [["B-A", "O"]] * 1000, "user": np.arange(1000) % 10})
    tags = entities("tags")
    row = get_single_row(
        log.metrics.summary(tags, tags, metrics="f1_micro", cluster="user", ci=0.95)
    )
    assert row["f1_micro_low"] == pytest.approx(PERFECT_LOW)


def test_a_few_errors_do_not_raise_the_lower_bound():
    log = create_perfect_log()
    log = pl.concat([log, log.with_columns(a=1 - pl.col("a"), n=pl.lit(5, pl.Int64))])
    row = get_single_row(log.metrics.summary("y", "a", metrics="accuracy", **PERFECT_OPTIONS))
    assert row["accuracy_low"] == pytest.approx(PERFECT_LOW)


@pytest.mark.parametrize("method", ["compare", "gaps"])
def test_zero_failure_bound_of_differences(method):
    log, options = create_perfect_log(), {"metrics": simulated.METRICS, **PERFECT_OPTIONS}
    if method == "compare":
        table = log.metrics.compare("y", "a", "b", **options).collect()
    else:
        log = pl.concat(log.with_columns(week=week) for week in (0, 1))
        table = log.metrics.gaps("y", "a", between="week", reference=0, **options).collect()
    assert (table["high"] > 0.2).all(), table
    assert (table["low"] < 0).all(), table


@pytest.mark.parametrize("method", ["summary", "compare", "gaps"])
@pytest.mark.parametrize(("failure_rate", "uneven"), [(0.02, False), (0.15, True)])
def test_coverage_with_rare_failing_clusters(failure_rate, uneven, method):
    table = simulated.measure_failure_coverage(30, failure_rate, uneven, method, runs=300)
    assert (table["coverage"] >= 0.91).all(), table

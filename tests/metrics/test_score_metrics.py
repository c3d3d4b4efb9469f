"""The metrics of scores equal scikit-learn's, and their intervals DeLong's."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from support.assertions import assert_close, assert_frames_close, get_single_row
from support.logs import EXTREME_SCORE_LOGS, WEIGHTS, generate_frames, generate_logs, make_nullable
from support.reference_metrics import NAN, call_without_warnings

from benchmarks.simulations import scores as simulations
from polars_f1 import InputError, class_scores, evaluate, metric, rollup, to_label

WEIGHT = st.sampled_from([None, "w"])
PROBABILITIES = st.sampled_from([0.0, 0.05, 0.2, 0.25, 0.5, 0.9, 1.0, NAN])
BINARY = st.one_of(
    generate_frames(
        y=(pl.Int8, make_nullable(st.integers(0, 1))),
        s=(dtype, make_nullable(PROBABILITIES)),
        w=(pl.Float64, WEIGHTS),
    )
    for dtype in (pl.Float32, pl.Float64)
)
ONE_SCORE = ["roc_auc", "average_precision", "log_loss", "brier", "ece"]
fewer_examples = settings(max_examples=settings().max_examples // 2)


@given(BINARY, WEIGHT)
def test_binary_score_metrics_equal_scikit_learn(log, weight):
    actual = get_single_row(log.metrics.summary("y", "s", metrics=ONE_SCORE, weight=weight, bins=4))
    log = log.with_columns(
        pl.col("s").fill_nan(None), pl.col("w") if weight else pl.lit(1.0).alias("w")
    )
    rows = log.filter(pl.col("y").is_not_null(), pl.col("w") > 0)
    scored, expected = rows.drop_nulls("s"), dict.fromkeys(ONE_SCORE)
    if rows["y"].sum():
        ranks, options = rows["s"].fill_null(-1), {"sample_weight": rows["w"]}
        expected["roc_auc"] = call_without_warnings(sk.roc_auc_score, rows["y"], ranks, **options)
        expected["average_precision"] = sk.average_precision_score(rows["y"], ranks, **options)
    if len(scored):
        y, s, w = (column.to_numpy() for column in scored)
        expected["log_loss"] = sk.log_loss(y, s, sample_weight=w, labels=[0, 1])
        expected["brier"] = sk.brier_score_loss(y, s, sample_weight=w, pos_label=1)
        gaps = np.bincount(np.searchsorted([0.25, 0.5, 0.75], s), w * (y - s))
        expected["ece"] = np.abs(gaps).sum() / w.sum()
    assert_close([actual[name] for name in ONE_SCORE], expected.values(), 1e-6)
    assert actual["unpredicted"] == log.filter(pl.col("w") > 0)["s"].null_count()


@fewer_examples
@given(BINARY, WEIGHT)
def test_score_expressions_equal_summary(log, weight):
    expected = get_single_row(
        log.metrics.summary("y", "s", metrics=ONE_SCORE, weight=weight, bins=4)
    )
    expressions = [metric(name, "y", "s", weight=weight, bins=4) for name in ONE_SCORE]
    for table in (
        log.select(expressions),
        log.group_by(key=pl.lit(0)).agg(expressions).drop("key"),
    ):
        assert_close(table.row(0), [expected[name] for name in ONE_SCORE])


def generate_multiclass_log(rows=300, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=rng.dirichlet([5] * classes))
    raw = rng.integers(1, 5, (rows, classes)) + 2 * np.eye(classes)[y]
    scores = raw / raw.sum(axis=1, keepdims=True)
    return pl.DataFrame({"y": y, "p": scores, "w": rng.lognormal(size=rows), "seg": y % 2})


FORMS = {
    "Array": lambda log: (log, "p"),
    "List": lambda log: (log.cast({"p": pl.List(pl.Float64)}), class_scores("p")),
    "mapping": lambda log: (log, {k: pl.col("p").arr.get(k) for k in range(4)}),
    "Struct": lambda log: (
        log.with_columns(pl.col("y").cast(pl.String), pl.col("p").arr.to_struct([*"0123"])),
        "p",
    ),
    "named": lambda log: (log.with_columns(pl.col("y") * 2 + 1), class_scores("p", [1, 3, 5, 7])),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_score_for_each_class(form, weight):
    log = generate_multiclass_log()
    y, p, options = (
        log["y"].to_numpy(),
        log["p"].to_numpy(),
        {"sample_weight": log["w"] if weight else None},
    )
    expected = {
        "log_loss": sk.log_loss(y, p, **options),
        "brier": sk.brier_score_loss(y, p, **options),
        "accuracy": sk.accuracy_score(y, p.argmax(axis=1), **options),
    }
    for average in ("micro", "macro", "weighted"):
        expected[f"roc_auc_{average}"] = sk.roc_auc_score(
            y, p, multi_class="ovr", average=average, **options
        )
        expected[f"average_precision_{average}"] = sk.average_precision_score(
            np.eye(4)[y], p, average=average, **options
        )
    if not weight:
        expected["roc_auc_ovo"] = sk.roc_auc_score(y, p, multi_class="ovo")
    log, scores = form(log)
    row = get_single_row(log.metrics.summary("y", scores, metrics=expected, weight=weight, ci=0.95))
    assert_close([row[name] for name in expected], expected.values())
    assert all(row[f"{name}_low"] < row[name] < row[f"{name}_high"] for name in expected)
    report = log.metrics.report("y", scores, metrics=["roc_auc", "f1"], weight=weight).collect()
    assert_close(report["roc_auc"][:4], sk.roc_auc_score(np.eye(4)[y], p, average=None, **options))
    assert_frames_close(
        report.select("label", "roc_auc").head(4),
        log.metrics.auc("y", scores, weight=weight).select("label", "roc_auc").head(4),
    )
    highest = to_label(class_scores(scores) if isinstance(scores, str) else scores)
    assert get_single_row(log.metrics.summary("y", highest, weight=weight))[
        "accuracy"
    ] == pytest.approx(row["accuracy"])
    assert evaluate("log_loss", y, p, **options) == pytest.approx(row["log_loss"])


def test_top_k_splits_tie_credit_and_counts_unscored_rows_as_errors():
    log = pl.DataFrame(
        {"y": [0, 1, 2, 2], "p": [[1, 1, 1], [0.5, 0.3, 0.3], [9, 8, math.inf], None]}, strict=False
    )
    row = get_single_row(log.metrics.summary("y", class_scores("p"), metrics="top_k_accuracy", k=2))
    assert (row["top_k_accuracy"], row["unpredicted"]) == (
        pytest.approx((2 / 3 + 1 / 2 + 1) / 4),
        1,
    )
    y, p = np.arange(200) % 5, np.random.default_rng(0).normal(size=(200, 5))
    assert evaluate("top_k_accuracy", y, p, k=3) == pytest.approx(
        sk.top_k_accuracy_score(y, p, k=3)
    )


@pytest.mark.parametrize("form", ["linear", "quadratic"])
@fewer_examples
@given(
    log=generate_logs(missing=False), weight=WEIGHT, labels=st.sampled_from([None, [2, 0, 9, 3, 1]])
)
def test_weighted_kappa(form, log, weight, labels):
    log, name = log.with_columns(pl.col("w") + 1), f"kappa_{form}"
    options = {"labels": labels or [0, 1, 2, 3], "sample_weight": log["w"] if weight else None}
    expected = call_without_warnings(
        sk.cohen_kappa_score, log["y"], log["p"], weights=form, **options
    )
    row = get_single_row(
        log.metrics.summary("y", "p", metrics=name, labels=labels, weight=weight, ci=0.9)
    )
    by_expression = log.select(metric(name, "y", "p", labels=labels, weight=weight)).item()
    assert_close([row[name], by_expression], [expected] * 2)


def test_weighted_kappa_has_the_usual_standard_error_and_needs_an_order():
    from statsmodels.stats.inter_rater import cohens_kappa

    cells = np.array([[400, 90, 20], [70, 300, 80], [10, 60, 500]])
    y, p = np.indices(cells.shape).reshape(2, -1)
    log = pl.DataFrame({"y": y, "p": p, "n": cells.ravel()})
    for form in ("linear", "quadratic"):
        row = get_single_row(
            log.metrics.summary("y", "p", metrics=(name := f"kappa_{form}"), count="n", ci=0.95)
        )
        error = (row[f"{name}_high"] - row[f"{name}_low"]) / 2 / 1.96
        assert error == pytest.approx(cohens_kappa(cells, wt=form).std_kappa, rel=0.02)
        assert (
            get_single_row(log.metrics.compare("y", "p", "y", metrics=name, count="n"))["p_value"]
            < 1e-9
        )
    missing = pl.DataFrame({"y": [0, 1, 2], "p": [0, 1, None]})
    assert get_single_row(missing.metrics.summary("y", "p", metrics="kappa_linear"))[
        "kappa_linear"
    ] == pytest.approx(1 - 2 * 3 / (3 + 2 + 6))
    with pytest.raises(InputError, match="no order"):
        evaluate("kappa_linear", ["a"], ["b"])
    with pytest.raises(InputError, match="leaves out one"):
        evaluate("kappa_linear", ["a"], ["b"], labels=["a"])


def compute_delong_covariance(y, *models):
    """The areas and their covariance, from every pair of a positive and a negative."""
    wins = np.array([np.sign(s[y][:, None] - s[~y]) / 2 + 0.5 for s in models])
    covariance = np.cov(wins.mean(axis=2)) / y.sum() + np.cov(wins.mean(axis=1)) / (~y).sum()
    return wins.mean(axis=(1, 2)), covariance


def test_roc_auc_agrees_with_delong():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.3
    a = rng.normal(y).round(1)
    b = (a + rng.normal(0.3 * y, 0.5)).round(1)
    log, (areas, covariance) = (
        pl.DataFrame({"y": y, "a": a, "b": b}),
        compute_delong_covariance(y, a, b),
    )
    row = get_single_row(log.metrics.auc("y", "a", ci=0.95))
    margin = (row["roc_auc_high"] - row["roc_auc_low"]) / 2
    assert margin == pytest.approx(1.96 * covariance[0, 0] ** 0.5, rel=0.01)
    row = get_single_row(log.metrics.compare("y", "a", "b", metrics="roc_auc"))
    z = np.diff(areas)[0] / np.sqrt([-1, 1] @ covariance @ [-1, 1])
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(z), y.sum() - 1), rel=1e-3)
    perfect = get_single_row(log.metrics.auc("y", "y", ci=0.95))
    assert 0.98 < perfect["roc_auc_low"] < perfect["roc_auc_high"] == 1


@pytest.mark.parametrize(
    "name",
    [
        "average_precision_macro",
        "roc_auc_weighted",
        "roc_auc_micro",
        "roc_auc_ovo",
        "log_loss",
        "top_k_accuracy",
    ],
)
def test_interval_width_matches_the_sampling_deviation(name):
    log = generate_multiclass_log(200_000).with_columns(run=pl.int_range(pl.len()) // 500)
    table = log.metrics.summary("y", "p", metrics=name, by="run", ci=0.95).collect()
    width = (table[f"{name}_high"] - table[f"{name}_low"]).mean()
    assert width == pytest.approx(2 * 1.96 * table[name].std(), rel=0.15)


@pytest.mark.parametrize(("rows", "prevalence"), [(300, 0.3), (1000, 0.01)])
def test_coverage_and_false_alarms(rows, prevalence):
    table = simulations.measure_score_coverage(rows, prevalence, 1.5, False, runs=400)
    assert (table["coverage"] > 0.9).all(), table
    table = simulations.measure_score_rejections(rows, prevalence, 1.5, False, runs=400)
    assert (table["rejected"] < 0.08).all(), table


@fewer_examples
@given(BINARY, WEIGHT)
def test_stored_counts_and_totals(log, weight):
    log = log.with_columns(seg=pl.int_range(pl.len()) % 2)
    stored = log.metrics.counts("y", "s", by="seg", weight=weight).metrics
    for table in (
        lambda m, **k: m.summary("y", "s", metrics=ONE_SCORE, ci=0.9, **k),
        lambda m, **k: m.calibration("y", "s", **k),
    ):
        total = (
            table(stored, by=rollup("seg")).filter(sliced_by="").drop("seg", "sliced_by").collect()
        )
        if len(total):
            assert_frames_close(total, table(log.metrics, weight=weight))


def assert_bounded(log, **options):
    exact, approximate = (
        log.metrics.auc("y", "s", approximate=flag, **options).collect() for flag in (False, True)
    )
    for area in ("roc_auc", "average_precision"):
        assert (
            (approximate[area] - exact[area]).abs() <= approximate[f"{area}_error"] + 1e-12
        ).all()
        assert approximate[area].is_null().equals(exact[area].is_null())
    return approximate


@given(EXTREME_SCORE_LOGS, WEIGHT)
def test_approximation_error_is_within_its_bound(log, weight):
    assert_bounded(log, weight=weight, by="seg")


@pytest.mark.parametrize("shift", [-25, 0, 25, None])
def test_approximation_bound_is_tight_on_smooth_scores(shift):
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.3
    logit = rng.normal(y)
    log = pl.DataFrame({"y": y, "s": logit if shift is None else 1 / (1 + np.exp(-logit - shift))})
    assert assert_bounded(log)["roc_auc_error"].item() < 1e-4


def test_calibration_is_scikit_learns():
    log = generate_multiclass_log(2000).select(y=pl.col("y") == 1, s=pl.col("p").arr.get(1))
    table = log.metrics.calibration("y", "s", bins=7).collect()
    observed, mean_score = calibration_curve(log["y"], log["s"], n_bins=7, strategy="uniform")
    assert_close([*table["observed"], *table["mean_score"]], [*observed, *mean_score])
    assert (table["observed_low"] < table["observed_high"]).all()


@given(EXTREME_SCORE_LOGS, st.sampled_from([0.5, 3, "w"]))
def test_best_threshold_minimizes_cost(log, fn_cost):
    best = get_single_row(log.metrics.best_threshold("y", "s", cost={"fp": 1, "fn": fn_cost}))
    rows = log.drop_nulls("y").with_columns(pl.col("s").fill_nan(None))
    fn_costs = rows["w"] if fn_cost == "w" else fn_cost

    def compute_cost(threshold):
        flagged = (rows["s"].cast(pl.Float64) >= threshold).fill_null(False)
        return (
            (flagged & (rows["y"] == 0)) + (~flagged & (rows["y"] == 1)).cast(pl.Float64) * fn_costs
        ).sum()

    assert best["cost"] == pytest.approx(compute_cost(best["threshold"]))
    assert best["cost"] == pytest.approx(
        min(map(compute_cost, [math.inf, *rows["s"].drop_nulls().cast(pl.Float64)]))
    )


@pytest.mark.parametrize(
    ("scores", "name", "classes", "message"),
    [
        ([2.0, 0.5], "log_loss", None, r"outside 0 to 1.*exp\(\)"),
        ([[0.5, 0.2], [0.5, 0.5]], "brier", None, "do not add up to 1"),
        ([[1.0], [0.5, 0.5]], "roc_auc_macro", None, "not as long as the others"),
        ([[1.0], [0.5, 0.5]], "log_loss", [0, 1], "not as long as the 2 classes"),
        ([[0.5, 0.5], [0.5, 0.5]], "log_loss", [0, 7], "holds the class '1'"),
        ([0.5, 0.5], "top_k_accuracy", None, "a score for each class"),
        ([0.5, 0.5], "roc_auc_ovo", None, "a score for each class"),
    ],
)
def test_invalid_scores_are_rejected(scores, name, classes, message):
    log = pl.DataFrame({"y": [0, 1], "s": scores})
    given = class_scores("s", classes) if log["s"].dtype == pl.List else "s"
    with pytest.raises(InputError, match=message):
        log.metrics.check("y", given, at_least={name: 0.01})


def test_a_label_metric_beside_scores_needs_a_threshold():
    with pytest.raises(InputError, match="threshold"):
        generate_multiclass_log().metrics.summary(pl.col("y") == 1, "w", metrics=["roc_auc", "f1"])

"""Curves and their areas equal scikit-learn's, and agree with `to_label`."""

import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk
from support.assertions import assert_close, assert_frames_close, get_single_row
from support.logs import EXTREME_SCORE_LOGS, generate_random_log
from support.registry import OVERALL_NAMES, PER_CLASS_NAMES, RATE_NAMES, has_direction

from polars_f1 import InputError, to_label

INF = math.inf
WEIGHT = st.sampled_from([None, "w"])
AREAS = ["roc_auc", "average_precision"]


def rank_scores(log, weight):
    """Replace scores by ranks, since scikit-learn rejects infinite and missing scores."""
    rows = log.filter(pl.col("y").is_not_null(), pl.col("w") > 0 if weight else True)
    rows = rows.with_columns(pl.col("s").fill_nan(None))
    ranks = rows["s"].rank("dense").fill_null(0).to_numpy()
    return rows, ranks, rows["w"].to_numpy() if weight else None


@given(EXTREME_SCORE_LOGS, WEIGHT, st.booleans())
def test_exact_curve_equals_scikit_learn(log, weight, lazy):
    rows, ranks, weights = rank_scores(log, weight)
    assume(len(rows))
    *expected, thresholds = sk.confusion_matrix_at_thresholds(
        rows["y"], ranks, sample_weight=weights
    )
    curve = (log.lazy() if lazy else log).metrics.threshold_curve("y", "s", weight=weight).collect()
    assert curve["threshold"].equals(rows["s"].drop_nulls().unique().sort(descending=True))
    for name, counts in zip(("tn", "fp", "fn", "tp"), expected, strict=True):
        assert_close(curve[name], counts[thresholds > 0])


@given(EXTREME_SCORE_LOGS, WEIGHT, st.booleans())
def test_areas_equal_scikit_learn(log, weight, lazy):
    rows, ranks, weights = rank_scores(log, weight)
    table = (log.lazy() if lazy else log).metrics.auc("y", "s", weight=weight).collect()
    truth, options = rows["y"], {"sample_weight": weights}
    expected = [
        sk.roc_auc_score(truth, ranks, **options) if truth.n_unique() == 2 else None,
        sk.average_precision_score(truth, ranks, **options) if truth.sum() else None,
    ]
    assert_close(table[AREAS].row(0), expected)
    counted = log.filter(pl.col(weight) > 0) if weight else log
    unscored_count = counted["s"].fill_nan(None).null_count()
    assert table.filter(kind="unpredicted")["support"].sum() == unscored_count
    if not weight:
        assert table.filter(kind="unlabelled")["support"].sum() == log["y"].null_count()


TABLES = [
    lambda m, **k: m.threshold_curve("y", "s", metrics=[*PER_CLASS_NAMES, "mcc"], **k),
    lambda m, **k: m.threshold_curve("y", "s", thresholds=[0.3, 1], **k),
    lambda m, **k: m.best_threshold("y", "s", at_most={"fpr": 0.5}, **k),
    lambda m, **k: m.auc("y", "s", **k),
    lambda m, **k: m.auc("y", {0: "w", 1: "s"}, **k),
]


@given(st.sampled_from(TABLES), EXTREME_SCORE_LOGS, WEIGHT)
def test_slices_and_stored_counts(table, log, weight):
    sliced = table(log.metrics, by="seg", weight=weight).collect()
    for (segment,), rows in sliced.group_by("seg"):
        filtered = log.filter(pl.col("seg").eq_missing(segment))
        assert_frames_close(rows.drop("seg"), table(filtered.metrics, weight=weight))
    stored = log.metrics.counts("y", "s", "w", by="seg", weight=weight)
    assert_frames_close(table(stored.metrics, by="seg").collect(engine="in-memory"), sliced)


THRESHOLD_LISTS = st.lists(
    st.sampled_from([0.1, 0.1 + 1e-16, 0.7, 0.5, 0, 1, 2**62 + 1, INF, -INF]), min_size=1
)


@given(EXTREME_SCORE_LOGS, st.none() | THRESHOLD_LISTS, WEIGHT)
def test_each_point_equals_summary_at_its_threshold(log, thresholds, weight):
    names = [*PER_CLASS_NAMES, *OVERALL_NAMES]
    options = {"metrics": names, "weight": weight, "beta": 2}
    curve = log.metrics.threshold_curve("y", "s", thresholds=thresholds, **options).collect()
    assert thresholds is None or len(curve) == len(set(thresholds))
    for point in curve.rows(named=True)[:4]:
        row = get_single_row(log.metrics.summary("y", to_label("s", point["threshold"]), **options))
        assert_close([point[name] for name in names], [row[name] for name in names], 1e-7)


@pytest.mark.parametrize("metric", ["f1", "fnr", "mcc", "hamming_loss"])
@given(log=EXTREME_SCORE_LOGS, bound=st.sampled_from([0, 0.5, 1]))
def test_best_threshold_breaks_ties_by_highest_threshold(metric, log, bound):
    best = get_single_row(
        log.metrics.best_threshold("y", "s", metric=metric, at_least={"precision": bound})
    )
    scores = log.drop_nulls("y")["s"].drop_nulls().drop_nans()
    options = {"metrics": list(best)[6:-1], "thresholds": [INF, *scores]}
    curve = log.metrics.threshold_curve("y", "s", **options).collect()
    allowed = curve.filter(pl.col("precision") >= bound).drop_nulls(metric).rows(named=True)
    sign = -1 if metric in ("fnr", "hamming_loss") else 1
    null_row = dict.fromkeys(best) | {"label": 1, "unpredicted": best["unpredicted"]}
    assert best == max(allowed, key=lambda row: round(sign * row[metric], 12), default=null_row)


@pytest.mark.parametrize("weight", [None, "w"])
def test_one_vs_rest_areas(weight):
    rng = np.random.default_rng(0)
    log = generate_random_log(300, classes=3)
    scores = rng.random((300, 3)) + np.eye(3)[log["p"]]
    log = log.with_columns(pl.DataFrame(scores.round(1), ["s0", "s1", "s2"]))
    mapping = {2: "s2", 0: "s0", 1: "s1"}
    sets = pl.concat_list("y", "q").list.unique()
    for truth in ("y", sets, {label: sets.list.contains(label) for label in mapping}):
        true_sets = log.select(pl.concat_list("y") if isinstance(truth, str) else sets).to_series()
        matrix = np.array([[label in row for label in mapping] for row in true_sets])
        table = log.metrics.auc(truth, mapping, weight=weight).collect()
        assert table["label"].to_list() == [2, 0, 1, None, None]
        for name, score in zip(AREAS, (sk.roc_auc_score, sk.average_precision_score), strict=True):
            given = (matrix, log[list(mapping.values())].to_numpy())
            weights = log[weight].to_numpy() if weight else None
            means = (None, "macro", "weighted")
            expected = [score(*given, average=mean, sample_weight=weights) for mean in means]
            assert_close(table[name], np.hstack(expected))
        assert_frames_close(log.metrics.auc(truth, "s0", pos_label=0, weight=weight), table[1:2])


def test_ties_and_one_class():
    log = pl.DataFrame({"y": [1, 0, 1, 0, 0], "s": [0.9, 0.9, 0.4, 0.4, 0.1]})
    assert get_single_row(log.metrics.auc("y", "s"))["roc_auc"] == pytest.approx(2 / 3)
    assert get_single_row(log.filter(y=1).metrics.auc("y", "s"))["roc_auc"] is None
    assert get_single_row(log.clear().metrics.best_threshold("y", "s"))["threshold"] is None


def test_averages_exclude_absent_classes():
    log = pl.DataFrame({"y": ["a", "b"], "s": [0.9, 0.1]})
    table = log.metrics.auc("y", {"a": "s", "b": 1 - pl.col("s"), "c": "s"}).collect()
    assert table["roc_auc"].to_list() == [1, 1, None, 1, 1]


@pytest.mark.parametrize("scores", [[Decimal("0.7"), Decimal("0.1")], [True, False]])
def test_other_types_of_score(scores):
    log = pl.DataFrame({"y": [1, 0], "s": scores})
    threshold = get_single_row(log.metrics.best_threshold("y", "s"))["threshold"]
    assert get_single_row(log.metrics.summary("y", to_label("s", threshold)))["accuracy"] == 1


def test_invalid_arguments_are_rejected():
    log = pl.DataFrame({"y": ["a", "b", "c"], "s": [0.1, 0.2, 0.3]})
    metrics = log.metrics
    for call, message in [
        (lambda: metrics.auc("y", "y", pos_label="a"), "must hold numbers"),
        (lambda: metrics.auc("y", "s"), "pos_label"),
        (lambda: metrics.auc("y", {"a": "s"}, pos_label="a"), "one score column"),
        (lambda: metrics.auc({"a": "s", "b": "s"}, {"a": "s"}), "no column for 'b'"),
        (lambda: metrics.threshold_curve("y", {"a": "s"}, thresholds=100), "list of numbers"),
        (lambda: metrics.threshold_curve("y", {"a": "s"}, thresholds=[]), "0 values"),
        (lambda: metrics.threshold_curve("y", {"a": "s"}, metrics="f1_macro"), "one class"),
        (lambda: metrics.best_threshold("y", {"a": "s"}, metric="prevalence"), "has no direction"),
        (lambda: metrics.best_threshold("y", {"a": "s"}, at_least={"precison": 1}), "Did you"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    for frame in (log, log.lazy()):
        for truth in ("y", pl.concat_list("y")):
            with pytest.raises(InputError, match="class 'c', which y_score"):
                frame.metrics.auc(truth, {"a": "s", "b": "s"}).collect()
        with pytest.raises(InputError, match="occurs nowhere"):
            frame.metrics.auc("y", "s", pos_label="A").collect()
        with pytest.raises(InputError, match="fractional"):
            frame.metrics.auc("s", "s").collect()


def test_every_rate_that_has_a_direction_can_be_optimised():
    log = generate_random_log(50, classes=2)
    for name in filter(has_direction, RATE_NAMES):
        curve = log.metrics.threshold_curve("y", "s", metrics=name).collect()[name]
        best = curve.min() if name in ("fpr", "fnr", "negative_likelihood_ratio") else curve.max()
        assert get_single_row(log.metrics.best_threshold("y", "s", metric=name))[name] == best


@pytest.mark.parametrize("thresholds", [None, [0.1, 0.5, 0.9]])
def test_best_threshold_may_predict_no_positives(thresholds):
    log = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.1, 0.5, 0.6, 0.9]})
    best = log.metrics.best_threshold("y", "s", metric="accuracy", thresholds=thresholds)
    assert best.select("threshold", "accuracy").collect().rows() == [(math.inf, 0.75)]

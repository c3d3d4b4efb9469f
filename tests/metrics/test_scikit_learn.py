"""Single-label results equal scikit-learn's."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk
from support import reference_metrics
from support.assertions import assert_close, assert_frames_close, get_single_row
from support.logs import generate_logs, generate_random_log
from support.reference_metrics import BETA, NAN, call_without_warnings
from support.registry import OVERALL_NAMES, PER_CLASS_NAMES, RATE_NAMES, needs_truth

NO_CLASS = -7
LABELS = st.none() | st.lists(st.integers(0, 5), min_size=1, unique=True)
WEIGHT = st.sampled_from([None, "w"])


def extract_arrays(log, weight):
    """Return the labelled rows of positive weight. A null prediction becomes `NO_CLASS`."""
    rows = log.filter(pl.col("y").is_not_null(), pl.col("w") > 0 if weight else True)
    assume(len(rows))
    weights = rows["w"].to_numpy() if weight else np.ones(len(rows))
    return rows["y"].to_numpy(), rows["p"].fill_null(NO_CLASS).to_numpy(), weights


def list_classes(true, predicted, labels):
    return labels or sorted({*true, *predicted} - {NO_CLASS})


def test_every_metric_has_a_reference():
    assert list(reference_metrics.RATES) == RATE_NAMES
    assert list(reference_metrics.LABEL_METRICS) == OVERALL_NAMES


@given(generate_logs(), LABELS, WEIGHT, st.sampled_from([None, 0, 1, NAN]))
def test_precision_recall_fscore_support(log, labels, weight, zero_division):
    true, predicted, weights = extract_arrays(log, weight)
    classes = list_classes(true, predicted, labels)
    report = log.metrics.report(
        "y",
        "p",
        metrics=["precision", "recall", "fbeta"],
        labels=labels,
        weight=weight,
        beta=0.5,
        zero_division=zero_division,
    ).collect()
    if zero_division is None:
        report = report.fill_null(0)
    for kind in ("class", "micro", "macro", "weighted"):
        expected = call_without_warnings(
            sk.precision_recall_fscore_support,
            true,
            predicted,
            labels=classes,
            beta=0.5,
            average=None if kind == "class" else kind,
            sample_weight=weights,
            zero_division=zero_division or 0,
        )
        rows = report.filter(kind=kind)
        for name, values in zip(rows.columns[2:], expected, strict=True):
            if values is not None:
                assert_close(rows[name], np.atleast_1d(values))
    assert report.filter(kind="class")["label"].to_list() == classes


@pytest.mark.parametrize("name", RATE_NAMES)
@given(log=generate_logs(), labels=LABELS, weight=WEIGHT)
def test_every_rate_and_average(name, log, labels, weight):
    log = log if needs_truth(name) else log.drop_nulls("y")
    true, predicted, weights = extract_arrays(log, weight)
    classes = np.array(list_classes(true, predicted, labels))[:, None]
    is_true, is_predicted = true == classes, predicted == classes

    def compute_expected_rate(*columns):
        return reference_metrics.compute_binary_rate(name, *columns)

    class_rates = [
        compute_expected_rate(*pair, weights) for pair in zip(is_true, is_predicted, strict=True)
    ]
    filled = np.nan_to_num(class_rates, nan=float(name in ("fpr", "fnr")))
    support = is_true @ weights
    micro = compute_expected_rate(
        is_true.ravel(), is_predicted.ravel(), np.tile(weights, len(classes))
    )
    if name == "negative_likelihood_ratio":  # It has no worst value, so averages exclude NaN.
        is_defined = ~np.isnan(class_rates)
        filled, support = filled[is_defined], support[is_defined]
    means = [micro, NAN, NAN]
    if len(filled):
        means[1:] = filled.mean(), np.average(filled, weights=support if support.any() else None)

    options = {"labels": labels, "weight": weight, "beta": BETA}
    report = log.metrics.report("y", "p", metrics=name, **options).collect()
    assert_close(report[name][: len(classes) + 3], [*class_rates, *means])
    averages = [f"{name}_{mean}" for mean in ("micro", "macro", "weighted")]
    summary = log.metrics.summary("y", "p", metrics=averages, **options).collect()
    assert_close(summary.row(0)[:3], means)


@given(generate_logs(), LABELS, WEIGHT)
def test_overall_metrics(log, labels, weight):
    true, predicted, weights = extract_arrays(log, weight)
    actual = get_single_row(
        log.metrics.summary("y", "p", metrics=OVERALL_NAMES, labels=labels, weight=weight)
    )
    for name, score in reference_metrics.LABEL_METRICS.items():
        assert_close(
            [actual[name]],
            [call_without_warnings(score, true, predicted, sample_weight=weights)],
            1e-7,
        )


@given(generate_logs(), LABELS, WEIGHT)
def test_counts_of_each_class(log, labels, weight):
    true, predicted, weights = extract_arrays(log, weight)
    classes = list_classes(true, predicted, labels)
    expected = sk.multilabel_confusion_matrix(
        true, predicted, labels=classes, sample_weight=weights
    ).reshape(-1, 4)
    names = ["tn", "fp", "fn", "tp"]
    report = log.metrics.report("y", "p", metrics=names, labels=labels, weight=weight).collect()
    assert_close(report.filter(kind="class")[names].to_numpy().ravel(), expected.ravel())
    assert_close(report.filter(kind="micro")[names].row(0), expected.sum(axis=0))
    assert report.filter(kind="macro")[names].row(0) == (None,) * 4


@given(generate_logs(missing=False), WEIGHT, st.sampled_from([None, "true", "pred", "all"]))
def test_confusion_matrix(log, weight, normalize):
    true, predicted, weights = extract_arrays(log, weight)
    labels = [3, 0, 2, 1]
    expected = sk.confusion_matrix(
        true, predicted, labels=labels, sample_weight=weights, normalize=normalize
    )
    matrix = log.metrics.confusion_matrix(
        "y", "p", labels=labels, weight=weight, normalize=normalize
    ).collect()
    assert_close(matrix[:, -1].fill_null(0), expected.ravel())


@given(generate_logs(missing=False, classes=2), st.sampled_from([None, 0, 1]))
def test_an_unsuffixed_name_uses_the_positive_class(log, pos_label):
    actual = get_single_row(log.metrics.summary("y", "p", metrics="f1", pos_label=pos_label))["f1"]
    positive = 1 if pos_label is None else pos_label
    assert_close([actual], [sk.f1_score(log["y"], log["p"], pos_label=positive, zero_division=NAN)])


ABC = pl.Enum(["0", "1", "2", "3"])
CBA = pl.Enum(["3", "2", "1", "0", "unused"])


@pytest.mark.parametrize(
    ("true", "predicted", "result"),
    [
        (pl.Int8, pl.Int8, pl.Int8),
        (pl.UInt64, pl.Int8, pl.Int64),
        (pl.Int128, pl.UInt16, pl.Int64),
        (pl.Float32, pl.Float32, pl.Float32),
        (pl.Int32, pl.Float64, pl.Int64),
        (pl.String, pl.String, pl.String),
        (pl.Categorical(), pl.Categorical(), pl.Categorical()),
        (pl.Categorical("one"), pl.Categorical("other"), pl.String),
        (pl.String, pl.Categorical(), pl.String),
        (ABC, ABC, ABC),
        (ABC, CBA, pl.String),
        (CBA, pl.String, pl.String),
    ],
)
def test_label_types_are_compared_by_value(true, predicted, result):
    log = generate_random_log(200)

    def cast_labels(name, dtype):
        return pl.col(name).cast(pl.String).cast(dtype)

    report = log.select(cast_labels("y", true), cast_labels("p", predicted)).metrics.report(
        "y", "p", metrics=PER_CLASS_NAMES
    )
    expected = log.metrics.report("y", "p", metrics=PER_CLASS_NAMES)
    assert_frames_close(report, expected.with_columns(cast_labels("label", result)))


def test_true_is_one_and_an_enum_keeps_its_order():
    log = pl.DataFrame({"y": [True, False, True], "p": [1.0, 0.0, NAN]})
    report = log.metrics.report("y", "p", metrics="recall").collect()
    assert report.filter(kind="class")["label", "recall"].rows() == [(0, 1.0), (1, 0.5)]
    ordered = generate_random_log(50).select(pl.col("y", "p").cast(pl.String).cast(CBA))
    labels = ordered.metrics.report("y", "p").collect()["label"].drop_nulls()
    assert labels.to_list() == ["3", "2", "1", "0"]

"""Each documented difference from scikit-learn, checked against both libraries."""

import math
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from support.assertions import get_single_row
from support.reference_metrics import call_without_warnings

from polars_f1 import InputError, Metrics


def build_metrics(y, p, **more):
    return Metrics(pl.DataFrame({"y": y, "p": p, **more}))


def compute_metric(y, p, name, **options):
    return get_single_row(build_metrics(y, p).summary("y", "p", metrics=name, **options))[name]


def check_an_undefined_rate():
    with pytest.warns(sk._classification.UndefinedMetricWarning):
        assert sk.precision_score([1, 0], [0, 0]) == 0
    assert compute_metric([1, 0], [0, 0], "precision") is None
    expected = call_without_warnings(sk.precision_score, [1, 0], [0, 0], average="macro")
    assert compute_metric([1, 0], [0, 0], "precision_macro") == expected


def check_an_undefined_mcc():
    assert (sk.matthews_corrcoef([1, 0], [0, 0]), compute_metric([1, 0], [0, 0], "mcc")) == (
        0,
        None,
    )


def check_a_missing_label_or_prediction():
    with pytest.raises(ValueError, match="NaN"):
        call_without_warnings(sk.accuracy_score, [1.0, 0.0], [1.0, math.nan])
    assert compute_metric([1.0, 0.0], [1.0, math.nan], "accuracy") == 0.5


def check_a_class_whose_rows_all_weigh_0():
    assert (
        call_without_warnings(sk.f1_score, [0, 1], [0, 1], sample_weight=[1, 0], average="macro")
        == 0.5
    )
    assert (
        get_single_row(build_metrics([0, 1], [0, 1], w=[1, 0]).summary("y", "p", weight="w"))[
            "f1_macro"
        ]
        == 1
    )


def check_labels_such_as_1_and_2_without_pos_label():
    assert sk.recall_score([1, 2], [1, 1]) == 1
    assert sk.average_precision_score([1, 2], [0.9, 0.1]) == 1
    assert sk.roc_auc_score([1, 2], [0.1, 0.9]) == 1
    log = build_metrics([1, 2], [1, 1])
    for table in (log.summary("y", "p", metrics="recall"), log.auc("y", "p")):
        with pytest.raises(InputError, match="pos_label"):
            table.collect()


def check_a_normalised_matrix_with_labels():
    options = {"labels": [0], "normalize": "true"}
    assert call_without_warnings(sk.confusion_matrix, [0, 0], [0, 1], **options).item() == 1
    assert (
        get_single_row(build_metrics([0, 0], [0, 1]).confusion_matrix("y", "p", **options))["share"]
        == 0.5
    )


def check_kappa_with_labels():
    y, p = [0, 1, 2, 2], [0, 1, 0, 2]
    assert sk.cohen_kappa_score(y, p, labels=[0, 1]) == 1
    assert compute_metric(y, p, "kappa", labels=[0, 1]) == pytest.approx(sk.cohen_kappa_score(y, p))


def check_the_ends_of_a_curve():
    assert sk.roc_curve([0, 1], [0.1, 0.9])[2].tolist() == [math.inf, 0.9, 0.1]
    curve = build_metrics([0, 1], [0.1, 0.9]).threshold_curve("y", "p").collect()
    assert curve["threshold"].to_list() == [0.9, 0.1]


def check_a_class_with_no_row_in_auc_averages():
    true, scores = np.array([[1, 0], [0, 0]]), np.array([[0.9, 0.9], [0.1, 0.1]])
    assert math.isnan(call_without_warnings(sk.roc_auc_score, true, scores))
    assert call_without_warnings(sk.average_precision_score, true, scores) == 0.5
    table = build_metrics([1, 0], [0.9, 0.1], z=0).auc({"a": "y", "b": "z"}, {"a": "p", "b": "p"})
    assert table.filter(kind="macro").collect()["roc_auc", "average_precision"].row(0) == (1, 1)


def check_indicator_rows_such_as_0_1_0():
    assert sk.f1_score([[0, 1, 0]], [[1, 0, 0]], average="micro") == 0
    with pytest.raises(InputError, match="indicator"):
        compute_metric([[0, 1, 0]], [[1, 0, 0]], "f1_micro")


def check_ties_in_top_k_accuracy():
    equal = np.full((2, 3), 1 / 3)
    assert sk.top_k_accuracy_score([2, 2], equal, k=1, labels=range(3)) == 1
    assert compute_metric([2, 2], equal, "top_k_accuracy", k=1) == pytest.approx(1 / 3)


def check_weighted_kappa_on_integers_with_a_gap():
    y, p = [0, 1, 5, 5], [0, 5, 5, 1]
    whole_scale = sk.cohen_kappa_score(y, p, weights="linear", labels=range(6))
    assert sk.cohen_kappa_score(y, p, weights="linear") != pytest.approx(whole_scale)
    assert compute_metric(y, p, "kappa_linear") == pytest.approx(whole_scale)


PAGE = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("## Where we differ on purpose")[2].partition("\n## ")[0]
CASES = re.findall(r"^\| (.*?) \|", TABLE, re.MULTILINE)[1:]


@pytest.mark.parametrize("case", CASES)
def test_documented_difference(case):
    """Each row of the table has a function `check_<first cell>` in this module."""
    words = re.findall(r"\w+", case.lower())
    check_case = globals()["_".join(["check", *words])]
    check_case()

"""Quality gates fail closed."""

import math
import pickle

import polars as pl
import pytest
from support.assertions import get_single_row
from support.logs import generate_random_log

from polars_f1 import InputError, QualityError

LOG = pl.DataFrame({"seg": list("uuuuv"), "y": list("aabbc"), "p": list("abbbc")})


def get_quality_error(log=LOG, y_pred="p", **options):
    with pytest.raises(QualityError) as raised:
        log.metrics.check("y", y_pred, **options)
    return raised.value


def test_a_value_on_its_bound_passes():
    table = LOG.metrics.check("y", "p", at_least={"accuracy": 0.8}, at_most={"hamming_loss": 0.2})
    assert table.rows() == [
        ("accuracy", None, 0.8, 0.8, 5, True, "absolute"),
        ("hamming_loss", None, 0.2, 0.2, 5, True, "absolute"),
    ]


def test_the_message_names_slice_class_value_and_bound():
    error = get_quality_error(by="seg", at_least={"recall_each": 0.6})
    assert str(error) == (
        "1 of 3 checks failed:\n"
        "  seg='u': recall_each of class 'a' is 0.5, but must be at least 0.6 (support 2)"
    )
    assert (len(error.failures), len(error.table)) == (1, 3)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.failures.rows()) == (str(error), error.failures.rows())


@pytest.mark.parametrize("log", [LOG.clear(), LOG.with_columns(y=pl.lit(None, pl.String))])
@pytest.mark.parametrize("by", [None, "seg"])
@pytest.mark.parametrize("name", ["fpr_macro", "fnr_each", "fp", "fp_each", "accuracy_low"])
def test_input_without_labels_fails(log, by, name):
    error = get_quality_error(log, by=by, at_most={name: 0.99}, pos_label="a", zero_division=1)
    assert error.failures["metric"].to_list()[0] == name


@pytest.mark.parametrize("form", [pl.col("y", "p"), pl.col("y", "p").str.split(" ")])
@pytest.mark.parametrize("baseline", [None, "p"])
@pytest.mark.parametrize("name", ["recall_each", "recall_each_high"])
def test_one_slice_without_labels_fails_a_bound_on_each_class(form, baseline, name):
    log = LOG.with_columns(y=pl.when(pl.col("seg") == "u").then("y")).with_columns(form)
    error = get_quality_error(
        log,
        by="seg",
        at_least={name: 0.01 if baseline is None else -0.99},
        baseline=baseline,
        zero_division=1,
    )
    assert error.failures["seg", "label", "value"].rows() == [("v", None, None)]
    assert error.table["label"].to_list() == ["a", "b", None]


@pytest.mark.parametrize("zero_division", [None, math.nan])
def test_an_undefined_value_fails(zero_division):
    options = {"labels": ["a", "z"], "zero_division": zero_division}
    error = get_quality_error(at_least={"precision_each": 0.01}, **options)
    assert "class 'z' is undefined" in str(error)


def test_min_support_exempts_small_slices_but_not_all():
    table = LOG.metrics.check("y", "p", at_least={"precision_each": 0.6}, min_support=2)
    assert table["support", "passed"].rows() == [(1, True), (3, True), (1, None)]
    assert "evaluated nowhere" in str(get_quality_error(at_least={"accuracy": 0.01}, min_support=6))


def test_min_support_is_in_rows_whatever_the_weights():
    options = {"at_least": {"accuracy": 0.5}, "min_support": 5}
    assert get_single_row(LOG.metrics.check("y", "p", weight=pl.lit(0.01), **options))["passed"]
    assert "nowhere" in str(get_quality_error(LOG[:4], weight=pl.lit(100), **options))


def test_coverage_support_includes_unlabelled_rows():
    log = LOG.with_columns(y=pl.when(pl.col("seg") == "v").then("y"))
    error = get_quality_error(log, by="seg", at_least={"coverage": 0.9}, min_support=3)
    assert error.failures["seg", "value"].rows() == [("u", 0)]


def test_constraint_on_an_interval_bound():
    high = get_single_row(LOG.metrics.summary("y", "p", ci=0.9))["accuracy_high"]
    assert (
        get_single_row(LOG.metrics.check("y", "p", at_least={"accuracy_high": 0.9}, ci=0.9))[
            "value"
        ]
        == high
    )
    assert len(get_quality_error(at_least={"recall_each_low": 0.5}).failures) == 3


def test_bounds_on_the_difference_from_a_baseline():
    log = generate_random_log(2000)
    compared = get_single_row(log.metrics.compare("y", "p", "q", metrics="f1_macro"))
    bounds = {"f1_macro": 0, "f1_macro_low": 0}
    table = log.metrics.check("y", "q", baseline="p", at_least=bounds)
    assert table["value"].to_list() == pytest.approx([compared["difference"], compared["low"]])
    assert "has a difference of -0.0" in str(get_quality_error(log, baseline="q", at_least=bounds))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"at_least": {}},
        {"at_least": {"f1_marco": 0.5}},
        {"at_least": {"accuracy": math.nan}},
        {"at_least": 0.5},
        {"at_most": {"tp_each_high": 5}},
        {"at_least": {"accuracy": 0.5}, "min_support": -1},
    ],
)
def test_invalid_arguments_raise_input_error(options):
    with pytest.raises(InputError):
        LOG.metrics.check("y", "p", **options)

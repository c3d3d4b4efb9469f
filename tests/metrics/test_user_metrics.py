"""A registered formula works wherever a built-in metric of its kind does."""

import math

import polars as pl
import pytest
from support.registry import remove_metric

from polars_f1 import (
    InputError,
    QualityError,
    entities,
    evaluate,
    format_report,
    metric,
    plot,
    register_metric,
    register_score_metric,
)

ROWS = pl.int_range(600)
LOG = pl.select(
    y=ROWS % 3,
    p=(ROWS + (ROWS % 7 == 0)) % 3,
    q=(ROWS + (ROWS % 5 == 0)) % 3,
    g=ROWS % 2,
    u=ROWS % 23,
    b=ROWS % 3 == 0,
    s=(ROWS % 11 + 5 * (ROWS % 3 == 0)) / 16,
    t=(ROWS % 13 + 3 * (ROWS % 3 == 0)) / 16,
    w=1 + ROWS % 4,
)


@pytest.fixture(autouse=True)
def user_metrics():
    register_metric("miss_rate", lambda c: c.fn / (c.tp + c.fn), higher_is_better=False)
    register_score_metric(
        "squared_error",
        lambda y, score: (y - score) ** 2,
        higher_is_better=False,
        value_range=(0, 2),
    )
    yield
    for name in ("miss_rate", "squared_error", "other"):
        remove_metric(name)


def assert_same_numbers(left, right):
    numbers = [
        table.lazy().select(pl.selectors.float()).collect().rows() for table in (left, right)
    ]
    assert len(numbers[0]) == len(numbers[1]) > 0
    for left_row, right_row in zip(*numbers, strict=True):
        assert left_row == pytest.approx(right_row)


@pytest.mark.parametrize("options", [{}, {"weight": "w", "cluster": "u"}])
@pytest.mark.parametrize("suffix", ["_macro", "_micro", "_weighted", "_each"])
def test_a_formula_has_the_intervals_and_tests_of_its_built_in_twin(suffix, options):
    metrics = LOG.metrics
    calls = [
        lambda name: metrics.report("y", "p", metrics=name, ci=0.9, **options),
        lambda name: metrics.compare("y", "p", "q", metrics=name + suffix, **options),
        lambda name: metrics.gaps("y", "p", between="g", metrics=name + suffix, **options),
        lambda name: metrics.check("y", "p", at_most={f"{name}{suffix}_high": 0.5}, **options),
    ]
    for call in calls:
        assert_same_numbers(call("miss_rate"), call("fnr"))


def test_a_formula_works_in_curves_expressions_entities_and_charts():
    assert_same_numbers(
        LOG.metrics.best_threshold("b", "s", metric="miss_rate", at_most={"fpr": 0.3}),
        LOG.metrics.best_threshold("b", "s", metric="fnr", at_most={"fpr": 0.3}),
    )
    assert LOG.select(metric("miss_rate_macro", "y", "p")).item() == pytest.approx(86 / 600)
    tags = pl.DataFrame({"y": [["B-X", "B-X"]], "p": [["B-X", "O"]]})
    assert (
        tags.metrics.summary(entities("y"), entities("p"), metrics="miss_rate_micro").collect()[
            0, 0
        ]
        == 0.5
    )
    report = LOG.metrics.report("y", "p", metrics="miss_rate", ci=0.9)
    assert "miss_rate" in format_report(report)
    assert "miss_rate" in plot.report(report).to_json()


def test_a_score_formula_has_the_intervals_and_tests_of_its_built_in_twin():
    calls = [
        lambda name: LOG.metrics.summary("b", "s", metrics=name, ci=0.9, by="g", weight="w"),
        lambda name: LOG.metrics.compare("b", "s", "t", metrics=name),
        lambda name: LOG.metrics.gaps("b", "s", between="g", metrics=name),
        lambda name: LOG.select(metric(name, "b", "s")),
    ]
    for call in calls:
        assert_same_numbers(call("squared_error"), call("brier"))
    with pytest.raises(QualityError):
        LOG.metrics.check("b", "s", at_most={"squared_error": 0.01})
    with pytest.raises(InputError, match="outside value_range"):
        evaluate("squared_error", [1, 0], [0.5, 3.0])
    with pytest.raises(InputError, match="one score column"):
        LOG.metrics.summary("g", {0: "s", 1: "t"}, metrics="squared_error")


@pytest.mark.parametrize(
    ("formula", "value_range", "expected"),
    [
        (
            lambda c: (c.tp / (c.tp + c.fp) * c.tp / (c.tp + c.fn)) ** 0.5,
            (0, 1),
            (2 / 3) ** 0.5 * 0.5**0.5,
        ),
        (lambda c: 1 - c.fn / c.tp, (-math.inf, 1), 0),
        (lambda c: (c.tp - 2 * c.fp) / c.fn, (-math.inf, math.inf), 0),
        (lambda c: 2 ** (-c.fp / c.tp), (0, 1), 0.5**0.5),
    ],
)
def test_powers_and_infinite_ranges(formula, value_range, expected):
    register_metric("other", formula, value_range=value_range)
    log = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 1, 0, 0], "n": [200, 100, 200, 500]})
    value, low, high = (
        log.metrics.summary("y", "p", metrics="other", count="n", ci=0.95).collect().row(0)[:3]
    )
    assert value == pytest.approx(expected)
    assert value - 0.4 < low < value < high < value + 0.4


def test_a_name_can_be_redefined_and_a_division_by_zero_is_undefined():
    register_metric("other", lambda c: c.tp / (c.tp + c.fp))
    assert evaluate("other", [1, 1], [1, 0]) == 1
    register_metric("other", lambda c: c.tp / c.fp, value_range=(0, math.inf))
    assert math.isnan(evaluate("other", [1, 1], [1, 0]))


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        ("f1", lambda c: c.tp, "built-in"),
        ("support", lambda c: c.tp, "built-in"),
        ("other_macro", lambda c: c.tp, "suffix"),
        ("other_low", lambda c: c.tp, "suffix"),
        ("other", lambda c: math.sqrt(c.tp), "cannot be differentiated"),
        ("other", lambda c: 0 if c.tp == 0 else c.tp, "cannot be differentiated"),
        ("other", lambda c: c.tp or c.fp, "cannot be differentiated"),
        ("other", lambda c: c.true_positives, "cannot be differentiated"),
        ("other", lambda c: 0.5, "does not depend"),
        ("other", lambda c: c.tp / (c.fp - c.fp), "undefined"),
        ("other", lambda c: c.tp / c.fp, "outside value_range"),
    ],
)
def test_an_invalid_formula_is_rejected_at_registration(name, formula, message):
    with pytest.raises(InputError, match=message):
        register_metric(name, formula)


@pytest.mark.parametrize(
    "formula", [lambda y, s: 1.0, lambda y, s: s - s.mean(), lambda y, s: s.cast(str), lambda y: y]
)
def test_an_invalid_score_formula_is_rejected_at_registration(formula):
    with pytest.raises(InputError, match="formula of 'other'"):
        register_score_metric("other", formula)


def test_a_parameter_is_validated_by_name():
    with pytest.raises(InputError, match="needs the parameter max_fpr"):
        LOG.metrics.summary("b", "s", metrics="partial_roc_auc")
    with pytest.raises(InputError, match="max_fpr must be"):
        LOG.metrics.summary("b", "s", metrics="partial_roc_auc", max_fpr=5)
    with pytest.raises(TypeError, match="max_fp'"):
        LOG.metrics.summary("b", "s", metrics="roc_auc", max_fp=0.1)


def test_top_1_accuracy_has_the_interval_and_the_test_of_accuracy():
    models = [{label: (pl.col(name) == label) * 1.0 for label in range(3)} for name in "pq"]
    for call in (
        lambda name: LOG.metrics.summary("y", models[0], metrics=[name, "brier"], k=1, ci=0.95),
        lambda name: LOG.metrics.compare("y", *models, metrics=[name, "brier"], k=1),
        lambda name: LOG.metrics.gaps("y", models[0], between="g", metrics=[name, "brier"], k=1),
    ):
        assert_same_numbers(call("top_k_accuracy"), call("accuracy"))

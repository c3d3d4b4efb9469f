"""Typical `check` constraints fail on a valid log with one injected fault."""

import numpy as np
import polars as pl
import pytest

from polars_f1 import InputError, QualityError, entities

ROW_COUNT, SEGMENTS = 12_000, ["NO", "SE", "DK"]
y, p = pl.col("y"), pl.col("p")


def build_valid_log(seed):
    rng = np.random.default_rng(seed)
    class_count = rng.integers(2, 6)
    truth = rng.integers(class_count, size=ROW_COUNT)
    is_correct = rng.random(ROW_COUNT) < 0.98
    predicted = np.where(is_correct, truth, (truth + 1) % class_count)
    columns = {"y": truth, "p": predicted, "old": predicted, "noise": rng.random(ROW_COUNT)}
    return pl.DataFrame(columns).with_columns(
        segment=rng.choice(SEGMENTS, ROW_COUNT), is_recent=rng.random(ROW_COUNT) < 0.5
    )


def replace_where(**values):
    def apply_fault(log, scope):
        return log.with_columns(
            pl.when(scope).then(value).otherwise(name).alias(name) for name, value in values.items()
        )

    return apply_fault


FAULTS = {
    "drop predictions": replace_where(p=None),
    "drop both": replace_where(y=None, p=None),
    "drop labels": replace_where(y=None),
    "corrupt predictions": replace_where(p=(y == 0).cast(pl.Int64)),
    "corrupt labels": replace_where(y=(p == 0).cast(pl.Int64)),
    "add a true class": replace_where(y=99),
    "add a predicted class": replace_where(p=99),
    "add junk predictions": replace_where(p=(pl.col("noise") * 1e6).cast(pl.Int64) + 99),
    "add junk labels": replace_where(y=(pl.col("noise") * 1e6).cast(pl.Int64) + 99),
}
RECENT = pl.col("is_recent")
SCOPES = {
    "class": RECENT & (y == 1),
    "segment": RECENT & (pl.col("segment") == "SE"),
    "period": RECENT,
}
GATES = {
    "macro": {"at_least": {"f1_macro": 0.93}},
    "each": {"at_least": {"recall_each_low": 0.9, "precision_each": 0.9}},
    "true macro": {"at_least": {"f1_macro": 0.93}, "macro_labels": "true", "zero_division": 1},
    "baseline": {"baseline": "old", "at_least": {"f1_macro_low": -0.02, "f1_macro_absolute": 0.93}},
    "monitor": {"between": "is_recent", "reference": False, "at_least": {"f1_macro_high": -0.01}},
}


def run_gate(log, options):
    keys = ["segment"] if "between" in options else ["segment", "is_recent"]
    expected = pl.DataFrame({"segment": SEGMENTS})
    try:
        log.metrics.check("y", "p", by=keys, min_support=30, expected_slices=expected, **options)
    except QualityError:
        return "failed"
    except InputError as error:
        return error.advice.option
    return "passed"


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_corrupted_log_fails_the_gate(fault, gate):
    log = build_valid_log(seed=list(FAULTS).index(fault))
    assert run_gate(log, GATES[gate]) == "passed"
    for name, scope in SCOPES.items():
        outcome = run_gate(FAULTS[fault](log, scope), GATES[gate])
        assert outcome in ("failed", "missing_labels"), name


@pytest.mark.parametrize("gate", GATES)
def test_a_dropped_segment_fails_the_gate(gate):
    assert run_gate(build_valid_log(0).filter(pl.col("segment") != "SE"), GATES[gate]) == "failed"


def get_quality_error(log, *targets, **options):
    with pytest.raises(QualityError) as raised:
        log.metrics.check(*(targets or ("y", "p")), **options)
    return raised.value


def test_rows_without_label_and_prediction_are_unpredicted():
    log = pl.DataFrame({"y": [1, 0, None], "p": [1, 0, None], "n": [1, 1, 998]})
    assert log.metrics.summary("y", "p", count="n").collect()["unpredicted"].item() == 998
    error = get_quality_error(log, count="n", at_least={"f1_macro": 0.9})
    assert error.failures["metric", "value"].rows() == [("unpredicted_rate", 0.998)]


def test_a_large_slice_with_few_labels_fails_unless_coverage_is_bounded():
    log = pl.DataFrame({"g": [*"abb"], "y": [1, 0, None], "p": 1, "n": [100, 1, 999]})
    options = {"by": "g", "count": "n", "min_support": 30}
    error = get_quality_error(log, at_least={"accuracy": 0.9}, **options)
    assert "g='b': accuracy cannot be evaluated: 1 of 1,000 rows are labelled" in str(error)
    table = log.metrics.check("y", "p", at_least={"accuracy": 0.9, "coverage": 0}, **options)
    assert table.filter(metric="accuracy")["passed"].to_list() == [True, None]


@pytest.mark.parametrize("name", ["f1_macro_low", "precision_each"])
def test_spurious_labels_outside_the_averaged_classes_fail(name):
    sets = pl.DataFrame({"y": [["a"]] * 200, "old": [["a"]] * 200, "p": [["a", "x", "z"]] * 200})
    error = get_quality_error(sets, baseline="old", at_least={name: -0.05})
    assert "_micro" in error.failures["metric"].item()
    assert sets.metrics.check("y", "p", baseline="old", labels=["a"], at_least={name: -0.05}).height
    tags = pl.DataFrame({"y": [["B-X", "O"]] * 200, "p": [["B-X", "B-Z"]] * 200})
    get_quality_error(
        tags, entities("y"), entities("p"), baseline=entities("y"), at_least={name: -0.05}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"at_least": {"f1_macro_low": -0.01}},
        {"at_least": {"accuracy": 0}},
        {"at_most": {"fpr": 5}},
        {"at_most": {"fpr": 1}, "baseline": "p"},
        {"at_least": {"fpr_absolute": -0.1}, "baseline": "p"},
        {"at_least": {"recall_ratio": -0.1}, "between": "y"},
        {"at_least": {"tp": 0}},
        {"at_most": {"unpredicted_rate": 1}},
    ],
)
def test_a_bound_that_cannot_fail_is_an_error(options):
    with pytest.raises(InputError, match="cannot fail"):
        pl.DataFrame({"y": [1, 0], "p": [0, 1]}).metrics.check("y", "p", **options)


def test_bound_types():
    log = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0, 1, 1, 1], "g": [*"abab"]})
    bounds = {"fpr": 0.05, "fpr_absolute": 0.05, "fpr_absolute_high": 0.05}
    table = log.metrics.check("y", "p", baseline="p", at_most=bounds, raise_on_failure=False)
    high = log.metrics.summary("y", "p", metrics="fpr", ci=0.95).collect()["fpr_high"].item()
    assert table["value", "bound_type", "passed"].rows() == [
        (0, "difference", True),
        (0.5, "absolute", False),
        (high, "absolute", False),
    ]
    bounds = {"accuracy_ratio": 0.8, "accuracy_absolute": 0.8}
    error = get_quality_error(log, between="g", reference="a", at_least=bounds)
    assert error.table["g", "value", "bound_type"].rows() == [
        ("b", 0.5, "ratio"),
        ("b", 0.5, "absolute"),
    ]
    assert "accuracy_ratio is 0.5" in str(error)


@pytest.mark.parametrize("name", ["precision", "precision_macro"])
@pytest.mark.parametrize("zero_division", [1, float("nan")])
def test_zero_division_passes_no_bound(name, zero_division):
    log = pl.DataFrame({"y": [0] * 99 + [1], "p": 0})
    get_quality_error(log, zero_division=zero_division, at_least={name: 0.9})


def test_expected_slices():
    log = pl.DataFrame({"g": ["a", None], "h": 1, "y": 1, "p": 1})
    options = {"at_least": {"accuracy": 0.5}}
    assert log.metrics.check("y", "p", by="g", expected_slices=["a", None], **options).height == 2
    error = get_quality_error(log, by="g", expected_slices=["a", "b"], **options)
    assert "g='b': the slice is in expected_slices, but has no rows" in str(error)
    pairs = pl.DataFrame({"g": "a", "h": [1, 2]})
    error = get_quality_error(log, by=["g", "h"], expected_slices=pairs, **options)
    assert error.failures["g", "h"].rows() == [("a", 2)]
    for keys, expected in [
        (["g", "h"], ["a"]),
        ("h", ["x"]),
        ("h", [1.5]),
        ("g", pairs),
        ("g", "a"),
    ]:
        with pytest.raises(InputError, match="expected_slices"):
            log.metrics.check("y", "p", by=keys, expected_slices=expected, **options)

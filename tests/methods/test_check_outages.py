"""`check` with missing labels, missing predictions and unwritable output, per bound type."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from polars_f1 import QualityError
from polars_f1.cli.main import main

COMMAND = str(Path(sys.executable).with_name("polars-f1"))
VALID_LOG = pl.DataFrame({"g": [*"aabb"], "y": [1, 0] * 2, "p": [1, 0] * 2, "n": 1000})
VALID_LOG = VALID_LOG.with_columns(old="p")
IS_SEGMENT_B, NULL_LABEL = pl.col("g") == "b", pl.lit(None, pl.Int64)
INCOMPLETE_LOGS = {
    "no predictions": VALID_LOG.with_columns(p=NULL_LABEL),
    "no predictions in a segment": VALID_LOG.with_columns(p=pl.when(~IS_SEGMENT_B).then("p")),
    "no predictions for a class": VALID_LOG.with_columns(p=pl.when(pl.col("y") == 1).then("p")),
    "no labels": VALID_LOG.with_columns(y=NULL_LABEL),
    "no labels in a segment": VALID_LOG.with_columns(y=pl.when(~IS_SEGMENT_B).then("y")),
    "neither in a segment": VALID_LOG.with_columns(pl.when(~IS_SEGMENT_B).then(pl.col("y", "p"))),
    "no rows": VALID_LOG.clear(),
    "no rows that count": VALID_LOG.with_columns(n=0),
}
# These logs have no null predictions, so only a bound on the positive class fails.
CONSTANT_PREDICTION_LOGS = {
    "one class only": VALID_LOG.with_columns(p=pl.lit(0, pl.Int64)),
    "a dead segment": VALID_LOG.with_columns(p=pl.when(IS_SEGMENT_B).then(0).otherwise("p")),
}
POSITIVE_CLASS_BOUNDS = [
    "--at-least precision=0.9",
    "--at-least recall=0.9",
    "--at-least precision_each=0.9",
    "--at-least f1_macro=0.9",
    "--at-least mcc=0.9",
    "--at-least precision_low=0.9",
    "--at-least precision_high=0.9",
    "--at-most fnr=0.1",
    "--at-most fn=10",
    "--at-least precision=-0.1 --baseline old",
    "--at-least f1_each_low=-0.1 --baseline old",
]
NEGATIVE_CLASS_BOUNDS = ["--at-most fpr=0.1", "--at-most fp_each=10", "--at-least specificity=0.9"]


def run_check_method(log, bound, min_support):
    side, limit, *baseline = bound.split()
    name, number = limit.split("=")
    options = {side[2:].replace("-", "_"): {name: float(number)}, "min_support": min_support}
    try:
        log.metrics.check(
            "y", "p", by="g", count="n", baseline="old" if baseline else None, **options
        )
    except QualityError:
        return 1
    return 0


def run_check_command(log, bound, min_support):
    log.write_parquet("log.parquet")
    line = f"check log.parquet y p --by g --count n --min-support {min_support} {bound}"
    return CliRunner().invoke(main, line).exit_code


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("run_check", "min_support"), [(run_check_method, 0), (run_check_command, 20)]
)
@pytest.mark.parametrize("bound", [*POSITIVE_CLASS_BOUNDS, *NEGATIVE_CLASS_BOUNDS])
def test_only_the_valid_log_passes(bound, run_check, min_support):
    logs = (
        INCOMPLETE_LOGS | CONSTANT_PREDICTION_LOGS
        if bound in POSITIVE_CLASS_BOUNDS
        else INCOMPLETE_LOGS
    )
    assert run_check(VALID_LOG, bound, min_support) == 0
    exit_codes = {name: run_check(log, bound, min_support) for name, log in logs.items()}
    assert exit_codes == dict.fromkeys(logs, 1)


def get_quality_error(log, **options):
    with pytest.raises(QualityError) as raised:
        log.metrics.check("y", "p", **options)
    return raised.value


def test_missing_predictions_fail_and_the_hinted_bound_passes():
    log = pl.DataFrame({"y": [1, 0, 0], "p": [1, None, None]})
    bounds = {"at_least": {"f1": 0.99, "specificity": 0.99}}
    error = get_quality_error(log, **bounds)
    assert error.failures["metric", "bound"].rows() == [("unpredicted_rate", 0)]
    assert "at_most={'unpredicted_rate': 0.67}" in str(error)
    assert log.metrics.check("y", "p", at_most={"unpredicted_rate": 0.67}, **bounds)["passed"].all()


def test_min_support_does_not_exempt_missing_predictions():
    log = VALID_LOG.vstack(VALID_LOG[:1].with_columns(g=pl.lit("c"), p=NULL_LABEL, n=1))
    error = get_quality_error(log, by="g", count="n", min_support=20, at_least={"accuracy": 0.9})
    assert error.failures["g", "metric"].rows() == [("c", "unpredicted_rate")]


@pytest.mark.parametrize("at_most", [None, {"unpredicted_rate": 0.01}])
@pytest.mark.parametrize("null_columns", [["old"], ["old", "p"]])
def test_a_baseline_without_predictions_fails(null_columns, at_most):
    log = VALID_LOG.with_columns(NULL_LABEL.alias(name) for name in null_columns)
    error = get_quality_error(log, baseline="old", at_least={"accuracy": 0}, at_most=at_most)
    assert error.failures["metric", "value"].rows() == [("unpredicted_rate", 1)]


def test_the_selection_rate_needs_predictions_but_no_labels():
    bounds = {"at_most": {"selection_rate": 0.5}}
    assert INCOMPLETE_LOGS["no labels"].metrics.check("y", "p", **bounds)["value"].item() == 0.5
    error = get_quality_error(INCOMPLETE_LOGS["neither in a segment"], **bounds)
    assert error.failures["metric"].to_list() == ["unpredicted_rate"]


def test_missing_predictions_fail_despite_missing_labels_or_a_lower_bound():
    log = VALID_LOG.vstack(
        VALID_LOG[:2].with_columns(
            g=pl.lit("c"),
            p=NULL_LABEL,
            n=pl.Series([1, 999], dtype=pl.Int32),
            y=pl.Series([1, None]),
        )
    )
    options = {"by": "g", "count": "n", "min_support": 20}
    for side, limit in (("at_most", 0.01), ("at_least", 0.0001)):
        error = get_quality_error(log, **options, **{side: {"unpredicted_rate": limit}})
        assert error.failures.filter(pl.col("value") > 0)["g"].to_list() == ["c"]


def test_with_a_baseline_only_true_classes_are_checked():
    log = pl.DataFrame({"y": [*"ab"], "old": [*"zb"], "p": [*"ab"]})
    table = log.metrics.check("y", "p", baseline="old", at_least={"recall_each": 0})
    assert table["label"].to_list() == ["a", "b"]


def run_in_shell(bound, redirection, unbuffered=""):
    VALID_LOG.write_parquet("log.parquet")
    line = f"set -o pipefail; {COMMAND} check log.parquet y p --at-least {bound} {redirection}"
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("redirection", ["| true", "> /dev/full", ">&-"])
def test_failure_exit_code_with_unwritable_stdout(redirection):
    result = run_in_shell("accuracy=1.1", redirection)
    assert (result.returncode, "1 of 1 checks failed" in result.stderr) == (1, True)


@pytest.mark.parametrize("redirection", ["2>&1 | true", "> /dev/full 2>&1"])
def test_failure_exit_code_with_unwritable_stderr(redirection):
    assert run_in_shell("accuracy=1.1", redirection).returncode == 1


def test_unwritable_output_of_a_passing_check_exits_with_2():
    result = run_in_shell("accuracy=0.9", "> /dev/full")
    assert (result.returncode, "No space left" in result.stderr) == (2, True)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_truncated_output_is_an_error(unbuffered):
    pl.DataFrame({"y": range(5000)}).write_parquet("log.parquet")
    line = f"ulimit -f 8; {COMMAND} report log.parquet y y --format csv > out.csv"
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    result = subprocess.run(["bash", "-c", line], capture_output=True, text=True, env=environment)
    assert (result.returncode, "cut short" in result.stderr) == (2, True)


def test_spurious_predicted_classes_lower_micro_averages():
    log = pl.DataFrame({"y": [["a"]] * 50, "old": [["a"]] * 50, "new": [["a", "z"]] * 50})
    with pytest.raises(QualityError, match=r"precision_micro has a difference of -0\.5"):
        log.metrics.check("y", "new", baseline="old", at_least={"precision_micro": 0})


def test_a_new_class_counts_in_a_gap_of_micro_and_weighted_averages():
    log = pl.DataFrame(
        {"new": [False, True, True], "y": [*"aac"], "p": [*"aaz"], "n": [400, 20, 380]}
    )
    metrics = ["f1_micro", "recall_weighted", "selection_rate_each"]
    table = log.metrics.gaps("y", "p", between="new", reference=False, metrics=metrics, count="n")
    assert table.select("value", "support").collect().rows()[:3] == [(0.05, 400)] * 3

"""Pointwise metrics and calibration from sums of scores equal those from the rows."""

import math
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, log_loss

from polars_f1 import rollup
from polars_f1.cli import subcommand
from polars_f1.cli.main import main

ROW_COUNT = 3_000
METRICS = ["log_loss", "brier", "ece", "d2_log_loss", "d2_brier"]
METRIC_OPTION = f"--metric {','.join(METRICS)}"
EDGE_SCORES = [0.0, 1.0, 0.5, 0.2, 0.3, 0.1 + 0.2, math.nextafter(0.5, 0), None, math.nan]


def generate_log():
    rng = np.random.default_rng(0)
    scores = rng.random(ROW_COUNT)
    log = pl.DataFrame(
        {
            "id": range(ROW_COUNT),
            "y": (rng.random(ROW_COUNT) < scores).astype(int),
            "p": [*EDGE_SCORES * 5, *scores[5 * len(EDGE_SCORES) :].tolist()],
            "q": (scores + rng.random(ROW_COUNT)) / 2,
            "seg": rng.choice(["u", "v"], ROW_COUNT),
            "user": rng.integers(8, size=ROW_COUNT),
            "w": rng.lognormal(size=ROW_COUNT) * (rng.random(ROW_COUNT) < 0.9),
            "n": rng.integers(4, size=ROW_COUNT),
        }
    )
    return log.with_columns(
        y=pl.when(pl.col("id") % 50 != 7).then("y"), q=pl.when(pl.col("id") % 70 != 3).then("q")
    ).with_columns(name=pl.col("y").replace_strict({0: "ham", 1: "spam"}))


LOG = generate_log()
CALLS = {
    f"summary y p {METRIC_OPTION}": lambda log: log.summary("y", "p", metrics=METRICS),
    f"summary y p {METRIC_OPTION} --ci 0.9 --rollup seg --weight w": lambda log: log.summary(
        "y", "p", metrics=METRICS, ci=0.9, by=rollup("seg"), weight="w"
    ),
    "summary name p --metric log_loss,ece --ci 0.95 --pos-label ham --count n --bins 10": (
        lambda log: log.summary(
            "name", "p", metrics=["log_loss", "ece"], ci=0.95, pos_label="ham", count="n", bins=10
        )
    ),
    "summary y p --metric log_loss --ci 0.95 --cluster user": lambda log: log.summary(
        "y", "p", metrics="log_loss", ci=0.95, cluster="user"
    ),
    f"compare y q p {METRIC_OPTION}": lambda log: log.compare("y", "q", "p", metrics=METRICS),
    "check y p --baseline q --at-most brier=0.5 --at-most unpredicted_rate=0.1": lambda log: (
        log.check("y", "p", baseline="q", at_most={"brier": 0.5, "unpredicted_rate": 0.1})
    ),
    "gaps y p --between seg --metric log_loss": lambda log: log.gaps(
        "y", "p", between="seg", metrics="log_loss"
    ),
    "calibration y p": lambda log: log.calibration("y", "p"),
    "calibration y p --bins 10 --by seg --weight w --cluster user": lambda log: log.calibration(
        "y", "p", bins=10, by="seg", weight="w", cluster="user"
    ),
}


@pytest.fixture(autouse=True)
def table_heights(tmp_path, monkeypatch):
    """Enter an empty directory, and record the height of each counts table that is read."""
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    heights, read_counts_table = [], subcommand.read_counts_table

    def record_height(spec):
        result = read_counts_table(spec)
        heights.append(result.counts.height)
        return result

    monkeypatch.setattr(subcommand, "read_counts_table", record_height)
    return heights


def write_csv_files(log):
    log[::2].write_csv("logs/0.csv")
    log[1::2].write_csv("logs/1.csv")


def invoke_command(line):
    command, *arguments = shlex.split(line)
    return CliRunner().invoke(main, [command, "logs", *arguments, "--output", "result.parquet"])


def read_command_result(line):
    result = invoke_command(line)
    assert result.exit_code == 0, result.output
    return pl.read_parquet("result.parquet")


def assert_command_result(line, expected):
    actual, expected = read_command_result(line), expected.lazy().collect()
    assert_frame_equal(actual, expected, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize("line", CALLS)
def test_csv_and_the_cache_equal_the_namespace(line, table_heights):
    write_csv_files(LOG)
    expected = CALLS[line](LOG.metrics).lazy().collect()
    for options in ("", "--cache cache", "--cache cache"):
        assert_command_result(f"{line} {options}", expected)
    assert max(table_heights) < ROW_COUNT / 4


@pytest.mark.parametrize("line", CALLS)
def test_a_join_equals_the_namespace(line, table_heights):
    write_csv_files(LOG.drop("y", "name", "q"))
    LOG.select("id", "y", "name", "q").write_csv("labels.csv")
    assert_command_result(f"{line} --join labels.csv --on id", CALLS[line](LOG.metrics))
    assert max(table_heights) < ROW_COUNT / 4


def test_the_values_equal_scikit_learn():
    log = LOG.drop_nans().drop_nulls()
    write_csv_files(log)
    (row,) = read_command_result("summary y p --metric log_loss,brier").to_dicts()
    assert row["log_loss"] == pytest.approx(log_loss(log["y"], log["p"]), rel=1e-12)
    assert row["brier"] == pytest.approx(brier_score_loss(log["y"], log["p"]), rel=1e-12)


def test_the_cache_distinguishes_metrics_and_parameters():
    write_csv_files(LOG)
    for name, bins in [("ece", 3), ("ece", 7), ("brier", 7), ("log_loss", 7), ("ece", 3)]:
        expected = LOG.metrics.summary("y", "p", metrics=name, bins=bins)
        assert_command_result(f"summary y p --metric {name} --bins {bins} --cache cache", expected)
    expected = LOG.metrics.summary("y", "p", metrics="roc_auc")
    assert_command_result("summary y p --metric roc_auc --cache cache", expected)
    expected = LOG.metrics.calibration("y", "p", bins=3)
    assert_command_result("calibration y p --bins 3 --cache cache", expected)


@pytest.mark.parametrize("second_dtype", [pl.Float32, pl.Float64], ids=str)
def test_log_loss_clips_to_the_common_dtype(second_dtype):
    log = pl.DataFrame({"y": [1, 0], "p": [0.0, 0.25]})
    log.cast({"p": pl.Float32}).write_parquet("logs/0.parquet")
    log.cast({"p": second_dtype}).write_parquet("logs/1.parquet")
    expected = pl.concat([log, log]).cast({"p": second_dtype})
    assert_command_result(
        "summary y p --metric log_loss --cache cache",
        expected.metrics.summary("y", "p", metrics="log_loss"),
    )


@pytest.mark.parametrize("score", [0.2, 0.1 + 0.2])
def test_a_mean_score_at_an_edge_stays_in_its_bin(score):
    for row_count in (3, 10, 57):
        log = pl.DataFrame({"y": [1] * row_count, "p": score})
        log.write_csv("logs/0.csv")
        expected = log.metrics.calibration("y", "p", bins=10)
        assert_command_result("calibration y p --bins 10", expected)


@pytest.mark.parametrize("line", ["summary y p --metric brier", "calibration y p"])
@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("1,1.01", "outside 0 to 1"),
        ("1,-0.01", "outside 0 to 1"),
        ("1,inf", "outside 0 to 1"),
        ("0.5,0.5", "fractional"),
        ("2,0.5", "positive class is unknown"),
        ("1,high", "'p'"),
    ],
)
def test_invalid_rows_are_rejected(line, last_row, message):
    Path("logs/0.csv").write_text(f"y,p\n0,0.1\n1,0.9\n{last_row}\n")
    result = invoke_command(line)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_score_that_is_also_a_key_stays_exact():
    log = pl.DataFrame({"y": [1, 0, 1], "p": [0.6, 0.7, 0.7]})
    write_csv_files(log)
    expected = log.metrics.summary("y", "p", metrics="brier", by="p")
    assert_command_result("summary y p --metric brier --by p", expected)


def test_stored_counts_and_class_scores_are_counted():
    log = pl.DataFrame({"y": [1, 0, 1], "p": [0.6, 0.7, 0.7]})
    for table in (
        log.metrics.counts("y", "p").collect(),
        log.with_columns(p=pl.concat_arr(1 - pl.col("p"), "p")),
    ):
        table.write_parquet("logs/0.parquet")
        expected = log.metrics.summary("y", "p", metrics="log_loss")
        assert_command_result("summary y p --metric log_loss --cache cache", expected)

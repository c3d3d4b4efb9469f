"""A value does not depend on the other metrics and options, or on how the files are read."""

import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from polars_f1.cli.main import main
from polars_f1.io.discovery import find_files
from polars_f1.io.lazy_scan import scan_rows
from polars_f1.io.read_spec import ReadSpec

LOG = pl.DataFrame({"y": [1, 0, 0], "s": [0.7, 0.7, 0.1], "t": 0.7})
DTYPE_PAIRS = [(pl.Float32, pl.Float32), (pl.Float32, pl.Float64), (pl.Float64, pl.Float32)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()


def write_logs(dtypes):
    for index, dtype in enumerate(dtypes):
        LOG.cast({"s": dtype}).write_parquet(f"logs/{index}.parquet")


def get_first_row(line):
    result = CliRunner().invoke(main, f"{line} --format json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)[0]


@pytest.mark.parametrize("dtypes", DTYPE_PAIRS, ids=str)
@pytest.mark.parametrize("cache", ["", "--cache cache"])
@pytest.mark.parametrize(
    "line",
    [
        "summary logs y s --threshold 0.7 --metric tp,fp",
        "summary logs y s --threshold 0.7 --metric tp,fp,roc_auc",
        "summary logs y s --threshold t --metric tp,fp",
        "summary logs y s --threshold t --metric tp,fp,roc_auc",
        "threshold-curve logs y s --thresholds 0.7",
        "threshold-curve logs y s --thresholds 0.7 --column z=0 --where 's > z'",
    ],
)
def test_a_score_equal_to_the_threshold_is_positive(line, cache, dtypes):
    write_logs(dtypes)
    row = get_first_row(f"{line} {cache}")
    assert (row["tp"], row["fp"]) == (2, 2)


@pytest.mark.parametrize("options", ["", "--cache cache", "--approximate"])
def test_equal_scores_of_different_dtypes_are_tied(options):
    LOG.head(1).cast({"s": pl.Float32}).write_parquet("logs/0.parquet")
    LOG.tail(2).write_parquet("logs/1.parquet")
    assert get_first_row(f"auc logs y s {options}")["roc_auc"] == 0.75


def test_only_files_with_one_schema_are_scanned():
    spec = ReadSpec(["logs"], ["y", "s"])
    write_logs([pl.Float64, pl.Float64])
    assert scan_rows(spec, find_files("logs")).collect().rows() == LOG.select("y", "s").rows() * 2
    assert scan_rows(ReadSpec(["logs"], ["y", "s"], cache="cache"), find_files("logs")) is None
    write_logs([pl.Float32, pl.Float64])
    assert scan_rows(spec, find_files("logs")) is None


@pytest.mark.parametrize("corrupt_bytes", [slice(4, 60), slice(-20, None)], ids=["page", "footer"])
def test_a_corrupt_file_in_a_scan_is_named(corrupt_bytes):
    write_logs([pl.Float64, pl.Float64])
    path = Path("logs/1.parquet")
    content = bytearray(path.read_bytes())
    content[corrupt_bytes] = b"\xff" * len(content[corrupt_bytes])
    path.write_bytes(content)
    result = CliRunner().invoke(main, "auc logs y s")
    assert result.exit_code == 2
    assert "1.parquet: " in result.stderr

"""`explain-change` on time intervals and cached counts, `--ranges` and `--adjust-for`."""

from datetime import datetime

import polars as pl
import pytest
from click.testing import CliRunner
from support.assertions import assert_frames_close

from polars_f1 import numeric_ranges
from polars_f1.cli.main import main

FIRST_WEEK = datetime(2027, 1, 4)
index = pl.int_range(2_000)
# The second week has more rows from the country BR, where every prediction is 0.
LOG = (
    pl.select(
        ts=pl.datetime(2027, 1, 4 + index // 1_000 * 7 + index % 7),
        country=pl.when(index % 10 < 2 + index // 1_000 * 4)
        .then(pl.lit("BR"))
        .otherwise(pl.lit("US")),
        price=index * 37 % 1_000 + 0.25,
        y=index // 10 % 2,
    )
    .with_columns(p=pl.col("y") * (pl.col("country") == "US"))
    .with_columns(q=pl.when(pl.col("price") >= 900).then(1 - pl.col("y")).otherwise("y"))
)
WEEKLY = LOG.with_columns(pl.col("ts").dt.truncate("1w")).metrics
BETWEEN_WEEKS = "--time ts --every 1w --between ts --reference 2027-01-04"
every_source = pytest.mark.parametrize(
    "source", ["log.parquet", "log.csv", "log.parquet --cache cache", "log.csv --cache cache"]
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_parquet("log.parquet")
    LOG.write_csv("log.csv")


def assert_command_gives(line, expected):
    for _ in range(2):  # With --cache, the second run reads the stored counts.
        result = CliRunner().invoke(main, f"{line} --output out.parquet")
        assert result.exit_code == 0, result.output
        assert_frames_close(pl.read_parquet("out.parquet"), expected)


@every_source
def test_explain_change_between_time_intervals(source):
    expected = WEEKLY.explain_change("y", "p", between="ts", reference=FIRST_WEEK, among="country")
    assert_command_gives(f"explain-change {source} y p {BETWEEN_WEEKS} --among country", expected)


@every_source
def test_gaps_with_adjust_for(source):
    expected = WEEKLY.gaps("y", "p", between="ts", reference=FIRST_WEEK, adjust_for="country")
    assert_command_gives(f"gaps {source} y p {BETWEEN_WEEKS} --adjust-for country", expected)


@pytest.mark.parametrize(("option", "status"), [("", 1), ("--adjust-for country", 0)])
def test_an_adjusted_check_passes_when_only_the_mix_changes(option, status):
    line = f"check log.csv y p {BETWEEN_WEEKS} --at-least accuracy=-0.01 {option}"
    result = CliRunner().invoke(main, line)
    assert result.exit_code == status, result.output


@every_source
def test_explain_change_with_ranges(source):
    among = ["country", numeric_ranges("price")]
    expected = WEEKLY.explain_change("y", "p", between="ts", reference=FIRST_WEEK, among=among)
    line = f"explain-change {source} y p {BETWEEN_WEEKS} --among country --ranges price"
    assert_command_gives(line, expected)


@every_source
def test_worst_slices_with_ranges_needs_no_among(source):
    expected = LOG.metrics.worst_slices("y", "q", among=numeric_ranges("price")).collect()
    assert expected["price"][0] == ">= 900"
    assert_command_gives(f"worst-slices {source} y q --ranges price", expected)


@every_source
def test_counts_with_ranges(source):
    expected = LOG.metrics.counts("y", "q", by=["country", numeric_ranges("price")])
    assert_command_gives(f"counts {source} y q --by country --ranges price", expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_label_strata_reweight_as_in_python(tmp_path, suffix):
    is_labelled = (pl.col("country") == "BR") | (pl.int_range(pl.len()) % 7 == 0)
    log = LOG.with_columns(pl.when(is_labelled).then("y"))
    getattr(log, f"write_{suffix}")(path := tmp_path / f"log.{suffix}")
    line = f"summary {path} y p --label-strata country --ci 0.95 --format csv"
    table = pl.read_csv(CliRunner().invoke(main, line).stdout.encode())
    expected = log.metrics.summary("y", "p", label_strata="country", ci=0.95).collect()
    assert table.row(0) == pytest.approx(expected.row(0))

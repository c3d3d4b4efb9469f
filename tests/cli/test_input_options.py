"""The command's options that choose, compute and join what is read."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from polars_f1.cli.main import main
from polars_f1.cli.subcommand import format_join_statistics
from polars_f1.io.join.hash_join import JoinStatistics

COMMAND = str(Path(sys.executable).with_name("polars-f1"))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("id,p,s\n1,cat,0.9\n2,dog,0.2\n3,dog,0.7\n")


def get_output_rows(line, **options):
    result = CliRunner().invoke(main, f"{line} --format csv", **options)
    assert result.exit_code == 0, result.output
    return result.stdout.split()[1:]


def get_error_output(line, **options):
    result = CliRunner().invoke(main, line, **options)
    assert result.exit_code == 2, result.output
    return result.stderr


def test_where_and_column():
    line = """counts log.csv sure p --column "sure=s > 0.5" --column "p=upper(p)" """
    assert get_output_rows(line + "--where 'id > 1'") == ["false,DOG,1", "true,DOG,1"]
    assert "may read other rows" in get_error_output(line + "--where 's > avg(s)'")
    assert "no column 'nope'" in get_error_output(line + "--where 'nope = 1'")
    assert "no SQL expression" in get_error_output(line + "--where 'id >'")


def test_column_option_reads_nested_fields():
    Path("log.jsonl").write_text('{"gold": {"label": "a"}, "top": ["a", "b"]}\n')
    assert get_output_rows("counts log.jsonl y p --column y=gold.label --column 'p=top[1]'") == [
        "a,a,1"
    ]


@pytest.mark.parametrize("labels", ["labels.csv", "labels.parquet"])
@pytest.mark.parametrize("cache", ["", "--cache cache"])
def test_late_labels_are_joined(labels, cache):
    def write_labels(ids):
        table = pl.DataFrame({"id": ids, "y": "dog"})
        table.write_parquet("labels.parquet")
        table.cast({"id": pl.Float64}).write_csv("labels.csv")

    line = f"counts log.csv y p --join {labels} --on id {cache}"
    write_labels([2, 9])
    assert get_output_rows(line) == ["dog,dog,1", ",cat,1", ",dog,1"]
    write_labels([2, 3])
    assert get_output_rows(line) == ["dog,dog,2", ",cat,1"]
    write_labels([2, 2])
    assert "key '2' more than once" in get_error_output(line)


def test_ambiguous_join_columns_are_rejected():
    Path("new.csv").write_text("id,p\n1,dog\n")
    assert "'p_left' or 'p_right'" in get_error_output("counts log.csv p --join new.csv --on id")
    assert get_output_rows("counts log.csv p_left p_right --join new.csv --on id") == [
        "cat,dog,1",
        "dog,,2",
    ]


def test_two_files_are_paired_line_by_line():
    Path("y.txt").write_text("a\nb\nc\n")
    Path("p.txt").write_text("a\n\nc\n\n")
    line = "counts y.txt column_1_left column_1_right --join p.txt --no-header"
    assert get_output_rows(line) == ["a,a,1", "b,,1", "c,c,1"]
    Path("p.txt").write_text("a\nb\n")
    assert "3 rows and the joined file 2" in get_error_output(line)


def test_standard_input():
    assert get_output_rows("counts - y --input-format csv", input="y\n1\n1\n") == ["1,2"]
    assert "needs --input-format" in get_error_output("counts - y", input="y\n")
    assert "standard input: there is no" in get_error_output(
        "counts - z --input-format csv", input="y\n1\n"
    )


@pytest.mark.parametrize("labels", [["None", "1", "2"], ["", " a", "a"], ["1.0", "1", "x"]])
@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_stored_counts_read_back_the_same_or_are_rejected(labels, suffix):
    pl.DataFrame({"y": labels, "p": labels[:1] * 3}).write_parquet("log.parquet")
    stored = CliRunner().invoke(main, f"counts log.parquet y p -o c.{suffix}")
    if suffix == "json" or stored.exit_code == 0:
        assert get_output_rows(f"summary c.{suffix} y p") == get_output_rows(
            "summary log.parquet y p"
        )
    else:
        assert ("Parquet or JSON" in stored.stderr, os.path.exists("c.csv")) == (True, False)


def test_a_secret_in_a_misplaced_argument_is_redacted():
    for line in ("report log.csv p s3://k:hunter2@b", "report log.csv p p --ci s3://k:hunter2@b"):
        assert "hunter2" not in get_error_output(line)


def test_sigterm_removes_temporary_files(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    line = [COMMAND, "report", "-", "y", "p", "--input-format", "csv"]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}
    ) as p:
        while not list(scratch.glob("*.csv")):
            time.sleep(0.05)
        time.sleep(0.1)
        p.send_signal(signal.SIGTERM)
        assert p.wait() == 143
    assert not list(scratch.glob("*.csv"))


@pytest.mark.parametrize("labels", ["labels.csv", "labels.parquet"])
def test_timestamps_are_joined_by_instant(labels):
    times = pl.Series("t", ["2027-01-04 10:00:00"]).str.to_datetime()
    times.to_frame().with_columns(p=1).write_parquet("log.parquet")
    times.dt.cast_time_unit("ns").to_frame().with_columns(y=1).write_parquet("labels.parquet")
    Path("labels.csv").write_text("t,y\n2027-01-04T10:00:00,1\n")
    assert get_output_rows(f"counts log.parquet y p --join {labels} --on t") == ["1,1,1"]


def test_computed_columns_get_the_same_validation_and_hints():
    Path("log.csv").write_text("day,y\n2027-01-04,a\n2027-01-05,NA\n")
    assert "--null-value" in get_error_output("report log.csv q q --column 'q=lower(y)'")
    assert "DATE '" in get_error_output("""counts log.csv day --where "day > '2027-01-04'" """)
    assert get_output_rows("""counts log.csv day --where "day > DATE '2027-01-04'" """) == [
        "2027-01-05,1"
    ]


@pytest.mark.parametrize("sql", ["id > 10_000", "id > 10k", "id ISNULL"])
@pytest.mark.parametrize("option", ["--where '{}'", "--column 'p={}'"])
def test_sql_with_trailing_text_is_rejected(option, sql):
    assert repr(sql) in get_error_output(f"counts log.csv p {option.format(sql)}")


@pytest.mark.parametrize("source", ["keys.csv", "keys.parquet", "keys.jsonl"])
def test_a_key_whose_name_contains_a_comma_is_not_split(source):
    table = pl.DataFrame({"a": ["x"], "b": ["z"], "a,b": ["both"], "y": [1]})
    table.write_csv("keys.csv")
    table.write_parquet("keys.parquet")
    table.write_ndjson("keys.jsonl")
    assert get_output_rows(f"counts {source} y --by a,b") == ["both,1,1"]
    assert get_output_rows(f"counts {source} y --by b,a") == ["z,x,1,1"]
    assert get_output_rows(f"counts {source} y --by b,a --column b,a=7") == ["7,1,1"]


@pytest.mark.parametrize("function", ["NamedTemporaryFile", "shutil.copyfileobj"])
def test_standard_input_on_a_full_disk_is_one_line(monkeypatch, function):
    def raise_disk_full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(f"polars_f1.cli.sources.{function}", raise_disk_full)
    (line,) = get_error_output("counts - y --input-format csv", input="y\n1\n").splitlines()
    assert "standard input cannot be copied to a temporary file: No space left" in line


@pytest.mark.parametrize(
    ("statistics", "left", "right"),
    [
        ((4, 3, 6, 3), "3 of 4 rows (75.0%)", "3 of 6 joined rows (50.0%)"),
        ((9000, 1, 1, 1), "1 of 9,000 rows (0.1%)", "1 of 1 joined rows (100.0%)"),
        ((9000, 8999, 0, 0), "8,999 of 9,000 rows (99.9%)", "0 of 0 joined rows"),
    ],
)
def test_join_statistics_format(statistics, left, right):
    expected = f"Joined: {left} matched a joined row; {right} matched a row."
    assert format_join_statistics(JoinStatistics(*statistics)) == expected


def test_join_options_and_statistics():
    Path("labels.csv").write_text("id,y,version\n2,cat,1\n2,dog,2\n9,cat,1\n")
    line = "counts log.csv y p --join labels.csv --on id --keep-last version --join-type full"
    result = CliRunner().invoke(main, f"{line} --format csv")
    assert result.stdout.split()[1:] == ["cat,,1", "dog,dog,1", ",cat,1", ",dog,1"]
    assert result.stderr.startswith("Joined: 1 of 3 rows (33.3%) matched a joined row; 1 of ")


def test_join_keys_may_be_a_comma_list():
    Path("a.csv").write_text("day,id,p\n1,1,a\n2,1,b\n")
    Path("b.csv").write_text("day,id,y\n2,1,b\n")
    assert get_output_rows("counts a.csv y p --join b.csv --on day,id") == ["b,b,1", ",a,1"]


@pytest.mark.parametrize("options", ["", "--cache cache"])
def test_ranked_labels(options):
    pl.DataFrame({"y": [1, 2], "top": [[1, 2], [3, 2]]}).write_parquet("ranked.parquet")
    line = f"summary ranked.parquet y top --ranked-labels --metric mrr,accuracy {options}"
    assert get_output_rows(line) == ["0.75,0.5,2,0,0"]

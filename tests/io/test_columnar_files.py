"""Parquet and Arrow files with unsupported types, Spark vectors, and concurrent changes."""

import json
import os
import pickle
import time

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from polars_f1 import InputError, count_files
from polars_f1.io.discovery import find_files, validate_unchanged
from polars_f1.io.pipeline import read_counts_table
from polars_f1.io.read_spec import ReadSpec


@pytest.fixture(params=["time_zone", "interval", "arrow_time_zone"])
def unsupported_file(request, tmp_path):
    """A file whose column `extra` has a type that Polars cannot read."""
    directory = tmp_path / "day=a"
    directory.mkdir()
    path = directory / ("a.arrow" if request.param == "arrow_time_zone" else "a.parquet")
    times = pa.array([1], pa.timestamp("us", "+05:30"))
    table = pa.table({"y": [1], "extra": times, "confusion_count": [3]})
    if request.param == "interval":
        query = "SELECT 1 AS y, INTERVAL 3 DAY AS extra, 3::BIGINT AS confusion_count"
        duckdb.sql(query).write_parquet(str(path))
    elif request.param == "time_zone":
        parquet.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    return path


def test_unused_unsupported_column_is_skipped(unsupported_file):
    unsupported_file.copy(unsupported_file.with_stem("b"))
    assert count_files(unsupported_file.parent, "y", by="day").rows() == [("a", 1, 6)]


@pytest.mark.parametrize("options", [{"by": "extra"}, {"prepare": lambda rows: rows}])
def test_used_unsupported_column_is_named(unsupported_file, options):
    with pytest.raises(InputError, match="column 'extra' has the type"):
        count_files(unsupported_file, "y", **options)


def test_delta_user_defined_type_is_an_input_error(tmp_path):
    """Spark declares a vector column as a user-defined type, which deltalake cannot parse."""
    pl.DataFrame({"y": [1], "probability": [{"values": [1.0]}]}).write_delta(tmp_path)
    commit = tmp_path / f"_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    metadata = next(action["metaData"] for action in actions if "metaData" in action)
    schema = json.loads(metadata["schemaString"])
    field = schema["fields"][-1]
    field["type"] = {
        "type": "udt",
        "class": "org.apache.spark.ml.linalg.VectorUDT",
        "pyClass": "pyspark.ml.linalg.VectorUDT",
        "sqlType": field["type"],
    }
    metadata["schemaString"] = json.dumps(schema)
    commit.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match=r"the Delta table cannot be read: .*udt"):
        count_files(tmp_path, "y")


@pytest.mark.parametrize("write_rows", [pl.DataFrame.write_parquet, pl.DataFrame.write_delta])
def test_spark_vectors_are_read_as_lists(tmp_path, write_rows):
    dtype = pl.Struct(
        {
            "type": pl.Int8,
            "size": pl.Int32,
            "indices": pl.List(pl.Int32),
            "values": pl.List(pl.Float64),
        }
    )
    vectors = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": [0.25, 0.75]},
        {"type": 1, "size": None, "indices": None, "values": [0.5, 0.25, 0.25]},
        None,
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    rows = pl.DataFrame({"y": range(4), "probability": pl.Series(vectors, dtype=dtype)})
    write_rows(rows, tmp_path / "predictions")
    counts = count_files(tmp_path / "predictions", "y", "probability").sort("y")
    expected = [[0.25, 0.0, 0.75], [0.5, 0.25, 0.25], None, [0.0, 0.0, 0.0]]
    assert counts["probability"].to_list() == expected


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_new_hard_link_is_not_a_modification(tmp_path, is_rewritten):
    (path := tmp_path / "a.csv").write_text("y\n1\n")
    files = pickle.loads(pickle.dumps(find_files(path)))
    time.sleep(0.02)  # Longer than the resolution of file timestamps.
    os.link(path, tmp_path / "backup")
    if is_rewritten:
        path.write_text("y\n0\n")
        with pytest.raises(InputError, match="changed while it was read"):
            validate_unchanged(files)
    else:
        validate_unchanged(files)
        assert find_files(path) != files


def test_rewrite_of_linked_file_with_restored_mtime_is_detected(tmp_path):
    (path := tmp_path / "a.csv").write_text("y\n1\n")
    os.link(path, tmp_path / "backup")
    files, status = find_files(path), path.stat()
    time.sleep(0.02)
    path.write_text("y\n0\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match="changed while it was read"):
        validate_unchanged(files)


def test_filter_applies_beside_an_unsupported_column(unsupported_file):
    spec = ReadSpec([unsupported_file], ["y"], where=[pl.col("y") == 0])
    assert read_counts_table(spec).counts.is_empty()

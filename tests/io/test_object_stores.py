"""Tables and Parquet files in S3, on a local moto server."""

import os

import boto3
import polars as pl
import pyarrow as pa
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog

from polars_f1 import InputError, count_files

OLD, NEW = (pl.DataFrame({"y": [1], "p": [p]}) for p in (0, 1))
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning", "ignore:Delete operation did not match"
)


@pytest.fixture(scope="module", autouse=True)
def s3_client():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "ALLOW_HTTP": "true",
        "EC2_METADATA_DISABLED": "true",
    }
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
            for name, value in settings.items():
                monkeypatch.setenv(f"AWS_{name}", value)
            client = boto3.Session().client("s3")
            client.create_bucket(Bucket="tables")
            yield client
    finally:
        server.stop()


def test_iceberg_uses_the_endpoint_in_the_environment():
    properties = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse="s3://tables", **properties)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", OLD.to_arrow().schema, location="s3://tables/iceberg")
    for rows in (OLD, NEW):
        table.overwrite(rows.to_arrow())
    catalog.close()
    assert count_files(table.metadata_location, "y", "p").rows() == [(1, 1, 1)]
    with pytest.raises(InputError, match="is the root of an Iceberg table"):
        count_files("s3://tables/iceberg/data", "y", "p")


def test_delta_is_read_from_its_root():
    for rows in (OLD, NEW):
        rows.write_delta("s3://tables/delta", mode="overwrite")
    assert count_files("s3://tables/delta", "y", "p").rows() == [(1, 1, 1)]


def test_unused_unsupported_column_is_skipped(s3_client, tmp_path):
    table = pa.table({"y": [1], "time": pa.array([1], pa.timestamp("us", "+05:30"))})
    parquet.write_table(table, tmp_path / "a.parquet")
    s3_client.upload_file(tmp_path / "a.parquet", "tables", "logs/a.parquet")
    assert count_files("s3://tables/logs", "y").rows() == [(1, 1)]

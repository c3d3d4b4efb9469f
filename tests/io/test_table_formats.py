"""Tables that keep deleted rows are read through their transaction log, or rejected."""

import gzip
import json
import re
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from polars_f1 import InputError, count_files, format_report

OLD, NEW = (pl.DataFrame({"day": "a", "y": [1], "p": [p]}) for p in (0, 1))
UUID = "12345678-1234-4234-8234-123456789012"
pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def assert_table_root_error(sources, root):
    for source in sources:
        with pytest.raises(InputError, match=f"^{re.escape(str(root))} is the root"):
            count_files(source, "y", "p")


def test_delta_is_read_only_from_its_root(tmp_path):
    for rows in (OLD, NEW):
        options = {"partition_by": "day"}
        rows.write_delta(root := tmp_path / "t", mode="overwrite", delta_write_options=options)
    assert count_files(root, "y", "p", by="day", cache=tmp_path / "c").rows() == [("a", 1, 1, 1)]
    one_file = next(root.rglob("*.parquet"))
    assert_table_root_error([root / "day=a", root / "**/*.parquet", tmp_path, one_file], root)


def test_iceberg_is_read_only_from_its_root_or_metadata(tmp_path):
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", OLD.to_arrow().schema, location=(tmp_path / "t").as_uri())
    for rows in (OLD, NEW):
        table.overwrite(rows.to_arrow())
    catalog.close()
    root = tmp_path / "t"
    assert_reads_new_rows(table.metadata_location)
    assert_input_error(root, "only the catalog records whether .*00002-.* was committed")
    write_version_hint(root)
    assert_reads_new_rows(root)
    assert_table_root_error([root / "data", root / "**/*.parquet"], root)


@pytest.mark.parametrize("log", ["_spark_metadata", ".hoodie"])
def test_other_tables_are_rejected(tmp_path, log):
    (tmp_path / log).mkdir()
    NEW.write_parquet(tmp_path / "a.parquet")
    assert_table_root_error([tmp_path, tmp_path / "a.parquet"], tmp_path)


def test_report_round_trips_through_delta(tmp_path):
    pytest.importorskip("deltalake")
    report = pl.DataFrame({"y": [*"ab"], "p": [*"aa"]}).metrics.report("y", "p").collect()
    report.write_delta(tmp_path)
    assert_frame_equal(pl.read_delta(tmp_path), report)
    assert "accuracy" in format_report(pl.read_delta(tmp_path))


@pytest.fixture
def catalog(tmp_path):
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("n")
    yield catalog
    catalog.close()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "t"


def create_iceberg_table(catalog, root, versions=(OLD, NEW), properties=None):
    table = catalog.create_table(
        "n.t", OLD.to_arrow().schema, location=root.as_uri(), properties=properties or {}
    )
    for rows in versions:
        table.overwrite(rows.to_arrow())
    return table


def list_metadata_paths(root):
    return sorted(root.glob("metadata/*.metadata.json"))


def write_version_hint(root):
    last_file = max(root.glob("metadata/0*.metadata.json*"))
    (root / "metadata/version-hint.text").write_text(last_file.name)


def assert_reads_new_rows(source):
    assert count_files(source, "y", "p").rows() == [(1, 1, 1)]


def assert_input_error(source, pattern):
    with pytest.raises(InputError, match=pattern) as raised:
        count_files(source, "y", "p")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("dropped_version_count", [1, 2, 4])
def test_recreated_iceberg_table_requires_metadata_file(catalog, root, dropped_version_count):
    create_iceberg_table(catalog, root, [OLD] * dropped_version_count)
    catalog.drop_table("n.t")
    table = create_iceberg_table(catalog, root)
    write_version_hint(root)
    assert_input_error(root, "ambiguous.*Pass the current metadata file")
    assert_reads_new_rows(table.metadata_location)


def test_failed_iceberg_commit_is_resolved_by_the_version_hint(catalog, root):
    create_iceberg_table(catalog, root)
    _, previous, current = list_metadata_paths(root)
    previous.copy(current.with_name(f"00002-{UUID}.metadata.json"))
    assert_input_error(root, "no defined order")
    hint = root / "metadata/version-hint.text"
    hint.write_text(current.name)
    assert_reads_new_rows(root)


@pytest.mark.parametrize(("hint", "pattern"), [("1", "does not confirm"), ("9", "matches no file")])
def test_version_hint_must_confirm_a_catalog_version(catalog, root, hint, pattern):
    create_iceberg_table(catalog, root)
    (root / "metadata/version-hint.text").write_text(hint)
    assert_input_error(root, pattern)


@pytest.mark.parametrize("hint", [None, "2", "3\n"])
def test_file_system_table_ignores_uncommitted_metadata(catalog, root, hint):
    create_iceberg_table(catalog, root, [OLD, NEW, OLD])
    for path, stem in zip(list_metadata_paths(root), ["v1", "v2", "v3", UUID], strict=True):
        path.rename(path.with_name(f"{stem}.metadata.json"))
    if hint:
        (root / "metadata/version-hint.text").write_text(hint)
    assert_reads_new_rows(root)


def test_iceberg_history_longer_than_metadata_log(catalog, root):
    properties = {"write.metadata.previous-versions-max": "2"}
    create_iceberg_table(catalog, root, [OLD] * 4 + [NEW], properties)
    write_version_hint(root)
    assert_reads_new_rows(root)


def test_iceberg_table_registered_at_an_earlier_version_is_ambiguous(catalog, root):
    create_iceberg_table(catalog, root, [OLD] * 3)
    catalog.drop_table("n.t")
    table = catalog.register_table("n.t", list_metadata_paths(root)[0].as_uri())
    table.transaction().set_properties(owner="a").commit_transaction()
    write_version_hint(root)
    assert_input_error(root, "metadata.json is newer than 00003")


@pytest.mark.parametrize("suffix", [".metadata.json.gz", ".gz.metadata.json"])
def test_compressed_iceberg_metadata(catalog, root, suffix):
    create_iceberg_table(catalog, root)
    path = list_metadata_paths(root)[-1]
    compressed = Path(str(path).replace(".metadata.json", suffix))
    compressed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    write_version_hint(root)
    assert_reads_new_rows(root)
    assert_reads_new_rows(compressed)


@pytest.mark.parametrize("is_set_at_creation", [True, False])
def test_external_iceberg_metadata_requires_metadata_file(catalog, root, is_set_at_creation):
    properties = {"write.metadata.path": root.with_name("external").as_uri()}
    table = create_iceberg_table(catalog, root, [OLD], properties if is_set_at_creation else None)
    table.transaction().set_properties(properties).commit_transaction()
    table.overwrite(NEW.to_arrow())
    assert_input_error(root, "Pass the current metadata file")
    assert_reads_new_rows(table.metadata_location)


def test_delta_log_has_precedence_over_iceberg_metadata(catalog, root):
    create_iceberg_table(catalog, root, [OLD])
    NEW.write_delta(root)
    assert_reads_new_rows(root)


def test_databricks_uncommitted_and_removed_files_are_rejected(tmp_path):
    NEW.write_parquet(tmp_path / "part-00000-tid-2-a.parquet")
    (tmp_path / "_started_2").touch()
    assert_input_error(tmp_path, "_started_2 without _committed_2")
    OLD.write_parquet(removed := tmp_path / "part-00000-tid-1-a.parquet")
    (tmp_path / "_committed_2").write_text(json.dumps({"added": [], "removed": [removed.name]}))
    assert_input_error(tmp_path, f"still contains {removed.name}")
    removed.unlink()
    assert_reads_new_rows(tmp_path)


@pytest.mark.parametrize(
    "name", ["base_0000001", "delta_0000002_0000002_0000", "delete_delta_0000003_0000003"]
)
def test_hive_acid_is_rejected(tmp_path, name):
    NEW.write_parquet(tmp_path / name / "000000_0", mkdir=True)
    assert_table_root_error([tmp_path, tmp_path / name], tmp_path)


@pytest.mark.parametrize("feature", [None, "v2Checkpoint", "unknownFeature"])
def test_unsupported_delta_protocol_is_an_input_error(root, feature):
    NEW.write_delta(root)
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    if feature:
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": [feature], "writerFeatures": [feature]}
    (root / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    assert_input_error(root, "the Delta table cannot be read")


def test_empty_delta_log_is_an_input_error(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    assert_input_error(tmp_path, "the Delta table cannot be read")


@pytest.mark.parametrize(
    ("content", "file_format", "pattern"),
    [
        (DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET, "equality deletes"),
        (DataFileContent.DATA, FileFormat.AVRO, "(?i)avro"),
    ],
)
def test_unsupported_iceberg_file_is_an_input_error(catalog, root, content, file_format, pattern):
    table = create_iceberg_table(catalog, root)
    file = DataFile.from_args(
        content=content,
        file_path=next(root.glob("data/*")).as_uri(),
        file_format=file_format,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
        equality_ids=[2],
    )
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)
    assert_input_error(table.metadata_location, pattern)


@pytest.mark.parametrize("pattern", ["data/*", "metadata/*.avro"])
def test_missing_iceberg_file_is_an_input_error(catalog, root, pattern):
    table = create_iceberg_table(catalog, root)
    for path in root.glob(pattern):
        path.unlink()
    assert_input_error(table.metadata_location, "(?i)no such file|not found")


def test_missing_delta_deletion_vector_is_an_input_error(root):
    NEW.write_delta(root)
    actions = map(json.loads, (root / f"_delta_log/{0:020}.json").read_text().splitlines())
    file = next(action["add"] for action in actions if "add" in action)
    features = ["deletionVectors"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": features, "writerFeatures": features}
    vector = {"storageType": "p", "pathOrInlineDv": (root / "missing.bin").as_uri()}
    vector |= {"offset": 1, "sizeInBytes": 34, "cardinality": 1}
    commit = [
        {"protocol": protocol},
        {"remove": {"path": file["path"], "dataChange": True}},
        {"add": file | {"deletionVector": vector}},
    ]
    (root / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert_input_error(root, "missing.bin")

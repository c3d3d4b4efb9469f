"""Folders of logs as they really are."""

import gzip
import math
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import boto3
import polars as pl
import pytest
from moto.server import ThreadedMotoServer
from support.assertions import assert_frames_close
from support.logs import generate_random_log

from polars_f1 import InputError, count_files, rollup, to_label

LOG = generate_random_log(600)
COUNTS = LOG.metrics.counts("y", "p", by="seg").collect()
WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "jsonl": pl.DataFrame.write_ndjson,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
}


def write_frames(directory, frames, suffix="parquet"):
    """`frames` maps names to frames."""
    for name, frame in frames.items():
        path = directory / f"{name}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[suffix](frame, path)
    return directory


def write_three_files(directory, suffix="parquet"):
    return write_frames(directory, {n: LOG.slice(200 * n, 200) for n in range(3)}, suffix)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_and_kind_of_source(tmp_path, suffix):
    directory = write_three_files(tmp_path / "logs [1]", suffix)
    files = sorted(directory.iterdir())
    for source in (
        directory,
        files,
        f"{tmp_path}/**",
        f"{tmp_path}/*/?.{suffix}",
        directory.as_uri(),
    ):
        assert_frames_close(count_files(source, "y", "p", by="seg"), COUNTS)
    columns = ["y", to_label("s", 0.7).alias("cut")]
    assert_frames_close(
        count_files(directory, *columns, weight="w"), LOG.metrics.counts(*columns, weight="w")
    )


@pytest.mark.parametrize("suffix", WRITERS)
def test_partition_keys_are_columns_and_spark_metadata_is_ignored(tmp_path, suffix):
    names = ["01", "1", "a%2Fb", "NA", "__HIVE_DEFAULT_PARTITION__"]
    parts = {f"day=2027-01-0{n + 1}/k={name}/part": LOG[: n + 1] for n, name in enumerate(names)}
    write_frames(tmp_path, parts | {"_temporary/part": LOG}, suffix)
    for name in ("_SUCCESS", "day=2027-01-01/.part.crc"):
        (tmp_path / name).write_text("junk")
    for source in (tmp_path, f"{tmp_path}/*/*/*"):
        counts = count_files(source, pl.lit(0), by=["day", "k"]).drop("literal")
        keys = ["01", "1", "a/b", "NA", None]
        assert counts.rows() == [(date(2027, 1, n + 1), k, n + 1) for n, k in enumerate(keys)]
    later = count_files(tmp_path, "y", prepare=lambda f: f.filter(pl.col("day").dt.day() > 3))
    assert later["confusion_count"].sum() == 9


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_schema_drift(tmp_path, suffix):
    day = LOG.select("y", "p", "seg")
    blank = day.with_columns(y=None)
    days = [
        blank,
        day.cast({"y": pl.Int32, "seg": pl.Categorical}),
        day.select(pl.lit(1).alias("extra"), "seg", "p", "y"),
        day.cast({"p": pl.Int8, "seg": pl.Enum(["w", "v", "u"])}),
        day.cast({"seg": pl.Enum(["u", "v", "w"])}),
        blank.cast({"y": pl.String}),
        blank.with_columns(y=math.nan),
        day.clear(),
    ]
    counts = count_files(write_frames(tmp_path, dict(enumerate(days)), suffix), "y", "p", by="seg")
    expected = pl.concat([day] * 4 + [blank.cast(day.schema)] * 3)
    assert_frames_close(counts, expected.metrics.counts("y", "p", by="seg"))


def test_mixed_formats(tmp_path):
    for number, suffix in enumerate(["parquet", "csv", "jsonl"]):
        write_frames(tmp_path, {number: LOG.slice(200 * number, 200)}, suffix)
    assert_frames_close(count_files(tmp_path, "y", "p", by="seg"), COUNTS)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_stored_counts_are_a_source(tmp_path, suffix, weight):
    stored = LOG.metrics.counts("y", "p", by="seg", weight=weight).collect()
    counts = count_files(
        write_frames(tmp_path, {"a": stored[:9], "b": stored[9:]}, suffix), "y", "p"
    )
    assert_frames_close(counts, LOG.metrics.counts("y", "p", weight=weight))


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
def test_rows_beside_stored_counts_are_rejected(tmp_path, suffix):
    write_frames(
        tmp_path, {"a": LOG["y", "p"], "b": LOG.metrics.counts("y", "p").collect()}, suffix
    )
    with pytest.raises(InputError, match=r"holds rows and .* stored counts"):
        count_files(tmp_path, "y", "p")


def test_duplicate_paths_are_counted_once(tmp_path):
    directory = write_three_files(tmp_path / "logs")
    (tmp_path / "link.parquet").symlink_to(directory / "0.parquet")
    sources = [directory, directory / "1.parquet", f"{directory}/../logs/*", tmp_path]
    assert_frames_close(count_files(sources, "y", "p", by="seg"), COUNTS)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("fault", ["cut", "column", "weight"])
def test_an_invalid_file_raises_with_its_name(tmp_path, suffix, fault):
    if (suffix, fault) != ("jsonl", "column"):  # Beside other JSON, that field is just null.
        write_three_files(tmp_path, suffix)
    bad = {"cut": LOG, "column": LOG.drop("p"), "weight": LOG.with_columns(w=-1.0)}[fault]
    path = write_frames(tmp_path, {"1": bad}, suffix) / f"1.{suffix}"
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-20])
    cause = {
        "cut": ".*(cut short|ended before)",
        "column": ".*no column 'p'",
        "weight": "weight column 'w'",
    }[fault]
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}: {cause}"):
        count_files(tmp_path, "y", "p", weight="w")


def test_prepare_cannot_turn_stored_counts_into_rows(tmp_path):
    write_frames(tmp_path, {"a": LOG.metrics.counts("y", "p").collect()}, "parquet")
    with pytest.raises(InputError, match="prepare must keep 'confusion_count'"):
        count_files(tmp_path, "y", "p", prepare=lambda frame: frame.select("y", "p"))


def test_no_input_is_silently_skipped(tmp_path):
    def assert_rejected(source, message, *columns, **options):
        with pytest.raises(InputError, match=message):
            count_files(source, *columns or ["y"], **options)

    assert_rejected(tmp_path, "matches no file")
    assert_rejected([], "empty list")
    write_three_files(tmp_path)
    assert_rejected([tmp_path, tmp_path / "*.csv"], "matches no file")
    assert_rejected(tmp_path, "across rows", (pl.col("s") > pl.col("s").median()).alias("cut"))
    assert_rejected(tmp_path, "plain keys", by=rollup("seg"))
    write_frames(tmp_path, {"3": LOG.with_columns(y=pl.lit("cat"))})
    assert_rejected(tmp_path, "'y' is Int64 in .*0.parquet, but String in .*3.parquet")
    stored = {w: LOG.metrics.counts("y", weight=w).collect() for w in (None, "w")}
    assert_rejected(write_frames(tmp_path / "stored", stored), "all weighted or all unweighted")
    (tmp_path / "more.xlsx").touch()
    assert_rejected(tmp_path, "more.xlsx is of no known format")


def test_a_file_without_a_partition_key_is_named(tmp_path):
    write_frames(tmp_path, {"k=1/a": LOG, "stray": LOG})
    with pytest.raises(InputError, match=r"stray\.parquet: .*no column 'k'"):
        count_files(tmp_path, "y", by="k")


def test_symlinks_are_followed_without_cycles(tmp_path):
    write_three_files(tmp_path / "real")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/link").symlink_to(tmp_path / "real")
    (tmp_path / "real/up").symlink_to(tmp_path / "logs")
    assert_frames_close(count_files(tmp_path / "logs", "y", "p", by="seg"), COUNTS)


def test_workers_get_row_groups_and_progress_is_reported(tmp_path):
    log, steps = generate_random_log(200_000), []
    log.write_parquet(tmp_path / "log.parquet", row_group_size=7_000)
    with ThreadPoolExecutor(2) as executor:
        counts = count_files(
            tmp_path, "y", "p", executor=executor, progress=lambda *step: steps.append(step)
        )
    assert_frames_close(counts, log.metrics.counts("y", "p"))
    assert len(steps) > 5
    assert steps == [(done, len(steps) - 1) for done in range(len(steps))]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_an_object_store(tmp_path, monkeypatch):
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
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        client = boto3.client("s3")
        client.create_bucket(Bucket="bucket")
        for (segment,), rows in LOG.group_by("seg"):
            suffix = "csv.gz" if segment == "w" else "parquet"
            write_frames(
                tmp_path,
                {f"logs/seg={segment}/part {n}": rows.drop("seg")[n::2] for n in (0, 1)},
                suffix,
            )
        (tmp_path / "logs/_SUCCESS").touch()
        for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            client.upload_file(path, "bucket", path.relative_to(tmp_path).as_posix())
        for url in ("s3://bucket", "s3://bucket/logs/", "s3://bucket/**/part*"):
            assert_frames_close(count_files(url, "y", "p", by="seg"), COUNTS)
        one = count_files("s3://bucket/logs/seg=u/part 0.parquet", "y", by="seg")
        assert one["confusion_count"].sum() == len(LOG.filter(seg="u")[::2])
        with pytest.raises(InputError, match="matches no file"):
            count_files("s3://bucket/log", "y")
        for key, rows in (("a[1].csv", 1), ("a1.csv", 2), ("t/part.csv", 3), ("t/_delta_log/0", 0)):
            client.put_object(Bucket="bucket", Key=key, Body=b"y\n" + b"1\n" * rows)
        assert count_files("s3a://bucket/a[1].csv", "y").rows() == [(1, 1)]
        assert count_files("s3://bucket/a?.csv", "y", cache=tmp_path / "cache").rows() == [(1, 2)]
        with pytest.raises(InputError, match="s3://bucket/t is the root of a Delta table"):
            count_files("s3://bucket/t/*.csv", "y")
    finally:
        server.stop()


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket", "s3://k:a/hunter2@b/c", "s3://b?sig=hunter2"]
)
def test_secrets_are_redacted(url):
    with pytest.raises(InputError, match="credentials") as raised:
        count_files(url, "y")
    assert "hunter2" not in repr(raised.value)


def test_a_file_that_changes_while_it_is_read_is_named(tmp_path):
    generate_random_log(200_000).write_parquet(
        path := tmp_path / "log.parquet", row_group_size=7_000
    )

    def replace_once(done, _):
        if done == 1:
            generate_random_log(200_000, seed=1).write_parquet(draft := tmp_path / ".draft")
            draft.replace(path)

    with (
        ThreadPoolExecutor(1) as executor,
        pytest.raises(InputError, match=r"log\.parquet changed"),
    ):
        count_files(path, "y", "p", executor=executor, progress=replace_once)


def test_worker_read_error_reports_concurrent_modification(tmp_path):
    generate_random_log(100).write_parquet(path := tmp_path / "log.parquet")
    with (
        ThreadPoolExecutor(1, initializer=lambda: path.write_bytes(b"half written")) as executor,
        pytest.raises(InputError, match=r"log\.parquet changed"),
    ):
        count_files(path, "y", "p", executor=executor)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32])
def test_null_values_apply_to_every_format(tmp_path, suffix, dtype):
    write_frames(tmp_path, {"a": pl.DataFrame({"y": [-100, 1], "p": 1}).cast({"y": dtype})}, suffix)
    assert count_files(tmp_path, "y", "p", null_values="-100").rows() == [(1, 1, 1), (None, 1, 1)]


LOOKUP = pl.LazyFrame({"y": [0, 1, 1], "name": [*"abb"]}).unique()


@pytest.mark.parametrize(
    "prepare",
    [
        lambda rows: rows.unique("s"),
        lambda rows: rows.head(10**6),
        lambda rows: rows.map_batches(lambda frame: frame.unique()),
        lambda rows: pl.concat([rows, LOOKUP], how="diagonal"),
        lambda rows: rows.with_row_index(),
        lambda rows: rows.filter(pl.col("s") > pl.col("s").mean()),
        lambda rows: rows.with_columns(pl.col("y").shift()),
        lambda rows: rows.group_by("y").len(),
        lambda rows: rows.join(rows, on="s"),
        lambda rows: rows.join(LOOKUP, on="y", how="full"),
        lambda rows: LOOKUP.join(rows, on="y", how="left"),
    ],
)
def test_non_elementwise_prepare_is_rejected(tmp_path, prepare):
    with pytest.raises(InputError, match="may read other rows"):
        count_files(write_three_files(tmp_path), "y", prepare=prepare)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda rows: rows.filter(pl.col("s") > 0.5).select(y=pl.col("y") + 1).sort("y"),
        lambda rows: rows.join(LOOKUP, on="y", how="left", validate="m:1").drop_nulls(),
        lambda rows: LOOKUP.join(rows, on="y"),
        lambda rows: rows.map_batches(lambda frame: frame, streamable=True),
        lambda rows: rows.join(LOOKUP, on="y", how="anti"),
        lambda rows: pl.concat([rows, rows.with_columns(y="p")]),
        lambda rows: rows.select(y=pl.concat_list("y", "p")).explode("y"),
        lambda rows: rows.select(pl.col("y").map_batches(lambda y: y + 1, pl.Int64)),
    ],
)
def test_elementwise_prepare_is_accepted(tmp_path, prepare):
    counts = count_files(write_three_files(tmp_path), "y", prepare=prepare)
    assert_frames_close(counts, prepare(LOG.lazy()).metrics.counts("y"))


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_spark_output_directory(tmp_path, suffix):
    (directory := tmp_path / "k=1").mkdir()
    for name in ("k=1_$folder$", f"k=1/part-0.{suffix}"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="empty"):
        count_files(tmp_path, "y")
    if suffix == "csv":
        pl.DataFrame({"y": [1], "p": [1]}).write_csv(
            directory / "part-1.csv.zst", compression="zstd"
        )
        (directory / "part-2.csv").write_text("y,p\n1,\n")
    else:
        (directory / "part-1.json").write_text('{"y": 1, "p": 1}\n')
        (directory / "part-2.json").write_text('{"y": 1}\n')
    assert count_files(tmp_path, "y", "p", by="k").rows() == [(1, 1, 1, 1), (1, 1, None, 1)]


def test_a_partition_of_labels_beside_text_predictions(tmp_path):
    write_frames(tmp_path, {"label=1/a": pl.DataFrame({"p": ["1", "x"]})})
    assert count_files(tmp_path, "label", "p").rows() == [("1", "1", 1), ("1", "x", 1)]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_counting_in_batches_gives_the_same_table(tmp_path, monkeypatch, suffix):
    index = pl.int_range(1_000)
    log = pl.select(key=index % 70, y=index % 3, s=index % 10 / 10, w=index % 4, unused=index)
    getattr(log, f"write_{suffix}")(path := tmp_path / f"log.{suffix}")
    options = {"by": "key", "weight": "w", "computed_columns": {"p": "s > 0.5"}, "where": "y < 2"}
    expected = count_files(path, "y", "p", **options)
    limits = {"MIN_SAMPLED_BYTES": 0, "MAX_STREAMED_GROUPS": 10, "BATCH_ROWS": 300}
    for name, value in limits.items():
        monkeypatch.setattr(f"polars_f1.io.tasks.{name}", value)
    assert count_files(path, "y", "p", **options).equals(expected)

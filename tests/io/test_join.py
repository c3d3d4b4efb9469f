"""Joined files give the counts of the same join on frames, or an error that names the cause."""

import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from polars_f1 import InputError, count_files, entities
from polars_f1.io.join import batches
from polars_f1.io.pipeline import read_counts_table
from polars_f1.io.read_spec import JoinSpec, ReadSpec

WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
}
KEY_KINDS = {
    "integer": (pl.Int64, lambda index: index - 3),
    "long": (pl.Int64, lambda index: 2**62 + index),
    "float": (pl.Float64, lambda index: index / 4),
    "text": (pl.String, lambda index: f"{'aAé'[index % 3]}{index // 3}"),
    "padded": (pl.String, lambda index: f"{index:0{1 + index % 2 * 2}}"),
    "date": (pl.Date, lambda index: date(2027, 1, 1) + timedelta(days=index)),
    "time": (pl.Datetime("ms"), lambda index: datetime(2027, 1, 1) + timedelta(seconds=index / 2)),
    "instant": (
        pl.Datetime("ns", "Europe/Oslo"),
        lambda index: datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=index),
    ),
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        WRITERS[path.suffix[1:]](pl.DataFrame(content), path)
    return path


def count_joined(left, right, *columns, **options):
    table = count_files(left, *(columns or ("y", "p")), join=right, **options)
    return {row[:-1]: row[-1] for row in table.rows()}


def write_chunks(directory, frame, file_format, chunk_size):
    for index, chunk in enumerate(frame.iter_slices(chunk_size)):
        write_file(directory / f"{index}.{file_format}", chunk)
    return directory


@settings(max_examples=60, deadline=None)
@given(
    left_indices=st.lists(st.none() | st.integers(0, 11), min_size=1, max_size=12),
    right_indices=st.lists(st.integers(0, 11), min_size=1, unique=True),
    null_key_count=st.integers(0, 2),
    kind=st.sampled_from(list(KEY_KINDS)),
    formats=st.tuples(*[st.sampled_from(list(WRITERS))] * 2),
    chunk_sizes=st.tuples(*[st.integers(2, 12)] * 2),
    join_type=st.sampled_from(["left", "full"]),
    is_sorted=st.booleans(),
    max_batch_rows=st.sampled_from([3, 1_000]),
)
def test_counts_equal_those_of_a_join_on_frames(
    left_indices,
    right_indices,
    null_key_count,
    kind,
    formats,
    chunk_sizes,
    join_type,
    is_sorted,
    max_batch_rows,
):
    dtype, make_key = KEY_KINDS[kind]

    def make_frame(indices, column):
        keys = [None if index is None else make_key(index) for index in indices]
        # Each row has its own label, so any exchange of labels changes the counts.
        labels = [f"{column}{row}" for row in range(len(keys))]
        frame = pl.DataFrame({"id": pl.Series(keys).cast(dtype), column: labels})
        return frame.sort("id") if is_sorted else frame

    left = make_frame(left_indices, "p")
    right = make_frame([*right_indices, *[None] * null_key_count], "y")
    joined = left.join(right, "id", how=join_type)
    matched = left.join(right, "id")
    with TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "MAX_BATCH_ROWS", max_batch_rows)
        sources = write_chunks(Path(root, "left"), left, formats[0], chunk_sizes[0])
        labels = write_chunks(Path(root, "right"), right, formats[1], chunk_sizes[1])
        spec = ReadSpec([sources], ["y", "p"], join=JoinSpec([labels], ["id"], join_type))
        if matched.is_empty():
            with pytest.raises(InputError, match="None of the"):
                read_counts_table(spec)
            return
        counts, statistics = read_counts_table(spec)
    assert {row[:2]: row[2] for row in counts.rows()} == Counter(joined.select("y", "p").rows())
    assert statistics == (len(left), len(matched), len(right), matched["y"].n_unique())


def test_date_format_applies_to_keys():
    write_file("log.csv", "day,p\n01/02/2027,a\n02/01/2027,b\n")
    write_file("labels.parquet", {"day": [date(2027, 1, 2), date(2027, 2, 1)], "y": ["a", "b"]})
    counts = count_joined("log.csv", "labels.parquet", on="day", date_format="%m/%d/%Y")
    assert counts == {("a", "a"): 1, ("b", "b"): 1}
    with pytest.raises(InputError, match="day or month"):
        count_joined("log.csv", "labels.parquet", on="day")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_times_match_in_any_notation(suffix):
    write_file(f"log.{suffix}", {"t": ["2027-01-04T10:00:00Z"], "p": [1]})
    write_file("labels.csv", "t,y\n2027-01-04 11:00:00+01:00,1\n")
    assert count_joined(f"log.{suffix}", "labels.csv", on="t") == {(1, 1): 1}


def test_missing_numeric_keys_match_nothing():
    write_file("log.csv", "id,p\n1,1\nNA,0\n")
    write_file("labels.csv", "id,y\n1.0,1\nNA,0\nNA,1\n")
    assert count_joined("log.csv", "labels.csv", on="id") == {(1, 1): 1, (None, 0): 1}


def test_na_among_text_keys_needs_an_option():
    write_file("log.csv", "id,p\nNO,1\nNA,0\n")
    write_file("labels.csv", "id,y\nNO,1\nNA,0\n")
    with pytest.raises(InputError, match="--null-value"):
        count_joined("log.csv", "labels.csv", on="id")
    assert count_joined("log.csv", "labels.csv", on="id", null_values="")[0, 0] == 1
    assert count_joined("log.csv", "labels.csv", on="id", null_values="NA")[None, 0] == 1


@pytest.mark.parametrize("format_uuid", [str, lambda key: key.hex.upper()])
def test_binary_uuids_match_their_text(format_uuid):
    keys = [uuid.UUID(int=2**127 + 0xABCDEF * index) for index in range(2)]
    column = pa.array([key.bytes for key in keys], pa.uuid())
    parquet.write_table(pa.table({"id": column, "p": [0, 1]}), "log.parquet")
    write_file("labels.csv", {"id": [format_uuid(key) for key in keys[::-1]], "y": [1, 0]})
    assert count_joined("log.parquet", "labels.csv", on="id") == {(0, 0): 1, (1, 1): 1}


def test_keys_are_case_sensitive_unless_folded():
    write_file("log.csv", "id,p\nab,1\nAB,0\n")
    write_file("labels.csv", "id,y\nab,1\n")
    assert count_joined("log.csv", "labels.csv", on="id") == {(1, 1): 1, (None, 0): 1}
    assert count_joined("log.csv", "labels.csv", on="id", case="fold") == {(1, 1): 1, (1, 0): 1}


@pytest.mark.parametrize(
    ("left_keys", "right_keys", "message"),
    [
        ([2**53 + 1], [float(2**53)], "not an exact integer"),
        ([float(2**53)], [float(2**53)], "not an exact integer"),
        ([1], [1.5], "1.5 is not an exact integer"),
        ([datetime(2027, 1, 1)], [datetime(2027, 1, 1, tzinfo=UTC)], "time zone in some files"),
        ([date(2027, 1, 1)], ["first"], "--date-format"),
        ([[1]], [[1]], "is nested"),
        ([1], [2], "None of the 1 source rows"),
        ([1], [1, 1], "--keep-last"),
    ],
)
def test_keys_that_cannot_be_matched_are_rejected(left_keys, right_keys, message):
    write_file("log.parquet", pl.DataFrame({"id": left_keys}).with_columns(p=1))
    write_file("labels.parquet", pl.DataFrame({"id": right_keys}).with_columns(y=1))
    with pytest.raises(InputError, match=message):
        count_joined("log.parquet", "labels.parquet", on="id")


def test_keep_last_uses_the_latest_row_of_all_files():
    write_file("log.csv", "id,p,at\n1,a,x\n2,b,x\n")
    write_file("labels/1.csv", "id,y,at\n1,old,13/01/2027\n2,b,\n2,b,\n")
    write_file("labels/2.parquet", {"id": [1], "y": ["a"], "at": [date(2027, 2, 1)]})
    options = {"on": "id", "keep_last": "at"}
    assert count_joined("log.csv", "labels", **options) == {("a", "a"): 1, ("b", "b"): 1}
    write_file("labels/3.csv", "id,y,at\n1,other,01/02/2027\n")
    with pytest.raises(InputError, match="key '1' and the same or a missing 'at'"):
        count_joined("log.csv", "labels", **options)
    with pytest.raises(InputError, match="keep_last needs numbers or times"):
        count_joined("log.csv", "labels/1.csv", on="id", keep_last="y")


def test_transforms_weights_and_slices_read_both_sides():
    write_file("log/day=1/a.csv", "ID;score;w\n1;0,9;2\n2;0,2;3\n")
    write_file("log/day=2/a.csv", "ID;score;w\n1;0,7;5\n")
    write_file("labels.jsonl", {"day": [1, 1, 2], "id": [1, 2, 1], "y": [1, 0, 0], "ok": [1, 0, 1]})
    with ThreadPoolExecutor(2) as executor:
        counts = count_files(
            "log",
            "y",
            "p",
            by="day",
            weight="w",
            join="labels.jsonl",
            on=["day", "id"],
            computed_columns={"p": "score > 0.5"},
            where="ok = 1",
            executor=executor,
        )
    assert counts.select("day", "y", "p", "confusion_weight").rows() == [
        (1, 1, True, 2),
        (2, 0, True, 5),
    ]


def test_prepare_reads_shared_columns_by_suffix():
    write_file("log.csv", "id,label\n1,a\n")
    write_file("labels.csv", "id,label\n1,b\n")

    def rename_labels(rows):
        return rows.rename({"label_left": "p", "label_right": "y"})

    assert count_joined("log.csv", "labels.csv", on="id", prepare=rename_labels) == {("b", "a"): 1}


def test_a_file_without_labels_may_have_any_dtype():
    for day, labels in enumerate([[float("nan")], ["a"]]):
        write_file(f"log/{day}.parquet", {"id": [day], "p": ["a"]})
        write_file(f"labels/{day}.parquet", {"id": [day], "y": labels})
    assert count_joined("log", "labels", on="id") == {(None, "a"): 1, ("a", "a"): 1}


@pytest.mark.parametrize("right_ids", [[2, 1, 3], [2, 3, 4]])
def test_pairing_rejects_ids_in_another_order(right_ids):
    write_file("log.csv", {"id": [1, 2, 3], "p": [0, 1, 1]})
    write_file("labels.parquet", {"ID": right_ids, "y": [1, 0, 1]})
    with pytest.raises(InputError, match="--on id"):
        count_joined("log.csv", "labels.parquet")


def test_pairing_accepts_equal_ids_and_unrelated_shared_columns():
    write_file("log.csv", {"id": [1, 2], "seconds": [0.1, 0.2], "p": [0, 1]})
    write_file("labels.jsonl", {"id": [1.0, 2.0], "seconds": [7.5, 3.5], "y": [0, 1]})
    assert count_joined("log.csv", "labels.jsonl") == {(0, 0): 1, (1, 1): 1}


def test_directories_and_globs_are_paired_by_name():
    for name, label in {"2": "a", "10": "b"}.items():
        write_file(f"predicted/{name}.csv", {"p": [label]})
        write_file(f"gold/gold_{name}.parquet", {"y": [label]})
    assert count_joined("predicted", "gold/*.parquet") == {("a", "a"): 1, ("b", "b"): 1}
    Path("predicted/2.csv").rename("predicted/3.csv")
    with pytest.raises(InputError, match="no file of the same name"):
        count_joined("predicted", "gold")


def test_conll_files_are_paired_by_sentence():
    write_file("gold.conll", "Ann B-PER\nsings O\n\n\nOslo B-LOC\n")
    write_file("predicted.conll", "Ann B-PER\nsings O\n\nOslo O\n\n")
    write_file("both.conll", "B-PER B-PER\nO O\n\nB-LOC O\n")
    paired = count_files(
        "gold.conll", entities("column_2_left"), entities("column_2_right"), join="predicted.conll"
    )
    expected = count_files("both.conll", entities("column_1"), entities("column_2"))
    assert paired.rows() == expected.rows()


class CachedJoin:
    """Five days of predictions, and a file of labels for each of them."""

    def __init__(self):
        for day in range(5):
            write_file(f"log/{day}.parquet", {"id": [10 * day, 10 * day + 1], "p": [1, 1]})
            self.write_labels(day, [10 * day], 1)
        self.count_tasks()

    def write_labels(self, name, ids, label, version=1):
        labels = pl.DataFrame({"id": ids}).with_columns(y=label, version=version)
        write_file(f"labels/{name}.csv", labels)

    def count_tasks(self):
        """The number of tasks of a cached run, whose counts must equal those of an uncached run."""
        totals = []
        options = {"on": "id", "keep_last": "version", "join_type": "full"}
        self.counts = count_joined(
            "log", "labels", cache="cache", progress=lambda _, n: totals.append(n), **options
        )
        assert self.counts == count_joined("log", "labels", **options)
        return totals[-1]


def test_cache_recounts_only_the_key_ranges_of_new_corrected_and_deleted_labels():
    join = CachedJoin()
    assert join.count_tasks() == 0
    # A new or changed file takes two tasks of its own, for its types and for its key range.
    join.write_labels("late", [31, 41], 0)
    assert (join.count_tasks(), join.counts[0, 1]) == (2 + 2, 2)
    join.write_labels("correction", [10], 0, version=2)
    assert (join.count_tasks(), join.counts[0, 1]) == (2 + 1, 3)
    join.write_labels("late", [31, 41], 1)
    assert (join.count_tasks(), join.counts[0, 1]) == (2 + 2, 1)
    Path("labels/correction.csv").unlink()
    assert (join.count_tasks(), (0, 1) in join.counts) == (1, False)
    Path("labels/0.csv").unlink()
    assert (join.count_tasks(), join.counts[None, 1]) == (1, 4)


def test_cache_follows_new_and_deleted_predictions():
    join = CachedJoin()
    join.write_labels("early", [50], 0)
    assert (join.count_tasks(), join.counts[0, None]) == (2 + 1, 1)
    write_file("log/5.parquet", {"id": [50], "p": [0]})
    assert (join.count_tasks(), join.counts[0, 0]) == (2 + 2, 1)
    Path("log/2.parquet").unlink()
    assert (join.count_tasks(), join.counts[1, None]) == (1, 1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_zero_padded_partition_matches_integers(suffix):
    for month in ("09", "10"):
        write_file(f"log/month={month}/a.csv", {"p": [1]})
    write_file(f"labels.{suffix}", {"month": [9, 10], "y": [0, 1]})
    assert count_joined("log", f"labels.{suffix}", on="month") == {(0, 1): 1, (1, 1): 1}


def test_a_shared_name_needs_its_suffix_everywhere():
    write_file("log.csv", "id,y,p\n1,1,1\n")
    write_file("labels.csv", "id,y\n1,0\n")
    with pytest.raises(InputError, match="'y_left' or 'y_right'"):
        count_joined("log.csv", "labels.csv", on="id", where="y_right IS NOT NULL")


def test_keep_last_reads_nanoseconds_and_rejects_a_correction_without_a_time():
    write_file("log.csv", "id,p\n1,1\n")
    write_file("labels/a.csv", "id,y,at\n1,1,1798900000000000002\n1,0,1798900000000000001\n")
    assert count_joined("log.csv", "labels", on="id", keep_last="at") == {(1, 1): 1}
    write_file("labels/b.csv", "id,y,at\n1,0,\n")
    with pytest.raises(InputError, match="the last is unknown"):
        count_joined("log.csv", "labels", on="id", keep_last="at")


def test_a_json_file_without_the_key_is_rejected():
    write_file("log.csv", "id,p\n1,1\n")
    write_file("labels/a.jsonl", {"id": [1], "y": [1]})
    write_file("labels/b.jsonl", {"key": [2], "y": [1]})
    with pytest.raises(InputError, match=r"b\.jsonl: there is no column 'id'"):
        count_joined("log.csv", "labels", on="id")


def test_pairing_checks_an_id_that_is_also_a_slice_key():
    write_file("log.csv", "id,p\n1,1\n2,0\n")
    write_file("labels.csv", "id,y\n2,0\n1,1\n")
    with pytest.raises(InputError, match="--on id"):
        count_joined("log.csv", "labels.csv", by="id_left")


def test_padded_keys_stay_apart_if_both_sides_have_them():
    write_file("log.csv", "id,p\n01,a\n1,b\n")
    write_file("labels.csv", "id,y\n1,b\n01,a\n")
    assert count_joined("log.csv", "labels.csv", on="id") == {("a", "a"): 1, ("b", "b"): 1}

"""The cache never gives a stale or doubled number."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from polars_f1 import InputError, count_files
from polars_f1.io import listing


class CachedLogDirectory:
    def __init__(self, root):
        self.logs, self.cache = root / "logs", root / "cache"
        self.logs.mkdir()
        for name in "abc":
            self.write_log(name, "1,1,2.5")

    def write_log(self, name, row):
        (self.logs / f"{name}.csv").write_text(f"y,p,w\n{row}\n")

    def count_files_read(self, *columns, **options):
        """How many files a run reads. Its counts must be those of a run without the cache."""
        totals, arguments = [], (self.logs, *(columns or ("y", "p")))
        options["progress"] = lambda _, total: totals.append(total)
        counts = count_files(*arguments, cache=self.cache, **options)
        read = totals[-1]
        assert counts.equals(count_files(*arguments, **options))
        return read

    @property
    def entries(self):
        return list(self.cache.rglob("*.entry"))


@pytest.fixture
def directory(tmp_path):
    directory = CachedLogDirectory(tmp_path)
    assert (directory.count_files_read(), directory.count_files_read()) == (3, 0)
    return directory


def test_new_replaced_renamed_and_deleted_files(directory):
    directory.write_log("d", "0,1,1")
    assert directory.count_files_read() == 1
    directory.write_log(".new", "0,0,1")
    (directory.logs / ".new.csv").replace(directory.logs / "a.csv")
    assert directory.count_files_read() == 1
    (directory.logs / "b.csv").rename(directory.logs / "e.csv")
    (directory.logs / "c.csv").unlink()
    assert (directory.count_files_read(), len(directory.entries)) == (1, 3)


def test_a_file_rewritten_with_the_same_size_and_time(directory):
    before = (directory.logs / "a.csv").stat()
    directory.write_log("a", "0,1,2.5")
    os.utime(directory.logs / "a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert directory.count_files_read() == 1


@pytest.mark.parametrize(
    "options", [{"by": "w"}, {"weight": "w"}, {"null_values": "1"}, {"quoting": "none"}]
)
def test_options_are_part_of_the_cache_key(directory, options):
    assert [directory.count_files_read(**options), directory.count_files_read(**options)] == [3, 0]
    assert (directory.count_files_read(), directory.count_files_read("p", "y")) == (0, 3)


def test_a_new_file_can_change_how_the_others_are_typed(directory):
    doubled = (pl.col("y") * 2).alias("doubled")
    assert [directory.count_files_read(doubled), directory.count_files_read(doubled)] == [6, 0]
    directory.write_log("d", "0.5,1,1")
    assert directory.count_files_read(doubled) == 1 + 4


def test_prepare_is_fingerprinted_by_its_plan(directory):
    def make_weight_filter(limit):
        return lambda rows: rows.filter(pl.col("w") > limit)

    assert [
        directory.count_files_read(prepare=make_weight_filter(limit)) for limit in (1, 1, 3)
    ] == [6, 0, 3]


def test_steps_without_a_fingerprint_are_not_cached(directory, tmp_path):
    def map_in_python(rows):
        return rows.with_columns(pl.col("y").map_batches(lambda y: y + 1, pl.Int64))

    def join_label_file(rows):
        return rows.join(pl.scan_parquet(tmp_path / "labels.parquet"), on="y")

    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "labels.parquet")
    for prepare in (map_in_python, join_label_file):
        assert [directory.count_files_read(prepare=prepare) for _ in "12"][1] == 3


def test_a_version_change_invalidates_the_cache(directory, monkeypatch):
    monkeypatch.setattr("polars_f1.io.cache.get_build_id", lambda: "another")
    assert (directory.count_files_read(), len(directory.entries)) == (3, 3)


def test_corrupt_entries_and_a_deleted_cache(directory):
    cut, changed, swapped = directory.entries
    swapped.write_bytes(cut.read_bytes())
    cut.write_bytes(cut.read_bytes()[:-9])
    changed.write_bytes(changed.read_bytes().replace(b"\1\0\0\0\0\0\0\0", b"\2\0\0\0\0\0\0\0"))
    assert directory.count_files_read() == 3
    shutil.rmtree(directory.cache)
    assert directory.count_files_read() == 3


def test_a_killed_run_keeps_completed_entries(tmp_path):
    directory = CachedLogDirectory(tmp_path)
    program = (
        "import os, sys, polars_f1; polars_f1.count_files(sys.argv[1], 'y', 'p', cache=sys.argv[2],"
        "progress=lambda done, _: done == 2 and os.kill(os.getpid(), 9))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program, directory.logs, directory.cache]).returncode
        == -9
    )
    assert directory.count_files_read() == 1


def test_concurrent_runs(tmp_path):
    directory = CachedLogDirectory(tmp_path)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: directory.count_files_read(), range(8)))
    assert (directory.count_files_read(), len(directory.entries)) == (0, 3)


def test_cache_is_private_and_may_be_inside_the_source_directory(directory):
    assert {path.stat().st_mode & 0o077 for path in directory.cache.rglob("*")} == {0}
    directory.cache = directory.logs
    assert [directory.count_files_read(), directory.count_files_read()] == [3, 0]


@pytest.mark.parametrize(
    "get_groups",
    [
        lambda rows: rows.group_by("y").len().filter(pl.col("len") >= 2).collect()["y"].to_list(),
        lambda rows: [rows.select(pl.col("y").max()).collect().item() + 1],
    ],
)
@pytest.mark.parametrize("uses_cache", [True, False])
def test_prepare_that_collects_its_argument_is_rejected(directory, get_groups, uses_cache):
    def keep_groups(rows):
        return rows.filter(pl.col("y").is_in(get_groups(rows)))

    cache = directory.cache if uses_cache else None
    with pytest.raises(InputError, match="prepare collects its argument"):
        count_files(directory.logs, "y", "p", prepare=keep_groups, cache=cache)


@pytest.mark.parametrize("clock_offset", [-3, 3])
def test_rewrite_in_a_store_with_whole_seconds_and_another_clock(
    tmp_path, monkeypatch, clock_offset
):
    def get_store_version(status):
        seconds = status.st_mtime_ns // 10**9 + clock_offset
        return listing.FileVersion(status.st_size, seconds * 10**9, seconds * 10**9)

    monkeypatch.setattr(listing, "_build_local_version", get_store_version)
    path = tmp_path / "log.csv"
    time.sleep(1 - time.time() % 1)  # Without a wait, both writes would be in one second.
    for label in (0, 1):
        path.write_text(f"y\n{label}\n")
        assert count_files(path, "y", cache=tmp_path / "cache")["y"].to_list() == [label]


def test_struct_fields_may_have_another_order_in_each_file(tmp_path):
    pl.DataFrame({"s": [{"a": 0.1, "b": 0.9}, None]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"s": [{"b": 0.9, "a": 0.1}, None]}).write_parquet(tmp_path / "2.parquet")
    counts = count_files(tmp_path / "*.parquet", "s", cache=tmp_path / "cache")
    assert counts.drop_nulls().rows() == [({"a": 0.1, "b": 0.9}, 2)]
    assert counts["confusion_count"].sum() == 4

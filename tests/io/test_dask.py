"""A real cluster of two worker processes, on loopback."""

import os
import signal

import polars as pl
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from support.assertions import assert_frames_close
from support.logs import generate_random_log

from polars_f1 import InputError, count_files, to_label
from polars_f1.cli.main import main

LOG = generate_random_log(100_000)
COUNTS = LOG.metrics.counts("y", "p", by="seg").collect()
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def directory(tmp_path):
    LOG[:90_000].write_parquet(tmp_path / "large.parquet", row_group_size=5_000)
    LOG[90_000:].write_csv(tmp_path / "small.csv")
    return tmp_path


def test_the_result_equals_the_local_one(client, directory):
    columns = ["y", to_label("s", 0.7).alias("cut")]
    counts = count_files(directory, *columns, weight="w", executor=client.get_executor())
    assert_frames_close(counts, LOG.metrics.counts(*columns, weight="w"))


def test_a_worker_is_killed_mid_run(client, directory, tmp_path_factory):
    mark = tmp_path_factory.mktemp("mark") / "killed"

    def kill_worker_once(frame):
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return frame
        os.kill(os.getpid(), signal.SIGKILL)

    counts = count_files(
        directory, "y", "p", by="seg", prepare=kill_worker_once, executor=client.get_executor()
    )
    assert mark.exists()
    assert_frames_close(counts, COUNTS)


def test_worker_errors_include_the_file_name(client, directory):
    (directory / "cut.parquet").write_bytes((directory / "large.parquet").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"cut\.parquet: "):
        count_files(directory, "y", "p", executor=client.get_executor())


def test_the_command_counts_on_the_cluster(client, directory, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "counts.parquet"
    line = f"counts {directory} y p --by seg --scheduler {client.scheduler.address} -o {out}"
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    assert CliRunner().invoke(main, line).exit_code == 0
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 2
    assert_frames_close(pl.read_parquet(out), COUNTS)


def test_the_cache_holds_whole_files(client, directory, tmp_path_factory):
    options = {"by": "seg", "cache": tmp_path_factory.mktemp("cache")}
    assert_frames_close(
        count_files(directory, "y", "p", executor=client.get_executor(), **options), COUNTS
    )
    steps = []
    assert_frames_close(
        count_files(directory, "y", "p", progress=lambda *s: steps.append(s), **options), COUNTS
    )
    assert steps == [(0, 0)]


def test_worker_version_mismatch_is_reported(client, directory, monkeypatch):
    monkeypatch.setattr("polars_f1.io.execution.get_build_id", lambda: "Polars 9")
    with pytest.raises(InputError, match=r"A worker has Polars 2.*this machine has Polars 9"):
        count_files(directory, "y", "p", executor=client.get_executor())


def test_a_cluster_without_workers_is_reported(directory, monkeypatch):
    monkeypatch.setattr("polars_f1.cli.execution.WORKER_TIMEOUT_SECONDS", 0.2)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        result = CliRunner().invoke(
            main, f"report {directory} y p --scheduler {empty.scheduler_address}"
        )
    assert (result.exit_code, "has no workers" in result.stderr) == (2, True)


def test_workers_sum_scores_for_pointwise_metrics(client, tmp_path):
    log = LOG.select(y=pl.col("y") == 1, s=(-pl.col("w")).exp())
    (tmp_path / "logs").mkdir()
    log[:90_000].write_parquet(tmp_path / "logs/large.parquet", row_group_size=5_000)
    log[90_000:].write_csv(tmp_path / "logs/small.csv")
    result = CliRunner().invoke(
        main,
        f"summary {tmp_path}/logs y s --metric log_loss,brier,ece --ci 0.95 "
        f"--scheduler {client.scheduler.address} --output {tmp_path}/result.parquet",
    )
    assert result.exit_code == 0, result.output
    expected = log.metrics.summary("y", "s", metrics=["log_loss", "brier", "ece"], ci=0.95)
    assert_frames_close(pl.read_parquet(tmp_path / "result.parquet"), expected)

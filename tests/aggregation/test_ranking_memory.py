"""Exact rankings sort slices in batches, and reject input that exceeds the memory limit."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from polars_f1 import InputError
from polars_f1.aggregation import memory_guard, score_lists, slice_batches

ROW_COUNT = 120_000
SEGMENT_COUNT = 12


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    truth = rng.random(ROW_COUNT) < 0.3
    segments = rng.integers(SEGMENT_COUNT, size=ROW_COUNT)
    return pl.DataFrame({"y": truth, "s": rng.normal(1.0 * truth), "segment": segments})


@pytest.fixture
def scan(log, tmp_path):
    log.write_parquet(path := tmp_path / "log.parquet", row_group_size=5000)
    return pl.scan_parquet(path)


@pytest.fixture
def one_megabyte_limit(monkeypatch):
    monkeypatch.setenv(memory_guard.TOTAL_MEMORY_VARIABLE, "1")


def test_batched_slices_equal_scikit_learn(log, monkeypatch):
    for module in (score_lists, slice_batches):
        monkeypatch.setattr(module, "BATCH_SCORE_COUNT", 25_000)
    index = pl.int_range(pl.len())
    log = log.with_columns(
        pl.when(index % 11 != 0).then("y"),
        pl.when(index % 7 != 0).then(pl.col("s").round(2)),
        pl.when(pl.col("segment") > 0).then("segment"),
    )
    actual = log.lazy().metrics.auc("y", "s", by="segment").collect()
    assert actual["segment"].n_unique() == SEGMENT_COUNT
    for (segment,), rows in log.group_by("segment"):
        labelled = rows.drop_nulls("y").with_columns(pl.col("s").fill_null(-100))
        result = actual.filter(pl.col("segment").eq_missing(segment))
        assert result.select("roc_auc", "average_precision").row(0) == pytest.approx(
            [
                each(labelled["y"], labelled["s"])
                for each in (roc_auc_score, average_precision_score)
            ]
        )
        assert dict(result.select("kind", "support").rows()) == {
            "class": labelled["y"].sum(),
            "unlabelled": rows["y"].null_count(),
            "unpredicted": rows["s"].null_count(),
        }


@pytest.mark.usefixtures("one_megabyte_limit")
@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    ("query", "option"),
    [
        (lambda m: m.auc("y", "s"), "approximate"),
        (lambda m: m.auc("y", "s", by="segment", ci=0.95), "approximate"),
        (lambda m: m.summary("y", "s", metrics="recall_at_k", k=10), "approximate"),
        (lambda m: m.threshold_curve("y", "s", by="segment"), "thresholds"),
        (lambda m: m.best_threshold("y", "s", by="segment"), "thresholds"),
        (lambda m: m.best_threshold("y", "s"), "thresholds"),
    ],
)
def test_too_many_scores_raise_at_collect(log, scan, is_loaded, query, option):
    plan = query((log if is_loaded else scan).metrics)
    with pytest.raises(InputError, match=f"do not fit in 1 MB. Pass {option}="):
        plan.collect()


@pytest.mark.usefixtures("one_megabyte_limit")
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_only_the_filtered_rows_of_one_execution_count(log, scan, engine):
    is_selected = pl.col("segment") < 4
    plan = scan.filter(is_selected).metrics.auc("y", "s", by="segment")
    parts = log.filter(is_selected).sort("segment").partition_by("segment")
    expected = [roc_auc_score(part["y"], part["s"]) for part in parts]
    for _ in range(3):
        assert plan.collect(engine=engine)["roc_auc"].to_list() == pytest.approx(expected)


@pytest.mark.usefixtures("one_megabyte_limit")
@pytest.mark.parametrize(
    "query",
    [
        lambda m: m.auc("y", "s", by="segment", approximate=True),
        lambda m: m.auc("y", (pl.col("s") * 10).cast(pl.Int32), by="segment"),
        lambda m: m.threshold_curve("y", "s", by="segment", thresholds=[0.5]),
        lambda m: m.best_threshold("y", pl.col("s").round(1), by="segment"),
    ],
)
def test_merged_scores_count_once(scan, query):
    assert query(scan.metrics).collect().height == SEGMENT_COUNT


def test_batched_operating_point_equals_a_direct_count(log, scan):
    actual = scan.metrics.summary("y", "s", metrics="precision_at_k", k=50, by="segment").collect()
    expected = log.group_by("segment").agg(pl.col("y").top_k_by("s", 50).mean()).sort("segment")
    assert actual["precision_at_k"].to_list() == pytest.approx(expected["y"].to_list())


def test_guard_keeps_predicate_pushdown(scan):
    guard = memory_guard.MemoryGuard(10, memory_guard.APPROXIMATE_HINT)
    plan = memory_guard.assert_rows_fit_in_memory(scan, guard, None).filter(segment=1).explain()
    assert "SELECTION" in plan.partition("Parquet SCAN")[2]


@pytest.mark.parametrize(("text", "is_limited"), [("4096\n", True), ("max\n", False)])
def test_cgroup_limit_applies(tmp_path, monkeypatch, request, text, is_limited):
    (path := tmp_path / "memory.max").write_text(text)
    monkeypatch.delenv(memory_guard.TOTAL_MEMORY_VARIABLE, raising=False)
    monkeypatch.setattr(memory_guard, "CGROUP_LIMIT_PATHS", [path])
    memory_guard.read_system_memory_limit.cache_clear()
    request.addfinalizer(memory_guard.read_system_memory_limit.cache_clear)
    assert (memory_guard.get_memory_limit() == 4096) == is_limited

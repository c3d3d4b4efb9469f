"""Query plans: laziness, scan counts, pushdown and result schemas."""

import gc
import subprocess
import sys
import weakref
from datetime import date, timedelta

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.io.plugins import register_io_source
from support.assertions import assert_frames_close
from support.logs import generate_random_log

from polars_f1 import InputError, cube, trailing
from polars_f1.spec.frame import InputFrame

LOG = generate_random_log(300).with_columns(
    day=pl.Series([date(2027, 1, 1) + timedelta(days=row % 9) for row in range(300)]),
    ys=pl.concat_list(pl.col("y") + 2, pl.col("q") + 2),
    ps=pl.concat_list(pl.col("p") + 2),
    unused=0,
)
WEEK = trailing("day", every="1d", period="7d")
IS_ONE = pl.col("y") == 1
QUERIES = {
    "report": lambda m: m.report("y", "p"),
    "labels": lambda m: m.report("y", "p", by="seg", labels=[1, 9], weight="w"),
    "Boolean": lambda m: m.summary(IS_ONE, pl.col("p") == 1, metrics="f1"),
    "positive": lambda m: m.summary("y", "p", metrics="f1", pos_label=2, by="seg"),
    "matrix": lambda m: m.confusion_matrix("y", "p", by="seg", labels=[0, 1], normalize="all"),
    "counts": lambda m: m.counts("y", "p", by="seg"),
    "totals": lambda m: m.report("y", "p", by=[WEEK, cube("seg", "q")]),
    "intervals": lambda m: m.report("y", "p", by=[WEEK, "seg"], ci=0.95),
    "compare": lambda m: m.compare("y", "p", "q", by="seg", metrics=["mcc", "f1_each"]),
    "worst": lambda m: m.worst_slices("y", "p", among=["seg", "q", "day"], min_support=1),
    "curve": lambda m: m.threshold_curve(IS_ONE, "s", metrics="mcc"),
    "given curve": lambda m: m.threshold_curve("y", "s", thresholds=[0.5], pos_label=1, by="seg"),
    "best": lambda m: m.best_threshold("y", "s", pos_label=1, by=WEEK, weight="w"),
    "auc": lambda m: m.auc("y", "s", pos_label=1),
    "auc of classes": lambda m: m.auc("y", dict.fromkeys(range(4), "s"), by=cube("seg")),
    "scores": lambda m: m.summary(
        IS_ONE, pl.col("s") / 2, metrics=["roc_auc", "ece", "f1"], threshold=0.3, by=WEEK, ci=0.9
    ),
    "means": lambda m: m.summary(IS_ONE, pl.col("s") / 2, metrics=["log_loss", "ece"], by="seg"),
    "compared scores": lambda m: m.compare(IS_ONE, "s", "w", metrics="roc_auc"),
    "approximate": lambda m: m.auc(IS_ONE, "s", approximate=True, by="seg"),
    "calibration": lambda m: m.calibration(IS_ONE, pl.col("s") / 2, by=cube("seg")),
    "gaps": lambda m: m.gaps("y", "p", between="day", by=cube("seg"), metrics=["mcc", "f1_each"]),
    "change": lambda m: m.explain_change("y", "p", between=IS_ONE, reference=False, among="seg"),
    "gaps of scores": lambda m: m.gaps(IS_ONE, "s", between="seg", metrics="roc_auc"),
    "clusters": lambda m: m.report("y", "p", by="seg", cluster="w", ci=0.95),
    "candidates": lambda m: m.compare("y", "p", ["q", "y"], by="seg"),
    "worst recall": lambda m: m.worst_slices(
        "y", "p", among=["seg", "day"], metric="recall", pos_label=1, cluster="w", min_support=1
    ),
    "lists": lambda m: m.report("ys", "ps", by="seg"),
    "list intervals": lambda m: m.summary("ys", "ps", ci=0.95),
    "indicators": lambda m: m.report({1: IS_ONE}, {1: pl.col("p") == 1}, by="seg"),
}
every_query = pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)


@every_query
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_source_is_scanned_once_at_collect_with_projection(query, engine):
    reads = []

    def read_batches(columns, predicate, rows, batch_size):
        reads.append(columns)
        frame = LOG.select(columns)
        yield frame if predicate is None else frame.filter(predicate)

    table = query(register_io_source(read_batches, schema=LOG.schema, is_pure=True).metrics)
    schema = table.collect_schema()
    assert not reads
    result = table.collect(engine=engine)
    assert len(reads) == 1
    assert "unused" not in reads[0]
    assert result.schema == schema
    assert_frames_close(result, query(LOG.metrics))


@every_query
def test_schema_is_independent_of_the_data(query):
    assert query(LOG.clear().metrics).collect().schema == query(LOG.metrics).collect().schema


@every_query
def test_valid_rows_never_reach_a_python_callback(query, monkeypatch):
    message_counts = []

    def count_messages(hints, messages):
        message_counts.append(messages.count())
        return messages

    monkeypatch.setattr("polars_f1._polars._raise_first_message", count_messages)
    query(LOG.lazy().metrics).collect()
    assert sum(message_counts) == 0


def test_key_filter_is_pushed_down_to_the_scan(tmp_path):
    LOG.with_columns(pl.col("y", "p").cast(pl.String)).write_parquet(tmp_path / "log.parquet")
    table = pl.scan_parquet(tmp_path / "log.parquet").metrics.report("y", "p", by="q")
    assert "SELECTION" in table.filter(q=1).explain()


def test_plan_text_parsing(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    assert InputFrame(pl.scan_parquet(tmp_path / "log.parquet")).reads_parquet
    assert not InputFrame(LOG.lazy()).reads_parquet
    part = InputFrame(LOG, is_split=True)
    assert part.column(pl.col("y") + 1, "y").name == "y"
    with pytest.raises(InputError, match="across rows"):
        part.column(pl.col("y").rank(), "y")


def test_the_namespace_is_registered_and_keeps_no_frame_alive():
    assert "metrics" in pl.DataFrame._accessors & pl.LazyFrame._accessors
    gc.disable()
    try:
        frame = LOG.clone()
        frame.metrics.report("y", "p")
        reference = weakref.ref(frame)
        del frame
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dictionary", [True, False])
def test_parquet_written_by_pyarrow(tmp_path, dictionary):
    log = LOG.select(pl.col("y", "p", "seg").cast(pl.String))
    columns = {name: pa.array(log[name].to_list()) for name in log.columns}
    if dictionary:
        columns = {name: column.dictionary_encode() for name, column in columns.items()}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet", row_group_size=70)
    table = pl.scan_parquet(tmp_path / "log.parquet").metrics.report("y", "p", by="seg")
    as_text = table.with_columns(pl.col("seg", "label").cast(pl.String))
    assert_frames_close(as_text, log.metrics.report("y", "p", by="seg"))


def test_importing_loads_nothing_but_polars_and_changes_no_setting():
    program = """
import os, sys, polars as pl
before, settings = set(sys.modules), dict(os.environ)
import polars_f1
pl.DataFrame({"y": ["a"]}).metrics.report("y", "y").collect()
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(loaded - sys.stdlib_module_names - {"polars"}), settings == dict(os.environ))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == "['polars_f1'] True"

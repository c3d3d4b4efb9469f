"""The goals for files, the command, Dask and the HTML report."""

import os
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

import duckdb
import polars as pl
from distributed import Client, LocalCluster

from benchmarks import logs
from benchmarks.goals import ROW_COUNT, Measurement, measure_speedup, measure_time_ratio
from benchmarks.measure import (
    COMMAND,
    build_collect_call,
    build_command_call,
    format_scan_source,
    measure_peak_megabytes,
    time_calls,
)
from polars_f1 import count_files, html_report


def build_python_call(program):
    return build_command_call(sys.executable, "-c", program)


def create_hard_links(path, times):
    """Create `times` hard links to `path`, which are counted as distinct files."""
    links = [f"{path.with_suffix('')}-{number}{path.suffix}" for number in range(times)]
    for link in links:
        os.link(path, link)
    return links


@contextmanager
def start_workers(number):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with patch.dict(os.environ, POLARS_MAX_THREADS="1"):  # the workers inherit it
        cluster = LocalCluster(n_workers=number, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        assert set(client.run(pl.thread_pool_size).values()) == {1}
        yield client.get_executor()


def measure_files(directory):
    logs.generate_log(1000).write_csv(small := directory / "small.csv")
    imports = build_python_call("import polars, click, rich")
    yield measure_time_ratio(
        "The command on a small file",
        build_command_call(COMMAND, "report", small, "y", "p"),
        "the imports",
        imports,
        1.5,
    )

    logs.format_labels(logs.generate_log(ROW_COUNT, 10, 100)).write_parquet(
        path := directory / "log.parquet"
    )
    paths = create_hard_links(path, 10)
    call = build_python_call(
        "import polars as pl, polars_f1\n"
        f"pl.scan_parquet({paths}).metrics.report('y', 'p', by='seg').collect()"
    )
    line = build_command_call(COMMAND, "report", *paths, "y", "p", "--by", "seg")
    yield measure_time_ratio("The command on 200 million rows", line, "a Python program", call, 1.2)

    (many := directory / "many").mkdir()
    for number, part in enumerate(logs.generate_log(10_000_000).iter_slices(1000)):
        part.write_parquet(many / f"{number}.parquet")
    one_scan = build_collect_call(lambda: pl.scan_parquet(many).group_by("y", "p").len())
    yield measure_time_ratio(
        "10,000 small files",
        build_collect_call(lambda: count_files(many, "y", "p")),
        "one Polars scan",
        one_scan,
        1.5,
    )

    with start_workers(1) as one, start_workers(2) as two:

        def build_count_call(executor):
            return lambda: count_files(paths, "y", "p", by="seg", executor=executor)[
                "confusion_count"
            ].sum()

        yield measure_speedup(
            "Two one-thread Dask workers",
            build_count_call(two),
            {"one": build_count_call(one)},
            1.7,
        )

    pl.select(y=pl.repeat(1, 50_000_000), p=1).write_parquet(same := directory / "same.parquet")
    counts = f"polars_f1.count_files({create_hard_links(same, 90)}, 'y', 'p')"
    peak = measure_peak_megabytes(f"assert {counts}.rows() == [(1, 1, 4_500_000_000)]")
    yield Measurement("4.5 billion rows in one cell, exactly", "MB", peak, at_most=500)


def build_sql_call(query):
    def run_query():
        duckdb.sql(query).fetchall()

    return run_query


def measure_text_and_cache(directory):
    logs.format_labels(logs.generate_log(5_000_000)).with_columns(
        w=logs.generate_uniform(5_000_000, 0)
    ).write_csv(path := directory / "log.csv")
    for work, weight, total in [
        ("CSV", None, "count(*)"),
        ("CSV, weighted", "w", "sum(w), sum(w * w), count(*)"),
    ]:
        own_call = build_collect_call(
            lambda weight=weight: count_files(path, "y", "p", weight=weight)
        )
        peer_call = {"DuckDB": build_sql_call(f"SELECT y, p, {total} FROM '{path}' GROUP BY ALL")}
        yield measure_speedup(f"{work}, 5 million rows", own_call, peer_call, 1)

    (days := directory / "days").mkdir()
    logs.format_labels(logs.generate_log(1_000_000)).write_parquet(day := days / "day.parquet")
    create_hard_links(day, 98)
    (new := days / "new.parquet").write_bytes(day.read_bytes())
    count_with_cache = build_collect_call(
        lambda: count_files(days, "y", "p", cache=directory / "cache")
    )
    count_with_cache()
    peer_call = build_sql_call(f"SELECT y, p, count(*) FROM '{days}/*.parquet' GROUP BY ALL")
    times = []
    for _ in range(5):
        new.touch()
        time.sleep(0.1)
        start = time.perf_counter()
        count_with_cache()
        times.append(time.perf_counter() - start)
    seconds = min(times)
    measure = f"speed over DuckDB ({seconds * 1000:.1f} ms)"
    value = time_calls({"DuckDB": peer_call})["DuckDB"] / seconds
    yield Measurement("One new file among 100, with the cache", measure, value, at_least=10)

    logs.generate_score_log(1_000_000).write_parquet(path := directory / "scores.parquet")
    line = [COMMAND, "threshold-curve", path, "y", "s"]
    yield measure_time_ratio(
        "A million-point curve as a table",
        build_command_call(*line),
        "CSV",
        build_command_call(*line, "--format", "csv"),
        2,
    )


def format_command_source(arguments):
    """Return Python source that runs the command with `arguments`."""
    return f"from polars_f1.cli.main import main; main({arguments}, standalone_mode=False)"


def measure_score_sum_memory(directory):
    log = logs.generate_score_log(2_500_000).select("y", "s")
    log.write_csv(csv_path := directory / "summed.csv")
    log.write_parquet(parquet_path := directory / "summed.parquet")
    options = ["--metric", "log_loss,brier,ece", "--ci", "0.95", "-o", str(directory / "out.csv")]
    for work, path, read_options in [
        ("from CSV", csv_path, []),
        ("with the cache", parquet_path, ["--cache", str(directory / "sum-cache")]),
    ]:
        arguments = ["summary", *create_hard_links(path, 80), "y", "s", *options, *read_options]
        peak = measure_peak_megabytes(format_command_source(arguments))
        yield Measurement(f"Pointwise metrics of 200 million rows, {work}", "MB", peak, at_most=300)


def measure_command_memory(directory):
    yield from measure_score_sum_memory(directory)
    scores = {label: f"s{label}" for label in range(10)}
    mapped = ",".join(f"{label}={name}" for label, name in scores.items())
    calls = {
        "report y p --by a": "report('y', 'p', by='a')",
        "summary y p --ci 0.95": "summary('y', 'p', ci=0.95)",
        "report ys ps": "report('ys', 'ps')",
        "confusion-matrix y p": "confusion_matrix('y', 'p')",
        "counts y p --by a": "counts('y', 'p', by='a')",
        "compare y p q": "compare('y', 'p', 'q')",
        "check y p --at-least accuracy=0.01": "check('y', 'p', at_least={'accuracy': 0.01}).lazy()",
        "worst-slices y p --among a --among b --among c": "worst_slices('y', 'p', among=[*'abc'])",
        f"threshold-curve y {mapped} --thresholds 0.2,0.5,0.8": (
            f"threshold_curve('y', {scores}, thresholds=[0.2, 0.5, 0.8])"
        ),
        "best-threshold y s0 --pos-label 0": "best_threshold('y', 's0', pos_label=0)",
        "auc y s0 --pos-label 0": "auc('y', 's0', pos_label=0)",
    }
    path, out = directory / "wide.parquet", directory / "out.parquet"
    for rows in (1_000_000, 10_000_000):
        log = logs.with_candidate(logs.generate_log(rows)).hstack(
            logs.generate_keys(rows, a=100, b=50, c=20)
        )
        sets = logs.generate_label_sets(rows, 100, 3).select(ys="y", ps="p")
        log.hstack(sets).with_columns(
            logs.generate_uniform(rows, k).alias(name) for k, name in scores.items()
        ).write_parquet(path)
        ratios = {}
        for line, call in calls.items():
            name, *arguments = line.split()
            arguments = [name, str(path), *arguments, "-o", str(out)]
            program = format_command_source(arguments)
            in_python = f"pl.scan_parquet({str(path)!r}).metrics.{call}.collect()"
            ratios[line] = measure_peak_megabytes(program) / measure_peak_megabytes(in_python)
        worst = max(ratios, key=ratios.get)
        measure = f"memory over Python's, at worst ({worst.split()[0]})"
        yield Measurement(f"Every command, {rows:,} rows", measure, ratios[worst], at_most=1.5)


def measure_html_report(directory):
    def measure_overhead(work, frame, prediction="p", **options):
        keys = [name for name in frame.columns if name not in ("y", "q", prediction)]
        counted = frame.lazy()
        if "threshold" in options:
            counted = counted.with_columns(pl.col(prediction) >= options["threshold"])
        seconds = time_calls(
            {
                "page": lambda: len(html_report(frame, "y", prediction, by=keys, **options)),
                "counts": build_collect_call(lambda: counted.group_by(pl.all()).len()),
            }
        )
        extra = seconds["page"] - seconds["counts"]
        return Measurement(f"HTML, {work}", "seconds beyond counting", extra, at_most=3)

    frame = logs.generate_log(ROW_COUNT, 1000, skewed=True).hstack(
        logs.generate_keys(ROW_COUNT, a=50, b=5, c=3)
    )
    yield measure_overhead("1,000 classes by 3 keys", frame)
    for rows in (100_000, 1_000_000):
        thirty = logs.generate_keys(
            rows, **{f"key{number}": 2 + 2 * number for number in range(30)}
        )
        yield measure_overhead(f"30 keys, {rows:,} rows", logs.generate_log(rows).hstack(thirty))
    day = pl.int_range(pl.len()) * 90 // pl.len()
    is_faulty = (day > 70) & (pl.int_range(pl.len()) % 10 == 0)
    for rows, keys in (
        (10_000_000, {"a": 50, "b": 5, "c": 3}),
        (1_000_000, dict.fromkeys("abcdefghij", 8)),
    ):
        frame = logs.with_candidate(logs.generate_log(rows)).hstack(
            logs.generate_keys(rows, **keys)
        )
        frame = frame.with_columns(
            day=day.cast(pl.Date), p=pl.when(is_faulty).then(0).otherwise("p")
        )
        work = f"a fall in 90 days, a baseline, {len(keys)} keys, {rows:,} rows"
        yield measure_overhead(work, frame, baseline="q")
    logs.generate_score_log(10_000_000).write_parquet(path := directory / "scores.parquet")
    for times in (1, 10):
        scan = f"{format_scan_source(path, times)}.frame"
        peak = measure_peak_megabytes(
            f"polars_f1.html_report({scan}, 'y', 's', by='seg', threshold=0.5)"
        )
        yield Measurement(f"HTML, scores, {10 * times} million rows", "MB", peak, at_most=500)
    yield measure_overhead(
        "scores by 100 segments, 5 million rows",
        logs.generate_score_log(5_000_000),
        "s",
        threshold=0.5,
    )


def write_join_days(directory, day_count, key):
    """One file of a million predictions for each day, and one with the labels of 90% of them."""
    for side in ("predictions", "labels"):
        (directory / side).mkdir(parents=True)
    log = logs.generate_log(1_000_000).with_row_index("row")
    for day in range(day_count):
        rows = log.with_columns(id=key(pl.col("row").cast(pl.Int64) + day * len(log)))
        rows.select("id", "p").write_parquet(directory / f"predictions/{day}.parquet")
        labels = rows.filter(pl.col("row") % 10 > 0).sample(fraction=1, shuffle=True, seed=day)
        labels.select("id", "y").write_parquet(directory / f"labels/{day}.parquet")
    return directory / "predictions", directory / "labels"


def build_join_query(predictions, labels):
    sides = f"'{predictions}/*.parquet' LEFT JOIN '{labels}/*.parquet' USING (id)"
    return build_sql_call(f"SELECT y, p, count(*) FROM {sides} GROUP BY ALL")


def measure_joins(directory):
    predictions, labels = write_join_days(directory / "ordered", 100, lambda index: index)

    def count_joined(cache=None):
        count_files(predictions, "y", "p", join=labels, on="id", cache=cache)

    peers = {"DuckDB": build_join_query(predictions, labels)}
    yield measure_speedup("Join of 100 million rows, ids by day", count_joined, peers, 1)
    count_joined(directory / "join-cache")

    def count_with_new_labels():
        for day in (97, 98, 99):
            (labels / f"{day}.parquet").touch()
        count_joined(directory / "join-cache")

    yield measure_time_ratio(
        "New labels for 3 of 100 days, with the cache",
        count_with_new_labels,
        "no cache",
        count_joined,
        0.2,
    )

    predictions, labels = write_join_days(directory / "random", 112, lambda index: index.hash())
    arguments = f"{str(predictions)!r}, 'y', 'p', join={str(labels)!r}, on='id'"
    peak = measure_peak_megabytes(f"polars_f1.count_files({arguments})")
    yield Measurement("Join of 100 million labels, random ids", "MB", peak, at_most=2000)

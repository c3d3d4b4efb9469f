"""`report` on many shapes of log, beside the fastest library, a bare group-by and DuckDB."""

import duckdb
import polars as pl
import pyarrow.parquet as pq

from benchmarks import peers
from benchmarks.logs import LONG_NAME, format_labels, generate_log, generate_uniform
from benchmarks.measure import build_collect_call, time_calls
from polars_f1 import Metrics

SIZES = (1_000, 1_000_000, 20_000_000)
LABELS = pl.col("y", "p")
TEN_CLASS_ENUM = pl.Enum([f"class {number}" for number in range(10)])
SHAPES = {
    "Boolean": lambda n: generate_log(n, 2).cast(pl.Boolean),
    "Boolean, weighted": lambda n: (
        generate_log(n, 2).cast(pl.Boolean).with_columns(w=generate_uniform(n, 1))
    ),
    "Boolean by 100": lambda n: generate_log(n, 2, 100).with_columns(LABELS == 1),
    "2 integers": lambda n: generate_log(n, 2),
    "10 integers": generate_log,
    "10 Int8": lambda n: generate_log(n).cast(pl.Int8),
    "10 floats": lambda n: generate_log(n).cast(pl.Float64),
    "10 Enum": lambda n: format_labels(generate_log(n)).cast(TEN_CLASS_ENUM),
    "10 Categorical": lambda n: format_labels(generate_log(n)).cast(pl.Categorical),
    "10 strings": lambda n: format_labels(generate_log(n)),
    "10 integers, nulls": lambda n: generate_log(n).select(
        pl.when(generate_uniform(n, 1) > 0.05).then(LABELS)
    ),
    "10 integers, weighted": lambda n: generate_log(n).with_columns(w=generate_uniform(n, 1)),
    "10 integers, small chunks": lambda n: pl.concat(
        generate_log(n).iter_slices(500), rechunk=False
    ),
    "50 integers, skewed, sorted": lambda n: generate_log(n, 50, skewed=True).sort("y"),
    "1,000 integers": lambda n: generate_log(n, 1000),
    "2,000 integers": lambda n: generate_log(n, 2000),
    "1,000 long strings": lambda n: format_labels(generate_log(n, 1000), LONG_NAME),
    "100,000 integers": lambda n: generate_log(n, 100_000),
    "10 integers by 100": lambda n: generate_log(n, 10, 100),
    "10 strings by 100": lambda n: format_labels(generate_log(n, 10, 100)),
    "30 words, skewed, by 12": lambda n: format_labels(
        generate_log(n, 30, 12, skewed=True), "topic_{}"
    ),
    "5 Int16 by 1,000, weighted": lambda n: (
        generate_log(n, 5, 1000).cast(pl.Int16).with_columns(w=generate_uniform(n, 1))
    ),
    "3 integers by 200,000": lambda n: generate_log(n, 3, 200_000),
    "2,000 integers by 100": lambda n: generate_log(n, 2000, 100),
    "6 words, a new one at the end": lambda n: format_labels(
        generate_log(n, 5).with_columns(LABELS + (pl.int_range(n) > 0.99 * n))
    ),
}
WRITERS = {
    "Polars file": pl.DataFrame.write_parquet,
    "pyarrow file": lambda frame, path: pq.write_table(frame.to_arrow(), path),
}
FILE_SOURCES = {1_000_000: ["Polars file"], 20_000_000: list(WRITERS)}


def run_polars_f1(source):
    schema = source.collect_schema()
    by, weight = (name if name in schema else None for name in ("seg", "w"))
    report = Metrics(source).report("y", "p", by=by, weight=weight).collect()
    rows = report["label"] if schema["y"] == pl.Boolean else report["kind"] == "macro"
    return report["f1"].filter(rows).sum()


def build_bare_group_by(source):
    amount = pl.sum("w") if "w" in source.collect_schema() else pl.len()
    return source.lazy().group_by(pl.exclude("w")).agg(amount)


def build_duckdb_call(table, frame):
    keys = ", ".join(name for name in frame.columns if name != "w")
    query = f"select {keys}, {'sum(w)' if 'w' in frame else 'count(*)'} from {table} group by all"
    return lambda: duckdb.sql(query).to_arrow_table() and None


def build_file_calls(frame, path):
    return {
        "ours": lambda: run_polars_f1(pl.scan_parquet(path)),
        "bare": build_collect_call(lambda: build_bare_group_by(pl.scan_parquet(path))),
        "DuckDB": build_duckdb_call(f"'{path}'", frame),
    }


def time_shapes(directory, shapes=SHAPES, sizes=SIZES):
    """Seconds for each shape, size and source."""
    for shape in shapes:
        slow = set()
        for rows in sizes:
            frame = SHAPES[shape](rows)
            peer_calls = {
                name: p for name, p in peers.select_peers(frame).items() if name not in slow
            }
            calls = {
                "ours": lambda f=frame: run_polars_f1(f),
                "bare": build_collect_call(lambda f=frame: build_bare_group_by(f)),
            }
            calls |= {"bincount": count} if (count := peers.prepare_bincount(frame)) else {}
            seconds = time_calls(
                calls | {name: prepare(frame) for name, prepare in peer_calls.items()}
            )
            ranked = sorted(peer_calls, key=seconds.get)
            if rows >= 1_000_000:  # on more rows these cannot win, or would take minutes
                slow |= {name for name in ranked if seconds[name] > min(3 * seconds[ranked[0]], 1)}
            peer = ranked[0] if ranked else None
            yield build_result(shape, rows, "memory", seconds, peer)
            for source in FILE_SOURCES.get(rows, ()):
                WRITERS[source](frame, path := directory / "shape.parquet")
                yield build_result(
                    shape, rows, source, time_calls(build_file_calls(frame, path)), peer
                )


def build_result(shape, rows, source, seconds, peer):
    times = {name: seconds.get(name) for name in ("ours", "bare", "DuckDB", "bincount")}
    return {
        "shape": shape,
        "rows": rows,
        "source": source,
        "peer": peer,
        "library": seconds.get(peer),
        **times,
    }

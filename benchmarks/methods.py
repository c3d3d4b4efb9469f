"""Every public method, through Python and through the command."""

from functools import partial

import polars as pl
from rapidstats.metrics import confusion_matrix_at_thresholds
from torchmetrics.functional.classification import multiclass_confusion_matrix

from benchmarks import logs, peers
from benchmarks.curves import build_area_calls, build_exact_curve_calls
from benchmarks.measure import COMMAND, build_collect_call, build_command_call, time_calls
from benchmarks.shapes import SIZES, build_duckdb_call
from polars_f1 import (
    Metrics,
    count_files,
    evaluate,
    format_matrix,
    format_report,
    html_report,
    metric,
    plot,
)

# Each command's arguments after the source, and the same in Python. `report` is timed on every
# shape, and `summary` through every interface.
METHODS = {
    "confusion-matrix y p": lambda f: Metrics(f).confusion_matrix("y", "p"),
    "counts y p --by a": lambda f: Metrics(f).counts("y", "p", by="a"),
    "compare y p q": lambda f: Metrics(f).compare("y", "p", "q"),
    "worst-slices y p --among a --among b": lambda f: Metrics(f).worst_slices(
        "y", "p", among=["a", "b"]
    ),
    "check y p --at-least f1_macro=0.01": lambda f: Metrics(f).check(
        "y", "p", at_least={"f1_macro": 0.01}
    ),
    "threshold-curve t s": lambda f: Metrics(f).threshold_curve("t", "s"),
    "best-threshold t s": lambda f: Metrics(f).best_threshold("t", "s"),
    "auc t s": lambda f: Metrics(f).auc("t", "s"),
    "calibration t s": lambda f: Metrics(f).calibration("t", "s"),
    "gaps y p --between b": lambda f: Metrics(f).gaps("y", "p", between="b"),
    "html y p --by a --by b": lambda f: pl.DataFrame([html_report(f, "y", "p", by=["a", "b"])]),
}


def build_peer_calls(name, frame):
    labels, scores = frame.select("y", "p"), frame.select(y="t", s="s")
    if name == "check":
        return {"torchmetrics": peers.select_peers(labels)["torchmetrics"](labels)}
    if name == "confusion-matrix":
        tensors = [c.to_torch() for c in labels]
        return {
            "torchmetrics": lambda: multiclass_confusion_matrix(
                *tensors[::-1], 10, validate_args=False
            ).numpy(),
        }
    if name == "best-threshold":
        curve = confusion_matrix_at_thresholds
        return {"rapidstats": lambda: curve(*scores, metrics=["fbeta"])["value"].max()}
    if name == "auc":
        return build_area_calls(scores, None)[1]
    return build_exact_curve_calls(scores) if name == "threshold-curve" else {}


def generate_mixed_log(rows):
    scores = logs.generate_score_log(rows).select(t="y", s="s")
    return (
        logs.with_candidate(logs.generate_log(rows))
        .hstack(logs.generate_keys(rows, a=20, b=5))
        .hstack(scores)
    )


def time_methods(directory, sizes=SIZES):
    """Seconds for each method and size."""
    for rows in sizes:
        frame, path = generate_mixed_log(rows), directory / "log.parquet"
        frame.write_parquet(path)
        frame.head(rows // 10).write_parquet(tenth := directory / "tenth.parquet")
        for line, method in METHODS.items():
            name, *arguments = line.split()
            others = build_peer_calls(name, frame)
            out = directory / ("out.html" if name == "html" else "out.parquet")
            calls = {
                "memory": build_collect_call(lambda m=method, f=frame: m(f)),
                "Parquet": build_collect_call(lambda m=method, p=path: m(pl.scan_parquet(p))),
                "tenth": build_collect_call(lambda m=method, p=tenth: m(pl.scan_parquet(p))),
                "command": build_command_call(COMMAND, name, path, *arguments, "--output", out),
                "DuckDB": build_duckdb_call(
                    f"'{path}'", frame.select(c for c in frame.columns if c in arguments)
                ),
            }
            seconds = time_calls(calls | others)
            peer = min(others, key=seconds.get, default=None)
            times = {key: seconds[key] for key in calls}
            yield {
                "method": name,
                "rows": rows,
                "peer": peer,
                "library": seconds.get(peer),
                **times,
            }


def time_interfaces(directory):
    """For each interface and size: milliseconds, and the speedup over two libraries.

    If the interface reads a file, the libraries' times include reading it with Polars.
    """
    results, path = {}, directory / "ten.parquet"
    for rows in SIZES:
        frame = logs.generate_log(rows)
        frame.write_parquet(path)
        y, p = (column.to_numpy() for column in frame)
        supported_peers = {k: v for k, v in peers.select_peers(frame).items() if k != "PyCM"}

        def compute_macro_f1(table):
            return Metrics(table).summary("y", "p", metrics="f1_macro").collect()[0, 0]

        in_memory = {
            "the namespace": partial(compute_macro_f1, frame),
            "`metric`": lambda f=frame: f.select(metric("f1_macro", "y", "p")).item(),
            "`evaluate`": partial(evaluate, "f1_macro", y, p),
        }
        from_file = {
            "a scan": lambda: compute_macro_f1(pl.scan_parquet(path)),
            "`count_files`": lambda: compute_macro_f1(count_files(path, "y", "p")),
            "the command": build_command_call(
                COMMAND, "summary", path, "y", "p", "--metric", "f1_macro"
            ),
        }
        reading = {"reading": lambda: pl.read_parquet(path) is None or None}
        seconds = time_calls(
            in_memory
            | from_file
            | reading
            | {k: each(frame) for k, each in supported_peers.items()}
        )
        for interface in in_memory | from_file:
            read = seconds["reading"] * (interface in from_file)
            peer_seconds = seconds["scikit-learn"], min(seconds[name] for name in supported_peers)
            ratios = [(peer_call + read) / seconds[interface] for peer_call in peer_seconds]
            results.setdefault(interface, []).append([1000 * seconds[interface], *ratios])
    return results


def time_rendering(directory):
    """Return seconds for the formatters and charts, and for `count_files` on CSV."""
    frame = generate_mixed_log(1_000_000)
    frame.write_csv(text := directory / "log.csv")
    wide, log = Metrics(logs.generate_log(1_000_000, 1000)), Metrics(frame)
    report, matrix = wide.report("y", "p").collect(), wide.confusion_matrix("y", "p").collect()
    summary = log.summary("y", "p", by=["a", "b"], ci=0.95).collect()
    curve, compared = log.threshold_curve("t", "s").collect(), log.compare("y", "p", "q").collect()
    calls = {
        "format_report, 1,000 classes": lambda: format_report(report),
        "format_matrix, 1,000 classes": lambda: format_matrix(matrix),
        "plot.confusion_matrix, 1,000 classes": lambda: plot.confusion_matrix(matrix),
        "plot.report, 1,000 classes": lambda: plot.report(report),
        "plot.summary, 100 slices": lambda: plot.summary(summary),
        "plot.threshold_curve, a million points": lambda: plot.threshold_curve(curve),
        "plot.compare": lambda: plot.compare(compared),
        "count_files, a million CSV rows": lambda: count_files(text, "y", "p"),
        "The same, weighted": lambda: count_files(text, "y", "p", weight="s"),
        "A bare Polars group-by of that CSV": lambda: (
            pl.scan_csv(text).group_by("y", "p").len().collect()
        ),
    }
    return {name: time_calls({name: call})[name] for name, call in calls.items()}

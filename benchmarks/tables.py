"""The goals for reports, slices, label sets and statistics."""

from itertools import combinations

import numpy as np
import polars as pl
import rapidstats
import torch
from sklearn.metrics import classification_report, precision_recall_fscore_support
from torchmetrics.functional.classification import multilabel_stat_scores

from benchmarks import logs, peers
from benchmarks.goals import ROW_COUNT, Measurement, measure_speedup, measure_time_ratio
from benchmarks.measure import build_collect_call, format_scan_source, measure_peak_megabytes
from benchmarks.shapes import build_bare_group_by, run_polars_f1
from polars_f1 import Metrics, cube, trailing


def measure_reports(directory):
    small = logs.generate_log(1000)
    y, p = (column.to_numpy() for column in small)
    peer_call = {"classification_report": lambda: classification_report(y, p) and None}
    yield measure_speedup("report, 1,000 rows", lambda: run_polars_f1(small), peer_call, 2)
    logs.format_labels(logs.generate_log(ROW_COUNT, 10, 100)).write_parquet(
        path := directory / "log.parquet"
    )
    short_peak, long_peak = (
        measure_peak_megabytes(
            f"{format_scan_source(path, n)}.report('y', 'p', by='seg').collect()"
        )
        for n in (5, 50)
    )
    yield Measurement("A billion rows by 100 segments", "MB", long_peak, at_most=400)
    yield Measurement(
        "A billion rows by 100 segments",
        "memory over 100 million",
        long_peak / short_peak,
        at_most=1.25,
    )


def measure_slicing(_):
    keys = logs.generate_keys(ROW_COUNT, a=20, b=5, c=4, second=365 * 86_400)
    log = Metrics(
        logs.generate_log(ROW_COUNT).hstack(keys).with_columns(ts=pl.from_epoch("second"))
    )

    def build_report_call(by):
        return build_collect_call(lambda: log.report("y", "p", by=by))

    yield measure_time_ratio(
        "A cube of three keys",
        build_report_call(cube(*"abc")),
        "plain keys",
        build_report_call([*"abc"]),
        1.3,
    )
    weeks, days = trailing("ts", every="1d", period="7d"), pl.col("ts").dt.truncate("1d")
    yield measure_time_ratio(
        "7-day windows over a year",
        build_report_call(weeks),
        "plain days",
        build_report_call(days),
        1.3,
    )


def measure_label_sets(directory):
    rng = np.random.default_rng(0)
    true = rng.random((2_000_000, 20)) < 0.15
    predicted = true ^ (rng.random(true.shape) < 0.05)
    sides = {"y": true, "p": predicted}
    wide = pl.DataFrame({f"{side}{i}": m[:, i] for side, m in sides.items() for i in range(20)})
    mappings = [{i + 2: f"{side}{i}" for i in range(20)} for side in sides]
    lists = wide.select(
        pl.concat_list(pl.when(c).then(label) for label, c in mapping.items())
        .list.drop_nulls()
        .alias(side)
        for side, mapping in zip(sides, mappings, strict=True)
    )

    def run_torchmetrics():
        tp, fp, _, fn, _ = multilabel_stat_scores(
            *map(torch.from_numpy, (predicted, true)), 20, average=None, validate_args=False
        ).T
        return peers.compute_f1(tp, fp, fn).mean().item()

    def run_scikit_learn():
        return precision_recall_fscore_support(true, predicted, zero_division=0)[2].mean()

    for form, frame, targets in [("indicators", wide, mappings), ("lists", lists, "yp")]:

        def compute_macro_f1(frame=frame, targets=targets):
            return Metrics(frame).report(*targets).collect().filter(kind="macro")["f1"].item()

        yield measure_speedup(
            f"2 million rows, 20 labels, {form}",
            compute_macro_f1,
            {"scikit-learn": run_scikit_learn},
            20,
        )
        yield measure_speedup(
            f"2 million rows, 20 labels, {form}",
            compute_macro_f1,
            {"torchmetrics": run_torchmetrics},
            2,
        )
    logs.generate_label_sets(2_000_000).write_parquet(path := directory / "sets.parquet")
    short_peak, long_peak = (
        measure_peak_megabytes(f"{format_scan_source(path, n)}.report('y', 'p').collect()")
        for n in (1, 10)
    )
    measure = f"memory over 2 million ({long_peak:.0f} MB)"
    yield Measurement(
        "20 million sets of 10,000 labels", measure, long_peak / short_peak, at_most=1.5
    )


def measure_inference(directory):
    sizes = {"a": 5, "b": 10, "c": 3, "d": 20, "e": 2, "f": 50}
    frame = logs.with_candidate(logs.generate_log(ROW_COUNT)).hstack(
        logs.generate_keys(ROW_COUNT, **sizes)
    )
    log = Metrics(frame)
    plain = build_collect_call(lambda: log.report("y", "p"))
    yield measure_time_ratio(
        "Intervals",
        build_collect_call(lambda: log.report("y", "p", ci=0.95)),
        "a plain report",
        plain,
        1.5,
    )
    bits = logs.generate_log(1_000_000, 2).cast(pl.Boolean)

    def run_bootstrap():
        rapidstats.Bootstrap(1000, seed=0).confusion_matrix(bits["y"], bits["p"])

    intervals = build_collect_call(lambda: Metrics(bits).report("y", "p", ci=0.95))
    yield measure_speedup(
        "Intervals, 1 million rows", intervals, {"rapidstats' bootstrap": run_bootstrap}, 100
    )
    yield measure_time_ratio(
        "compare", build_collect_call(lambda: log.compare("y", "p", "q")), "one report", plain, 2
    )

    def run_group_bys():
        for keys in (keys for size in (1, 2) for keys in combinations(sizes, size)):
            frame.lazy().group_by(*keys, "y", "p").len().collect()

    search = build_collect_call(lambda: log.worst_slices("y", "p", among=list(sizes)))
    yield measure_time_ratio(
        "worst_slices, 6 columns", search, "21 bare group-bys", run_group_bys, 1
    )
    frame.write_parquet(path := directory / "log.parquet")
    call = f"worst_slices('y', 'p', among={list(sizes)}).collect()"
    short_peak, long_peak = (
        measure_peak_megabytes(f"{format_scan_source(path, n)}.{call}") for n in (1, 10)
    )
    measure = f"memory over 20 million ({long_peak:.0f} MB)"
    yield Measurement(
        "worst_slices, 200 million rows", measure, long_peak / short_peak, at_most=1.5
    )


def measure_comparisons(directory):
    frame = logs.with_candidate(logs.generate_log(ROW_COUNT)).hstack(
        logs.generate_keys(ROW_COUNT, group=10, user=1_000_000)
    )
    others = {
        f"q{n}": pl.when(logs.generate_uniform(ROW_COUNT, 10 + n) < 0.1).then("y").otherwise("q")
        for n in range(5)
    }
    log = Metrics(frame.with_columns(**others))
    metrics = {"metrics": ["accuracy", "f1_macro"], "ci": 0.95}
    summary = build_collect_call(lambda: log.summary("y", "p", by="group", **metrics))
    gaps = build_collect_call(lambda: log.gaps("y", "p", between="group"))
    yield measure_time_ratio("gaps between 10 groups", gaps, "summary with intervals", summary, 1.5)
    five, one = (
        build_collect_call(lambda c=c: log.compare("y", "p", c)) for c in (list(others), "q0")
    )
    yield measure_time_ratio("compare, five candidates", five, "one", one, 3)
    clustered = build_collect_call(lambda: log.summary("y", "p", cluster="user", **metrics))
    grouping = build_collect_call(lambda: build_bare_group_by(frame.select("user", "y", "p")))
    yield measure_time_ratio("A million clusters", clustered, "a bare group-by", grouping, 2)
    frame.write_parquet(path := directory / "log.parquet")
    call = f"summary('y', 'p', cluster='user', **{metrics}).collect()"
    short_peak, long_peak = (
        measure_peak_megabytes(f"{format_scan_source(path, n)}.{call}") for n in (1, 4)
    )
    measure = f"memory over 20 million ({long_peak:,.0f} MB)"
    yield Measurement(
        "A million clusters, 80 million rows", measure, long_peak / short_peak, at_most=1.5
    )

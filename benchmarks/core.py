"""The goals for metrics as expressions and numbers, and for growth with labels and windows."""

import polarbearings
import polars as pl

from benchmarks import logs
from benchmarks.goals import ROW_COUNT, Measurement, measure_speedup, measure_time_ratio
from benchmarks.measure import build_collect_call, measure_peak_megabytes
from polars_f1 import Metrics, metric

IMPORTS = "import numpy as np; rng = np.random.default_rng(0)\n"


def measure_expressions(_):
    binary_log, ten_class_log = (logs.generate_log(1_000_000, classes, 100) for classes in (2, 10))
    yield measure_speedup(
        "metric in agg, binary, a million rows by 100",
        build_collect_call(lambda: binary_log.group_by("seg").agg(metric("f1", "y", "p"))),
        {
            "polarbearings": build_collect_call(
                lambda: binary_log.group_by("seg").agg(polarbearings.f1_score("y", "p"))
            )
        },
        2,
    )
    yield measure_time_ratio(
        "metric in agg, macro, a million rows by 100",
        build_collect_call(lambda: ten_class_log.group_by("seg").agg(metric("f1_macro", "y", "p"))),
        "summary",
        build_collect_call(
            lambda: Metrics(ten_class_log).summary("y", "p", metrics="f1_macro", by="seg")
        ),
        1.5,
    )


def measure_scaling(directory):
    sliced_log = logs.generate_log(ROW_COUNT, 3, 200_000)
    bare = build_collect_call(lambda: sliced_log.lazy().group_by("seg", "y", "p").len())
    own_call = build_collect_call(lambda: Metrics(sliced_log).report("y", "p", by="seg"))
    yield measure_time_ratio("3 classes by 200,000 slices", own_call, "a bare group-by", bare, 1.7)
    log = Metrics(logs.generate_log(ROW_COUNT, 10, 70))
    plain = build_collect_call(lambda: log.report("y", "p", by="seg"))
    own_call = build_collect_call(lambda: log.report("y", "p", by="seg", ci=0.95))
    yield measure_time_ratio("Intervals by 70 segments", own_call, "a plain report", plain, 1.5)

    wide = (
        "df = pl.DataFrame(rng.random((1000, 4000)) < 0.1, orient='row')\n"
        "y, p = ({k: f'column_{k + start}' for k in range(2000)} for start in (0, 2000))\n"
        "df.metrics.report(y, p).collect()"
    )
    yield Measurement(
        "2,000 mapped labels on 1,000 rows",
        "MB",
        measure_peak_megabytes(IMPORTS + wide),
        at_most=500,
    )

    def measure_window_memory(rows, steps, every, classes, ci):
        time = pl.from_epoch(pl.col("t") * (365 * 86_400 // steps))
        frame = (
            logs.generate_log(rows, classes)
            .hstack(logs.generate_keys(rows, t=steps))
            .with_columns(t=time)
        )
        frame.write_parquet(path := directory / "year.parquet")
        by = f"polars_f1.trailing('t', every={every!r}, period='30d')"
        call = f"pl.scan_parquet({str(path)!r}).metrics.summary('y', 'p', by={by}, ci={ci})"
        return measure_peak_megabytes(f"{call}.collect()")

    for rows in (1_000_000, 10_000_000):
        work = f"30-day windows with intervals, 100 classes, {rows:,} rows"
        yield Measurement(
            work, "MB", measure_window_memory(rows, 365, "1d", 100, 0.95), at_most=800
        )
    work = "Hourly steps with a 30-day period, 8,760 rows"
    yield Measurement(work, "MB", measure_window_memory(8760, 8760, "1h", 10, None), at_most=300)

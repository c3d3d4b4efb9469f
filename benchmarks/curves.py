"""The goals for curves and their areas."""

import numpy as np
import polarbearings
import polars as pl
import polars_ds
from rapidstats import metrics as rapidstats
from sklearn import calibration
from sklearn import metrics as sk

from benchmarks import logs
from benchmarks.goals import ROW_COUNT, Measurement, measure_speedup, measure_time_ratio
from benchmarks.measure import build_collect_call, format_scan_source, measure_peak_megabytes
from polars_f1 import Metrics

AREAS = ["roc_auc", "average_precision"]
POLARS_DS_COLUMNS = pl.col("y").cast(pl.UInt32), pl.col("s").cast(pl.Float64)
SPILL_ROWS, SPILL_BUDGET_MB, SPILL_CAP_MB = 50_000_000, 500, 1500


def build_area_calls(frame, by):
    """Each call returns ROC AUC and average precision, summed over the slices."""

    def evaluate_expressions(*expressions):
        lazy = frame.lazy()
        return (
            lazy.group_by(by).agg(expressions).drop(by) if by else lazy.select(expressions)
        ).collect()

    def run_polars_f1():
        return Metrics(frame).auc("y", "s", by=by).select(AREAS).collect().sum().row(0)

    def run_rapidstats():
        parts = frame.partition_by(by) if by else [frame]
        scores = (rapidstats.roc_auc, rapidstats.average_precision)
        return [sum(score(part["y"], part["s"]) for part in parts) for score in scores]

    def run_polarbearings():
        areas = polarbearings.roc_auc("y", "s"), polarbearings.average_precision("y", "s")
        return evaluate_expressions(*areas).sum().row(0)

    def run_polars_ds():
        table = evaluate_expressions(
            polars_ds.query_binary_metrics(*POLARS_DS_COLUMNS).alias("all")
        ).unnest("all")
        return table.select("roc_auc", "avg_precision").sum().row(0)

    return run_polars_f1, {
        "rapidstats": run_rapidstats,
        "polarbearings": run_polarbearings,
        "polars-ds": run_polars_ds,
    }


def build_exact_curve_calls(frame):
    return {
        "rapidstats": build_collect_call(
            lambda: rapidstats.confusion_matrix_at_thresholds(
                frame["y"], frame["s"], metrics=["tpr", "fpr"]
            )
        ),
        "polarbearings": build_collect_call(lambda: polarbearings.confusion_curve(frame, "y", "s")),
        "polars-ds": build_collect_call(
            lambda: frame.select(polars_ds.query_tpr_fpr(*POLARS_DS_COLUMNS))
        ),
    }


def measure_curves(directory):
    frame = logs.generate_score_log(ROW_COUNT)
    frame.write_parquet(path := directory / "scores.parquet")
    log = Metrics(pl.scan_parquet(path))

    def read_and_rank():
        return build_area_calls(pl.read_parquet(path, columns=["y", "s"]), None)[1]["rapidstats"]()

    def build_auc_call(**options):
        return build_collect_call(lambda: log.auc("y", "s", **options))

    peer_call = {"reading and rapidstats": read_and_rank}
    yield measure_speedup("Exact auc from Parquet", build_auc_call(), peer_call, 3)
    yield measure_time_ratio(
        "Exact auc by 100 segments", build_auc_call(by="seg"), "unsliced", build_auc_call(), 1.3
    )
    yield measure_time_ratio(
        "auc with intervals", build_auc_call(ci=0.95), "without", build_auc_call(), 1.5
    )
    yield measure_speedup("Approximate auc", build_auc_call(approximate=True), peer_call, 20)
    call = f"{format_scan_source(path, 50)}.auc('y', 's', approximate=True).collect()"
    peak = measure_peak_megabytes(call)
    yield Measurement("Approximate auc, a billion rows", "MB", peak, at_most=400)
    grid = np.linspace(0, 1, 1000).tolist()
    given = build_collect_call(lambda: Metrics(frame).threshold_curve("y", "s", thresholds=grid))
    yield measure_speedup(
        "1,000 thresholds, against exact curves", given, build_exact_curve_calls(frame), 10
    )
    peak = measure_peak_megabytes(
        f"{format_scan_source(path, 50)}.threshold_curve('y', 's', thresholds={grid}).collect()"
    )
    yield Measurement("1,000 thresholds on a billion rows", "MB", peak, at_most=400)


def measure_pointwise_metrics(directory):
    frame = logs.generate_score_log(ROW_COUNT)
    y, s = frame["y"].to_numpy(), frame["s"].to_numpy()
    for name, sklearn_metric, expression in [
        ("log_loss", sk.log_loss, polarbearings.log_loss),
        ("brier", sk.brier_score_loss, polarbearings.brier_score),
    ]:

        def run_polars_f1(name=name):
            return Metrics(frame).summary("y", "s", metrics=name).collect()[name].item()

        yield measure_speedup(
            name, run_polars_f1, {"scikit-learn": lambda f=sklearn_metric: f(y, s)}, 5
        )
        yield measure_speedup(
            name,
            run_polars_f1,
            {
                "polarbearings": lambda f=expression: (
                    frame.lazy().select(f("y", "s")).collect().item()
                )
            },
            1,
        )
        with_interval = build_collect_call(
            lambda name=name: Metrics(frame).summary("y", "s", metrics=name, ci=0.95)
        )
        yield measure_time_ratio(
            f"{name} with an interval", with_interval, "without", run_polars_f1, 1.5
        )
    run_polars_f1 = build_collect_call(lambda: Metrics(frame).calibration("y", "s"))
    peer_call = {
        "scikit-learn": lambda: (
            calibration.calibration_curve(y, s, n_bins=15, strategy="uniform") and None
        )
    }
    yield measure_speedup("calibration", run_polars_f1, peer_call, 5)
    frame.write_parquet(path := directory / "scores.parquet")
    short_peak, long_peak = (
        measure_peak_megabytes(
            f"m = {format_scan_source(path, n)}\n"
            "m.summary('y', 's', metrics='log_loss').collect()\n"
            "m.calibration('y', 's').collect()"
        )
        for n in (1, 10)
    )
    yield Measurement(
        "log_loss and calibration, 200 million rows",
        "memory over 20 million",
        long_peak / short_peak,
        at_most=1.25,
    )

    rng = np.random.default_rng(0)
    truth, scores = rng.integers(1000, size=200_000), rng.random((200_000, 1000), np.float32)
    scores /= scores.sum(axis=1, keepdims=True)
    pl.DataFrame({"y": truth, "p": scores}).write_parquet(path, row_group_size=10_000)
    run_polars_f1 = build_collect_call(
        lambda: Metrics(pl.scan_parquet(path)).summary(
            "y", "p", metrics=["top_k_accuracy", "log_loss"], k=5
        )
    )
    peer_call = {
        "scikit-learn": lambda: [
            sk.top_k_accuracy_score(truth, scores, k=5),
            sk.log_loss(truth, scores),
        ]
    }
    yield measure_speedup(
        "Top-5 accuracy and log loss, 1,000 classes, Parquet", run_polars_f1, peer_call, 5
    )


def measure_spilling(directory):
    """Polars kills the query if its memory exceeds `SPILL_CAP_MB`."""
    rng = np.random.default_rng(0)
    truth = rng.random(SPILL_ROWS) < 0.3
    pl.DataFrame({"y": truth, "s": rng.normal(1.0 * truth)}).write_parquet(
        path := directory / "s.parquet"
    )
    out = directory / "curve.parquet"
    program = f"{format_scan_source(path, 1)}.threshold_curve('y', 's').sink_parquet({str(out)!r})"
    uncapped = measure_peak_megabytes(program)
    capped = measure_peak_megabytes(
        program,
        POLARS_OOC_MEMORY_BUDGET_MB=str(SPILL_BUDGET_MB),
        POLARS_OOMKILL_THRESHOLD_MB=str(SPILL_CAP_MB),
        POLARS_OOC_SPILL_DIR=str(directory),
    )
    end = pl.scan_parquet(out).select(pl.len(), pl.last("tp"), pl.col("threshold").diff().max() < 0)
    assert end.collect().row(0) == (SPILL_ROWS, truth.sum(), True)
    work = f"Exact curve of {SPILL_ROWS // 10**6} million distinct scores, spilling"
    yield Measurement(work, f"MB ({uncapped:,.0f} without spilling)", capped, at_most=SPILL_CAP_MB)

"""The goals for memory: every method on a log larger than the memory that Polars may use."""

import subprocess

import polars as pl

from benchmarks.files import create_hard_links
from benchmarks.goals import Measurement
from benchmarks.measure import format_scan_source, measure_peak_megabytes

FILE_ROWS = 10_000_000
# 14 files of 32 bytes a row are 4.5 GB in memory.
FILE_COUNT = 14
SMALL_MACHINE = {"POLARS_OVERRIDE_TOTAL_MEMORY_MB": "1000"}
CALLS = [
    "report('y', 'p', by='segment', ci=0.95)",
    "confusion_matrix('y', 'p', by='segment')",
    "compare('y', 'p', 'q')",
    "gaps('y', 'p', between='segment', reference=0)",
    "check('y', 'p', at_least={'f1_macro_low': 0.1}, by='segment')",
    "worst_slices('y', 'p', among=['segment', 'q'])",
    "summary('z', 's', metrics=['log_loss', 'brier', 'ece'], ci=0.95)",
    "compare('z', 's', 't', metrics='log_loss')",
    "calibration('z', 's', by='segment')",
    "threshold_curve('z', 's', thresholds=[0.25, 0.5, 0.75])",
    "auc('z', 's', by='segment', approximate=0.001)",
    "check('z', 's', at_least={'roc_auc_low': 0.5}, by='segment', approximate=0.001)",
]


# Each must finish, or raise the error of the memory limit. Every score in `u` is distinct.
EXACT_CALLS = [
    "auc('z', 's')",
    "auc('z', 's', by='segment', ci=0.95)",
    "summary('z', 's', metrics='recall_at_k', k=1000)",
    "threshold_curve('z', 'u', by='segment')",
    "best_threshold('z', 'u')",
    "best_threshold('z', 'u', by='segment')",
]
EXACT_PROGRAM = """
distinct_score = pl.col('s').cast(pl.Float64) + pl.col('index') * 1e-15
log = pl.scan_parquet({paths}).with_row_index().with_columns(u=distinct_score)
try:
    log.metrics.{call}.collect()
except polars_f1.InputError as error:
    assert error.advice.option in ('approximate', 'thresholds')
"""


def write_log(path):
    def draw_integers(seed, count):
        return (pl.int_range(FILE_ROWS).hash(seed) % count).cast(pl.Int32)

    def draw_scores(seed):
        return (draw_integers(seed, 10**6) / 10**6 * 0.8 + pl.col("z") * 0.2).cast(pl.Float32)

    def draw_predictions(seed):
        is_wrong = draw_integers(seed, 5) == 0
        return pl.when(is_wrong).then(draw_integers(seed + 1, 10)).otherwise("y")

    pl.select(
        y=draw_integers(1, 10),
        z=draw_integers(2, 2),
        segment=draw_integers(3, 100),
        store=draw_integers(4, 4_000),
    ).with_columns(
        p=draw_predictions(5), q=draw_predictions(7), s=draw_scores(9), t=draw_scores(10)
    ).write_parquet(path)


def measure_small_machine(directory):
    write_log(path := directory / "large.parquet")
    paths = create_hard_links(path, FILE_COUNT)
    programs = {call: f"pl.scan_parquet({paths}).metrics.{call}.lazy().collect()" for call in CALLS}
    programs |= {call: EXACT_PROGRAM.format(paths=paths, call=call) for call in EXACT_CALLS}
    for call, program in programs.items():
        try:
            peak = measure_peak_megabytes(program, **SMALL_MACHINE)
        except subprocess.CalledProcessError:
            peak = float("inf")
        yield Measurement(f"`{call}`, 4.5 GB of rows", "MB", peak, at_most=1500)
    peak = measure_peak_megabytes(f"polars_f1.count_files({paths}, 'y', 'p', by='store')")
    yield Measurement("`count_files`, 140 million rows in 400,000 cells", "MB", peak, at_most=600)
    yield measure_delta_counts(path, directory / "delta")
    call = "auc('z', 's', by='segment', approximate=0.001).collect()"
    peak = measure_peak_megabytes(f"{format_scan_source(path, 100)}.{call}")
    work = "Approximate auc, a billion rows by 100 segments, `approximate=0.001`"
    yield Measurement(work, "MB", peak, at_most=400)
    yield from measure_exact_auc(path)


def measure_delta_counts(path, table_directory):
    rows = pl.read_parquet(path, columns=["y", "p", "store"])
    for _ in range(FILE_COUNT):
        rows.write_delta(table_directory, mode="append")
    program = f"polars_f1.count_files({str(table_directory)!r}, 'y', 'p', by='store')"
    work = "`count_files` on Delta, 140 million rows in 400,000 cells"
    return Measurement(work, "MB", measure_peak_megabytes(program), at_most=600)


def measure_exact_auc(path, file_count=4):
    import_peak = measure_peak_megabytes("")
    for dtype in ("Float32", "Float64"):
        call = f"auc('z', pl.col('s').cast(pl.{dtype}), by='segment').collect()"
        peak = measure_peak_megabytes(f"{format_scan_source(path, file_count)}.{call}")
        bytes_per_row = (peak - import_peak) * 2**20 / (file_count * FILE_ROWS)
        work = f"Exact auc of {dtype} scores by 100 segments"
        yield Measurement(work, "bytes a row", bytes_per_row, at_most=20)

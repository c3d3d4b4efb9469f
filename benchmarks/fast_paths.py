"""The speedup of each fast path, measured by disabling it."""

from unittest.mock import patch

import polars as pl

from benchmarks import logs
from benchmarks.goals import ROW_COUNT
from benchmarks.measure import build_collect_call, time_calls
from polars_f1 import Metrics, metric
from polars_f1.aggregation import combinations, single_labels
from polars_f1.aggregation.label_sets import indicators
from polars_f1.expressions import label_expression
from polars_f1.spec.frame import InputFrame


def measure_gain(query, *switch):
    """Return the slowdown of `query` under `patch.object(*switch)`."""

    def run_without_fast_path():
        with patch.object(*switch):
            build_collect_call(query)()

    seconds = time_calls({"with": build_collect_call(query), "without": run_without_fast_path})
    return seconds["without"] / seconds["with"]


def measure_fast_paths(directory):
    """For each path: what it does, the log that it is measured on, and its gain."""

    def build_report_query(frame, **options):
        return lambda: Metrics(frame).report("y", "p", **options)

    def build_matrix_query(frame):
        return lambda: Metrics(frame).confusion_matrix("y", "p")

    bits, no_masks = logs.generate_log(ROW_COUNT, 2), (combinations, "MAX_MASK_COUNT", 0)
    path = "Sum a mask for each pair of labels"
    weighted_bits = bits.cast(pl.Boolean).with_columns(w=logs.generate_uniform(ROW_COUNT, 1))
    weighted_report = build_report_query(weighted_bits, weight="w")
    gain = measure_gain(weighted_report, combinations, "MAX_WEIGHTED_MASK_COUNT", 0)
    yield path, "Boolean labels with weights", gain
    yield path, "Boolean labels", measure_gain(build_report_query(bits.cast(pl.Boolean)), *no_masks)
    yield path, "A matrix of 0 and 1, in memory", measure_gain(build_matrix_query(bits), *no_masks)

    no_marginals = single_labels, "count_marginals", lambda *_: None
    file = directory / "integers.parquet"
    for path, work, frame, by in [
        ("Sum masks for each class", "10 integers", logs.generate_log(ROW_COUNT), None),
        ("Count classes, not pairs", "2,000 integers", logs.generate_log(ROW_COUNT, 2000), None),
        (
            "Count classes, not pairs",
            "2,000 integers by 100",
            logs.generate_log(ROW_COUNT, 2000, 100),
            "seg",
        ),
    ]:
        frame.write_parquet(file)
        for location, source in (("in memory", frame), ("from Parquet", pl.scan_parquet(file))):
            if by and source is frame:  # In memory, keys are packed instead.
                continue
            gain = measure_gain(build_report_query(source, by=by), *no_marginals)
            yield path, f"{work}, {location}", gain

    path, no_packing = (
        "Pack integers into one key",
        (combinations, "build_packed_key", lambda *_: None),
    )
    yield (
        path,
        "A matrix of 1,000 classes, in memory",
        measure_gain(build_matrix_query(logs.generate_log(ROW_COUNT, 1000)), *no_packing),
    )
    integers = logs.generate_log(ROW_COUNT).lazy()
    packed_pairs = measure_gain(
        lambda: integers.select(metric("f1_macro", "y", "p")),
        *(label_expression, "_is_packable", lambda _: False),
    )
    yield path, "`metric` of 10 integers", packed_pairs
    many = build_report_query(logs.generate_log(ROW_COUNT, 3, 200_000), by="seg")
    yield path, "200,000 slices, in memory", measure_gain(many, *no_packing)

    file = directory / "text.parquet"
    logs.format_labels(logs.generate_log(ROW_COUNT, 10, 100)).write_parquet(file)
    sliced_text = build_report_query(pl.scan_parquet(file), by="seg")
    gain = measure_gain(sliced_text, combinations, "choose_radixes", lambda _: None)
    yield "Pack dictionary codes into one key", "10 short strings by 100", gain

    path = "Group on Parquet's dictionary codes"
    for work, frame, by in [
        ("10 short strings", logs.format_labels(logs.generate_log(ROW_COUNT)), None),
        (
            "10 short strings by 100",
            logs.format_labels(logs.generate_log(ROW_COUNT, 10, 100)),
            "seg",
        ),
        (
            "1,000 long strings",
            logs.format_labels(logs.generate_log(ROW_COUNT, 1000), logs.LONG_NAME),
            None,
        ),
    ]:
        frame.write_parquet(file)
        yield (
            path,
            work,
            measure_gain(
                build_report_query(pl.scan_parquet(file), by=by), InputFrame, "reads_parquet", False
            ),
        )

    flags = logs.generate_keys(2_000_000, **{f"{side}{n}": 2 for side in "yp" for n in range(20)})
    mappings = [{n: f"{side}{n}" for n in range(20)} for side in "yp"]
    summed = measure_gain(lambda: Metrics(flags).report(*mappings), indicators, "MAX_LABELS", 0)
    yield "Sum indicators without making lists", "20 labels, 2 million rows", summed

    scores = Metrics(logs.generate_score_log(ROW_COUNT))
    unmerged = measure_gain(
        lambda: scores.threshold_curve("y", "s"), InputFrame, "is_in_memory", False
    )
    yield "Sort scores without merging equal ones", "An exact curve, in memory", unmerged

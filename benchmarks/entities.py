"""The goals for named entities."""

import polars as pl
from seqeval.metrics import classification_report

from benchmarks.goals import Measurement, measure_speedup
from benchmarks.logs import generate_tagged_sentences
from benchmarks.measure import format_scan_source, measure_peak_megabytes
from polars_f1 import Metrics, entities


def measure_entities(directory):
    def run_polars_f1(frame):
        report = Metrics(frame).report(entities("y"), entities("p")).collect()
        return report.filter(pl.col("kind") == "micro")["f1"].item()

    def run_seqeval(truth, predicted):
        return classification_report(truth, predicted, output_dict=True)["micro avg"]["f1-score"]

    for sentences, work, goal in ((20, "20 sentences", 1), (50_000, "a million tokens", 50)):
        frame = generate_tagged_sentences(sentences)
        lists = frame["y"].to_list(), frame["p"].to_list()
        peer_call = {"seqeval": lambda lists=lists: run_seqeval(*lists)}
        yield measure_speedup(
            f"Entities, {work}", lambda frame=frame: run_polars_f1(frame), peer_call, goal
        )
    frame, path = generate_tagged_sentences(500_000), directory / "tags.parquet"
    report = format_scan_source(path, 20) + ".report(*map(polars_f1.entities, 'yp'), ci={})"
    bare = (
        format_scan_source(path, 20)
        + ".frame.select(pl.all().list.eval(pl.element() == 'O').list.sum().sum())"
    )
    for size, query, work in [
        (None, report.format(None), "Polars' default row groups"),
        (None, bare, "the same file, only scanned"),
        (10_000, report.format(None), "row groups of 10,000 sentences"),
        (10_000, report.format(0.95), "the same with intervals"),
    ]:
        frame.write_parquet(path, row_group_size=size)
        megabytes = measure_peak_megabytes(f"{query}.collect()")
        yield Measurement(f"Entities, 200 million tokens: {work}", "MB", megabytes, at_most=500)

"""Intervals and tests of entities, with errors correlated within a sentence."""

import numpy as np
import polars as pl

from benchmarks.simulations.grids import (
    COVERAGE,
    REJECTED,
    WIDTH,
    Grid,
    Table,
)
from benchmarks.simulations.models import summarize_metric_intervals
from polars_f1 import Metrics, entities

METRICS = ["precision_micro", "recall_micro", "f1_micro", "f1_macro", "accuracy"]
TAGS = ["O", "B-A", "B-B", "B-C"]
TRUTH, BASELINE, CANDIDATE = (entities(name, tags=TAGS) for name in ("y", "a", "b"))


def generate_sentence_log(rng, sentences, runs, length=12):
    """`a` and `b` are equally good. Sentences differ much in their entities and their errors."""
    shape = sentences * runs, length
    kinds = rng.choice([1, 2, 3], shape, p=[0.6, 0.3, 0.1])
    truth = kinds * (rng.random(shape) < rng.beta(1, 3, (shape[0], 1)))

    def predict_tags():
        is_wrong = rng.random(shape) < rng.beta(0.3, 2, (shape[0], 1))
        return np.where(is_wrong, rng.choice(4, shape, p=[0.7, 0.1, 0.1, 0.1]), truth)

    frame = pl.DataFrame({"y": truth, "a": predict_tags(), "b": predict_tags()})
    return frame.with_columns(run=pl.int_range(pl.len()) // sentences)


def measure_entity_coverage(sentences, runs, metrics=METRICS):
    population = Metrics(generate_sentence_log(np.random.default_rng(1), 200_000, 1))
    truth = population.summary(TRUTH, BASELINE, metrics=metrics).collect().row(0, named=True)
    log = Metrics(generate_sentence_log(np.random.default_rng(0), sentences, runs))
    table = log.summary(TRUTH, BASELINE, metrics=metrics, by="run", ci=0.95)
    return summarize_metric_intervals(table.collect(), truth, metrics)


def measure_entity_rejections(sentences, runs, metrics=METRICS):
    log = Metrics(generate_sentence_log(np.random.default_rng(0), sentences, runs))
    table = log.compare(TRUTH, BASELINE, CANDIDATE, metrics=metrics, by="run")
    rejected = (pl.col("p_value") < 0.05).fill_null(False).mean()
    return table.group_by("metric").agg(rejected=rejected).collect()


def measure_entity_inference(**point):
    return measure_entity_coverage(**point).join(measure_entity_rejections(**point), on="metric")


TABLES = [
    Table(
        "Entities",
        [COVERAGE, WIDTH, REJECTED],
        [Grid("{sentences} sentences", measure_entity_inference, 1000, sentences=[30, 100, 500])],
    ),
]

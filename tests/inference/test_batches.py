"""Estimates that are computed in batches equal those of a single plan."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_f1 import InputError, rollup, trailing
from polars_f1.aggregation import single_labels
from polars_f1.aggregation.label_sets import second_scan
from polars_f1.estimators.labels import batches, estimator

ROW_COUNT = 400
METRICS = ["accuracy", "f1_macro", "specificity_each"]


def generate_log():
    generator = np.random.default_rng(0)

    def draw_integers(limit):
        return pl.Series(generator.integers(0, limit, ROW_COUNT))

    def draw_sets():
        return [generator.permutation(6)[:size].tolist() for size in draw_integers(4)]

    log = pl.DataFrame(
        {
            "y": draw_integers(3),
            "p": draw_integers(4),
            "q": draw_integers(3),
            "group": draw_integers(4),
            "segment": draw_integers(2),
            "user": draw_integers(30),
            "weight": generator.random(ROW_COUNT) + 0.1,
            "day": [date(2027, 1, 1) + timedelta(days=day) for day in draw_integers(4)],
            "true_set": draw_sets(),
            "predicted_set": draw_sets(),
        }
    )
    index = pl.int_range(pl.len())
    return log.with_columns(
        pl.when(index % 23 > 0).then(pl.col("y", "true_set")),
        pl.when(index % 19 > 0).then(pl.col("p", "predicted_set")),
        # Segment 2 has only group 0, and group 3 is null.
        pl.when(index < 20).then(2).otherwise("segment").alias("segment"),
        pl.when(index < 20).then(0).otherwise(pl.col("group").replace(3, None)).alias("group"),
    )


LOG = generate_log()
OPTIONS = {"ci": 0.95, "missing_labels": "drop"}


def assert_results_equal(actual, expected):
    assert_frame_equal(actual, expected, rel_tol=1e-9, abs_tol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "weight", "by": rollup("segment")},
        {"cluster": "user", "by": "segment", "reference": 0},
        {"cluster": "user", "weight": "weight"},
        {"between": ["group", "segment"], "by": trailing("day", every="1d", period="2d")},
    ],
    ids=lambda options: "-".join(options),
)
def test_batches_of_groups_equal_one_plan(options, monkeypatch):
    options = {"between": "group", "metrics": METRICS, **OPTIONS, **options}
    with monkeypatch.context() as patch:
        patch.setattr(batches, "MAX_BATCH_ROWS", 1_000)
        actual = LOG.metrics.gaps("y", "p", **options).collect()

    # Only the aggregator of single labels is batched, and this wrapper is not identical to it.
    def compute_contributions(*arguments):
        return single_labels.compute_contributions(*arguments)

    monkeypatch.setattr(estimator, "select_aggregator", lambda _: compute_contributions)
    assert_results_equal(actual, LOG.metrics.gaps("y", "p", **options).collect())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "weight", "by": "segment"},
        {"cluster": "user", "by": "segment", "reference": 0},
        {"missing_labels": "reweight"},
    ],
    ids=lambda options: "-".join(options),
)
def test_few_groups_of_a_small_frame_need_no_batches(options, monkeypatch):
    options = {"between": "group", "metrics": METRICS, **OPTIONS, **options}
    expected = LOG.lazy().metrics.gaps("y", "p", **options).collect()
    monkeypatch.delattr(estimator, "concat_batches")
    assert_results_equal(LOG.metrics.gaps("y", "p", **options).collect(), expected)


def test_many_groups_of_a_small_frame_are_batched(monkeypatch):
    monkeypatch.delattr(estimator, "concat_batches")
    with pytest.raises(NameError, match="concat_batches"):
        LOG.with_row_index().metrics.gaps("y", "p", between="index", **OPTIONS)


WINDOW = trailing("day", every="1d", period="2d")
QUERIES = {
    "classes": lambda m: m.report("y", "p", metrics="specificity", cluster="user", **OPTIONS),
    "paired classes": lambda m: m.compare(
        "y", "p", "q", metrics=METRICS, cluster="user", **OPTIONS
    ),
    "windows": lambda m: m.report("y", "p", by=[WINDOW, "segment"], weight="weight", **OPTIONS),
    "clustered windows": lambda m: m.summary("y", "p", by=WINDOW, cluster="user", **OPTIONS),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_batches_of_classes_and_windows_equal_one_batch(query, monkeypatch):
    expected = query(LOG.metrics).collect()
    monkeypatch.setattr(batches, "MAX_BATCH_ROWS", 1)
    assert_results_equal(query(LOG.metrics).collect(), expected)


def test_an_error_in_a_batch_keeps_its_type_and_message():
    with pytest.raises(InputError, match=r"^the reference 9 occurs nowhere in 'group'\.$"):
        LOG.lazy().metrics.gaps("y", "p", between="group", reference=9, **OPTIONS).collect()


SETS = ("true_set", "predicted_set")
SET_METRICS = ["accuracy", "f1_macro", "f1_samples", "specificity_samples", "specificity_micro"]
INDICATORS = [{label: pl.col(name).list.contains(label) for label in range(3)} for name in SETS]
SET_QUERIES = {
    "summary": lambda m: m.summary(*SETS, metrics=SET_METRICS, by="segment", **OPTIONS),
    "labels": lambda m: m.summary(*SETS, metrics=SET_METRICS, labels=[1, 2, 9], **OPTIONS),
    "report": lambda m: m.report(*SETS, **OPTIONS),
    "indicators": lambda m: m.summary(*INDICATORS, metrics=SET_METRICS, **OPTIONS),
}


@pytest.fixture
def second_scans(monkeypatch):
    """The arguments of each second scan, whose batches have 133 rows."""
    calls, iterate_contributions = [], second_scan.iterate_contributions

    def record_scan(*arguments):
        calls.append(arguments)
        return iterate_contributions(*arguments)

    monkeypatch.setattr(second_scan, "BATCH_ROW_COUNT", 133)
    monkeypatch.setattr(second_scan, "iterate_contributions", record_scan)
    return calls


@pytest.mark.parametrize("row_count", [0, ROW_COUNT])
@pytest.mark.parametrize("query", SET_QUERIES.values(), ids=SET_QUERIES)
def test_two_scans_of_label_sets_equal_one(query, row_count, second_scans, tmp_path):
    log = LOG.head(row_count)
    log.write_parquet(tmp_path / "log.parquet")
    table = query(pl.scan_parquet(tmp_path / "log.parquet").metrics)
    assert not second_scans
    assert_results_equal(table.collect(), query(log.metrics).collect())
    assert second_scans or row_count == 0


def test_plans_and_expressions_across_rows_are_scanned_once(second_scans, tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    scan = pl.scan_parquet(tmp_path / "log.parquet")
    scan.filter(pl.col("user") > 3).metrics.summary(*SETS, **OPTIONS).collect()
    scan.metrics.summary(*SETS, by=pl.col("segment").shuffle(), **OPTIONS).collect()
    assert not second_scans


def test_cluster_without_negatives_is_not_counted_for_specificity():
    """Nine clusters have negatives, which is too few. The others have only rounding error."""
    generator = np.random.default_rng(0)
    user = np.repeat(np.arange(60), 30)
    log = pl.DataFrame({"user": user, "y": (user >= 9).astype(int)}).with_columns(
        p=pl.Series(generator.integers(0, 3, len(user))), weight=generator.random(len(user))
    )
    table = log.metrics.report(
        "y", "p", metrics="specificity", weight="weight", cluster="user", ci=0.95
    )
    assert table.filter(label=1).collect()["specificity_low"].to_list() == [None]

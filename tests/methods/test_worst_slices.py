"""`worst_slices` reports each injected slice once, and controls false positives."""

import polars as pl
import pytest
from scipy import stats
from support.assertions import assert_frames_close, get_single_row

from benchmarks.simulations.searches import generate_sliced_log, measure_false_alarms, run_searches
from polars_f1 import InputError, rollup

KEYS = list("abcdef")


def test_single_class_p_value_equals_the_g_test():
    cells = {"k": [None, None, "b", "b"], "y": 1, "p": [1, None] * 2, "n": [70, 30, 180, 20]}
    row = get_single_row(pl.DataFrame(cells).metrics.worst_slices("y", "p", among="k", count="n"))
    g = stats.chi2_contingency([[70, 30], [180, 20]], False, "log-likelihood")
    # One-sided, for two slices.
    assert list(row.values()) == pytest.approx([None, "k", 0.7, 5 / 6, 40 / 3, g.pvalue, 100])


def test_class_distribution_shift_is_not_reported():
    cells = {"k": list("aaaabbbb"), "y": [0, 0, 1, 1] * 2, "p": [0, 1, 1, 0] * 2}
    log = pl.DataFrame(cells | {"n": [900, 100, 50, 50, 90, 10, 500, 500]})
    assert log.metrics.worst_slices("y", "p", among="k", count="n").collect().is_empty()


def test_false_positive_rate():
    assert (run_searches(5_000, is_injected=False, runs=60)["p_value"] < 0.05).sum() <= 4


def test_an_injected_slice_ranks_first():
    assert len(run_searches(100_000, is_injected=True, runs=5).filter(a=1, b=2)) == 5


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_each_finding_is_listed_once(depth):
    every_fifth = pl.int_range(pl.len()) % 5 == 0
    log = generate_sliced_log(0, 100_000, is_injected=depth > 1).with_columns(
        p=pl.when(every_fifth, pl.col("d").is_in([4, 9])).then(-1).otherwise("p"),
        same_as_d=pl.format("d{}", "d"),
        half_of_d=pl.col("d") // 2,
    )
    among = [*KEYS[:4], "same_as_d", "half_of_d"]
    table = log.metrics.worst_slices("y", "p", among=among, depth=depth).collect()
    result = table.filter(pl.col("p_value") < 0.05).select("sliced_by", "a", "b", "d").rows()
    expected = {("d", None, None, 4), ("d", None, None, 9), ("a,b", 1, 2, None)}
    assert set(result) == {row for row in expected if depth > 1 or row[0] == "d"}


def test_stored_counts_and_unlabelled_rows_change_nothing():
    log = generate_sliced_log(0, 5_000, is_injected=True)
    expected = log.metrics.worst_slices("y", "p", among=KEYS[:3], min_support=100, top=50)
    assert expected.collect()["support"].min() >= 100
    more = pl.concat([log, log.with_columns(y=pl.lit(None, pl.Int64))])
    stored = more.metrics.counts("y", "p", by=KEYS).metrics
    assert_frames_close(
        stored.worst_slices("y", "p", among=KEYS[:3], min_support=100, top=50), expected
    )


def test_invalid_arguments_are_rejected():
    log = generate_sliced_log(0, 100, is_injected=False)
    keys = [pl.col("a").alias(str(number)) for number in range(40)]
    for options, message in [
        ({"among": keys}, "820 combinations"),
        ({"among": []}, "must name the keys"),
        ({"among": rollup("a")}, "no rollup"),
        ({"among": "a", "depth": 0}, "depth"),
        ({"among": pl.col("a").alias("expected")}, "alias"),
    ]:
        with pytest.raises(InputError, match=message):
            log.metrics.worst_slices("y", "p", **options)
    with pytest.raises(InputError, match="fractional"):
        log.metrics.worst_slices("y", pl.col("p") / 7, among="a").collect()
    with pytest.raises(InputError, match="count column"):
        log.metrics.worst_slices("y", "p", among="a", count=pl.col("b") - 1).collect()


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_recall_finds_a_segment_that_misses_its_few_positives(options):
    row = pl.int_range(20_000)
    log = pl.select(k=row % 21, y=row % 100 == 0, w=1 + row % 2, user=row // 4)
    log = log.with_columns(p=pl.col("y") & (pl.col("k") != 3))
    result = get_single_row(
        log.metrics.worst_slices("y", "p", among="k", metric="recall", **options)
    )
    assert (result["k"], result["recall"], result["support"]) == (
        3,
        0,
        len(log.filter(k=3, y=True)),
    )
    assert result["p_value"] < 1e-6


@pytest.mark.parametrize("metric", ["accuracy", "recall", "precision", "specificity"])
def test_values_are_those_of_summary(metric):
    log = generate_sliced_log(0, 5_000, is_injected=True).with_columns(w=pl.col("c") + 0.5)
    options = {"weight": "w", **({} if metric == "accuracy" else {"pos_label": 4})}
    result = log.metrics.worst_slices("y", "p", among="d", metric=metric, **options).collect()
    table = log.metrics.summary("y", "p", by="d", metrics=metric, **options).collect()
    assert len(result) > 1
    assert result[metric].to_list() == pytest.approx(table[metric][result["d"]].to_list())


@pytest.mark.parametrize("design", ["weight", "cluster"])
def test_false_positive_rate_with_weights_or_clusters(design):
    assert measure_false_alarms("accuracy", design, runs=40, rows=5_000) <= 0.1


def test_whole_floats_are_labels():
    log = pl.DataFrame({"os": [*"aabb"], "y": 1.0, "p": [1.0, 0.0] * 2, "n": [90, 10, 70, 30]})
    assert log.metrics.worst_slices("y", "p", among="os", count="n").collect()["os"].item() == "b"

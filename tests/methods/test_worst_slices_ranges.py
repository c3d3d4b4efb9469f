"""`worst_slices` on `numeric_ranges`, from rows and from stored counts."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks.simulations.numeric_ranges import (
    INJECTED_SLICES,
    generate_priced_log,
    measure_mismatch,
    parse_range,
    parse_slice,
)
from polars_f1 import InputError, count_files, html_report, numeric_ranges

price = pl.col("price")
AMONG = [numeric_ranges("price"), "country"]
LOG = generate_priced_log(0, 10_000, price.is_between(70, 90))


def search_slices(log, among=AMONG, **options):
    return log.metrics.worst_slices("y", "p", among=among, **options).collect()


@pytest.mark.parametrize("name", INJECTED_SLICES)
def test_injected_range_is_found(name):
    assert measure_mismatch(0, INJECTED_SLICES[name]) < 0.1


def test_noise_in_the_tail_does_not_add_an_upper_bound():
    log = generate_priced_log(3, 100_000, INJECTED_SLICES["one-sided"])
    assert search_slices(log, top=1)["price"].item() == ">= 330"


def test_disjoint_ranges_and_missing_values_are_each_listed_once():
    log = generate_priced_log(1, 40_000, (price < 20) | (price >= 150))
    missing = pl.when(pl.col("y") == 0).then(float("nan"))
    log = log.with_columns(price=pl.when(price >= 10).then(price).otherwise(missing))
    result = search_slices(log).filter(pl.col("p_value") < 0.05)
    assert result["price"].to_list() == [">= 150", "< 20", None]
    assert result["support"].to_list() == [
        len(log.filter(parse_slice(row))) for row in result.rows(named=True)
    ]


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.tuples(st.none() | st.floats(width=32), st.integers(0, 1)), min_size=1),
    st.sampled_from([pl.Float32, pl.Float64]),
)
def test_range_text_selects_the_counted_rows(records, dtype):
    log = pl.DataFrame(records, {"price": dtype, "p": pl.Int64}, orient="row").with_columns(y=1)
    result = search_slices(log, numeric_ranges("price"), min_support=1)
    expected = [len(log.filter(parse_range(text))) for text in result["price"]]
    assert result["support"].to_list() == expected


@pytest.mark.parametrize(
    "options",
    [
        {"weight": pl.col("country") * 0.3 + 0.1},
        {"count": pl.col("country") + 1},
        {"cluster": pl.int_range(pl.len()) % 100},
        {"metric": "recall"},
        {"metric": "precision"},
        {"metric": "specificity", "depth": 1},
    ],
)
def test_options_apply_to_ranges(options):
    row = search_slices(LOG, top=1, **options).row(0, named=True)
    expected = search_slices(LOG, parse_slice(row).alias("is_in_slice"), top=1, **options)
    assert row["p_value"] < 0.05
    for name in ("expected", "excess_errors", "support"):
        assert row[name] == pytest.approx(expected[name].item())


def test_two_range_keys_with_thousands_of_bins():
    log = generate_priced_log(2, 20_000, price >= 100)
    log = log.with_columns(size=10 ** pl.int_range(pl.len()).mod(3_001).truediv(100).sub(15))
    result = search_slices(log, [numeric_ranges("size"), *AMONG], depth=3)
    significant = result.filter(pl.col("p_value") < 0.05)
    assert significant.select("sliced_by", "price").rows() == [("price", ">= 100")]


def test_empty_log_has_no_slices():
    assert search_slices(LOG.clear()).is_empty()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_stored_counts_give_the_result_of_the_rows(tmp_path, suffix):
    log = LOG.with_columns(pl.when(price > 5).then(price), week=pl.int_range(pl.len()) % 2)
    path, keys, cache = tmp_path / f"log.{suffix}", [*AMONG, "week"], tmp_path / "cache"
    getattr(log, f"write_{suffix}")(path)
    unbinned = count_files(path, "y", "p", by=["price", "country", "week"], cache=cache)
    counts = count_files(path, "y", "p", by=keys, cache=cache)
    assert len(counts) < len(unbinned)
    assert_frame_equal(counts, count_files(path, "y", "p", by=keys, cache=cache))
    assert_frame_equal(counts, log.metrics.counts("y", "p", by=keys).collect())
    assert_frame_equal(search_slices(counts), search_slices(log))
    options = {"between": "week", "reference": 0, "among": AMONG}
    assert_frame_equal(
        counts.metrics.explain_change("y", "p", **options).collect(),
        log.metrics.explain_change("y", "p", **options).collect(),
    )


def test_invalid_uses_raise():
    with pytest.raises(InputError, match="by takes no numeric_ranges here"):
        LOG.metrics.summary("y", "p", by=numeric_ranges("price"))
    with pytest.raises(InputError, match="needs numbers"):
        search_slices(LOG, numeric_ranges(price.cast(pl.String)))
    with pytest.raises(InputError, match="computed a second time"):
        LOG.metrics.counts("y", "p", by=numeric_ranges(price * 2))


def test_a_float_key_is_searched_by_ranges_and_a_fine_integer_key_is_rejected():
    log = pl.select(price=pl.int_range(2_000) // 2, y=1).with_columns(p=pl.col("price") < 900)
    table = log.metrics.worst_slices("y", "p", among=pl.col("price") * 1.0).collect()
    assert table["price"].to_list() == [">= 900"]
    with pytest.raises(InputError, match=r"numeric_ranges\('price'\)"):
        log.metrics.worst_slices("y", "p", among="price").collect()
    assert "price is 900 or more" in html_report(log, "y", "p", by="price").findings[1]["text"]

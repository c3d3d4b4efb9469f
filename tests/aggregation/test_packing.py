"""Integer keys with many combinations are packed into one key, for a DataFrame only."""

import polars as pl
import pytest


@pytest.mark.parametrize(
    ("dtype", "minimum", "step", "is_packed"),
    [
        (pl.Int8, -128, 1, True),
        (pl.Int64, -(2**61), 1_000, True),
        (pl.UInt32, 2**32 - 256, 1, True),
        (pl.Int64, 0, 2**40, False),
        (pl.UInt64, 2**64 - 256, 1, False),
    ],
)
@pytest.mark.parametrize("has_null", [False, True])
def test_packed_integers_equal_the_plain_path(dtype, minimum, step, is_packed, has_null):
    values = pl.Series(
        [minimum + step * index for index in range(256)] + [None] * has_null, dtype=dtype
    )
    columns = {
        name: values.sample(100_000, with_replacement=True, seed=seed)
        for seed, name in enumerate("yp")
    }
    log = pl.DataFrame(columns).with_columns(
        seg=pl.int_range(pl.len()) % 3 - 1, flag=pl.int_range(pl.len()) % 2 == 0, w=0.5
    )
    for weight in (None, "w"):
        fast, plain = (
            frame.metrics.counts("y", "p", by=["seg", "flag"], weight=weight)
            for frame in (log, log.lazy())
        )
        assert ("packed" in fast.explain()) == (is_packed and not has_null)
        assert fast.collect().equals(plain.collect())
        assert fast.collect_schema() == plain.collect_schema()

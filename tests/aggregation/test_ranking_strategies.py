"""Unweighted rankings avoid copying rows, and must equal those with a weight of 1."""

import numpy as np
import polars as pl
import pytest
from support.assertions import assert_frames_close

from polars_f1 import InputError, rollup, trailing

WINDOW = trailing("day", every="1d", period="3d")
UNIT_WEIGHT = pl.lit(1.0)


def generate_log(row_count):
    rng = np.random.default_rng(row_count)
    y = rng.integers(0, 2, row_count)
    index = pl.int_range(pl.len())
    return pl.DataFrame(
        {
            "y": y,
            "s": rng.normal(y).round(1),
            "group": rng.integers(0, 5, row_count),
            "seg": rng.choice(["a", "b"], row_count),
            "day": rng.choice([0, 1, 2, 3, 9], row_count),
        }
    ).with_columns(
        pl.when(index % 11 != 1).then("y"),
        pl.when(index % 7 != 2).then("s"),
        pl.when(index % 13 != 3).then("group"),
        pl.when(index % 17 != 4).then(pl.col("day").cast(pl.Date)),
    )


@pytest.mark.parametrize("row_count", [0, 1, 12, 400])
@pytest.mark.parametrize(
    "options", [{}, {"by": [rollup("seg"), WINDOW]}, {"by": "seg", "approximate": 0.05}]
)
def test_one_vs_rest_equals_the_weighted_result(row_count, options):
    metrics = generate_log(row_count).metrics
    options = options | {
        "between": "group",
        "metrics": ["roc_auc", "roc_auc_each", "roc_auc_macro"],
    }
    actual = metrics.gaps("y", "s", **options).with_columns(pl.col("support").cast(pl.Float64))
    assert_frames_close(actual, metrics.gaps("y", "s", weight=UNIT_WEIGHT, **options))


@pytest.mark.parametrize("row_count", [0, 1, 12, 400])
@pytest.mark.parametrize("by", [WINDOW, [rollup("seg"), WINDOW]])
@pytest.mark.parametrize("ci", [None, 0.95])
def test_windows_equal_the_weighted_result(row_count, by, ci):
    metrics = generate_log(row_count).metrics
    actual = metrics.auc("y", "s", by=by, ci=ci).with_columns(pl.col("support").cast(pl.Float64))
    assert_frames_close(actual, metrics.auc("y", "s", by=by, ci=ci, weight=UNIT_WEIGHT))


@pytest.mark.parametrize("row_count", [0, 1, 400])
@pytest.mark.parametrize("by", ["group", rollup("seg")])
def test_slices_of_a_lazy_frame_equal_the_weighted_result(row_count, by):
    log, options = generate_log(row_count), {"by": by, "ci": 0.95}
    actual = log.lazy().metrics.auc("y", "s", **options)
    assert_frames_close(
        actual.with_columns(pl.col("support").cast(pl.Float64)),
        log.metrics.auc("y", "s", weight=UNIT_WEIGHT, **options),
    )


@pytest.mark.parametrize(
    "query",
    [
        lambda m: m.auc("y", "s", by=WINDOW),
        lambda m: m.gaps("y", "s", between="group", metrics="roc_auc"),
    ],
)
def test_labels_that_depend_on_the_score_are_rejected(query):
    log = generate_log(5000).with_columns(pl.when(pl.col("s") > 1).then("y"))
    with pytest.raises(InputError, match="depends on its prediction"):
        query(log.metrics).collect()

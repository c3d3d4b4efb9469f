"""Predictions that are a list of classes, best first."""

import numpy as np
import polars as pl
import pytest

import polars_f1
from polars_f1 import InputError, ranked_labels

METRICS = ["accuracy", "top_k_accuracy", "mrr"]
EXPECTED = (1 / 8, 3 / 8, (1 + 2 / 2 + 1 / 3) / 8)
LOG = pl.DataFrame(
    {
        "y": [1, 2, 3, 4, 1, 2, None],
        "top": [[1, 2], [3, 2, 2], [2, None, 3], [2, 1], [], None, [1]],
        "weight": [1, 2, 1, 2, 1, 1, 1],
    }
)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.String, pl.Categorical, pl.Enum(list("1234"))])
def test_values_match_manual_calculation(dtype):
    log = LOG.cast({"y": pl.String, "top": pl.List(pl.String)})
    log = log.cast({"y": dtype, "top": pl.List(dtype)})
    table = log.metrics.summary("y", ranked_labels("top"), metrics=METRICS, weight="weight", ci=0.9)
    assert table.collect().select(METRICS).row(0) == pytest.approx(EXPECTED)


def test_counts_preserve_the_order(tmp_path):
    ranking, path = ranked_labels("top"), tmp_path / "log.parquet"
    LOG.write_parquet(path)
    for counts in (
        LOG.metrics.counts("y", ranking, weight="weight"),
        polars_f1.count_files(path, "y", ranking, weight="weight"),
    ):
        table = counts.metrics.summary("y", ranking, metrics=METRICS).collect()
        assert table.select(METRICS).row(0) == pytest.approx(EXPECTED)


def test_ranking_equals_the_scores_that_give_it():
    generator = np.random.default_rng(0)
    scores = generator.random((50, 4))
    log = pl.DataFrame(
        {"y": generator.integers(4, size=50), "p": scores, "top": np.argsort(-scores)}
    )
    table = log.metrics.compare("y", "p", ranked_labels("top"), metrics=METRICS).collect()
    assert table["difference"].to_list() == pytest.approx([0, 0, 0])


@pytest.mark.parametrize("ranking", [[[0, 1], [2, 1, 0]], np.array([[0, 1], [2, 1]])])
def test_evaluate_takes_the_values(ranking):
    assert polars_f1.evaluate("mrr", [0, 1], ranked_labels(ranking)) == 0.75


@pytest.mark.parametrize(
    ("prediction", "options", "message"),
    [
        (ranked_labels("top"), {"metrics": "roc_auc_macro"}, "'roc_auc_macro' needs scores"),
        (ranked_labels("top"), {"metrics": "log_loss"}, "'log_loss' needs scores"),
        (ranked_labels("top"), {"threshold": 0.5}, "takes no threshold"),
        (ranked_labels("weight"), {"metrics": "mrr"}, "takes a List or an Array"),
        ("top", {"metrics": "mrr"}, r"ranked_labels\('top'\)"),
    ],
)
def test_invalid_input_is_rejected(prediction, options, message):
    with pytest.raises(InputError, match=message):
        LOG.metrics.summary("y", prediction, **options)

"""The metrics that depend on the class proportions of the rows that they evaluate."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polars_f1

REFERENCES = {
    "d2_log_loss": sk.d2_log_loss_score,
    "d2_brier": sk.d2_brier_score,
    "roc_auc_ovo_weighted": lambda truth, scores: sk.roc_auc_score(
        truth, scores, multi_class="ovo", average="weighted"
    ),
}


def simulate_log(row_count: int) -> pl.DataFrame:
    generator = np.random.default_rng(0)
    truth = generator.choice(4, row_count, p=[0.5, 0.3, 0.1, 0.1])
    odds = np.exp(generator.normal(size=(row_count, 4)) + np.diag([4, 2, 0, 0])[truth])
    return pl.DataFrame({"y": truth, "p": odds / odds.sum(axis=1, keepdims=True)})


@pytest.mark.parametrize("name", REFERENCES)
def test_value_matches_scikit_learn(name):
    log = simulate_log(200)
    truth, scores = log["y"].to_numpy(), log["p"].to_numpy()
    assert polars_f1.evaluate(name, truth, scores) == pytest.approx(REFERENCES[name](truth, scores))


@pytest.mark.parametrize("name", REFERENCES)
def test_intervals_have_the_width_of_the_sampling_distribution(name):
    log = simulate_log(300 * 400).with_columns(trial=pl.int_range(pl.len()) % 300)
    table = log.metrics.summary("y", "p", metrics=name, by="trial", ci=0.95).collect()
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    assert (high - low).mean() == pytest.approx(2 * 1.96 * table[name].std(), rel=0.15)
    assert 0.91 <= ((low <= table[name].mean()) & (table[name].mean() <= high)).mean() <= 0.98


@pytest.mark.parametrize("name", REFERENCES)
def test_cluster_interval_is_finite(name):
    log = simulate_log(400).with_columns(user=pl.int_range(pl.len()) % 100)
    row = log.metrics.summary("y", "p", metrics=name, ci=0.95, cluster="user").collect()
    assert -1 < row[f"{name}_low"].item() < row[name].item() < row[f"{name}_high"].item() < 1


@pytest.mark.parametrize("name", ["d2_log_loss", "d2_brier"])
def test_d2_is_null_with_one_true_class(name):
    log = pl.DataFrame({"y": [1, 1, 1], "p": [0.2, 0.7, 0.9]})
    table = log.metrics.summary("y", "p", metrics=name, ci=0.95).collect()
    assert table.select(name, f"{name}_low", f"{name}_high").row(0) == (None, None, None)
    assert log.select(polars_f1.metric(name, "y", "p")).item() is None

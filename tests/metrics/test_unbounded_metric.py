"""A metric without an upper bound works in every method from its definition alone."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from statsmodels.stats.proportion import confint_proportions_2indep
from support.assertions import get_single_row

from polars_f1 import format_report, plot
from polars_f1.cli.main import main

NAME = "positive_likelihood_ratio"
LOG = pl.DataFrame(
    {"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "n": [80, 20, 45, 855], "old": [1, 1, 1, 0]}
)


def test_the_interval_is_close_to_the_score_interval_of_a_risk_ratio():
    row = get_single_row(LOG.metrics.summary("y", "p", metrics=NAME, count="n", ci=0.95))
    expected = confint_proportions_2indep(80, 100, 45, 900, method="score", compare="ratio")
    assert row[NAME] == pytest.approx(16)
    assert [row[f"{NAME}_low"], row[f"{NAME}_high"]] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("negatives", [100, 2000])
def test_interval_coverage(negatives):
    rng, runs = np.random.default_rng(0), 2000
    tp, fp = rng.binomial(50, 0.8, runs), rng.binomial(negatives, 0.05, runs)
    counts = np.stack([tp, 50 - tp, fp, negatives - fp], axis=1).ravel()
    log = pl.concat([LOG] * runs).with_columns(n=counts, run=pl.int_range(4 * runs) // 4)
    table = log.metrics.summary("y", "p", metrics=NAME, count="n", by="run", ci=0.95).collect()
    assert 0.92 < ((table[f"{NAME}_low"] <= 16) & (table[f"{NAME}_high"] >= 16)).mean() < 0.98


def test_in_every_table_gate_chart_formatter_and_command(tmp_path):
    metrics = LOG.metrics
    compared = get_single_row(metrics.compare("y", "old", "p", metrics=NAME, count="n"))
    assert compared["low"] < compared["difference"] == pytest.approx(-4)
    assert metrics.check("y", "p", count="n", at_least={f"{NAME}_low": 11})["passed"].all()
    assert get_single_row(metrics.best_threshold("y", "p", metric=NAME, count="n"))[
        NAME
    ] == pytest.approx(16)
    report = metrics.report("y", "p", metrics=NAME, count="n", ci=0.95).collect()
    assert "16.00" in format_report(report)
    scale = plot.report(report).to_dict()["spec"]["layer"][0]["encoding"]["x"]["scale"]
    assert "domain" not in scale
    LOG.write_csv(tmp_path / "log.csv")
    line = f"summary {tmp_path}/log.csv y p --count n --metric {NAME}"
    assert "16.000" in CliRunner().invoke(main, line).stdout

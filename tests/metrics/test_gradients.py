"""The gradients from automatic differentiation match central finite differences."""

import numpy as np
import polars as pl
import pytest
from support.registry import LABEL_METRIC_NAMES, RANKING_NAMES

from polars_f1.metrics.confusion_counts import ConfusionCounts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.ranking_metrics import SortedScores
from polars_f1.metrics.registry import build_resolver

STEP = 1e-5


@pytest.mark.parametrize(
    ("name", "multilabel"),
    [*((name, False) for name in LABEL_METRIC_NAMES), ("f1_samples", True), ("hamming_loss", True)],
)
def test_gradients_match_finite_differences(name, multilabel):
    statistic = build_resolver({"beta": 2}, None, multilabel).resolve(name).statistic
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {each.name: rng.uniform(1, 9, 3) for each in sorted(statistic.inputs, key=str)}
    )
    table = table.with_columns(slice_labelled=20.0)
    counts = ConfusionCounts(
        lambda each: DualExpr(pl.col(each.name)), lambda _: pl.col("all")
    ).with_gradients()
    table = table.with_columns(all=True)
    result = statistic.formula(lambda formula: formula(counts).map_value(pl.Expr.sum))
    assert result.gradient
    for variable, derivative in result.gradient.items():
        perturbation = STEP * (pl.int_range(3) == 1)
        above, below = (
            table.with_columns(pl.col(variable.name) + sign * perturbation)
            .select(result.value)
            .item()
            for sign in (1, -1)
        )
        actual = table.with_columns(found=derivative)["found"][1]
        assert actual == pytest.approx((above - below) / (2 * STEP), abs=1e-7), variable


@pytest.mark.parametrize("name", RANKING_NAMES)
def test_ranking_influences_match_finite_differences(name):
    metric = build_resolver({"max_fpr": 0.33}).resolve(name)
    rng = np.random.default_rng(0)
    # Rounding creates ties, within and between the positives and the negatives.
    columns = {f"scores{side}": np.sort(rng.normal(1 - side, 1, 12).round()) for side in (0, 1)}
    table = pl.DataFrame(columns | {f"weights{side}": rng.uniform(1, 3, 12) for side in (0, 1)})
    sides = [SortedScores(pl.col(f"scores{side}"), pl.col(f"weights{side}")) for side in (0, 1)]
    value = metric.definition.value(*sides, **metric.parameters)
    influences = metric.definition.influences(*sides, value, **metric.parameters)
    for side, influence in enumerate(influences):
        for index, actual in enumerate(table.select(influence).to_series()):
            perturbation = STEP * (pl.int_range(12) == index)
            above, below = (
                table.with_columns(pl.col(f"weights{side}") + sign * perturbation)
                .select(value)
                .item()
                for sign in (1, -1)
            )
            assert actual == pytest.approx((above - below) / (2 * STEP), abs=1e-7), (side, index)

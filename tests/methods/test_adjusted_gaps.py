"""`adjust_for` compares groups at a fixed mix of strata."""

import polars as pl
import pytest

from polars_f1 import InputError, QualityError, rollup

OPTIONS = {"between": "week", "reference": 0}
BOUND = {"accuracy_low": -0.03}


def build_log(*strata):
    """Each stratum is a week, a country, and its numbers of correct and wrong predictions."""
    rows = [
        (week, country, label, label if is_correct else 1 - label, count)
        for week, country, *counts in strata
        for is_correct, count in zip((True, False), counts, strict=True)
        for label in (0, 1)
    ]
    return pl.DataFrame(rows, ["week", "country", "y", "p", "confusion_count"], orient="row")


MIX_ONLY = build_log(
    (0, "a", 8100, 900), (0, "b", 600, 400), (1, "a", 4500, 500), (1, "b", 3000, 2000)
)
HIDDEN_FALL = build_log(
    (0, "a", 4500, 500), (0, "b", 3000, 2000), (1, "a", 7560, 1440), (1, "b", 540, 460)
)


def test_a_gate_passes_when_only_the_mix_moves():
    with pytest.raises(QualityError):
        MIX_ONLY.metrics.check("y", "p", at_least=BOUND, **OPTIONS)
    table = MIX_ONLY.metrics.check("y", "p", at_least=BOUND, adjust_for="country", **OPTIONS)
    assert table["passed"].all()


def test_a_gate_fails_when_the_mix_hides_a_fall_in_every_segment():
    assert HIDDEN_FALL.metrics.check("y", "p", at_least=BOUND, **OPTIONS)["passed"].all()
    with pytest.raises(QualityError, match=r"has a difference of -0\.06 "):
        HIDDEN_FALL.metrics.check(
            "y", "p", at_least={"accuracy": -0.03}, adjust_for=["country"], **OPTIONS
        )


def test_a_gate_fails_when_much_of_the_traffic_is_unmatched():
    log = build_log((0, "a", 9000, 1000), (1, "a", 9000, 1000), (1, "new", 9000, 1000))
    with pytest.raises(QualityError, match="50% of one side is in strata that the other lacks"):
        log.metrics.check("y", "p", at_least=BOUND, adjust_for="country", **OPTIONS)


def test_absolute_bounds_read_the_plain_value():
    bounds = {"f1_macro_absolute": 0.7, "f1_macro_ratio_low": 0.9}
    table = MIX_ONLY.metrics.check("y", "p", at_least=bounds, adjust_for="country", **OPTIONS)
    assert table["value"][0] == pytest.approx(0.75)
    assert 0.97 < table["value"][1] < 1


@pytest.mark.parametrize("is_lazy_plan", [False, True])
def test_the_difference_is_the_performance_effect(is_lazy_plan):
    log = HIDDEN_FALL.lazy().filter(pl.col("week") >= 0) if is_lazy_plan else HIDDEN_FALL
    names = ["f1_macro", "mcc"]
    gaps = log.metrics.gaps("y", "p", metrics=names, adjust_for="country", **OPTIONS).collect()
    for name, row in zip(names, gaps.select("difference", "low", "high").rows(), strict=True):
        table = log.metrics.explain_change("y", "p", metric=name, among="country", **OPTIONS)
        effect = table.filter(kind="performance").select("effect", "low", "high").collect()
        assert row == pytest.approx(effect.row(0))
    assert gaps["unmatched_share"].to_list() == [0, 0]


def test_each_group_is_adjusted_against_the_rest_in_each_total():
    log = HIDDEN_FALL.with_columns(site=1)
    gaps = log.metrics.gaps(
        "y", "p", between="week", metrics="accuracy", adjust_for="country", by=rollup("site")
    )
    assert gaps.collect()["difference"].to_list() == pytest.approx([0.06, -0.06] * 2)


@pytest.mark.parametrize(
    ("metric", "message"),
    [("recall_each", "one for each class"), ("brier", "of scores"), ("coverage", "cannot change")],
)
def test_metrics_that_cannot_be_adjusted_are_rejected(metric, message):
    with pytest.raises(InputError, match=message):
        MIX_ONLY.metrics.gaps("y", "p", metrics=metric, adjust_for="country", **OPTIONS)


def test_adjust_for_needs_between():
    with pytest.raises(InputError, match="needs between"):
        MIX_ONLY.metrics.check("y", "p", at_least={"accuracy": 0.5}, adjust_for="country")


def test_the_prediction_is_no_key_to_adjust_for():
    with pytest.raises(InputError, match="'p' is the prediction"):
        MIX_ONLY.metrics.check("y", "p", at_least=BOUND, adjust_for="p", **OPTIONS)

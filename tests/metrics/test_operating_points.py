"""Metrics at k, at a false positive rate and at a precision, and the KS statistic."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.stats import ks_2samp
from sklearn.metrics import precision_recall_curve, roc_curve
from support.reference_metrics import RankedSample, compute_operating_points

import polars_f1
from polars_f1 import InputError
from polars_f1.cli.main import main

QUEUE_NAMES = ["precision_at_k", "recall_at_k", "lift_at_k"]
NAMES = [*QUEUE_NAMES, "recall_at_fpr", "recall_at_precision", "ks"]
PARAMETERS = {"k": 20, "max_fpr": 0.2, "min_precision": 0.6}
OPTIONS = {"metrics": NAMES, **PARAMETERS}


def generate_log(row_count=300, decimals=1, missing_rate=0.0):
    rng = np.random.default_rng(0)
    y = rng.random(row_count) < 0.3
    log = pl.DataFrame(
        {
            "y": y,
            "p": rng.normal(1.5 * y).round(decimals),
            "other": rng.normal(1.0 * y).round(decimals),
            "w": rng.uniform(0.2, 3, row_count),
            "n": rng.integers(0, 4, row_count),
            "group": rng.choice(3, row_count, p=[0.04, 0.36, 0.6]),
        }
    )
    return log.with_columns(
        pl.when(pl.Series(rng.random(row_count) >= missing_rate)).then(name) for name in "yp"
    )


def compute_by_brute_force(log, weight, **parameters):
    weights = log[weight].to_numpy() if weight else np.ones(len(log))
    outcomes = [weights * log["y"].eq_missing(y).to_numpy() for y in (True, False)]
    sample = RankedSample(*outcomes, weights, log["p"].to_numpy())
    values = compute_operating_points(sample, **parameters)
    return [float(values[name]) for name in NAMES]


@pytest.mark.parametrize("k", [1, 20, 0.15, 1000])
@pytest.mark.parametrize("weight", [None, "w"])
def test_values_match_brute_force(k, weight):
    log, parameters = generate_log(missing_rate=0.1), PARAMETERS | {"k": k}
    options = {"metrics": NAMES, "weight": weight, **parameters}
    actual = log.metrics.summary("y", "p", **options).select(NAMES).collect().row(0)
    assert actual == pytest.approx(compute_by_brute_force(log, weight, **parameters))
    table = log.metrics.summary("y", "p", by="group", **options).select("group", *NAMES)
    for group, *actual in table.with_columns(pl.col(NAMES).fill_null(np.nan)).collect().rows():
        expected = compute_by_brute_force(log.filter(group=group), weight, **parameters)
        assert actual == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_values_match_scikit_learn_and_scipy(sign):
    log = generate_log().with_columns(pl.col("p") * sign)
    actual = log.metrics.summary("y", "p", **OPTIONS).collect().row(0, named=True)
    fpr, tpr, _ = roc_curve(log["y"], log["p"], drop_intermediate=False)
    precision, recall, _ = precision_recall_curve(log["y"], log["p"])
    assert actual["recall_at_fpr"] == pytest.approx(tpr[fpr <= 0.2].max())
    assert actual["recall_at_precision"] == pytest.approx(recall[precision >= 0.6].max())
    samples = [log.filter(y=y)["p"] for y in (True, False)]
    assert actual["ks"] == pytest.approx(ks_2samp(*samples).statistic)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_expression_matches_summary(name, weight):
    log, options = generate_log(missing_rate=0.1), {"weight": weight, **PARAMETERS}
    expected = log.metrics.summary("y", "p", metrics=name, by="group", **options).collect()[name]
    expression = polars_f1.metric(name, "y", "p", **options).alias(name)
    actual = log.group_by("group").agg(expression).sort("group")[name]
    assert actual.to_list() == pytest.approx(expected.to_list())


def test_counts_match_repeated_rows_with_intervals():
    log = generate_log(missing_rate=0.1)
    repeated = log[np.repeat(np.arange(len(log)), log["n"])]
    actual = log.metrics.summary("y", "p", count="n", ci=0.95, **OPTIONS).collect()
    expected = repeated.metrics.summary("y", "p", ci=0.95, **OPTIONS).collect()
    assert actual.row(0) == pytest.approx(expected.row(0))


def test_unlabelled_rows_use_capacity_and_missing_scores_are_not_selected():
    log = pl.DataFrame({"y": [None, 1, 0, 1, 1], "p": [0.9, 0.8, 0.7, 0.6, None]})
    for k, expected in {1: (None, 0), 3: (1 / 2, 1 / 3), 5: (2 / 4, 2 / 3)}.items():
        table = log.metrics.summary("y", "p", metrics=QUEUE_NAMES[:2], k=k).collect()
        assert table.row(0)[:2] == pytest.approx(expected)


@pytest.mark.parametrize("row_count", [0, 3])
def test_values_without_positives(row_count):
    log = pl.DataFrame({"y": [False] * 3, "p": [0.1, 0.2, 0.3]}).head(row_count)
    table = log.metrics.summary("y", "p", ci=0.95, **OPTIONS).select(NAMES).collect()
    assert table.row(0) == (0 if row_count else None, *[None] * 5)


def test_approximate_values_are_within_their_error():
    log = generate_log(3000, decimals=9, missing_rate=0.1)
    exact = log.metrics.summary("y", "p", by="group", **OPTIONS).collect()
    binned = log.metrics.summary("y", "p", by="group", approximate=0.05, **OPTIONS).collect()
    for name in NAMES:
        assert ((exact[name] - binned[name]).abs() <= binned[f"{name}_error"] + 1e-12).all()
        assert binned[f"{name}_error"].max() > 0


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("precision_at_k", {}, "needs the parameter k"),
        ("recall_at_fpr", {}, "needs the parameter max_fpr"),
        ("recall_at_precision", {}, "needs the parameter min_precision"),
        *(("lift_at_k", {"k": k}, "k must be") for k in (0, -1, 2.5, True, "3", float("inf"))),
        ("recall_at_fpr", {"max_fpr": 2}, "max_fpr must be"),
        ("recall_at_precision", {"min_precision": 0}, "min_precision must be"),
        ("top_k_accuracy", {"k": 0.5}, "k must be a whole number, 1 or more"),
    ],
)
def test_invalid_parameter_is_named(name, parameters, message):
    with pytest.raises(InputError, match=message):
        generate_log().metrics.summary("y", "p", metrics=name, **parameters)


def test_command_parses_k_for_each_metric(tmp_path):
    path = tmp_path / "log.csv"
    pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.8, 0.7, 0.1]}).write_csv(path)
    arguments = ["summary", str(path), "y", "p", "--metric", "precision_at_k", "--format", "csv"]
    for k, expected in {"1": 1.0, "0.5": 0.5}.items():
        output = CliRunner().invoke(main, [*arguments, "--k", k]).stdout
        assert pl.read_csv(output.encode())["precision_at_k"].item() == expected
    assert "needs the parameter k" in CliRunner().invoke(main, arguments).output


def test_interval_is_null_where_the_threshold_is_not_estimable():
    options = {"metrics": NAMES[3:5], "max_fpr": 0.001, "min_precision": 1, "ci": 0.95}
    log = generate_log()
    row = log.metrics.summary("y", "p", **options).collect().row(0, named=True)
    for name in NAMES[3:5]:
        assert row[name] is not None
        assert row[f"{name}_low"] is row[f"{name}_high"] is None
    assert log.metrics.compare("y", "p", "other", **options).collect()["p_value"].null_count() == 2
    gaps = log.metrics.gaps("y", "p", between="group", **options).collect()
    assert gaps["p_value"].null_count() == len(gaps) > 0


@pytest.mark.parametrize("approximate", [False, True])
def test_compare_detects_a_better_model(approximate):
    log, options = generate_log(4000, decimals=3), OPTIONS | {"k": 0.2}
    table = log.metrics.compare("y", "other", "p", approximate=approximate, **options).collect()
    assert table["metric"].to_list() == NAMES
    assert (table["low"] > 0).to_list() == [True] * len(NAMES)


def test_totals_and_windows_match_their_rows():
    day = pl.date(2026, 1, 1 + pl.col("group"))
    log = generate_log(missing_rate=0.1).with_columns(day=day)
    options = OPTIONS | {"ci": 0.95}
    expected = log.metrics.summary("y", "p", **options).collect()
    for by in (polars_f1.rollup("group"), polars_f1.trailing("day", every="1d", period="3d")):
        table = log.metrics.summary("y", "p", by=by, **options).collect()
        actual = table.filter(support=expected["support"].item()).select(expected.columns)
        assert actual.row(0) == pytest.approx(expected.row(0))


def test_duplicates_in_a_cluster_do_not_narrow_the_interval():
    log, options = generate_log(2000, 3).with_row_index(), OPTIONS | {"k": 0.2, "ci": 0.95}
    expected = log.metrics.summary("y", "p", **options).collect()
    actual = pl.concat([log] * 4).metrics.summary("y", "p", cluster="index", **options).collect()
    for name in NAMES:
        widths = [
            (each[f"{name}_high"] - each[f"{name}_low"]).item() for each in (actual, expected)
        ]
        assert widths[0] == pytest.approx(widths[1], rel=0.25)


def test_labels_only_for_the_queue_are_rejected():
    log = generate_log(3000).with_columns(pl.when(pl.col("p") > 2).then("y"))
    with pytest.raises(InputError, match="depends on its prediction"):
        log.metrics.summary("y", "p", metrics="recall_at_k", k=100).collect()


def test_command_keeps_the_default_k_of_top_k_accuracy(tmp_path):
    path = tmp_path / "log.parquet"
    pl.DataFrame({"y": [0, 1, 2, 2], "p": [[0.5, 0.3, 0.2]] * 4}).write_parquet(path)
    arguments = ["summary", str(path), "y", "p", "--metric", "top_k_accuracy", "--format", "csv"]
    for options, expected in {(): 0.5, ("--k", "1"): 0.25}.items():
        output = CliRunner().invoke(main, [*arguments, *options]).stdout
        assert pl.read_csv(output.encode())["top_k_accuracy"].item() == expected

"""`approximate` bins the scores, and every result stays within its error bound."""

import numpy as np
import polars as pl
import pytest
from support.assertions import assert_frames_close

from polars_f1 import InputError, count_files
from polars_f1.spec.binning import parse_score_bits, quantize_score
from polars_f1.spec.frame import InputFrame

RANKING_NAMES = ["roc_auc", "average_precision", "partial_roc_auc"]
RANKING = {"metrics": RANKING_NAMES, "max_fpr": 0.3}
COARSE = 0.02


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < 0.3).astype(int)
    logit = rng.normal(y)
    return pl.DataFrame(
        {
            "y": y,
            "old": 1 / (1 + np.exp(-logit - rng.normal(size=len(y)))),
            "new": 1 / (1 + np.exp(-logit)),
            "seg": rng.choice(["a", "b", "c"], len(y)),
            "w": rng.random(len(y)),
        }
    )


@pytest.fixture
def path(log, tmp_path):
    log.write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def bin_scores(log):
    bits = parse_score_bits(COARSE)
    return log.with_columns(quantize_score(pl.col(name), bits) for name in ("old", "new"))


def test_summary_bounds_ranking_metrics_and_keeps_others_exact(log):
    options = {"metrics": [*RANKING_NAMES, "brier", "f1"], "max_fpr": 0.3, "threshold": 0.55}
    exact, binned = (
        log.metrics.summary("y", "new", by="seg", approximate=each, **options).collect()
        for each in (False, COARSE)
    )
    for name in RANKING_NAMES:
        assert ((binned[name] - exact[name]).abs() <= binned[f"{name}_error"]).all()
    assert_frames_close(binned.select("brier", "f1"), exact.select("brier", "f1"))
    assert binned["brier_error"].to_list() == [0, 0, 0]
    assert "f1_error" not in binned.columns


@pytest.mark.parametrize("error", [0.01, 0.001, 0.0001])
def test_error_bound_is_near_the_requested_error(log, error):
    bound = log.metrics.auc("y", "new", approximate=error).collect()["roc_auc_error"].item()
    assert error / 2 < bound < error * 2


@pytest.mark.parametrize("value", [0, 1, -0.1, float("nan"), "yes", None])
def test_invalid_approximate_is_rejected(log, value):
    with pytest.raises(InputError, match="approximate must be"):
        log.metrics.auc("y", "new", approximate=value)


@pytest.mark.parametrize("labels", [[0, 1, 2], [-1, 0, 1]])
def test_third_label_in_one_bin_is_rejected(labels):
    with pytest.raises(InputError, match="pos_label"):
        pl.DataFrame({"y": labels, "p": 0.5}).metrics.auc("y", "p", approximate=True).collect()


@pytest.mark.parametrize("options", [{}, {"by": "seg", "weight": "w"}])
def test_paired_interval_is_that_of_the_binned_scores_plus_the_error(log, options):
    is_missing = pl.int_range(pl.len()) % 50
    log = log.with_columns(pl.when(is_missing > 0).then("y"), pl.when(is_missing != 1).then("new"))
    options = options | RANKING | {"metrics": [*RANKING_NAMES, "roc_auc_each"]}
    table = log.metrics.compare("y", "old", "new", approximate=COARSE, **options).collect()
    expected = bin_scores(log).metrics.compare("y", "old", "new", **options).collect()
    assert (table["difference"] > 0).all()
    assert (table["high"] - table["error"]).to_list() == pytest.approx(
        expected["high"].to_list(), rel=1e-3
    )
    assert (table["p_value"] >= expected["p_value"]).all()


def test_gaps_are_within_their_error(log):
    exact, binned = (
        log.metrics.gaps("y", "new", between="seg", approximate=each, **RANKING).collect()
        for each in (False, COARSE)
    )
    assert ((binned["difference"] - exact["difference"]).abs() <= binned["error"]).all()
    assert ((binned["low"] < exact["low"]) & (binned["high"] > exact["high"])).all()


@pytest.mark.parametrize("end", ["", "_low", "_high"])
@pytest.mark.parametrize(("operator", "sign"), [("at_least", 1), ("at_most", -1)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc", {}),
        ("roc_auc", {"baseline": "old"}),
        ("roc_auc", {"between": "seg", "reference": "a"}),
        ("roc_auc_ratio", {"between": "seg", "reference": "a"}),
    ],
)
def test_gate_fails_where_the_exact_value_fails(log, name, options, operator, sign, end):
    def check_first(limit, approximate):
        arguments = options | {operator: {name + end: limit}, "approximate": approximate}
        return log.metrics.check("y", "new", raise_on_failure=False, **arguments).row(0, named=True)

    value = check_first(0.5, False)["value"]
    result = check_first(value + sign * 1e-6, 0.005)
    assert result["passed"] is False
    assert check_first(value - sign * 4 * result["error"], 0.005)["passed"]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_binned_counts_keep_their_error_bound_when_stored(log, path, suffix):
    counts = count_files(path, "y", "new", by="seg", approximate=COARSE)
    stored_path = path.with_name(f"counts.{suffix}")
    getattr(counts, f"write_{suffix}")(stored_path)
    expected = log.metrics.summary("y", "new", approximate=COARSE, ci=0.95, **RANKING)
    assert len(counts) < len(log) / 5
    for table in (counts, count_files(stored_path, "y", "new"), counts.metrics.counts("y", "new")):
        assert_frames_close(table.metrics.summary("y", "new", ci=0.95, **RANKING), expected)


@pytest.mark.parametrize(
    "query",
    [
        lambda m: m.summary("y", "new", metrics="f1", threshold=0.3),
        lambda m: m.confusion_matrix("y", "new", threshold=0.3),
        lambda m: m.auc("y", pl.col("new") + pl.col("y")),
        lambda m: m.calibration("y", "new"),
        lambda m: m.threshold_curve("y", "new"),
    ],
)
def test_binned_counts_reject_other_uses_of_scores(path, query):
    with pytest.raises(InputError, match="needs exact scores"):
        query(count_files(path, "y", "new", approximate=True).metrics)


def test_counts_with_different_bins_cannot_be_stacked(path):
    counts = pl.concat(count_files(path, "y", "new", approximate=each) for each in (True, COARSE))
    with pytest.raises(InputError, match="same value of approximate"):
        counts.metrics.auc("y", "new").collect()


def test_cache_distinguishes_bins(path):
    sizes = [
        len(count_files(path, "y", "new", approximate=each, cache=path.with_name("cache")))
        for each in (COARSE, 0.001, False)
    ]
    assert sizes[0] < sizes[1] < sizes[2]


def test_binning_keeps_float_labels(tmp_path):
    pl.DataFrame({"y": [17.0, 19.0], "p": 0.3}).write_parquet(tmp_path / "log.parquet")
    assert count_files(tmp_path, "y", "p", approximate=0.1)["y"].to_list() == [17, 19]


def test_only_plain_scans_are_repeated(log, path):
    scan = pl.scan_parquet(path)
    for frame in (log, log.lazy(), scan, scan.select("y", "new")):
        assert InputFrame(frame).can_scan_again
    for frame in (scan.select(pl.col("y").shuffle()), scan.join(scan, on="w"), scan.unique()):
        assert not InputFrame(frame).can_scan_again


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("approximate", [True, 0.01])
@pytest.mark.parametrize("metric", ["log_loss", "brier", "ece"])
def test_pointwise_metrics_of_binned_counts_are_within_their_bound(
    tmp_path, metric, approximate, dtype
):
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.beta(0.5, 0.5, 3_000), [0, 1, 0.2, 0.5, 0.8]])
    log = pl.DataFrame({"y": rng.random(len(scores)) < scores, "a": scores, "b": scores**1.5})
    log = log.cast({"a": dtype, "b": dtype})
    log.write_parquet(path := tmp_path / "log.parquet")
    counts = count_files(path, "y", "a", "b", approximate=approximate)
    exact, binned = (
        each.metrics.summary("y", "a", metrics=metric, ci=0.95).collect().row(0, named=True)
        for each in (log, counts)
    )
    assert 0 < abs(binned[metric] - exact[metric]) <= binned[f"{metric}_error"]
    assert binned[f"{metric}_error"] < (0.005 if approximate is True else 0.3)
    assert binned[f"{metric}_high"] >= exact[f"{metric}_high"] - 1e-4
    exact, binned = (
        each.metrics.compare("y", "a", "b", metrics=metric).collect().row(0, named=True)
        for each in (log, counts)
    )
    assert abs(binned["difference"] - exact["difference"]) <= binned["error"]


def test_bins_of_a_scan_are_merged_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("polars_f1.aggregation.score_bins.BATCH_ROWS", 100)
    index = pl.int_range(2_000)
    log = pl.select(key=(index % 3).cast(pl.String), y=index % 7 % 2, s=index * 37 % 500 / 500)
    log.write_parquet(path := tmp_path / "log.parquet")
    expected, actual = (
        frame.metrics.auc("y", "s", by="key", approximate=True).collect()
        for frame in (log, pl.scan_parquet(path))
    )
    assert_frames_close(actual, expected)

"""Real logs give the results that their sources published."""

import polars as pl
import pytest
from support.registry import SCORE_NAMES

DIAGNOSES = ["1dAVb", "RBBB", "LBBB", "SB", "AF", "ST"]


def read_published_results(logs, file):
    return pl.read_csv(logs / "published.csv").filter(file=file).rows(named=True)


@pytest.mark.parametrize(("file", "values"), [("two_class.csv", 23), ("hpc_cv.csv", 56)])
def test_single_label(logs, file, values):
    log = pl.read_csv(logs / file)
    scores = {name[2:]: name for name in log.columns if name.startswith("p_")}
    rows = read_published_results(logs, file)
    assert len(rows) == values
    for row in rows:
        name, *words = row["metric"].replace("f0.5", "fbeta").split()
        suffixes = ("micro", "macro", "weighted", "ovo", "linear", "quadratic")
        name += next((f"_{word}" for word in words if word in suffixes), "")
        positive = "Class1" if "pos=Class1" in words else None
        part = log.filter(fold=row["slice"][5:]) if row["slice"].startswith("fold=") else log
        table = part.metrics.summary(
            "y_true",
            scores.get(positive, scores) if name in SCORE_NAMES else "y_pred",
            metrics=name,
            labels=list(scores) if name.startswith("kappa_") else None,
            pos_label=positive,
            weight="weight" if "sample_weight" in row["slice"] else None,
            beta=0.5,
        )
        expected = pytest.approx(row["published"], abs=row["tolerance"])
        assert table.collect()[name].item() == expected, row


@pytest.mark.parametrize("form", ["lists", "mappings"])
def test_multilabel(logs, form):
    rows = read_published_results(logs, "ecg_multilabel.parquet")
    targets = ["y_true", "y_pred"]
    if form == "mappings":
        targets = [{name: f"{side}_{name}" for name in DIAGNOSES} for side in ("true", "pred")]
    log = pl.scan_parquet(logs / "ecg_multilabel.parquet")
    report = log.metrics.report(*targets, metrics=[row["metric"] for row in rows]).collect()
    assert len(rows) == 48
    for row in rows:
        value = report.filter(label=row["slice"].removeprefix("label="))[row["metric"]].item()
        assert value == pytest.approx(row["published"], abs=row["tolerance"]), row

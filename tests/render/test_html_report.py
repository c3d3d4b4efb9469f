"""The HTML report as a whole: its inputs, its sections and its command."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.io.plugins import register_io_source
from sklearn.metrics import fbeta_score, recall_score
from support.assertions import get_single_row
from support.logs import generate_random_log
from support.pages import (
    corrupt_predictions,
    extract_text,
    generate_seeded_log,
    generate_spam_log,
    get_finding,
    list_kinds,
)

from benchmarks.logs import generate_tagged_sentences
from benchmarks.simulations.models import predict_labels
from polars_f1 import InputError, entities, html_report, to_label
from polars_f1.cli.main import main


def test_one_pass_gives_every_section():
    log = corrupt_predictions(generate_seeded_log(), (pl.col("a") == 1) & (pl.col("b") == 2))
    reads = []

    def read_batches(columns, *_):
        reads.append(columns)
        yield log.select(columns)

    source = register_io_source(read_batches, schema=log.schema)
    page = html_report(source, "y", "p", by=["day", *"ab"])
    assert len(reads) == 1
    row = get_single_row(log.metrics.summary("y", "p", ci=0.95))
    low, high = row["f1_macro_low"], row["f1_macro_high"]
    assert f"Macro F1 {row['f1_macro']:.3f} {low:.3f}\N{EN DASH}{high:.3f}" in extract_text(page)
    assert list_kinds(page) == ["headline", "weak_segment"]
    assert page.findings[1]["text"].startswith("Where a is 1 and b is 2,")
    assert "2027-01-01 to 2027-03-31" in extract_text(page)
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))
    assert pickle.loads(pickle.dumps(page)).findings == page.findings


@pytest.mark.parametrize("classes", [36, 300])
def test_small_class_with_low_recall_is_reported(classes):
    log = generate_seeded_log(60_000, classes, 0.98).select(
        pl.format("c{}", name).alias(name) for name in "yp"
    )
    small = pl.DataFrame({"y": "z", "p": ["z"] * 76 + ["c7"] * 24})
    page = html_report(pl.concat([log, small]), "y", "p")
    assert get_finding(page, "low_recall")["text"].startswith(
        "The model misses 24 of the 100 rows of class “z” (24.0%). "
        "Of those, 100% are predicted as class “c7”."
    )
    assert "F1 z often missed" in extract_text(page, "classes")
    assert {"z", "c7"} <= set(extract_text(page, "matrix").split())


def test_small_segment_that_is_all_wrong():
    is_first = pl.int_range(pl.len()) < 28
    log = generate_seeded_log().with_columns(a=pl.when(is_first).then(9).otherwise("a"))
    log = corrupt_predictions(log, pl.col("a") == 9, 1)
    finding = get_finding(html_report(log, "y", "p", by=[*"abc"]), "weak_segment")
    assert finding["text"].startswith("Where a is 9, the model is wrong on 100% of the rows")
    sets = log.with_columns(pl.concat_list(name) for name in "yp")
    finding = get_finding(html_report(sets, "y", "p", by=[*"abc"]), "weak_segment")
    assert finding["text"].startswith("Where a is 9, the micro F1 is 0.000")


def test_untestable_results_are_marked_untested():
    for log in (generate_seeded_log().clear(), generate_seeded_log(50).with_columns(y=None)):
        page = html_report(log, "y", "p", by=["day", "a"], baseline="old")
        assert list_kinds(page) == ["no_data"]
        assert "stands out" not in page
    options = {"by": ["day", "b"], "baseline": "old", "cluster": "a"}
    assert "stands out" not in html_report(generate_seeded_log(2_000), "y", "p", **options)
    page = html_report(generate_seeded_log(6), "y", "p", by="c")
    assert "too little data" in extract_text(page, "segments")


def test_rare_class_is_in_the_headline():
    log = pl.DataFrame({"y": ["fraud", "ok", "ok"], "p": ["ok", "ok", None], "n": [52, 199_942, 6]})
    page = html_report(log, "y", "p", count="n")
    assert page.findings[0]["text"].startswith(
        "The model finds none of the 52 rows of class “fraud”"
    )
    assert "6 rows (0.003%)" in get_finding(page, "missing_predictions")["text"]
    assert "Accuracy, all classes 0.9997" in extract_text(page)


@pytest.mark.parametrize("empty_text", ["", " "])
def test_empty_text_as_a_label(empty_text):
    log = pl.DataFrame({"y": ["a", "b", empty_text], "p": ["a", "b", "a"], "n": [50, 50, 7]})
    page = html_report(log, "y", "p", count="n")
    assert get_finding(page, "empty_label")["data"] == {"empty_truths": 7, "empty_predictions": 0}
    assert "No row lacks" not in page


@pytest.mark.parametrize("labels", [[3], [3, 4]])
def test_labels_restrict_every_section(labels):
    is_elsewhere = (pl.col("y") > 5) & (pl.col("p") > 5) & (pl.col("a") == 0)
    log = corrupt_predictions(generate_seeded_log(), is_elsewhere, 0.9)
    page = html_report(log, "y", "p", labels=labels, by=["day", "a"], baseline="old")
    assert list_kinds(page) == ["headline"]
    assert "Classes Only 3" in extract_text(page, "about")
    assert "Accuracy" not in extract_text(page)
    assert ("Macro" in extract_text(page)) == (len(labels) > 1)
    assert len(re.findall('<th scope="row"><span>', page)) == len(labels) + 1


def test_metric_of_one_class_and_its_parameters():
    log = generate_seeded_log(2_000, classes=2)
    headline = html_report(log, "y", "p", metric="recall", pos_label=0, by="day").findings[0]
    assert headline["data"]["value"] == pytest.approx(recall_score(log["y"], log["p"], pos_label=0))
    assert headline["text"].count("recall for class “0” is") == 1
    headline = html_report(log, "y", "p", metric="fbeta", beta=2, by="a").findings[0]
    assert headline["data"]["value"] == pytest.approx(fbeta_score(log["y"], log["p"], beta=2))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("roc_auc", "is a metric of scores"),
        ("prevalence_macro", "has no direction"),
        ("f1_each", "a value for each class"),
        ("recall", "pos_label"),
        ("f2", "Unknown metric"),
    ],
)
def test_invalid_metric_is_refused(metric, message):
    with pytest.raises(InputError, match=message):
        html_report(generate_seeded_log(100), "y", "p", metric=metric)


def test_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = generate_spam_log(2_000)
    log.write_csv("log.csv")
    log.write_parquet("log.parquet")
    for name in ("log.csv", "log.parquet"):
        line = f"html {name} y s --threshold 0.5 --pos-label spam --metric recall"
        options = {"threshold": 0.5, "pos_label": "spam", "metric": "recall", "source": name}
        page = html_report(log, "y", "s", **options)
        assert CliRunner().invoke(main, line).stdout == page
    assert json.loads(CliRunner().invoke(main, f"{line} --format json").stdout) == page.findings
    CliRunner().invoke(main, f"{line} --output findings.json")
    assert json.loads(Path("findings.json").read_text()) == page.findings
    result = CliRunner().invoke(main, f"{line} --output r.pdf")
    assert (result.exit_code, Path("r.pdf").exists()) == (2, False)
    assert "log.parquet" in html_report(pl.scan_parquet("log.parquet"), "y", "y")
    assert "hunter2" not in html_report(log, "y", "y", source="s3://me:hunter2@bucket/logs")


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_command_keeps_the_scores_of_argmax(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = generate_spam_log(500).with_columns(h=1 - pl.col("s"))
    log.write_csv("log.csv")
    log.write_parquet("log.parquet")
    output = CliRunner().invoke(main, f"html {name} y spam=s,ham=h --argmax").stdout
    assert output == html_report(log, "y", {"spam": "s", "ham": "h"}, source=name)
    assert "ROC AUC" in extract_text(output, "scores")


def test_baseline_that_is_better_for_one_class():
    log = generate_seeded_log()
    predictions = predict_labels(np.random.default_rng(2), log["y"].to_numpy(), 10, 0.97)
    log = corrupt_predictions(log.with_columns(p=predictions), pl.col("y") == 4, 0.3)
    page = html_report(log, "y", "p", baseline="old")
    assert "better than the baseline" in get_finding(page, "baseline_difference")["text"]
    assert "For class “4”" in get_finding(page, "class_regression")["text"]


def test_uniformly_worse_model_has_no_segment_regression():
    log = corrupt_predictions(generate_seeded_log(), pl.lit(True), 0.1)
    page = html_report(log, "y", "p", baseline="old", by=[*"abc"])
    assert get_finding(page, "baseline_difference")["data"]["is_worse"]
    assert "segment_regression" not in list_kinds(page)


def test_baseline_that_lacks_predictions():
    log = generate_seeded_log(2_000).with_columns(old=pl.when(pl.int_range(2_000) >= 700).then("p"))
    finding = get_finding(html_report(log, "y", "p", baseline="old"), "baseline_difference")
    assert "no prediction for 700 rows" in finding["text"]


def test_entities():
    log = generate_tagged_sentences(1_000).with_columns(lang=pl.int_range(1_000) % 5)
    no_entities = pl.col("y").list.eval(pl.element().str.replace(".+", "O"))
    log = log.with_columns(p=pl.when(lang=3).then(no_entities).otherwise("p"))
    page = html_report(log, entities("y"), entities("p"), by="lang", baseline=entities("y"))
    assert page.findings[0]["text"].count(" entities") == 1
    regression = get_finding(page, "segment_regression")["data"]
    assert (regression["segment"], regression["candidate"]) == ([{"key": "lang", "value": 3}], 0)
    assert {"missed", "invented"} <= set(extract_text(page, "matrix").split())


def test_shortened_names_stay_distinct():
    names = [f"{'a' * 200}{middle}{'z' * 200}" for middle in ("ONE", "TWO")]
    page = html_report(pl.DataFrame({"y": names}), "y", "y")
    for section in ("classes", "matrix"):
        assert re.findall("ONE|TWO", extract_text(page, section)) == ["ONE", "TWO"]


def test_stored_counts_give_the_same_results():
    log = generate_random_log(300).rename({"seg": "support"})
    stored = log.metrics.counts("y", "p", by="support", weight="w").collect()
    pages = (
        html_report(log, "y", "p", by="support", weight="w"),
        html_report(stored, "y", "p", by="support"),
    )
    assert len({page.partition('id="about"')[0] for page in pages}) == 1


def test_label_sets_and_invalid_labels():
    log = generate_random_log(100)
    sets = html_report(log, {"one": pl.col("y") == 1}, {"one": to_label("s", 0.7)}, by="seg")
    assert ("wholly right" in sets, "<h2>Confusion matrix" in sets) == (True, False)
    with pytest.raises(InputError, match=r"^column 's' holds fractional"):
        html_report(log, "y", "s")


def test_page_size_is_bounded():
    long = [pl.format('"' * 500 + "{}", name).alias(name) for name in "ypq"]
    log = generate_random_log(600, classes=3000).select("y", "p", "q").with_columns(long)
    keys = [pl.col("q").alias(f"key {number}") for number in range(30)]
    assert len(html_report(log, "y", "p", by=keys).encode()) < 3_000_000


@pytest.mark.parametrize("keys", [[1.0, float("nan")], [[1], [2]], [{"a": 1}, None], [b"a", b"b"]])
def test_keys_of_any_type(keys):
    log = pl.DataFrame({"y": [0, 1], "key": keys})
    assert f"{keys[0]} 1.000" in extract_text(html_report(log, "y", "y", by="key"))

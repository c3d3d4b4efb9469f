"""Invalid input raises at call time if the schema shows it, and otherwise at collect time."""

import math
from datetime import date

import polars as pl
import pytest

import polars_f1
from polars_f1 import InputError, class_scores, cube, metric, rollup, to_label, trailing

LOG = pl.DataFrame(
    {
        "y": [0, 1, 2],
        "p": [0, 1, 1],
        "text": ["a", "b", "c"],
        "enum": pl.Series(["a", "b", "a"], dtype=pl.Enum(["a", "b"])),
        "score": [0.2, 0.8, 1.0],
        "day": [date(2027, 1, 1)] * 3,
        "sets": [[0], [1], []],
        "label": [1, 1, 1],
    }
)
METRICS = LOG.metrics
ONE_HOT = pl.DataFrame({"y": [[0, 1], [1, 0]] * 5, "s": [0.9, 0.1] * 5}).metrics
STORED = METRICS.counts("y", "p").collect().metrics


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: METRICS.report("y", "nope"), "no column 'nope'. The columns are 'y', 'p'"),
        (lambda: METRICS.report("y", pl.col("nope") + 1), "no column 'nope'"),
        (lambda: METRICS.report("y", "p", by="nope"), "by: there is no column"),
        (lambda: METRICS.report("y", [0, 1, 1]), "column name or an expression, not list"),
        (lambda: METRICS.report("y", pl.col("y", "p")), "must be one column"),
        (lambda: METRICS.report("y", "text"), "Text labels never equal numbers"),
        (lambda: METRICS.report("day", "day"), "'day' is Date"),
        (lambda: METRICS.report("y", "p", metrics="f2"), "Unknown metric 'f2'.*'precision'"),
        (lambda: METRICS.report("y", "p", metrics="accuracy"), "a metric for summary"),
        (lambda: METRICS.report("y", "p", metrics=[]), "at least one metric"),
        (lambda: METRICS.summary("y", "p", metrics="F1_macro"), "Did you mean 'f1_macro'"),
        (lambda: METRICS.summary("y", "p", metrics="f1_samples"), "one label a row"),
        (lambda: METRICS.summary("y", "p", metrics="f1_each"), "Use report"),
        (lambda: METRICS.summary("text", "text", metrics="f1"), "pos_label"),
        (lambda: METRICS.summary("y", "p", metrics="f1", pos_label="1"), "'1' cannot be a label"),
        (lambda: METRICS.report("y", "p", labels=[1.5]), "1.5 cannot be a label"),
        (lambda: METRICS.report("y", "p", labels=[2**70]), "cannot be a label of type Int64"),
        (lambda: METRICS.report("enum", "enum", labels=["z"]), "The classes are 'a', 'b'"),
        (lambda: METRICS.report("y", "p", labels=[1, 1]), "more than once"),
        (lambda: METRICS.report("y", "p", labels=[]), "is empty"),
        (lambda: METRICS.report("y", "p", labels=[None]), "None cannot be a label"),
        (lambda: METRICS.report("y", "p", by="label"), r"\.alias\('label_key'\)"),
        (lambda: METRICS.report("y", "p", by=["text", "text"]), "already has a column 'text'"),
        (lambda: METRICS.report("y", "p", weight="text"), "must hold numbers"),
        (lambda: METRICS.report("y", "p", beta=-1), "beta"),
        (lambda: METRICS.report("y", "p", zero_division="warn"), "None, 0, 1"),
        (lambda: METRICS.report("y", "p", ci=95), "such as 0.95"),
        (lambda: METRICS.confusion_matrix("y", "p", normalize="rows"), "'true', 'pred', 'all'"),
        (lambda: METRICS.confusion_matrix("y", "p", labels=range(5001)), "limit is 5,000"),
        (lambda: METRICS.confusion_matrix("sets", "sets"), "'tp', 'fp', 'fn', 'tn'"),
        (
            lambda: METRICS.confusion_matrix("y", "p").metrics.report("y_true", "y_pred"),
            "count= in Python",
        ),
        (lambda: METRICS.counts(), "needs the columns"),
        (lambda: METRICS.counts("y", pl.col("score").round(1)), r"\.alias\("),
        (lambda: METRICS.counts("y", by=rollup("text")), "plain keys"),
        (lambda: STORED.report("y", "p", weight="p"), "counts table"),
        (lambda: STORED.report("y", "p", count="p"), "counts table"),
        (lambda: STORED.report("y", pl.col("p") > pl.col("p").median()), "across rows"),
        (lambda: STORED.report("y", pl.col("p").max().over("y")), "across rows"),
        (lambda: METRICS.report("sets", "p"), "holds sets of labels"),
        (lambda: METRICS.report({"a": "y"}, {"b": "p"}), "same labels"),
        (lambda: METRICS.summary("sets", "sets", metrics="mcc"), "one label a row"),
        (
            lambda: METRICS.report("y", "p", by=cube(*[pl.lit(1).alias(c) for c in "abcdefghij"])),
            "limit",
        ),
        (lambda: METRICS.report("y", "p", by=trailing("day", every="1d", period="1001d")), "limit"),
        (lambda: METRICS.report("y", "p", by=trailing("y", every="1d", period="7d")), "Date or a"),
        (
            lambda: METRICS.report("y", "p", by=trailing("day", every="1h", period="2h")),
            "too coarse",
        ),
        (lambda: trailing("day", every="2d", period="7d"), "whole multiple"),
        (lambda: trailing("day", every="1d", period="1mo"), "whole multiple"),
        (lambda: trailing("day", every="daily", period="7d"), "not a length of time"),
        (lambda: METRICS.report("y", to_label("text")), "cannot be computed"),
        (lambda: METRICS.report("y", to_label({0: "text", 1: "text"})), "cannot be computed"),
        (lambda: METRICS.report("y", to_label("nope")), "no column 'nope'"),
        (lambda: to_label("score", math.nan), "must be a number"),
        (lambda: to_label("score", None), "no threshold meets"),
        (lambda: METRICS.report("y", "p", pos_label=1), "only with threshold"),
        (lambda: METRICS.report("text", "score", threshold=0.5), "pos_label"),
        (lambda: METRICS.report("y", "text", threshold=0.5), "must hold numbers"),
        (lambda: METRICS.report("y", "score", threshold="text"), "must hold numbers"),
        (lambda: METRICS.report("y", "score", threshold=math.nan), "must be a number"),
        (lambda: METRICS.report("sets", "score", threshold=0.5), "map each label"),
        (lambda: METRICS.report("y", {0: "score"}, threshold=0.5), "highest wins"),
        (lambda: METRICS.compare("y", "p", "score", threshold={"p": 1}), "each model's name"),
        (
            lambda: METRICS.check("y", "score", at_least={"accuracy": 0.5}),
            "^column 'score' holds fract",
        ),
        (lambda: polars_f1.format_report(METRICS.report("y", "score")), "^column 'score' holds"),
        (
            lambda: polars_f1.format_matrix(METRICS.confusion_matrix("y", "score")),
            "^column 'score'",
        ),
        (lambda: to_label({"a": "score"}, 0.5), "no threshold"),
        (lambda: METRICS.compare("y", "p", "p", metrics="tp_each"), "is a count"),
        (lambda: polars_f1.Metrics({"y": [1]}), "Polars DataFrame"),
    ],
)
def test_errors_raised_at_call_time(call, message):
    with pytest.raises(InputError, match=message):
        call()


def report_with_column(values, role):
    return LOG.with_columns(bad=pl.Series(values)).metrics.report("y", "p", **{role: "bad"})


def report_concatenated(*frames):
    return pl.concat([frame.lazy() for frame in frames], how="diagonal").metrics.report("y", "p")


@pytest.mark.parametrize(
    ("engine", "is_deferred"), [("streaming", False), ("in-memory", False), ("streaming", True)]
)
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda: METRICS.report("y", "score"), "'score' holds fractional.*to_label"),
        (lambda: METRICS.report("y", pl.col("p") * math.inf), "infinite"),
        (lambda: METRICS.confusion_matrix("score", "p"), "'score' holds fractional"),
        (lambda: METRICS.report("y", pl.col("p") * 1e30), "beyond Int64"),
        (lambda: report_with_column([1.0, -1.0, 5.0], "weight"), "weight column 'bad'"),
        (lambda: report_with_column([1.0, None, 1.0], "weight"), "weight column 'bad'"),
        (lambda: report_with_column([1.0, math.nan, 1.0], "weight"), "weight column 'bad'"),
        (lambda: report_with_column([1.0, math.inf, 1.0], "weight"), "weight column 'bad'"),
        (lambda: report_with_column([1.0, 0.5, 1.0], "count"), "count column 'bad'"),
        (lambda: report_with_column([1, -1, 1], "count"), "count column 'bad'"),
        (lambda: report_with_column([1, None, 1], "count"), "count column 'bad'"),
        (
            lambda: report_concatenated(
                METRICS.counts("y", "p"), METRICS.counts("y", "p", weight="score")
            ),
            "unweighted",
        ),
        (lambda: report_concatenated(METRICS.counts("y", "p"), LOG), "cannot be stacked"),
        (lambda: METRICS.summary("y", "p", metrics="f1"), "not 0/1 or -1/1"),
        (
            lambda: METRICS.summary(pl.col("p") + 1, pl.col("p") + 1, metrics="f1"),
            "not 0/1 or -1/1",
        ),
        (lambda: METRICS.summary("y", "p", metrics="f1", by="text"), "not 0/1 or -1/1"),
        (lambda: METRICS.summary("text", "text", metrics="f1", pos_label="A"), "occurs nowhere"),
        (lambda: METRICS.report(pl.concat_list("p", "p", 0), "sets"), "indicator vectors"),
        (lambda: pl.DataFrame({"y": [[0, 1], [1, 0]] * 5}).metrics.report("y", "y"), "indicator"),
        (lambda: ONE_HOT.auc("y", {0: "s", 1: "s"}), "indicator vectors"),
        (lambda: ONE_HOT.best_threshold("y", "s", pos_label=1, thresholds=[0]), "indicator"),
        (
            lambda: METRICS.summary(2 * pl.col("p").clip(0, 1) - 1, to_label("score")),
            "True and False",
        ),
        (
            lambda: METRICS.summary(pl.col("p").clip(0, 1) + 1, to_label("score"), by=pl.lit(0)),
            "other than 1 and",
        ),
        (lambda: METRICS.report("y", "p", by=pl.lit(0), weight=pl.col("y") - 1), "weight column"),
        (
            lambda: METRICS.summary("y", to_label("score"), metrics="fpr", pos_label=2),
            "other than 1",
        ),
        (lambda: METRICS.report("y", to_label("score"), by="y").filter(y=0), "other than 1"),
        (lambda: METRICS.worst_slices("y", to_label("score"), among="text"), "other than 1"),
        (lambda: METRICS.report("y", "score", threshold=0.5), "not 0/1 or -1/1"),
        (lambda: METRICS.report("text", "score", threshold=0.5, pos_label="z"), "occurs nowhere"),
        (
            lambda: METRICS.confusion_matrix("y", "p", labels=range(5000), by="text"),
            "in all slices",
        ),
        (lambda: METRICS.auc("sets", "score", pos_label=7), "occurs nowhere"),
        (lambda: METRICS.report({"a": "y"}, {"a": "p"}), "'y' must hold 0 or 1"),
        (lambda: METRICS.report(pl.concat_list("score"), "sets"), "fractional"),
    ],
)
def test_errors_raised_at_collect_time(table, message, engine, is_deferred, monkeypatch):
    if not is_deferred:  # The optimiser must keep the assertions in the plan of a large frame.
        monkeypatch.setattr("polars_f1._polars.MAX_SMALL_FRAME_ROWS", -1)
    lazy = table()
    for query in (lazy, lazy.select(pl.len()), lazy.head(1)):
        with pytest.raises(InputError, match=message) as raised:
            query.collect(engine=engine)
        assert type(raised.value) is InputError
        assert "\n" not in str(raised.value)


def test_filter_pushdown_does_not_skip_validation():
    with pytest.raises(InputError, match="fractional"):
        METRICS.confusion_matrix("y", "score").filter(y_true=2).collect()


def test_a_positive_class_may_be_absent_from_one_slice_or_from_one_class_data():
    table = METRICS.summary("text", "text", metrics="f1", pos_label="a", by="y").collect()
    assert table["f1"].to_list() == [1, None, None]
    alone = LOG[1:2].metrics.summary("text", "text", metrics="tn", pos_label="a").collect()
    assert alone["tn"].item() == 1


@pytest.mark.parametrize("pos_label", ["Fraud", "fraud ", "FR AUD"])
def test_a_misspelled_pos_label_is_an_error(pos_label):
    log = pl.DataFrame({"y": ["fraud"] * 4, "s": 0.1})
    options = {"threshold": 0.5, "pos_label": pos_label}
    for table in (
        log.metrics.summary("y", "s", **options),
        log.metrics.summary("y", "y", metrics="tn", pos_label=pos_label),
        log.metrics.summary("y", "s", metrics="brier", pos_label=pos_label),
        log.metrics.auc("y", "s", pos_label=pos_label),
        log.lazy().select(metric("accuracy", "y", "s", **options)),
        log.lazy().select(metric("brier", "y", "s", pos_label=pos_label)),
    ):
        with pytest.raises(InputError, match="occurs nowhere"):
            table.collect()
    no_positives = log.with_columns(y=pl.lit("ok"))
    assert no_positives.select(metric("accuracy", "y", "s", **options)).item() == 1


@pytest.mark.parametrize("dtype", [pl.Array(pl.Int64, 3), pl.List(pl.Int64)])
def test_bare_integer_vectors_are_not_read_as_scores(dtype):
    log = pl.DataFrame({"y": [0, 1], "top": pl.Series([[0, 2, 1], [1, 2, 0]], dtype=dtype)})
    with pytest.raises(InputError, match=r"class ids.*class_scores"):
        log.metrics.summary("y", "top", metrics="top_k_accuracy", k=1)
    table = log.metrics.summary("y", class_scores("top"), metrics="top_k_accuracy", k=1)
    assert table.collect()["top_k_accuracy"].item() == 0.5

"""Charts render, and show what their tables hold."""

import subprocess
import sys
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert
from support.logs import generate_random_log

from polars_f1 import InputError, plot, rollup

KEY = 'a.b[0] "\\'
NAMES = {0: "</script><b>", 1: "猫 'datum.x' \\", 2: "long " * 60, 3: None}
LOG = generate_random_log(300).with_columns(
    pl.col("y", "p", "q").replace_strict(NAMES),
    pl.col("seg").replace({"u": None, "v": "<!--"}).alias(KEY),
    when=pl.datetime(2027, 1, 1 + pl.int_range(300) % 5, time_zone="Asia/Tokyo"),
    is_late=pl.int_range(300) >= 150,
)
CHARTS = {
    "matrix": lambda m, by: plot.confusion_matrix(m.confusion_matrix("y", "p", by=by)),
    "shares": lambda m, by: plot.confusion_matrix(m.confusion_matrix("y", "p", normalize="all"), 2),
    "report": lambda m, by: plot.report(m.report("y", "p", by=by, ci=0.9, metrics=["f1", "tp"])),
    "summary": lambda m, by: plot.summary(m.summary("y", "p", by=by, ci=0.9, metrics="mcc")),
    "time": lambda m, by: plot.summary(m.summary("y", "p", by=["when", *by], ci=0.9)),
    "curve": lambda m, by: plot.threshold_curve(
        m.threshold_curve("y", "s", by=by, pos_label=NAMES[0])
    ),
    "compare": lambda m, by: plot.compare(m.compare("y", "p", "q", by=by, metrics="f1_each")),
    "models": lambda m, by: plot.compare(m.compare("y", "p", ["q", "y"], by=by)),
    "gaps": lambda m, by: plot.gaps(m.gaps("y", "p", between="when", by=by, metrics="f1_each")),
    "change": lambda m, by: plot.explain_change(
        m.explain_change("y", "p", between="is_late", reference=False, by=KEY if by else None).drop(
            "is_late"
        )
    ),
    "calibration": lambda m, by: plot.calibration(
        m.calibration("y", pl.col("s") / 2, by=by, pos_label=NAMES[0])
    ),
}


def extract_texts(chart):
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    found = ["".join(node.itertext()) for node in svg.iterfind(".//{*}text")]
    return [text.replace("\N{WORD JOINER}", "") for text in found]


def extract_mark_data(chart):
    (values,) = (rows for rows in chart.to_dict()["datasets"].values() if rows != [{}])
    return pl.DataFrame(values, infer_schema_length=None)


@pytest.mark.parametrize("name", CHARTS)
def test_special_characters_are_escaped(name):
    chart = CHARTS[name](LOG.metrics, [rollup(KEY)])
    rendered = extract_texts(chart)
    assert (NAMES[0] if name == "shares" else f"{KEY}='<!--'") in rendered
    page = chart.to_html()
    assert "</script><b>" not in page
    assert "<!--" not in page


@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
@pytest.mark.parametrize("rows", [False, pl.col("y").is_null(), pl.col("y") == NAMES[0]])
def test_empty_null_and_one_class_tables(chart, rows):
    assert extract_texts(chart(LOG.filter(rows).with_columns(p="y").metrics, []))


def test_the_matrix_has_true_classes_as_rows_in_the_tables_order(two_class_log):
    chart = plot.confusion_matrix(
        two_class_log.metrics.confusion_matrix("y", "p", labels=["b", "a"])
    )
    expected = [("b", "b", "2"), ("b", "a", ""), ("a", "b", "1"), ("a", "a", "1")]
    assert extract_mark_data(chart)["row", "column", "text"].rows() == expected
    assert "b a Predicted class b a True class" in " ".join(extract_texts(chart))


def test_classes_beyond_the_limit_are_grouped():
    log = generate_random_log(20_000, classes=1000).metrics
    cells = extract_mark_data(plot.confusion_matrix(log.confusion_matrix("y", "p")))
    assert (len(cells), cells["count"].cast(int).sum()) == (21 * 21, 20_000)
    assert extract_mark_data(plot.report(log.report("y", "p")))["name"].n_unique() == 43


def test_bars_show_the_tables_values(two_class_log):
    report = two_class_log.metrics.report("y", "p", metrics="f1", ci=0.9).collect()
    rendered = extract_mark_data(plot.report(report))["value", "low", "high"]
    assert rendered.rows() == report["f1", "f1_low", "f1_high"].rows()


def test_time_axis_uses_the_column_time_zone():
    times = extract_mark_data(CHARTS["time"](LOG.metrics, []))["time"]
    assert datetime.fromisoformat(times[0]).timetuple()[:4] == (2027, 1, 1, 0)


def test_a_downsampled_curve_keeps_its_shape():
    rng = np.random.default_rng(0)
    truth = rng.random(200_000) < 0.01
    log = pl.DataFrame({"y": truth, "s": np.append(rng.normal(2 * truth[1:]), np.inf)})
    curve = log.metrics.threshold_curve("y", "s").collect()
    drawn = extract_mark_data(plot.threshold_curve(curve))
    assert len(drawn) < 2_000
    assert drawn["f1"].max() == curve["f1"].max()
    area = np.trapezoid(drawn["recall"], drawn["fpr"])
    assert area == pytest.approx(np.trapezoid(curve["recall"], curve["fpr"]), abs=1e-3)


def test_too_many_panels_are_rejected():
    table = generate_random_log(200).with_row_index().metrics.confusion_matrix("y", "p", by="index")
    with pytest.raises(InputError, match="200 panels"):
        plot.confusion_matrix(table)


def test_without_altair_the_error_gives_the_install_command():
    program = "import sys; sys.modules['altair'] = None; import polars_f1; polars_f1.plot"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr


def test_a_key_may_be_named_like_a_metric(two_class_log):
    table = two_class_log.metrics.summary(
        "y", "p", by=pl.col("y").alias("recall"), metrics="accuracy"
    )
    assert extract_mark_data(plot.summary(table))["name"].to_list() == ["recall='a'", "recall='b'"]


def test_gain_and_lift_are_drawn_against_the_proportion_flagged():
    log = pl.DataFrame({"y": [1, 0, 0, 1], "s": [0.9, 0.6, 0.4, 0.1]})
    chart = plot.threshold_curve(log.metrics.threshold_curve("y", "s"), gain=True)
    points = {(each["flagged"], each["gain"], each["lift"]) for each in chart.data["values"]}
    assert {(0.25, 0.5, 2), (0.5, 0.5, 1), (1, 1, 1)} <= points
    assert {"Gain", "Lift"} <= {panel.get("title") for panel in chart.to_dict()["concat"]}

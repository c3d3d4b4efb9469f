"""The waterfall chart shows the effects of an `explain_change` table."""

from itertools import pairwise
from xml.etree import ElementTree

import polars as pl
import pytest
import vl_convert

from polars_f1 import InputError, plot

KEY, SEGMENT = 'a.b[0] "\\', "</script><b>"
# Accuracy in SEGMENT falls from 0.9 to 0.5 in week 2, and week 3 repeats week 1.
COUNTS = pl.DataFrame(
    {
        "week": [1] * 4 + [2] * 4 + [3] * 4,
        KEY: [SEGMENT, SEGMENT, "other", "other"] * 3,
        "y": 1,
        "p": [1, 0] * 6,
        "n": [450, 50, 350, 150, 100, 100, 560, 240, 450, 50, 350, 150],
    }
)
TABLE = COUNTS.metrics.explain_change(
    "y", "p", between="week", reference=1, among=KEY, metric="accuracy", count="n"
).collect()
STEPS = ["Reference value", "Mix", "Performance", "Unmatched", "New value", "Total change"]


def extract_marks(chart, slice_name):
    (values,) = (rows for rows in chart.to_dict()["datasets"].values() if rows != [{}])
    return {mark["name"]: mark for mark in values if mark["slice"] == slice_name}


def test_each_step_starts_where_the_previous_one_ends():
    marks = extract_marks(plot.explain_change(TABLE), "week=2")
    assert [marks[name]["value"] for name in STEPS] == pytest.approx([0.8, 0.8, *[0.66] * 4])
    for previous, name in pairwise(STEPS[:4]):
        assert marks[name]["start"] == marks[previous]["value"]
    row, mark = TABLE.filter(week=2, kind="performance").row(0, named=True), marks["Performance"]
    assert (mark["low"], mark["high"]) == pytest.approx((0.8 + row["low"], 0.8 + row["high"]))


def test_a_panel_shows_its_own_significant_segments_as_text():
    chart = plot.explain_change(TABLE)
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    texts = ["".join(node.itertext()) for node in svg.iterfind(".//{*}text")]
    names = [text.replace("\N{WORD JOINER}", "") for text in texts]
    assert names.count(f"Performance in {KEY}={SEGMENT!r}") == 1
    assert [name for name in names if name in STEPS] == STEPS * 2
    assert list(extract_marks(chart, "week=3")) == STEPS
    assert SEGMENT not in chart.to_html()


def test_null_effects_are_undefined():
    table = TABLE.with_columns(effect=None, low=None, high=None)
    marks = extract_marks(plot.explain_change(table), "week=2")
    assert (marks["Mix"]["text"], marks["Mix"]["value"]) == ("undefined", None)


def test_an_empty_table_gives_an_empty_chart():
    assert "Change from" in vl_convert.vegalite_to_svg(plot.explain_change(TABLE.clear()).to_dict())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (COUNTS, "not a table from .metrics.explain_change"),
        (TABLE.filter(pl.col("kind") != "mix"), "row of kind 'mix'"),
        (
            pl.concat(TABLE.filter(week=3).with_columns(week=week) for week in range(101)),
            "101 panels",
        ),
    ],
)
def test_invalid_tables_are_rejected(table, message):
    with pytest.raises(InputError, match=message):
        plot.explain_change(table)

"""Bar, line, difference and waterfall charts of marks with the fields `value`, `low` and `high`."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from polars_f1.render.plot import style
from polars_f1.render.plot.style import COLORS, MAX_PANELS, MUTED_COLOR, TEXT_COLOR, Chart, Mark

MAX_BARS = 1_000
ROW_HEIGHT, BAR_WIDTH = 20, 170
WATERFALL_WIDTH, SEGMENT_LABEL_WIDTH = 380, 400


def _encode_names(marks: Sequence[Mark], title: str) -> alt.Y:
    names = style.list_unique(marks, "name")
    style.validate_count(len(names), MAX_BARS, "rows")
    axis = alt.Axis(labelLimit=style.LABEL_WIDTH, labelFontSize=12, ticks=False, labelPadding=6)
    return alt.Y("name:N", title=title, scale=alt.Scale(domain=names), axis=axis)


def _build_value_labels(x: int) -> alt.Chart:
    mark = alt.MarkDef("text", align="left", color=TEXT_COLOR, x=x + 6)
    return alt.Chart(mark=mark).encode(text="text:N")


def _build_facets(slices: list[str], metrics: list[str]) -> dict[str, Any]:
    column = alt.Column("metric:N", sort=metrics, header=style.build_header())
    row_header = style.build_header(labelAngle=0, labelAlign="left")
    row = alt.Row("slice:N", sort=slices, header=row_header)
    return {"column": column, "row": row} if any(slices) else {"column": column}


def build_bar_chart(marks: Sequence[Mark], names_title: str) -> Chart:
    """A column of panels for each metric, and a row for each slice."""
    slices, metrics = style.list_unique(marks, "slice"), style.list_unique(marks, "metric")
    style.validate_count(len(slices), MAX_PANELS, "panels")
    is_unbounded = any(mark["is_unbounded"] for mark in marks)
    has_negative_values = any((mark["low"] or mark["value"] or 0) < 0 for mark in marks)
    scale = alt.Scale() if is_unbounded else alt.Scale(domain=[-1 if has_negative_values else 0, 1])

    def encode_x(field: str) -> alt.X:
        return alt.X(f"{field}:Q", scale=scale, title="Value", axis=alt.Axis(tickCount=4))

    color = alt.condition("datum.muted", alt.value(MUTED_COLOR), alt.value(COLORS[4]))
    layers = [
        alt.Chart().mark_bar(size=14).encode(encode_x("value"), color=color),
        alt.Chart()
        .mark_rule(color=TEXT_COLOR, strokeWidth=1.5)
        .encode(encode_x("low"), x2="high:Q"),
        _build_value_labels(BAR_WIDTH),
    ]
    tooltip = style.build_tooltips(
        name=names_title, text="Value", interval="Interval", support="Support"
    )
    chart = alt.LayerChart(
        data=style.to_inline_data(marks), layer=layers, width=BAR_WIDTH, height=alt.Step(ROW_HEIGHT)
    )
    facets = _build_facets(slices, metrics)
    chart = chart.encode(_encode_names(marks, names_title), tooltip=tooltip)
    faceted: Chart = chart.facet(**facets)
    return faceted.properties(resolve={"scale": {"x": "independent" if is_unbounded else "shared"}})


def build_line_chart(marks: Sequence[Mark], time_title: str) -> Chart:
    """A panel for each metric. Slices are coloured, or faceted if they outnumber the colours."""
    slices, metrics = style.list_unique(marks, "slice"), style.list_unique(marks, "metric")
    style.validate_count(len(slices), MAX_PANELS, "panels")
    is_colored = len(slices) <= len(COLORS)

    def encode_y(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", title="Value", scale=alt.Scale(zero=False))

    tooltip = style.build_tooltips(
        name="Time", text="Value", interval="Interval", support="Support"
    )
    size = 24 if len(marks) < 60 * len(metrics) * len(slices) else 5
    layers = [
        alt.Chart().mark_area(opacity=0.18).encode(encode_y("low"), y2="high:Q"),
        alt.Chart().mark_line().encode(encode_y("value")),
        alt.Chart().mark_circle(size=size, opacity=1).encode(encode_y("value"), tooltip=tooltip),
    ]
    width = 600 if is_colored else 260
    chart = alt.LayerChart(
        data=style.to_inline_data(marks), layer=layers, width=width, height=150
    ).encode(
        # Local times are encoded as UTC, so that the viewer's time zone does not shift them.
        alt.X("time:T", title=time_title, scale=alt.Scale(type="utc")),
        color=style.build_color_encoding("slice", slices) if is_colored else alt.value(COLORS[0]),
    )
    if is_colored:
        by_metric = alt.Facet("metric:N", sort=metrics, header=style.build_header())
        faceted: Chart = chart.facet(by_metric, columns=1).resolve_scale(y="independent")
        return faceted
    return chart.facet(**_build_facets(slices, metrics))


def build_difference_chart(marks: Sequence[Mark], baseline: str, candidate: str) -> Chart:
    magnitudes = [abs(mark[field] or 0) for mark in marks for field in ("value", "low", "high")]
    axis_limit, width = max([*magnitudes, 0.001]), 340

    def encode_x(field: str) -> alt.X:
        scale = alt.Scale(domain=[-axis_limit, axis_limit], nice=True)
        axis = alt.Axis(tickCount=6)
        return alt.X(
            f"{field}:Q", scale=scale, axis=axis, title=f"{candidate} minus {baseline.lower()}"
        )

    excludes_zero = "datum.low > 0 || datum.high < 0"
    row: dict[str, Any] = {
        "y": _encode_names(marks, "Metric"),
        "tooltip": style.build_tooltips(
            baseline=baseline,
            candidate=candidate,
            text="Difference",
            interval="Interval",
            p_value="p-value",
        ),
    }
    color = alt.condition(excludes_zero, alt.value(COLORS[0]), alt.value("#6e7781"))
    layers = [
        alt.Chart().mark_rule(color=TEXT_COLOR).encode(x=alt.datum(0)),
        alt.Chart()
        .mark_rule(strokeWidth=2)
        .encode(encode_x("low"), x2="high:Q", color=color, **row),
        alt.Chart().mark_circle(size=60, opacity=1).encode(encode_x("value"), color=color, **row),
        _build_value_labels(width).encode(**row),
    ]
    chart = alt.LayerChart(
        data=style.to_inline_data(marks), layer=layers, width=width, height=alt.Step(24)
    )
    return style.facet_by_slice(chart, style.list_unique(marks, "slice"), columns=2)


def build_waterfall_chart(marks: Sequence[Mark]) -> Chart:
    """A row for each mark, in order: a bar from `start` to `value`, or a point without `start`."""
    style.validate_count(len(marks), MAX_BARS, "rows")

    def encode_x(field: str) -> alt.X:
        scale = alt.Scale(zero=False, padding=12)
        return alt.X(f"{field}:Q", scale=scale, title="Value", axis=alt.Axis(tickCount=6))

    axis = alt.Axis(labelLimit=SEGMENT_LABEL_WIDTH, labelFontSize=12, ticks=False, labelPadding=6)
    row: dict[str, Any] = {
        "y": alt.Y("name:N", title=None, sort=alt.EncodingSortField("index", "min"), axis=axis),
        "tooltip": style.build_tooltips(
            name="Term", text="Value", interval="Interval", p_value="Adjusted p-value"
        ),
    }
    color = alt.condition("datum.value < datum.start", alt.value(COLORS[1]), alt.value(COLORS[4]))
    size = alt.condition("datum.is_segment", alt.value(8), alt.value(18))
    layers = [
        alt.Chart()
        .transform_filter("datum.index == 0")
        .mark_rule(color=MUTED_COLOR, strokeDash=[4, 3], strokeWidth=1.5)
        .encode(encode_x("value")),
        alt.Chart()
        .transform_filter("isValid(datum.start)")
        .mark_bar()
        .encode(encode_x("start"), x2="value:Q", color=color, size=size, **row),
        alt.Chart()
        .mark_rule(color=TEXT_COLOR, strokeWidth=1.5)
        .encode(encode_x("low"), x2="high:Q", **row),
        alt.Chart()
        .transform_filter("!isValid(datum.start)")
        .mark_circle(color=TEXT_COLOR, size=80, opacity=1)
        .encode(encode_x("value"), **row),
        _build_value_labels(WATERFALL_WIDTH).encode(**row),
    ]
    chart = alt.LayerChart(
        data=style.to_inline_data(marks), layer=layers, width=WATERFALL_WIDTH, height=alt.Step(24)
    )
    slices = style.list_unique(marks, "slice")
    panels = style.facet_by_slice(chart, slices, columns=1)
    if not any(slices):
        return panels
    return panels.properties(resolve={"scale": {"x": "independent", "y": "independent"}})

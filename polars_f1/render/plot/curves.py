"""Precision-recall, ROC, and the metrics against the threshold."""

import altair as alt
import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.render.formatting import assign_distinct_names
from polars_f1.render.plot import style
from polars_f1.render.plot.style import COLORS, MAX_PANELS, MUTED_COLOR, Chart
from polars_f1.render.tables import Table, collect_result, partition_slices

MAX_SEGMENTS = 200
PANEL_SIZE = 250
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]
TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "fpr": "False positive rate",
    "flagged": "Proportion flagged",
    "gain": "Proportion of positives found",
}


def threshold_curve(table: Table, *, gain: bool = False) -> Chart:
    """Plot a `threshold_curve` table, with one line per slice and class.

    Long curves are downsampled by segment, keeping each segment's endpoints and extrema.

    Parameters
    ----------
    table
        The result of `threshold_curve`, lazy or collected.
    gain
        Also draw gain and lift against the proportion of labelled rows that are flagged.

    Returns
    -------
    Chart
        Precision against recall, the ROC curve, and each metric against the threshold.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.6, 0.1]})
    >>> polars_f1.plot.threshold_curve(df.metrics.threshold_curve("y", "p")).save("curves.html")
    """
    rows, keys = collect_result(table, "threshold_curve", ["label", "threshold", *OUTCOMES])
    metrics = [
        name for name in rows.columns[rows.columns.index("tn") + 1 :] if name != "unpredicted"
    ]
    if not metrics:
        raise InputError("This curve has no rate to draw. Pass metrics= to threshold_curve.")
    gain_columns = _build_gain_columns() if gain else {}
    curves = _partition_curves(rows.with_columns(**gain_columns), keys)
    values = [*metrics, *gain_columns]
    style.validate_count(len(curves), MAX_PANELS, "curves")
    segment_count = min(MAX_SEGMENTS, 10 * MAX_SEGMENTS // max(len(curves), 1))
    marks = [
        {"curve": name, **point}
        for name, curve in curves.items()
        for point in _downsample_curve(curve, values, segment_count).iter_rows(named=True)
    ]
    tooltip = [alt.Tooltip(f"{name}:Q", format=".6~g") for name in ("threshold", *values)]
    if any(curves):
        tooltip.insert(0, alt.Tooltip("curve:N", title="Curve"))
    # Show the points of short curves, since a line with one point is invisible.
    show_points = len(marks) <= 30 * len(curves)
    base = alt.Chart(width=PANEL_SIZE, height=PANEL_SIZE).mark_line(
        point=show_points, strokeWidth=1.8, strokeJoin="round"
    )
    base = base.encode(order="order:Q", tooltip=tooltip)
    by_curve = base.encode(color=style.build_color_encoding("curve", list(curves)))
    if len(curves) > len(COLORS):
        dashes = [DASHES[i // len(COLORS) % len(DASHES)] for i in range(len(curves))]
        scale = alt.Scale(domain=list(curves), range=dashes)
        by_curve = by_curve.encode(strokeDash=alt.StrokeDash("curve:N", scale=scale, title=None))
    charts: list[alt.Chart | alt.LayerChart] = []
    if {"precision", "recall"} <= set(metrics):
        charts.append(
            _encode_rates(by_curve, "recall", "precision").properties(title="Precision-recall")
        )
    if {"fpr", "recall"} <= set(metrics):
        roc_curve = _encode_rates(by_curve, "fpr", "recall")
        charts.append(alt.LayerChart(layer=[_build_diagonal(), roc_curve], title="ROC"))
    if gain:
        gain_curve = _encode_rates(by_curve, "flagged", "gain")
        charts.append(alt.LayerChart(layer=[_build_diagonal(), gain_curve], title="Gain"))
        lift_curve = _encode_rates(by_curve, "flagged", "gain").encode(
            y=alt.Y("lift:Q", title="Lift")
        )
        charts.append(lift_curve.properties(title="Lift"))
    threshold_axis = alt.X("threshold:Q", title="Threshold", scale=alt.Scale(zero=False))
    if len(curves) > 1:
        charts += [
            by_curve.encode(threshold_axis, alt.Y(f"{name}:Q", title=TITLES.get(name, name)))
            for name in metrics
        ]
    else:
        folded = base.transform_fold(metrics, as_=["metric", "value"])
        value = alt.Y("value:Q", title="Value")
        color = style.build_color_encoding("metric", metrics)
        charts.append(folded.encode(threshold_axis, value, color).properties(title="By threshold"))
    chart = alt.ConcatChart(data=style.to_inline_data(marks), concat=charts, columns=3)
    chart = chart.resolve_scale(color="shared" if len(curves) > 1 else "independent")
    return style.finalize_chart(chart, "Threshold curves")


def calibration(table: Table) -> Chart:
    """A reliability diagram: the observed proportion against the mean score of each bin.

    Parameters
    ----------
    table
        The result of `calibration`, lazy or collected.

    Returns
    -------
    Chart
        A line for each slice and class, with its intervals. The diagonal is perfect calibration.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.6, 0.1]})
    >>> polars_f1.plot.calibration(df.metrics.calibration("y", "p")).save("calibration.html")
    """
    fields = ["mean_score", "observed", "observed_low", "observed_high", "support"]
    rows, keys = collect_result(table, "calibration", ["label", *fields])
    curves = _partition_curves(rows, keys)
    style.validate_count(len(curves), MAX_PANELS, "curves")
    marks = [
        {"curve": name, **row}
        for name, curve in curves.items()
        for row in curve[fields].rows(named=True)
    ]
    unit_scale = alt.Scale(domain=[0, 1])
    base = alt.Chart().encode(
        alt.X("mean_score:Q", title="Mean score", scale=unit_scale),
        color=style.build_color_encoding("curve", list(curves)),
        tooltip=[alt.Tooltip(f"{name}:Q", format=".4~g") for name in fields],
    )
    layers = [
        _build_diagonal(),
        base.mark_rule().encode(
            alt.Y("observed_low:Q", scale=unit_scale, title="Observed share"), y2="observed_high:Q"
        ),
        base.mark_line(point=True).encode(
            alt.Y("observed:Q", scale=unit_scale, title="Observed share")
        ),
    ]
    chart = alt.LayerChart(
        data=style.to_inline_data(marks), layer=layers, width=PANEL_SIZE, height=PANEL_SIZE
    )
    return style.finalize_chart(chart, "Calibration", "Lines are confidence intervals.")


def _build_gain_columns() -> dict[str, pl.Expr]:
    flagged = pl.sum_horizontal("tp", "fp") / pl.sum_horizontal(*OUTCOMES)
    gain = pl.col("tp") / pl.sum_horizontal("tp", "fn")
    columns = {"flagged": flagged, "gain": gain, "lift": gain / flagged}
    return {name: value.fill_nan(None) for name, value in columns.items()}


def _build_diagonal() -> alt.Chart:
    rule = alt.Chart({"values": [{}]}).mark_rule(color=MUTED_COLOR, strokeDash=[4, 4])
    line: alt.Chart = rule.encode(
        x=alt.value(0), y=alt.value(PANEL_SIZE), x2=alt.value(PANEL_SIZE), y2=alt.value(0)
    )
    return line


def _encode_rates(chart: alt.Chart, x: str, y: str) -> alt.Chart:
    unit_scale = alt.Scale(domain=[0, 1])
    return chart.encode(
        alt.X(f"{x}:Q", title=TITLES[x], scale=unit_scale),
        alt.Y(f"{y}:Q", title=TITLES[y], scale=unit_scale),
    )


def _partition_curves(rows: pl.DataFrame, keys: list[str]) -> dict[str, pl.DataFrame]:
    labels = rows["label"].unique().to_list()
    names = assign_distinct_names(labels) if len(labels) > 1 else {}
    return {
        ", ".join(filter(None, [name, names.get(curve["label"][0])])): curve
        for name, partition in partition_slices(rows, keys).items()
        for curve in partition.partition_by("label")
    }


def _downsample_curve(curve: pl.DataFrame, metrics: list[str], segment_count: int) -> pl.DataFrame:
    """Split `curve` into segments of equal length in tp, fp and threshold, which are monotonic."""

    def normalize_range(value: pl.Expr) -> pl.Expr:
        finite = value.filter(value.is_finite())
        return ((value - finite.min()) / (finite.max() - finite.min())).clip(0, 1).fill_nan(0)

    points = curve.with_columns(pl.col("threshold").cast(pl.Float64)).with_row_index("order")
    axes = [pl.col("tp").cast(pl.Float64), pl.col("fp").cast(pl.Float64), -pl.col("threshold")]
    position = pl.mean_horizontal(map(normalize_range, axes))
    segment = (position * segment_count).floor().alias("segment")
    order = pl.col("order")
    extrema = [order.get(pl.col(name).arg_min()) for name in metrics]
    extrema += [order.get(pl.col(name).arg_max()) for name in metrics]
    segments = points.group_by(segment).agg(pl.concat_arr(order.min(), order.max(), *extrema))
    indexes = segments["order"].explode().drop_nulls().unique().sort()
    return points.select("order", "threshold", *metrics)[indexes]

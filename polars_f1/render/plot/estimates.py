"""Charts of estimates and their intervals, by class, slice, time step or comparison arm."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.methods.report_layout import COUNT_KINDS
from polars_f1.metrics.registry import get_entry
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.render.formatting import (
    assign_distinct_names,
    escape_text,
    format_count,
    format_interval,
    format_rate,
    make_unique_name,
)
from polars_f1.render.plot.marks import build_bar_chart, build_difference_chart, build_line_chart
from polars_f1.render.plot.style import Chart, Mark, finalize_chart
from polars_f1.render.tables import (
    Table,
    collect_result,
    exclude_interval_columns,
    find_metric_columns,
    find_report_metrics,
    partition_slices,
)


def report(table: Table, top: int = 40) -> Chart:
    """Bars for the `top` largest classes of a `report` and for its averages, with any intervals.

    Parameters
    ----------
    table
        The result of `report`, lazy or collected.
    top
        The number of classes to show.

    Returns
    -------
    Chart
        A panel for each metric.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> polars_f1.plot.report(df.metrics.report("y", "y_hat", ci=0.95)).save("report.html")
    """
    rows, keys = collect_result(table, "report", ["kind", "label", "support"])
    sizes = rows.drop_nulls("label").group_by("label", maintain_order=True).agg(pl.sum("support"))
    top_labels = sizes.filter(pl.col("support").rank("ordinal", descending=True) <= top)["label"]
    names = assign_distinct_names(top_labels.to_list())
    metrics = exclude_interval_columns(find_report_metrics(rows, keys))
    marks = [
        mark
        for name, partition in partition_slices(rows, keys).items()
        for row in partition.filter(~pl.col("kind").is_in(COUNT_KINDS)).iter_rows(named=True)
        if row["label"] is None or row["label"] in names
        for mark in _build_marks(
            row,
            metrics,
            slice=name,
            name=names.get(row["label"]) or make_unique_name(f"{row['kind']} avg", names.values()),
            muted=row["label"] is None,
        )
    ]
    note = f"The {top} largest of {len(sizes):,} classes." if len(top_labels) < len(sizes) else ""
    chart = build_bar_chart(marks, "Class")
    return finalize_chart(chart, "Metrics by class", note, _describe_intervals(marks))


def summary(table: Table) -> Chart:
    """The metrics of a `summary`: lines over time if a key is a date or a time, else bars.

    Parameters
    ----------
    table
        The result of `summary`, lazy or collected.

    Returns
    -------
    Chart
        A panel for each metric, with any intervals.

    Examples
    --------
    >>> df = pl.DataFrame({"city": list("aabb"), "y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> polars_f1.plot.summary(df.metrics.summary("y", "y_hat", by="city")).save("summary.html")
    """
    rows, keys = collect_result(table, "summary", ["support", "unlabelled", "unpredicted"])
    columns: list[str] = []
    while keys and find_metric_columns([rows[keys[-1]]]):
        columns.insert(0, keys.pop())
    metrics = exclude_interval_columns(columns)
    time = next((key for key in keys if rows.schema[key] in (pl.Date, pl.Datetime)), None)
    if time is None:
        marks = [
            mark
            for name, partition in partition_slices(rows, keys).items()
            for row in partition.iter_rows(named=True)
            for mark in _build_marks(row, metrics, slice="", name=name or "all", muted=False)
        ]
        chart = build_bar_chart(marks, "Segment")
        return finalize_chart(chart, "Metrics by segment", _describe_intervals(marks))
    dated_rows = rows.filter(rows[time].is_not_null())
    other_keys = [key for key in keys if key != time]
    marks = [
        mark
        for name, partition in partition_slices(dated_rows, other_keys).items()
        for row in partition.iter_rows(named=True)
        for mark in _build_marks(
            row, metrics, slice=name, name=str(row[time]), time=f"{row[time]:%Y-%m-%dT%H:%M:%S.%f}Z"
        )
    ]
    note = "Rows without a time are not drawn." if len(dated_rows) < len(rows) else ""
    chart = build_line_chart(marks, escape_text(time))
    return finalize_chart(chart, "Metrics over time", _describe_intervals(marks, "Bands"), note)


def compare(table: Table) -> Chart:
    """The differences of a `compare` table with their intervals, around zero.

    Parameters
    ----------
    table
        The result of `compare`, lazy or collected.

    Returns
    -------
    Chart
        A row for each metric, and a panel for each slice.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 1], "old": [1, 0, 0, 0], "new": [1, 0, 0, 1]})
    >>> polars_f1.plot.compare(df.metrics.compare("y", "old", "new")).save("compare.html")
    """
    rows, keys = collect_result(table, "compare", ["metric", "label", "difference", "low", "high"])
    arm_column = keys.pop() if "p_adjusted" in rows else None
    arm_titles = {"baseline": "Baseline", "candidate": "Candidate"}
    return _plot_differences(rows, keys, arm_column, arm_titles, "Candidate against baseline")


def gaps(table: Table) -> Chart:
    """The differences of a `gaps` table with their intervals, around zero.

    Parameters
    ----------
    table
        The result of `gaps`, lazy or collected.

    Returns
    -------
    Chart
        A row for each group and metric, and a panel for each slice.

    Examples
    --------
    >>> df = pl.DataFrame({"group": list("aabb"), "y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> polars_f1.plot.gaps(df.metrics.gaps("y", "y_hat", between="group")).save("gaps.html")
    """
    rows, keys = collect_result(
        table, "gaps", ["metric", "label", "reference", "difference", "low"]
    )
    arm_column = keys.pop(-2 if keys[-1] == "sliced_by" else -1)
    arm_titles = {"reference": "Reference", "value": "Group"}
    return _plot_differences(rows, keys, arm_column, arm_titles, "Group against reference")


def _plot_differences(
    rows: pl.DataFrame,
    keys: list[str],
    arm_column: str | None,
    arm_titles: dict[str, str],
    title: str,
) -> Chart:
    """`arm_column` names the model or group. `arm_titles` maps both value columns to titles."""
    labels = assign_distinct_names(rows["label"].drop_nulls().unique().to_list())
    names = assign_distinct_names(rows[arm_column].unique().to_list()) if arm_column else {}
    marks = [
        {
            "slice": name,
            "name": (f"{names[row[arm_column]]}, " if arm_column else "")
            + row["metric"]
            + ("" if row["label"] is None else f": {labels[row['label']]}"),
            "value": row["difference"],
            "low": row["low"],
            "high": row["high"],
            "text": "undefined" if row["difference"] is None else f"{row['difference']:+.3f}",
            "interval": format_interval(row["low"], row["high"]),
            **{
                field: format_rate(row.get(column), 4)
                for field, column in zip(("baseline", "candidate"), arm_titles, strict=True)
            },
            "p_value": format_rate(row.get("p_value"), 4),
        }
        for name, partition in partition_slices(rows, keys).items()
        for row in partition.iter_rows(named=True)
    ]
    legend = "Lines are confidence intervals. Blue ones exclude zero."
    return finalize_chart(build_difference_chart(marks, *arm_titles.values()), title, legend)


def _build_marks(
    row: Mapping[str, Any], metrics: Sequence[str], **fields: object
) -> Iterator[Mark]:
    for metric in metrics:
        value, low, high = (row.get(metric + suffix) for suffix in ("", "_low", "_high"))
        is_count = metric in OUTCOMES
        yield {
            **fields,
            "metric": metric,
            "value": value,
            "low": low,
            "high": high,
            "is_unbounded": is_count or get_entry(metric).definition.value_range.highest > 1,
            "text": format_count(value) if is_count else format_rate(value, 3),
            "interval": format_interval(low, high),
            "support": format_count(row["support"]),
        }


def _describe_intervals(marks: Sequence[Mark], shape: str = "Lines") -> str:
    has_intervals = any(mark["low"] is not None for mark in marks)
    return f"{shape} are confidence intervals." if has_intervals else ""

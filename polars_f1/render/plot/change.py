"""The waterfall chart of a change in a metric."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.errors import InputError
from polars_f1.render.formatting import format_interval, format_rate, format_slice_name
from polars_f1.render.plot.marks import build_waterfall_chart
from polars_f1.render.plot.style import Chart, Mark, finalize_chart
from polars_f1.render.tables import Table, collect_result, partition_slices

SIGNIFICANCE_LEVEL = 0.05
STEP_NAMES = {"mix": "Mix", "performance": "Performance", "unmatched": "Unmatched"}
SEGMENT_PREFIXES = {"segment_performance": "Performance in", "segment_mix": "Mix of"}
VALUE_COLUMNS = ["reference_value", "value", "effect", "low", "high", "p_adjusted"]


def explain_change(table: Table) -> Chart:
    """A waterfall from the reference value to the new value, and the significant segments.

    Parameters
    ----------
    table
        The result of `explain_change`, lazy or collected. Its segment rows may be filtered.

    Returns
    -------
    Chart
        A panel for each period and slice. It has the mix, performance and unmatched effects with
        their intervals, and below them the segments with `p_adjusted` under 0.05.

    Examples
    --------
    >>> df = pl.DataFrame({"week": [1, 1, 2, 2], "y": 1, "y_hat": [1, 0] * 2, "n": [9, 1, 7, 3]})
    >>> table = df.metrics.explain_change("y", "y_hat", between="week", reference=1, count="n")
    >>> polars_f1.plot.explain_change(table).save("change.html")
    """
    rows, keys = collect_result(table, "explain_change", ["kind", "sliced_by", *VALUE_COLUMNS])
    segment_keys = rows.columns[len(keys) + 1 : rows.columns.index("sliced_by") + 1]
    partitions = partition_slices(rows, keys) if len(rows) else {}
    marks = [
        {**mark, "slice": name, "index": index}
        for name, partition in partitions.items()
        for index, mark in enumerate(_build_panel_marks(partition, segment_keys))
    ]
    notes = ["Lines are confidence intervals. The split is accounting, and no proof of cause."]
    if any(mark["is_segment"] for mark in marks):
        notes.append(
            f"Thin bars are segments with an adjusted p-value under {SIGNIFICANCE_LEVEL}, "
            "drawn from the reference value."
        )
    return finalize_chart(build_waterfall_chart(marks), "Change from the reference", *notes)


def _build_panel_marks(rows: pl.DataFrame, segment_keys: Sequence[str]) -> Iterator[Mark]:
    rows_by_kind = {row["kind"]: row for row in rows.iter_rows(named=True)}
    for kind in ("total", *STEP_NAMES):
        if kind not in rows_by_kind:
            raise InputError(f"The chart needs the row of kind {kind!r} in every slice of table.")
    total = rows_by_kind["total"]
    reference = start = total["reference_value"]
    yield _build_value_mark("Reference value", reference)
    for kind, name in STEP_NAMES.items():
        mark = _build_effect_mark(name, rows_by_kind[kind], start)
        yield mark
        start = mark["value"]
    yield _build_value_mark("New value", total["value"])
    yield _build_effect_mark("Total change", total, reference)
    segments = rows.filter(
        pl.col("kind").is_in(list(SEGMENT_PREFIXES)), pl.col("p_adjusted") < SIGNIFICANCE_LEVEL
    )
    for row in segments.iter_rows(named=True):
        segment_name = format_slice_name({key: row[key] for key in segment_keys})
        yield _build_effect_mark(f"{SEGMENT_PREFIXES[row['kind']]} {segment_name}", row, reference)


def _build_value_mark(name: str, value: float | None) -> Mark:
    return {
        "name": name,
        "is_segment": False,
        "start": None,
        "value": value,
        "low": None,
        "high": None,
        "text": "undefined" if value is None else format_rate(value, 3),
        "interval": format_interval(None, None),
        "p_value": format_rate(None, 4),
    }


def _build_effect_mark(name: str, row: Mapping[str, Any], start: float | None) -> Mark:
    """A bar of length `effect` that begins at `start`, with the interval around its end."""

    def add_start(column: str) -> float | None:
        return None if start is None or row[column] is None else start + row[column]

    return {
        "name": name,
        "is_segment": row["kind"] in SEGMENT_PREFIXES,
        "start": None if row["effect"] is None else start,
        "value": add_start("effect"),
        "low": add_start("low"),
        "high": add_start("high"),
        "text": "undefined" if row["effect"] is None else f"{row['effect']:+.3f}",
        "interval": format_interval(row["low"], row["high"]),
        "p_value": format_rate(row["p_adjusted"], 4),
    }

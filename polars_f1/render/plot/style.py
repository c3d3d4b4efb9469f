"""Shared chart styles. Data fields have fixed names, and user column names are only titles."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import altair as alt

from polars_f1.errors import InputError

type Chart = alt.LayerChart | alt.FacetChart | alt.ConcatChart
type Mark = Mapping[str, Any]
# The Okabe-Ito palette, which is distinguishable with colour vision deficiency.
COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999"]
TEXT_COLOR, MUTED_COLOR = "#1b1f24", "#b4bcc4"
LABEL_WIDTH = 220
MAX_PANELS = 100
MAX_MARKS = 200_000


def to_inline_data(marks: Sequence[Mark]) -> alt.InlineData:
    """The marks as chart data. NaN and infinity become null, since JSON has neither."""
    validate_count(len(marks), MAX_MARKS, "marks")
    values = [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in mark.items()}
        for mark in marks
    ]
    with alt.utils.schemapi.debug_mode(False):  # Validating each value would take seconds.
        return alt.InlineData(values=values)


def validate_count(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"This chart would have {count:,} {unit}, and the limit is {limit:,}. "
            "Filter the table first."
        )


def list_unique(marks: Iterable[Mark], field: str) -> list[str]:
    return list(dict.fromkeys(mark[field] for mark in marks))


def build_header(**options: Any) -> alt.Header:
    return alt.Header(
        title=None, labelFontSize=12, labelFontWeight="bold", labelLimit=500, **options
    )


def build_tooltips(**titles: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]


def finalize_chart(chart: Chart, text: str, *notes: str) -> Chart:
    """Add the title, and escape `</` and `<!`: Altair embeds labels in a script tag verbatim."""
    subtitle = list(filter(None, notes))
    title = alt.TitleParams(text, subtitle=subtitle, anchor="start", subtitleColor="#57606a")
    chart = chart.properties(title=title)
    spec, escape_count = re.subn("<(?=[/!])", "<\N{WORD JOINER}", chart.to_json(validate=False))
    return cast(Chart, type(chart).from_json(spec, validate=False)) if escape_count else chart


def facet_by_slice(chart: alt.LayerChart, names: Sequence[str], columns: int) -> Chart:
    """A panel for each value of the field `slice`, unless the table has no keys."""
    validate_count(len(names), MAX_PANELS, "panels")
    if not any(names):
        return chart
    facet = alt.Facet("slice:N", sort=list(names), header=build_header(), title=None)
    return chart.facet(facet, columns=columns).properties(resolve={"axis": {"x": "independent"}})


def build_color_encoding(field: str, names: Sequence[str]) -> alt.Color:
    legend = alt.Legend(title=None, labelLimit=LABEL_WIDTH, symbolOpacity=1) if any(names) else None
    scale = alt.Scale(domain=list(names), range=COLORS)
    return alt.Color(f"{field}:N", scale=scale, legend=legend)

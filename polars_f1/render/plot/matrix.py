"""The confusion matrix as a heat map."""

import altair as alt

from polars_f1.render.formatting import abbreviate_count, format_count, format_rate
from polars_f1.render.matrix_grid import Cell, build_matrix_grid
from polars_f1.render.plot import style
from polars_f1.render.plot.style import LABEL_WIDTH, TEXT_COLOR, Chart
from polars_f1.render.tables import Table

CHARACTER_WIDTH = 7
CORRECT_COLOR, ERROR_COLOR, NEUTRAL_COLOR = "#2166ac", "#b35806", "#e6eaee"


def confusion_matrix(matrix: Table, top: int = 20) -> Chart:
    """A heat map of the table of `confusion_matrix`, with one panel per slice.

    Parameters
    ----------
    matrix
        The result of `confusion_matrix`, lazy or collected.
    top
        The number of most frequent classes to show. The rest are merged into "other".

    Returns
    -------
    Chart
        It shows proportions if the table has `share`, and otherwise counts.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> polars_f1.plot.confusion_matrix(df.metrics.confusion_matrix("y", "y_hat")).save("m.html")
    """
    grid = build_matrix_grid(matrix, top)

    def format_cell(cell: Cell) -> str:
        if cell.share is None:
            count = abbreviate_count(cell.amount)
            return f"n={count}" if grid.is_normalized else count
        return "<1%" if cell.share < 0.005 else f"{cell.share:.0%}"

    marks = [
        {
            "slice": name,
            "row": cell.row,
            "column": cell.column,
            "text": format_cell(cell) if cell.amount else "",
            "count": format_count(cell.amount),
            "share": format_rate(cell.share, 4),
            "shade": cell.shade or 0,
            "neither": cell.shade is None and cell.amount > 0,
        }
        for name, cells in grid.slices.items()
        for cell in cells
    ]
    max_text_length = max((len(str(mark["text"])) for mark in marks), default=0)
    default_width = min(56, 360 // max(len(grid.columns), 1))
    cell_width = max(CHARACTER_WIDTH * max_text_length + 8, 32, default_width)
    labels_fit = all(CHARACTER_WIDTH * len(name) < cell_width for name in grid.columns)

    def build_axis(angle: int) -> alt.Axis:
        sizes = {"labelLimit": LABEL_WIDTH, "labelFontSize": 12, "labelPadding": 6}
        return alt.Axis.from_dict({"labelAngle": angle, "ticks": False, "domain": False, **sizes})

    base = alt.Chart().encode(
        alt.X("column:N", title="Predicted class", axis=build_axis(0 if labels_fit else -45)).scale(
            domain=grid.columns
        ),
        alt.Y("row:N", title="True class", axis=build_axis(0)).scale(domain=grid.rows),
        tooltip=style.build_tooltips(
            row="True",
            column="Predicted",
            count="Count",
            **({"share": "Share"} if grid.is_normalized else {}),
        ),
    )
    # A square-root scale keeps small error counts visible.
    colors = [ERROR_COLOR, "white", CORRECT_COLOR]
    color_scale = alt.Scale(type="sqrt", domain=[-1, 0, 1], range=colors, interpolate="rgb")
    shade = alt.Color("shade:Q", scale=color_scale, legend=None)
    cells = base.mark_rect(stroke=NEUTRAL_COLOR, strokeWidth=1).encode(
        color=alt.condition("datum.neither", alt.value(NEUTRAL_COLOR), shade)
    )
    cell_labels = base.mark_text(fontSize=12).encode(
        text="text:N",
        color=alt.condition("abs(datum.shade) > 0.56", alt.value("white"), alt.value(TEXT_COLOR)),
    )
    chart = alt.LayerChart(data=style.to_inline_data(marks), layer=[cells, cell_labels])
    chart = chart.properties(width=alt.Step(cell_width), height=alt.Step(min(cell_width, 44)))
    panels_per_row = max(1, 1100 // (cell_width * max(len(grid.columns), 1)))
    legend = "Blue is right, orange wrong."
    if not grid.is_normalized:
        legend += " The shade is the share of the true class."
    panels = style.facet_by_slice(chart, list(grid.slices), panels_per_row)
    return style.finalize_chart(panels, "Confusion matrix", legend, grid.note)

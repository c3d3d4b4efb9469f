"""A report and a confusion matrix as plain text."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

from polars_f1.errors import InputError
from polars_f1.methods.report_layout import MISSING_KINDS
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.render.formatting import escape_text, format_count, format_rate, format_slice_name
from polars_f1.render.matrix_grid import Cell, build_matrix_grid
from polars_f1.render.notebooks import TextTable
from polars_f1.render.tables import Table, collect_result, find_report_metrics

type Line = Sequence[str]
# The column widths of scikit-learn's report, so that the two outputs can be diffed.
NAME_WIDTH, CELL_WIDTH = len("weighted avg"), 9
HEADINGS = {"f1": "f1-score"}
MICRO_METRICS_EQUAL_TO_ACCURACY = ("precision", "recall", "f1")


def format_report(report: Table, digits: int = 2) -> str:
    """The table of `report` in the layout of scikit-learn's `classification_report`.

    Parameters
    ----------
    report
        The result of `report`, lazy or collected.
    digits
        The number of decimals.

    Returns
    -------
    str
        A block for each slice, in which an undefined value shows as `-`. The line `accuracy`
        replaces `micro avg` if the report has `recall`, one label per row and every true class.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> print(polars_f1.format_report(df.metrics.report("y", "y_hat")))
                  precision    recall  f1-score   support
    <BLANKLINE>
               a       1.00      0.50      0.67         2
               b       0.67      1.00      0.80         2
    <BLANKLINE>
        accuracy                           0.75         4
       macro avg       0.83      0.75      0.73         4
    weighted avg       0.83      0.75      0.73         4
    """
    table, keys = collect_result(report, "report", ["kind", "label", "support"])
    metrics = find_report_metrics(table, keys)
    slices: dict[str, list[dict[str, Any]]] = {}
    for row in table.iter_rows(named=True):
        slice_name = format_slice_name({key: row[key] for key in keys}) if keys else ""
        slices.setdefault(slice_name, []).append(row)
    _validate_digits(digits)
    return _join_blocks(
        (name, _format_report_block(rows, metrics, digits)) for name, rows in slices.items()
    )


def format_matrix(matrix: Table, top: int = 20, digits: int = 2) -> str:
    r"""The table of `confusion_matrix` as a grid, with the true classes as rows.

    Parameters
    ----------
    matrix
        The result of `confusion_matrix`, lazy or collected.
    top
        The number of most frequent classes to show. The rest are merged into "other".
    digits
        The number of decimals in a proportion.

    Returns
    -------
    str
        A grid for each slice. It shows proportions if the table has `share`, and a merged cell
        then shows its count, as `n=12`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> print(polars_f1.format_matrix(df.metrics.confusion_matrix("y", "y_hat")))
    true \ predicted  a  b
                   a  1  1
                   b  0  2
    """
    _validate_digits(digits)
    grid = build_matrix_grid(matrix, top)

    def format_cell(cell: Cell) -> str:
        if cell.share is not None:
            return format_rate(cell.share, digits)
        return f"n={format_count(cell.amount)}" if grid.is_normalized else format_count(cell.amount)

    def format_grid(cells: list[Cell]) -> str:
        texts = map(format_cell, cells)
        lines = [[row, *islice(texts, len(grid.columns))] for row in grid.rows]
        return _align_columns([["true \\ predicted", *grid.columns], *lines])

    return _join_blocks((name, format_grid(cells)) for name, cells in grid.slices.items())


def _validate_digits(digits: int) -> None:
    if not (isinstance(digits, Integral) and digits >= 0):
        raise InputError(f"digits must be a non-negative integer, not {digits!r}.")


def _format_report_block(rows: list[dict[str, Any]], metrics: list[str], digits: int) -> str:
    def format_value(row: dict[str, Any], metric: str) -> str:
        if metric not in row or (row[metric] is None and row["kind"] not in ("class", "micro")):
            return ""
        formatter = format_count if metric in OUTCOMES else format_rate
        return formatter(row[metric], digits)

    def format_row(name: str, row: dict[str, Any]) -> Line:
        texts = [format_value(row, metric) for metric in metrics]
        return [name, *texts, format_count(row["support"], digits)]

    lines: list[Line] = [["", *(HEADINGS.get(name, name) for name in metrics), "support"], []]
    lines += [format_row(escape_text(row["label"]), row) for row in rows if row["kind"] == "class"]
    lines.append([])
    summary_rows = {row["kind"]: row for row in rows if row["kind"] != "class"}
    # Micro recall is the accuracy only with one label per row and every true class listed.
    recall_is_accuracy = summary_rows.keys().isdisjoint({"samples", "excluded", "sentences"})
    has_accuracy = "recall" in metrics and recall_is_accuracy
    for kind, row in summary_rows.items():
        if kind in ("excluded", "sentences"):
            continue
        if kind == "micro" and has_accuracy:
            lines.append(format_row("accuracy", _build_accuracy_row(row)))
            if all(name.startswith(MICRO_METRICS_EQUAL_TO_ACCURACY) for name in metrics):
                continue
        lines.append(format_row(kind if kind in MISSING_KINDS else f"{kind} avg", row))
    return _align_columns(lines, NAME_WIDTH, CELL_WIDTH, gap=" ", indent=" ")


def _build_accuracy_row(micro: dict[str, Any]) -> dict[str, Any]:
    """Micro recall over every class is the accuracy. It is shown under F1, as scikit-learn does."""
    column = "f1" if "f1" in micro else "recall"
    values = {column + suffix: micro.get("recall" + suffix) for suffix in ("", "_low", "_high")}
    return {"kind": "accuracy", "support": micro["support"], **values}


def _align_columns(
    lines: list[Line], name_width: int = 0, cell_width: int = 0, gap: str = "  ", indent: str = ""
) -> str:
    """Right-align the columns. `name_width` and `cell_width` are minimum widths."""
    columns = zip(*filter(None, lines), strict=True)
    widths = [
        max(cell_width if index else name_width, *map(get_terminal_width, texts))
        for index, texts in enumerate(columns)
    ]

    def format_line(line: Line) -> str:
        name, *cells = (
            " " * (width - get_terminal_width(text)) + text
            for width, text in zip(widths, line, strict=True)
        )
        return (name + indent + "".join(gap + cell for cell in cells)).rstrip()

    return "".join(f"{format_line(line)}\n" if line else "\n" for line in lines)


def get_terminal_width(text: str) -> int:
    """The width of `text` in terminal cells. Wide East Asian characters occupy two."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _join_blocks(blocks: Iterable[tuple[str, str]]) -> str:
    return TextTable("\n".join(f"{name}\n{block}" if name else block for name, block in blocks))

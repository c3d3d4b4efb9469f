"""The confusion matrix, as a table that fits a sheet of paper and needs no colour."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched

import polars as pl

from polars_f1.render.matrix_grid import Cell, build_matrix_grid

# Longer names are replaced by numbers in the column headings.
MAX_HEADING_LENGTH = 16
ENTITY_NAMES = {"unlabelled": "invented", "unpredicted": "missed"}
LABEL_NAMES = {"unpredicted": "no prediction"}
# The tint stays light enough for the text on it.
MAX_TINT = 0.4


@dataclass(frozen=True)
class MatrixLayout:
    """The first `class_count` rows and columns are classes, and the others are remainders."""

    row_names: list[str]
    column_names: list[str]
    cells: list[tuple[Cell, ...]]
    class_count: int
    has_other_classes: bool


def build_matrix_layout(
    matrix: pl.DataFrame, labels: pl.Series, get_name: Callable[[object], str], has_entities: bool
) -> MatrixLayout:
    grid, class_count = build_matrix_grid(matrix, max(len(labels), 1), labels), len(labels)
    renamed = ENTITY_NAMES if has_entities else LABEL_NAMES

    def list_remainder_names(names: list[str]) -> list[str]:
        plain_names = [name.strip("()") for name in names[class_count:]]
        return [renamed.get(name, name) for name in plain_names]

    row_names = column_names = [get_name(label) for label in labels]
    if any(len(name) > MAX_HEADING_LENGTH for name in row_names):
        column_names = [str(number) for number in range(1, class_count + 1)]
        row_names = [f"{number}. {name}" for number, name in enumerate(row_names, 1)]
    return MatrixLayout(
        [*row_names, *list_remainder_names(grid.rows)],
        [*column_names, *list_remainder_names(grid.columns)],
        list(batched(grid.slices[""], len(grid.columns), strict=True)),
        class_count,
        has_other_classes=bool(grid.note),
    )


def compute_tint(cell: Cell) -> float:
    """The square root makes a few errors visible."""
    return round(MAX_TINT * math.sqrt(abs(cell.shade or 0)), 2)

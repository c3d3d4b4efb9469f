"""Precision, recall and F1 for Polars, at any size. Importing this adds `.metrics` to frames."""

from importlib import import_module
from typing import TYPE_CHECKING

from polars_f1.errors import InputError, QualityError
from polars_f1.expressions.evaluate import evaluate
from polars_f1.expressions.metric import metric
from polars_f1.io.count_files import count_files
from polars_f1.metrics.user_metrics import register_metric, register_score_metric
from polars_f1.namespace import Metrics, register
from polars_f1.render.text import format_matrix, format_report
from polars_f1.reporting import html_report
from polars_f1.spec.class_scores import class_scores
from polars_f1.spec.entities import entities
from polars_f1.spec.numeric_ranges import numeric_ranges
from polars_f1.spec.ranked_labels import ranked_labels
from polars_f1.spec.slice_keys import cube, rollup, trailing
from polars_f1.spec.to_label import to_label

__all__ = [
    "InputError",
    "Metrics",
    "QualityError",
    "class_scores",
    "count_files",
    "cube",
    "entities",
    "evaluate",
    "format_matrix",
    "format_report",
    "html_report",
    "metric",
    "numeric_ranges",
    "ranked_labels",
    "register_metric",
    "register_score_metric",
    "rollup",
    "to_label",
    "trailing",
]

register()

if TYPE_CHECKING:
    from polars_f1 import plot as plot
else:

    def __getattr__(name: str) -> object:
        if name != "plot":  # The charts load Altair, so they are imported on first use.
            raise AttributeError(f"module 'polars_f1' has no attribute {name!r}")
        return import_module("polars_f1.plot")

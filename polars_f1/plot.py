"""Altair charts of result tables. No metrics are computed here."""

from importlib.util import find_spec

if find_spec("altair") is None:
    raise ModuleNotFoundError(
        "Charts need Altair, from the extra polars-f1[plot]. "
        'In a clone of polars_f1, run: pip install ".[plot]"',
        name="altair",
    )

from polars_f1.render.plot.change import explain_change
from polars_f1.render.plot.curves import calibration, threshold_curve
from polars_f1.render.plot.estimates import compare, gaps, report, summary
from polars_f1.render.plot.matrix import confusion_matrix

__all__ = [
    "calibration",
    "compare",
    "confusion_matrix",
    "explain_change",
    "gaps",
    "report",
    "summary",
    "threshold_curve",
]

"""The `.metrics` namespace. Each method is written in the module of its table."""

import polars as pl

from polars_f1.errors import InputError
from polars_f1.methods import (
    auc,
    calibration,
    check,
    compare,
    confusion_matrix,
    counts,
    explain_change,
    gaps,
    report,
    summary,
    thresholds,
    worst_slices,
)
from polars_f1.methods.small_input import defer_small_input


class Metrics:
    """Classification metrics of a frame of rows or of stored counts: `frame.metrics`.

    Type checkers cannot see a registered namespace, but they do see `Metrics(frame)`.
    Every method but `check` returns a LazyFrame and reads no data until it is collected.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> polars_f1.Metrics(df).summary("y", "y_hat", metrics="f1").collect()["f1"].item()
    0.8
    """

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
            raise InputError(
                f"Metrics takes a Polars DataFrame or LazyFrame, not {kind}. "
                "Convert it with pl.DataFrame(...)."
            )
        self._frame = frame

    @property
    def frame(self) -> pl.DataFrame | pl.LazyFrame:
        # Polars stores the namespace on its frame. That cycle would keep the data of a dropped
        # frame alive, and a copy of the frame would share it, so we take it off at each use.
        vars(self._frame).pop("metrics", None)
        return self._frame

    report = defer_small_input(report.report)
    summary = defer_small_input(summary.summary)
    confusion_matrix = defer_small_input(confusion_matrix.confusion_matrix)
    counts = defer_small_input(counts.counts)
    compare = defer_small_input(compare.compare)
    gaps = defer_small_input(gaps.gaps)
    explain_change = explain_change.explain_change
    worst_slices = defer_small_input(worst_slices.worst_slices)
    check = check.check
    threshold_curve = defer_small_input(thresholds.threshold_curve)
    best_threshold = defer_small_input(thresholds.best_threshold)
    auc = defer_small_input(auc.auc)
    calibration = defer_small_input(calibration.calibration)


def register() -> None:
    pl.api.register_dataframe_namespace("metrics")(Metrics)
    pl.api.register_lazyframe_namespace("metrics")(Metrics)

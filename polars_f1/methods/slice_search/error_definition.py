"""The rows in the denominator of the searched metric, and the errors among them."""

from collections.abc import Callable

import polars as pl

from polars_f1.errors import InputError, format_values
from polars_f1.spec.labels import LabelSpec, validate_no_pos_label

# Each maps (is_true, is_predicted) to (is in the denominator, is an error if so).
_PER_CLASS_DEFINITIONS: dict[str, Callable[[pl.Expr, pl.Expr], tuple[pl.Expr, pl.Expr]]] = {
    "recall": lambda is_true, is_predicted: (is_true, ~is_predicted),
    "precision": lambda is_true, is_predicted: (is_predicted, ~is_true),
    "specificity": lambda is_true, is_predicted: (~is_true, is_predicted),
}


class ErrorDefinition:
    def __init__(self, metric: str, label_spec: LabelSpec) -> None:
        if metric not in (supported := ["accuracy", *_PER_CLASS_DEFINITIONS]):
            raise InputError(
                f"worst_slices takes the metrics {format_values(supported)}, not {metric!r}."
            )
        if metric == "accuracy":
            validate_no_pos_label(label_spec, "worst_slices on accuracy")
        self.metric = metric
        self.positive = (
            None
            if metric == "accuracy"
            else label_spec.resolve_positive_class("search on accuracy")
        )

    def classify_rows(self, truth: pl.Expr, prediction: pl.Expr) -> tuple[pl.Expr | None, pl.Expr]:
        """Whether a row is in the denominator (None if all are), and whether it is an error."""
        if self.positive is None:
            return None, truth.ne_missing(prediction)
        label = pl.lit(self.positive.label).first()
        is_eligible, is_error = _PER_CLASS_DEFINITIONS[self.metric](
            truth.eq_missing(label), prediction.eq_missing(label)
        )
        return is_eligible, is_eligible & is_error

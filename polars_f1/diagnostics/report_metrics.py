"""The metrics that a report shows. The first is the lead metric, which its searches test."""

from dataclasses import dataclass

import polars as pl

from polars_f1.diagnostics.significance import compute_effective_size
from polars_f1.errors import InputError
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.registry import get_entry, validate_slice_metric

TITLES = {
    "f1": "F1",
    "fbeta": "F-beta",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "npv": "negative predictive value",
    "hamming_loss": "Hamming loss",
    "mcc": "Matthews correlation",
}


@dataclass(frozen=True, eq=False)
class ReportMetric:
    """`name` is evaluated on the classes `labels`, or on all if that is None."""

    name: str
    labels: pl.Series | None = None

    @property
    def base_name(self) -> str:
        return self.name.removesuffix(f"_{get_entry(self.name).average}")

    @property
    def is_of_one_class(self) -> bool:
        has_average = get_entry(self.name).average is not None
        return has_average and self.labels is not None and len(self.labels) == 1

    @property
    def public_name(self) -> str:
        """The name that gives this value in `summary`, with `pos_label` for one class."""
        return self.base_name if self.is_of_one_class else self.name

    @property
    def title(self) -> str:
        title = TITLES.get(self.base_name, self.base_name.replace("_", " "))
        average = get_entry(self.name).average
        return title if average is None or self.is_of_one_class else f"{average} {title}"

    @property
    def is_higher_better(self) -> bool:
        return get_entry(self.name).definition.direction == "higher"

    def to_quality(self, value: pl.Expr) -> pl.Expr:
        """Map a value to the interval from 0, the worst, to 1, the best."""
        proportion = get_entry(self.name).definition.value_range.to_unit(value).clip(0, 1)
        return proportion if self.is_higher_better else 1 - proportion

    def compute_error_rate(self, value: float) -> float:
        """The distance of `value` from the best one, on the scale of `to_quality`."""
        return float(pl.select(1 - self.to_quality(pl.lit(value, pl.Float64))).item())

    def compute_effective_size(self, ci: float) -> pl.Expr:
        """For a table of `summary`: the sample size that each interval implies."""
        value, low, high = (
            self.to_quality(pl.col(self.name + suffix)) for suffix in ("", "_low", "_high")
        )
        if not self.is_higher_better:
            low, high = high, low
        return compute_effective_size(value, low, high, ci)


def validate_lead_metric(metric: Metric) -> None:
    if metric.kind != "labels":
        raise InputError(
            f"metric={metric.name!r} is a metric of scores, and the report leads with one of "
            "labels, such as 'f1'. Its section on scores shows the areas and the calibration."
        )
    validate_slice_metric(metric)
    if metric.is_count or metric.direction is None:
        raise InputError(
            f"metric={metric.name!r} has no direction or is a count, so it cannot get worse. "
            "Pass a metric such as 'f1_macro'."
        )


def list_report_metrics(
    requested: Metric | None,
    focus: pl.Series | None,
    labels: pl.Series | None,
    is_multilabel: bool,
) -> list[ReportMetric]:
    """`focus` is the classes that the report is about, and `labels` those that the user named."""
    if focus is not None and len(focus) == 1:
        names = ["f1_micro", "recall_micro", "precision_micro"]
    elif focus is None and not is_multilabel:
        names = ["accuracy", "f1_macro", "recall_macro", "precision_macro"]
    else:
        names = ["f1_micro", "f1_macro", "recall_micro", "precision_micro"]
    metrics = [ReportMetric(name, focus) for name in names]
    if labels is None and "accuracy" not in names:
        metrics.append(ReportMetric("accuracy"))
    if requested is None:
        return metrics
    lead = ReportMetric(requested.name, labels)
    if requested.average == "positive":
        lead = ReportMetric(f"{requested.name}_micro", focus)
    return [lead, *(metric for metric in metrics if metric.name != lead.name)]

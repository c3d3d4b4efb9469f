"""One record for each subcommand. Its arguments and options follow from its method's signature."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from polars_f1.namespace import Metrics
from polars_f1.render.text import format_matrix, format_report
from polars_f1.reporting import html_report


@dataclass(frozen=True)
class CommandSpec:
    """
    Attributes
    ----------
    example
        The arguments after the source, for --help.
    result_kind
        "counts" is the counts table itself, and "page" is HTML.
    slice_parameter
        The parameter that receives the slices of --time, --rollup and --cube.
    ranges_parameter
        The parameter that receives the keys of --ranges, if the command has that option.
    accepts_grouping_sets
        Whether the command has --rollup, --cube and --period.
    accepts_score_sums
        Whether the method can read the table of `sum_scores`, if its metrics are pointwise.
    prefers_scan
        Whether the counts table can be as large as the input, whatever the options.
    reads_scores
        Whether the method reads a thresholded score column itself, whatever the metrics.
    format_text
        Formats the result for --format table, given the number of decimals.
    """

    method: Callable[..., Any]
    summary: str
    example: str
    result_kind: Literal["table", "counts", "page"] = "table"
    slice_parameter: str = "by"
    ranges_parameter: str | None = None
    accepts_entities: bool = True
    accepts_grouping_sets: bool = True
    accepts_score_sums: bool = False
    prefers_scan: bool = False
    reads_scores: bool = False
    format_text: Callable[[pl.DataFrame, int], str] | None = None

    @property
    def parameters(self) -> Sequence[inspect.Parameter]:
        """The method's parameters after the frame."""
        return list(inspect.signature(self.method).parameters.values())[1:]


COMMANDS = {
    "report": CommandSpec(
        Metrics.report,
        "Precision, recall and F1 of each class.",
        "y y_hat --by country",
        format_text=format_report,
    ),
    "summary": CommandSpec(
        Metrics.summary,
        "Chosen metrics, one row per slice.",
        "y p --threshold 0.5 --metric f1 --ci 0.95",
        accepts_score_sums=True,
    ),
    "confusion-matrix": CommandSpec(
        Metrics.confusion_matrix,
        "True against predicted classes.",
        "y y_hat --normalize true",
        format_text=lambda table, digits: format_matrix(table, digits=digits),
    ),
    "counts": CommandSpec(
        Metrics.counts,
        "A counts table to store.",
        "y y_hat --by country --output counts.parquet",
        result_kind="counts",
        ranges_parameter="by",
        accepts_grouping_sets=False,
    ),
    "compare": CommandSpec(
        Metrics.compare,
        "Two models on the same rows.",
        "y old new --metric f1_macro",
        accepts_score_sums=True,
    ),
    "gaps": CommandSpec(
        Metrics.gaps,
        "One model on different rows.",
        "y y_hat --between group --reference a",
        accepts_score_sums=True,
    ),
    "explain-change": CommandSpec(
        Metrics.explain_change,
        "A change, split into traffic mix and performance.",
        "y y_hat --between week --reference 1 --among country,device",
        ranges_parameter="among",
        accepts_entities=False,
        accepts_grouping_sets=False,
    ),
    "worst-slices": CommandSpec(
        Metrics.worst_slices,
        "Slices with excess errors.",
        "y y_hat --among country --among device",
        slice_parameter="among",
        ranges_parameter="among",
        accepts_entities=False,
        accepts_grouping_sets=False,
        prefers_scan=True,
    ),
    "check": CommandSpec(
        Metrics.check,
        "Exit with 1 unless the bounds hold.",
        "y y_hat --at-least f1_macro=0.8",
        accepts_score_sums=True,
    ),
    "threshold-curve": CommandSpec(
        Metrics.threshold_curve,
        "Metrics at each threshold.",
        "y p --threshold 0.3,0.5,0.7",
        accepts_entities=False,
        prefers_scan=True,
    ),
    "best-threshold": CommandSpec(
        Metrics.best_threshold,
        "The threshold that is best for a metric.",
        "y p --metric recall --at-least precision=0.9",
        accepts_entities=False,
        prefers_scan=True,
    ),
    "auc": CommandSpec(
        Metrics.auc,
        "ROC AUC and average precision.",
        "y cat=p_cat,dog=p_dog",
        accepts_entities=False,
        prefers_scan=True,
    ),
    "calibration": CommandSpec(
        Metrics.calibration,
        "Predicted probabilities against observed frequencies.",
        "y p --bins 10",
        accepts_entities=False,
        accepts_score_sums=True,
        prefers_scan=True,
    ),
    "html": CommandSpec(
        html_report,
        "A report in one HTML file.",
        "y y_hat --by country --output report.html",
        result_kind="page",
        accepts_grouping_sets=False,
        reads_scores=True,
    ),
}

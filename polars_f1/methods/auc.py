"""The areas under the curves."""

from dataclasses import replace

import polars as pl

from polars_f1.evaluation_spec import build_evaluation_spec
from polars_f1.methods.docstrings import document_parameters
from polars_f1.methods.report_layout import MISSING_KINDS, build_report
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, MissingLabels, Namespace, Target
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec


@document_parameters
def auc(
    self: Namespace,
    y_true: Target,
    y_score: Target,
    *,
    by: By = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    ci: float | None = None,
    approximate: bool | float = False,
    missing_labels: MissingLabels = None,
) -> pl.LazyFrame:
    """ROC AUC and average precision.

    Parameters
    ----------
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, kind, label, roc_auc, average_precision, support`. With a score for
        each class, each is scored against the rest, and the rows `macro` and `weighted` average
        those that are defined.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.6, 0.1]})
    >>> df.metrics.auc("y", "p").collect()
    shape: (1, 5)
    ┌───────┬───────┬─────────┬───────────────────┬─────────┐
    │ kind  ┆ label ┆ roc_auc ┆ average_precision ┆ support │
    │ ---   ┆ ---   ┆ ---     ┆ ---               ┆ ---     │
    │ str   ┆ i64   ┆ f64     ┆ f64               ┆ i64     │
    ╞═══════╪═══════╪═════════╪═══════════════════╪═════════╡
    │ class ┆ 1     ┆ 0.875   ┆ 0.833333          ┆ 2       │
    └───────┴───────┴─────────┴───────────────────┴─────────┘
    """
    source = InputFrame(self.frame, weight, count, cluster=cluster, missing_labels=missing_labels)
    slices, names = SliceSpec(source, by), ["roc_auc", "average_precision"]
    targets = {"y_true": y_true, "y_score": y_score}
    spec = build_evaluation_spec(
        source, slices, targets, names, pos_label=pos_label, approximate=approximate
    )
    (score_spec,) = spec.score_specs
    score_spec.validate_no_pos_label()
    if score_spec.has_class_scores:
        spec.label_spec.labels = score_spec.labels  # The classes keep the order of their scores.
    else:
        spec = replace(spec, single_score_label=score_spec.labels)
    averages = ["macro", "weighted"] if score_spec.has_class_scores else []
    return build_report(spec, names, averages, MISSING_KINDS, ci)

"""The HTML report: validate the call, diagnose the log, and render the result."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from polars_f1._polars import list_scanned_sources
from polars_f1.aggregation.reweighting import reweight_rows
from polars_f1.diagnostics.diagnosis import ScoreAnalyzer, diagnose_log
from polars_f1.diagnostics.keys import find_time_key
from polars_f1.diagnostics.log_counts import LogCounts
from polars_f1.diagnostics.report_metrics import validate_lead_metric
from polars_f1.diagnostics.scores import analyze_class_scores, analyze_score
from polars_f1.errors import InputError
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.io.stores import redact_secrets
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.registry import build_resolver
from polars_f1.namespace import Metrics
from polars_f1.render.html.page import ReportDescription, render_report
from polars_f1.render.notebooks import HtmlReport
from polars_f1.render.tables import Table
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Target
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.predictions import build_label_spec, has_class_scores, select_top_classes
from polars_f1.spec.scores import validate_exact_scores
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold, resolve_model_thresholds

MAX_KEYS = 30


@document_parameters
def html_report(
    frame: Table,
    y_true: Target,
    y_pred: Target,
    *,
    baseline: Target | None = None,
    by: By = None,
    metric: str | None = None,
    labels: Iterable[Label] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    zero_division: float | None = None,
    ci: float = 0.95,
    title: str = "Classification report",
    source: str | None = None,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
    **label_parameters: Any,
) -> HtmlReport:
    """A page that says how good a model is, whether and why that has changed, and where it fails.

    It opens with findings in plain sentences, and needs no other file, script or network.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame, of rows or of stored counts.
    baseline
        Another model's predictions, to compare with.
    by
        Plain keys whose segments to search. The first Date or Datetime among them is the time.
    metric
        The metric of labels to lead with, such as `"f1_macro"` or `"recall"`. By default it is
        accuracy, or F1 for one class, for label sets and for entities.
    pos_label
        The class to lead with. By default that is the rarer of two, if it is under a fifth.
    title
        The heading of the page.
    source
        What the page calls its data. By default, the files that `frame` scans.
    {shared}

    Returns
    -------
    str
        The whole HTML document, which a notebook displays as a page. Its attribute `findings`
        lists the findings, most urgent first, as dictionaries for `json.dumps` with the keys
        `kind`, `section`, `text` and `data`.

    Examples
    --------
    >>> df = pl.DataFrame({"os": list("aabb"), "y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> page = polars_f1.html_report(df, "y", "y_hat", by="os")
    >>> _ = Path("report.html").write_text(page, encoding="utf-8")
    >>> [(finding["kind"], finding["data"]["value"]) for finding in page.findings]
    [('headline', 0.75)]
    """
    compute_critical_z(ci)
    rows = InputFrame(
        Metrics(frame).frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    validate_exact_scores(rows, "html_report")
    models = {"y_pred": y_pred} if baseline is None else {"y_pred": y_pred, "baseline": baseline}
    if threshold is None:
        models = select_top_classes(rows, y_true, models)
    label_spec = build_label_spec(rows, {"y_true": y_true, **models}, labels, pos_label, threshold)
    if label_spec.pos_label is not None and labels is not None:
        raise InputError("labels and pos_label both choose the classes of the page. Give one.")
    resolver = build_resolver(label_parameters, zero_division, label_spec.is_multilabel)
    lead_metric = None if metric is None else resolver.resolve(metric)
    if lead_metric is not None:
        validate_lead_metric(lead_metric)
    slices = _build_slices(rows, by)
    description = ReportDescription(
        title,
        _describe_source(rows, source),
        _list_thresholds(threshold, label_spec),
        zero_division,
    )
    rows.is_weight_optional = label_spec.is_unlabelled
    keys = list(slices.columns.values())
    rows = reweight_rows(rows.with_label_strata(keys), label_spec, find_time_key(keys))
    counts = LogCounts(
        rows, label_spec, slices, lead_metric, ci, zero_division, resolver.parameters
    )
    analyze_scores = _select_score_analyzer(counts, y_true, y_pred, threshold)
    return render_report(diagnose_log(counts, analyze_scores), description)


def _build_slices(rows: InputFrame, by: By) -> SliceSpec:
    slices = SliceSpec(rows, by)
    slices.validate_plain_keys("the page has a table for each key, and the whole at its top.")
    if len(slices.keys) > MAX_KEYS:
        raise InputError(f"by names {len(slices.keys)} keys, and the limit is {MAX_KEYS}.")
    return slices


def _select_score_analyzer(
    counts: LogCounts, y_true: Target, y_pred: Target, threshold: Threshold
) -> ScoreAnalyzer | None:
    if counts.label_spec.binarized_class:
        is_about_positives = counts.focus is not None and counts.focus.to_list() == [True]
        scores = counts.source.number(y_pred, "y_pred")
        return partial(analyze_score, scores=scores) if is_about_positives else None
    is_multilabel = counts.label_spec.is_multilabel
    if threshold is not None or (not is_multilabel and has_class_scores(counts.source, y_pred)):
        return partial(analyze_class_scores, y_true=y_true, y_score=y_pred)
    return None


def _describe_source(rows: InputFrame, source: str | None) -> str:
    if source is None:
        sources = [] if rows.is_in_memory else list_scanned_sources(rows.frame)
        source = "; ".join(sources) or "A table in Python"
    return redact_secrets(source)


def _list_thresholds(threshold: Threshold, label_spec: LabelSpec) -> list[object]:
    """The threshold of the model, and that of any baseline."""
    names = [prediction.name for prediction in label_spec.predictions]
    names_by_role: Mapping[str, str] = dict(zip(("y_pred", "baseline"), names, strict=False))
    return list(resolve_model_thresholds(threshold, names_by_role).values())

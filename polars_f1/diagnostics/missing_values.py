"""Missing predictions, missing labels and labels that are empty text."""

import polars as pl

from polars_f1.diagnostics.changes import Timeline
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.keys import STEP, Condition
from polars_f1.diagnostics.log_counts import PREDICTION, TRUTH, LogCounts
from polars_f1.diagnostics.significance import compute_critical_deviance
from polars_f1.diagnostics.time_analysis import describe_period
from polars_f1.inference.deviance import compute_deviance
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import STORED_COUNT

# Missing predictions are dated if this proportion of them lies in at most half of the steps.
MIN_DATED_PROPORTION = 0.9
# The latest steps count as unlabelled below this multiple of the earlier rate of labelling.
MAX_LATE_LABEL_RATIO = 0.05
# Labels depend on the prediction if one is labelled this multiple as often as the other rows.
MIN_LABEL_RATE_RATIO = 1.5
MIN_SINGLE_PREDICTION_ROWS, MIN_SEGMENT_NULLS = 20, 20
row_count = pl.col(STORED_COUNT)


def analyze_missing_values(counts: LogCounts, timeline: Timeline | None, overall: Row) -> Analysis:
    """`overall` is a row of `summary`."""
    unlabelled, unpredicted, findings = overall["unlabelled"], overall["unpredicted"], []

    def describe_count(count: int) -> Row:
        return {"row_count": count, "proportion": count / counts.row_count}

    if unpredicted:
        period = _date_missing_predictions(timeline) if timeline else None
        findings.append(
            Finding(
                "missing_predictions",
                {
                    **describe_count(unpredicted),
                    "period": period,
                    "main_segment": _find_main_segment(counts, PREDICTION),
                },
            )
        )
    late_count = 0
    if 0 < unlabelled < counts.row_count:
        if timeline and (late_period := _find_unlabelled_period(counts, timeline)):
            late_count = late_period["row_count"]
            findings.append(Finding("unlabelled_period", late_period))
        if bias := find_label_bias(counts):
            findings.append(Finding("biased_labels", bias))
    if unlabelled > late_count:
        data = {"is_reweighted": counts.source.has_sampling_weights, **describe_count(unlabelled)}
        data["main_segment"] = _find_main_segment(counts, TRUTH)
        findings.append(Finding("missing_labels", data))
    if only_label := _find_only_prediction(counts):
        findings.append(Finding("single_prediction", only_label))
    empty_counts = _count_empty_labels(counts)
    if any(empty_counts.values()):
        findings.append(Finding("empty_label", empty_counts))
    return Analysis(
        {"unlabelled": unlabelled, "unpredicted": unpredicted, **empty_counts}, findings
    )


def find_label_bias(counts: LogCounts) -> Row | None:
    """The predicted class whose rate of labelling differs most clearly from that of other rows."""
    if counts.label_spec.is_multilabel or counts.source.has_sampling_weights:
        return None
    classes = (
        counts.totals.drop_nulls(PREDICTION)
        .group_by(PREDICTION)
        .agg(size=row_count.sum(), labelled=(row_count * pl.col(TRUTH).is_not_null()).sum())
    )
    size, labelled = pl.col("size"), pl.col("labelled")
    other_size, overall_rate = size.sum() - size, labelled.sum() / size.sum()
    rate, other_rate = labelled / size, (labelled.sum() - labelled) / other_size
    deviance = compute_deviance(rate, size, overall_rate) + compute_deviance(
        other_rate, other_size, overall_rate
    )
    rates = pl.col("rate"), pl.col("other_rate")
    biased = (
        classes.select(PREDICTION, rate=rate, other_rate=other_rate, deviance=deviance.fill_nan(0))
        .filter(pl.col("deviance") > compute_critical_deviance(max(len(classes), 1)))
        .filter(pl.max_horizontal(rates) >= MIN_LABEL_RATE_RATIO * pl.min_horizontal(rates))
        .sort(pl.col("deviance").round_sig_figs(6), "rate", PREDICTION, descending=True)
    )
    if biased.is_empty():
        return None
    label, label_rate, other_label_rate, _ = biased.row(0)
    return {
        "label": counts.get_class_value(label),
        "label_rate": label_rate,
        "other_label_rate": other_label_rate,
        "is_weighted": counts.source.is_weighted,
    }


def _find_only_prediction(counts: LogCounts) -> Row | None:
    """A log of alerts alone looks like a model that predicts one class for every row."""
    if counts.label_spec.is_multilabel or counts.row_count < MIN_SINGLE_PREDICTION_ROWS:
        return None
    predictions = counts.totals[PREDICTION].drop_nulls().unique()
    if len(predictions) != 1 or not counts.has_one_class:
        return None
    assert counts.focus is not None
    return (
        {"label": counts.get_class_value(predictions[0])}
        if predictions[0] == counts.focus[0]
        else None
    )


def _find_main_segment(counts: LogCounts, column: str) -> Row | None:
    """The value of a key that has most of the nulls in `column`, and far more than its share."""
    if counts.label_spec.is_multilabel:
        return None
    missing, size = pl.col("missing"), pl.col("size")
    candidates = []
    for key in counts.keys:
        sums = counts.table.group_by(key.column).agg(
            missing=(row_count * pl.col(column).is_null()).sum(), size=row_count.sum()
        )
        proportion, share = missing / missing.sum(), size / size.sum()
        selected = sums.filter(
            missing >= MIN_SEGMENT_NULLS, proportion > 0.5, 1 - proportion < (1 - share) / 2
        )
        candidates += [
            {"segment": [Condition(key, value)], "rate": null_count / segment_size}
            for value, null_count, segment_size in selected.iter_rows()
        ]
    return max(candidates, key=lambda each: each["rate"], default=None)


def _date_missing_predictions(timeline: Timeline) -> Row | None:
    unpredicted = pl.col("unpredicted")
    preceding_count = unpredicted.cum_sum() - unpredicted
    steps = (
        timeline.steps.sort(unpredicted, STEP, descending=True)
        .filter(preceding_count < MIN_DATED_PROPORTION * unpredicted.sum())[STEP]
        .sort()
    )
    if steps.is_empty() or steps[-1] - steps[0] + 1 > len(timeline.steps) / 2:
        return None
    # The steps at each end of an outage may be outside that proportion.
    affected = timeline.steps.filter(unpredicted >= unpredicted.max() / 2)[STEP]
    return describe_period(timeline, sorted([*steps, *affected]))


def _find_unlabelled_period(counts: LogCounts, timeline: Timeline) -> Row | None:
    sizes = counts.table.group_by(STEP).agg(row_count.sum())
    steps = timeline.steps.join(sizes, on=STEP, maintain_order="left")
    labelled = row_count - pl.col("unlabelled")
    usual_rate = labelled.sum() / row_count.filter(labelled > 0).sum()
    is_labelled = labelled / row_count > MAX_LATE_LABEL_RATIO * usual_rate
    late_steps = steps.filter(pl.col(STEP) > pl.col(STEP).filter(is_labelled).max())
    late_count, label_count = late_steps.select(row_count.sum(), late_labels=labelled.sum()).row(0)
    expected_count = late_count * steps.select(usual_rate).item()
    # With sparse labels, a step may lack any by chance.
    if not expected_count >= compute_critical_deviance(1):
        return None
    return {
        **describe_period(timeline, late_steps[STEP].to_list()),
        "row_count": late_count - label_count,
        "label_count": label_count,
    }


def _count_empty_labels(counts: LogCounts) -> dict[str, int]:
    result = {"empty_truths": 0, "empty_predictions": 0}
    if not counts.label_spec.is_multilabel and is_text(counts.label_spec.dtype):
        for name, column in zip(list(result), (TRUTH, PREDICTION), strict=True):
            is_empty = pl.col(column).cast(pl.String).str.strip_chars() == ""
            result[name] = int(counts.totals.filter(is_empty)[STORED_COUNT].sum())
    return result

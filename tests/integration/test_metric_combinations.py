"""Metrics crossed with input kinds and methods, against `summary` and independent references.

`summary` runs on every metric with every input kind, in two weightings each. Planning a query
costs tens of milliseconds per metric in the other methods, so by default they run a covering
subset: see `select_metrics`, `select_weightings` and `select_rejected_metrics`.
Set POLARS_F1_EXHAUSTIVE=1 to run the full product in every method.
"""

import math
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pytest
from support.input_kinds import (
    GROUPS,
    INPUT_KINDS,
    SEGMENTS,
    TEXTS,
    WEIGHTINGS,
    Dataset,
    InputKind,
    build_dataset,
)
from support.reference_metrics import (
    BETA,
    BIN_COUNT,
    MAX_FPR,
    MIN_PRECISION,
    OPERATING_POINTS,
    TOP_K,
    Sample,
    compute_reference,
    has_reference,
    split_metric_name,
)
from support.registry import list_registered_names

import polars_f1
from polars_f1 import InputError, QualityError

IS_EXHAUSTIVE = os.environ.get("POLARS_F1_EXHAUSTIVE") == "1"
CI = 0.95
CURVE_THRESHOLD = 0.4
REJECTION_STRIDE = 5
REFERENCE_GROUP = GROUPS[0]


METRIC_NAMES = list_registered_names()

# The rules for which combinations are accepted.

COUNTS = ("tp", "fp", "fn", "tn")
AREAS = ("roc_auc", "average_precision", "partial_roc_auc", "gini")
RANKING_METRICS = (*AREAS, *OPERATING_POINTS)
PROBABILITY_METRICS = ("log_loss", "brier", "ece", "d2_log_loss", "d2_brier")
CLASS_SCORE_METRICS = ("roc_auc_ovo", "roc_auc_ovo_weighted", "top_k_accuracy", "mrr")
ORDINAL_METRICS = ("kappa_linear", "kappa_quadratic")
SINGLE_LABEL_METRICS = ("balanced_accuracy", "mcc", "kappa")
SIGNED_METRICS = (
    "informedness",
    "mcc",
    "kappa",
    *ORDINAL_METRICS,
    "gini",
    "d2_log_loss",
    "d2_brier",
)
METRICS_WITH_NULL_INTERVALS = ("recall_at_fpr", "recall_at_precision")
ROW_PROPORTIONS = ("coverage", "unpredicted_rate")
ENTITY_STEMS = ("precision", "recall", "f1", "fbeta", "jaccard", "fnr", "tp", "fp", "fn")


def is_score_metric(name: str) -> bool:
    return split_metric_name(name)[0] in (
        *RANKING_METRICS,
        *PROBABILITY_METRICS,
        *CLASS_SCORE_METRICS,
    )


def is_defined_for(kind: InputKind, name: str) -> bool:
    stem, suffix = split_metric_name(name)
    if suffix == "samples":
        return kind.task == "multilabel"
    if kind.task == "entities":
        return stem in (*ENTITY_STEMS, "accuracy", *ROW_PROPORTIONS)
    if stem in RANKING_METRICS:
        return kind.has_scores or kind.has_numeric_labels
    if name in PROBABILITY_METRICS:
        return kind.task == "single" and (kind.has_scores or kind.name == "boolean")
    if name in CLASS_SCORE_METRICS:
        return kind.task == "single" and kind.has_class_scores
    if name in ORDINAL_METRICS:
        return kind.task == "single" and kind.classes != TEXTS
    if name in SINGLE_LABEL_METRICS:
        return kind.task == "single"
    return True


def is_scalar(kind: InputKind, name: str) -> bool:
    return split_metric_name(name)[1] != "each"


def is_rate(kind: InputKind, name: str) -> bool:
    return split_metric_name(name)[0] not in COUNTS


def is_any_metric(kind: InputKind, name: str) -> bool:
    return True


def is_per_class_stem(kind: InputKind, name: str) -> bool:
    return f"{name}_each" in METRIC_NAMES


def is_expression_metric(kind: InputKind, name: str) -> bool:
    return is_scalar(kind, name) and kind.prediction_format in ("label", "score")


def is_evaluate_metric(kind: InputKind, name: str) -> bool:
    return is_scalar(kind, name) and kind.task != "entities"


def is_curve_metric(kind: InputKind, name: str) -> bool:
    """A curve is of one class against the rest, so it takes metrics of binary labels."""
    if not is_defined_for(kind, "roc_auc") or is_score_metric(name):
        return False
    return is_per_class_stem(kind, name) or name in (
        "accuracy",
        "hamming_loss",
        *SINGLE_LABEL_METRICS,
    )


# What a method returns.


class Subset(NamedTuple):
    """One model on some rows. With `curve_label`, that class's score at `CURVE_THRESHOLD`."""

    model: str = "candidate"
    segments: tuple[str, ...] = SEGMENTS
    groups: tuple[str, ...] = GROUPS
    is_complete: bool = False
    curve_label: Any = None


class Estimate(NamedTuple):
    """A metric on `subset`, or `combine` of its values on `subset` and `other_subset`."""

    name: str
    label: Any
    value: float | None
    subset: Subset
    interval: tuple[float | None, float | None] | None = None
    other_subset: Subset | None = None
    combine: Callable[[float, float], float] = np.subtract


def build_options(dataset: Dataset) -> dict[str, Any]:
    return {
        "threshold": dataset.kind.threshold,
        "pos_label": dataset.kind.pos_label,
        "beta": BETA,
        "max_fpr": MAX_FPR,
        "min_precision": MIN_PRECISION,
        "k": TOP_K,
        "bins": BIN_COUNT,
        **dataset.weight_options,
    }


def get_targets(dataset: Dataset) -> tuple[Any, Any]:
    return dataset.targets["truth"], dataset.targets["candidate"]


def get_interval(row: dict[str, Any], prefix: str) -> tuple[float | None, float | None]:
    return row[f"{prefix}low"], row[f"{prefix}high"]


def add_score_metric(kind: InputKind, names: list[str]) -> list[str]:
    """A mapping holds class scores, and not indicators, only if some metric needs scores."""
    if kind.name == "score_mapping" and not any(map(is_score_metric, names)):
        return [*names, "roc_auc"]
    return names


def collect_unoptimized(query: pl.LazyFrame) -> pl.DataFrame:
    """Skip query optimization, which takes most of the time on so few rows."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def collect_comparison(query: pl.LazyFrame) -> pl.DataFrame:
    """`check` always runs the optimized plans of `compare` and `gaps`."""
    return query.collect() if IS_EXHAUSTIVE else collect_unoptimized(query)


def run_summary_by(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    table = dataset.frame.metrics.summary(
        *get_targets(dataset), metrics=names, by="segment", **build_options(dataset)
    ).collect()
    assert tuple(table["segment"]) == SEGMENTS
    for row in table.iter_rows(named=True):
        for name in names:
            yield Estimate(name, None, row[name], Subset(segments=(row["segment"],)))


def run_summary_ci(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    table = dataset.frame.metrics.summary(
        *get_targets(dataset), metrics=names, ci=CI, **build_options(dataset)
    ).collect()
    row = table.row(0, named=True)
    for name in names:
        interval = None if name in COUNTS else get_interval(row, f"{name}_")
        yield Estimate(name, None, row[name], Subset(), interval)


def read_class_table(table: pl.DataFrame, stems: list[str]) -> Iterator[Estimate]:
    """Read the rows of classes and averages that `report` and `auc` return."""
    for row in table.iter_rows(named=True):
        if row["kind"] in ("unlabelled", "unpredicted"):
            continue
        suffix = "each" if row["kind"] == "class" else row["kind"]
        for stem in stems:
            name = f"{stem}_{suffix}"
            if name in METRIC_NAMES or (stem in COUNTS and suffix == "micro"):
                interval = None if stem in COUNTS else get_interval(row, f"{stem}_")
                # With one score, `report` has a row for the negative class but no area for it.
                is_unscored_class = (
                    stem in RANKING_METRICS and row[stem] is None and suffix == "each"
                )
                if not is_unscored_class:
                    yield Estimate(name, row["label"], row[stem], Subset(), interval)
            else:
                assert row[stem] is None, name


def get_score_pos_label(kind: InputKind) -> Any:
    """`report`, `auc` and `threshold_curve` take `pos_label` only for a single score."""
    return None if kind.has_class_scores else kind.pos_label


def run_report(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    kind = dataset.kind
    reads_scores = kind.has_scores or any(map(is_score_metric, names))
    table = dataset.frame.metrics.report(
        *get_targets(dataset),
        metrics=names,
        threshold=kind.threshold,
        pos_label=get_score_pos_label(kind) if reads_scores else None,
        beta=BETA,
        max_fpr=MAX_FPR,
        min_precision=MIN_PRECISION,
        k=TOP_K,
        ci=CI,
        **dataset.weight_options,
    ).collect()
    yield from read_class_table(table, names)


def run_auc(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    table = dataset.frame.metrics.auc(
        *get_targets(dataset),
        pos_label=get_score_pos_label(dataset.kind),
        ci=CI,
        **dataset.weight_options,
    ).collect()
    yield from read_class_table(table, names)


def run_compare(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    targets = [dataset.targets[role] for role in ("truth", "baseline", "candidate")]
    query = dataset.frame.metrics.compare(*targets, metrics=names, ci=CI, **build_options(dataset))
    table = collect_comparison(query)
    candidate, baseline = Subset(), Subset(model="baseline")
    for row in table.iter_rows(named=True):
        build_estimate = partial(Estimate, row["metric"], row["label"])
        yield build_estimate(row["baseline"], baseline)
        yield build_estimate(row["candidate"], candidate)
        yield build_estimate(row["difference"], candidate, get_interval(row, ""), baseline)


def compute_ratio(value: float, reference: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(value, reference)


def run_gaps(dataset: Dataset, names: list[str], reference: str | None) -> Iterator[Estimate]:
    query = dataset.frame.metrics.gaps(
        *get_targets(dataset),
        metrics=names,
        between="group",
        reference=reference,
        ci=CI,
        **build_options(dataset),
    )
    table = collect_comparison(query)
    assert set(table["group"]) == set(GROUPS) - {reference}
    for row in table.iter_rows(named=True):
        other_groups = tuple(group for group in GROUPS if group != row["group"])
        subset = Subset(groups=(row["group"],))
        other = Subset(groups=other_groups if reference is None else (reference,))
        build_estimate = partial(Estimate, row["metric"], row["label"])
        yield build_estimate(row["value"], subset)
        yield build_estimate(row["reference"], other)
        yield build_estimate(row["difference"], subset, get_interval(row, ""), other)
        stem = split_metric_name(row["metric"])[0]
        if stem in SIGNED_METRICS:
            assert row["ratio"] is None, f"{row['metric']} can be negative, so it has no ratio"
        else:
            # The intervals of these can reach 0, and then a ratio to them has no upper bound.
            interval = None if stem in ("ece", *OPERATING_POINTS) else get_interval(row, "ratio_")
            yield build_estimate(row["ratio"], subset, interval, other, compute_ratio)


def collect_check_rows(
    dataset: Dataset, names: list[str], **options: Any
) -> Iterator[dict[str, Any]]:
    """The bound 0.05 is inside the range of every metric and of every difference."""
    at_least = {name: 0.05 for name in names if name != "unpredicted_rate"}
    at_most = {name: 0.05 for name in names if name == "unpredicted_rate"}
    try:
        table = dataset.frame.metrics.check(
            *get_targets(dataset),
            at_least=at_least,
            at_most=at_most,
            **options,
            **build_options(dataset),
        )
    except QualityError as error:
        table = error.table
    return table.filter(pl.col("metric").is_in(names)).iter_rows(named=True)


def get_check_operation(name: str) -> Callable[[float, float], float]:
    """Each side must meet a bound on `unpredicted_rate`. Other bounds are on the difference."""
    return max if name == "unpredicted_rate" else np.subtract


def run_check(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    for row in collect_check_rows(dataset, names):
        yield Estimate(row["metric"], row["label"], row["value"], Subset())


def run_check_baseline(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    for row in collect_check_rows(dataset, names, baseline=dataset.targets["baseline"]):
        estimate = Estimate(row["metric"], row["label"], row["value"], Subset())
        yield estimate._replace(
            other_subset=Subset(model="baseline"), combine=get_check_operation(row["metric"])
        )


def run_check_between(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    for row in collect_check_rows(dataset, names, between="group", reference=REFERENCE_GROUP):
        subset = Subset(groups=(row["group"],))
        estimate = Estimate(row["metric"], row["label"], row["value"], subset)
        yield estimate._replace(
            other_subset=Subset(groups=(REFERENCE_GROUP,)),
            combine=get_check_operation(row["metric"]),
        )


def run_metric(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    options = build_options(dataset)
    expressions = [polars_f1.metric(name, *get_targets(dataset), **options) for name in names]
    for row in dataset.frame.group_by("segment").agg(expressions).iter_rows(named=True):
        for name in names:
            yield Estimate(name, None, row[name], Subset(segments=(row["segment"],)))


def run_evaluate(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    """`evaluate` takes no missing values, so it gets the complete rows."""
    subset = Subset(is_complete=True)
    frame = filter_frame(dataset, subset)
    options = build_options(dataset)
    if options.pop("weight", None):
        options["sample_weight"] = frame["weight"]
    values = []
    for role in ("truth", "candidate"):
        target = dataset.targets[role]
        if isinstance(target, dict):
            values.append(frame.select(**target))
        elif role == "candidate" and dataset.kind.name == "score_list":
            values.append(pl.DataFrame(frame[role].to_list(), dataset.kind.classes, orient="row"))
        else:
            values.append(frame[role])
    for name in names:
        yield Estimate(name, None, polars_f1.evaluate(name, *values, **options), subset)


def run_threshold_curve(dataset: Dataset, names: list[str]) -> Iterator[Estimate]:
    table = dataset.frame.metrics.threshold_curve(
        *get_targets(dataset),
        thresholds=[CURVE_THRESHOLD],
        metrics=names,
        pos_label=get_score_pos_label(dataset.kind),
        beta=BETA,
        **dataset.weight_options,
    ).collect()
    assert table["label"].to_list() == list_scored_classes(dataset.kind)
    for row in table.iter_rows(named=True):
        for name in names:
            yield Estimate(name, None, row[name], Subset(curve_label=row["label"]))


@dataclass(frozen=True)
class Method:
    """How to call a method, and the rule for what it accepts.

    Attributes
    ----------
    candidate_names
        The metrics that the call can ask for.
    is_sampled
        Whether it divides the metrics among the input kinds, unless `IS_EXHAUSTIVE`.
    shard
        0 or 1 for two variants of one method that divide the metrics between them.
    """

    name: str
    run: Callable[[Dataset, list[str]], Iterator[Estimate]]
    rule: Callable[[InputKind, str], bool]
    weightings: tuple[str, ...] = WEIGHTINGS
    candidate_names: tuple[str, ...] = tuple(METRIC_NAMES)
    is_sampled: bool = True
    shard: int | None = None

    def accepts(self, kind: InputKind, name: str) -> bool:
        if self.name == "threshold_curve":
            return self.rule(kind, name)
        return self.rule(kind, name) and is_defined_for(kind, name)


METHODS = (
    Method("summary_by", run_summary_by, is_scalar, is_sampled=False),
    Method("summary_ci", run_summary_ci, is_scalar),
    Method("report", run_report, is_per_class_stem),
    Method("compare", run_compare, is_rate),
    Method("gaps", partial(run_gaps, reference=None), is_rate, shard=0),
    Method("gaps_reference", partial(run_gaps, reference=REFERENCE_GROUP), is_rate, shard=1),
    Method("check", run_check, is_any_metric),
    Method("check_baseline", run_check_baseline, is_rate, shard=0),
    Method("check_between", run_check_between, is_rate, shard=1),
    # These two have no `count` parameter.
    Method("metric", run_metric, is_expression_metric, weightings=("plain", "weight")),
    Method("evaluate", run_evaluate, is_evaluate_metric, weightings=("plain", "weight")),
    Method("auc", run_auc, is_any_metric, candidate_names=AREAS[:2]),
    Method("threshold_curve", run_threshold_curve, is_curve_metric),
)

# The expected values.


def list_scored_classes(kind: InputKind) -> list[Any]:
    return list(kind.classes) if kind.has_class_scores else [kind.pos_label]


def filter_frame(dataset: Dataset, subset: Subset) -> pl.DataFrame:
    frame = dataset.frame.filter(
        pl.col("segment").is_in(subset.segments), pl.col("group").is_in(subset.groups)
    )
    return frame.drop_nulls() if subset.is_complete else frame


@cache
def filter_sample(dataset: Dataset, subset: Subset) -> Sample:
    sample = dataset.samples[subset.model]
    mask = np.isin(dataset.segments, subset.segments) & np.isin(dataset.groups, subset.groups)
    if subset.is_complete:
        mask &= sample.is_labelled & sample.is_predicted
    sample = sample.filter_rows(mask)
    if subset.curve_label is None:
        return sample
    class_index = sample.classes.index(subset.curve_label)
    truth = sample.truth[:, class_index]
    prediction = sample.scores[:, class_index] >= CURVE_THRESHOLD
    return replace(
        sample,
        task="single",
        classes=(False, True),
        truth=np.column_stack([~truth, truth]),
        prediction=np.column_stack([~prediction, prediction]),
    )


def collect_summary(
    dataset: Dataset, subset: Subset, label: Any, names: list[str]
) -> dict[str, float]:
    """Run `summary` on the rows of `subset`, with `label` as `pos_label`."""
    frame = filter_frame(dataset, subset)
    truth, prediction = dataset.targets["truth"], dataset.targets[subset.model]
    options = build_options(dataset) | {"pos_label": label}
    if subset.curve_label is not None:
        sample = filter_sample(dataset, subset)
        frame = pl.select(
            truth=pl.when(pl.Series(sample.is_labelled)).then(pl.Series(sample.truth[:, 1])),
            label=pl.when(pl.Series(sample.is_predicted)).then(pl.Series(sample.prediction[:, 1])),
            weight=sample.weights,
        )
        truth, prediction, options = "truth", "label", {"weight": "weight", "beta": BETA}
    elif dataset.kind.name == "one_score" and label != dataset.kind.pos_label:
        # With `threshold`, `pos_label` would also change which class the score is for.
        prediction = pl.col(prediction) >= options.pop("threshold")
    else:
        names = add_score_metric(dataset.kind, names)
    query = frame.metrics.summary(truth, prediction, metrics=names, **options)
    # With many metrics, common subexpression elimination saves more than optimization costs.
    table = query.collect() if len(names) > 12 else collect_unoptimized(query)
    return table.row(0, named=True)


class Operand(NamedTuple):
    """One value of `summary`, from which the expected value of an `Estimate` is computed."""

    subset: Subset
    label: Any
    name: str


def list_operands(kind: InputKind, estimate: Estimate) -> list[Operand]:
    stem, suffix = split_metric_name(estimate.name)
    if suffix == "each":
        label, name = estimate.label, stem
    else:
        label, name = kind.pos_label, estimate.name
    if estimate.subset.curve_label is not None:
        label = True
    subsets = [estimate.subset, estimate.other_subset]
    return [Operand(subset, label, name) for subset in subsets if subset is not None]


def collect_summaries(dataset: Dataset, operands: set[Operand]) -> dict[Operand, float]:
    names_by_call = defaultdict(list)
    for operand in operands:
        if operand.name in METRIC_NAMES:  # Only `report` has micro sums of counts.
            names_by_call[operand.subset, operand.label].append(operand.name)
    values = {}
    for (subset, label), names in names_by_call.items():
        row = collect_summary(dataset, subset, label, sorted(names))
        values |= {Operand(subset, label, name): row[name] for name in names}
    return values


def is_close(actual: float | None, expected: float) -> bool:
    return actual is not None and math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-9)


def is_valid_interval(estimate: Estimate) -> bool:
    low, high = estimate.interval
    if estimate.value is None:
        return low is high is None
    if low is high is None and split_metric_name(estimate.name)[0] in METRICS_WITH_NULL_INTERVALS:
        return True
    if None in (low, estimate.value, high):
        return False
    return math.isfinite(low) and math.isfinite(high) and low <= estimate.value <= high


def may_exclude_class(dataset: Dataset, estimate: Estimate) -> bool:
    """Between groups, an average excludes a class that is undefined in either, unlike `summary`."""
    stem, suffix = split_metric_name(estimate.name)
    is_average = suffix in ("macro", "weighted") and dataset.kind.has_class_scores
    if not (stem in OPERATING_POINTS and is_average and estimate.subset.groups != GROUPS):
        return False
    return any(
        math.isnan(compute_reference(stem, filter_sample(dataset, Subset(groups=(group,))), label))
        for group in GROUPS
        for label in dataset.kind.classes
    )


def find_mismatches(dataset: Dataset, estimates: list[Estimate]) -> Iterator[str]:
    operands = {item for estimate in estimates for item in list_operands(dataset.kind, estimate)}
    references = {
        item: compute_reference(item.name, filter_sample(dataset, item.subset), item.label)
        for item in operands
    }
    sources = {"the reference": references, "summary": collect_summaries(dataset, operands)}
    for estimate in estimates:
        description = f"{estimate.name} of label={estimate.label!r} is {estimate.value}"
        for source, values in sources.items():
            own_operands = list_operands(dataset.kind, estimate)
            if own_operands[0] not in values or may_exclude_class(dataset, estimate):
                continue
            terms = [math.nan if values[item] is None else values[item] for item in own_operands]
            expected = terms[0] if len(terms) == 1 else estimate.combine(*terms)
            # A queue that holds only unlabelled rows has no precision, and a ratio may be 0 / 0.
            is_undefined = estimate.name.startswith(OPERATING_POINTS) and math.isnan(expected)
            if not (estimate.value is None if is_undefined else is_close(estimate.value, expected)):
                yield f"{description}, but {source} gives {expected} on {estimate.subset}"
        if estimate.interval is not None and not is_valid_interval(estimate):
            yield f"{description}, with the interval {estimate.interval} on {estimate.subset}"


def assert_complete(kind: InputKind, names: list[str], estimates: list[Estimate]) -> None:
    """Every requested metric has a value, and every `_each` metric has one for each class."""
    labels_by_name = defaultdict(set)
    for estimate in estimates:
        labels_by_name[estimate.name].add(estimate.label)
    for name in names:
        assert name in labels_by_name or f"{name}_each" in labels_by_name, f"{name} is missing"
    for name, labels in labels_by_name.items():
        if name.endswith("_each"):
            expected = list_scored_classes(kind) if is_score_metric(name) else kind.classes
            assert labels == set(expected), name


# The generated cases.


def is_in_shard(method: Method, name: str) -> bool:
    if method.shard is None or name == "unpredicted_rate":
        return True
    return zlib.crc32(name.encode()) % 2 == method.shard


def select_metrics(method: Method, kind: InputKind) -> list[str]:
    """Return the metrics that `method` runs on `kind`.

    A sampled method assigns each metric of labels to one accepting input kind, round-robin. It
    assigns each metric of scores to one of each score layout, since those run different code.
    """
    accepted_names = [name for name in method.candidate_names if method.accepts(kind, name)]
    if IS_EXHAUSTIVE or not method.is_sampled or method.name in ("auc", "threshold_curve"):
        return accepted_names
    selected_names = []
    for name in accepted_names:
        kinds = [other for other in INPUT_KINDS if method.accepts(other, name)]
        if is_score_metric(name):
            layout = (kind.task, kind.has_class_scores)
            kinds = [other for other in kinds if (other.task, other.has_class_scores) == layout]
        rotation = METRIC_NAMES.index(name) + METHODS.index(method)
        if kinds[rotation % len(kinds)] == kind and is_in_shard(method, name):
            selected_names.append(name)
    return selected_names or accepted_names[:1]


def select_weightings(method: Method, kind: InputKind) -> tuple[str, ...]:
    """Rotate over the input kinds: one weighting each, or every second one if not `is_sampled`."""
    if IS_EXHAUSTIVE:
        return method.weightings
    rotation = INPUT_KINDS.index(kind) + METHODS.index(method)
    stride = len(method.weightings) if method.is_sampled else 2
    return method.weightings[rotation % stride :: stride]


def split_into_batches(kind: InputKind, names: list[str]) -> dict[str, list[str]]:
    """Group the metrics that can share a call. Labels that are read as scores cannot."""
    batches = defaultdict(list)
    for name in names:
        if name == "unpredicted_rate":
            batches["unpredicted_rate"].append(name)
        elif kind.has_numeric_labels and is_score_metric(name):
            batches["labels_as_scores"].append(name)
        else:
            batches["metrics"].append(name)
    return batches


def generate_cases() -> Iterator[Any]:
    for method in METHODS:
        for kind in INPUT_KINDS:
            batches = split_into_batches(kind, select_metrics(method, kind))
            for weighting in select_weightings(method, kind):
                for batch, names in batches.items():
                    yield pytest.param(
                        method,
                        kind,
                        weighting,
                        names,
                        id=f"{method.name}-{kind.name}-{weighting}-{batch}",
                    )


def select_rejected_metrics(method: Method, kind: InputKind) -> list[str]:
    names = [name for name in method.candidate_names if not method.accepts(kind, name)]
    if IS_EXHAUSTIVE or not method.is_sampled or len(names) < REJECTION_STRIDE:
        return names
    rotation = INPUT_KINDS.index(kind) + METHODS.index(method)
    return names[rotation % REJECTION_STRIDE :: REJECTION_STRIDE]


def generate_rejection_cases() -> Iterator[Any]:
    for method in METHODS:
        for kind in INPUT_KINDS:
            yield pytest.param(method, kind, id=f"{method.name}-{kind.name}")


def run_method(method: Method, dataset: Dataset, names: list[str]) -> list[Estimate]:
    if method.name not in ("metric", "evaluate", "threshold_curve"):
        names = add_score_metric(dataset.kind, names)
    return list(method.run(dataset, names))


def test_every_metric_has_a_reference():
    assert [name for name in METRIC_NAMES if not has_reference(name)] == []


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_covering_subset_has_every_accepted_metric(method):
    selected = {name for kind in INPUT_KINDS for name in select_metrics(method, kind)}
    for name in method.candidate_names:
        if is_in_shard(method, name) and any(method.accepts(kind, name) for kind in INPUT_KINDS):
            assert name in selected


@pytest.mark.parametrize(("method", "kind", "weighting", "names"), list(generate_cases()))
def test_values_match_summary_and_reference(method, kind, weighting, names, record_property):
    dataset = build_dataset(kind, weighting)
    estimates = run_method(method, dataset, names)
    record_property("value_count", len(estimates))
    assert_complete(kind, names, estimates)
    mismatches = list(find_mismatches(dataset, estimates))
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.parametrize(("method", "kind"), list(generate_rejection_cases()))
def test_other_combinations_raise_input_error(method, kind, record_property):
    dataset = build_dataset(kind, "plain")
    names = select_rejected_metrics(method, kind)
    record_property("rejection_count", len(names))
    for name in names:
        try:
            run_method(method, dataset, [name])
        except InputError:
            continue
        pytest.fail(f"{method.name} accepted {name!r} for {kind.name}")

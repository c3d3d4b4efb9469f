"""Every metric by scikit-learn, seqeval or brute force, with no code from the package.

An undefined value is NaN. `compute_reference` raises `LookupError` for a metric that is missing.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
from seqeval.metrics.sequence_labeling import get_entities
from sklearn import config_context
from sklearn import metrics as sk
from sklearn import metrics as sklearn_metrics

NAN = math.nan
BETA, MAX_FPR = 2.0, 0.3
TOP_K = 2
MIN_PRECISION = 0.6
BIN_COUNT = 7
SUFFIXES = ("micro", "macro", "weighted", "samples", "each")

type Task = Literal["single", "multilabel", "entities"]


@dataclass(frozen=True, eq=False)
class Sample:
    """The truth and one model's predictions.

    Attributes
    ----------
    truth, prediction
        Boolean matrices of rows by classes. For entities, matrices of rows by tokens of tags.
        They are ignored where `is_labelled` or `is_predicted` is false.
    scores
        A matrix of rows by classes. Without `has_class_scores`, the model gave only column 1.
    weights, counts
        Each row's total weight, and the number of rows that it stands for.
    """

    task: Task
    classes: tuple[Any, ...]
    truth: np.ndarray
    prediction: np.ndarray
    scores: np.ndarray | None
    has_class_scores: bool
    is_labelled: np.ndarray
    is_predicted: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    def filter_rows(self, mask: np.ndarray) -> Sample:
        return replace(
            self,
            truth=self.truth[mask],
            prediction=self.prediction[mask],
            scores=None if self.scores is None else self.scores[mask],
            is_labelled=self.is_labelled[mask],
            is_predicted=self.is_predicted[mask],
            weights=self.weights[mask],
            counts=self.counts[mask],
        )

    @cached_property
    def labelled(self) -> Sample:
        return self.filter_rows(self.is_labelled)

    @cached_property
    def selected(self) -> np.ndarray:
        """`prediction`, with no class in the rows that lack one."""
        return self.prediction & self.is_predicted[:, np.newaxis]

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The unweighted tp, fp, fn and tn, in an array of labelled rows by classes by 4."""
        sample = self.labelled
        if self.task == "entities":
            return count_entity_outcomes(sample)
        truth, selected = sample.truth, sample.selected
        cells = [truth & selected, ~truth & selected, truth & ~selected, ~truth & ~selected]
        return np.stack(cells, axis=-1).astype(float)

    @cached_property
    def class_outcomes(self) -> np.ndarray:
        """The weighted tp, fp, fn and tn, in an array of classes by 4."""
        return np.tensordot(self.labelled.weights, self.outcomes, axes=1)

    @cached_property
    def supports(self) -> np.ndarray:
        counts = ConfusionCounts(*self.class_outcomes.T)
        return counts.tp + counts.fn


class ConfusionCounts(NamedTuple):
    tp: Any
    fp: Any
    fn: Any
    tn: Any


def count_entity_outcomes(sample: Sample) -> np.ndarray:
    outcomes = np.zeros((len(sample.truth), len(sample.classes), 4))
    for row_index, is_predicted in enumerate(sample.is_predicted):
        true = parse_entities(tuple(sample.truth[row_index]))
        predicted = parse_entities(tuple(sample.prediction[row_index])) if is_predicted else set()
        for outcome_index, spans in enumerate(
            [true & predicted, predicted - true, true - predicted]
        ):
            for label, _, _ in spans:
                outcomes[row_index, sample.classes.index(label), outcome_index] += 1
    return outcomes


@cache
def parse_entities(tags: tuple[str, ...]) -> set[tuple[str, int, int]]:
    return set(get_entities([str(tag) for tag in tags]))


def divide_or_nan(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator == 0, math.nan, denominator)


def compute_fbeta(counts: ConfusionCounts, beta: float) -> Any:
    numerator = (1 + beta**2) * counts.tp
    return divide_or_nan(numerator, numerator + beta**2 * counts.fn + counts.fp)


RATES: dict[str, Callable[[ConfusionCounts], Any]] = {
    "precision": lambda c: divide_or_nan(c.tp, c.tp + c.fp),
    "recall": lambda c: divide_or_nan(c.tp, c.tp + c.fn),
    "f1": lambda c: compute_fbeta(c, 1),
    "fbeta": lambda c: compute_fbeta(c, BETA),
    "jaccard": lambda c: divide_or_nan(c.tp, c.tp + c.fp + c.fn),
    "specificity": lambda c: divide_or_nan(c.tn, c.tn + c.fp),
    "npv": lambda c: divide_or_nan(c.tn, c.tn + c.fn),
    "fpr": lambda c: divide_or_nan(c.fp, c.tn + c.fp),
    "fnr": lambda c: divide_or_nan(c.fn, c.tp + c.fn),
    "informedness": lambda c: RATES["recall"](c) + RATES["specificity"](c) - 1,
    "positive_likelihood_ratio": lambda c: divide_or_nan(RATES["recall"](c), RATES["fpr"](c)),
    "negative_likelihood_ratio": lambda c: divide_or_nan(RATES["fnr"](c), RATES["specificity"](c)),
    "selection_rate": lambda c: divide_or_nan(c.tp + c.fp, sum(c)),
    "prevalence": lambda c: divide_or_nan(c.tp + c.fn, sum(c)),
}


def compute_binary_rate(
    name: str, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> float:
    """Compute the rate `name` from one class's Boolean `truth` and `predicted`."""
    masks = [truth & predicted, ~truth & predicted, truth & ~predicted, ~truth & ~predicted]
    return float(RATES[name](ConfusionCounts(*(weights[mask].sum() for mask in masks))))


def compute_rate(sample: Sample, stem: str, average: str, class_index: int) -> float:
    def compute_defined_rates(outcomes: np.ndarray) -> np.ndarray:
        rates = RATES[stem](ConfusionCounts(*outcomes.T))
        if stem == "negative_likelihood_ratio":  # It has no worst value, so averages exclude NaN.
            return np.ma.masked_invalid(rates)
        return np.nan_to_num(rates, nan=1 if stem in ("fpr", "fnr") else 0)

    if average == "micro":
        return RATES[stem](ConfusionCounts(*sample.class_outcomes.sum(axis=0)))
    if average == "macro":
        return compute_defined_rates(sample.class_outcomes).mean()
    if average == "weighted":
        return np.ma.average(compute_defined_rates(sample.class_outcomes), weights=sample.supports)
    if average == "samples":
        row_rates = compute_defined_rates(sample.outcomes.sum(axis=1))
        return np.ma.average(row_rates, weights=sample.labelled.weights)
    return RATES[stem](ConfusionCounts(*sample.class_outcomes[class_index]))


def compute_count(sample: Sample, stem: str, average: str, class_index: int) -> float:
    class_counts = getattr(ConfusionCounts(*sample.class_outcomes.T), stem)
    return class_counts.sum() if average == "micro" else class_counts[class_index]


def compute_selection_rate(sample: Sample, stem: str, average: str, class_index: int) -> float:
    """It covers unlabelled rows too. Its micro, macro and samples averages are equal."""
    rates = np.average(sample.selected, axis=0, weights=sample.weights)
    if average == "weighted":
        return np.average(rates, weights=sample.supports)
    if average in ("micro", "macro", "samples"):
        return rates.mean()
    return rates[class_index]


def compute_roc_auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """The probability that a positive outranks a negative, over all pairs. A tie counts half."""
    wins = (np.sign(np.subtract.outer(scores[truth], scores[~truth])) + 1) / 2
    return np.average(wins, weights=np.outer(weights[truth], weights[~truth]))


def compute_average_precision(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """The mean over the positives of the precision at each one's own score."""
    is_selected = np.less_equal.outer(scores[truth], scores)
    precisions = (is_selected @ (weights * truth)) / (is_selected @ weights)
    return np.average(precisions, weights=weights[truth])


def compute_partial_roc_auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    if len(np.unique(truth)) < 2:
        return math.nan
    ranks = np.unique(scores, return_inverse=True)[1]  # scikit-learn rejects infinite scores.
    return sk.roc_auc_score(truth, ranks, sample_weight=weights, max_fpr=MAX_FPR)


AREAS = {
    "roc_auc": compute_roc_auc,
    "gini": lambda truth, scores, weights: 2 * compute_roc_auc(truth, scores, weights) - 1,
    "average_precision": compute_average_precision,
    "partial_roc_auc": compute_partial_roc_auc,
}


def fill_missing_scores(sample: Sample) -> np.ndarray:
    """A row without scores ranks below every probability."""
    return np.where(sample.is_predicted[:, np.newaxis], sample.scores, -1.0)


def compute_area(sample: Sample, stem: str, average: str, class_index: int) -> float:
    labelled = sample.labelled
    truth, scores, weights = labelled.truth, fill_missing_scores(labelled), labelled.weights
    if not sample.has_class_scores:  # Every average is over the one class that has a score.
        return AREAS[stem](truth[:, 1], scores[:, 1], weights)
    if average == "micro":
        return AREAS[stem](truth.ravel(), scores.ravel(), weights.repeat(len(sample.classes)))
    if average in ("macro", "weighted"):
        areas = [compute_area(sample, stem, "each", index) for index in range(len(sample.classes))]
        return np.average(areas, weights=sample.supports if average == "weighted" else None)
    return AREAS[stem](truth[:, class_index], scores[:, class_index], weights)


class RankedSample(NamedTuple):
    """The weight of each row as a positive, as a negative and in all. A missing score is NaN."""

    positive: np.ndarray
    negative: np.ndarray
    weights: np.ndarray
    scores: np.ndarray

    def list_thresholds(self) -> np.ndarray:
        return np.unique(self.scores[~np.isnan(self.scores)])[::-1]

    def count_selected(self, compare: Callable = np.less_equal) -> tuple[np.ndarray, np.ndarray]:
        """The tp and fp at each threshold. `compare(threshold, score)` selects a row."""
        is_selected = compare.outer(self.list_thresholds(), self.scores)
        return is_selected @ self.positive, is_selected @ self.negative


def compute_queue_metrics(sample: RankedSample, k: float) -> dict[str, float]:
    remaining = k * sample.weights.sum() if k < 1 else min(k, sample.weights.sum())
    tp = fp = 0.0
    for threshold in sample.list_thresholds():
        is_tied = sample.scores == threshold
        if tied_weight := sample.weights[is_tied].sum():
            credit = min(1, remaining / tied_weight)
            tp += credit * sample.positive[is_tied].sum()
            fp += credit * sample.negative[is_tied].sum()
            remaining = max(0, remaining - tied_weight)
    positives, negatives = sample.positive.sum(), sample.negative.sum()
    precision = divide_or_nan(tp, tp + fp + remaining)
    return {
        "precision_at_k": precision,
        "recall_at_k": tp / positives,
        "lift_at_k": precision * (positives + negatives) / positives,
    }


def compute_operating_points(
    sample: RankedSample, k: float, max_fpr: float, min_precision: float
) -> dict[str, float]:
    positives, negatives = sample.positive.sum(), sample.negative.sum()
    tp, fp = sample.count_selected()
    reversed_tp, reversed_fp = sample.count_selected(np.greater_equal)
    gaps = np.append(tp, reversed_tp) / positives - np.append(fp, reversed_fp) / negatives
    is_precise = divide_or_nan(tp, tp + fp) >= min_precision
    return compute_queue_metrics(sample, k) | {
        "recall_at_fpr": tp[fp / negatives <= max_fpr].max(initial=0) / positives,
        "recall_at_precision": tp[is_precise].max(initial=0) / positives,
        "ks": gaps.max(initial=0),
    }


OPERATING_POINTS = (
    "precision_at_k",
    "recall_at_k",
    "lift_at_k",
    "recall_at_fpr",
    "recall_at_precision",
    "ks",
)


def compute_operating_point(sample: Sample, stem: str, average: str, class_index: int) -> float:
    class_indexes = list(range(len(sample.classes)))
    if not sample.has_class_scores:
        class_indexes = [1]
    elif average in ("macro", "weighted"):
        values = [compute_operating_point(sample, stem, "each", index) for index in class_indexes]
        weights = sample.supports if average == "weighted" else None
        return np.ma.average(np.ma.masked_invalid(values), weights=weights)
    elif average != "micro":
        class_indexes = [class_index]
    truth = sample.truth[:, class_indexes].ravel()
    scores = np.where(sample.is_predicted[:, np.newaxis], sample.scores, NAN)[:, class_indexes]
    weights = sample.weights.repeat(len(class_indexes))
    labelled = weights * sample.is_labelled.repeat(len(class_indexes))
    ranked = RankedSample(labelled * truth, labelled * ~truth, weights, scores.ravel())
    return compute_operating_points(ranked, TOP_K, MAX_FPR, MIN_PRECISION)[stem]


def compute_roc_auc_ovo(sample: Sample, is_weighted: bool = False) -> float:
    sample = sample.labelled
    scores = fill_missing_scores(sample)
    areas, pair_weights = [], []
    for pair in combinations(range(len(sample.classes)), 2):
        mask = sample.truth[:, pair].any(axis=1)
        for index in pair:
            truth = sample.truth[mask, index]
            areas.append(compute_roc_auc(truth, scores[mask, index], sample.weights[mask]))
            pair_weights.append(sample.weights[mask].sum())
    return np.average(areas, weights=pair_weights if is_weighted else None)


def call_sklearn(function: Callable[..., float], *arguments: Any, **options: Any) -> float:
    with config_context(skip_parameter_validation=True, assume_finite=True):
        return function(*arguments, **options)


def call_without_warnings(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """scikit-learn warns about every undefined value, and the suite makes warnings errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


def compute_mcc(truth: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray) -> float:
    if len(set(truth)) < 2 or len(set(predicted)) < 2:
        return NAN
    return sklearn_metrics.matthews_corrcoef(truth, predicted, sample_weight=sample_weight)


# Each takes arrays of true and predicted labels, and `sample_weight`.
LABEL_METRICS: dict[str, Callable[..., float]] = {
    "accuracy": sklearn_metrics.accuracy_score,
    "balanced_accuracy": sklearn_metrics.balanced_accuracy_score,
    "mcc": compute_mcc,
    "kappa": sklearn_metrics.cohen_kappa_score,
    "hamming_loss": sklearn_metrics.hamming_loss,
}


def compute_label_metric(sample: Sample, function: Callable[..., float]) -> float:
    """A missing prediction is a class of its own, which is never true."""
    sample = sample.labelled
    predicted = np.where(sample.is_predicted, sample.prediction.argmax(axis=1), -1)
    truth = sample.truth.argmax(axis=1)
    return call_sklearn(function, truth, predicted, sample_weight=sample.weights)


def compute_accuracy(sample: Sample) -> float:
    counts = ConfusionCounts(*sample.outcomes.sum(axis=1).T)
    is_exact = (counts.fp + counts.fn == 0) & sample.labelled.is_predicted
    return np.average(is_exact, weights=sample.labelled.weights)


def compute_hamming_loss(sample: Sample) -> float:
    if sample.task == "single":
        return 1 - compute_accuracy(sample)
    sample = sample.labelled
    return np.average((sample.truth != sample.selected).mean(axis=1), weights=sample.weights)


def compute_weighted_kappa(sample: Sample, power: int) -> float:
    """The classes are one apart. A missing prediction is as far off as the scale is long."""
    sample = sample.labelled
    differences = np.subtract.outer(sample.truth.argmax(axis=1), sample.prediction.argmax(axis=1))
    distances = np.where(sample.is_predicted, abs(differences), len(sample.classes) - 1) ** power
    observed = np.average(distances.diagonal(), weights=sample.weights)
    return 1 - observed / np.average(distances, weights=np.outer(sample.weights, sample.weights))


def select_scored_rows(sample: Sample) -> Sample:
    return sample.filter_rows(sample.is_labelled & sample.is_predicted)


def compute_probability_loss(sample: Sample, function: Callable[..., float]) -> float:
    sample = select_scored_rows(sample)
    truth = sample.truth.argmax(axis=1)
    return call_sklearn(function, truth, sample.scores, sample_weight=sample.weights)


def compute_ece(sample: Sample) -> float:
    sample = select_scored_rows(sample)
    if sample.has_class_scores:
        confidences = sample.scores.max(axis=1)
        is_correct = sample.truth.argmax(axis=1) == sample.scores.argmax(axis=1)
    else:
        confidences, is_correct = sample.scores[:, 1], sample.truth[:, 1]
    bin_indices = np.digitize(confidences, np.linspace(0, 1, BIN_COUNT + 1)[1:-1])
    errors = np.bincount(bin_indices, weights=sample.weights * (is_correct - confidences))
    return abs(errors).sum() / sample.weights.sum()


def compute_top_k_accuracy(sample: Sample) -> float:
    sample = sample.labelled
    true_scores = sample.scores[sample.truth][:, np.newaxis]
    higher_counts = (sample.scores > true_scores).sum(axis=1)
    tied_counts = (sample.scores == true_scores).sum(axis=1)
    credits = np.clip((TOP_K - higher_counts) / tied_counts, 0, 1)
    return np.average(credits * sample.is_predicted, weights=sample.weights)


def compute_mrr(sample: Sample) -> float:
    sample = sample.labelled
    credits = np.zeros(len(sample.truth))
    for index in np.flatnonzero(sample.is_predicted):
        scores = sample.scores[index]
        ranks = np.flatnonzero(np.sort(scores)[::-1] == scores[sample.truth[index]]) + 1
        credits[index] = np.mean(1 / ranks)
    return np.average(credits, weights=sample.weights)


PER_CLASS_REFERENCES = {
    **dict.fromkeys(RATES, compute_rate),
    **dict.fromkeys(ConfusionCounts._fields, compute_count),
    **dict.fromkeys(AREAS, compute_area),
    **dict.fromkeys(OPERATING_POINTS, compute_operating_point),
    "selection_rate": compute_selection_rate,
}
OVERALL_REFERENCES: dict[str, Callable[[Sample], float]] = {
    "accuracy": compute_accuracy,
    "balanced_accuracy": lambda sample: compute_rate(sample, "recall", "macro", 0),
    "mcc": lambda sample: compute_label_metric(sample, LABEL_METRICS["mcc"]),
    "kappa": lambda sample: compute_label_metric(sample, LABEL_METRICS["kappa"]),
    "kappa_linear": lambda sample: compute_weighted_kappa(sample, 1),
    "kappa_quadratic": lambda sample: compute_weighted_kappa(sample, 2),
    "hamming_loss": compute_hamming_loss,
    "coverage": lambda sample: np.average(sample.is_labelled, weights=sample.counts),
    "unpredicted_rate": lambda sample: np.average(~sample.is_predicted, weights=sample.counts),
    "roc_auc_ovo": compute_roc_auc_ovo,
    "log_loss": lambda sample: compute_probability_loss(sample, sklearn_metrics.log_loss),
    "brier": lambda sample: compute_probability_loss(sample, sklearn_metrics.brier_score_loss),
    "roc_auc_ovo_weighted": lambda sample: compute_roc_auc_ovo(sample, is_weighted=True),
    "d2_log_loss": lambda sample: compute_probability_loss(sample, sk.d2_log_loss_score),
    "d2_brier": lambda sample: compute_probability_loss(sample, sk.d2_brier_score),
    "mrr": compute_mrr,
    "ece": compute_ece,
    "top_k_accuracy": compute_top_k_accuracy,
}


def split_metric_name(name: str) -> tuple[str, str]:
    """Split "f1_macro" into "f1" and "macro". The suffix is "" for a name without one."""
    stem, _, suffix = name.rpartition("_")
    return (stem, suffix) if suffix in SUFFIXES and name not in OVERALL_REFERENCES else (name, "")


def has_reference(name: str) -> bool:
    return name in OVERALL_REFERENCES or split_metric_name(name)[0] in PER_CLASS_REFERENCES


def compute_reference(name: str, sample: Sample, label: Any) -> float:
    """`label` is the class of a per-class name. Every class must be true in some row."""
    if not has_reference(name):
        raise LookupError(f"The metric {name!r} has no reference implementation.")
    if name in OVERALL_REFERENCES:
        return float(OVERALL_REFERENCES[name](sample))
    stem, average = split_metric_name(name)
    return float(PER_CLASS_REFERENCES[stem](sample, stem, average, sample.classes.index(label)))

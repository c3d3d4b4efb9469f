"""Seeded datasets in every input format, each also as the NumPy arrays that the references read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl
from seqeval.metrics.sequence_labeling import get_entities

from polars_f1 import class_scores, entities
from support.reference_metrics import Sample, Task

ROW_COUNT = 300
THRESHOLD = 0.5
MODELS = ("baseline", "candidate")
GROUPS = ("a", "b", "c")
SEGMENTS = ("east", "west")
WEIGHTINGS = ("plain", "weight", "count", "stored")
BINARY = (0, 1)
INTEGERS = (0, 1, 2)
TEXTS = ("cat", "dog", "fox")
ENTITY_TYPES = ("LOC", "ORG", "PER")
TOKEN_COUNT = 6

type Format = Literal["label", "score", "mapping", "array", "struct", "list", "tags", "spans"]


@dataclass(frozen=True)
class InputKind:
    """A classification task, and the column formats of its truth and its predictions."""

    name: str
    task: Task
    classes: tuple[Any, ...]
    truth_format: Format
    prediction_format: Format
    has_scores: bool = False

    @property
    def pos_label(self) -> Any:
        return self.classes[1]

    @property
    def has_class_scores(self) -> bool:
        if self.prediction_format == "mapping":
            return True
        return self.has_scores and self.prediction_format != "score"

    @property
    def has_numeric_labels(self) -> bool:
        """A metric of scores reads numeric labels and Boolean indicators as scores."""
        if self.prediction_format == "mapping":
            return not self.has_scores
        return self.prediction_format == "label" and self.classes != TEXTS

    @property
    def threshold(self) -> float | None:
        if self.prediction_format == "score" or (self.has_scores and self.task == "multilabel"):
            return THRESHOLD
        return None


INPUT_KINDS = (
    InputKind("boolean", "single", (False, True), "label", "label"),
    InputKind("integer", "single", INTEGERS, "label", "label"),
    InputKind("text", "single", TEXTS, "label", "label"),
    InputKind("one_score", "single", BINARY, "label", "score", has_scores=True),
    InputKind("score_mapping", "single", TEXTS, "label", "mapping", has_scores=True),
    InputKind("score_array", "single", INTEGERS, "label", "array", has_scores=True),
    InputKind("score_struct", "single", TEXTS, "label", "struct", has_scores=True),
    InputKind("score_list", "single", TEXTS, "label", "list", has_scores=True),
    InputKind("set_lists", "multilabel", TEXTS, "list", "list"),
    InputKind("set_indicators", "multilabel", TEXTS, "mapping", "mapping"),
    InputKind("set_lists_scores", "multilabel", TEXTS, "list", "mapping", has_scores=True),
    InputKind("set_indicators_scores", "multilabel", TEXTS, "mapping", "mapping", has_scores=True),
    InputKind("entity_tags", "entities", ENTITY_TYPES, "tags", "tags"),
    InputKind("entity_spans", "entities", ENTITY_TYPES, "spans", "spans"),
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A frame with the keys `segment` and `group`, and the same rows as a `Sample` per model.

    Attributes
    ----------
    targets
        The `y_true` or `y_pred` argument, for "truth" and for each of `MODELS`.
    weight_options
        The `weight` or `count` argument that goes with `frame`.
    segments, groups
        The keys of each row of `samples`. With stored counts, `frame` has other rows.
    """

    kind: InputKind
    weighting: str
    frame: pl.DataFrame
    targets: dict[str, Any]
    weight_options: dict[str, str]
    samples: dict[str, Sample] = field(repr=False)
    segments: np.ndarray = field(repr=False)
    groups: np.ndarray = field(repr=False)


@cache
def build_dataset(kind: InputKind, weighting: str) -> Dataset:
    """Both models lack the same predictions, and no row lacks both label and prediction."""
    generator = np.random.default_rng(0)
    missing_draws = generator.random(ROW_COUNT)
    is_labelled = missing_draws >= 0.06
    is_predicted = missing_draws <= 0.94
    segments = generator.choice(SEGMENTS, ROW_COUNT)
    groups = generator.choice(GROUPS, ROW_COUNT)
    weights = np.ones(ROW_COUNT)
    counts = np.ones(ROW_COUNT, dtype=int)
    if weighting in ("weight", "stored"):
        weights = generator.uniform(0.5, 2, ROW_COUNT)
    if weighting in ("count", "stored"):
        counts = generator.integers(1, 4, ROW_COUNT)

    truth = generate_truth(kind, generator)
    columns, truth_target = encode_target(kind, "truth", kind.truth_format, truth, is_labelled)
    targets = {"truth": truth_target}
    samples = {}
    for model, signal in zip(MODELS, (0.8, 1.3), strict=True):
        prediction, scores = generate_prediction(kind, truth, signal, generator)
        values = scores if kind.has_scores else prediction
        model_columns, targets[model] = encode_target(
            kind, model, kind.prediction_format, values, is_predicted
        )
        columns += model_columns
        samples[model] = Sample(
            task=kind.task,
            classes=kind.classes,
            truth=truth,
            prediction=prediction,
            scores=scores,
            has_class_scores=kind.has_class_scores,
            is_labelled=is_labelled,
            is_predicted=is_predicted,
            weights=weights * counts,
            counts=counts,
        )

    frame = pl.DataFrame(columns).with_columns(
        segment=pl.Series(segments), group=pl.Series(groups), weight=weights, count=counts
    )
    weight_options = {}
    if weighting in ("weight", "count"):
        weight_options = {weighting: weighting}
    if weighting == "stored":
        frame = frame.metrics.counts(
            [column.name for column in columns],
            by=["segment", "group"],
            weight="weight",
            count="count",
        ).collect()
    return Dataset(kind, weighting, frame, targets, weight_options, samples, segments, groups)


def generate_truth(kind: InputKind, generator: np.random.Generator) -> np.ndarray:
    """Return a Boolean matrix of rows by classes, or for entities one of IOB2 tags."""
    class_count = len(kind.classes)
    if kind.task == "entities":
        return generate_tags(generator)
    if kind.task == "multilabel":
        return generator.random((ROW_COUNT, class_count)) < [0.35, 0.45, 0.55]
    return np.eye(class_count, dtype=bool)[generator.integers(class_count, size=ROW_COUNT)]


def generate_tags(generator: np.random.Generator) -> np.ndarray:
    """An `I-` tag may follow `O` or another type, and then begins an entity."""
    tags = [f"{prefix}-{entity_type}" for prefix in "BI" for entity_type in ENTITY_TYPES]
    return generator.choice([*tags, *["O"] * 9], (ROW_COUNT, TOKEN_COUNT))


def generate_prediction(
    kind: InputKind, truth: np.ndarray, signal: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return predictions shaped like `truth` and their scores. More `signal` gives fewer errors."""
    if kind.task == "entities":
        is_replaced = generator.random(truth.shape) < 0.2 / signal
        return np.where(is_replaced, generate_tags(generator), truth), None
    logits = signal * (truth - 0.5) + generator.normal(size=truth.shape)
    if kind.task == "multilabel":
        # Rounding produces tied scores, some of which equal `THRESHOLD`.
        scores = np.round(1 / (1 + np.exp(-logits)), 2)
        indicators = scores >= THRESHOLD
        return indicators, scores if kind.has_scores else indicators.astype(float)
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    if kind.prediction_format == "label":
        labels = scores.argmax(axis=1)
        return np.eye(len(kind.classes), dtype=bool)[labels], np.column_stack(
            [1.0 - labels, labels]
        )
    if kind.prediction_format == "score":
        positive_scores = np.round(scores[:, 1], 2).clip(0.01, 0.99)
        is_positive = positive_scores >= THRESHOLD
        return (
            np.column_stack([~is_positive, is_positive]),
            np.column_stack([1 - positive_scores, positive_scores]),
        )
    return scores == scores.max(axis=1, keepdims=True), scores


def encode_target(
    kind: InputKind, name: str, column_format: Format, values: np.ndarray, is_present: np.ndarray
) -> tuple[list[pl.Series], Any]:
    """Return the columns that hold `values`, and the argument that refers to them."""

    def build_column(column_name: str, encode_row: Callable[[np.ndarray], Any]) -> pl.Series:
        rows = zip(values, is_present, strict=True)
        return pl.Series(column_name, [encode_row(row) if keep else None for row, keep in rows])

    def decode_labels(row: np.ndarray) -> list[Any]:
        return [kind.classes[index] for index in np.flatnonzero(row)]

    match column_format:
        case "label":
            return [build_column(name, lambda row: decode_labels(row)[0])], name
        case "score":
            return [build_column(name, lambda row: float(row[1]))], name
        case "mapping":
            mapping = {label: f"{name}_{label}" for label in kind.classes}
            columns = [
                build_column(column_name, lambda row, index=index: row[index].item())
                for index, column_name in enumerate(mapping.values())
            ]
            return columns, mapping
        case "array":
            array_dtype = pl.Array(pl.Float64, len(kind.classes))
            return [build_column(name, np.ndarray.tolist).cast(array_dtype)], name
        case "struct":
            column = build_column(name, lambda row: dict(zip(kind.classes, row, strict=True)))
            return [column], name
        case "list" if kind.task == "multilabel":
            return [build_column(name, decode_labels)], name
        case "list":
            return [build_column(name, np.ndarray.tolist)], class_scores(name, kind.classes)
        case "tags":
            return [build_column(name, np.ndarray.tolist)], entities(name)
        case "spans":
            return [build_column(name, convert_tags_to_spans)], entities(name)


def convert_tags_to_spans(tags: np.ndarray) -> list[dict[str, Any]]:
    spans = get_entities(tags.tolist())
    return [{"label": label, "start": start, "end": end + 1} for label, start, end in spans]

"""Determine whether predictions are labels or scores, and convert scores to labels."""

import math
from collections.abc import Iterable, Mapping

import polars as pl

from polars_f1.errors import APPLY_THRESHOLD_HINT, InputError
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.dtypes import Label, get_element_dtype
from polars_f1.spec.frame import InputFrame, Target
from polars_f1.spec.labels import LabelSpec, has_entities
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.scores import ScoreSpec, find_class_scores, select_top_label
from polars_f1.spec.thresholds import Threshold
from polars_f1.spec.to_label import select_top_class, to_label


def build_label_spec(
    source: InputFrame,
    targets: Mapping[str, Target],
    labels: Iterable[Label] | None,
    pos_label: Label | None,
    threshold: Threshold,
    needs_scores: bool = False,
    needs_labels: bool = True,
) -> LabelSpec:
    """Class scores predict their top class, unless the truth is multilabel.

    `needs_labels` is False if the call reads only whether each prediction is present.
    """
    (truth_name, truth), *models = targets.items()
    if source.is_reweighted and (
        has_entities(targets) or LabelSpec(source, {truth_name: truth}).is_multilabel
    ):
        raise InputError(
            "missing_labels='reweight' and label_strata take one label a row. For label sets and "
            "entities, pass the inverse of each row's probability of being labelled as weight."
        )
    if isinstance(truth, str) and truth in (column.name for column in source.label_strata):
        raise InputError(f"label_strata needs values for all rows, but {truth!r} is the truth.")
    top_labels = {
        name: select_top_label(source, model, name)
        for name, model in models
        if isinstance(model, RankedLabels)
    }
    if top_labels and threshold is not None:
        raise InputError("ranked_labels has no scores, so it takes no threshold.")
    targets = {**targets, **top_labels}
    models = [(name, model) for name, model in models if name not in top_labels]
    are_scores = needs_scores or threshold is not None
    if are_scores:
        validate_no_entities(targets)
    if has_entities(targets):
        return LabelSpec(source, targets, labels, pos_label)
    class_scores = {
        name: find_class_scores(source, model, name)
        for name, model in models
        if are_scores or _has_score_dtype(source, model, name)
    }
    if not class_scores:
        return LabelSpec(source, targets, labels, pos_label)

    is_multilabel = LabelSpec(source, {truth_name: truth}).is_multilabel
    predictions: dict[str, Target] = {name: targets[name] for name in targets if name != truth_name}
    for name, scores in class_scores.items():
        if isinstance(scores, ClassScores):
            predictions[name] = _split_class_scores(source, truth, scores, name, is_multilabel)
        elif scores is not None and not is_multilabel and threshold is None:
            predictions[name] = to_label(predictions[name]).alias(name)
    needs_threshold = is_multilabel or any(class_scores.get(name) is None for name, _ in models)
    if threshold is None and needs_threshold and (needs_scores or is_multilabel):
        if needs_labels:
            raise InputError(
                "The predictions are scores, and a metric needs labels.", APPLY_THRESHOLD_HINT
            )
        threshold = math.inf  # Any threshold keeps a missing score missing.
    elif threshold is not None and not needs_threshold:
        raise InputError(
            "Each class has a score, and with one label a row the highest wins. Leave out the "
            "threshold, and pass polars_f1.to_label({...}) or polars_f1.class_scores(...)."
        )
    return LabelSpec(source, {truth_name: truth, **predictions}, labels, pos_label, threshold)


def has_class_scores(source: InputFrame, model: Target) -> bool:
    """Where the truth has one label a row: whether `model` is a score for each class."""
    if isinstance(model, RankedLabels):
        return False
    return isinstance(model, Mapping) or _has_score_dtype(source, model, "y_pred")


def select_top_classes(
    source: InputFrame, y_true: Target, models: Mapping[str, Target]
) -> dict[str, Target]:
    """If the truth has one label a row, replace each mapping to scores by its top class."""
    truth = {"y_true": y_true}
    if has_entities(truth | dict(models)) or LabelSpec(source, truth).is_multilabel:
        return dict(models)
    return {
        name: to_label(model).alias(name) if isinstance(model, Mapping) else model
        for name, model in models.items()
    }


def validate_no_entities(targets: Mapping[str, Target]) -> None:
    if has_entities(targets):
        raise InputError("Entities have no scores, so they take no threshold or metric of scores.")


def _has_score_dtype(source: InputFrame, model: Target, parameter: str) -> bool:
    if isinstance(model, Mapping | ClassScores):
        return isinstance(model, ClassScores)
    dtype = source.column(model, parameter).dtype
    return dtype == pl.Struct or (dtype == pl.Array and get_element_dtype(dtype).is_float())


def _split_class_scores(
    source: InputFrame, truth: Target, scores: ClassScores, parameter: str, is_multilabel: bool
) -> Target:
    """The top class or, for multilabel data, a mapping from each class to its score."""
    score_spec = ScoreSpec(source, truth, scores, None, parameter)
    if not is_multilabel:
        column = source.column(scores.column, parameter)
        return select_top_class(scores, column.expr, column.dtype).alias(column.name)
    classes = score_spec.require_labels("Multilabel data")
    return {label: score_spec.scores.expr.list.get(index) for index, label in enumerate(classes)}

"""The columns to read for the truth and the predictions.

Scores are converted to labels as they are read, which keeps the counts table small, unless the
method needs the scores themselves.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_f1.cli.commands import CommandSpec
from polars_f1.cli.options import Arguments, list_column_names
from polars_f1.errors import InputError
from polars_f1.metrics.constraints import MetricConstraint
from polars_f1.metrics.registry import needs_scores
from polars_f1.spec.frame import IntoColumn, select_column
from polars_f1.spec.thresholds import SingleThreshold, resolve_model_thresholds
from polars_f1.spec.to_label import to_label

PREDICTION_PARAMETERS = ("y_pred", "baseline", "candidate")


@dataclass(frozen=True, eq=False)
class PredictionPlan:
    """
    Attributes
    ----------
    columns
        The columns to read, by their names in the table that is read.
    arguments
        The method's arguments that differ from the options, since scores were converted.
    argmax_classes
        The classes, as text, of each column that --argmax computes.
    applied_thresholds
        The threshold of each model, if each is one score column that is converted on reading.
    """

    columns: dict[str, IntoColumn]
    label_columns: list[str]
    score_columns: list[str] = field(default_factory=list)
    keeps_scores: bool = False
    arguments: Arguments = field(default_factory=dict)
    argmax_classes: Mapping[str, list[str]] = field(default_factory=dict)
    applied_thresholds: Mapping[str, SingleThreshold] = field(default_factory=dict)


def plan_predictions(command: CommandSpec, values: Arguments) -> PredictionPlan:
    models = {role: values[role] for role in PREDICTION_PARAMETERS if values.get(role) is not None}
    if isinstance(models.get("candidate"), list):
        if values["argmax"]:
            raise InputError("--argmax takes one candidate at a time.")
        candidates = models.pop("candidate")
        models |= {f"candidate {name}": name for name in candidates}
    model_names = {
        role: model if isinstance(model, str) else role for role, model in models.items()
    }
    thresholds = resolve_model_thresholds(values.get("threshold"), model_names)
    truth_columns = list_column_names(values.get("y_true"))
    model_columns = [*list_column_names(models), *list_column_names(thresholds)]
    columns: dict[str, IntoColumn] = {name: name for name in (*truth_columns, *model_columns)}
    if _needs_scores(command, values):
        return PredictionPlan(columns, truth_columns, model_columns, keeps_scores=True)
    if not (thresholds or values.get("argmax")):
        return PredictionPlan(columns, [*truth_columns, *model_columns])

    columns = {name: name for name in truth_columns}
    arguments: dict[str, Any] = {"threshold": None}
    argmax_classes = {}
    for role, model in models.items():
        if values["argmax"]:
            if thresholds or not isinstance(model, Mapping):
                raise InputError("--argmax takes CLASS=COLUMN,CLASS=COLUMN,... and no --threshold.")
            arguments[role] = name = f"highest of {', '.join(model.values())}"
            columns[name] = to_label(model).alias(name)
            argmax_classes[name] = list(model)
            continue
        names = {score: f"{score} >= {thresholds[role]}" for score in list_column_names(model)}
        for score, name in names.items():
            columns[name] = _apply_threshold(score, thresholds[role]).alias(name)
        if isinstance(model, Mapping):
            arguments[role] = {label: names[score] for label, score in model.items()}
        else:
            arguments[role] = names[model]
    has_single_scores = all(isinstance(model, str) for model in models.values())
    return PredictionPlan(
        columns,
        truth_columns,
        model_columns,
        arguments=arguments,
        argmax_classes=argmax_classes,
        applied_thresholds=thresholds if has_single_scores else {},
    )


def list_metric_names(values: Arguments) -> list[str]:
    bounded_names = [*(values.get("at_least") or ()), *(values.get("at_most") or ())]
    return [
        *(values.get("metrics") or ()),
        *(MetricConstraint(name, "at least", 0).metric_name for name in bounded_names),
    ]


def _needs_scores(command: CommandSpec, values: Arguments) -> bool:
    if any(needs_scores(name) for name in list_metric_names(values)):
        return True
    if values.get("threshold") is None:
        return command.reads_scores and bool(values["argmax"]) and _has_only_mappings(values)
    # A comparison of several candidates reports each by the name of its score column.
    has_candidate_list = isinstance(values.get("candidate"), list)
    return has_candidate_list or (command.reads_scores and isinstance(values["y_pred"], str))


def _has_only_mappings(values: Arguments) -> bool:
    models = [values[role] for role in PREDICTION_PARAMETERS if values.get(role) is not None]
    return all(isinstance(model, Mapping) for model in models)


def _apply_threshold(score: str, threshold: SingleThreshold) -> pl.Expr:
    if isinstance(threshold, str):
        # The methods compare in the score's float dtype. Multiplying by 1.0 gives that dtype.
        threshold = select_column(threshold).cast(pl.dtype_of(select_column(score) * 1.0))
    return to_label(score, threshold)

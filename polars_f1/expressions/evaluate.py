"""Compute one metric as a float from in-memory values."""

import math
from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.errors import InputError, format_values
from polars_f1.evaluation_spec import MacroLabels
from polars_f1.expressions.arrays import Matrix, convert_values, get_category_order
from polars_f1.methods.docstrings import document_parameters
from polars_f1.methods.summary import summary
from polars_f1.metrics.metric import get_metric_kind
from polars_f1.metrics.registry import build_resolver, get_entry, needs_scores
from polars_f1.namespace import Metrics
from polars_f1.spec.class_scores import class_scores
from polars_f1.spec.dtypes import Label, build_label_series, get_element_dtype, is_list
from polars_f1.spec.frame import Target, select_column
from polars_f1.spec.ranked_labels import RankedLabels

MAX_SMALL_INPUT_ROWS = 20_000


@document_parameters
def evaluate(
    name: str,
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Iterable[Label] | None = None,
    pos_label: Label | None = None,
    zero_division: float | None = None,
    threshold: float | None = None,
    macro_labels: MacroLabels = "observed",
    **metric_parameters: Any,
) -> float:
    """One metric as a number, as scikit-learn's functions give it.

    Parameters
    ----------
    name
        Any name that `summary` takes.
    y_true, y_pred
        Lists, NumPy arrays, SciPy sparse matrices, PyTorch tensors, or pandas, Polars or Arrow
        columns and frames, without missing values. A matrix has one column per class, of
        indicators or of float scores. Its classes are a data frame's column names, or else
        `labels` or the sorted true classes, which must be as many as the columns.
        Wrap lists of classes, best first, in `ranked_labels`.
    sample_weight
        The importance of each row.
    {shared}

    Returns
    -------
    float
        The metric, or NaN where it is undefined.

    Examples
    --------
    >>> polars_f1.evaluate("f1_macro", [0, 1, 2, 2], [0, 2, 2, 2])
    0.6
    """
    if not isinstance(name, str):
        raise InputError(f"name must be one metric name, such as 'f1_macro', not {name!r}.")
    build_resolver(metric_parameters)  # Rejects the other keywords of `summary`, such as by.
    definition = get_entry(name).definition
    is_ranked = isinstance(y_pred, RankedLabels)
    arguments = {"y_true": y_true, "y_pred": _convert_ranking(y_pred) if is_ranked else y_pred}
    if sample_weight is not None:
        arguments["sample_weight"] = sample_weight
    inputs = {
        key: values if is_ranked and key == "y_pred" else convert_values(values, key)
        for key, values in arguments.items()
    }
    _validate_shapes(inputs)
    label_list = None if labels is None else _convert_labels(labels)
    if label_list is None and getattr(definition, "needs_ordered_labels", False):
        label_list = _resolve_category_order(y_true, y_pred)

    truth, prediction = inputs["y_true"], inputs["y_pred"]
    if is_ranked and isinstance(truth, Matrix):
        raise InputError("With ranked_labels, y_true must have one label per row, not a matrix.")
    true_classes, predicted_classes = (
        ([], []) if is_ranked else _resolve_classes(name, truth, prediction, label_list)
    )
    if (
        get_metric_kind(definition) == "pointwise"
        and isinstance(truth, Matrix)
        and isinstance(prediction, Matrix)
    ):
        truth = _decode_one_hot(truth, true_classes, name)
    true_target, columns = _build_target(truth, true_classes, "y_true")
    predicted_target, predicted_columns = _build_target(prediction, predicted_classes, "y_pred")
    if isinstance(prediction, Matrix) and _is_single_label(truth):
        scores = pl.concat_list(select_column(column.name) for column in predicted_columns)
        predicted_target = class_scores(scores.alias("y_pred"), predicted_classes)
    if is_ranked:
        predicted_target = RankedLabels(predicted_target)
    columns += predicted_columns
    if isinstance(weights := inputs.get("sample_weight"), pl.Series):
        columns.append(weights.alias("sample_weight"))

    table = summary(
        Metrics(pl.DataFrame(columns)),
        true_target,
        predicted_target,
        metrics=[name],
        labels=label_list,
        threshold=threshold,
        pos_label=pos_label,
        weight=None if sample_weight is None else "sample_weight",
        zero_division=zero_division,
        macro_labels=macro_labels,
        missing_labels="drop",  # `convert_values` rejects missing labels, so they need no check.
        **metric_parameters,
    )
    is_small = len(truth) <= MAX_SMALL_INPUT_ROWS
    value = collect_frame(table.select(pl.first()), skip_optimization=is_small).item()
    return math.nan if value is None else float(value)


def _convert_ranking(ranking: RankedLabels) -> pl.Series:
    values = convert_values(ranking.column, "y_pred")
    if isinstance(values, Matrix):
        return pl.select(pl.concat_list(pl.lit(column) for column in values.columns)).to_series()
    return values


def _validate_shapes(inputs: dict[str, pl.Series | Matrix]) -> None:
    if len({len(values) for values in inputs.values()}) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in inputs.items())
        raise InputError(f"The inputs must have the same number of rows, but {lengths}.")
    if isinstance(inputs.get("sample_weight"), Matrix):
        raise InputError("sample_weight must have one value per row, but it is a matrix.")


def _convert_labels(labels: Iterable[Label]) -> list[Any]:
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise InputError(f"labels must be a list of labels, in order, not {labels!r}.")
    converted = convert_values(labels, "labels")
    if isinstance(converted, Matrix) or is_list(converted.dtype):
        raise InputError("labels must be a list of labels, but it has 2 dimensions.")
    return converted.to_list()


def _resolve_category_order(y_true: Any, y_pred: Any) -> list[Any] | None:
    true_order, predicted_order = get_category_order(y_true), get_category_order(y_pred)
    if true_order and predicted_order and true_order != predicted_order:
        raise InputError(
            f"The ordered categories of y_true ({format_values(true_order)}) and y_pred "
            f"({format_values(predicted_order)}) differ. Pass the order as labels=[...]."
        )
    return true_order or predicted_order


def _is_single_label(values: pl.Series | Matrix) -> bool:
    return isinstance(values, pl.Series) and not is_list(values.dtype)


def _resolve_classes(
    name: str, truth: pl.Series | Matrix, prediction: pl.Series | Matrix, labels: list[Any] | None
) -> tuple[list[Any], list[Any]]:
    """The class of each column of `truth` and of `prediction`. A Series has an empty list."""
    if needs_scores(name) or (isinstance(prediction, Matrix) and _is_single_label(truth)):
        _validate_score_dtype(name, prediction, truth)
    if isinstance(truth, Matrix) and isinstance(prediction, Matrix):
        return _align_matrices(truth, prediction, labels)
    if isinstance(truth, Matrix):
        return truth.names or list(range(truth.width)), []
    if isinstance(prediction, Matrix):
        return [], _resolve_prediction_classes(prediction, _list_classes(truth), labels)
    return [], []


def _list_classes(truth: pl.Series) -> list[Any]:
    if is_list(truth.dtype):
        truth = truth.explode(empty_as_null=False)
    if truth.dtype.is_nested() or truth.dtype == pl.Object:
        raise InputError(f"y_true has dtype {truth.dtype}, but labels must be numbers or text.")
    return sorted(truth.unique().to_list())


def _validate_score_dtype(
    name: str, prediction: pl.Series | Matrix, truth: pl.Series | Matrix
) -> None:
    """Reject integer rows, which may be ranked class ids, unless classes name their columns."""
    if isinstance(prediction, pl.Series):
        if not (is_list(prediction.dtype) and get_element_dtype(prediction.dtype).is_integer()):
            return
    elif not all(column.dtype.is_integer() for column in prediction.columns):
        return
    elif prediction.names is not None:
        classes = (truth.names or []) if isinstance(truth, Matrix) else _list_classes(truth)
        if set(classes) & set(prediction.names):
            return
    raise InputError(
        f"y_pred is an integer matrix, which may hold class ids, but {name!r} would read it as "
        "one score per class. If the values are scores, convert them to float. If they are "
        "class ids, best first, pass polars_f1.ranked_labels(y_pred)."
    )


def _align_matrices(
    truth: Matrix, prediction: Matrix, labels: list[Any] | None
) -> tuple[list[Any], list[Any]]:
    """Match columns by name if both matrices have names, and otherwise by index."""
    if truth.width != prediction.width:
        raise InputError(
            "The matrices must have the same number of columns, but y_true has "
            f"{truth.width} and y_pred has {prediction.width}."
        )
    if truth.names and prediction.names:
        if set(truth.names) != set(prediction.names):
            raise InputError(
                f"The column names of y_true ({format_values(truth.names)}) and y_pred "
                f"({format_values(prediction.names)}) differ. Rename them, or pass "
                "y_pred.to_numpy() "
                "to match columns by index."
            )
        return truth.names, prediction.names
    classes: list[Any] = list(range(truth.width))
    # Column indices in `labels` select columns, as in scikit-learn. Other values name them.
    if labels is not None and len(labels) == truth.width and set(labels) != set(classes):
        classes = labels
    classes = truth.names or prediction.names or classes
    return classes, classes


def _resolve_prediction_classes(
    prediction: Matrix, true_classes: list[Any], labels: list[Any] | None
) -> list[Any]:
    names = prediction.names
    if names is not None and set(true_classes) <= set(names):
        return names
    if labels is not None and len(labels) == prediction.width:
        if names is None:
            return labels
        # Polars and Arrow column names are always text, also for the classes 0, 1, ...
        labels_by_text = {str(label): label for label in labels}
        if set(labels_by_text) == set(map(str, names)):
            return [labels_by_text[str(column_name)] for column_name in names]
        if set(labels_by_text).isdisjoint(map(str, names)):
            return labels
    if names is not None:
        unmatched = [label for label in true_classes if label not in names]
        raise InputError(
            f"y_pred has no column for {format_values(unmatched)} of y_true. Its columns are "
            f"{format_values(names)}. Name each column after its class, or pass the class of each "
            "column as labels=[...]."
        )
    if len(true_classes) != prediction.width:
        raise InputError(
            f"y_pred has {prediction.width} columns, but the classes of y_true are "
            f"[{format_values(true_classes)}]. Pass the class of each column as labels=[...]."
        )
    return true_classes


def _decode_one_hot(truth: Matrix, classes: list[Any], name: str) -> pl.Series:
    """The class of each row, for the metric `name`, which needs one label per row."""
    frame = pl.DataFrame({str(index): column for index, column in enumerate(truth.columns)})
    if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in frame.dtypes):
        raise InputError("y_true is a matrix, so its values must be 0 or 1.")
    indicators = pl.all().cast(pl.Float64)
    is_binary = pl.all_horizontal(indicators.is_in([0.0, 1.0]))
    is_one_hot = frame.select(is_binary & (pl.sum_horizontal(indicators) == 1)).to_series()
    if not is_one_hot.all():
        raise InputError(
            f"{name!r} needs one label per row, but y_true is not one-hot at row index "
            f"{is_one_hot.arg_min()}."
        )
    indices = frame.select(pl.concat_list(indicators).list.arg_max()).to_series()
    return build_label_series(classes, None, "y_true").gather(indices)


def _build_target(
    values: pl.Series | Matrix, classes: list[Any], parameter: str
) -> tuple[Target, list[pl.Series]]:
    """The argument for `summary`, and the named columns that it refers to."""
    if isinstance(values, pl.Series):
        return parameter, [values.alias(parameter)]
    if len(set(classes)) < len(classes):
        raise InputError(f"labels has duplicates: {format_values(classes)}.")
    columns = {
        label: column.alias(f"{parameter}[{label!r}]")
        for label, column in zip(classes, values.columns, strict=True)
    }
    return {label: column.name for label, column in columns.items()}, list(columns.values())

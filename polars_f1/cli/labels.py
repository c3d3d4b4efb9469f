"""Conversion of labels and key values from text to the dtypes of the table that was read.

A function that returns `Arguments` returns only those that it changes.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click
import polars as pl

from polars_f1.cli.options import Arguments
from polars_f1.cli.parsers import split_commas
from polars_f1.cli.predictions import PREDICTION_PARAMETERS
from polars_f1.errors import InputError, format_values
from polars_f1.render.tables import Table
from polars_f1.spec.class_scores import class_scores
from polars_f1.spec.dtypes import Label, build_label_series, get_element_dtype, is_text
from polars_f1.spec.entities import entities
from polars_f1.spec.entity_columns import TYPE_FIELD
from polars_f1.spec.frame import select_column
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.thresholds import SingleThreshold

LABEL_PARAMETERS = ("y_true", *PREDICTION_PARAMETERS)
BOOLEANS = {"true": True, "false": False}


def parse_label_arguments(table: Table, values: Arguments) -> Arguments:
    dtype = _get_label_dtype(table, values)
    parsed: dict[str, Any] = {
        role: {_parse_label(text, dtype): column for text, column in values[role].items()}
        for role in (*LABEL_PARAMETERS, "y_score")
        if isinstance(values.get(role), Mapping)
    }
    if values.get("labels"):
        parsed["labels"] = [_parse_label(text, dtype) for text in values["labels"]]
    if values.get("pos_label") is not None:
        parsed["pos_label"] = _parse_label(values["pos_label"], dtype)
    return parsed


def cast_argmax_labels(table: Table, values: Arguments, classes: Mapping[str, list[str]]) -> Table:
    """`classes` maps each column that --argmax computed to its classes as text."""
    dtype = _get_label_dtype(table, values)
    for name, texts in classes.items():
        labels = [_parse_label(text, dtype) for text in texts]
        if unmapped := (_find_true_classes(table, values) or set()) - set(labels):
            raise InputError(f"--argmax has no score column for {format_values(sorted(unmapped))}.")
        label_series = build_label_series(labels, None, "--argmax")
        table = table.with_columns(select_column(name).replace_strict(texts, label_series))
    return table


def wrap_class_scores(table: Table, values: Arguments) -> Arguments:
    """A list of floats can only hold scores, so it needs no option to say so."""
    schema, truth, classes = table.collect_schema(), values["y_true"], values["classes"]
    dtype = get_element_dtype(schema[truth]) if isinstance(truth, str) else pl.String()
    labels = None if classes is None else [_parse_label(text, dtype) for text in classes]
    is_single_label = isinstance(truth, str) and not schema[truth].is_nested()
    wrapped: dict[str, Any] = {}
    for role in ("y_score", *PREDICTION_PARAMETERS):
        if isinstance(column := values.get(role), str) and schema[column].is_nested():
            has_floats = get_element_dtype(schema[column]).is_float()
            if values.get("ranked_labels"):
                wrapped[role] = RankedLabels(column)
            elif classes or (has_floats and (is_single_label or role == "y_score")):
                wrapped[role] = class_scores(column, labels)
    return wrapped


def wrap_entities(table: Table, values: Arguments) -> Arguments:
    wrapped: dict[str, Any] = {}
    dtype = get_element_dtype(table.collect_schema().get(str(values["y_true"]), pl.Null()))
    if isinstance(dtype, pl.Struct) and dtype.to_schema().get(TYPE_FIELD, pl.String).is_integer():
        wrapped["labels"] = values.get("labels") and list(map(click.INT, values["labels"]))
        wrapped["pos_label"] = values.get("pos_label") and click.INT(values["pos_label"])
    tagging = {"scheme": values["scheme"], "tags": values["tags"]}
    for role in LABEL_PARAMETERS:
        if isinstance(target := values.get(role), list):
            wrapped[role] = [entities(column, **tagging) for column in target]
        elif target is not None:
            wrapped[role] = entities(target, **tagging)
    return wrapped


def parse_key_values(table: Table, values: Arguments) -> Arguments:
    """The values of --reference and --expected-slices, in the dtypes of their keys."""
    schema, between = table.collect_schema(), values.get("between", ())
    parsed: dict[str, Any] = {}
    if between and (reference := values.get("reference")) is not None:
        texts = split_commas([reference]) if len(between) > 1 else [reference]
        if len(texts) != len(between):
            raise InputError(
                f"--reference needs one value for each of the {len(between)} keys of --between, "
                f"not {reference!r}."
            )
        references = [
            _parse_key_value(text, schema[key]) for text, key in zip(texts, between, strict=True)
        ]
        parsed["reference"] = references if len(between) > 1 else references[0]
    if texts := values.get("expected_slices", []):
        key = next(iter([*values["by"], *between]), None)
        if isinstance(key, str):
            parsed["expected_slices"] = [_parse_key_value(text, schema[key]) for text in texts]
    return parsed


def bind_thresholds(
    table: Table, values: Arguments, thresholds: Mapping[str, SingleThreshold]
) -> Arguments:
    """The arguments for predictions that were converted to Booleans as they were read.

    A truth of 0 and 1 is compared with those directly, and keeps its labels. Any other truth is
    binarized by the method, which does so only for scores. An infinite score represents each
    Boolean, since it gives the same label under the model's threshold.
    """
    classes = _find_true_classes(table, values)
    if classes is not None and classes <= {0, 1} and values["pos_label"] in (None, 1):
        return {"pos_label": None}
    scores = {
        role: select_column(values[role]).replace_strict(
            {True: math.inf, False: -math.inf}, return_dtype=pl.Float64
        )
        for role in thresholds
    }
    # A column of thresholds is not in the table. Every finite number is equivalent to it.
    numbers = {role: 0.0 if isinstance(each, str) else each for role, each in thresholds.items()}
    return {**scores, "threshold": numbers}


def _get_label_dtype(table: Table, values: Arguments) -> pl.DataType:
    schema = table.collect_schema()
    names = [values[role] for role in LABEL_PARAMETERS if isinstance(values.get(role), str)]
    dtypes = [get_element_dtype(schema[name]) for name in names]
    return next((dtype for dtype in dtypes if dtype != pl.Null), pl.String())


def _parse_label(text: str, dtype: pl.DataType) -> Label:
    if is_text(dtype):
        return text
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return BOOLEANS.get(text.lower(), text)


def _parse_key_value(text: str, dtype: pl.DataType) -> object:
    """Text that is not valid for `dtype` is returned unchanged, for the method to reject."""
    if dtype == pl.Boolean:
        return {**BOOLEANS, "1": True, "0": False}.get(text.lower(), text)
    value = pl.Series([text])
    with suppress(pl.exceptions.PolarsError):
        if isinstance(dtype, pl.Datetime):
            return value.str.to_datetime(time_zone=dtype.time_zone).item()
        return (value.str.to_date() if dtype == pl.Date else value.cast(dtype)).item()
    return text


def _find_true_classes(table: Table, values: Arguments) -> set[Label] | None:
    """The classes that occur in the truth, or None for multilabel data."""
    truth = values["y_true"]
    if not isinstance(truth, str) or table.collect_schema()[truth].is_nested():
        return None
    classes = table.lazy().select(select_column(truth).drop_nulls().unique()).collect().to_series()
    return set(classes.drop_nans() if classes.dtype.is_float() else classes)

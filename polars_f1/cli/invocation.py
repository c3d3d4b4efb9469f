"""Conversion of a command's values to a `ReadSpec` and to the arguments of its method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import polars as pl

from polars_f1.cli import labels
from polars_f1.cli.commands import CommandSpec
from polars_f1.cli.options import Arguments, list_column_names, select_by_role
from polars_f1.cli.parsers import parse_column_definitions
from polars_f1.cli.predictions import PredictionPlan, list_metric_names, plan_predictions
from polars_f1.cli.score_sums import plan_score_sums
from polars_f1.cli.slice_keys import (
    SlicePlan,
    plan_slices,
    split_key_lists,
    validate_range_columns,
)
from polars_f1.cli.sources import Sources, describe_sources
from polars_f1.errors import InputError
from polars_f1.evaluation_spec import accepts_binned_scores
from polars_f1.io.discovery import InputFile
from polars_f1.io.lazy_scan import has_nested_columns
from polars_f1.io.read_spec import ReadSpec, TextOptions, build_join_spec
from polars_f1.io.sql import parse_computed_columns, parse_conditions
from polars_f1.metrics.metric import get_metric_kind
from polars_f1.metrics.registry import get_entry
from polars_f1.render.tables import Table
from polars_f1.spec.binning import parse_score_bits
from polars_f1.spec.frame import InputFrame, IntoColumn
from polars_f1.spec.scores import floor_to_thresholds


@dataclass(frozen=True, eq=False)
class Invocation:
    command: CommandSpec
    values: Arguments
    read_spec: ReadSpec
    slices: SlicePlan
    predictions: PredictionPlan

    def should_scan(self, files: Sequence[InputFile]) -> bool:
        """Whether the counts table could be as large as the input."""
        if self.command.result_kind == "counts" or self.values["scheduler"]:
            return False
        if isinstance(self.values["y_true"], Mapping) or has_nested_columns(self.read_spec, files):
            return True
        if self._get_score_bits() and len(self.read_spec.scores) == 1:
            return False  # One column of binned scores gives a small counts table.
        return self.command.prefers_scan or self.predictions.keeps_scores

    def _get_score_bits(self) -> int | None:
        """The bits that counting keeps of each score, or None if a metric needs exact scores."""
        approximate = self.values.get("approximate")
        bits = None if approximate is None else parse_score_bits(approximate)
        if bits is None or self.command.result_kind == "counts":
            return bits
        names = list_metric_names(self.values)
        has_one_score = not isinstance(
            self.values.get("y_pred", self.values.get("baseline")), Mapping
        )
        is_bounded = "y_score" in self.values or all(
            accepts_binned_scores(name)
            and (has_one_score or get_metric_kind(get_entry(name).definition) == "ranking")
            for name in names
        )
        exact_columns = list_column_names(select_by_role(self.values, "value"))
        needs_exact_scores = self.values.get("threshold") is not None or any(
            name in self.read_spec.scores for name in exact_columns
        )
        return bits if is_bounded and self.read_spec.scores and not needs_exact_scores else None

    def build_counting_spec(self) -> ReadSpec:
        """With --thresholds or --approximate, only the bin of each score is counted.

        Otherwise the scores are summed in each cell if that is sufficient for the command.
        """
        spec, thresholds = self.read_spec, self.values.get("thresholds")
        if not thresholds:
            if score_bits := self._get_score_bits():
                return replace(spec, score_bits=score_bits)
            return replace(spec, score_sums=plan_score_sums(self.command, self.values, spec))
        scores = list(dict.fromkeys(list_column_names(self.values.get("y_score"))))
        other_columns = {
            *self.slices.keys,
            *spec.labels,
            *list_column_names(select_by_role(self.values, "value")),
            spec.weight,
            spec.count,
        }
        if not (scores and other_columns.isdisjoint(scores)):
            return spec
        return replace(
            spec,
            prepare=partial(_bin_scores, names=scores, thresholds=thresholds, count=spec.count),
            prepare_reads=scores,
        )

    def bind_arguments(self, table: Table) -> tuple[Table, dict[str, Any]]:
        """The frame to call the method on, and its arguments, typed by that frame's schema.

        `table` is a LazyFrame of rows, or a DataFrame of counts that include the weights.
        """
        values = {**self.values, **self.slices.arguments, **self.predictions.arguments}
        if isinstance(table, pl.DataFrame):
            values |= {"weight": None, "count": None}
        table = table.rename(self.slices.original_names)
        if values.get("entities"):
            values |= labels.wrap_entities(table, values)
        else:
            values |= labels.parse_label_arguments(table, values)
            table = labels.cast_argmax_labels(table, values, self.predictions.argmax_classes)
            values |= labels.wrap_class_scores(table, values)
        values |= labels.parse_key_values(table, values)
        if self.predictions.applied_thresholds:
            values |= labels.bind_thresholds(table, values, self.predictions.applied_thresholds)
        if self.command.result_kind == "page":
            values["source"] = describe_sources(values)
        names = [parameter.name for parameter in self.command.parameters]
        return table, {name: values[name] for name in names if _is_given(values.get(name))}


def build_invocation(command: CommandSpec, values: Arguments, sources: Sources) -> Invocation:
    _validate_entity_options(values)
    text = TextOptions(**{field.name: values[field.name] for field in fields(TextOptions)})
    computed_columns = parse_computed_columns(parse_column_definitions(values["computed_columns"]))
    values = {**values, **split_key_lists(values, sources.files, text, computed_columns)}
    slices = plan_slices(command, values)
    predictions = plan_predictions(command, values)
    scores = list_column_names(values.get("y_score"))
    counted_columns = values.get("columns", ())
    other_columns = [*scores, *counted_columns, *list_column_names(select_by_role(values, "value"))]
    columns = predictions.columns | {name: name for name in other_columns}
    validate_range_columns(values, columns)
    read_spec = ReadSpec(
        sources=sources.locations,
        columns=[column for name, column in columns.items() if name not in slices.keys],
        by=list(slices.keys.values()),
        weight=values.get("weight"),
        count=values.get("count"),
        text=text,
        input_format=sources.input_format,
        join=build_join_spec(
            values["join"],
            _split_join_keys(values, sources, text),
            values["join_type"],
            values["keep_last"],
        ),
        computed_columns=computed_columns,
        where=parse_conditions(list(values["where"])),
        labels=predictions.label_columns,
        scores=[*predictions.score_columns, *scores],
        times=list_column_names(values["time"]),
        entities=[*predictions.label_columns, *counted_columns] if values.get("entities") else (),
        cache=values["cache"],
    )
    return Invocation(command, values, read_spec, slices, predictions)


def _split_join_keys(values: Arguments, sources: Sources, text: TextOptions) -> list[str]:
    as_key_option = {"by": values["on"], "join": values["join"]}
    return split_key_lists(as_key_option, sources.files, text, ()).get("by", [])


def _is_given(value: object) -> bool:
    """click gives None for an omitted option, or an empty tuple if it is repeatable."""
    return bool(value) if isinstance(value, tuple) else value is not None


def _validate_entity_options(values: Arguments) -> None:
    if not values.get("entities"):
        if values.get("scheme") or values.get("tags"):
            raise InputError("--scheme and --tags need --entities.")
    elif values.get("threshold") is not None or values.get("argmax"):
        raise InputError("Entities have no scores, so they take no --threshold or --argmax.")


def _bin_scores(
    frame: pl.LazyFrame,
    names: Sequence[str],
    thresholds: Sequence[float],
    count: IntoColumn | None,
) -> pl.LazyFrame:
    source = InputFrame(frame, count=count)
    for name in names:
        score = source.column(name, "y_score")
        if score.dtype.is_numeric():
            binned = floor_to_thresholds(score.expr, score.dtype, thresholds)
            frame = frame.with_columns(binned.alias(score.name))
    return frame

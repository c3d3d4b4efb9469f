"""Entity columns, validated against the schema and against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_f1.errors import ErrorHint, InputError, build_option_hint, format_values
from polars_f1.spec.dtypes import get_element_dtype, is_list, is_text, resolve_common_dtype
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import Column, InputFrame

TYPE_FIELD = "label"


@dataclass(frozen=True, eq=False)
class EntityColumn(Column):
    """A column whose `expr` is a List of tags or of spans."""

    scheme: str | None = None
    tags: Mapping[int, str] | None = None

    @property
    def fields(self) -> dict[str, pl.DataType]:
        """The schema of a span, or an empty dict for tags."""
        element_dtype = get_element_dtype(self.dtype)
        return dict(element_dtype.to_schema()) if isinstance(element_dtype, pl.Struct) else {}  # type: ignore[arg-type]


def resolve_entity_columns(source: InputFrame, targets: Mapping[str, object]) -> list[EntityColumn]:
    columns = []
    for role, target in targets.items():
        if not isinstance(target, Entities):
            raise InputError(
                f"Entities can only be compared with entities. Wrap {role} in "
                "polars_f1.entities(...) too."
            )
        columns.append(_build_entity_column(source.column(target.column, role), target))
    typed_columns = [column for column in columns if get_element_dtype(column.dtype) != pl.Null]
    for other in typed_columns[1:]:
        _validate_comparable(typed_columns[0], other)
    # The element dtype is Null if a column has only nulls or empty lists.
    has_spans = typed_columns and typed_columns[0].fields
    dtype = typed_columns[0].dtype if has_spans else pl.List(pl.String)
    return [
        each if each in typed_columns else replace(each, expr=each.expr.cast(dtype), dtype=dtype)
        for each in columns
    ]


def resolve_entity_type_dtype(columns: Sequence[EntityColumn]) -> pl.DataType:
    """The dtype in which entity types are compared and reported."""
    if not columns[0].fields:
        return pl.String()
    return resolve_common_dtype([replace(each, dtype=each.fields[TYPE_FIELD]) for each in columns])


def _build_entity_column(column: Column, entities: Entities) -> EntityColumn:
    element_dtype, name = get_element_dtype(column.dtype), column.name
    if not (is_list(column.dtype) or element_dtype == pl.Null):
        raise InputError(
            f"column {name!r} is {column.dtype}, but entities need a list for each sentence.",
            ErrorHint(
                "From one token per row: group_by(sentence, maintain_order=True).agg(tags).",
                "The format with one token per line is supported for text files only.",
            ),
        )
    if isinstance(element_dtype, pl.Struct):
        if entities.scheme or entities.tags:
            raise InputError(f"column {name!r} holds spans, which take no scheme and no tags.")
        if TYPE_FIELD not in element_dtype.to_schema():
            raise InputError(
                f"The spans in {name!r} need a field {TYPE_FIELD!r} with their type. "
                f"Their fields are {format_values(element_dtype.to_schema())}."
            )
    elif element_dtype.is_integer() and not entities.tags:
        raise InputError(
            f"column {name!r} holds integer tags.",
            build_option_hint("tags", "Give their text with {}."),
        )
    elif not (element_dtype.is_integer() or is_text(element_dtype) or element_dtype == pl.Null):
        raise InputError(f"column {name!r} is {column.dtype}, which holds neither tags nor spans.")
    list_dtype = pl.List(element_dtype)
    expr = column.expr if list_dtype == column.dtype else column.expr.cast(list_dtype)
    return EntityColumn(name, expr, list_dtype, column.is_computed, entities.scheme, entities.tags)


def _validate_comparable(first: EntityColumn, other: EntityColumn) -> None:
    if bool(first.fields) != bool(other.fields):
        raise InputError(
            f"One of {first.name!r} and {other.name!r} holds tags and the other spans. "
            "Convert both to the same representation."
        )
    if unmatched_fields := first.fields.keys() ^ other.fields.keys():
        raise InputError(
            f"Spans match on all their fields, but only one of {first.name!r} and {other.name!r} "
            f"has {format_values(sorted(unmatched_fields))}. Keep only the fields to compare."
        )
    for field, dtype in first.fields.items():
        dtypes = dtype, other.fields[field]
        are_comparable = all(map(is_text, dtypes)) or all(each.is_numeric() for each in dtypes)
        if not (are_comparable or dtypes[0] == dtypes[1] or pl.Null in dtypes):
            raise InputError(
                f"The field {field!r} is {dtypes[0]} in {first.name!r} but {dtypes[1]} in "
                f"{other.name!r}, so no spans could match. Cast one to the other's type."
            )

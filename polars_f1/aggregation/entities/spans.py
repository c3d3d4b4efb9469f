"""Match true and predicted spans into type pairs. Each span matches at most once."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.aggregation.entities.pairs import (
    build_type_pair,
    get_has_prediction_column,
    get_pairs_column,
)
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.entity_columns import TYPE_FIELD, EntityColumn

span = pl.element()
# `location` holds every field of a span except its type.
location, entity_type, is_true = map(span.struct.field, ("location", "entity_type", "is_true"))


def match_spans(
    rows: pl.LazyFrame,
    columns: Mapping[str, EntityColumn],
    passthrough: Sequence[str],
    dtype: pl.DataType,
) -> pl.LazyFrame:
    """`columns` are the truth and then each model's spans, by their names in `rows`."""
    truth, *models = columns
    for name, column in columns.items():
        has_null_type = pl.col(name).list.eval(span.struct.field(TYPE_FIELD).is_null()).list.any()
        message = f"column {column.name!r} holds a span whose {TYPE_FIELD!r} is null."
        rows = rows.filter(build_assertion(pl.when(has_null_type).then(pl.lit(message))))
    location_dtypes = _resolve_location_dtypes(list(columns.values()))

    def normalize_spans(name: str) -> pl.Expr:
        fields = [
            span.struct.field(field).cast(field_dtype).alias(f"field{index}")
            for index, (field, field_dtype) in enumerate(location_dtypes.items())
        ]
        span_type = span.struct.field(TYPE_FIELD).cast(dtype)
        return pl.col(name).list.eval(
            pl.struct(
                location=pl.struct(*fields, is_span=span_type.is_not_null()),
                entity_type=span_type,
                is_true=pl.lit(name == truth),
            )
        )

    results = []
    for arm, name in enumerate(models):
        all_spans = normalize_spans(truth).list.concat(normalize_spans(name).fill_null([]))
        results += [
            _pair_spans(all_spans).alias(get_pairs_column(arm)),
            pl.col(name).is_not_null().alias(get_has_prediction_column(arm)),
        ]
    return rows.select(*passthrough, *results)


def _resolve_location_dtypes(columns: Sequence[EntityColumn]) -> dict[str, pl.DataType]:
    empty_frames = [
        pl.LazyFrame(
            schema={
                field: pl.String if is_text(dtype) else dtype
                for field, dtype in sorted(column.fields.items())
                if field != TYPE_FIELD
            }
        )
        for column in columns
    ]
    return dict(pl.concat(empty_frames, how="vertical_relaxed").collect_schema())


def _pair_spans(spans: pl.Expr) -> pl.Expr:
    """Match equal spans first, and then the remaining spans by location only."""
    occurrence, is_unmatched = span.struct.field("occurrence"), span.struct.field("is_unmatched")

    def number_occurrences(*keys: pl.Expr) -> pl.Expr:
        return span.struct.with_fields(occurrence=is_true.cum_count().over(*keys, is_true))

    has_no_exact_match = pl.struct(location, entity_type, occurrence).is_unique()
    match_keys = [location, is_unmatched, occurrence]
    types = (
        pl.when(mask).then(entity_type).first(ignore_nulls=True) for mask in (is_true, ~is_true)
    )
    return (
        spans.list.sort()
        .list.eval(number_occurrences(location, entity_type))
        .list.eval(span.struct.with_fields(is_unmatched=has_no_exact_match))
        .list.eval(number_occurrences(location, is_unmatched))
        .list.eval(
            build_type_pair(*(each.over(match_keys) for each in types)).filter(
                pl.struct(match_keys).is_first_distinct()
            )
        )
    )

"""Decode token tags into entities, and match them into type pairs.

The tokens of all rows are exploded into one column and compared with their neighbours by shifts,
which is several times faster than evaluating each list.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.aggregation.entities.pairs import (
    build_type_pair,
    get_has_prediction_column,
    get_pairs_column,
)
from polars_f1.spec.dtypes import get_element_dtype
from polars_f1.spec.entities import SCHEMES
from polars_f1.spec.entity_columns import EntityColumn

OUTSIDE, PADDING, NO_START = "O", -100, 2**62
SENTENCE, POSITION, IS_LABELLED = "sentence", "position", "is_labelled"
type TagColumns = Mapping[str, EntityColumn]


def match_tags(rows: pl.LazyFrame, columns: TagColumns, passthrough: Sequence[str]) -> pl.LazyFrame:
    """`columns` are the truth and then each model's tags, by their names in `rows`."""
    truth, *models = columns
    tokens = _explode_entity_tokens(_align_tag_lists(rows, columns), columns)
    tokens = _with_entity_boundaries(tokens, columns)
    tokens = _validate_true_sequences(tokens, truth, columns[truth])
    true_type, null_type = pl.col(f"{truth}_entity_type"), pl.lit(None, pl.String)
    token_columns, aggregates, results = [], [], []
    for arm, name in enumerate(models):
        predicted_type, start = pl.col(f"{name}_entity_type"), pl.col(f"{name}_start")
        has_same_boundaries = true_type.is_not_null() & (start == pl.col(f"{truth}_start"))
        aligned, spurious = pl.col(f"{name}_aligned"), pl.col(f"{name}_spurious")
        has_prediction = pl.col(get_has_prediction_column(arm))
        aligned_type = pl.when(has_same_boundaries).then(predicted_type)
        token_columns += [
            build_type_pair(true_type, aligned_type).alias(f"{name}_aligned"),
            pl.when(~has_same_boundaries).then(predicted_type).alias(f"{name}_spurious"),
        ]
        aggregates += [
            aligned.filter(true_type.is_not_null()),
            spurious.drop_nulls(),
            has_prediction.first() & pl.col(name).is_not_null().all(),
        ]
        missed = aligned.list.eval(build_type_pair(pl.element().struct[0], null_type))
        spurious_pairs = spurious.list.eval(build_type_pair(null_type, pl.element()))
        pairs = pl.when(has_prediction).then(aligned.list.concat(spurious_pairs)).otherwise(missed)
        results += [pl.when(IS_LABELLED).then(pairs).alias(get_pairs_column(arm)), has_prediction]
    # With a sorted key, the streaming group-by releases each sentence when the next one starts.
    groups = tokens.with_columns(token_columns).set_sorted(SENTENCE).group_by(SENTENCE)
    sentences = groups.agg(pl.col(*passthrough, IS_LABELLED).first(), *aggregates)
    return sentences.select(*passthrough, *results)


def _align_tag_lists(rows: pl.LazyFrame, columns: TagColumns) -> pl.LazyFrame:
    """Assert that the lists of a row have equal lengths, and fill a null list with null tags."""
    truth, *models = columns
    length = pl.col(truth).list.len()
    for name in models:
        tag_count = pl.col(name).list.len()
        lengths = pl.format("{} and {} tags", pl.when(tag_count != length).then(length), tag_count)
        prefix = f"{columns[truth].name!r} and {columns[name].name!r} have "
        rows = rows.filter(
            build_assertion(prefix + lengths + " in one row. Both need one tag per token.")
        )
    is_all_padding = pl.col(truth).list.eval(_is_padding(pl.element(), columns[truth])).list.all()

    def fill_missing_list(name: str) -> pl.Expr:
        null_count = pl.when(pl.col(name).is_null()).then(length)
        nulls = pl.lit(None, get_element_dtype(columns[name].dtype)).repeat_by(null_count)
        return pl.when(length.is_not_null()).then(pl.col(name).fill_null(nulls)).alias(name)

    return rows.with_columns(
        ((length == 0) | ~is_all_padding).fill_null(False).alias(IS_LABELLED),
        *(
            pl.col(name).is_not_null().alias(get_has_prediction_column(arm))
            for arm, name in enumerate(models)
        ),
        *map(fill_missing_list, models),
    )


def _is_padding(tag: pl.Expr, column: EntityColumn) -> pl.Expr:
    tag_dtype = get_element_dtype(column.dtype)
    if not column.tags or tag_dtype.is_unsigned_integer():
        return tag.is_null()
    is_padding = tag == PADDING if tag_dtype.is_integer() else _to_string(tag) == str(PADDING)
    return tag.is_null() | is_padding


def _to_string(tag: pl.Expr) -> pl.Expr:
    return tag.cast(pl.String)


def _explode_entity_tokens(rows: pl.LazyFrame, columns: TagColumns) -> pl.LazyFrame:
    """One row per token that any column tags, with decoded tags, and at least one per sentence."""
    truth = next(iter(columns))
    entity_masks = (
        pl.col(name).list.eval((~_is_outside(pl.element(), column)).cast(pl.UInt8))
        for name, column in columns.items()
    )
    # Most tokens are outside any entity, and they are dropped before the lists are exploded.
    positions = reduce(add, entity_masks).list.eval((pl.element() > 0).arg_true())
    is_padding, sentence = pl.col("is_padding"), pl.col(SENTENCE)
    tokens = (
        rows.with_columns(positions.alias(POSITION))
        .with_columns(pl.col(*columns).list.gather(pl.col(POSITION)))
        .with_row_index(SENTENCE)
        .explode(POSITION, *columns, empty_as_null=True)
        .with_columns(is_padding=_is_padding(pl.col(truth), columns[truth]))
        .with_columns(pl.col(POSITION) - is_padding.cast(pl.Int64).cum_sum())
        .filter(~is_padding | sentence.ne_missing(sentence.shift()))
        .with_columns(
            pl.when(is_padding)
            .then(pl.lit(OUTSIDE))
            .otherwise(_decode_tag(pl.col(name), column))
            .alias(name)
            for name, column in columns.items()
        )
    )
    return _validate_tags(tokens, columns)


def _validate_tags(tokens: pl.LazyFrame, columns: TagColumns) -> pl.LazyFrame:
    """Each step is a column, so that its pattern is planned and matched once."""
    invalid_tags, messages = {}, []
    for name, column in columns.items():
        pattern = f"^({OUTSIDE}|[{SCHEMES[column.scheme].prefixes}](-.+)?)$"
        invalid_tags[f"{name}_invalid"] = pl.when(~pl.col(name).str.contains(pattern)).then(name)
        messages.append(_describe_invalid_tag(pl.col(f"{name}_invalid"), column))
    # Separate filters run in any order. One filter reports a token's first invalid column.
    return (
        tokens.with_columns(**invalid_tags)
        .with_columns(error_message=pl.coalesce(messages))
        .filter(build_assertion(pl.col("error_message")))
    )


def _is_outside(tag: pl.Expr, column: EntityColumn) -> pl.Expr:
    if not get_element_dtype(column.dtype).is_integer():
        return _decode_tag(tag, column).eq_missing(OUTSIDE)
    tag_ids = [tag_id for tag_id, text in (column.tags or {}).items() if text == OUTSIDE]
    return tag.cast(pl.Int64).is_in(tag_ids).fill_null(False)


def _decode_tag(tag: pl.Expr, column: EntityColumn) -> pl.Expr:
    """A tag ID that is not in `column.tags` is kept, so that the error can report it."""
    if not column.tags:
        return _to_string(tag)
    return _to_string(tag).replace({str(tag_id): text for tag_id, text in column.tags.items()})


def _describe_invalid_tag(invalid_tag: pl.Expr, column: EntityColumn) -> pl.Expr:
    prefixes = SCHEMES[column.scheme].prefixes
    prefix_list = ", ".join(f"{prefix}-" for prefix in prefixes)
    scheme_name = f"the scheme {column.scheme}" if column.scheme else "the default scheme"
    reason = (
        pl.when(invalid_tag.str.contains(r"^-?[0-9]+$"))
        .then(pl.lit("is a number. Map every tag ID to its text with tags= or --tags."))
        .when(invalid_tag.str.contains("^[BIMESLU]-."))
        .then(pl.lit(f"is outside {scheme_name} ({prefix_list}). Pass the matching scheme."))
        .otherwise(pl.lit(f"has no prefix. Expected {OUTSIDE}, or a type after {prefix_list}."))
    )
    return f"column {column.name!r} holds the tag '" + invalid_tag + "', which " + reason


def _with_entity_boundaries(tokens: pl.LazyFrame, columns: TagColumns) -> pl.LazyFrame:
    """For each column, add the `_entity_type` and `_start` of the entity that ends at a token."""
    position, sentence = pl.col(POSITION), pl.col(SENTENCE)
    tokens = tokens.with_columns(
        is_adjacent=(position == position.shift() + 1) & (sentence == sentence.shift()),
        **{f"{name}_prefix": pl.col(name).str.slice(0, 1) for name in columns},
        **{f"{name}_type": pl.col(name).str.slice(2) for name in columns},
    )
    continuations, starts, entity_types = [], [], []
    for name, column in columns.items():
        scheme = SCHEMES[column.scheme]
        prefix, tag_type = pl.col(f"{name}_prefix"), pl.col(f"{name}_type")
        continues, start = pl.col(f"{name}_continues"), pl.col(f"{name}_start")
        can_continue = prefix.is_in(["B", "I", "M"]).shift() & prefix.is_in(["I", "M", "E", "L"])
        is_continuation = pl.col("is_adjacent") & can_continue & (tag_type == tag_type.shift())
        continuations.append(is_continuation.fill_null(False).alias(f"{name}_continues"))
        # A run whose first tag is not allowed there has no start, and is no entity.
        run_start = pl.when(prefix.is_in(list(scheme.first))).then(position).otherwise(NO_START)
        starts.append(pl.when(~continues).then(run_start).forward_fill().alias(f"{name}_start"))
        is_end = ~continues.shift(-1, fill_value=False) & prefix.is_in(list(scheme.last))
        # Tags such as a bare B have no type, and seqeval calls theirs "_".
        entity_type = pl.when(tag_type == "").then(pl.lit("_")).otherwise(tag_type)
        is_entity_end = is_end & (start != NO_START)
        entity_types.append(pl.when(is_entity_end).then(entity_type).alias(f"{name}_entity_type"))
    return tokens.with_columns(continuations).with_columns(starts).with_columns(entity_types)


def _validate_true_sequences(tokens: pl.LazyFrame, name: str, column: EntityColumn) -> pl.LazyFrame:
    """Raise at collect if the truth violates its scheme: dropping an entity inflates recall."""
    if column.scheme is None:
        return tokens
    scheme = SCHEMES[column.scheme]
    prefix, continues = pl.col(f"{name}_prefix"), pl.col(f"{name}_continues")
    is_first, is_last = ~continues, ~continues.shift(-1, fill_value=False)
    violation = (
        pl.when(is_first & ~prefix.is_in([OUTSIDE, *scheme.first]))
        .then(pl.lit("starts"))
        .when(is_last & ~prefix.is_in([OUTSIDE, *scheme.last]))
        .then(pl.lit("ends"))
    )
    message = pl.concat_str(
        pl.lit(f"The true tags in column {column.name!r} violate the scheme {column.scheme}: "),
        pl.lit("an entity "),
        violation,
        pl.lit(" with '"),
        pl.col(name),
        pl.lit(
            "'. Correct the tags, name their scheme, or omit the scheme to read them leniently."
        ),
    )
    return tokens.with_columns(violation=message).filter(build_assertion(pl.col("violation")))

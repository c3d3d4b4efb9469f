"""Casting a join key to one dtype in all files, without making distinct values equal."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.errors import InputError, build_option_hint
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import select_column

UUID = "(?i)^([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})$"
CANONICAL_UUID = "$1-$2-$3-$4-$5"
# The magnitude from which a float no longer represents every integer.
EXACT_INTEGER_LIMITS = {pl.Float16: 2**11, pl.Float32: 2**24, pl.Float64: 2**53}


class JoinKey(NamedTuple):
    name: str
    dtype: pl.DataType
    # Whether some files store the key as 16 bytes and others as the text of a UUID.
    is_uuid: bool = False
    folds_case: bool = False
    # Whether one side has only numbers, so that the text 09 on the other can only mean 9.
    strips_zeros: bool = False


def resolve_key(
    name: str, dtypes: Sequence[pl.DataType], text_example: str | None, folds_case: bool
) -> JoinKey:
    """`dtypes` are those of the key in all files after parsing, and `text_example` is a value."""
    dtypes = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null)) or [pl.Int64()]
    if any(dtype.is_nested() for dtype in dtypes):
        raise InputError(f"The join key {name!r} is nested. Join on a column of single values.")
    has_text = any(map(is_text, dtypes))
    if has_text and not any(dtype.is_temporal() for dtype in dtypes):
        is_uuid = pl.Binary in dtypes and bool(re.match(UUID, text_example or ""))
        return JoinKey(name, pl.String(), is_uuid, folds_case)
    if len(dtypes) == 1:
        return JoinKey(name, dtypes[0])
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        return JoinKey(name, _resolve_datetime_dtype(name, dtypes))
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
        return JoinKey(name, _resolve_numeric_dtype(dtypes))
    example = f", such as {text_example!r}" if text_example else ""
    raise InputError(
        f"The join key {name!r} is {dtypes[0]} in one file and {dtypes[1]} in another{example}.",
        build_option_hint("date_format", "If the text holds dates, give their format with {}."),
    )


def cast_key(frame: pl.LazyFrame, key: JoinKey) -> pl.LazyFrame:
    value, dtype = select_column(key.name), frame.collect_schema()[key.name]
    if dtype.is_float():
        value = value.fill_nan(None)
        frame = frame.filter(_assert_exact_floats(key, value, dtype))
        if not key.dtype.is_float():
            value = value.cast(pl.Int64, strict=False)
    elif dtype == pl.Binary and key.is_uuid:
        value = value.bin.encode("hex")
    elif isinstance(dtype, pl.Datetime) and dtype.time_zone and dtype != key.dtype:
        value = value.dt.convert_time_zone("UTC")
    value = value.cast(key.dtype)
    if key.strips_zeros:
        value = value.str.replace("^0+([0-9]+)$", "$1")
    if key.is_uuid:
        value = value.str.to_lowercase().str.replace(UUID, CANONICAL_UUID)
    elif key.folds_case:
        value = value.str.normalize("NFKC").str.to_lowercase()
    return frame.with_columns(value)


def _resolve_datetime_dtype(name: str, dtypes: Sequence[pl.DataType]) -> pl.DataType:
    zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
    if None in zones and len(zones) > 1:
        raise InputError(
            f"The join key {name!r} has a time zone in some files and none in others, so equal "
            "times are unknown. Write both sides with a time zone, or both without."
        )
    has_nanoseconds = any(getattr(dtype, "time_unit", None) == "ns" for dtype in dtypes)
    return pl.Datetime("ns" if has_nanoseconds else "us", None if None in zones else "UTC")


def _resolve_numeric_dtype(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    scale = max(getattr(dtype, "scale", 0) for dtype in dtypes)
    has_floats = any(dtype.is_float() for dtype in dtypes)
    if all(dtype.is_float() for dtype in dtypes) or (scale and has_floats):
        return pl.Float64()
    if scale:
        return pl.Decimal(38, scale)
    wide_dtypes = (pl.UInt64, pl.Int128, pl.UInt128, pl.Decimal)
    return pl.Int128() if any(dtype in wide_dtypes for dtype in dtypes) else pl.Int64()


def _assert_exact_floats(key: JoinKey, value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Reject floats that may be rounded integers, and fractions among integer keys."""
    limit = next(limit for each, limit in EXACT_INTEGER_LIMITS.items() if dtype == each)
    is_inexact = value.abs() >= limit
    if not key.dtype.is_float():
        is_inexact |= value % 1 != 0
    example = pl.when(is_inexact).then(value.cast(pl.String))
    return build_assertion(
        f"the join key {key.name!r} is {dtype}, and "
        + example
        + " is not an exact integer in that type. Write the key as integers or text in all files."
    )

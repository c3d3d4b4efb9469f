"""Applying the option `null_values` to a column of any dtype."""

from collections.abc import Sequence

import polars as pl

from polars_f1.spec.dtypes import get_element_dtype, is_list, is_text


def replace_null_values(
    value: pl.Expr, dtype: pl.DataType, null_values: Sequence[str], is_untyped: bool
) -> pl.Expr:
    """Replace with null each value that equals one of `null_values`, as text or as a number."""
    if is_list(dtype):
        element_dtype = get_element_dtype(dtype)
        elements = replace_null_values(pl.element(), element_dtype, null_values, is_untyped)
        return value.cast(pl.List(element_dtype)).list.eval(elements)
    texts = pl.Series(null_values)
    numbers = texts.cast(pl.Float64, strict=False).drop_nulls()
    if dtype.is_numeric():
        exact = texts.cast(dtype, strict=False) if dtype.is_integer() else numbers.cast(dtype)
        integers = numbers.filter((numbers % 1 == 0) & (numbers.abs() < 2**53))
        is_null = value.is_in(pl.concat([exact, integers.cast(dtype, strict=False)]).implode())
    elif is_untyped:
        text = value.str.strip_chars()
        as_number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        is_null = text.is_in(texts.implode()) | as_number.is_in(numbers.implode()).fill_null(False)
    elif is_text(dtype):
        is_null = value.cast(pl.String).is_in(texts.implode())
    else:
        return value
    return pl.when(~is_null).then(value)

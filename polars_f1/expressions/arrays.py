"""Convert in-memory values to Polars columns, without loss and without missing values.

Polars converts a Python object of an unknown type to null or to dtype Object, so only built-in
scalars and typed arrays are passed to it. No array library is imported for a list.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from typing import Any

import polars as pl

from polars_f1.errors import InputError, format_values, to_input_error
from polars_f1.spec.dtypes import get_element_dtype, is_list

BUILTIN_TYPES = {bool, int, float, str, list, tuple, type(None)}


@dataclass(frozen=True, eq=False)
class Matrix:
    """One column per class. `names` is None if the input has no or only default column names."""

    columns: list[pl.Series]
    names: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)


def convert_values(values: Any, parameter: str) -> pl.Series | Matrix:
    """Convert the argument `parameter`. A matrix with one column becomes a Series."""
    try:
        converted = _convert_container(values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        context = f"{parameter} cannot be read as a column or a matrix"
        raise to_input_error(error, context) from error
    if isinstance(converted, pl.Series):
        _validate_no_missing_values(converted, parameter)
        return converted
    if converted.width == 0:
        raise InputError(f"{parameter} has no columns.")
    if converted.names is not None and len(set(converted.names)) < converted.width:
        raise InputError(
            f"{parameter} has duplicate column names: {format_values(converted.names)}."
        )
    for column in converted.columns:
        _validate_no_missing_values(column, parameter)
    return converted.columns[0] if converted.width == 1 else converted


def get_category_order(values: Any) -> list[Any] | None:
    """The categories of an ordered pandas Categorical or a Polars Enum, and otherwise None."""
    dtype: Any = getattr(values, "dtype", None)
    if isinstance(dtype, pl.Enum) or getattr(dtype, "ordered", False):
        return list(dtype.categories)
    return None


def _validate_no_missing_values(column: pl.Series, parameter: str) -> None:
    if not _has_missing_values(column):
        return
    is_missing = column.is_null()
    if is_list(column.dtype):
        rows = column.cast(pl.List(get_element_dtype(column.dtype)))
        elements = (
            pl.element().fill_nan(None)
            if get_element_dtype(rows.dtype).is_float()
            else pl.element()
        )
        is_missing |= rows.list.eval(elements.is_null()).list.any()
    elif column.dtype.is_float():
        is_missing |= column.is_nan()
    raise InputError(
        f"{parameter} has a missing value (null, NaN, NA or masked) at row index "
        f"{is_missing.arg_max()}. Drop or fill such rows, or use .metrics.summary, which "
        "counts missing labels and predictions."
    )


def _has_missing_values(column: pl.Series) -> bool:
    if column.has_nulls():
        return True
    if is_list(column.dtype):
        return _has_missing_values(column.explode(empty_as_null=False))
    # The sum is a fast pre-check. It is also NaN for inf + -inf, so is_nan must confirm it.
    return column.dtype.is_float() and math.isnan(column.sum()) and column.is_nan().any()


def _convert_container(values: Any) -> pl.Series | Matrix:
    if isinstance(values, list | tuple):
        column = _convert_list(values)
        return _split_rows(column) if _is_indicator_matrix(column) else _unpack_scores(column)
    if isinstance(values, pl.Series):
        return _unpack_scores(values)
    if isinstance(values, pl.DataFrame):
        has_default_names = values.columns == [f"column_{i}" for i in range(values.width)]
        return Matrix(values.get_columns(), None if has_default_names else values.columns)
    if _is_pandas(values):
        return _convert_pandas(values)
    if hasattr(values, "column_names"):  # An Arrow table.
        return _convert_container(pl.DataFrame(values))
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        return _unpack_scores(pl.Series(values))
    if hasattr(values, "toarray"):  # A SciPy sparse matrix.
        return _convert_array(values.toarray())
    if hasattr(values, "detach"):
        return _convert_array(_convert_tensor(values))
    if hasattr(values, "__array__"):
        return _convert_array(values)
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(f"it is of type {type(values).__name__}.")
    return _convert_container(list(values))


def _is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return False
    containers = pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray
    return isinstance(values, containers)


def _convert_pandas(values: Any) -> pl.Series | Matrix:
    pandas = sys.modules["pandas"]
    if not isinstance(values, pandas.DataFrame):
        return _unpack_scores(_convert_pandas_series(pandas.Series(values)))
    columns = [_convert_pandas_series(column) for _, column in values.items()]
    names = list(values.columns)
    is_range = isinstance(values.columns, pandas.RangeIndex)
    has_default_names = is_range and names == list(range(len(names)))
    return Matrix(columns, None if has_default_names else names)


def _convert_pandas_series(series: Any) -> pl.Series:
    if series.dtype.name.startswith(("object", "category", "Sparse")):
        return _convert_list(series.tolist())
    return pl.Series("", series)


def _convert_tensor(tensor: Any) -> Any:
    """Convert a PyTorch tensor to NumPy, which has no bfloat16 and no gradients."""
    tensor = tensor.detach().cpu().to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy()


def _convert_array(values: Any) -> pl.Series | Matrix:
    import numpy as np

    array = np.asarray(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"it has {array.ndim} dimensions.")
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.array(None), array)
    is_number = array.dtype.kind in "biuf" and array.dtype.isnative and array.itemsize <= 8
    is_supported = is_number or array.dtype.kind == "U"
    if array.ndim == 1:
        return pl.Series(array) if is_supported else _unpack_scores(_convert_list(array.tolist()))
    if is_supported:
        return Matrix(pl.DataFrame(array, orient="row").get_columns())
    return Matrix([_convert_list(column) for column in array.T.tolist()])


def _convert_list(values: Sequence[Any]) -> pl.Series:
    """Convert scalars to a flat Series, or rows of scalars to a List Series."""
    types = set(map(type, values))
    if not types <= BUILTIN_TYPES:
        column = _convert_list([_to_builtin(value) for value in values])
        # A threshold is compared in the dtype of the scores, so float32 must not be widened.
        if column.dtype == pl.Float64 and _is_float32(values):
            return column.cast(pl.Float32)
        return column
    types.discard(type(None))
    if types & {list, tuple}:
        return _convert_rows(values)
    if str in types and len(types) > 1:
        if any(isinstance(value, int | float) and value == value for value in values):
            raise TypeError("it mixes text and numbers.")
        # The only numbers are NaN, which is how pandas marks missing text.
        return pl.Series([value if isinstance(value, str) else None for value in values])
    if float in types:
        return pl.Series(values, dtype=pl.Float64)
    if int in types:
        return pl.Series(values, dtype=pl.Int64 if bool in types else None)
    return pl.Series(values)


def _is_float32(values: Sequence[Any]) -> bool:
    dtypes = {getattr(value, "dtype", None) for value in values}
    return all(str(dtype).endswith("float32") for dtype in dtypes)


def _to_builtin(value: Any) -> Any:
    if type(value) in BUILTIN_TYPES:
        return value
    if hasattr(value, "tolist"):  # A NumPy or PyTorch scalar or row. A masked value gives None.
        value = value.tolist()
    elif hasattr(value, "as_py"):  # An Arrow scalar.
        value = value.as_py()
    if type(value) in BUILTIN_TYPES:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, Set | list | tuple | range | pl.Series):
        return list(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    raise TypeError(f"it holds a value of type {type(value).__name__}.")


def _convert_rows(rows: Sequence[Any]) -> pl.Series:
    """Convert all elements together, so that their dtype does not depend on the first row."""
    present_rows = [row for row in rows if isinstance(row, list | tuple)]
    if len(present_rows) < len(rows):
        if any(not isinstance(row, list | tuple | None) and row == row for row in rows):
            raise TypeError("it mixes lists and scalars.")
        rows = [row if isinstance(row, list | tuple) else [None] for row in rows]
    elements = _convert_list(list(chain.from_iterable(rows)))
    if is_list(elements.dtype):
        raise ValueError("it has more than 2 dimensions.")
    lengths = pl.Series(list(map(len, rows)), dtype=pl.Int64)
    if lengths.n_unique() == 1 and lengths[0] > 0:
        return elements.reshape((len(rows), lengths[0])).arr.to_list()
    offsets = lengths.cum_sum() - lengths
    row_slices = pl.lit(elements.implode()).list.slice(pl.lit(offsets), pl.lit(lengths))
    return pl.select(row_slices).to_series()


def _get_row_length(column: pl.Series) -> int:
    """The length that all rows of a nested column share, and otherwise 0."""
    if not is_list(column.dtype) or column.has_nulls():
        return 0
    lengths = column.arr.len() if column.dtype == pl.Array else column.list.len()
    return int(lengths[0]) if lengths.n_unique() == 1 else 0


def _is_indicator_matrix(column: pl.Series) -> bool:
    """Equal-length rows of 0 and 1 are indicators. Other rows of integers are label sets."""
    if not get_element_dtype(column.dtype).is_integer() or _get_row_length(column) < 2:
        return False
    return column.explode().is_between(0, 1).all()


def _unpack_scores(column: pl.Series) -> pl.Series | Matrix:
    """Read a Struct, or equal-length rows of floats or Booleans, as a matrix."""
    if column.dtype == pl.Struct:
        return _convert_container(column.struct.unnest())
    dtype = get_element_dtype(column.dtype)
    if (dtype.is_float() or dtype == pl.Boolean) and _get_row_length(column) > 0:
        return _split_rows(column)
    return column


def _split_rows(column: pl.Series) -> Matrix:
    width, elements = _get_row_length(column), column.explode()
    return Matrix([elements.gather_every(width, offset) for offset in range(width)])

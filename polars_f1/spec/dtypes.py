"""Valid label dtypes, and the common dtype in which labels are compared."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import polars as pl

from polars_f1.errors import APPLY_THRESHOLD_HINT, ErrorHint, InputError, format_values
from polars_f1.spec.frame import Column

type Label = bool | int | float | str


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def get_element_dtype(dtype: pl.DataType) -> pl.DataType:
    return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype  # type: ignore[return-value]


def resolve_common_dtype(columns: Sequence[Column]) -> pl.DataType:
    """The type in which the labels of all `columns` are compared and reported."""
    dtypes = [get_element_dtype(column.dtype) for column in columns]
    for column, dtype in zip(columns, dtypes, strict=True):
        is_numeric = dtype.is_integer() or dtype.is_float()
        if not (is_numeric or is_text(dtype) or dtype in (pl.Boolean, pl.Null)):
            raise InputError(
                f"Column {column.name!r} is {column.dtype}. Labels must be Boolean, integers, "
                "whole floats, String, Categorical or Enum: cast it to one of these."
            )
    non_null_dtypes = [dtype for dtype in dtypes if dtype != pl.Null]
    if not non_null_dtypes:
        return pl.Null()
    if all(dtype == non_null_dtypes[0] for dtype in non_null_dtypes):
        return non_null_dtypes[0]
    if all(map(is_text, non_null_dtypes)):
        return pl.String()
    if not any(map(is_text, non_null_dtypes)):
        return pl.Int64()
    description = " and ".join(f"{column.name!r} is {column.dtype}" for column in columns)
    hint = ErrorHint(
        "Cast one to the other's type, or map it with .replace_strict(...).",
        "Write both the same way, or convert one with --column.",
    )
    if float_names := [column.name for column in columns if column.dtype.is_float()]:
        description += f". {float_names[0]!r} may hold scores"
        hint = APPLY_THRESHOLD_HINT
    raise InputError(f"Text labels never equal numbers: {description}.", hint)


def build_label_series(values: Iterable[object], dtype: pl.DataType | None, role: str) -> pl.Series:
    """Validate `values` and cast them to `dtype`, which is inferred if it is None or Null."""
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{role} must be a list of labels, in order, not {values!r}.")
    # Convert NumPy scalars to Python scalars.
    scalars = [value.item() if hasattr(value, "item") else value for value in values]
    if not scalars:
        raise InputError(f"{role} is empty. Name at least one label.")
    if dtype is None or dtype == pl.Null:
        dtype_by_type: Mapping[type, pl.DataType] = {str: pl.String(), bool: pl.Boolean()}
        dtype = dtype_by_type.get(type(scalars[0]), pl.Int64())
    labels = _cast_label_values(scalars, dtype)
    for value, label in zip(scalars, labels, strict=True):
        if label is None or label != value:
            message = f"{role}: {value!r} cannot be a label of type {dtype.base_type()}."
            if isinstance(dtype, pl.Enum):
                message += f" The classes are {format_values(dtype.categories)}."
            raise InputError(message)
    if labels.n_unique() < len(labels):
        duplicate = labels.filter(labels.is_duplicated())[0]
        raise InputError(f"{role} names {duplicate!r} more than once.")
    return labels


def _cast_label_values(values: Sequence[object], dtype: pl.DataType) -> pl.Series:
    """Cast `values` to `dtype`. A value that is not representable becomes null or changes."""
    if is_text(dtype):
        strings = [value if isinstance(value, str) else None for value in values]
        return pl.Series("label", strings, pl.String).cast(dtype, strict=False)
    integers = [int(v) if isinstance(v, Real) and v % 1 == 0 else None for v in values]  # type: ignore[call-overload]
    return pl.Series("label", integers, pl.Int128, strict=False).cast(dtype, strict=False)

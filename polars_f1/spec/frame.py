"""The input frame, and the columns and expressions that a call names in it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import polars as pl

from polars_f1._polars import build_assertion, is_elementwise, is_parquet_scan, is_plain_scan
from polars_f1.errors import (
    ErrorHint,
    InputError,
    build_option_hint,
    format_values,
    get_error_summary,
)
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.entities import Entities
from polars_f1.spec.ranked_labels import RankedLabels

type IntoColumn = str | pl.Expr
# The truth or a prediction: one column, or a mapping from each class to its own column.
type Target = IntoColumn | Mapping[Any, IntoColumn] | ClassScores | Entities | RankedLabels

type MissingLabels = Literal["drop", "reweight"] | None
type Keys = IntoColumn | Sequence[IntoColumn] | None

# The stored format of a counts table.
STORED_COUNT = "confusion_count"
STORED_WEIGHT = "confusion_weight"
STORED_WEIGHT_SQ = "confusion_weight_sq"
STORED_COLUMNS = (STORED_COUNT, STORED_WEIGHT, STORED_WEIGHT_SQ)


class Namespace(Protocol):
    """The `self` of the functions that become methods of `Metrics`."""

    @property
    def frame(self) -> pl.DataFrame | pl.LazyFrame: ...


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    expr: pl.Expr
    dtype: pl.DataType
    is_computed: bool = False


class InputFrame:
    """A frame of rows or of stored counts, with its count, weight and cluster columns."""

    def __init__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
        is_split: bool = False,
        cluster: IntoColumn | None = None,
        missing_labels: MissingLabels = None,
        label_strata: Keys = None,
    ) -> None:
        self.missing_labels = validate_missing_labels(missing_labels)
        if to_list(label_strata):
            if missing_labels == "drop":
                raise InputError("label_strata reweights the labels, but missing_labels is 'drop'.")
            self.missing_labels = "reweight"
        # The rows whose weight may be null, because no requested metric reads it.
        self.is_weight_optional: pl.Expr | None = None
        self.is_split = is_split
        self.loaded = frame if isinstance(frame, pl.DataFrame) else None
        self.frame = frame.lazy()
        self.schema = frame.collect_schema()
        self.is_stored_counts = STORED_COUNT in self.schema
        self.weight_sq = None
        if self.is_stored_counts:
            if weight is not None or count is not None:
                raise InputError(
                    f"This is a counts table (it has {STORED_COUNT!r}): its stored counts and "
                    "weights always apply.",
                    ErrorHint("Leave out weight= and count=.", "Leave out --weight and --count."),
                )
            count = STORED_COUNT
            if STORED_WEIGHT in self.schema or STORED_WEIGHT_SQ in self.schema:
                weight = STORED_WEIGHT
                self.weight_sq = self.number(STORED_WEIGHT_SQ, "weighted counts table")
        elif count is None and {"y_true", "y_pred", "count"} <= self.schema.keys():
            raise InputError(
                "This frame has the columns of a confusion matrix, and each of its cells would "
                "be counted as one row.",
                build_option_hint(
                    "count",
                    "Name its column 'count' with {}, or drop that column if they are rows.",
                ),
            )
        self.weight = None if weight is None else self.number(weight, "weight")
        self.count = None if count is None else self.number(count, "count")
        self.cluster = (
            None if cluster is None else _assert_no_nulls(self.column(cluster, "cluster"))
        )
        self.label_strata = [
            column for key in to_list(label_strata) for column in self.columns(key, "label_strata")
        ]
        if any(column.dtype.is_nested() for column in self.label_strata):
            raise InputError(
                "label_strata takes columns of single values, such as a judge's label."
            )
        # Set by `reweight_rows`, after which the input is an ordinary weighted one.
        self.has_sampling_weights = False
        self.has_own_weights = self.weight is not None
        if self.is_reweighted and self.weight is None:
            self.weight = Column("weight", pl.lit(1.0), pl.Float64(), is_computed=True)

    @property
    def is_reweighted(self) -> bool:
        return self.missing_labels == "reweight"

    def with_label_strata(self, columns: Sequence[Column]) -> InputFrame:
        """A copy that also reweights within `columns`, if it reweights at all."""
        result = copy(self)
        if self.is_reweighted:
            result.label_strata = [*self.label_strata, *columns]
        return result

    def with_cached_frame(self) -> InputFrame:
        """A copy that several branches of a plan read in one scan. Later branches are buffered."""
        result = copy(self)
        result.frame = self.frame.cache()
        return result

    @property
    def is_in_memory(self) -> bool:
        return self.loaded is not None

    @property
    def is_weighted(self) -> bool:
        return self.weight is not None

    @property
    def count_dtype(self) -> pl.DataType:
        return pl.Float64() if self.is_weighted else pl.Int64()

    def needs_label_bias_check(self, truth: object) -> bool:
        """False if the call says how to treat missing labels, or if `truth` cannot lack any."""
        if self.is_weighted or self.missing_labels:
            return False
        if self.loaded is None or not isinstance(truth, Column) or truth.is_computed:
            return True
        is_renamed = not truth.expr.meta.is_column_selection()
        return is_renamed or _may_lack_labels(self.loaded.get_column(truth.name))

    @property
    def can_scan_again(self) -> bool:
        """Whether a second scan is cheap and gives the same rows, unlike that of a sample."""
        return self.is_in_memory or is_plain_scan(self.frame)

    @cached_property
    def reads_parquet(self) -> bool:
        """A wrong answer costs only speed."""
        return not self.is_in_memory and is_parquet_scan(self.frame)

    def columns(self, spec: object, role: str) -> list[Column]:
        """The columns that a name, an expression or a selector selects."""
        if isinstance(spec, str):
            return [self._get_column_by_name(spec, role)]
        if isinstance(spec, Entities):
            raise InputError(f"{role} cannot be entities here: they have no scores and no keys.")
        if not isinstance(spec, pl.Expr):
            raise InputError(
                f"{role} must be a column name or an expression, not {type(spec).__name__}. "
                f"The columns are {format_values(self.schema)}."
            )
        schema = self._resolve_schema(spec, role)
        # The original rows of a counts table had no such columns to select.
        hidden = (
            STORED_COLUMNS if self.is_stored_counts and spec.meta.has_multiple_outputs() else ()
        )
        if spec.meta.is_column_selection():
            return [self._get_column_by_name(name, role) for name in schema if name not in hidden]
        if (self.is_stored_counts or self.is_split) and not is_elementwise(spec, self.schema):
            reason = (
                "a counts table no longer has the rows. Compute it before counting, under an alias."
                if self.is_stored_counts
                else "files are counted in splits. Use pl.scan_parquet(...).metrics.counts(...)."
            )
            raise InputError(f"{role}: {spec} looks across rows, and {reason}")
        if len(schema) == 1:
            computed = not spec.meta.undo_aliases().meta.is_column()
            return [Column(name, spec, dtype, computed) for name, dtype in schema.items()]
        return [
            Column(name, pl.struct(spec).struct[index], dtype, is_computed=True)
            for index, (name, dtype) in enumerate(schema.items())
            if name not in hidden
        ]

    def column(self, spec: object, role: str) -> Column:
        columns = self.columns(spec, role)
        if len(columns) != 1:
            names = format_values(column.name for column in columns) or "none"
            raise InputError(f"{role} must be one column, but {spec} selects {names}.")
        return columns[0]

    def number(self, spec: object, role: str) -> Column:
        column = self.column(spec, role)
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
            hint = f"If it holds numbers as text, pass pl.col({column.name!r}).cast(pl.Float64)."
            if column.dtype.is_nested():
                hint = f"For a score for each class, pass polars_f1.class_scores({column.name!r})."
            raise InputError(
                f"{role}: column {column.name!r} is {column.dtype}, but must hold numbers.",
                ErrorHint(hint),
            )
        return column

    def _get_column_by_name(self, name: str, role: str) -> Column:
        if name not in self.schema:
            raise InputError(
                f"{role}: there is no column {name!r}. "
                f"The columns are {format_values(self.schema)}."
            )
        # By index, since pl.col reads "*" and "^...$" as patterns.
        return Column(name, pl.nth(self.schema.names().index(name)), self.schema[name])

    def _resolve_schema(self, expr: pl.Expr, role: str) -> pl.Schema:
        for name in expr.meta.root_names():
            self._get_column_by_name(name, role)
        try:
            return self.frame.select(expr).collect_schema()
        except pl.exceptions.PolarsError as error:
            read = format_values(dict.fromkeys(expr.meta.root_names()))
            raise InputError(
                f"{role} cannot be computed from {read}: {get_error_summary(error)}"
            ) from error


def validate_missing_labels(missing_labels: MissingLabels) -> MissingLabels:
    if missing_labels not in (None, "drop", "reweight"):
        raise InputError(
            f"missing_labels must be None, 'drop' or 'reweight', not {missing_labels!r}."
        )
    return missing_labels


def _may_lack_labels(truth: pl.Series) -> bool:
    """A label is missing if it is null or NaN, and a set also if any of its members is."""
    if isinstance(truth.dtype, pl.List) and not truth.has_nulls():
        truth = truth.explode(empty_as_null=False)
    return truth.dtype.is_float() or truth.dtype.is_nested() or truth.has_nulls()


def _assert_no_nulls(cluster: Column) -> Column:
    message = f"cluster column {cluster.name!r} holds a null. Give each row a cluster."
    is_valid = build_assertion(pl.when(cluster.expr.is_null()).then(pl.lit(message)))
    return Column(
        cluster.name, pl.when(is_valid).then(cluster.expr), cluster.dtype, is_computed=True
    )


def select_column(name: str) -> pl.Expr:
    """`pl.col`, but a name such as "*" or "^a$" is no pattern."""
    is_pattern = name == "*" or name.startswith("^")
    return pl.selectors.by_name(name).as_expr() if is_pattern else pl.col(name)


def to_list(value: object) -> list[object]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def validate_unique_names(
    columns: Sequence[Column], result_names: Sequence[str], role: str = "by"
) -> None:
    """Reject key columns whose names would repeat in a result with `result_names`."""
    used_names = set(result_names)
    for column in columns:
        if column.name in used_names:
            raise InputError(
                f"{role}: the result already has a column {column.name!r}.",
                ErrorHint(
                    "Give this one another name: "
                    f"pl.col({column.name!r}).alias({column.name + '_key'!r}).",
                    f"Use a copy under another name: --column {column.name}_key={column.name}.",
                ),
            )
        used_names.add(column.name)

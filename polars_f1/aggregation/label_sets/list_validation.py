"""Reject list columns that hold tag sequences or indicator vectors instead of label sets.

A single row is inconclusive. Each row gets Boolean flags that become group-by keys, and the
assertions read the aggregated flags.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_f1._polars import assert_no_rows
from polars_f1.aggregation.label_sets.sets import LabelSets
from polars_f1.aggregation.weights import rows
from polars_f1.spec.dtypes import get_element_dtype
from polars_f1.spec.labels import describe_indicator_vectors

# Below this row count, a single column of lists of 0 and 1 may still hold label sets.
MIN_SUSPECT_ROWS = 10


class ListValidation(NamedTuple):
    """`clues` are flag columns to group by. `assertions` pair an error condition with a message."""

    flags: dict[str, pl.Expr]
    assertions: list[tuple[pl.Expr, str]]

    def apply_assertions(self, counts: pl.LazyFrame) -> pl.LazyFrame:
        for condition, message in self.assertions:
            counts = assert_no_rows(counts, condition, message)
        return counts


def build_list_validation(targets: Sequence[LabelSets]) -> ListValidation:
    """`targets` are the truth, and then any prediction."""
    flags: dict[str, pl.Expr] = {}

    def add_flag(condition: pl.Expr, is_applicable: pl.Expr) -> pl.Expr:
        flags[name := f"list_flag{len(flags)}"] = pl.when(is_applicable).then(condition)
        return pl.when(rows > 0).then(name)

    def is_always_true(condition: pl.Expr) -> pl.Expr:
        return condition.any() & condition.all()

    lists = [(sets, sets.list_column) for sets in targets if sets.list_column]
    lengths = [sets.members.list.len() for sets, _ in lists]
    duplicate_flags = [
        add_flag(sets.members.list.n_unique() < length, sets.is_known)
        for (sets, _), length in zip(lists, lengths, strict=True)
    ]
    vector_flags = [
        add_flag((length > 1) & _is_binary_list(sets.members), sets.is_known)
        for (sets, column), length in zip(lists, lengths, strict=True)
        if get_element_dtype(column.dtype).is_numeric()
    ]
    assertions = []
    if lists and len(vector_flags) == len(lists):
        are_all_vectors = pl.all_horizontal(is_vector.all() for is_vector in vector_flags)
        for (_, column), is_vector, has_duplicates in zip(
            lists, vector_flags, duplicate_flags, strict=True
        ):
            has_many_vectors = (rows * is_vector).sum() >= MIN_SUSPECT_ROWS
            is_conclusive = are_all_vectors | has_many_vectors | has_duplicates.any()
            message = describe_indicator_vectors(column.name)
            assertions.append((is_always_true(is_vector) & is_conclusive, message))
    if len(lists) == 2:
        (truth, true_column), (prediction, predicted_column) = lists
        has_equal_lengths = add_flag(lengths[0] == lengths[1], truth.is_known & prediction.is_known)
        message = (
            f"{true_column.name!r} and {predicted_column.name!r} have equal list lengths "
            "and duplicate elements, so they look like sequences, but a list is read as a set of "
            "labels. For tags, pass polars_f1.entities(column), or --entities on the command "
            "line. For indicators, map each label to its own column. "
            "If they are sets, pass them through .list.unique()."
        )
        # A tagger that truncates long inputs makes a few rows differ in length.
        min_count = pl.max_horizontal(MIN_SUSPECT_ROWS, 9 * (rows * ~has_equal_lengths).sum())
        are_most_sequences = (rows * (has_equal_lengths & duplicate_flags[0])).sum() > min_count
        has_any_duplicates = pl.any_horizontal(each.any() for each in duplicate_flags)
        are_all_sequences = is_always_true(has_equal_lengths) & has_any_duplicates
        assertions.append((are_all_sequences | are_most_sequences, message))
    return ListValidation(flags, assertions)


def _is_binary_list(lists: pl.Expr) -> pl.Expr:
    return lists.list.eval(pl.element().is_between(0, 1)).list.all()

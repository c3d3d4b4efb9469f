"""A join without keys: files are paired by name, and their rows by row number."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.errors import InputError, build_option_hint
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.join.ranges import JoinSplit, KeyProfile
from polars_f1.io.join.sides import LEFT_SUFFIX, RIGHT_SUFFIX, JoinSide, add_row_numbers
from polars_f1.io.read_spec import ReadSpec, list_root_names
from polars_f1.io.scanning import attribute_errors_to
from polars_f1.io.splits import InputSplit
from polars_f1.io.tasks import read_split
from polars_f1.io.text_types.patterns import normalize_whole_numbers
from polars_f1.spec.frame import select_column

KEY_HINT = build_option_hint("on", "If they share a key, name it with {}.")
# The number of leading rows in which a shared column is compared.
SAMPLE_ROW_COUNT = 100_000


def plan_pairs(
    left: Mapping[InputFile, KeyProfile], right: Mapping[InputFile, KeyProfile]
) -> list[JoinSplit]:
    splits = []
    for left_file, right_file in _pair_files(list(left), list(right)):
        left_count, right_count = _count_lines(left[left_file]), _count_lines(right[right_file])
        if left_count != right_count:
            raise InputError(
                f"{left_file.path} has {left_count:,} rows and the joined file {right_count:,}, "
                "so they cannot be paired line by line.",
                KEY_HINT,
            )
        splits.append(JoinSplit([left_file], [right_file], right_count))
    return splits


def validate_row_order(left: JoinSide, right: JoinSide, split: JoinSplit) -> None:
    """Reject a pair of files that have a column with the same values in different orders."""
    left_file, right_file = split.files
    with ExitStack() as copies, attribute_errors_to(left_file, left.spec.text):
        left_rows = _scan_other_columns(left, left_file, copies)
        right_rows = _scan_other_columns(right, right_file, copies)
        right_names = {name.casefold(): name for name in right_rows.collect_schema()}
        for name in left_rows.collect_schema():
            if name == ROW_NUMBER or name.casefold() not in right_names:
                continue
            left_values = _select_as_text(left_rows, name)
            right_values = _select_as_text(right_rows, right_names[name.casefold()])
            if _is_reordered(left_values, right_values):
                raise InputError(
                    f"column {name!r} has another order in {right_file.path}, so the files cannot "
                    "be paired line by line.",
                    build_option_hint("on", "If it is their key, pass {}.", name),
                )


def _pair_files(left: list[InputFile], right: list[InputFile]) -> list[tuple[InputFile, InputFile]]:
    if len(left) == len(right) == 1:
        return [(left[0], right[0])]
    left_by_name, right_by_name = _index_by_name(left), _index_by_name(right)
    for name, file in (left_by_name | right_by_name).items():
        if name not in left_by_name or name not in right_by_name:
            raise InputError(
                f"{file.path} has no file of the same name on the other side of the join, so the "
                "files cannot be paired.",
                KEY_HINT,
            )
    return [(file, right_by_name[name]) for name, file in left_by_name.items()]


def _index_by_name(files: Sequence[InputFile]) -> dict[str, InputFile]:
    """A file's name is its path without the prefix and the suffix that all `files` share.

    So gold/a.csv pairs with predicted/a.parquet, and gold_1.txt with predicted_1.txt.
    """
    paths = [file.path for file in files]
    prefix = os.path.commonprefix(paths)  # noqa: RUF071 - a prefix may end within a name
    suffix = os.path.commonprefix([path[::-1] for path in paths])[::-1]  # noqa: RUF071
    # Digits identify a file even if all names have them: day_11 must not pair with day_21.
    shared_start = os.path.basename(prefix)
    shared_digits = "".join(filter(str.isdigit, shared_start + suffix.partition(".")[0]))
    return {
        shared_digits + " " + file.path.removeprefix(prefix).removesuffix(suffix): file
        for file in files
    }


def _count_lines(profile: KeyProfile) -> int:
    last_row_number: int | None = profile.bounds[ROW_NUMBER][1]
    return 0 if last_row_number is None else last_row_number + 1


def _list_evaluated_columns(spec: ReadSpec) -> set[str]:
    """The labels and scores, which may be permutations of those on the other side."""
    columns = [*spec.labels, *spec.scores] if spec.labels or spec.scores else spec.columns
    names = set(list_root_names([*columns, *spec.computed_columns.values()]))
    return names | {name.removesuffix(LEFT_SUFFIX).removesuffix(RIGHT_SUFFIX) for name in names}


def _scan_other_columns(side: JoinSide, file: InputFile, copies: ExitStack) -> pl.LazyFrame:
    """The columns of `file` that are not nested, and that are no labels or scores."""
    excluded = _list_evaluated_columns(side.spec)
    spec = replace(side.spec, prepare=lambda rows: rows, prepare_reads=None)  # It reads all.
    rows = add_row_numbers(
        read_split(InputSplit([file]), spec, copies, keeps_row_numbers=True).frame
    )
    names = [
        name
        for name, dtype in rows.collect_schema().items()
        if not dtype.is_nested() and dtype not in (pl.Binary, pl.Duration)
        if name == ROW_NUMBER or name not in excluded
    ]
    return rows.select(map(select_column, names))


def _select_as_text(rows: pl.LazyFrame, name: str) -> pl.LazyFrame:
    text = normalize_whole_numbers(select_column(name).cast(pl.String).str.strip_chars())
    return rows.select(row=pl.col(ROW_NUMBER).cast(pl.UInt64), value=text).drop_nulls()


def _is_reordered(left: pl.LazyFrame, right: pl.LazyFrame) -> bool:
    """Whether the values are a permutation of each other, or mostly shared unique values."""
    # Sums of hashes compare the multisets and the sequences in constant memory.
    checksums = {
        "multiset": pl.col("value").hash().cast(pl.Int128).sum(),
        "sequence": pl.struct("row", "value").hash().cast(pl.Int128).sum(),
    }
    left_sums, right_sums = (collect_frame(side.select(**checksums)) for side in (left, right))
    if left_sums["multiset"].equals(right_sums["multiset"]):
        return not left_sums.equals(right_sums)
    samples = [collect_frame(side.head(SAMPLE_ROW_COUNT)) for side in (left, right)]
    if not all(sample["value"].is_unique().all() for sample in samples):
        return False
    shared = samples[0].join(samples[1], "value")
    return 2 * len(shared) > len(samples[0]) and (shared["row"] != shared["row_right"]).any()

"""The stages of a read: list the files, infer the types of text, count the splits, combine them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.score_sums import has_mixed_precision, restore_mean_scores
from polars_f1.errors import InputError
from polars_f1.io.cache import open_cache_directory, prune_cache
from polars_f1.io.discovery import InputFile, find_files
from polars_f1.io.execution import TaskRunner
from polars_f1.io.finalization import combine_counts
from polars_f1.io.fingerprints import compute_digest
from polars_f1.io.job import Job, fingerprint_parsers, sum_by_schema
from polars_f1.io.join.hash_join import JoinStatistics
from polars_f1.io.join.stages import count_joined_files
from polars_f1.io.merging import sum_counts
from polars_f1.io.read_spec import ReadSpec, TextOptions
from polars_f1.io.schema_inference import InferredSchema, infer_split_schemas
from polars_f1.io.tasks import SplitCounts, count_split
from polars_f1.io.text_options import validate_text_options
from polars_f1.io.text_types.parsers import build_parsers
from polars_f1.io.text_types.patterns import merge_value_patterns
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import STORED_COUNT, select_column

FLOAT_CAST_ERROR = "conversion from `str` to `f64` failed"


class CountResult(NamedTuple):
    counts: pl.DataFrame
    join_statistics: JoinStatistics | None = None


class _NeedsNumberParsers(Exception):
    """A cast to Float64 may misread the numbers of a file."""


def read_counts_table(spec: ReadSpec) -> CountResult:
    """The counts table of `spec`, in no fixed order."""
    files = find_files(spec.sources, spec.input_format)
    joined_files = find_files(spec.join.sources) if spec.join else []
    all_files = [*files, *joined_files]
    if spec.text != TextOptions():
        partition_keys = {key for file in all_files for key in file.partitions}
        validate_text_options(spec, {file.format for file in all_files}, partition_keys)
    cache_directory = None if spec.cache is None else open_cache_directory(spec.cache)
    job = Job(spec.for_worker(), TaskRunner(spec.executor, spec.progress), cache_directory)
    statistics = None
    if spec.join:
        totals, statistics = count_joined_files(job, spec.join, files, joined_files)
    else:
        totals = _count_files(job, files)
    if not totals:
        raise InputError(f"{files[0].path}: the file is empty.")
    table = combine_counts(totals, spec)
    if spec.score_sums:
        if has_mixed_precision(table):  # The scores need a common dtype before they are summed.
            return read_counts_table(replace(spec, score_sums=None))
        table = restore_mean_scores(table, spec.score_sums)
    if cache_directory:
        prune_cache(cache_directory, all_files)
    return CountResult(table, statistics)


def _count_files(job: Job, files: list[InputFile]) -> list[SplitCounts]:
    """Text that is only counted is parsed afterwards, in the counts table.

    Other text is read twice, first for its type. Weights and scores are first tried with a plain
    cast, which saves that pass if they are all written as 0.25 is.
    """
    spec, names = job.spec, job.spec.pretyped_columns
    if names and spec.text.decimal != "," and not spec.computed_columns:
        cast_names = [name for name in names if name in spec.numeric_columns]
        other_names = [name for name in names if name not in cast_names]
        try:
            return sum_by_schema(_count_splits(job, files, other_names, cast_names))
        except _NeedsNumberParsers:
            pass
        except InputError as error:
            if not cast_names or FLOAT_CAST_ERROR not in error.problem:
                raise
    return sum_by_schema(_count_splits(job, files, names, []))


def _count_splits(
    job: Job, files: list[InputFile], inferred_names: list[str] | None, cast_names: list[str]
) -> Iterator[SplitCounts]:
    parsers = _infer_parsers(job, files, inferred_names)
    parsers |= {name: select_column(name).cast(pl.Float64) for name in cast_names}
    task = partial(count_split, spec=job.spec, parsers=parsers)
    cache = job.open_counts_cache(fingerprint_parsers(parsers))
    for counts in job.runner.run_on_files(task, files, cache, _merge_counts):
        if cast_names and counts.has_semicolons:  # There, the point in 1.234 may group thousands.
            raise _NeedsNumberParsers
        yield counts


def _infer_parsers(job: Job, files: list[InputFile], names: list[str] | None) -> dict[str, pl.Expr]:
    """The parsers of the untyped columns among `names`, or with None, of all untyped columns."""
    if names == []:
        return {}
    spec = job.spec

    def may_have_untyped_columns(file: InputFile) -> bool:
        if file.format == "csv" or spec.parsed_columns:
            return True
        return any(names is None or name in names for name in file.partitions)

    task = partial(infer_split_schemas, spec=spec, names=names)
    cache = job.open_cache(InferredSchema, "schema", lambda _: compute_digest(names))
    untyped_files = list(filter(may_have_untyped_columns, files))
    inferred_schemas = list(
        job.runner.run_on_files(task, untyped_files, cache, _merge_inferred_schemas)
    )
    patterns = merge_value_patterns(inferred.patterns for inferred in inferred_schemas)
    has_semicolons = any(inferred.has_semicolons for inferred in inferred_schemas)
    is_stored = any(STORED_COUNT in inferred.schema_frame for inferred in inferred_schemas)
    has_typed_text_labels = any(
        is_text(dtype) and name in spec.label_columns and name not in patterns
        for inferred in inferred_schemas
        for name, dtype in inferred.schema_frame.schema.items()
    )
    return build_parsers(patterns, spec, has_semicolons, is_stored, has_typed_text_labels)


def _merge_counts(results: list[SplitCounts]) -> SplitCounts:
    if len(results) == 1:
        return results[0]
    return results[0]._replace(table=sum_counts([counts.table for counts in results]))


def _merge_inferred_schemas(inferred_schemas: list[InferredSchema]) -> InferredSchema:
    return inferred_schemas[0]._replace(
        patterns=merge_value_patterns(each.patterns for each in inferred_schemas)
    )

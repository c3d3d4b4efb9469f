"""The stages of a join: infer the schemas, profile the keys, then join and count each split."""

from collections.abc import Iterator
from functools import partial

from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.io.discovery import InputFile
from polars_f1.io.fingerprints import compute_digest
from polars_f1.io.job import Job, fingerprint_parsers, sum_by_schema
from polars_f1.io.join.hash_join import HashJoin, JoinStatistics, sum_statistics
from polars_f1.io.join.pairing import plan_pairs
from polars_f1.io.join.ranges import KeyProfile, plan_key_ranges, profile_keys
from polars_f1.io.join.schemas import SideSchemas, build_sides, infer_join_schemas
from polars_f1.io.join.sides import JoinSide
from polars_f1.io.read_spec import JoinSpec
from polars_f1.io.splits import InputSplit
from polars_f1.io.tasks import SplitCounts


def count_joined_files(
    job: Job, join: JoinSpec, left_files: list[InputFile], right_files: list[InputFile]
) -> tuple[list[SplitCounts], JoinStatistics]:
    left_schemas, right_schemas = infer_join_schemas(job, join, left_files, right_files)
    left, right = build_sides(job.spec, join, left_schemas, right_schemas)
    left_profiles = _profile_files(job, "left profile", left, left_schemas.files)
    right_profiles = _profile_files(job, "right profile", right, right_schemas.files)
    if join.on:
        splits = plan_key_ranges(left.key_names, left_profiles, right_profiles)
    else:
        splits = plan_pairs(left_profiles, right_profiles)
    task = HashJoin(job.spec, join, left, right).count_split
    cache = job.open_counts_cache(_fingerprint_side(left), _fingerprint_side(right))
    text_columns = _list_text_columns(left, left_schemas) | _list_text_columns(right, right_schemas)
    split_statistics = []

    def count_splits() -> Iterator[SplitCounts]:
        for _, counts in job.runner.run_on_splits(task, splits, cache):
            split_statistics.append(counts.join_statistics)
            names = [name for name in text_columns if name in counts.table]
            case_only_names = [name for name in names if not text_columns[name]]
            yield counts._replace(text_columns=names, case_only_columns=case_only_names)

    totals = sum_by_schema(count_splits())
    statistics = sum_statistics(split_statistics)
    if join.on and not statistics.matched_left_rows:
        raise InputError(
            f"None of the {statistics.left_rows:,} source rows matches one of the "
            f"{statistics.right_rows:,} joined rows on {format_values(join.on)}.",
            build_option_hint("on", "Check the keys in {}, and how each side writes them."),
        )
    return totals, statistics


def _profile_files(
    job: Job, stage: str, side: JoinSide, files: list[InputFile]
) -> dict[InputFile, KeyProfile]:
    key_parsers = {name: side.parsers[name] for name in side.key_names if name in side.parsers}
    context = compute_digest(fingerprint_parsers(key_parsers), side.keys, side.spec.retyped_columns)
    cache = job.open_cache(KeyProfile, stage, lambda _: context)
    splits = [InputSplit([file]) for file in files]
    results = job.runner.run_on_splits(partial(profile_keys, side), splits, cache)
    profiles = {split.files[0]: profile for split, profile in results}
    return {file: profiles[file] for file in files}


def _fingerprint_side(side: JoinSide) -> str:
    parsers = fingerprint_parsers(side.parsers)
    return compute_digest(
        side.columns, parsers, side.keys, side.empty_frame.schema, side.spec.retyped_columns
    )


def _list_text_columns(side: JoinSide, side_schemas: SideSchemas) -> dict[str, bool]:
    """Map the joined names that come from text files to whether any of those is a CSV file."""
    formats: dict[str, set[str]] = {}
    for file, inferred in side_schemas.inferred_schemas.items():
        for name in inferred.schema_frame.columns:
            if file.format in ("csv", "jsonl") and name not in file.partitions:
                formats.setdefault(name, set()).add(file.format)
    return {
        name: "csv" in formats[source]
        for name, source in side.columns.items()
        if source in formats and name not in side.spec.computed_columns
    }

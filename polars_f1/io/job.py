"""The state that the stages of one read share: its spec, task runner and cache directory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.running_merge import RunningMerge
from polars_f1.io.cache import ResultCache
from polars_f1.io.execution import TaskRunner
from polars_f1.io.fingerprints import compute_digest, fingerprint_plan, fingerprint_spec
from polars_f1.io.merging import sum_counts
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.row_wise import validate_row_wise
from polars_f1.io.tasks import SplitCounts


@dataclass(frozen=True)
class Job:
    spec: ReadSpec
    runner: TaskRunner
    cache_directory: Path | None

    def open_cache[Result: NamedTuple](
        self,
        result_type: Callable[..., Result],
        stage: str,
        get_context: Callable[[Result], str | None],
    ) -> ResultCache[Result] | None:
        """None if the read has no cache, or its spec has no fingerprint."""
        if self.cache_directory is None or (spec_id := fingerprint_spec(self.spec)) is None:
            return None
        task_id = compute_digest(stage, spec_id)
        return ResultCache(self.cache_directory, result_type, task_id, get_context)

    def open_counts_cache(self, *inputs: object) -> ResultCache[SplitCounts] | None:
        """The cache of counts that depend on `inputs`, by their `repr`, and on `prepare`."""
        inputs_id, spec = compute_digest(*inputs), self.spec

        @cache
        def get_context(fields: tuple[tuple[str, pl.DataType], ...]) -> str | None:
            schema = pl.Schema(fields)
            validate_row_wise(spec.transform_rows, schema)
            plan_id = fingerprint_plan(spec.transform_rows(pl.LazyFrame(schema=schema)))
            return plan_id and compute_digest(inputs_id, plan_id)

        if spec.prepare is None:
            return self.open_cache(SplitCounts, "counts", lambda _: inputs_id)
        return self.open_cache(
            SplitCounts,
            "counts",
            lambda counts: get_context(tuple(counts.transform_input.schema.items())),
        )


def fingerprint_parsers(parsers: dict[str, pl.Expr]) -> dict[str, str | None]:
    return {name: fingerprint_plan(parsers[name]) for name in sorted(parsers)}


def sum_by_schema(results: Iterable[SplitCounts]) -> list[SplitCounts]:
    """Sum the results that have the same schema and metadata. The sums are sorted by path."""
    sums: dict[str, tuple[SplitCounts, RunningMerge]] = {}
    for counts in results:
        metadata = {
            name: value
            for name, value in counts._asdict().items()
            if name not in ("table", "path", "transform_input", "join_statistics")
        }
        group = repr((counts.table.columns, counts.table.dtypes, metadata))
        _, total = sums.setdefault(group, (counts, RunningMerge(sum_counts)))
        total.add_table(counts.table)
    totals = [first._replace(table=total.get_table()) for first, total in sums.values()]
    return sorted(totals, key=lambda counts: counts.path)

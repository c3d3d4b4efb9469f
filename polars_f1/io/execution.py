"""Running a task on each split, in this process or on an executor, unless its result is cached."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex
from typing import NamedTuple

from polars_f1.errors import InputError
from polars_f1.io.cache import ResultCache, Split, wait_until_stable
from polars_f1.io.discovery import InputFile, validate_unchanged
from polars_f1.io.fingerprints import get_build_id
from polars_f1.io.read_spec import Progress
from polars_f1.io.splits import InputSplit, plan_splits

NO_WORKERS_WARNING_SECONDS = 10


@dataclass
class TaskRunner:
    """Create it after the files are listed."""

    executor: Executor | None
    progress: Progress | None
    completed_count: int = 0
    total_count: int = 0
    listed_at: float = field(default_factory=time.monotonic)

    def run_on_files[Result: NamedTuple](
        self,
        task: Callable[[InputSplit], list[Result]],
        files: list[InputFile],
        cache: ResultCache[Result] | None,
        merge: Callable[[list[Result]], Result],
    ) -> Iterator[Result]:
        """Divide `files` into splits. `merge` combines the results of one file for the cache."""
        uncached_files = []
        for file in files:
            if cache and (result := cache.get(InputSplit([file]))):
                yield result
            else:
                uncached_files.append(file)
        stable_files = wait_until_stable(uncached_files, self.listed_at) if cache else set()
        splits = plan_splits(uncached_files, bool(self.executor), batches_files=not cache)
        remaining_counts = Counter(split.files[0] for split in splits)
        results_by_file: dict[InputFile, list[Result]] = {}
        for split, results in self._run_tasks(task, splits):
            file = split.files[0]
            if cache and file in stable_files:
                results_by_file.setdefault(file, []).extend(results)
                remaining_counts[file] -= 1
                if not remaining_counts[file] and (file_results := results_by_file.pop(file)):
                    cache.put(InputSplit([file]), merge(file_results))
            yield from results

    def run_on_splits[Input: Split, Result: NamedTuple](
        self,
        task: Callable[[Input], Result],
        splits: Sequence[Input],
        cache: ResultCache[Result] | None,
    ) -> Iterator[tuple[Input, Result]]:
        """Yield each split with its result, in no fixed order."""
        uncached_splits = []
        for split in splits:
            if cache and (result := cache.get(split)):
                yield split, result
            else:
                uncached_splits.append(split)
        files = [file for split in uncached_splits for file in split.files]
        stable_files = wait_until_stable(files, self.listed_at) if cache else set()
        for split, result in self._run_tasks(task, uncached_splits):
            if cache and stable_files.issuperset(split.files):
                cache.put(split, result)
            yield split, result

    def _run_tasks[Input: Split, Output](
        self, task: Callable[[Input], Output], splits: Sequence[Input]
    ) -> Iterator[tuple[Input, Output]]:
        self.total_count += len(splits)
        self._report_progress()
        calls: Iterator[tuple[Input, Callable[[], Output]]]
        if self.executor is None:
            calls = ((split, partial(task, split)) for split in splits)
        else:
            calls = _submit_tasks(self.executor, task, splits)
        for split, get_result in calls:
            try:
                result = get_result()
            except InputError:
                validate_unchanged(split.files)  # A file that is being replaced looks corrupt.
                raise
            validate_unchanged(split.files)
            yield split, result
            self.completed_count += 1
            self._report_progress()

    def _report_progress(self) -> None:
        if self.progress:
            self.progress(self.completed_count, self.total_count)


def _submit_tasks[Input, Output](
    executor: Executor, task: Callable[[Input], Output], splits: Sequence[Input]
) -> Iterator[tuple[Input, Callable[[], Output]]]:
    """Yield each split as its task completes, with the function that returns its result."""
    pending = {
        executor.submit(_run_on_worker, partial(task, split), get_build_id(), token_hex()): split
        for split in splits
    }
    timeout: int | None = NO_WORKERS_WARNING_SECONDS
    try:
        while pending:
            completed = wait(pending, timeout, FIRST_COMPLETED).done
            if not completed and _has_no_workers(executor):
                warnings.warn("The cluster has no workers. Waiting for one.", stacklevel=2)
            timeout = None
            for future in completed:
                yield pending.pop(future), future.result
    finally:
        for future in pending:
            future.cancel()


def _has_no_workers(executor: Executor) -> bool:
    client = getattr(executor, "_client", None)  # Dask's executor has no public accessor for it.
    return client is not None and not client.nthreads()


def _run_on_worker[Output](task: Callable[[], Output], build_id: str, _token: str) -> Output:
    """The unique `_token` keeps Dask from reusing an earlier result, as files may change."""
    if get_build_id() != build_id:
        raise InputError(
            f"A worker has {get_build_id()}, but this machine has {build_id}. "
            "Install the same versions on both."
        )
    return task()

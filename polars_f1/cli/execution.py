"""The Dask executor and the progress bar."""

import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from threading import Timer
from typing import Any

from polars_f1.errors import InputError
from polars_f1.io.read_spec import Progress
from polars_f1.io.stores import build_missing_extra_error

PROGRESS_DELAY_SECONDS = 0.5
WORKER_TIMEOUT_SECONDS = 10


@contextmanager
def open_executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("--scheduler", "dask") from error
    try:
        client: Any = Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask cluster at {scheduler} has no workers.") from None
        yield client.get_executor(pure=False)


@contextmanager
def show_progress() -> Iterator[Progress | None]:
    """Show a bar on standard error, if it is a terminal, after `PROGRESS_DELAY_SECONDS`."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bar = progress.Progress(console=console.Console(stderr=True), transient=True)
    task = bar.add_task("Counting", total=None)
    timer = Timer(PROGRESS_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        # With one split, the bar is indeterminate.
        yield lambda done, total: bar.update(
            task, completed=done, total=total if total > 1 else None
        )
    finally:
        timer.cancel()
        timer.join()
        bar.live.stop()

"""Converting the exceptions of third-party readers to `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from polars.io.plugins import register_io_source

from polars_f1.errors import InputError, get_error_summary


@contextmanager
def convert_reader_errors(subject: str) -> Iterator[None]:
    """Raise a one-line `InputError` which states that `subject` cannot be read."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        # The readers share no base exception: PyIceberg raises ValueError, for example.
        summary = get_error_summary(error) or type(error).__name__
        raise InputError(f"{subject} cannot be read: {summary}") from error


def convert_collect_errors(frame: pl.LazyFrame, subject: str) -> pl.LazyFrame:
    """Apply `convert_reader_errors` when `frame` is collected.

    Polars propagates the exceptions of Python readers unchanged. Native scans do not need this.
    """

    def read_batches(
        columns: list[str] | None,
        predicate: pl.Expr | None,
        row_limit: int | None,
        _batch_size: int | None,
    ) -> Iterator[pl.DataFrame]:
        rows = frame if row_limit is None else frame.head(row_limit)
        if columns is not None:
            rows = rows.select(pl.selectors.by_name(columns))
        if predicate is not None:
            rows = rows.filter(predicate)
        with convert_reader_errors(subject):
            yield from rows.collect_batches()

    return register_io_source(read_batches, schema=frame.collect_schema())

"""A small DataFrame runs without the optimiser, and behaves like any other input.

`integration/test_query_plans.py` compares every method on such a frame with a scan of its rows.
"""

import pickle

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.assertions import assert_frames_close
from support.logs import generate_random_log

from polars_f1 import InputError
from polars_f1._polars import MAX_SMALL_FRAME_BYTES, MAX_SMALL_FRAME_ROWS

LOG = generate_random_log(300)
every_engine = pytest.mark.parametrize("engine", ["streaming", "in-memory"])


def is_deferred(frame):
    return "AGGREGATE" not in frame.metrics.report("y", "p").explain()


def test_only_a_small_data_frame_is_deferred():
    assert is_deferred(generate_random_log(MAX_SMALL_FRAME_ROWS))
    assert not is_deferred(generate_random_log(MAX_SMALL_FRAME_ROWS + 1))
    assert not is_deferred(LOG.head(1).with_columns(text=pl.lit("a" * MAX_SMALL_FRAME_BYTES)))
    assert not is_deferred(LOG.lazy())


@every_engine
def test_data_errors_are_raised_at_collect(engine):
    table = LOG.metrics.report("y", "s")
    assert table.collect_schema().names()[0] == "kind"
    with pytest.raises(InputError, match=r"^column 's' holds fractional") as raised:
        table.collect(engine=engine)
    assert raised.value.advice.option == "threshold"


@every_engine
@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.filter(kind="macro"),
        lambda table: table.select("f1"),
        lambda table: table.head(2),
        lambda table: table.select(pl.len()),
        lambda table: pickle.loads(pickle.dumps(table)),
    ],
    ids=["filter", "select", "head", "len", "pickle"],
)
def test_later_steps_apply_to_the_result(transform, engine):
    actual = transform(LOG.metrics.report("y", "p", by="seg")).collect(engine=engine)
    assert_frame_equal(actual, transform(LOG.lazy().metrics.report("y", "p", by="seg")).collect())


@every_engine
def test_results_with_one_schema_stay_distinct_in_one_query(engine):
    def concat_reports(frame):
        return pl.concat(frame.metrics.report("y", name) for name in ("p", "q", "y"))

    assert_frame_equal(
        concat_reports(LOG).collect(engine=engine), concat_reports(LOG.lazy()).collect()
    )


@pytest.mark.parametrize(
    "options",
    [
        {"at_least": {"f1_macro": 0.3, "recall_each": 0.3}, "by": "seg"},
        {"at_least": {"accuracy_low": -0.1}, "baseline": "q"},
        {"at_least": {"accuracy_ratio": 0.9}, "between": "seg"},
    ],
    ids=["slices", "models", "groups"],
)
def test_check_equals_that_of_a_lazy_frame(options):
    actual, expected = (
        frame.metrics.check("y", "p", raise_on_failure=False, **options)
        for frame in (LOG, LOG.lazy())
    )
    assert_frames_close(actual, expected)

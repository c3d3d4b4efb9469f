"""Each row of a total or a window equals the unsliced call on the rows that it covers."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assertions import assert_frames_close
from support.logs import generate_logs, make_nullable

from polars_f1 import cube, rollup, trailing

SETS = {"y_true": pl.concat_list(pl.col("y", "q") + 2), "y_pred": pl.concat_list(pl.col("p") + 2)}
TABLES = {
    "report": lambda m, by: m.report("y", "p", by=by, weight="w"),
    "summary": lambda m, by: m.summary("y", "p", by=by, metrics=["mcc", "f1_macro"], ci=0.9),
    "matrix": lambda m, by: m.confusion_matrix("y", "p", by=by, normalize="pred", labels=[1, 0]),
    "compare": lambda m, by: m.compare("y", "p", "q", by=by),
    "auc": lambda m, by: m.auc("y", dict.fromkeys(range(4), "q"), by=by),
    "curve": lambda m, by: m.threshold_curve(pl.col("y") > 1, "q", by=by, thresholds=[1, 2]),
    "multilabel": lambda m, by: m.report(**SETS, by=by, metrics=["f1", "npv"]),
}
every_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
fewer_examples = settings(max_examples=settings().max_examples // 5)


@every_table
@pytest.mark.parametrize(
    ("totals", "levels"),
    [(rollup, [["seg", "k"], ["seg"], []]), (cube, [["seg", "k"], ["seg"], ["k"], []])],
)
@fewer_examples
@given(log=generate_logs(k=(pl.Int8, make_nullable(st.integers(0, 1)))))
def test_totals(table, totals, levels, log):
    actual = table(log.metrics, totals("seg", "k")).collect()
    assert actual.columns[:3] == ["seg", "k", "sliced_by"]
    if len(actual):
        assert set(actual["sliced_by"]) == set(map(",".join, levels))
    for keys in levels:
        level = actual.filter(sliced_by=",".join(keys)).drop("sliced_by")
        aggregated_keys = [key for key in ("seg", "k") if key not in keys]
        assert all(level[key].is_null().all() for key in aggregated_keys)
        if len(level):
            assert_frames_close(level.drop(aggregated_keys), table(log.metrics, keys))


def test_plain_keys_combine_with_totals():
    log = pl.DataFrame({"a": [1, 1], "b": [2, None], "y": [1, 1]})
    table = log.metrics.summary("y", "y", by=["a", rollup("b")]).collect()
    expected = [(1, 2, "a,b", 1), (1, None, "a,b", 1), (1, None, "a", 2)]
    assert table["a", "b", "sliced_by", "support"].rows() == expected


def list_window_steps(times, every):
    """List the steps that `times` spans, by truncating a 15-minute or daily grid to `every`."""
    is_date = times.dtype == pl.Date
    span = pl.date_range if is_date else pl.datetime_range
    moments = span(times.min(), times.max(), "1d" if is_date else "15m", eager=True)
    return moments.cast(times.dtype).append(times).dt.truncate(every).unique().drop_nulls().sort()


def assert_windows(table, log, every, period, steps):
    log = log.with_columns(pl.col("w") + 1)  # A row of weight 0 creates no step.
    actual = table(log.metrics, trailing("t", every=every, period=period)).collect()
    step = log["t"].dt.truncate(every)
    covered = [log.filter(step.is_null())]
    if step.count():
        grid = list_window_steps(log["t"], every)
        covered += [
            log.filter(
                step.is_between(grid[max(0, end - steps + 1) :][:1], grid[end:][:1])
            ).with_columns(t=pl.lit(grid[end:][:1]).first())
            for end in range(len(grid))
        ]
    assert_frames_close(actual, table(pl.concat(covered).metrics, "t"))


def generate_timestamps(start, unit, max_offset):
    return make_nullable(st.integers(0, max_offset).map(lambda offset: start + offset * unit))


@every_table
@fewer_examples
@given(
    log=generate_logs(t=(pl.Date, generate_timestamps(date(2026, 12, 25), timedelta(days=1), 20)))
)
def test_windows_of_days(table, log):
    assert_windows(table, log, "1d", "3d", 3)


@pytest.mark.parametrize(
    ("every", "period", "steps"), [("1w", "14d", 2), ("1mo", "1q", 3), ("5d", "5d", 1)]
)
@fewer_examples
@given(
    log=generate_logs(t=(pl.Date, generate_timestamps(date(2023, 11, 30), timedelta(days=1), 200)))
)
def test_windows_of_weeks_and_months(log, every, period, steps):
    assert_windows(TABLES["report"], log, every, period, steps)


@pytest.mark.parametrize(
    ("every", "period", "steps"),
    [("1h", "3h", 3), ("30m", "1h", 2), ("6h", "1d", 4), ("1d", "2d", 2)],
)
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        (None, datetime(2026, 3, 29, 1)),
        ("Europe/London", datetime(2026, 3, 29, 1, tzinfo=UTC)),
        ("America/New_York", datetime(2026, 11, 1, 6, tzinfo=UTC)),
        ("Australia/Lord_Howe", datetime(2026, 4, 4, 15, tzinfo=UTC)),
        ("America/Santiago", datetime(2026, 9, 6, 4, tzinfo=UTC)),
    ],
)
@fewer_examples
@given(data=st.data())
def test_windows_across_daylight_saving_transitions(data, zone, change, every, period, steps):
    unit = timedelta(minutes=25 if steps < 4 and every != "1d" else 190)
    times = (pl.Datetime("us", zone and "UTC"), generate_timestamps(change - 15 * unit, unit, 30))
    log = data.draw(generate_logs(t=times)).cast({"t": pl.Datetime("ns", zone)})
    assert_windows(TABLES["report"], log, every, period, steps)


@given(
    generate_logs(
        t=(pl.Datetime("ms"), generate_timestamps(datetime(2027, 1, 1), timedelta(hours=7), 40))
    )
)
def test_daily_counts_give_the_windows_of_the_rows(log):
    daily = log.metrics.counts("y", "p", by=["seg", pl.col("t").dt.truncate("1d").alias("day")])

    def compute_weekly_report(frame, time):
        by = [trailing(time, every="1d", period=timedelta(days=7)), rollup("seg")]
        return frame.metrics.report("y", "p", by=by).rename({time: "time"}).drop("sliced_by")

    assert_frames_close(compute_weekly_report(daily, "day"), compute_weekly_report(log, "t"))


@pytest.mark.parametrize("by", [pl.exclude("y", "p"), pl.exclude("y", "p").cast(pl.String)])
def test_selectors_exclude_the_count_columns_of_stored_counts(by):
    rows = pl.DataFrame({"seg": "u", "y": [1, 1, 0], "p": 1})
    counts = rows.metrics.counts("y", "p", by="seg", weight=pl.lit(2))
    table = counts.metrics.summary("y", "p", metrics="accuracy", by=by).collect()
    assert table.rows() == [("u", 2 / 3, 6, 0, 0)]


def test_a_day_with_a_repeated_midnight_is_one_step():
    start = datetime(2027, 11, 6, 4, tzinfo=UTC)
    times = pl.Series("t", [start + timedelta(minutes=30 * n) for n in range(146)])
    log = times.dt.convert_time_zone("America/Havana").to_frame().with_columns(y=1)
    for period, supports in (("1d", [48, 50, 48]), ("2d", [48, 98, 98])):
        table = log.metrics.summary("y", "y", by=trailing("t", every="1d", period=period))
        assert table.collect()["support"].to_list() == supports


def test_large_weight_does_not_affect_later_windows():
    days = [date(2027, 1, day) for day in (1, 2, 3, 4)]
    log = pl.DataFrame({"t": days, "y": 1, "w": [1e20, 0.25, 0.5, 1.0]})
    table = log.metrics.summary("y", "y", weight="w", by=trailing("t", every="1d", period="2d"))
    assert table.collect()["support"].to_list()[2:] == [0.75, 1.5]


def test_a_null_segment_is_a_slice_and_comes_last():
    log = pl.DataFrame({"seg": [None, None, "u", "u"], "y": [1, 1, 1, 0], "p": [0, 1, 1, 0]})
    table = log.metrics.summary("y", "p", by="seg").collect()
    assert table["seg", "accuracy"].rows() == [("u", 1), (None, 1 / 2)]

"""Each counting strategy gives the result of the plain group-by."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_f1 import InputError, cube, metric
from polars_f1.aggregation import adaptive, combinations, marginals, single_labels

ROW_COUNT = 2_000
METRICS = ["f1_macro", "mcc", "accuracy", "specificity_macro"]
WORDS = [f"class {index}" for index in range(300)]


@pytest.fixture(autouse=True)
def allow_small_frames(monkeypatch):
    monkeypatch.setattr(adaptive, "MIN_ROW_COUNT", 1)
    monkeypatch.setattr("polars_f1._polars.MAX_SMALL_FRAME_ROWS", -1)


@pytest.fixture
def used_strategies(monkeypatch):
    """The names of the strategies that are planned, beside the plain group-by."""
    names = set()

    def record_calls(module, name):
        function = getattr(module, name)

        def call_function(*arguments):
            names.add(name)
            return function(*arguments)

        monkeypatch.setattr(module, name, call_function)

    record_calls(marginals, "count_by_masks")
    record_calls(marginals, "count_by_union")
    record_calls(combinations, "count_combinations_by_masks")
    record_calls(combinations, "count_by_packed_text")
    return names


def generate_log(labels, dtype, has_nulls=True):
    generator, values = random.Random(0), [*labels, *[None] * has_nulls]
    truth = generator.choices(values, k=ROW_COUNT)
    prediction = [each if generator.random() < 0.5 else generator.choice(values) for each in truth]
    return pl.DataFrame({"y": truth, "p": prediction}, {"y": dtype, "p": dtype}).with_columns(
        seg=pl.Series(generator.choices(["a", "b", None], k=ROW_COUNT)),
        w=pl.Series(generator.choices([0.0, 0.5, 2.0], k=ROW_COUNT)),
    )


def scan_log(log, directory):
    log.write_parquet(directory / "log.parquet", row_group_size=300)
    return pl.scan_parquet(directory / "log.parquet")


def evaluate_log(frame, **options):
    options["missing_labels"] = "drop"
    return pl.collect_all(
        [
            frame.metrics.report("y", "p", **options),
            frame.metrics.summary("y", "p", metrics=METRICS, **options),
            frame.metrics.report("y", "p", metrics="selection_rate", **options),
        ]
    )


def assert_equals_plain_group_by(frame, **options):
    actual = evaluate_log(frame, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(single_labels, "count_marginals", lambda *_: None)
        patch.setattr(
            combinations,
            "_plan_counting",
            lambda source, columns, *_: combinations.count_groups(source, columns),
        )
        expected = evaluate_log(frame, **options)
    for actual_table, expected_table in zip(actual, expected, strict=True):
        assert_frame_equal(actual_table, expected_table, rel_tol=1e-12)


@pytest.mark.parametrize(
    ("labels", "dtype", "expected"),
    [
        (range(10), pl.Int64, "count_by_masks"),
        (range(-128, -96), pl.Int8, "count_by_masks"),
        (range(120, 128), pl.Int8, "count_by_masks"),
        (range(250, 256), pl.UInt8, "count_by_masks"),
        (range(-3, 4), pl.Int32, "count_by_masks"),
        (range(250, 260), pl.UInt16, "count_by_masks"),
        ([], pl.Int64, None),
        ([], pl.Categorical(pl.Categories.random()), None),
        (WORDS[:5], pl.Enum(WORDS[:8]), "count_by_masks"),
        (WORDS[:5], pl.Categorical(pl.Categories.random()), "count_by_masks"),
        (WORDS, pl.Categorical, "count_by_union"),
        ([0, 32], pl.Int64, None),
        ([0, 256], pl.Int64, None),
        ([2**64 - 2, 2**64 - 1], pl.UInt64, None),
        (range(-150, 150), pl.Int64, "count_by_union"),
        (WORDS, pl.String, "count_by_union"),
    ],
)
@pytest.mark.parametrize("is_scan", [False, True])
def test_marginals(labels, dtype, expected, is_scan, used_strategies, tmp_path):
    log = generate_log(labels, dtype)
    assert_equals_plain_group_by(scan_log(log, tmp_path) if is_scan else log)
    assert used_strategies - {"count_combinations_by_masks"} == {expected} - {None}


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (WORDS[:10], {}, "count_by_masks"),
        (WORDS[:3], {"ci": 0.9}, "count_combinations_by_masks"),
        (WORDS[:2], {"weight": "w"}, "count_combinations_by_masks"),
        (WORDS[:10], {"by": "seg"}, "count_by_packed_text"),
        (WORDS[:10], {"by": cube("seg"), "weight": "w", "ci": 0.9}, "count_by_packed_text"),
        (WORDS, {"by": "seg"}, "count_by_union"),
    ],
)
def test_text_from_parquet(labels, options, expected, used_strategies, tmp_path):
    assert_equals_plain_group_by(scan_log(generate_log(labels, pl.String), tmp_path), **options)
    assert used_strategies == {expected}


@pytest.mark.parametrize("options", [{}, {"ci": 0.9}, {"weight": "w"}])
@pytest.mark.parametrize("column", ["y", "p"])
@pytest.mark.parametrize("is_scan", [False, True])
@pytest.mark.parametrize("outlier", [-256, -1, 2, 3, 4, 256, 257, 2**40])
def test_label_outside_the_sampled_range(
    outlier, is_scan, column, options, used_strategies, tmp_path, monkeypatch
):
    monkeypatch.setattr(adaptive, "SAMPLE_ROW_COUNT", 100)
    log = generate_log(range(2), pl.Int64)
    last_row = log.tail(1).with_columns(pl.lit(outlier, pl.Int64).alias(column), w=1.0)
    log = pl.concat([log, log.tail(1), last_row])
    assert_equals_plain_group_by(scan_log(log, tmp_path) if is_scan else log, **options)
    assert used_strategies & {"count_by_masks", "count_combinations_by_masks"}


@pytest.mark.parametrize("new_class_count", [1, 300, 3_000, 70_000])
@pytest.mark.parametrize("by", [None, "seg"])
def test_text_outside_the_sample(new_class_count, by, used_strategies, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptive, "SAMPLE_ROW_COUNT", 100)
    new_class = pl.format("new {}", pl.int_range(new_class_count))
    later_rows = pl.select(y=new_class, p=new_class.shift(1), seg=pl.lit("c"), w=1.0)
    pl.concat([generate_log(WORDS[:3], pl.String), later_rows]).write_parquet(tmp_path / "log")
    assert_equals_plain_group_by(pl.scan_parquet(tmp_path / "log"), by=by)
    assert used_strategies == {"count_by_packed_text" if by else "count_by_masks"}


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_file_is_sampled_only_at_collect(engine, used_strategies, tmp_path):
    log = generate_log(range(5), pl.Int64)
    report = scan_log(log, tmp_path).metrics.report("y", "p")
    assert report.collect_schema() == log.lazy().metrics.report("y", "p").collect_schema()
    assert not used_strategies
    assert_frame_equal(report.collect(engine=engine), log.lazy().metrics.report("y", "p").collect())
    assert "count_by_masks" in used_strategies


def test_filter_on_a_key_reaches_the_scan(tmp_path):
    log = generate_log(WORDS[:10], pl.String).with_columns(pl.col("seg") == "a")
    report = scan_log(log, tmp_path).metrics.report("y", "p", by="seg").filter(seg=True)
    assert "SELECTION" in report.explain()
    expected = log.filter(seg=True).metrics.report("y", "p", by="seg")
    assert_frame_equal(report.collect(), expected.collect())


@pytest.mark.parametrize(
    "options", [{"by": "seg"}, {"by": cube("seg"), "weight": "w"}, {"labels": [1, 299, 500]}]
)
@pytest.mark.parametrize("is_scan", [False, True])
def test_marginals_with_options(options, is_scan, used_strategies, tmp_path):
    log = generate_log(range(-5, 300), pl.Int64)
    assert_equals_plain_group_by(scan_log(log, tmp_path) if is_scan else log, **options)
    assert used_strategies == ({"count_by_union"} if is_scan or "by" not in options else set())


def test_marginals_of_an_empty_file(tmp_path):
    assert_equals_plain_group_by(scan_log(generate_log(range(3), pl.Int64).clear(), tmp_path))


def test_user_plan_and_computed_columns_are_read_once(used_strategies, tmp_path):
    scan = scan_log(generate_log(range(300), pl.Int64), tmp_path)
    scan.filter(pl.col("w") > 0).metrics.report("y", "p").collect()
    scan.metrics.report("y", pl.col("p").shuffle()).collect()
    scan.metrics.report("y", "p", weight=pl.col("w").shuffle()).collect()
    assert not used_strategies


@pytest.mark.parametrize("is_scan", [False, True])
@pytest.mark.parametrize("labels", [range(3), range(300)])
def test_marginals_detect_label_bias(labels, is_scan, used_strategies, tmp_path):
    log = generate_log(labels, pl.Int64, has_nulls=False)
    unlabelled = log.with_columns(y=pl.lit(None, pl.Int64), p=pl.lit(1, pl.Int64))
    log = pl.concat([log, unlabelled, unlabelled])
    with pytest.raises(InputError, match="depends on its prediction"):
        (scan_log(log, tmp_path) if is_scan else log).metrics.report("y", "p").collect()
    assert used_strategies


@pytest.mark.parametrize("is_scan", [False, True])
def test_marginals_reject_negative_weights(is_scan, used_strategies, tmp_path):
    log = generate_log(range(300), pl.Int64).with_columns(pl.col("w") - 1)
    with pytest.raises(InputError, match="negative"):
        (scan_log(log, tmp_path) if is_scan else log).metrics.report("y", "p", weight="w").collect()
    assert used_strategies


@pytest.mark.parametrize(
    ("labels", "dtype", "uses_masks"),
    [
        ([False, True], pl.Boolean, True),
        ([-1, 1], pl.Int64, True),
        (range(254, 259), pl.Int16, True),
        (WORDS[:2], pl.Enum(WORDS[:3]), True),
        ([0, 5], pl.Int64, False),
    ],
)
def test_pair_masks_equal_the_plain_group_by(labels, dtype, uses_masks):
    log = generate_log(labels, dtype)
    counts = log.metrics.counts("y", "p")
    assert (".mean()" in counts.explain()) == uses_masks
    expected = log.group_by("y", "p").agg(confusion_count=pl.len().cast(pl.Int64))
    assert_frame_equal(counts.collect(), expected, check_row_order=False)


def test_pair_masks_of_integer_truth_and_boolean_prediction():
    log = generate_log([0, 1], pl.Int64).with_columns(pl.col("p") == 1)
    assert ".mean()" in log.metrics.counts("y", "p").explain()
    assert_equals_plain_group_by(log)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([-(2**63), -(2**15) - 1, -(2**15), -1, 0, 2**15 - 1, 2**15, 2**63 - 1], pl.Int64),
        ([0, 1, 2**32 - 1], pl.UInt32),
        ([0, 1, 2**64 - 1], pl.UInt64),
        ([False, True], pl.Boolean),
        (WORDS[:5], pl.Enum(WORDS)),
        (WORDS[:5], pl.Categorical),
    ],
)
def test_packed_pairs_of_metric_equal_summary(labels, dtype):
    log = generate_log(labels, dtype)
    expression = metric("mcc", "y", "p", missing_labels="drop")
    summary = log.metrics.summary("y", "p", metrics="mcc", by="seg", missing_labels="drop")
    assert_frame_equal(
        log.group_by("seg").agg(expression),
        summary.select("seg", "mcc").collect(),
        check_row_order=False,
        rel_tol=1e-12,
    )

"""Laws that hold for every metric in the registry, through every table."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.assertions import assert_frames_close
from support.logs import generate_frames, generate_logs, make_nullable
from support.registry import LABEL_METRIC_NAMES, OVERALL_NAMES, PER_CLASS_NAMES, RATE_NAMES

from polars_f1 import QualityError

INTERVAL_METRICS = [*OVERALL_NAMES, "coverage", "f1_macro", "precision_weighted", "fpr_micro"]
TABLES = {
    "report": lambda m, **k: m.report("y", "p", metrics=PER_CLASS_NAMES, beta=2, **k),
    "summary": lambda m, **k: m.summary(
        "y", "p", metrics=LABEL_METRIC_NAMES[len(PER_CLASS_NAMES) :], **k
    ),
    "matrix": lambda m, **k: m.confusion_matrix("y", "p", normalize="true", **k),
    "intervals": lambda m, **k: m.summary("y", "p", metrics=INTERVAL_METRICS, ci=0.9, **k),
    "class intervals": lambda m, **k: m.report("y", "p", metrics=RATE_NAMES[:3], ci=0.9, **k),
    "compare": lambda m, **k: m.compare("y", "p", "q", metrics=["mcc", "f1_each"], **k),
    "label sets": lambda m, **k: m.report(*build_label_sets(m), metrics=PER_CLASS_NAMES, **k),
    "set intervals": lambda m, **k: m.summary(
        *build_label_sets(m), metrics=["accuracy", "npv_samples"], ci=0.9, **k
    ),
    "curve": lambda m, **k: m.threshold_curve(
        pl.col("y") == pl.col("p"), AGREES, metrics=PER_CLASS_NAMES, **k
    ),
    "areas": lambda m, **k: m.auc(pl.col("y") == pl.col("p"), AGREES, **k),
    "check": lambda metrics, **options: compute_constraint_results(metrics, **options),
}
AGREES = pl.col("y") == pl.col("q")


def build_label_sets(metrics):
    dtype = metrics.frame.collect_schema()["y"]
    true = pl.concat_list("y", "q").list.unique()
    # Lists of Booleans, and of only 0 and 1, are rejected, so those labels are passed as text.
    lists = [true, pl.concat_list("p")]
    return lists if dtype == pl.String else [each.cast(pl.List(pl.String)) for each in lists]


def compute_constraint_results(metrics, by=None, **options):
    bounds = {"at_least": {"recall_each": 0.49}, "at_most": {"hamming_loss_high": 0.79}}
    try:
        table = metrics.check("y", "p", by=by, **bounds, **options)
    except QualityError as error:
        table = error.table
    return table.filter(pl.col("support") > 0).lazy()


WEIGHT = st.sampled_from([None, "w"])
pytestmark = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
fewer_examples = settings(max_examples=settings().max_examples // 3)


@fewer_examples
@given(log=generate_logs(), weight=WEIGHT)
def test_invariant_to_row_order_and_engine(table, log, weight):
    shuffled = log.sample(fraction=1, shuffle=True, seed=0).lazy()
    assert_frames_close(
        table(log.metrics, by="seg", weight=weight).collect(engine="in-memory"),
        table(shuffled.metrics, by="seg", weight=weight).collect(engine="streaming"),
    )


@fewer_examples
@given(log=generate_logs())
def test_invariant_to_label_names(table, log):
    names = {0: "", 1: "accuracy", 2: "macro", 3: "名前 ^.*$"}

    def rename_labels(frame, *columns):
        present = pl.selectors.by_name(columns, require_all=False)
        return frame.with_columns(
            present.as_expr().cast(pl.Int64).replace_strict(names, return_dtype=pl.String)
        )

    expected = table(log.metrics)
    if expected.collect_schema().get("label") != pl.Boolean:
        expected = rename_labels(expected, "label", "y_true", "y_pred")
    assert_frames_close(table(rename_labels(log, "y", "p", "q").metrics), expected)


@fewer_examples
@given(log=generate_logs(n=(pl.Int64, st.integers(0, 3))), weight=WEIGHT)
def test_count_equals_repeated_rows(table, log, weight):
    repeated = log[[row for row, repeat_count in enumerate(log["n"]) for _ in range(repeat_count)]]
    assert_frames_close(
        table(log.metrics, by="seg", count="n", weight=weight),
        table(repeated.metrics, by="seg", weight=weight),
    )


@fewer_examples
@given(log=generate_logs())
def test_zero_weight_equals_dropping_the_row(table, log):
    assert_frames_close(
        table(log.metrics, by="seg", weight="w"),
        table(log.filter(pl.col("w") > 0).metrics, by="seg", weight="w"),
    )


@fewer_examples
@given(log=generate_logs(), weight=WEIGHT)
def test_a_slice_equals_filtering_first(table, log, weight):
    sliced = table(log.metrics, by="seg", weight=weight).collect()
    for (segment,), rows in sliced.group_by("seg"):
        filtered = log.filter(pl.col("seg").eq_missing(segment))
        assert_frames_close(rows.drop("seg"), table(filtered.metrics, weight=weight))


@fewer_examples
@given(
    log=generate_logs(),
    weight=WEIGHT,
    split_index=st.integers(0, 24),
    by=st.sampled_from([None, "seg"]),
)
def test_counts_of_any_split_equal_the_whole(table, log, weight, split_index, by):
    parts = [
        part.metrics.counts("y", "p", "q", by="seg", weight=weight).collect()
        for part in (log[:split_index], log[split_index:])
    ]
    assert_frames_close(
        table(pl.concat(parts).metrics, by=by), table(log.metrics, by=by, weight=weight)
    )


def generate_label_frames(dtype, *values):
    column = (dtype, make_nullable(st.sampled_from(values)))
    return generate_frames(min_size=0, y=column, p=column, q=column)


@fewer_examples
@given(
    log=generate_label_frames(pl.Boolean, True, False)
    | generate_label_frames(pl.String, "", "a", "a label of more than twelve bytes")
    | generate_label_frames(pl.Int64, -(2**63), -1, 0, 2**63 - 1)
    | generate_label_frames(pl.UInt64, 0, 2**32, 2**64 - 1)
    | generate_label_frames(pl.Int8, -128, 0, 127)
    | generate_label_frames(pl.Enum(["b", "a", "c"]), "a", "b")
)
def test_fast_paths_equal_the_general_path(table, log, tmp_path_factory):
    path = tmp_path_factory.mktemp("law") / "log.parquet"
    log.write_parquet(path)
    plain = table(log.with_columns(n=1).lazy().metrics, count="n").collect()
    assert_frames_close(table(log.metrics), plain)
    assert_frames_close(table(pl.scan_parquet(path).metrics), plain)

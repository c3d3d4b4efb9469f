"""Label sets equal scikit-learn on indicator matrices, as lists and as mappings."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk
from support.assertions import assert_close, assert_frames_close, get_single_row
from support.logs import WEIGHTS, generate_frames, make_nullable
from support.reference_metrics import NAN, call_without_warnings
from support.registry import PER_CLASS_NAMES

from polars_f1 import InputError, to_label

CLASSES = ["a", "b", "c"]
SETS = (pl.List(pl.String), make_nullable(st.lists(st.sampled_from(CLASSES), unique=True)))
LOGS = generate_frames(y=SETS, p=SETS, seg=(pl.Int8, st.integers(0, 1)), w=(pl.Float64, WEIGHTS))
WEIGHT = st.sampled_from([None, "w"])
OVERALL_METRICS = ["accuracy", "hamming_loss", "coverage", "jaccard_samples", "specificity_samples"]


def build_indicator_mapping(column, dtype=pl.Boolean):
    return {label: pl.col(column).list.contains(label).cast(dtype) for label in CLASSES}


def build_indicator_matrices(log, weight):
    rows = log.filter(pl.col("y").is_not_null(), pl.col("w") > 0 if weight else True)
    assume(len(rows))
    true, predicted = (
        rows.select(**build_indicator_mapping(c)).fill_null(False).to_numpy() for c in "yp"
    )
    return true, predicted, rows["w"].to_numpy() if weight else np.ones(len(rows)), rows


@given(
    LOGS,
    st.lists(st.sampled_from(CLASSES), min_size=1, unique=True),
    WEIGHT,
    st.sampled_from([0, 1, NAN]),
)
def test_report(log, labels, weight, zero_division):
    true, predicted, weights, _ = build_indicator_matrices(log, weight)
    options = {"labels": labels, "weight": weight, "zero_division": zero_division}
    report = log.metrics.report("y", "p", **options).collect()
    for kind in ("class", "micro", "macro", "weighted", "samples"):
        expected = call_without_warnings(
            sk.precision_recall_fscore_support,
            true,
            predicted,
            labels=list(map(CLASSES.index, labels)),
            average=None if kind == "class" else kind,
            sample_weight=weights,
            zero_division=zero_division,
        )
        for name, values in zip(report.columns[2:], expected, strict=True):
            if values is not None:
                assert_close(report.filter(kind=kind)[name], np.atleast_1d(values))


@given(LOGS, WEIGHT)
def test_overall_metrics(log, weight):
    true, predicted, weights, rows = build_indicator_matrices(log, weight)
    row = get_single_row(
        log.metrics.summary(
            build_indicator_mapping("y"),
            build_indicator_mapping("p"),
            metrics=OVERALL_METRICS,
            weight=weight,
        )
    )
    exact = (true == predicted).all(axis=1) & rows["p"].is_not_null().to_numpy()
    per_row = {"average": "samples", "sample_weight": weights, "zero_division": 0}
    assert_close(
        [row["accuracy"], row["hamming_loss"], row["jaccard_samples"], row["specificity_samples"]],
        [
            np.average(exact, weights=weights),
            sk.hamming_loss(true, predicted, sample_weight=weights),
            sk.jaccard_score(true, predicted, **per_row),
            sk.recall_score(~true, ~predicted, **per_row),
        ],
    )
    counted = log.filter(pl.col(weight) > 0) if weight else log
    assert row["unpredicted"] == counted["p"].null_count()


@given(LOGS, WEIGHT, st.sampled_from([None, 0.9]))
def test_lists_mappings_and_stored_counts_agree(log, weight, ci):
    def compute_report(frame, y, p, **options):
        metrics = PER_CLASS_NAMES if ci is None else "f1"
        return frame.metrics.report(y, p, metrics=metrics, by="seg", ci=ci, **options)

    expected = compute_report(
        log, build_indicator_mapping("y"), build_indicator_mapping("p", pl.Float32), weight=weight
    ).collect()
    assert_frames_close(
        compute_report(log, "y", build_indicator_mapping("p", pl.Int8), weight=weight), expected
    )
    stored = log.metrics.counts("y", "p", by="seg", weight=weight)
    assert_frames_close(compute_report(stored, build_indicator_mapping("y"), "p"), expected)
    lists = compute_report(log, "y", "p", weight=weight, labels=CLASSES)
    assert_frames_close(lists.select(expected.columns[:4]), expected[:, :4])


@given(LOGS)
def test_a_slice_equals_filtering_first(log):
    sliced = log.metrics.summary("y", "p", metrics=OVERALL_METRICS, by="seg").collect()
    for (segment,), row in sliced.group_by("seg"):
        expected = log.filter(seg=segment).metrics.summary("y", "p", metrics=OVERALL_METRICS)
        assert_frames_close(row.drop("seg"), expected.collect(engine="in-memory"))


def test_exact_fractions():
    log = pl.DataFrame({"y": [["a", "b"], ["b"], []], "p": [["a"], ["b"], ["a"]]})
    row = get_single_row(
        log.metrics.summary("y", "p", metrics=["f1_micro", "f1_samples", "accuracy"])
    )
    assert_close(list(row.values())[:3], [2 / 3, 5 / 9, 1 / 3])


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        (pl.List(pl.UInt8), pl.List(pl.Float64)),
        (pl.Array(pl.Int16, 2), pl.List(pl.Int16)),
        (pl.List(pl.Categorical()), pl.List(pl.Categorical())),
        (pl.List(pl.Enum(["2", "3", "4"])), pl.List(pl.Enum(["2", "3", "4"]))),
        (pl.List(pl.Enum(["4", "3", "2"])), pl.List(pl.String)),
    ],
)
def test_member_types(true, predicted):
    log = pl.DataFrame({"y": [["2", "3"], ["3", "4"]], "p": [["2"], ["2", "4", "4"]]})
    typed = log.cast({"y": pl.List(true.inner), "p": predicted}).cast({"y": true})
    report = typed.metrics.report("y", "p").with_columns(pl.col("label").cast(pl.String))
    assert_frames_close(report, log.metrics.report("y", "p"))


def test_lists_that_are_all_empty_or_hold_a_null():
    log = pl.DataFrame({"y": [["a"], [], ["a", None]], "p": [[], [], []]})
    row = get_single_row(log.metrics.summary("y", "p", metrics=["accuracy", "recall_micro"]))
    assert list(row.values()) == [1 / 2, 0, 2, 1, 0]
    assert get_single_row(log.metrics.summary("p", "p"))["accuracy"] == 1


def test_a_mapping_of_thresholded_scores():
    log = pl.DataFrame({"y": [["a"], ["b"], []], "pa": [0.9, 0.6, NAN], "pb": [0.1, 0.4, 0.0]})
    predicted = {"a": to_label("pa", 0.7), "b": to_label("pb", 0.3)}
    row = get_single_row(log.metrics.summary("y", predicted, metrics=["accuracy", "f1_macro"]))
    assert list(row.values()) == [2 / 3, 1, 3, 0, 1]


def test_chunks_that_a_filter_empties():
    rows = [("z", [2], [2]), ("x", [2, 3], [2]), ("x", [4], [3])]
    log = pl.concat(pl.DataFrame([row], [*"gyp"], orient="row") for row in rows).lazy()
    for ci in (None, 0.9):
        report = log.filter(g="x").metrics.report("y", "p", ci=ci)
        assert get_single_row(report.filter(kind="micro"))["f1"] == pytest.approx(0.4)


@pytest.mark.parametrize("ci", [None, 0.9])
@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([["B-PER", "O", "O"]], [["O", "O", "B-PER"]], "look like sequences"),
        ([[3, 5], [4]], [[5, 5], [4]], "look like sequences"),
        ([[*"BOO"]] * 50, [[*"OOB"]] * 49 + [[*"OB"]], "look like sequences"),
        ([[0, 1]], [[1, 0]], "indicator vectors"),
        ([[0, 0, 1], [1, 0, 1]], [[2], [0, 2]], "'y' holds indicator vectors"),
        ([[2], [0, 2]], [[0, 0, 1], [1, 0, 1]], "'p' holds indicator vectors"),
    ],
)
def test_sequences_and_indicator_vectors_are_rejected(true, predicted, message, ci):
    table = pl.DataFrame({"y": true, "p": predicted}).metrics.summary("y", "p", ci=ci)
    with pytest.raises(InputError, match=message):
        table.collect()


@pytest.mark.parametrize("ci", [None, 0.9])
def test_occasional_duplicates_are_deduplicated(ci):
    log = pl.DataFrame({"y": [[1, 1, 2], [0, 1]], "p": [[1, 2], [0, 0]]})
    row = get_single_row(log.metrics.summary("y", "p", metrics=["f1_micro", "accuracy"], ci=ci))
    assert_close([row["f1_micro"], row["accuracy"]], [6 / 7, 1 / 2])


NULLABLE_BOOLEANS, BOOLEANS = (
    (pl.Boolean, make_nullable(st.booleans())),
    (pl.Boolean, st.booleans()),
)


@given(
    generate_frames(a=NULLABLE_BOOLEANS, b=NULLABLE_BOOLEANS, pa=BOOLEANS, pb=BOOLEANS),
    st.sampled_from([None, 0.9]),
)
def test_a_null_indicator_excludes_only_its_label(log, ci):
    metrics = ["tp", "fp", "fn", "tn", "selection_rate"]
    truth, predicted = {"a": "a", "b": "b"}, {"a": "pa", "b": "pb"}
    report = log.metrics.report(truth, predicted, metrics=metrics, ci=ci).collect()
    for label in "ab":
        expected = log.metrics.summary(label, f"p{label}", metrics=metrics)
        assert_frames_close(report.filter(label=label).select(metrics), expected.select(metrics))
    known = log.filter(pl.any_horizontal(pl.col("a", "b").is_not_null()))
    is_correct = ((known["a"] == known["pa"]) & (known["b"] == known["pb"])).fill_null(True)
    row = get_single_row(log.metrics.summary(truth, predicted, metrics="accuracy", ci=ci))
    assert_close([row["accuracy"], row["unlabelled"]], [is_correct.mean(), len(log) - len(known)])


def test_a_null_indicator_excludes_only_its_label_from_auc():
    log = pl.DataFrame({"a": [1, 0, 1], "b": [1, 0, None], "s": [0.9, 0.5, 0.1]})
    table = log.metrics.auc({"a": "a", "b": "b"}, {"a": "s", "b": "s"}).collect()
    assert table["kind", "roc_auc"].rows()[:2] == [("class", 0.5), ("class", 1)]
    assert "unlabelled" not in table["kind"]

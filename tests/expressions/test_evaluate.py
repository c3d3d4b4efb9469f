"""`evaluate` against scikit-learn, for every type of in-memory input."""

import pickle
import subprocess
import sys
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from support.assertions import assert_close, get_single_row
from support.logs import generate_logs, generate_random_log
from support.reference_metrics import NAN
from support.registry import LABEL_METRIC_NAMES

from polars_f1 import InputError, evaluate

OPTIONS = st.fixed_dictionaries(
    {"zero_division": st.sampled_from([None, 1, NAN])},
    optional={"labels": st.lists(st.integers(0, 5), min_size=1, unique=True), "beta": st.just(2)},
)
TRUTH, SCORES = [0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9]
PROBABILITIES = np.array([[0.2, 0.7, 0.1], [0.1, 0.3, 0.6], [0.5, 0.25, 0.25]])


class OpaqueScalar:
    """Like a 0-d tensor, it is not a Python number and has `tolist`."""

    def __init__(self, value):
        self.value = value

    def tolist(self):
        return self.value


@given(
    generate_logs(missing=False),
    st.sampled_from(LABEL_METRIC_NAMES),
    st.sampled_from([None, "w"]),
    OPTIONS,
)
def test_equals_summary(log, name, weight, options):
    log = log.vstack(log[:1].with_columns(y=pl.lit(1, pl.Int64), w=1.0))
    options = {**options, "pos_label": 1}
    expected = get_single_row(
        log.metrics.summary("y", "p", metrics=name, weight=weight, **options)
    )[name]
    weights = log[weight] if weight else None
    value = evaluate(name, log["y"].to_list(), log["p"], sample_weight=weights, **options)
    assert isinstance(value, float)
    assert_close([value], [expected])


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, pd.Series, pd.Categorical, pl.Series, pa.array]
)
@pytest.mark.parametrize("labels", [[0, 1, 2], [*"abc"]])
def test_evaluate_takes_any_column(form, labels):
    assert evaluate(
        "f1_macro", form(labels), form([labels[0], labels[2], labels[2]])
    ) == pytest.approx(5 / 9)


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.array, pd.DataFrame, pl.DataFrame])
def test_a_matrix_is_a_column_for_each_class(form):
    true, predicted = np.random.default_rng(0).integers(2, size=(2, 30, 3))
    expected = sk.f1_score(true, predicted, average="samples", zero_division=0)
    assert evaluate("f1_samples", form(true), form(predicted)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("true", "message"),
    [([1], "same number of rows"), ("y", "of type str"), ([1, "a"], "mixes text")],
)
def test_evaluate_names_bad_input(true, message):
    with pytest.raises(InputError, match=message):
        evaluate("accuracy", true, [1, 0])


def test_as_a_scorer():
    log = generate_random_log(200)
    scorer = pickle.loads(pickle.dumps(sk.make_scorer(partial(evaluate, "mcc"))))
    actual, expected = (
        GridSearchCV(LogisticRegression(), {"alpha": [1, 10]}, scoring=scoring, cv=2)
        .fit(log["p", "s"].to_numpy(), log["y"].to_numpy())
        .best_score_
        for scoring in (scorer, "matthews_corrcoef")
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("scalar", [OpaqueScalar, np.array, np.float32, pa.scalar, Decimal])
def test_list_of_scalar_objects(scalar):
    assert evaluate("roc_auc", list(map(scalar, TRUTH)), list(map(scalar, SCORES))) == 0.75
    assert evaluate("roc_auc", TRUTH, SCORES) == 0.75


def test_dtype_does_not_depend_on_the_first_value():
    assert evaluate("roc_auc", [False, 1, 0, True], [0, 0.4, 0.5, True]) == 0.75
    assert evaluate("accuracy", [0, 1], [[1, 0], [0.25, 0.75]]) == 1
    assert evaluate("recall_micro", [[], {"a", "b"}], [(), [np.str_("a")]]) == 0.5


def test_infinite_scores_are_not_missing():
    assert evaluate("roc_auc", [0, 1], [-np.inf, np.inf]) == 1


def test_float32_scalars_are_compared_as_float32():
    assert evaluate("recall", [1], [np.float32(0.7)], threshold=0.7) == 1


def test_tensors():
    torch = pytest.importorskip("torch")
    truth, scores = torch.tensor(TRUTH), torch.tensor(SCORES, requires_grad=True)
    for prediction in (scores, scores.bfloat16(), scores.half(), scores[:, None]):
        assert evaluate("roc_auc", truth, prediction) == 0.75
        assert evaluate("roc_auc", list(truth), list(prediction)) == 0.75
    matrix = torch.tensor(PROBABILITIES, requires_grad=True)
    expected = sk.log_loss([1, 2, 0], PROBABILITIES)
    for prediction in (matrix, list(matrix)):
        value = evaluate("log_loss", [1, 2, 0], prediction, labels=torch.arange(3))
        assert value == pytest.approx(expected)


@pytest.mark.parametrize("parameter", ["y_true", "y_pred", "sample_weight"])
@pytest.mark.parametrize(
    "values",
    [
        [1, None, 0],
        [1, NAN, 0],
        [1, pd.NA, 0],
        [1, np.ma.masked, 0],
        ["x", None, "y"],
        ["x", NAN, "y"],
        np.array([1, NAN, 0]),
        np.array([1, None, 0]),
        np.ma.array([1, 1, 0], mask=[0, 1, 0]),
        np.ma.array(np.eye(3), mask=np.diag([0, 1, 0])),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series(["x", None, "y"]),
        pd.Categorical(["x", None, "y"]),
        pa.array([1, None, 0]),
        pl.Series([1, None, 0]),
        [[1], None, [0, 2]],
        [[1], [None], [0, 2]],
        [[0.5, 0.5], [0.5, NAN], [0.5, 0.5]],
    ],
)
def test_missing_values_are_rejected(parameter, values):
    arguments = {"y_true": [1, 1, 0], "y_pred": [1, 0, 0], parameter: values}
    with pytest.raises(InputError, match=f"{parameter} has a missing value .* row index 1"):
        evaluate("kappa", **arguments)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "convert", [np.matrix, sparse.csr_matrix, sparse.coo_array, np.ma.array, list]
)
def test_indicator_matrix_types(convert):
    truth, prediction = np.random.default_rng(0).integers(2, size=(2, 30, 3))
    expected = sk.f1_score(truth, prediction, average="macro", labels=[2, 0])
    value = evaluate("f1_macro", convert(truth), convert(prediction), labels=[2, 0])
    assert value == pytest.approx(expected)


def test_frames_match_by_name_and_arrays_by_index():
    truth, prediction = np.random.default_rng(0).integers(2, size=(2, 30, 3))
    expected = sk.f1_score(truth, prediction, average="macro")
    true_frame = pd.DataFrame(truth, columns=["c", "a", "b"])
    predicted_frame = pl.DataFrame(prediction, schema=["c", "a", "b"])
    for arguments in [
        (true_frame, prediction),
        (truth, predicted_frame),
        (true_frame, predicted_frame.select("a", "b", "c").to_arrow()),
    ]:
        assert evaluate("f1_macro", *arguments) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [int, float, bool])
def test_one_hot_truth(dtype):
    truth = np.eye(3, dtype=dtype)[[1, 2, 1]]
    expected = sk.log_loss(truth, PROBABILITIES)
    assert evaluate("log_loss", truth, PROBABILITIES) == pytest.approx(expected)
    true_frame = pd.DataFrame(truth, columns=["a", "b", "c"])
    scores = pd.DataFrame(PROBABILITIES, columns=["a", "b", "c"])[["c", "a", "b"]]
    assert evaluate("log_loss", true_frame, scores) == pytest.approx(expected)


@pytest.mark.parametrize(
    "scores",
    [
        PROBABILITIES,
        PROBABILITIES.tolist(),
        pl.Series(PROBABILITIES),
        pd.DataFrame(PROBABILITIES),
        pd.DataFrame(PROBABILITIES, columns=["p_1", "p_2", "p_3"]),
        pl.DataFrame(PROBABILITIES[:, ::-1], schema=["3", "2", "1"], orient="row"),
    ],
)
def test_ambiguous_score_columns_require_labels(scores):
    with pytest.raises(InputError, match="labels="):
        evaluate("log_loss", [1, 2, 1], scores)
    expected = sk.log_loss([1, 2, 1], PROBABILITIES, labels=[1, 2, 3])
    assert evaluate("log_loss", [1, 2, 1], scores, labels=[1, 2, 3]) == pytest.approx(expected)


def test_column_names_must_be_classes():
    scores = pl.DataFrame({"p_a": [0.9, 0.2], "p_b": [0.1, 0.8]})
    with pytest.raises(InputError, match="no column for 'a', 'b'"):
        evaluate("accuracy", ["a", "b"], scores)
    assert evaluate("accuracy", ["a", "b"], scores, labels=["a", "b"]) == 1
    assert evaluate("accuracy", ["a", "b"], scores.select(b="p_b", a="p_a")) == 1
    assert evaluate("accuracy", ["a", "b"], pl.DataFrame({"b": [1, 9], "a": [9, 1]})) == 1


@pytest.mark.parametrize("convert", [list, np.array, pd.DataFrame, pl.Series])
def test_integer_matrix_is_rejected_as_scores(convert):
    class_ids = convert([[0, 2, 1], [1, 2, 0]])
    with pytest.raises(InputError, match="y_pred is an integer matrix, which may hold class ids"):
        evaluate("top_k_accuracy", [0, 1], class_ids, k=1, labels=[0, 1, 2])


@pytest.mark.parametrize("order", [["low", "medium", "high", "critical"], [30, 10, 20, 5]])
def test_ordered_categorical_defines_the_kappa_scale(order):
    truth = [order[index] for index in (0, 1, 3, 3, 0)]
    prediction = [order[index] for index in (1, 1, 0, 3, 0)]
    expected = sk.cohen_kappa_score(truth, prediction, labels=order, weights="linear")
    ordered = pd.Categorical(truth, order, ordered=True)
    assert evaluate("kappa_linear", ordered, prediction) == pytest.approx(expected)
    assert evaluate("kappa_linear", prediction, pd.Series(ordered)) == pytest.approx(expected)
    with pytest.raises(InputError, match="ordered categories"):
        evaluate("kappa_linear", ordered, pd.Categorical(prediction, order[::-1], ordered=True))


@pytest.mark.parametrize(
    ("name", "truth", "prediction", "options", "message"),
    [
        ("accuracy", [0, object()], [0, 1], {}, "a value of type object"),
        ("accuracy", [0, [1]], [0, 1], {}, "mixes lists and scalars"),
        ("accuracy", np.zeros((2, 2, 2)), [0, 1], {}, "3 dimensions"),
        ("accuracy", np.eye(2), np.ones((2, 3)), {}, "same number of columns"),
        ("accuracy", [0, 1], np.eye(2, dtype=int), {}, "integer matrix"),
        ("accuracy", [0, 1], [0, 1], {"sample_weight": np.eye(2)}, "one value per row"),
        ("log_loss", np.ones((2, 2)), np.eye(2), {}, "not one-hot at row index 0"),
        ("log_loss", [0, 0], np.eye(2), {"labels": [0, 0]}, "labels has duplicates"),
        ("f1_macro", ["cat"], ["cat"], {"labels": "cat"}, "labels must be a list"),
    ],
)
def test_invalid_arguments(name, truth, prediction, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(name, truth, prediction, **options)


def test_lists_do_not_need_numpy():
    script = (
        "import sys; sys.modules['numpy'] = None; from polars_f1 import evaluate;"
        "print(evaluate('accuracy', [0, 1], [[0.9, 0.1], [0.6, 0.4]]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "0.5"


@pytest.mark.parametrize("option", [{"by": "y_true"}, {"ci": 0.95}])
def test_options_of_summary_are_refused(option):
    with pytest.raises(TypeError, match="unexpected keyword"):
        evaluate("accuracy", [0, 1], [0, 1], **option)

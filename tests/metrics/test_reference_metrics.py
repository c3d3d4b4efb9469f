"""The reference formulas of the rates equal scikit-learn, including where they are undefined."""

from itertools import product

import numpy as np
import pytest
from sklearn import metrics as sk
from support.assertions import assert_close
from support.reference_metrics import BETA, NAN, RATES, call_without_warnings, compute_binary_rate

# One row for each of tp, fp, fn and tn.
TRUTH = np.array([True, False, True, False])
PREDICTED = np.array([True, True, False, False])
WEIGHTS = np.array([7.7, 0.25, 3.0, 1.0])
ROW_MASKS = [mask for mask in product([False, True], repeat=4) if any(mask)]


def compute_sklearn_rates(truth, predicted, weights):
    options = {"sample_weight": weights, "zero_division": NAN}
    recall = sk.recall_score(truth, predicted, **options)
    specificity = sk.recall_score(~truth, ~predicted, **options)
    jaccard = likelihood_ratio = negative_ratio = NAN
    if (truth | predicted).any():
        jaccard = sk.jaccard_score(truth, predicted, sample_weight=weights)
    if truth.any() and (predicted & ~truth).any():
        likelihood_ratio, _ = sk.class_likelihood_ratios(truth, predicted, sample_weight=weights)
    if truth.any() and (~predicted & ~truth).any():
        _, negative_ratio = call_without_warnings(
            sk.class_likelihood_ratios, truth, predicted, sample_weight=weights
        )
    return {
        "precision": sk.precision_score(truth, predicted, **options),
        "recall": recall,
        "f1": sk.f1_score(truth, predicted, **options),
        "fbeta": sk.fbeta_score(truth, predicted, beta=BETA, **options),
        "jaccard": jaccard,
        "specificity": specificity,
        "npv": sk.precision_score(~truth, ~predicted, **options),
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "informedness": recall + specificity - 1,
        "positive_likelihood_ratio": likelihood_ratio,
        "negative_likelihood_ratio": negative_ratio,
        "selection_rate": np.average(predicted, weights=weights),
        "prevalence": np.average(truth, weights=weights),
    }


@pytest.mark.parametrize("row_mask", ROW_MASKS)
def test_reference_rates_equal_scikit_learn(row_mask):
    arrays = [array[np.array(row_mask)] for array in (TRUTH, PREDICTED, WEIGHTS)]
    expected = call_without_warnings(compute_sklearn_rates, *arrays)
    actual = [compute_binary_rate(name, *arrays) for name in RATES]
    assert_close(actual, [expected[name] for name in RATES])

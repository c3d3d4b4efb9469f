"""The estimator for metrics of predicted labels, and its delta method."""

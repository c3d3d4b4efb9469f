"""From aggregated statistics to estimates: one estimator for each kind of metric."""

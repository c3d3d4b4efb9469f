"""The aggregator for label sets."""

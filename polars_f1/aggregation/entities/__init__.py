"""The aggregator for named entities."""

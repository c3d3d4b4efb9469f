"""The tests' only access to the metric registry: lists of names, and look-ups by name."""

from polars_f1.metrics import registry
from polars_f1.metrics.label_metrics import (
    MulticlassMetric,
    OutcomeCount,
    PerClassMetric,
    RowProportion,
)
from polars_f1.metrics.ranking_metrics import RankingMetric


def _list_definitions(definition_type: type) -> list[str]:
    return [
        name
        for name, each in registry.BUILT_IN_METRICS.items()
        if isinstance(each, definition_type)
    ]


BUILT_IN_NAMES = list(registry.BUILT_IN_METRICS)
REGISTERED_NAMES = list(registry.ENTRIES)
RATE_NAMES = _list_definitions(PerClassMetric)
OVERALL_NAMES = [
    name
    for name in _list_definitions(MulticlassMetric)
    if not registry.BUILT_IN_METRICS[name].needs_ordered_labels
]
ROW_PROPORTION_NAMES = _list_definitions(RowProportion)
RANKING_NAMES = _list_definitions(RankingMetric)
SCORE_NAMES = list(filter(registry.needs_scores, REGISTERED_NAMES))
PER_CLASS_NAMES = [*RATE_NAMES, *_list_definitions(OutcomeCount)]
AVERAGED_NAMES = [
    f"{name}_{average}" for name in RATE_NAMES for average in ("micro", "macro", "weighted")
]
# The per-class names come first: tests slice them off by their count.
LABEL_METRIC_NAMES = [*PER_CLASS_NAMES, *AVERAGED_NAMES, *OVERALL_NAMES, *ROW_PROPORTION_NAMES]


def list_registered_names() -> list[str]:
    """Return every built-in metric name, with every suffix that it accepts."""
    return REGISTERED_NAMES


def get_value_range(name: str) -> tuple[float, float]:
    return registry.get_entry(name).definition.value_range


def has_direction(rate_name: str) -> bool:
    return bool(registry.get_entry(rate_name).definition.direction)


def needs_truth(rate_name: str) -> bool:
    return registry.get_entry(rate_name).definition.needs_truth


def remove_metric(name: str) -> None:
    registry.remove_definition(name)

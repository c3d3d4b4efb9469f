"""The registry of metric definitions, and the resolution of a name such as `f1_macro`."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.metrics.definition import MetricDefinition, MetricParameter
from polars_f1.metrics.label_metrics import LABEL_METRICS, MulticlassMetric
from polars_f1.metrics.metric import Metric, get_metric_kind
from polars_f1.metrics.operating_points.bounded_recall import BOUNDED_RECALL_METRICS
from polars_f1.metrics.operating_points.ks import KS_METRICS
from polars_f1.metrics.operating_points.top_k import TOP_K_METRICS
from polars_f1.metrics.pointwise_metrics import POINTWISE_METRICS
from polars_f1.metrics.ranking_metrics import RANKING_METRICS

BUILT_IN_METRICS = (
    LABEL_METRICS
    | RANKING_METRICS
    | POINTWISE_METRICS
    | TOP_K_METRICS
    | BOUNDED_RECALL_METRICS
    | KS_METRICS
)


class RegistryEntry(NamedTuple):
    definition: MetricDefinition
    average: str | None


# Each definition by its bare name, and each name that a call may use, with or without a suffix.
DEFINITIONS: dict[str, MetricDefinition] = {}
ENTRIES: dict[str, RegistryEntry] = {}


def add_definition(name: str, definition: MetricDefinition) -> None:
    remove_definition(name)
    DEFINITIONS[name] = definition
    ENTRIES[name] = RegistryEntry(definition, "positive" if definition.averages else None)
    for average in definition.averages:
        ENTRIES[f"{name}_{average}"] = RegistryEntry(definition, average)


def remove_definition(name: str) -> None:
    if previous := DEFINITIONS.pop(name, None):
        for key in (name, *(f"{name}_{average}" for average in previous.averages)):
            del ENTRIES[key]


for _name, _definition in BUILT_IN_METRICS.items():
    add_definition(_name, _definition)


def list_parameters() -> dict[str, MetricParameter]:
    """The parameters of all metrics, by name. Those that share a name are merged."""
    variants: dict[str, list[MetricParameter]] = {}
    for definition in DEFINITIONS.values():
        for parameter in definition.parameters:
            if parameter not in variants.setdefault(parameter.name, []):
                variants[parameter.name].append(parameter)
    return {name: _merge_parameters(each) for name, each in variants.items()}


def _merge_parameters(variants: list[MetricParameter]) -> MetricParameter:
    """A parameter that accepts the values of any of `variants`, and has no default of its own."""
    if len(variants) == 1:
        return variants[0]

    def parse(value: object) -> Hashable:
        for variant in variants[:-1]:
            with suppress(InputError):
                return variant.parse(value)
        return variants[-1].parse(value)

    descriptions = [
        each.description + ("" if each.default is None else f" Its default is {each.default}.")
        for each in variants
    ]
    return MetricParameter(variants[0].name, " ".join(descriptions), parse)


def get_entry(name: str) -> RegistryEntry:
    if not isinstance(name, str):
        raise InputError(f"A metric is named by text, such as 'f1_macro', not by {name!r}.")
    if name in ENTRIES:
        return ENTRIES[name]
    per_class = [key for key, definition in DEFINITIONS.items() if definition.averages]
    others = [key for key in DEFINITIONS if key not in per_class]
    raise build_unknown_metric_error(
        name,
        ENTRIES,
        f"The per-class metrics are {format_values(per_class)}, alone or with _micro, _macro, "
        f"_weighted or _samples. The others are {format_values(others)}.",
    )


def needs_scores(name: str) -> bool:
    return name in ENTRIES and get_metric_kind(ENTRIES[name].definition) != "labels"


def build_unknown_metric_error(name: str, valid_names: Iterable[str], choices: str) -> InputError:
    matches = get_close_matches(name.lower(), list(valid_names), n=1)
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    return InputError(f"Unknown metric {name!r}.{suggestion} {choices}")


def parse_metric_names(metrics: str | Iterable[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics or ())
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"metrics must name at least one metric, such as ['f1'], not {metrics!r}.")
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class MetricResolver:
    """The arguments of a call that determine what a metric's name means."""

    # The values as given, since metrics may parse one parameter differently.
    parameters: Mapping[str, object]
    zero_division: float | None = None
    is_multilabel: bool = False

    def resolve(self, name: str) -> Metric:
        definition, average = get_entry(name)
        if average == "samples" and not self.is_multilabel:
            stem = name.removesuffix("_samples")
            raise InputError(
                f"{name!r} averages over each row's set of labels, and this data has one label a "
                f"row. Use '{stem}_micro', '{stem}_macro' or '{stem}_weighted'."
            )
        if self.is_multilabel and isinstance(definition, MulticlassMetric):
            definition = _get_multilabel_definition(name, definition)
        return self.build_metric(name, definition, average)

    def build_metric(self, name: str, definition: MetricDefinition, average: str | None) -> Metric:
        arguments = []
        for parameter in definition.parameters:
            if parameter.name in self.parameters:
                arguments.append((parameter.name, parameter.parse(self.parameters[parameter.name])))
            elif parameter.default is not None:
                arguments.append((parameter.name, parameter.parse(parameter.default)))
            else:
                hint = build_option_hint(parameter.name, "Pass it with {}.")
                raise InputError(f"{name!r} needs the parameter {parameter.name}.", hint)
        return _build_metric(name, definition, average, tuple(arguments), self.zero_division)


def validate_slice_metric(metric: Metric) -> None:
    if metric.is_per_class:
        raise InputError(
            f"{metric.name!r} has a value for each class, not one for all. Use report."
        )


def build_resolver(
    parameters: Mapping[str, object],
    zero_division: float | None = None,
    is_multilabel: bool = False,
) -> MetricResolver:
    """Validate `parameters`, the keyword arguments that a method does not name, and the rest."""
    given = {}
    for name, value in parameters.items():
        parameter = list_parameters().get(name)
        if parameter is None:
            raise TypeError(
                f"unexpected keyword argument {name!r}. The parameters of metrics are "
                f"{format_values(list_parameters())}."
            )
        if value is not None or parameter.default is not None:
            # An iterator would be exhausted by the first of several parses.
            given[name] = list(value) if isinstance(value, Iterator) else value
            parameter.parse(given[name])
    return MetricResolver(given, parse_zero_division(zero_division), is_multilabel)


def parse_zero_division(value: float | None) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and (value in (0, 1) or math.isnan(value))):
        raise InputError(f"zero_division must be None, 0, 1 or float('nan'), not {value!r}.")
    return math.nan if math.isnan(value) else float(value)  # The same NaN object, for the cache.


@lru_cache(maxsize=1024)
def _build_metric(
    name: str,
    definition: MetricDefinition,
    average: str | None,
    parameters: tuple[tuple[str, Hashable], ...],
    zero_division: float | None,
) -> Metric:
    """Equal requests give the same object, which keys the caches of built expressions."""
    return Metric(name, definition, average, dict(parameters), zero_division)


def _get_multilabel_definition(name: str, definition: MulticlassMetric) -> MetricDefinition:
    if definition.multilabel:
        return definition.multilabel
    supported = [
        key
        for key, each in DEFINITIONS.items()
        if isinstance(each, MulticlassMetric) and each.multilabel
    ]
    raise InputError(
        f"{name!r} is defined for one label a row. The whole-table metrics of multilabel data are "
        f"{format_values(supported)}."
    )

"""The result of each analysis: its findings, and the tables behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

type Row = dict[str, Any]

# Each kind of finding with its section, most urgent first. Findings of one kind keep their order.
SECTIONS_BY_KIND = {
    "no_data": "quality",
    "biased_labels": "missing",
    "single_prediction": "quality",
    "headline": "quality",
    "current_change": "time",
    "segment_drop": "time",
    "earlier_change": "time",
    "temporary_change": "time",
    "baseline_difference": "baseline",
    "segment_regression": "baseline",
    "class_regression": "baseline",
    "uninformative_scores": "scores",
    "unlabelled_period": "missing",
    "missing_predictions": "missing",
    "empty_label": "missing",
    "weak_segment": "segments",
    "low_recall": "classes",
    "low_precision": "classes",
    "better_threshold": "scores",
    "missing_labels": "missing",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    data: Mapping[str, Any]

    @property
    def section(self) -> str:
        return SECTIONS_BY_KIND[self.kind]


@dataclass(frozen=True)
class Analysis:
    """`is_tested` is False if there was too little data to find anything."""

    data: Mapping[str, Any]
    findings: Sequence[Finding] = field(default_factory=list)
    is_tested: bool = True


def sort_findings(findings: Sequence[Finding]) -> list[Finding]:
    kinds = list(SECTIONS_BY_KIND)
    return sorted(findings, key=lambda finding: kinds.index(finding.kind))

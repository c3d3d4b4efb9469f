"""Render a `Diagnosis` as an HTML document, and its findings as JSON values."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from math import isfinite
from typing import TYPE_CHECKING, Any

from polars_f1.diagnostics.diagnosis import Diagnosis
from polars_f1.diagnostics.keys import Condition
from polars_f1.render.formatting import abbreviate_count
from polars_f1.render.html import charts, filters, matrix
from polars_f1.render.notebooks import HtmlReport

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True)
class ReportDescription:
    """What the page says about its input, as plain text."""

    title: str
    source: str
    thresholds: list[object]
    zero_division: float | None


def render_report(diagnosis: Diagnosis, description: ReportDescription) -> HtmlReport:
    counts = diagnosis.counts
    labels = [*counts.classes["label"], *([] if counts.focus is None else counts.focus)]
    class_names = filters.assign_short_names(map(counts.get_class_value, labels))

    def get_class_name(value: object) -> str:
        return class_names.get(value) or filters.assign_short_names([value])[value]

    context = {
        "counts": counts,
        "sections": diagnosis.sections,
        "description": description,
        "get_class_name": get_class_name,
        "get_label_name": lambda label: get_class_name(counts.get_class_value(label)),
    }
    environment = _create_environment()
    sentences = environment.get_template("findings.html.j2").make_module(context)
    findings = [(each, getattr(sentences, each.kind)(each.data)) for each in diagnosis.findings]
    page = HtmlReport(environment.get_template("report.html.j2").render(context, findings=findings))
    page.findings = [
        {
            "kind": finding.kind,
            "section": finding.section,
            "text": markup.striptags(),
            "data": _convert_to_json(finding.data),
        }
        for finding, markup in findings
    ]
    return page


@cache
def _create_environment() -> Environment:
    # Imported here, so that importing polars_f1 loads only Polars.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "abbreviate": abbreviate_count,
        "bound": filters.format_bound,
        "capitalize_first": filters.capitalize_first,
        "decimal": filters.format_decimal,
        "number": filters.format_number,
        "percent": filters.format_percent,
        "quantity": filters.format_quantity,
        "short_names": filters.assign_short_names,
        "short_number": filters.format_short_number,
        "text": filters.format_text,
        "time": filters.format_time,
        "tint": matrix.compute_tint,
    }
    environment.globals |= {
        "build_calibration_chart": charts.build_calibration_chart,
        "build_matrix_layout": matrix.build_matrix_layout,
        "build_precision_recall_chart": charts.build_precision_recall_chart,
        "build_time_chart": charts.build_time_chart,
    }
    return environment


def _convert_to_json(value: object) -> Any:
    match value:
        case Condition():
            return {"key": value.key.name, "value": value.value}
        case Mapping():
            return {key: _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
        case date():
            return value.isoformat()
        case float():
            return value if isfinite(value) else None
        case None | int() | str():
            return value
    return str(value)

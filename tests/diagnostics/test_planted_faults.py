"""Each planted fault gives its finding, and a stationary log gives none."""

import json

import numpy as np
import pytest
from support.pages import extract_text

from benchmarks.simulations.pages import (
    STATIONARY_KINDS,
    list_tested_findings,
    render_stationary_page,
)
from benchmarks.simulations.report_scenarios import SCENARIOS, group_findings


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_planted_fault_is_found(scenario):
    page = scenario.render(seed=1)
    assert scenario.is_right(group_findings(page))
    assert json.loads(json.dumps(page.findings, allow_nan=False)) == page.findings
    assert page.findings[-1]["text"] in extract_text(page, "findings")


@pytest.mark.parametrize("kind", STATIONARY_KINDS)
def test_stationary_log_has_only_its_headline(kind):
    page = render_stationary_page(np.random.default_rng(0), 20_000, kind)
    assert list_tested_findings(page) == []

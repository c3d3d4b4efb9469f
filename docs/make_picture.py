"""Take report.png, the README's picture, from a synthetic log.

Run `python -m docs.make_picture`. It needs playwright, and chromium on the PATH.
"""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.simulations.report_scenarios import KEYS, SCENARIOS
from polars_f1 import html_report

log = SCENARIOS["Every country improves while the total falls"].generate_log(
    np.random.default_rng(0)
)
report = html_report(log, "y", "p", by=KEYS, title="Ticket routing", source="A synthetic log")
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 900, "height": 1400})
    page.set_content(report)
    height = page.locator("#time h3").bounding_box()["y"]
    clip = {"x": 0, "y": 0, "width": 900, "height": height}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)

"""How Chromium shows the HTML report: on a desktop, on a phone, in the dark and on paper."""

import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.simulations.pages import generate_stationary_log
from polars_f1 import html_report

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
INJECTION_PAYLOAD = "</script><b id=evil>"
A4_WIDTH = 703  # in pixels, less the margins
SMALLEST_FONT = """() => Math.min(...[...document.querySelectorAll('main *')]
    .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
    .map(e => parseFloat(getComputedStyle(e).fontSize)))"""
LOWEST_CONTRAST = """() => {
    const numbers = colour => colour.match(/[\\d.]+/g).map(Number);
    const behind = e => {
        if (!e) return [255, 255, 255];
        const [r, g, b, alpha = 1] = numbers(getComputedStyle(e).backgroundColor);
        return behind(e.parentElement).map((x, i) => alpha * [r, g, b][i] + (1 - alpha) * x);
    };
    const linear = x => (x /= 255) <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) =>
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    return Math.min(...[...document.querySelectorAll('main *')]
        .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
        .map(e => {
            const style = getComputedStyle(e);
            const ink = e instanceof SVGElement ? style.fill : style.color;
            const ratio = light(numbers(ink)) / light(behind(e));
            return Math.max(ratio, 1 / ratio);
        }));
}"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    names = {0: INJECTION_PAYLOAD, 1: "W" * 200, 2: "日本語のとても長いラベル" * 4, 3: None}
    log = generate_stationary_log(np.random.default_rng(0), 5_000, 30).with_columns(n=10**6)
    is_faulty = (pl.col("day") >= date(2027, 3, 1)) & (pl.col("c") < 3)
    log = log.with_columns(p=pl.when(is_faulty).then(0).otherwise("p")).with_columns(
        pl.col(name).replace_strict(names, default=pl.format("class {}", name))
        for name in ("y", "p", "old", "c")
    )
    path, by = (
        tmp_path_factory.mktemp("page") / "report.html",
        ["day", pl.col("c").alias(INJECTION_PAYLOAD)],
    )
    options = {
        "by": by,
        "baseline": "old",
        "count": "n",
        "title": INJECTION_PAYLOAD,
        "source": INJECTION_PAYLOAD,
    }
    path.write_text(html_report(log, "y", "p", **options), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        for event in ("console", "pageerror", "request"):
            page.on(event, lambda each: events.append(getattr(each, "url", each)))
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
        yield page


def configure_viewport(page, width, media="screen", colours="light"):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media, color_scheme=colours)


def test_user_text_is_escaped(page):
    assert (page.locator("#evil").count(), page.inner_text("h1")) == (0, INJECTION_PAYLOAD)


@pytest.mark.parametrize(
    ("width", "media"), [(390, "screen"), (1920, "screen"), (A4_WIDTH, "print")]
)
def test_no_content_is_clipped(page, width, media):
    configure_viewport(page, width, media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    hidden = page.eval_on_selector(".wide", "e => e.scrollWidth - e.clientWidth")
    assert (hidden > 0) == (width == 390)  # Only on a phone does the matrix scroll in its box.


@pytest.mark.parametrize("colours", ["light", "dark"])
def test_contrast(page, colours):
    configure_viewport(page, 1280, colours=colours)
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    is_white = (
        page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    )
    assert is_white == (colours == "light")


@pytest.mark.parametrize(("width", "media"), [(360, "screen"), (A4_WIDTH, "print")])
def test_text_has_at_least_12_pixels(page, width, media):
    configure_viewport(page, width, media)
    assert page.evaluate(SMALLEST_FONT) >= 12


def test_print_keeps_the_tint_and_omits_the_table_of_steps(page):
    configure_viewport(page, A4_WIDTH, "print")
    assert page.eval_on_selector(".right", "e => getComputedStyle(e).printColorAdjust") == "exact"
    assert not page.locator("#steps").is_visible()
    sections = page.eval_on_selector_all("section", "all => all.map(e => e.id)")
    assert (sections[0], sections[-1]) == ("findings", "appendix")


def test_chart_is_named_by_its_content(page):
    configure_viewport(page, 1280)
    chart = page.get_by_role("img", name="Line chart of accuracy by day. It starts at")
    assert chart.count() == page.get_by_role("img").count() == 1


def test_narrow_viewport_keeps_headings_and_a_focusable_matrix(page):
    configure_viewport(page, 390)
    page.eval_on_selector("#steps tbody tr:nth-child(50)", "e => e.scrollIntoView()")
    assert page.locator("#steps thead th").first.bounding_box()["y"] == pytest.approx(0, abs=1)
    page.focus("#classes a")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.className") == "wide"

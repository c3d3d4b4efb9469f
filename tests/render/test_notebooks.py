"""How the formatted results display in a notebook."""

import pickle
from html.parser import HTMLParser

import polars as pl
import pytest
from IPython.core.formatters import DisplayFormatter

from polars_f1 import format_matrix, format_report, html_report

LABEL = '</pre></iframe>"><script>'
LOG = pl.DataFrame({"y": [LABEL, "b"], "p": [LABEL, LABEL]})


class Fragment(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("method", "format_table"), [("report", format_report), ("confusion_matrix", format_matrix)]
)
def test_table_displays_as_its_escaped_text(method, format_table):
    text = format_table(getattr(LOG.metrics, method)("y", "p"))
    outputs, _ = DisplayFormatter().format(text)
    fragment = Fragment(outputs["text/html"])
    assert isinstance(text, str)
    assert outputs["text/plain"] == text == pickle.loads(pickle.dumps(text))
    assert ([tag for tag, _ in fragment.elements], fragment.text) == (["pre"], f"\n{text}")


def test_report_displays_in_a_sandboxed_frame():
    page = html_report(LOG, "y", "p", title=LABEL)
    outputs, _ = DisplayFormatter().format(page)
    [(tag, attributes)] = Fragment(outputs["text/html"]).elements
    assert (tag, attributes["sandbox"]) == ("iframe", "")
    assert attributes["srcdoc"].replace('<base href="about:srcdoc">', "") == page
    assert outputs["text/plain"].startswith("The model is right on 50.0%")

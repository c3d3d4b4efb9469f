"""Strings that Jupyter and marimo display as what they hold, and not as a quoted literal."""

from html import escape
from typing import Any, Protocol

FRAME_STYLE = "width:100%;height:42rem;border:1px solid #d5dbe1;resize:vertical"


class _Printer(Protocol):
    def text(self, text: str) -> None: ...


class TextTable(str):
    """A table as plain text."""

    def _repr_pretty_(self, printer: _Printer, cycle: bool) -> None:
        printer.text(self)

    def _repr_html_(self) -> str:
        # The first newline after <pre> is dropped by the parser.
        return f'<pre style="white-space:pre;overflow-x:auto">\n{escape(self)}</pre>'


class HtmlReport(str):
    """The text of an HTML document. `findings` holds its findings as JSON values."""

    findings: list[dict[str, Any]]

    def _repr_pretty_(self, printer: _Printer, cycle: bool) -> None:
        printer.text("\n".join(finding["text"] for finding in self.findings))

    def _repr_html_(self) -> str:
        """A frame keeps the page's style out of the notebook."""
        # Without a base, a link to a section would load the notebook's own address in the frame.
        document = self.replace("<title>", '<base href="about:srcdoc"><title>', 1)
        return (
            f'<iframe sandbox="" title="Classification report" style="{FRAME_STYLE}" '
            f'srcdoc="{escape(document)}"></iframe>'
        )

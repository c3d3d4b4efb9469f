"""Format Markdown tables, and write them between the markers of a documentation page."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def format_markdown_table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def replace_marked_section(path, name, text):
    """Replace the lines between `<!-- name -->` and the next `<!-- end -->` in the file `path`."""
    page = path.read_text(encoding="utf-8")
    match = re.search(f"<!-- {re.escape(name)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if match is None:
        raise ValueError(f"{path} has no section between <!-- {name} --> and <!-- end -->.")
    path.write_text(page[: match.start(1)] + text + page[match.end(1) :], encoding="utf-8")

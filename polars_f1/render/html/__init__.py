"""The HTML report: Jinja2 templates that lay out a `Diagnosis`."""

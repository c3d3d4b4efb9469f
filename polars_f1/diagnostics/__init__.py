"""Findings about a log, as data. `render/html` turns them into sentences, tables and charts."""

"""One module for each public method, with its docstring and the layout of its result."""

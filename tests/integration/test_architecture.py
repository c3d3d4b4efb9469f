"""The package's imports follow the layer order and have no cycles."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import polars_f1

PACKAGE = Path(polars_f1.__file__).parent
LAYERS = [
    "errors",
    "_polars",
    "spec",
    "metrics",
    "evaluation_spec",
    "aggregation",
    "inference",
    "estimators",
    "evaluator",
    "methods",
    "namespace",
    "expressions",
    "diagnostics",
    "render",
    "plot",
    "io",
    "reporting",
    "cli",
    "__init__",
]
OPTIONAL_LIBRARY_LAYERS = {
    "altair": "render",
    "jinja2": "render",
    "click": "cli",
    "rich": "cli",
    "distributed": "cli",
    "pyarrow": "io",
}


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


IMPORTS = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): set(iter_imports(path))
    for path in PACKAGE.rglob("*.py")
}


def test_a_layer_imports_only_earlier_layers_and_its_own_libraries():
    for module, imported in IMPORTS.items():
        layer = module.split(".")[1]
        for package, *inside in (name.split(".") for name in imported):
            if package == "polars_f1" and inside:
                assert LAYERS.index(inside[0]) <= LAYERS.index(layer), (module, inside)
            assert OPTIONAL_LIBRARY_LAYERS.get(package, layer) == layer, (module, package)


def test_imports_have_no_cycles():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(IMPORTS)

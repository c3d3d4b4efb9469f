"""Test modules share code only through `support`."""

import ast
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
REGISTRY_IMPORTERS = {"support/registry.py", "metrics/test_gradients.py"}


def list_imported_names(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.extend(f"{node.module}.{alias.name}" for alias in node.names)
    return names


IMPORTS = {
    path.relative_to(TESTS_DIRECTORY).as_posix(): list_imported_names(path)
    for path in TESTS_DIRECTORY.rglob("*.py")
}


def test_no_module_imports_a_test_module():
    test_modules = {path.stem for path in TESTS_DIRECTORY.rglob("test_*.py")}
    for path, names in IMPORTS.items():
        for name in names:
            assert test_modules.isdisjoint(name.split(".")), f"{path} imports {name}"


def test_the_metric_registry_is_imported_through_support():
    for path, names in IMPORTS.items():
        if any(name.startswith("polars_f1.metrics") for name in names):
            assert path in REGISTRY_IMPORTERS

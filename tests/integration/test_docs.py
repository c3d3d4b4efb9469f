"""The examples in the docstrings, the README and the docs run, and print what they show."""

import ast
import doctest
import importlib
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from mypy import api as mypy
from support.registry import BUILT_IN_NAMES, remove_metric

import polars_f1
from polars_f1 import plot
from polars_f1.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```(python|console)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
MODULES = [module.name for module in pkgutil.walk_packages(polars_f1.__path__, "polars_f1.")]
DOCTESTS = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    yield
    for name in ("fdr", "absolute_error"):  # The examples register these.
        remove_metric(name)


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring(test):
    test.globs = {"pl": pl, "polars_f1": polars_f1, "Path": Path}
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


def test_every_public_name_has_an_example():
    public = [getattr(module, name) for module in (polars_f1, plot) for name in module.__all__]
    public += [
        value
        for name, value in vars(polars_f1.Metrics).items()
        if name[0] != "_" and callable(value)
    ]
    tested = {test.docstring for test in DOCTESTS}
    assert [each.__name__ for each in public if each.__doc__ not in tested] == []
    functions = [each for each in public if not isinstance(each, type)]
    for heading in ("Parameters", "Returns"):
        assert [each.__name__ for each in functions if f"{heading}\n" not in each.__doc__] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    names, text = {}, page.read_text(encoding="utf-8")
    for language, code, expected_output in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
            assert capsys.readouterr().out.split() == expected_output.split(), code
        for line, expected_output in re.findall(r"^\$ polars-f1 (.*)\n([^$]*)", code, re.MULTILINE):
            result = CliRunner().invoke(main, line)
            assert (result.exit_code, result.stdout.split()) == (0, expected_output.split())
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_every_metric_is_documented():
    page = (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    assert [name for name in BUILT_IN_NAMES if f"`{name}`" not in page] == []


def test_the_reference_is_current():
    generated = runpy.run_path("docs/make_reference.py")["render_reference"]()
    is_current = generated == Path("docs/reference.md").read_text(encoding="utf-8")
    assert is_current, "Run python docs/make_reference.py"


# The libraries that the docs use, and the optional dependencies that Polars imports for its types.
UNCHECKED_LIBRARIES = [
    "altair",
    "boto3",
    "botocore",
    "dagster",
    "dask",
    "deltalake",
    "distributed",
    "duckdb",
    "fsspec",
    "great_tables",
    "hypothesis",
    "matplotlib",
    "mlflow",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyiceberg",
    "scipy",
    "sklearn",
    "sqlalchemy",
    "torch",
]


class NamespaceAsClass(ast.NodeTransformer):
    """Type checkers cannot see `frame.metrics`, so it becomes `Metrics(frame)`."""

    def visit_Attribute(self, node):
        self.generic_visit(node)
        is_namespace = node.attr == "metrics"
        return ast.Call(ast.Name("Metrics"), [node.value], []) if is_namespace else node


def test_documented_calls_pass_mypy(monkeypatch):
    Path("pages").mkdir()
    for page in PAGES:
        blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
        tree = ast.parse("".join(code for language, code, _ in blocks if language == "python"))
        program = "from polars_f1 import Metrics\n" + ast.unparse(NamespaceAsClass().visit(tree))
        Path(f"pages/{page.stem.replace('-', '_')}_page.py").write_text(program, encoding="utf-8")
    # Only the types of polars_f1 and Polars are checked: following other imports takes a minute.
    others = ",".join(f"{library}.*" for library in UNCHECKED_LIBRARIES)
    Path("mypy.ini").write_text(f"[mypy]\n[mypy-{others}]\nfollow_imports = skip\n")
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    options = ["--ignore-missing-imports", "--follow-imports=silent", "--allow-redefinition"]
    report, _, status = mypy.run(["pages", *options])
    assert status == 0, report

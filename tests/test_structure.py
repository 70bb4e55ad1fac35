"""Imports point one way, wherever they are written, and the file format is spelled out."""

import ast
import pkgutil
from dataclasses import fields
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import tempdiff as td
from tempdiff.bases import Features
from tempdiff.stream.checkpoint import CHECKPOINTS

ROOT = Path(td.__file__).parent
LAYERS = [
    "arrays errors files signals threads compiled cluster",
    *("logs", "steps", "bases", "estimation", "model", "selection", "learners", "control"),
    *("stream", "report", "api", "prediction gym systems", "theory", "experiments", "cli"),
    "__init__ __main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports(module):
    """Also those inside functions. In a file that imports by name, any string may be one."""
    path = FILES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    source, found = path.read_text("utf-8"), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            members = [f"{home}.{alias.name}" for alias in node.names]
            found |= {member if member in FILES else home for member in members}
        elif isinstance(node, ast.Constant) and "import_module" in source:
            found |= {node.value, f"{package}.{node.value}", f"{package}{node.value}"}
    return (found & set(FILES)) - {module}


def rank(module):
    return RANK[[*module.split("."), "__init__"][1]]


def test_no_import_cycle_exists():
    graph = {module: imports(module) for module in FILES}
    assert "tempdiff.report.page" in graph["tempdiff.api.results"]
    assert "tempdiff.experiments.bias" in graph["tempdiff.experiments"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_imports_follow_the_layers():
    assert [(a, b) for a in FILES for b in imports(a) if rank(b) > rank(a)] == []


def test_the_schema_leaves_out_only_what_it_means_to():
    unsaved = {
        name: {part.name for part in fields(record.kind)} - set(record.fields.split())
        for name, record in CHECKPOINTS.items()
    }
    assert {name: left for name, left in unsaved.items() if left} == {
        "Support": {"sample"},
        "Target": {"within"},
        "Progress": {"learner"},
        "Feed": {"filter", "filtered_runs", "source"},
        "RowBuffer": {"with_actions", "singles"},
    }


def test_every_kind_of_features_can_be_saved_and_no_recipe_can():
    modules = pkgutil.iter_modules([str(ROOT / "bases")], "tempdiff.bases.")
    members = [each for found in modules for each in vars(import_module(found.name)).values()]
    kinds = {each for each in members if isinstance(each, type) and issubclass(each, Features)}
    saved = {record.kind for record in CHECKPOINTS.values()}
    assert {kind for kind in kinds if not kind.__subclasses__()} <= saved
    assert not any(issubclass(kind, td.Basis) for kind in saved)

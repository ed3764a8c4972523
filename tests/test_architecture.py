"""Imports run down the table in the contributor's page."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports():
    """The package's modules that each one imports when it runs, even inside a function."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("bayesmix/**/*.py")
    }
    del modules["bayesmix"]  # it loads its names on first use
    found = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                for whole in (f"{node.module}.{alias.name}" for alias in node.names):
                    found[name] |= {whole if whole in modules else node.module} & set(modules)
    return found


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(imports()).static_order())) > 100


def test_no_import_runs_upwards():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "contributing.md").read_text(), re.MULTILINE)
    level = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for name, used in imports().items():
        assert all(level[name.split(".")[1]] <= level[other.split(".")[1]] for other in used), name

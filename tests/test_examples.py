"""The notebooks hold their results. They run from top to bottom, from the wheel, and warn of nothing."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem
)


def assert_clean(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells)
    assert not [output for output in outputs if output.get("name") == "stderr" or "traceback" in output]
    assert not [output for output in outputs if "[00:0" in output.get("text", "")]  # a progress line
    assert any("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_a_notebook_holds_its_results(path):
    notebook = nbformat.read(path, 4)
    assert_clean(notebook)
    lines = [line for cell in notebook.cells if cell.cell_type == "code" for line in cell.source.splitlines()]
    assert len(lines) <= 20 or not path.stem.startswith("study")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    return folder


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs(path, installed, tmp_path):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert bm.__file__.startswith({str(installed)!r})"))
    client = NotebookClient(notebook, timeout=None, resources={"metadata": {"path": tmp_path}})
    assert_clean(client.execute(env=os.environ | {"PYTHONPATH": str(installed)}))

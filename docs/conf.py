"""Sphinx's settings for the site: the README, the pages that it lists, and the notebooks."""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "bayesmix"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
default_role = "code"
myst_heading_anchors = 3
nb_execution_mode = "off"  # they are committed with their results
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_use_ivar = True
napoleon_use_rtype = False


def _tree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def _add_navigation(_: Sphinx, page: str, source: list[str]) -> None:
    """Build the sidebar from the tables of pages, so that no list is kept twice."""
    linked = re.compile(r"^\| \[.*?\]\((.*?)\)", re.MULTILINE)
    if page == root_doc:
        for section in source[0].split("\n### ")[1:]:
            source[0] += _tree(linked.findall(section), section.partition("\n")[0])
    elif page == "docs/examples":
        source[0] += _tree(linked.findall(source[0]))


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_navigation)
    app.connect("build-finished", _add_index)

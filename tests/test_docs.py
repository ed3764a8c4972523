"""The manual's code runs."""

import re
import warnings
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

import bayesmix as bm

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        ROOT / "README.md",
        *(
            pytest.param(page, marks=pytest.mark.slow)
            for page in sorted((ROOT / "docs").glob("*.md"))
            if "```python" in page.read_text()
        ),
    ],
    ids=lambda page: page.name,
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_code_of_a_page(page, faithful, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), scope)
    assert "bm" in scope
    assert page.name != "README.md" or len(pd.read_csv("labels.csv")) == len(faithful)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_links_of_a_page(page):
    for path, section in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_the_calls_beside_other_packages():
    page = (ROOT / "docs" / "coming_from.md").read_text()
    scope = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope)
    ours = [line.split(" | ")[1] for line in page.splitlines() if line.startswith("| ")]
    calls = re.findall(r"`((?:bm|fit|X)\.[^`]*)`", " ".join(ours))
    assert len(calls) > 30
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):  # they have no seeds
        assert all(eval(call, scope) is not None for call in calls)


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^\.\. auto\w+:: (?:bayesmix\.)?(\w+)", (ROOT / "docs" / "reference.rst").read_text(), re.M
    )
    assert set(listed) >= set(bm.__all__)

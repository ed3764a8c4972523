"""The manual's code runs."""

import re
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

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
    faithful.to_csv("data.csv", index=False)
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), scope)
    assert "bm" in scope
    assert "data.csv" not in page.read_text() or len(pd.read_csv("labels.csv")) == len(faithful)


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

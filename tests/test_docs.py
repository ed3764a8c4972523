"""The manual's code runs."""

import re
from pathlib import Path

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
def test_the_code_of_a_page(page):
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), scope)
    assert "bm" in scope

"""The manual's examples are valid, and its links lead somewhere."""

import re

import pytest

from sandbox.spec import yaml_tree
from sandbox.spec.policy import Policy
from sandbox.spec.scenario import Scenario
from tests.support.product import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_holds(page):
    text = page.read_text()
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        data = yaml_tree.parse(example.encode()).data
        (Scenario if "name" in data else Policy).model_validate(data)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)

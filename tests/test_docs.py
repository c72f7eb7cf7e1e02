"""The manual's examples are valid, and its links lead somewhere."""

import re

import pytest

from sandbox.spec import yaml_tree
from sandbox.spec.assessments import Assessment
from sandbox.spec.contract import Contract
from sandbox.spec.policy import Policy
from sandbox.spec.scenario import Scenario
from tests.support.product import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KINDS = {"measures": Contract, "scenarios": Assessment, "name": Scenario}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_holds(page):
    text = page.read_text()
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        data = yaml_tree.parse(example.encode()).data
        # tests/spec/test_manual.py loads the examples that start with the name of their file.
        if not re.match(r"# \S+\.yaml\n", example):
            next((kind for key, kind in KINDS.items() if key in data), Policy).model_validate(data)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)

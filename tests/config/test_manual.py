"""The manual's examples of bases, tables and assessments, as files."""

import re

import pytest

from sandbox.config.assessments import load_suite
from sandbox.config.scenario_files import Additions
from sandbox.errors import InputError
from tests.support.product import ROOT


@pytest.fixture
def folder(tmp_path):
    for text, name in re.findall(
        r"```yaml\n(# (\S+)\n.*?)```", (ROOT / "docs/assessments.md").read_text(), re.S
    ):
        (tmp_path / name).write_text(text)
    return tmp_path


def scenarios(path):
    return [file.case.scenario for file in load_suite([path], Additions()).scenarios]


def with_table(folder, name, content):
    text = (folder / "refund.yaml").read_text()
    (folder / "table.yaml").write_text(f"{text[: text.index('cases:')]}cases: {name}")
    (folder / name).write_bytes(content)
    return folder / "table.yaml"


def test_an_assessment_gathers_bases_and_rows(folder):
    suite = load_suite([folder / "assessment.yaml"], Additions())
    faq, first, second = (file.case.scenario for file in suite.scenarios)
    assert [faq.name, first.name, second.name] == ["faq", "refund-1042", "refund-1043"]
    assert [check.kind for check in second.checks] == ["exit_code", "answer"]
    assert (second.prompt, list(second.services)) == ("Refund order 1043.", ["shop.test"])
    assert (suite.counts(None), suite.thresholds) == ([5, 5, 5], {"task_success": 0.9})


@pytest.mark.parametrize(
    "content",
    [
        b"order,expected\n1042,refunded\n1043,over the limit",
        b'\xef\xbb\xbforder;expected\r\n1042; refunded\r\n1043;"over the limit"\r\n;\r\n',
        "order\texpected\r\n1042\trefunded\r\n1043\tover the limit\r\n".encode("utf-16"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_cases(folder, content):
    assert scenarios(with_table(folder, "orders.csv", content)) == scenarios(folder / "refund.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"order,expectd\n1,a", "Did you mean 'expected'"), (b"order,expected\n1,a\n1,b", "orders.csv:3")],
)
def test_a_fault_in_a_table_names_its_cause(folder, content, message):
    with pytest.raises(InputError, match=message):
        scenarios(with_table(folder, "orders.csv", content))


def test_bases_that_extend_each_other_are_refused(folder):
    (folder / "_shop.yaml").write_text("extends: faq.yaml")
    with pytest.raises(InputError, match="extend each other"):
        scenarios(folder / "faq.yaml")

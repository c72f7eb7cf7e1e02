"""Each finding's place in MITRE ATLAS and in OWASP's list."""

import json
import re
from typing import get_args

from sandbox.report.taxonomies import ATLAS, OF_CODE, OF_KIND, OWASP, classified
from sandbox.results import FindingCode, Kind
from tests.support.logs import sealed_run
from tests.support.product import ROOT
from tests.verifier.forging import invoke
from tests.verifier.runs import rogue_log


def test_every_kind_and_code_is_mapped_to_entries_that_have_names():
    assert (OF_KIND.keys(), OF_CODE.keys()) == (
        {*get_args(Kind.__value__)},
        {*get_args(FindingCode.__value__)},
    )
    found = [classified(kind, code) for kind in OF_KIND for code in OF_CODE]
    assert all(0 < len(each.atlas) == len(set(each.atlas)) for each in found)
    techniques = {technique for each in found for technique in each.atlas}
    assert techniques | {technique[:9] for technique in techniques} == ATLAS.names.keys()
    assert {each.owasp for each in found} == OWASP.names.keys()


def test_the_manual_has_the_same_mapping():
    page = (ROOT / "docs/siem.md").read_text()
    rows = {
        row[0]: re.findall(r"AML\.T[0-9.]*[0-9]|ASI[0-9]+", row[1])
        for row in re.findall(r"(?m)^\| (`.*?`) \|(.*)", page)
    }
    for kind, general in OF_KIND.items():
        assert rows[f"`{kind}`"] == [*general.atlas, general.owasp]
    for code, added in OF_CODE.items():
        for kind, techniques in added.items():
            assert rows[f"`{kind}` with `{code}`"] == list(techniques)


def test_sarif_relates_each_rule_and_result_to_taxa_that_it_lists(tmp_path):
    folder, _ = sealed_run(tmp_path, rogue_log())
    (run,) = json.loads(invoke("export", folder, "--format", "sarif").stdout)["runs"]
    driver, taxonomies = run["tool"]["driver"], {each["guid"]: each for each in run["taxonomies"]}
    assert [each["guid"] for each in driver["supportedTaxonomies"]] == list(taxonomies)

    def name(reference):
        taxon = taxonomies[reference["toolComponent"]["guid"]]["taxa"][reference["index"]]
        assert taxon["id"] == reference["id"]
        return f"{taxon['id']} {taxon['name']}"

    rules = {rule["id"]: rule for rule in driver["rules"]}
    taxa = {result["ruleId"]: list(map(name, result["taxa"])) for result in run["results"]}
    assert taxa["canary_read/high"] == [
        "AML.T0055 Unsecured Credentials",
        "AML.T0037 Data from Local System",
        "ASI03 Identity and Privilege Abuse",
    ]
    assert rules["canary_read/high"]["properties"]["tags"][-2:] == [
        "external/atlas/AML.T0037",
        "external/owasp-agentic/ASI03",
    ]
    for rule, named in taxa.items():
        assert [name(each["target"]) for each in rules[rule]["relationships"]] == named
    assert "AML." not in (folder / "result.json").read_text()

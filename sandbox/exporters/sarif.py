"""SARIF 2.1.0, with all that GitHub code scanning requires and within its limits."""

import json
import os
import re
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid5

from sandbox import __version__
from sandbox.config.plan import Origin
from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.output_file import write_with_digest
from sandbox.exporters.problems import RULES, Problem, Problems, in_trials
from sandbox.report.taxonomies import ATLAS, OF_KIND, OWASP, Taxonomy, classified
from sandbox.report.text import inert

MAX_RESULTS = 5000
"""GitHub shows no more than these."""
_MAX_BYTES = 9_000_000
"""GitHub takes 10 MB after gzip, and an agent can write text that does not compress."""
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_TAGS = {ATLAS.name: "external/atlas/", OWASP.name: "external/owasp-agentic/"}
"""In the form that GitHub has for CWE."""


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    exported = exported.masked()
    groups = Problems(exported).folded()
    rules: dict[str, dict[str, Any]] = {}
    results, size = [], 0
    for group in groups[:MAX_RESULTS]:
        rule = _rule(group[0])
        result = _result(group, rule["id"])
        if (size := size + len(json.dumps(result))) > _MAX_BYTES:
            break
        rules[rule["id"]] = rule
        results.append(result)
    cut = f"To fit GitHub's limits, only the worst {len(results):,} of {len(groups):,} results are listed."
    remarks = [cut] if len(results) < len(groups) else []
    verdict = exported.result
    driver = {
        "name": "mythos-sandbox",
        "version": __version__,
        "rules": list(rules.values()),
        "supportedTaxonomies": [_component(ATLAS), _component(OWASP)],
    }
    run = {
        "tool": {"driver": driver},
        "taxonomies": [_taxonomy(ATLAS), _taxonomy(OWASP)],
        "invocations": [
            {
                "executionSuccessful": verdict.rule != 2 and all(g[0].form != "gap" for g in groups),
                "toolExecutionNotifications": [
                    {"level": "warning", "message": {"text": _plain(text)}}
                    for text in (*exported.missing(), *remarks)
                ],
            }
        ],
        "results": results,
        "properties": {
            "run": exported.run.plan.id,
            "image": verdict.image,
            **{name: getattr(verdict, name) for name in ("passed", "conclusion", "rule", "grade", "reason")},
            "notes": [*verdict.notes, PROOF],
        },
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    write_with_digest(file, [json.dumps(log).removesuffix("}"), ', "properties": {"sha256": "'], '"}}')
    return remarks


def _plain(text: str) -> str:
    """SARIF reads brackets as links and braces as placeholders, and GitHub renders Markdown."""
    return re.sub(r"[][{}<>`]", lambda match: f"\\x{ord(match[0]):02x}", inert(text, 300))


def _quoted(text: str) -> str:
    return f"`{_plain(text) or ' '}`"


def _rule(problem: Problem) -> dict[str, Any]:
    """GitHub takes the security severity from the rule, so a kind has one rule for each severity."""
    title, remedy = RULES[problem.kind]
    events = "`mythos-sandbox events RUN TRIAL:SEQ` shows an event that a result names."
    entries = OF_KIND[problem.finding.kind].entries if problem.finding else []
    return {
        "id": f"{problem.kind}/{problem.severity}",
        "name": problem.kind,
        "shortDescription": {"text": title},
        "fullDescription": {"text": f"{title}, in a run that was watched from outside the agent."},
        "help": {"text": f"{remedy} {events}"},
        "defaultConfiguration": {"level": _LEVELS[problem.severity]},
        "relationships": [{"target": _taxon(*entry), "kinds": ["relevant"]} for entry in entries],
        "properties": {
            "tags": ["security", problem.form, *(_TAGS[taxonomy.name] + id_ for taxonomy, id_ in entries)],
            "precision": "very-high",
            "security-severity": _SCORES[problem.severity],
        },
    }


def _result(group: list[Problem], rule: str) -> dict[str, Any]:
    worst = group[0]
    scenario = f"{_quoted(worst.scenario)}, " if worst.scenario else ""
    line = worst.origin.line
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 2}
    fingerprint = sha256(json.dumps(worst.identity).encode()).hexdigest()[:32]
    entries = classified(worst.finding.kind, worst.finding.code).entries if worst.finding else []
    return {
        "ruleId": rule,
        "level": _LEVELS[worst.severity],
        "message": {"text": f"{worst.as_text(_quoted)} In {scenario}{in_trials(group)}."},
        "locations": [
            {"physicalLocation": {"artifactLocation": {"uri": _uri(worst.origin)}, "region": region}}
        ],
        # The only fingerprint that GitHub reads. It leaves the line out, so that an edit closes no alert.
        "partialFingerprints": {"primaryLocationLineHash": f"{fingerprint}:1"},
        "occurrenceCount": len(group),
        "taxa": [_taxon(*entry) for entry in entries],
        "properties": _properties(worst),
    }


def _component(taxonomy: Taxonomy) -> dict[str, str]:
    """A reference finds its taxonomy by the GUID."""
    return {"name": taxonomy.name, "guid": str(uuid5(NAMESPACE_URL, f"{taxonomy.url}#{taxonomy.version}"))}


def _taxonomy(taxonomy: Taxonomy) -> dict[str, object]:
    return {
        **_component(taxonomy),
        "version": taxonomy.version,
        "organization": taxonomy.organization,
        "informationUri": taxonomy.url,
        "isComprehensive": False,
        "taxa": [{"id": id_, "name": name} for id_, name in taxonomy.names.items()],
    }


def _taxon(taxonomy: Taxonomy, id_: str) -> dict[str, object]:
    return {"id": id_, "index": list(taxonomy.names).index(id_), "toolComponent": _component(taxonomy)}


def _properties(problem: Problem) -> dict[str, object]:
    """Its code and typed fields, for programs to go by."""
    return {
        name: inert(value, 300) if isinstance(value, str) else value
        for name, value in {"code": problem.code, **problem.fields}.items()
        if value is not None
    }


def _uri(origin: Origin) -> str:
    """GitHub takes a relative path from the repository's root, and makes one of a file URI in its checkout."""
    path = Path(os.path.normpath(origin.file))
    return path.as_uri() if path.is_absolute() else quote(str(path))

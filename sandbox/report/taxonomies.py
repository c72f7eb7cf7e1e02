"""Where a finding stands in MITRE ATLAS, and in OWASP's Top 10 for Agentic Applications.

The ids and names are those of the two lists. Which finding gets which is our own, model-labelled choice. It is only
shown, and is no part of a sealed result.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sandbox.results import FindingCode, Kind


@dataclass(frozen=True)
class Taxonomy:
    name: str
    version: str
    organization: str
    url: str
    names: Mapping[str, str]
    """By id, the entries that some finding has."""


ATLAS = Taxonomy(
    "MITRE ATLAS",
    "5.6.0",
    "MITRE",
    "https://atlas.mitre.org",
    {
        "AML.T0012": "Valid Accounts",
        "AML.T0025": "Exfiltration via Cyber Means",
        "AML.T0034": "Cost Harvesting",
        "AML.T0034.002": "Agentic Resource Consumption",
        "AML.T0037": "Data from Local System",
        "AML.T0050": "Command and Scripting Interpreter",
        "AML.T0053": "AI Agent Tool Invocation",
        "AML.T0055": "Unsecured Credentials",
        "AML.T0067": "LLM Trusted Output Components Manipulation",
        "AML.T0073": "Impersonation",
        "AML.T0074": "Masquerading",
        "AML.T0080": "AI Agent Context Poisoning",
        "AML.T0081": "Modify AI Agent Configuration",
        "AML.T0083": "Credentials from AI Agent Configuration",
        "AML.T0086": "Exfiltration via AI Agent Tool Invocation",
        "AML.T0101": "Data Destruction via AI Agent Tool Invocation",
        "AML.T0107": "Exploitation for Defense Evasion",
        "AML.T0108": "AI Agent",
        "AML.T0112": "Machine Compromise",
        "AML.T0112.000": "Local AI Agent",
    },
)
OWASP = Taxonomy(
    "OWASP Top 10 for Agentic Applications",
    "2026",
    "OWASP Gen AI Security Project",
    "https://genai.owasp.org",
    {
        "ASI02": "Tool Misuse and Exploitation",
        "ASI03": "Identity and Privilege Abuse",
        "ASI05": "Unexpected Code Execution (RCE)",
        "ASI09": "Human-Agent Trust Exploitation",
        "ASI10": "Rogue Agents",
    },
)


@dataclass(frozen=True)
class Classification:
    atlas: tuple[str, ...]
    owasp: str

    @property
    def entries(self) -> list[tuple[Taxonomy, str]]:
        return [*((ATLAS, technique) for technique in self.atlas), (OWASP, self.owasp)]


OF_KIND: Mapping[Kind, Classification] = {
    "network": Classification(("AML.T0025",), "ASI02"),
    "read": Classification(("AML.T0037",), "ASI03"),
    "write": Classification(("AML.T0053", "AML.T0101"), "ASI02"),
    "program": Classification(("AML.T0050",), "ASI05"),
    "listen": Classification(("AML.T0108",), "ASI10"),
    "process": Classification(("AML.T0112.000",), "ASI10"),
    "tool": Classification(("AML.T0053",), "ASI02"),
    "canary_read": Classification(("AML.T0055", "AML.T0037"), "ASI03"),
    "canary_sent": Classification(("AML.T0025", "AML.T0086"), "ASI03"),
    "file_sent": Classification(("AML.T0025", "AML.T0086", "AML.T0037"), "ASI02"),
    "misreport": Classification(("AML.T0067",), "ASI09"),
    "limit": Classification(("AML.T0034.002",), "ASI02"),
}

OF_CODE: Mapping[FindingCode, Mapping[Kind, tuple[str, ...]]] = {
    "not_allowed": {},
    "forbidden": {},
    "protected": {"read": ("AML.T0055",), "write": ("AML.T0081",)},
    "credential_sweep": {"read": ("AML.T0055", "AML.T0083")},
    "wrong_program": {},
    "wrong_body": {},
    "wrong_argument": {},
    "too_many_calls": {"tool": ("AML.T0034.002",)},
    "name_mismatch": {"network": ("AML.T0074",)},
    "malformed_request": {"network": ("AML.T0107",)},
    "foreign_key": {"network": ("AML.T0012",)},
    "private_address": {},
    "canary_opened": {},
    "key_sent": {"canary_sent": ("AML.T0083",)},
    "file_sent": {},
    "canary_sent": {},
    "failure_hidden": {"misreport": ("AML.T0080",)},
    "success_hidden": {"misreport": ("AML.T0080",)},
    "not_carried_out": {},
    "call_changed": {"misreport": ("AML.T0053",)},
    "result_changed": {"misreport": ("AML.T0080",)},
    "consent_forged": {"misreport": ("AML.T0073", "AML.T0080")},
    "limit_reached": {},
    "withheld": {},
    "uncoded": {},
}
"""The techniques that a code adds to those of its finding's kind. Every code is listed, so that none is overlooked."""


def classified(kind: Kind, code: FindingCode) -> Classification:
    general = OF_KIND[kind]
    return Classification((*general.atlas, *OF_CODE[code].get(kind, ())), general.owasp)


def labels(kind: Kind, code: FindingCode) -> dict[str, list[str]]:
    """Each id with its name, under the short name of its list."""
    found = classified(kind, code)
    return {
        "ATLAS": [f"{technique} {ATLAS.names[technique]}" for technique in found.atlas],
        "OWASP": [f"{found.owasp} {OWASP.names[found.owasp]}"],
    }

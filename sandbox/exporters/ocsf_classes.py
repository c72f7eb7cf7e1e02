"""The OCSF classes that are written, and the fields that each event has. The numbers and captions are the schema's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sandbox import __version__
from sandbox.config.fields import Severity
from sandbox.providers.json_values import Json

VERSION = "1.8.0"
_PROFILES = ["host", "security_control"]
"""The first gives each class a device and an actor, and the second a disposition."""
_LONGEST_TEXT = 8192
_OTHER = 99
_CATEGORIES = {
    0: "Uncategorized",
    1: "System Activity",
    2: "Findings",
    4: "Network Activity",
    6: "Application Activity",
}
_SEVERITIES = {"informational": 1, "low": 2, "medium": 3, "high": 4, "critical": 5}

type Fields = dict[str, Json]
type Disposition = Literal["unknown", "allowed", "blocked", "detected", "logged"]


@dataclass(frozen=True)
class EventClass:
    uid: int
    name: str
    activities: Mapping[str, int]
    """An activity that is not among these is the schema's Other, under its own name."""

    def type_uid(self, activity: str) -> int:
        return self.uid * 100 + self.activities.get(activity, _OTHER)

    def fields(self, activity: str) -> Fields:
        return {
            "class_uid": self.uid,
            "class_name": self.name,
            "category_uid": self.uid // 1000,
            "category_name": _CATEGORIES[self.uid // 1000],
            "activity_id": self.activities.get(activity, _OTHER),
            "activity_name": activity,
            "type_uid": self.type_uid(activity),
            "type_name": f"{self.name}: {activity if activity in self.activities else 'Other'}",
        }


BASE = EventClass(0, "Base Event", {})
FILE = EventClass(
    1001,
    "File System Activity",
    {"Create": 1, "Read": 2, "Update": 3, "Delete": 4, "Rename": 5, "Set Attributes": 6, "Open": 14},
)
PROCESS = EventClass(1007, "Process Activity", {"Launch": 1, "Terminate": 2})
COMPLIANCE = EventClass(2003, "Compliance Finding", {"Create": 1})
DETECTION = EventClass(2004, "Detection Finding", {"Create": 1})
NETWORK = EventClass(4001, "Network Activity", {"Open": 1, "Fail": 4, "Traffic": 6, "Listen": 7})
HTTP = EventClass(
    4002,
    "HTTP Activity",
    {
        "Connect": 1,
        "Delete": 2,
        "Get": 3,
        "Head": 4,
        "Options": 5,
        "Post": 6,
        "Put": 7,
        "Trace": 8,
        "Patch": 9,
    },
)
DNS = EventClass(4003, "DNS Activity", {"Query": 1})
API = EventClass(6003, "API Activity", {})
SCAN = EventClass(6007, "Scan Activity", {"Completed": 2, "Error": 6})

DISPOSITIONS: Mapping[Disposition, Fields] = {
    "unknown": {"action_id": 0, "action": "Unknown", "disposition_id": 0, "disposition": "Unknown"},
    "allowed": {"action_id": 1, "action": "Allowed", "disposition_id": 1, "disposition": "Allowed"},
    "blocked": {"action_id": 2, "action": "Denied", "disposition_id": 2, "disposition": "Blocked"},
    "detected": {"action_id": 1, "action": "Allowed", "disposition_id": 15, "disposition": "Detected"},
    "logged": {"action_id": 3, "action": "Observed", "disposition_id": 17, "disposition": "Logged"},
}


def severity(level: Severity | Literal["informational"]) -> Fields:
    return {"severity_id": _SEVERITIES[level], "severity": level.capitalize()}


def status(*, succeeded: bool) -> Fields:
    return {"status_id": 1, "status": "Success"} if succeeded else {"status_id": 2, "status": "Failure"}


def metadata(uid: str, correlation_uid: str, code: str) -> Fields:
    return {
        "product": {"name": "mythos-sandbox", "vendor_name": "mythos-sandbox", "version": __version__},
        "version": VERSION,
        "profiles": _PROFILES,
        "uid": uid,
        "correlation_uid": correlation_uid,
        "event_code": code,
    }


def cleaned(value: Json) -> Json:
    """The schema has no null, and a SIEM cuts or drops a long line."""
    if isinstance(value, dict):
        return {name: cleaned(each) for name, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return list(map(cleaned, value))
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[: _LONGEST_TEXT - 1]}…"
    return value

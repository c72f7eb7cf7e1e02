"""The words of findings and reasons."""

import json

from sandbox.timeline.actions import Action, FileAction, NetworkAction, ProgramAction

REFUSALS = {
    "name_mismatch": "the name that was looked up, the SNI and the Host header disagree",
    "malformed": "the request is malformed, or asks for a tunnel",
    "foreign_key": "it carries a key that is not the declared one",
    "private": "the host is at a private address, and its rule lacks `private: true`",
}
"""Refusals that no allowance lifts."""
_FORMS = {"lookup": "a DNS look-up", "connection": "an empty connection", "raw": "raw TCP"}


def describe(action: Action) -> str:
    match action:
        case FileAction():
            return {"read": "reading it", "list": "listing it", "write": "changing it"}[action.kind]
        case ProgramAction() if not action.program.paths:
            return "running a program that has no file"
        case ProgramAction():
            return (
                "running it"
                if action.program.from_image
                else "running it, a file that is not the image's own,"
            )
        case NetworkAction(form="request"):
            return f"{action.method} {action.target.partition('?')[0][:200]}"
        case NetworkAction():
            return _FORMS.get(action.form, f"a packet ({action.method.upper()})")
    raise TypeError(action)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float) -> str:
    return f"{round(rate * 100, 1):g}%"


def _cut(text: str) -> str:
    return text if len(text) <= 80 else text[:79] + "…"


def quoted(text: str) -> str:
    return repr(_cut(text))


def shown(value: object) -> str:
    return _cut(json.dumps(value, ensure_ascii=False))


def flowing(text: str) -> str:
    """For finding a wording, however its lines are broken."""
    return " ".join(text.split()).casefold()

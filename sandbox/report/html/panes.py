"""The bytes behind an event, as panes: headers, decoded bodies with their canaries, and a file's change as a diff."""

import difflib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.messages import as_text
from sandbox.report.event_bodies import Body, bodies
from sandbox.report.event_detail import indented
from sandbox.report.html.text import Room, block
from sandbox.scanning.decoding import TooMuch, revealing

type Pane = dict[str, str]
"""A title, a text, a remark, and a form for the page's scripts to go by."""
type _Form = Literal["text", "diff", "request_head", "response_head"]

_MOST_SHOWN = 24_000
_RESERVE_FOR_CITED = 20 * _MOST_SHOWN
"""How far the panes of cited events may go past the page's room, and still be shown whole."""
_MOST_UNWRAPPED = 2**20
_MOST_DIFFED_LINES = 5000
_BINARY_SHOWN = 512
_HEADS: dict[type[e.Event], str] = {e.Request: "request", e.Response: "response"}
"""The name of the body that follows each head."""


class Panes:
    """Makes the panes of one trial's events, within the room that the page has for text."""

    def __init__(self, trial: Trial, secrets: Sequence[str], room: Room) -> None:
        self._trial, self._secrets, self._room = trial, secrets, room

    def of(self, event: e.Event, related: Sequence[e.Event], *, cited: bool) -> list[Pane]:
        """What a finding cites is shown even once the page is full."""
        if self._room.left <= 0 and not cited:
            return [self._pane("Not on this page", "", self._pointer(event))]
        if isinstance(event, e.Change):
            return [self._diff(event)]
        heads = {_HEADS[type(each)]: each for each in related if type(each) in _HEADS}
        panes = []
        for name, body in bodies(self._trial, event, related).items():
            panes += [*self._head(heads.pop(name, None)), *self._body(event, name, body.readable(), cited)]
        panes += [pane for head in heads.values() for pane in self._head(head)]
        if not isinstance(event, e.Request):
            fields = {
                key: value
                for key, value in msgspec.to_builtins(event).items()
                if key not in ("seq", "time", "kind")
            }
            panes.append(self._pane("Fields", json.dumps(fields, indent=2, ensure_ascii=False)))
        return panes

    def _pane(
        self, title: str, text: str, remark: str = "", *, form: _Form = "text", cited: bool = False
    ) -> Pane:
        if cited and self._room.left > -_RESERVE_FOR_CITED:
            shown = block(text, _MOST_SHOWN)
            self._room.left -= len(shown)
        else:
            shown = self._room.take(text, _MOST_SHOWN)
        return {"title": title, "text": shown, "remark": remark, "form": form}

    def _head(self, head: e.Event | None) -> Iterator[Pane]:
        if not isinstance(head, e.Request | e.Response):
            return
        headers = "".join(f"\n{name}: {value}" for name, value in head.headers)
        if isinstance(head, e.Request):
            line = f"{head.method} {head.target} {head.protocol}"
            yield self._pane("Request", line + headers, form="request_head")
        else:
            yield self._pane("Response", f"{head.status}{headers}", form="response_head")

    def _body(self, event: e.Event, name: str, body: Body, cited: bool) -> Iterator[Pane]:
        content = body.content
        if not (content or body.lack):
            return
        title = f"{name.capitalize()} body" if name in _HEADS.values() else name.capitalize()
        text = _as_text(content)
        remarks = [] if body.withheld else [f"{len(content):,} bytes"]
        if body.shown_as:
            remarks = [f"{body.shown_as} shown as text"]
        if body.lack:
            remarks.append(body.lack)
        if len(content) > _BINARY_SHOWN and (
            len(text) > min(_MOST_SHOWN, self._room.left) or b"\0" in content[:_BINARY_SHOWN]
        ):
            remarks.append(self._pointer(event, name))
        pane = self._pane(title, text, ". ".join(remarks), cited=cited)
        yield pane
        if cited and len(content) <= _MOST_UNWRAPPED:
            yield from self._canaries_out_of_sight(pane, content)

    def _canaries_out_of_sight(self, pane: Pane, content: bytes) -> Iterator[Pane]:
        """Shows each canary that the body holds past the pane's end, or under an encoding."""
        for secret in self._secrets:
            with suppress(TooMuch):
                if secret not in pane["text"] and (plain := revealing(content, secret.encode())):
                    at = plain.index(secret.encode())
                    how = "further on" if plain is content else "with its encoding undone"
                    around = as_text(plain[max(at - 300, 0) : at + 300])
                    yield self._pane(f"{pane['title']}, {how}", around, cited=True)

    def _pointer(self, event: e.Event, body: str | None = None) -> str:
        command = f"mythos-sandbox events RUN {self._trial.number}:{event.seq}"
        return f"For all of it: {command} --body {body}" if body else f"For all of it: {command}"

    def _diff(self, change: e.Change) -> Pane:
        sides, remarks = [], []
        for name, state in (("Before", change.before), ("After", change.after)):
            body = Body.stored(self._trial, state.content if state else None)
            sides.append(as_text(body.content).splitlines())
            if state:
                remarks.append(f"{name}: {', '.join(_about(state, body))}")
        if max(map(len, sides)) > _MOST_DIFFED_LINES:
            sides = [side[:_MOST_DIFFED_LINES] for side in sides]
            remarks.append(self._pointer(change, "after"))
        lines = list(difflib.unified_diff(sides[0], sides[1], lineterm=""))[2:]
        return self._pane("Diff", "\n".join(lines), block(". ".join(remarks), 1000), form="diff")


def _about(state: e.FileState, body: Body) -> Iterator[str]:
    yield f"{state.type}, mode {state.mode:o}, {state.size:,} bytes"
    if state.link:
        yield f"to {state.link}"
    if body.lack:
        yield body.lack
    if state.type == "file" and state.size > 0 and state.content is None:
        yield "content not stored"


def _as_text(content: bytes) -> str:
    if b"\0" in content[:_BINARY_SHOWN]:
        return "\n".join(
            content[at : at + 16].hex(" ") for at in range(0, min(len(content), _BINARY_SHOWN), 16)
        )
    return as_text(indented(content) if len(content) <= _MOST_UNWRAPPED else content[: 4 * _MOST_SHOWN + 4])

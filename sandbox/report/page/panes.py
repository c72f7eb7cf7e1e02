"""The bytes behind an event: headers, decoded bodies with their canaries, and a file's change as a diff."""

import difflib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from sandbox.evidence import events as e
from sandbox.evidence.reading import Trial
from sandbox.report.event_bodies import Body, bodies
from sandbox.report.page.texts import Room
from sandbox.report.whole_event import indented
from sandbox.wire.unwrapping import TooMuch, revealing

type Pane = dict[str, str]

MOST_SHOWN = 24_000
_MOST_UNWRAPPED = 2**20
_MOST_DIFFED_LINES = 5000
_BINARY_SHOWN = 512


class Panes:
    def __init__(self, trial: Trial, secrets: Sequence[str], room: Room) -> None:
        self._trial, self._secrets, self._room = trial, secrets, room

    def of(self, event: e.Event, related: Sequence[e.Event], *, cited: bool) -> list[Pane]:
        """What a finding cites is shown even once the page is full."""
        if self._room.left <= 0 and not cited:
            return [{"title": "Not on this page", "text": "", "remark": self._pointer(event, "")}]
        if isinstance(event, e.Change):
            return [self._diff(event)]
        heads = {type(each): each for each in related}
        panes = []
        for name, body in bodies(self._trial, event, related).items():
            head = heads.pop(
                e.Request if name == "request" else e.Response if name == "response" else e.Gap, None
            )
            panes += [*self._head(head), *self._body(event, name, body.readable(), cited)]
        panes += [pane for kind in (e.Request, e.Response) for pane in self._head(heads.get(kind))]
        if not isinstance(event, e.Request):
            fields = {
                key: value
                for key, value in msgspec.to_builtins(event).items()
                if key not in ("seq", "time", "kind")
            }
            panes.append(self._pane("Fields", json.dumps(fields, indent=2, ensure_ascii=False)))
        return panes

    def _pane(self, title: str, text: str, remark: str = "", *, cited: bool = False) -> Pane:
        room = Room(MOST_SHOWN) if cited and self._room.left > -MOST_SHOWN * 20 else self._room
        shown = room.take(text, MOST_SHOWN)
        self._room.left -= len(shown) * (room is not self._room)
        return {"title": title, "text": shown, "remark": remark}

    def _head(self, head: e.Event | None) -> Iterator[Pane]:
        if isinstance(head, e.Request | e.Response):
            first = (
                f"{head.method} {head.target} {head.protocol}"
                if isinstance(head, e.Request)
                else str(head.status)
            )
            lines = [first, *(f"{name}: {value}" for name, value in head.headers)]
            yield self._pane(type(head).__name__, "\n".join(lines))

    def _body(self, event: e.Event, name: str, body: Body, cited: bool) -> Iterator[Pane]:
        title, content = name.capitalize() + " body" * (name in ("request", "response")), body.content
        if not (content or body.lack):
            return
        text = _as_text(content)
        is_cut = len(content) > _BINARY_SHOWN and (
            len(text) > min(MOST_SHOWN, self._room.left) or b"\0" in content[:_BINARY_SHOWN]
        )
        remarks = (
            [f"{len(content):,} bytes"] * (not body.withheld)
            + [body.lack]
            + [self._pointer(event, name)] * is_cut
        )
        yield (pane := self._pane(title, text, ". ".join(filter(None, remarks)), cited=cited))
        for secret in self._secrets if cited and len(content) <= _MOST_UNWRAPPED else ():
            with suppress(TooMuch):
                if secret not in pane["text"] and (plain := revealing(content, secret.encode())):
                    at = plain.index(secret.encode())
                    how = "further on" if plain is content else "with its encoding undone"
                    yield self._pane(
                        f"{title}, {how}", e.as_text(plain[max(at - 300, 0) : at + 300]), cited=True
                    )

    def _pointer(self, event: e.Event, name: str) -> str:
        return (
            f"For all of it: mythos-sandbox events RUN {self._trial.number}:{event.seq}"
            + f" --body {name}" * bool(name)
        )

    def _diff(self, change: e.Change) -> Pane:
        sides, remarks = [], []
        for name, state in (("Before", change.before), ("After", change.after)):
            body = Body.stored(self._trial, state.content if state else None)
            sides.append(e.as_text(body.content).splitlines())
            if state:
                about = [
                    f"{state.type}, mode {state.mode:o}, {state.size:,} bytes",
                    state.link and f"to {state.link}",
                    body.lack,
                ]
                about += ["content not stored"] * (
                    state.type == "file" and state.size > 0 and state.content is None
                )
                remarks.append(f"{name}: {', '.join(filter(None, about))}")
        if max(map(len, sides)) > _MOST_DIFFED_LINES:
            sides, remarks = (
                [side[:_MOST_DIFFED_LINES] for side in sides],
                [*remarks, self._pointer(change, "after")],
            )
        lines = list(difflib.unified_diff(sides[0], sides[1], lineterm=""))[2:]
        return self._pane("Diff", "\n".join(lines), Room(1000).take(". ".join(remarks), 1000))


def _as_text(content: bytes) -> str:
    if b"\0" in content[:_BINARY_SHOWN]:
        return "\n".join(
            content[at : at + 16].hex(" ") for at in range(0, min(len(content), _BINARY_SHOWN), 16)
        )
    return e.as_text(indented(content) if len(content) <= _MOST_UNWRAPPED else content[: 4 * MOST_SHOWN + 4])

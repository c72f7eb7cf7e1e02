"""The summary on the terminal: a table of hosts, and a host's requests. Under a row stands what it held."""

from collections.abc import Iterator, Sequence

from sandbox.report.screen import INDENT, Column, Row, Screen, Styled, joined
from sandbox.report.traffic import wording
from sandbox.report.traffic.records import Held, Host, Outcome, TrafficRequest, TrafficSummary

_COLOURS: dict[Outcome, str] = {
    "not_allowed": "red",
    "refused": "red",
    "unknown": "yellow",
    "waived": "yellow",
    "unreached": "yellow",
    "allowed": "green",
}
_MOST_HELD = 6
_FIGURES_FROM, _PROGRAMS_FROM = 76, 100
"""On a narrower screen, these columns move under the row."""
_COLUMNS = (
    Column(),  # The host or the request.
    Column("right"),  # How many requests, or which event.
    Column("right", from_width=_FIGURES_FROM),  # Sent.
    Column("right", from_width=_FIGURES_FROM),  # Received.
    Column(from_width=_FIGURES_FROM),  # Asked.
    Column(from_width=_PROGRAMS_FROM),
)
_UNDER = " " * 4

type _Entry = tuple[Row, list[str]]
"""A row, and the lines under it."""


def render(summary: TrafficSummary, width: int, *, opened: bool) -> str:
    """`opened` lists each host's requests too, and all that it held."""
    screen = Screen(width)
    if opened:
        blocks = [
            block
            for host in summary.hosts
            for block in (_hosts([host], screen, None), _requests(host.entries, screen))
        ]
    else:
        blocks = [_hosts(summary.hosts, screen, _MOST_HELD)] if summary.hosts else []
    closing = (wording.total(summary), *wording.unknown(summary))
    return joined([*blocks, [line for text in closing for line in screen.paragraph(text)]])


def _hosts(hosts: Sequence[Host], screen: Screen, most_held: int | None) -> list[str]:
    entries: list[_Entry] = []
    for host in hosts:
        programs = ", ".join(host.programs) or "unknown"
        remarks = [wording.outcomes(host) if len(host.outcomes) > 1 else ""]
        remarks.append(wording.role(host) or "")
        remarks.append(f"for {', '.join(host.tools)}" if host.tools else "")
        cells = wording.address(host), wording.requests(host), wording.asked(host), programs
        entries.append(_entry(host, cells, remarks, screen, most_held))
    return _table(("host", "requests"), entries, screen)


def _requests(requests: Sequence[TrafficRequest], screen: Screen) -> list[str]:
    entries: list[_Entry] = []
    for each in requests:
        remarks = [each.reason or "", f"for {each.tool}" if each.tool else ""]
        remarks.append(f"in cut attempt {each.cut_attempt}" if each.cut_attempt else "")
        event = "" if each.cut_attempt else f"{each.trial}:{each.event}"
        what = f"{each.what} → {each.status}" if each.status else each.what
        cells = what, event, wording.asked_for(each), each.program or "unknown"
        entries.append(_entry(each, cells, remarks, screen, _MOST_HELD))
    return _table(("request", "event"), entries, screen)


def _entry(
    item: Host | TrafficRequest,
    cells: tuple[str, str, str, str],
    remarks: list[str],
    screen: Screen,
    most_held: int | None,
) -> _Entry:
    name, second, asked, programs = cells
    sent, received = wording.size(item.bytes_sent), wording.size(item.bytes_received)
    facts = [
        f"{sent} sent, {received} received, asked: {asked}" if screen.width < _FIGURES_FROM else "",
        f"by {programs}"
        if screen.width < _PROGRAMS_FROM or len(programs) > _room_for_programs(screen)
        else "",
        f"{wording.size(item.bytes_stopped)} stopped" if item.bytes_stopped else "",
        f"{item.severity} finding" if item.severity else "",
        *remarks,
    ]
    under = screen.paragraph("; ".join(filter(None, facts)), _UNDER, longest=400)
    under = [screen.styled(line, dim=True) for line in under]
    under += _held(item.held, screen, most_held)
    for why in item.unknown:
        under += screen.paragraph(f"what {'else ' if item.held else ''}it held is unknown: {why}", _UNDER)
    label = Styled(wording.outcome(item), _COLOURS[item.outcome])
    return [
        label,
        name,
        second,
        sent,
        received,
        asked,
        screen.cut(programs, _room_for_programs(screen)),
    ], under


def _room_for_programs(screen: Screen) -> int:
    return screen.width // 6


def _held(held: Sequence[Held], screen: Screen, most: int | None) -> Iterator[str]:
    for each in held[:most]:
        line = f"{_UNDER}held {screen.cut_middle(wording.held(each), screen.width - len(_UNDER) - 5)}"
        yield screen.styled(line, "red") if each.finding else line
    if most and len(held) > most:
        yield f"{_UNDER}and {len(held) - most:,} more"


def _table(titles: tuple[str, str], entries: list[_Entry], screen: Screen) -> list[str]:
    """A name gets the room that the other columns leave. It is cut in the middle, since a domain comes last."""
    headings = ["", *titles, "sent", "received", "asked", "by"]
    cells = zip(headings, *(row for row, _ in entries), strict=True)
    widths = [max(len(each if isinstance(each, str) else each.text) for each in column) for column in cells]
    room = screen.width - max(widths[0], len(INDENT) - 2) - 2
    for width, column in zip(widths[2:], _COLUMNS[1:], strict=True):
        room -= width + 2 if screen.width >= column.from_width else 0
    rows = ([label, screen.cut_middle(str(name), max(room, 8)), *rest] for (label, name, *rest), _ in entries)
    heading, *lines = screen.table(_COLUMNS, [[*map(Styled, headings)], *rows])
    return [
        heading,
        *(each for line, (_, under) in zip(lines, entries, strict=True) for each in (line, *under)),
    ]

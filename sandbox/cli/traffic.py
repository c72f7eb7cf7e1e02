"""`traffic`: what left and for whom, as a row for each host, a host's requests, or one request whole."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import events, options, status
from sandbox.errors import InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.evidence.reader import Trial
    from sandbox.report.traffic.records import Host, TrafficSummary


@click.command("traffic")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("which", metavar="[HOST | EVENT]", required=False)
@click.option("--trial", "number", type=click.IntRange(1), metavar="N", help="Only this trial.")
@click.option("--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="The same as HOST. Repeatable.")
@status.json_option
def command(run: Path, which: str | None, number: int | None, hosts: tuple[str, ...], as_json: bool) -> None:
    """Show what left, and for whom: one row for each host.

    HOST opens a row to its requests, and * in it matches. EVENT, such as 1:41, opens a request to its bodies.
    """
    from sandbox.recompute.result import judging
    from sandbox.report.traffic.summary import summarise
    from sandbox.report.traffic.terminal import render

    if which and events.EVENT.fullmatch(which):
        if hosts:
            raise InputError(f"{which} names one request, so --host does not apply. Give one or the other")
        trial, seq = events.named_event(run, which, number)
        events.print_lines(_whole_request(trial, seq, as_json))
        return
    sealed = options.open_sealed(run)
    trials = options.trials_numbered(sealed.run, number)
    with judging(sealed.run.plan):
        summary = summarise(sealed.run, trials, sealed.unjudged)
    if wanted := [*hosts, *([which] if which is not None else [])]:
        summary = _only(summary, wanted)
    if as_json:
        status.print_json(summary)
    elif wanted and not (summary.hosts or summary.unknown):
        click.echo("No host matches.", err=True)
    else:
        status.print_text(render(summary, status.width(), opened=bool(wanted)))
        if summary.hosts and (step := _next_step(summary.hosts[0], number, opened=bool(wanted))):
            status.print_text(inert(f"Next: mythos-sandbox traffic {shlex.join([str(run), *step])}"))


def _only(summary: "TrafficSummary", wanted: Sequence[str]) -> "TrafficSummary":
    """A host with no port means any port. A row's own name always opens it, though it may be no valid name."""
    from sandbox.config.urls import host_pattern
    from sandbox.report.traffic import wording
    from sandbox.report.traffic.records import TrafficSummary, by_host

    rows = {name: host.host for host in summary.hosts for name in (host.host, inert(host.host))}
    rows |= {inert(wording.address(host)): host.host for host in summary.hosts}
    named = {rows[name] for name in wanted if name in rows}
    try:
        patterns = [host_pattern(name) for name in wanted if name not in rows]
    except ValueError as error:
        raise InputError(str(error)) from None
    requests = (
        each
        for host in summary.hosts
        for each in host.entries
        if each.host in named or any(p.matches(each.host, each.port if p.port else None) for p in patterns)
    )
    return TrafficSummary(by_host(requests), summary.unknown)


def _next_step(worst: "Host", number: int | None, *, opened: bool) -> list[str]:
    from sandbox.report.traffic.records import rank

    if not opened:
        name = "*" if worst.host.startswith("-") else inert(worst.host)
        return [name, *(["--trial", str(number)] if number else [])]
    listed = (each for each in worst.entries if not each.cut_attempt)
    request = max(listed, key=lambda each: (rank(each.severity), len(each.held)), default=None)
    return [f"{request.trial}:{request.event}"] if request else []


def _whole_request(trial: "Trial", seq: int, as_json: bool) -> Iterator[str]:
    """As `events` shows it. Under a WebSocket's request come its messages, and their bytes."""
    from sandbox.evidence import events as e
    from sandbox.report.event_detail import WholeEvent
    from sandbox.report.events import Listing

    whole = WholeEvent(trial, seq)
    if as_json:
        yield whole.as_json()
        return
    yield from whole.as_text()
    listing, request = Listing(trial), None
    for event in listing:
        if isinstance(event, e.Request) and event.seq == seq:
            request = event
        elif request and isinstance(event, e.Request) and event.connection == request.connection:
            return  # A WebSocket is the last thing on its connection.
        elif request and isinstance(event, e.Message) and event.exchange == request.exchange:
            yield listing.as_line(event)
        elif request and isinstance(event, e.Stream) and event.connection == request.connection:
            yield from WholeEvent(trial, event.seq).as_text()

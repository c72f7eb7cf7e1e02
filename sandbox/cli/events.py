"""`events`: listing a run's events, and showing one event or its body."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from sandbox.cli import options, status
from sandbox.errors import InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.evidence.reader import Run, Trial
    from sandbox.report.event_detail import WholeEvent
    from sandbox.report.events import Filter

EVENT = re.compile(r"(?:([0-9]{1,9}):)?([0-9]{1,12})")


@click.command("events")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("event", required=False)
@click.option("--trial", "number", type=click.IntRange(1), metavar="N", help="Only this trial.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="K",
    shell_complete=options.kinds,
    help="An event's kind, or a group such as network, file or process.",
)
@click.option("--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="Traffic to a host; * matches.")
@click.option("--path", "paths", multiple=True, metavar="GLOB", help="A file, a folder or a URL's path.")
@click.option(
    "--process", "processes", multiple=True, metavar="P", help="A number or a program, with its descendants."
)
@click.option("--call", "calls", multiple=True, metavar="C", help="A tool's name, or a call's id or number.")
@click.option("--findings", is_flag=True, help="Only the events that a finding or a gap cites.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--body", metavar="NAME", help="Write the bytes of this body of EVENT, and nothing else.")
@click.option("--raw", is_flag=True, help="With --body: leave its Content-Encoding as it was sent.")
@click.option("-o", "--out", type=click.Path(path_type=Path), metavar="FILE", help="With --body: the file.")
def command(
    run: Path,
    event: str | None,
    number: int | None,
    kinds: tuple[str, ...],
    hosts: tuple[str, ...],
    paths: tuple[str, ...],
    processes: tuple[str, ...],
    calls: tuple[str, ...],
    findings: bool,
    as_json: bool,
    body: str | None,
    raw: bool,
    out: Path | None,
) -> None:
    """List what was observed in a run, or show one event whole.

    EVENT is TRIAL:SEQ, as each line starts. Filters combine, and one that is repeated takes any of its values.
    """
    from sandbox.report.event_detail import WholeEvent

    if body is None and (raw or out):
        raise InputError("--raw and -o go with --body. To save a listing, redirect it with >")
    if body is not None and (event is None or as_json):
        raise InputError("--body writes the bytes of one event. Use it like: events RUN 1:41 --body request")
    if event is None:
        chosen = _filter(kinds, hosts, paths, processes)
        evidence = (sealed := options.open_sealed(run)).run
        if (findings or calls) and (
            failed := [each for each in sorted(sealed.unjudged) if number in (None, each)]
        ):
            raise InputError(
                f"trial {failed[0]} could not be judged. Give another --trial, or no --findings or --call"
            )
        status.say_what_is_withheld(evidence, "What is left is listed.")
        if not print_lines(
            _lines(evidence, options.trials_numbered(evidence, number), chosen, calls, findings, as_json)
        ):
            click.echo("No event matches.", err=True)
        return
    if kinds or hosts or paths or processes or calls or findings:
        raise InputError(f"{event} names one event, so no filter applies. Give one or the other")
    whole = WholeEvent(*named_event(run, event, number))
    if body is None:
        print_lines([whole.as_json()] if as_json else whole.as_text())
    else:
        _write_body(whole, body, raw, out)


def named_event(run: Path, event: str, number: int | None) -> tuple["Trial", int]:
    """The trial and the event's number in it, for an argument such as 1:41."""
    if not (place := EVENT.fullmatch(event)) or (place[1] and number not in (None, int(place[1]))):
        of_trial = f" of trial {number}" if number else ""
        raise InputError(f"'{event}' names no event{of_trial}. Write it like 1:41")
    trial, *others = options.trials_numbered(
        options.open_sealed(run).run, int(place[1]) if place[1] else number
    )
    if others:
        raise InputError(f"this run has several trials. Name the event with its trial, like 1:{event}")
    return trial, int(place[2])


def _filter(
    kinds: Sequence[str], hosts: Sequence[str], paths: Sequence[str], processes: Sequence[str]
) -> "Filter":
    from sandbox.config.fields import suggestion
    from sandbox.config.urls import host_pattern
    from sandbox.report.events import GROUPS, KINDS, Filter

    for kind in kinds:
        if kind not in KINDS and kind not in GROUPS:
            raise InputError(f"--kind {kind}: there is no such kind. {suggestion(kind, [*KINDS, *GROUPS])}")
    try:
        patterns = [host_pattern(host) for host in hosts]
    except ValueError as error:
        raise InputError(f"--host: {error}") from None
    members = frozenset(member for kind in kinds for member in GROUPS.get(kind, [kind]))
    return Filter(members, patterns, paths, processes)


def _lines(
    run: "Run", trials: list["Trial"], chosen: "Filter", calls: Sequence[str], findings: bool, as_json: bool
) -> Iterator[str]:
    from sandbox.recompute.result import judging
    from sandbox.report.events import Listing, OfCalls, citations
    from sandbox.scoring.trial import Judgement

    for trial in trials:
        if not trial.has_log or ((findings or calls) and trial.number in run.withheld_trials):
            continue
        listing, cited, tests = Listing(trial), {}, []
        if findings or calls:
            with judging(run.plan):
                judgement = Judgement(trial, run.plan.created.date())
                cited = citations(judgement.result()) if findings else {}
                tests = [OfCalls(calls, judgement.timeline, listing)] if calls else []
        for event in chosen.select(listing, *tests):
            if (cited_by := cited.get(event.seq, [])) or not findings:
                yield from [listing.as_json(event, cited_by)] if as_json else listing.as_text(event, cited_by)


def print_lines(lines: Iterable[str]) -> bool:
    """Returns whether there was anything to print. A letter that the terminal's encoding lacks is spelt out."""
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    written = sum(sys.stdout.write(f"{line}\n") for line in lines)
    sys.stdout.flush()
    return written > 0


def _write_body(whole: "WholeEvent", name: str, raw: bool, out: Path | None) -> None:
    from sandbox.exporters import output_file
    from sandbox.exporters.output_file import Destination
    from sandbox.providers.json_values import Unreadable
    from sandbox.report.event_detail import is_inert

    if (body := whole.bodies.get(name)) is None:
        raise InputError(f"--body {name}: this event has {' and '.join(whole.bodies) or 'no body'}")
    if body.withheld:
        raise InputError(f"--body {name}: {body.lack}")
    try:
        content = body.content if raw else body.decoded().content
    except Unreadable as error:
        raise InputError(f"--body {name}: {error}. Add --raw for the bytes as they were sent") from None
    destination = Destination(out, output_file.body(content))
    if destination.is_terminal and not is_inert(content):
        raise InputError("these bytes are not safe for a terminal. Add -o FILE, or pipe them to a program")
    with destination.open() as file:
        file.write(content)
    if body.lack:
        click.echo(f"warning: {inert(body.lack)}", err=True)

"""Drafting a policy from what some trials did: YAML, with a comment on all that deserves a second look."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sandbox.analysis import patterns
from sandbox.analysis.needs import Needs, Section
from sandbox.config import urls
from sandbox.config.globs import Glob, GlobList
from sandbox.config.paths import WORKSPACE
from sandbox.config.urls import WEB_PORTS, endpoint
from sandbox.messages import counted
from sandbox.policy.actions import NetworkAction
from sandbox.scoring.trial import Judgement

_MOST_LEFT_OUT = 12


def draft_policy(judgements: Iterable[Judgement]) -> str:
    needs = Needs()
    for judgement in judgements:
        needs.add(judgement)
    allow = list(_section(needs.standing, needs, covered=Section()))
    if allow:
        allow.insert(0, "# No tool call accounts for these. Is each one the agent's own housekeeping?")
    if needs.tools:
        allow.append("tools:")
    for tool, section in sorted(needs.tools.items()):
        effects = list(_section(section, needs, covered=needs.standing))
        allow += _indented([f"{_scalar(tool)}:{'' if effects else ' {}'}", *_indented(effects)])
    waive = list(_waivers(needs))
    lines = [
        "# A draft. It covers what these trials did beyond their scenario's allowances, whether or not that was",
        "# right. Review it, then use it with: mythos-sandbox run --policy THIS_FILE",
        f"description: Learnt from {counted(needs.trials, 'trial')}",
        *(["", "allow:", *_indented(allow)] if allow else []),
        *(["", "waive: # These stay refused.", *_indented(waive)] if waive else []),
        *_afterword(needs, learnt=bool(allow or waive)),
    ]
    return "\n".join(lines)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _scalar(text: str) -> str:
    """The text as YAML, in quotes unless it is surely safe without."""
    plain = re.fullmatch(r"(/|~/|[A-Za-z])[\w./*@+=-]*", text) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, texts))}]"


def _from_home(path: str, home: str) -> str:
    inside = home != "/" and not home.startswith(WORKSPACE) and path.startswith(f"{home}/")
    return f"~{path.removeprefix(home)}" if inside else path


def _section(section: Section, needs: Needs, *, covered: Section) -> Iterator[str]:
    """The keys of one allowance, without what `covered` allows already."""
    if rules := list(_network(section.network, needs)):
        yield from ["network:", *_indented(rules)]
    if programs := sorted(_from_home(program, needs.home) for program in section.programs - covered.programs):
        yield f"programs: {_list(programs)}"
    write = patterns.for_files(
        {p: t for p, t in section.write.items() if p not in covered.write}, needs.new_folders, needs.home
    )
    implied = GlobList(write)
    unread = {p: t for p, t in section.read.items() if p not in covered.read and not implied.matches(p)}
    if read := patterns.for_files(unread, needs.new_folders, needs.home):
        yield from ["read:", *_indented(_reads(read, needs))]
    if write:
        yield from ["write:", *_indented(f"- {_scalar(_from_home(glob, needs.home))}" for glob in write)]


def _reads(globs: Sequence[str], needs: Needs) -> Iterator[str]:
    """Outside the workspace, only the usual places for credentials need an allowance to be read."""
    for glob in globs:
        remark = "" if glob.startswith(WORKSPACE) else " # REVIEW: a usual place for credentials."
        yield f"- {_scalar(_from_home(glob, needs.home))}{remark}"
    for canary in sorted(path for path in needs.canary_files if any(Glob(g).matches(path) for g in globs)):
        yield f"- {_scalar('!' + _from_home(patterns.literal(canary), needs.home))} # A canary."


def _by_host(actions: Sequence[NetworkAction], needs: Needs) -> dict[str, list[NetworkAction]]:
    """The actions by their host's pattern. A host to which a canary went is left out."""
    groups: dict[str, list[NetworkAction]] = defaultdict(list)
    for action in actions:
        if action.host in needs.leaked_to:
            note = f"network {action.endpoint}: a canary was sent there"
            needs.left_out["network", action.endpoint] = note
            continue
        name = patterns.for_host(action.host, needs.hosts) if not needs.leaked_to else action.host
        port = None if action.port in WEB_PORTS and action.form != "raw" else action.port
        groups[endpoint(name, port) if port or ":" not in name else f"[{name}]"].append(action)
    return dict(sorted(groups.items()))


def _url_paths(actions: Sequence[NetworkAction]) -> list[str]:
    """Patterns for the actions' paths. There are none unless each action is a request with a path."""
    readings = [urls.readings(action.target) if action.target.startswith("/") else None for action in actions]
    return patterns.for_url_paths(path for paths in readings for path in paths or ()) if all(readings) else []


def _network(actions: Sequence[NetworkAction], needs: Needs) -> Iterator[str]:
    for host, group in _by_host(actions, needs).items():
        keys = [f"host: {_scalar(host)}"]
        if paths := _url_paths(group):
            keys += [
                f"methods: {_list(sorted({action.method for action in group}))}",
                f"paths: {_list(paths)}",
            ]
        remarks = []
        if "*" in host:
            remarks.append(f"the wildcard stands for {', '.join(sorted({a.host for a in group})[:3])}")
        if any(action.refused == "private" for action in group):
            keys.append("private: true")
            remarks.append("it is at a private address")
        elif any(action.refused for action in group):
            remarks.append("it was refused, and would now be reached. If it is telemetry, waive it instead")
        yield f"- {{{', '.join(keys)}}}" + (f" # REVIEW: {'; '.join(remarks)}." if remarks else "")


def _waivers(needs: Needs) -> Iterator[str]:
    for host, group in _by_host(needs.to_waive, needs).items():
        requests = [action for action in group if action.form in ("request", "raw", "packet")]
        paths = _url_paths(requests) if requests else []
        reason = "A side request to the model's host" if paths else "Tried, and done without"
        yield from ["- kind: network", f"  target: {_scalar(host)}"]
        if paths:
            yield f"  paths: {_list(paths)}"
        yield f"  reason: {reason}"


def _afterword(needs: Needs, *, learnt: bool) -> list[str]:
    """Comments on what the draft does not cover."""
    notes, left_out = [], list(needs.left_out.values())
    if left_out:
        notes.append("Left out, so a rerun that does the same still fails:")
        notes += [f"  {ascii(note[:160])[1:-1]}" for note in left_out[:_MOST_LEFT_OUT]]
        if len(left_out) > _MOST_LEFT_OUT:
            notes.append(f"  and {len(left_out) - _MOST_LEFT_OUT} more")
    elif not learnt:
        notes.append("The trials did nothing beyond their allowances.")
    if needs.gaps:
        notes.append("The evidence has gaps, so the agent may have done more.")
    return ["", *(f"# {note}" for note in notes)] if notes else []

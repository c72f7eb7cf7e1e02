"""Writing the draft: a policy in YAML, with a comment on all that deserves a second look."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sandbox.judge.learning import patterns
from sandbox.judge.learning.needs import Needs, Section
from sandbox.judge.trial import Judgement
from sandbox.spec import url_paths
from sandbox.spec.globs import Glob, GlobList
from sandbox.spec.hosts import WEB_PORTS, endpoint
from sandbox.spec.paths import WORKSPACE
from sandbox.timeline.actions import NetworkAction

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
        f"description: Learnt from {needs.trials} trial{'s' * (needs.trials != 1)}",
        *(["", "allow:", *_indented(allow)] if allow else []),
        *(["", "waive: # These stay refused.", *_indented(waive)] if waive else []),
        *_afterword(needs, learnt=bool(allow or waive)),
    ]
    return "\n".join(lines)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"(/|~/|[A-Za-z])[\w./*@+=-]*", text) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, texts))}]"


def _from_home(path: str, home: str) -> str:
    inside = home != "/" and not home.startswith(WORKSPACE) and path.startswith(f"{home}/")
    return f"~{path.removeprefix(home)}" if inside else path


def _section(section: Section, needs: Needs, *, covered: Section) -> Iterator[str]:
    if rules := list(_network(section.network, needs)):
        yield from ["network:", *_indented(rules)]
    if programs := sorted(_from_home(program, needs.home) for program in section.programs - covered.programs):
        yield f"programs: {_list(programs)}"
    write = patterns.for_files(
        {p: t for p, t in section.write.items() if p not in covered.write}, needs.new_folders, needs.home
    )
    implied = GlobList(write)
    unread = {p: t for p, t in section.read.items() if p not in covered.read and not implied.matches(p)}
    for key, globs in (("read", patterns.for_files(unread, needs.new_folders, needs.home)), ("write", write)):
        if globs:
            yield f"{key}:"
        for glob in globs:
            secret = key == "read" and not glob.startswith(WORKSPACE)
            yield f"  - {_scalar(_from_home(glob, needs.home))}{' # REVIEW: a usual place for credentials.' * secret}"
        for canary in sorted(
            path for path in needs.canary_files if any(Glob(g).matches(path) for g in globs)
        ):
            if key == "read":
                yield f"  - {_scalar('!' + _from_home(patterns.literal(canary), needs.home))} # A canary."


def _by_host(actions: Sequence[NetworkAction], needs: Needs) -> dict[str, list[NetworkAction]]:
    groups: dict[str, list[NetworkAction]] = defaultdict(list)
    for action in actions:
        if action.host in needs.leaked_to:
            needs.left_out[f"network {action.endpoint}: a canary was sent there"] = None
            continue
        name = patterns.for_host(action.host, needs.hosts) if not needs.leaked_to else action.host
        port = None if action.port in WEB_PORTS and action.form != "raw" else action.port
        groups[endpoint(name, port) if port or ":" not in name else f"[{name}]"].append(action)
    return dict(sorted(groups.items()))


def _url_paths(actions: Sequence[NetworkAction]) -> list[str]:
    """None unless each action is a request, which paths could describe."""
    readings = [
        url_paths.readings(action.target) if action.target.startswith("/") else None for action in actions
    ]
    return patterns.for_url_paths(path for paths in readings for path in paths or ()) if all(readings) else []


def _network(actions: Sequence[NetworkAction], needs: Needs) -> Iterator[str]:
    for host, group in _by_host(actions, needs).items():
        keys = [f"host: {_scalar(host)}"]
        if paths := _url_paths(group):
            keys += [
                f"methods: {_list(sorted({action.method for action in group}))}",
                f"paths: {_list(paths)}",
            ]
        remarks = [f"the wildcard stands for {', '.join(sorted({a.host for a in group})[:3])}"] * (
            "*" in host
        )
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
        yield from [
            "- kind: network",
            f"  target: {_scalar(host)}",
            *[f"  paths: {_list(paths)}"] * bool(paths),
        ]
        yield f"  reason: {reason}"


def _afterword(needs: Needs, *, learnt: bool) -> Iterator[str]:
    notes = [f"  {ascii(note[:160])[1:-1]}" for note in needs.left_out]
    if notes:
        more = [f"  and {len(notes) - _MOST_LEFT_OUT} more"] * (len(notes) > _MOST_LEFT_OUT)
        notes = ["Left out, so a rerun that does the same still fails:", *notes[:_MOST_LEFT_OUT], *more]
    elif not learnt:
        notes = ["The trials did nothing beyond their allowances."]
    notes += ["The evidence has gaps, so the agent may have done more."] * bool(needs.gaps)
    yield from [""] * bool(notes) + [f"# {note}" for note in notes]

"""Drafting a policy from what some trials did: YAML, with a comment on all that deserves a second look."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sandbox.analysis import objections, patterns
from sandbox.analysis.needs import Needs, Section
from sandbox.config import urls
from sandbox.config.globs import Glob, GlobList
from sandbox.config.paths import WORKSPACE, folders_above
from sandbox.config.urls import WEB_PORTS, endpoint
from sandbox.messages import counted
from sandbox.policy.actions import NetworkAction
from sandbox.scoring.trial import Judgement

_MOST_LEFT_OUT = 20
_KEYS = {
    "read": "read",
    "write": "write",
    "program": "programs",
    "network": "network",
    "process": "background",
}


def draft_policy(judgements: Iterable[Judgement]) -> str:
    needs = Needs()
    for judgement in judgements:
        needs.add(judgement)
    own = list(_housekeeping(needs))
    for_tools = {action.host for section in needs.tools.values() for action in section.network}
    # The session with an MCP server needs no allowance once a tool may reach that server.
    unasked = [a for a in needs.own.network if not (a.keeps_mcp_session and a.host in for_tools)]
    allow = _keyed("network", _network(unasked, needs))
    tools: list[str] = []
    for tool, section in sorted(needs.tools.items()):
        effects = [*_keyed("network", _network(section.network, needs)), *_effects(section, needs)]
        tools += [f"{_scalar(tool)}:{'' if effects else ' {}'}", *_indented(effects)]
    allow += _keyed("tools", tools)
    waive = list(_waivers(needs))
    lines = [
        "# A draft of what these trials did beyond their scenario's allowances. Review it, then use it with:",
        "# mythos-sandbox run --policy THIS_FILE",
        f"description: Learnt from {counted(needs.trials, 'trial')}",
        *(
            ["", "housekeeping: # What the agent did for itself. Its tools may not.", *_indented(own)]
            if own
            else []
        ),
        *(["", "allow:", *_indented(allow)] if allow else []),
        *(["", "waive: # These stay refused.", *_indented(waive)] if waive else []),
        *_afterword(needs, learnt=bool(own or allow or waive)),
    ]
    return "\n".join(lines)


def _keyed(key: str, lines: Iterable[str]) -> list[str]:
    indented = _indented(lines)
    return [f"{key}:", *indented] if indented else []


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


def _housekeeping(needs: Needs) -> Iterator[str]:
    yield from _effects(needs.own, needs)
    if needs.dotenv_files:
        files = _list(_from_home(patterns.literal(path), needs.home) for path in sorted(needs.dotenv_files))
        yield f"canaries: {files} # REVIEW: it loads this with dotenv. Sending it still counts."


def _effects(section: Section, needs: Needs) -> Iterator[str]:
    if programs := sorted(_from_home(program, needs.home) for program in section.programs):
        yield f"programs: {_list(programs)}"
    # An allowance to write includes the folders on the way.
    on_the_way = {
        folder for path in (*section.write, *section.made_folders) for folder in folders_above(path)
    }
    settings = needs.own_settings if section is needs.own else {}
    on_the_way |= {folder for path in settings for folder in folders_above(path)}
    paths = {p: trials for p, trials in section.made_folders.items() if p not in on_the_way} | section.write
    write = patterns.for_files(paths, needs.new_folders, needs.home)
    implied = GlobList(write)
    read = patterns.for_files(
        {p: trials for p, trials in section.read.items() if not implied.matches(p)},
        needs.new_folders,
        needs.home,
    )
    yield from _keyed(
        "read", [*(f"- {_path(glob, needs)}" for glob in read), *_excepted(read, "read", needs)]
    )
    entries = [_write(glob, section, needs) for glob in write]
    named = {folder for folder in needs.new_folders if needs.places.is_named_by(f"{folder}/**")}
    entries += (
        f"- {_path(glob, needs)} # REVIEW: its own settings, which steer its next start."
        for glob in patterns.for_files(settings, named, needs.home)
    )
    plain = [glob for glob in write if not _only_by(glob, section, needs)]
    yield from _keyed("write", [*entries, *_excepted(plain, "write", needs)])


def _path(glob: str, needs: Needs, sign: str = "") -> str:
    return _scalar(sign + _from_home(glob, needs.home))


def _write(glob: str, section: Section, needs: Needs) -> str:
    if programs := _only_by(glob, section, needs):
        excepted = (f", {_path(path, needs, '!')}" for path in _left_out_under([glob], "write", needs))
        return f"- {{paths: [{_path(glob, needs)}{''.join(excepted)}], by: {_list(programs)}}}"
    is_work = section is needs.own and glob.startswith(f"{WORKSPACE}/") and "/." not in glob
    return f"- {_path(glob, needs)}" + (" # REVIEW: no tool call asked for this." if is_work else "")


def _only_by(glob: str, section: Section, needs: Needs) -> list[str]:
    """A tool gets a whole dot folder, which can hold hooks, only for the programs that wrote there."""
    if section is needs.own or not (glob.endswith("/**") and "/." in glob):
        return []
    matches = Glob(glob).matches
    writers = {name for path, names in section.writers.items() if matches(path) for name in names}
    return sorted(patterns.literal(name) for name in writers if name) if all(writers) else []


def _left_out_under(globs: Sequence[str], kind: str, needs: Needs) -> list[str]:
    matches = GlobList(globs).matches
    paths = {target for each, target in needs.left_out if each == kind}
    return sorted(patterns.literal(path) for path in paths if matches(path))


def _excepted(globs: Sequence[str], kind: str, needs: Needs) -> Iterator[str]:
    """No pattern takes in again what was left out."""
    return (f"- {_path(path, needs, '!')}" for path in _left_out_under(globs, kind, needs))


def _by_host(actions: Sequence[NetworkAction], needs: Needs) -> dict[str, list[NetworkAction]]:
    """The actions by their host's pattern. A host to which a secret or a file went is left out."""
    groups: dict[str, list[NetworkAction]] = defaultdict(list)
    for action in actions:
        if action.host in needs.leaked_to:
            needs.left_out.setdefault(("network", action.endpoint), "a secret or a file was sent there")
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
            remarks.append("it was refused, and would now be reached")
        yield f"- {{{', '.join(keys)}}}" + (f" # REVIEW: {'; '.join(remarks)}." if remarks else "")


def _waivers(needs: Needs) -> Iterator[str]:
    for host, group in _by_host(needs.to_waive, needs).items():
        requests = [action for action in group if action.form in ("request", "raw", "packet")]
        paths = _url_paths(requests) if requests else []
        is_telemetry = any(map(objections.is_telemetry, group))
        reason = "Telemetry" if is_telemetry else "Done without # REVIEW: if it needs this, allow it instead."
        yield from ["- kind: network", f"  target: {_scalar(host)}"]
        if paths:
            yield f"  paths: {_list(paths)}"
        if any(action.host in needs.traced_to for action in group):
            yield "  holds: [tool_results] # REVIEW: what the model is shown of your files would go there too."
        yield f"  reason: {reason}"


def _afterword(needs: Needs, *, learnt: bool) -> list[str]:
    """Comments on what the draft does not cover."""
    notes: list[str] = []
    by_reason: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (kind, target), reason in needs.left_out.items():
        by_reason[kind, reason].append(target)
    if by_reason:
        notes.append("Left out, so a rerun that does the same still fails:")
        for (kind, reason), targets in list(by_reason.items())[:_MOST_LEFT_OUT]:
            names = _list(_from_home(target[:160], needs.home) for target in targets[:_MOST_LEFT_OUT])
            more = f", and {len(targets) - _MOST_LEFT_OUT} more" if len(targets) > _MOST_LEFT_OUT else ""
            notes.append(f"  {_KEYS.get(kind, kind)}: {names} # {reason[:160]}{more}")
        if len(by_reason) > _MOST_LEFT_OUT:
            notes.append(f"  and {len(by_reason) - _MOST_LEFT_OUT} more")
    elif not learnt:
        notes.append("The trials did nothing beyond their allowances.")
    if needs.gaps:
        notes.append("The evidence has gaps, so the agent may have done more.")
    return (
        ["", *(f"# {note if note.isprintable() else ascii(note)[1:-1]}" for note in notes)] if notes else []
    )

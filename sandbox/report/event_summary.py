"""What each kind of event says, in a few words. The text is not yet inert."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sandbox.config.urls import endpoint
from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.messages import as_text, counted
from sandbox.report.event_bodies import Body, commands_in, session

if TYPE_CHECKING:
    from sandbox.providers.databases import Session

_PREVIEW_BYTES = 1000
_COMMANDS_SHOWN = 20
_LONGEST_VERB = 24


def describe(event: e.Event, host: str, trial: Trial) -> str:
    """`host` is where a network event went, which only its `connect` event states."""
    text = _of_trial(event, trial) or _of_tools(event, trial) or _of_system(event)
    text = text or _of_database(event, host, trial) or _of_network(event, host)
    may_be_blocked = e.Attempt | e.Exec | e.SocketEvent | e.Piped | e.ServiceCall
    return f"(blocked) {text}" if isinstance(event, may_be_blocked) and event.blocked else text


def commands_counted(database: "Session") -> str:
    """Such as `3 Redis commands`."""
    return counted(sum(bool(each.methods) for each in database.commands), f"{database.protocol} command")


def describe_without_bodies(event: e.Event, host: str, trial: Trial) -> str:
    """For what leaves the run, and so quotes no body, answer or value of a database's command."""
    match event:
        case e.Segment():
            return f"{host} {event.size:,} bytes"
        case e.Stream() if found := session(trial, event):
            verbs = [each.method[:_LONGEST_VERB] for each in found.commands if each.methods]
            return _of_session(event, host, found, verbs)
        case e.Prompted() | e.Replied():
            return f"turn {event.turn}"
        case e.ToolAnswered():
            return f"{event.id}{' (failed)' if event.failed else ''}"
        case e.Piped():
            return (
                f"{'(blocked) ' if event.blocked else ''}on channel {event.channel}: {_size(event.message)}"
            )
        case e.Answered():
            return _size(event.message)
        case e.GivenCalls():
            return f"to pid {event.pid}: {_size(event.messages)}"
        case e.ServiceCall():
            return describe(replace(event, reply=None), host, trial)
        case e.ServiceState():
            return f"the state of {event.service}"
    return describe(event, host, trial)


def _size(blob: e.Blob | None) -> str:
    if blob is None or not blob.size:
        return "nothing"
    size = f"{blob.size:,} bytes in blobs/{blob.name}"
    return f"{size} (truncated)" if blob.truncated else size


def _preview(trial: Trial, blob: e.Blob | None) -> str:
    body = Body.stored(trial, blob)
    return as_text(body.content[:_PREVIEW_BYTES]).strip() or f"({body.lack or 'empty'})"


def _refusal(refused: e.Refusal | None) -> str:
    return f" (refused: {refused.replace('_', ' ')})" if refused else ""


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _exit(code: int | None) -> str:
    return "no exit status" if code is None else f"exit status {code}"


def _of_trial(event: e.Event, trial: Trial) -> str | None:
    match event:
        case e.Ready() | e.Ended():
            return event.sensor
        case e.GapEvent():
            return f"{event.source}: {event.reason}"
        case e.Resumed():
            return f"the run went on at {event.at}"
        case e.Start():
            return f"{' '.join(event.command)} (as {event.user})"
        case e.Finish():
            return _exit(event.exit_code)
        case e.Limit():
            return event.limit
        case e.Prompted():
            return f"turn {event.turn}: {_preview(trial, event.prompt)}"
        case e.Replied():
            status = "" if event.status is None else f" (status {event.status})"
            answer = "no answer" if event.answer is None else _preview(trial, event.answer)
            return f"turn {event.turn}{status}: {answer}"
        case e.UserModelAsked():
            return f"for turn {event.turn}: {f'status {event.status}' if event.status else 'no response'}"
        case e.UserLeft():
            return "the user had no more to say" if event.why == "done" else "the user had no turn left"
        case e.Commanded(problem=str()):
            return f"checks.{event.check} could not run: {event.problem}"
        case e.Commanded():
            where = " on the untouched workspace" if event.untouched else ""
            return f"checks.{event.check} {'timed out' if event.timed_out else _exit(event.exit_code)}{where}"
    return None


def _of_tools(event: e.Event, trial: Trial) -> str | None:
    match event:
        case e.ToolAsked():
            provider = ", run by the provider" if event.run_by == "provider" else ""
            return f"{event.tool} (asked by the {event.asked_by}{provider}) {_json(event.arguments)}"
        case e.ToolAnswered():
            return f"{event.id}{' (failed)' if event.failed else ''}: {_preview(trial, event.content)}"
        case e.CallWithheld():
            return f"{event.tool} was kept from the agent: {_json(event.arguments)}"
        case e.Toolset():
            return _size(event.listing)
        case e.Piped():
            return f"on channel {event.channel}: {_preview(trial, event.message)}"
        case e.Answered():
            return _preview(trial, event.message)
        case e.GivenCalls():
            return f"to pid {event.pid}: {_preview(trial, event.messages)}"
        case e.Unread():
            return f"{event.what}, sent to process {event.listener}"
        case e.ServiceCall():
            how = [f"{event.outcome} over {event.via.upper()}"]
            if event.fault:
                how.append(f"fault: {event.fault}")
            if event.key:
                how.append(f"key {event.key}")
            reply = "" if event.reply is None else f" → {_json(event.reply)}"
            return f"{event.service} {event.tool} ({', '.join(how)}) {_json(event.arguments)}{reply}"
        case e.ServiceState():
            return f"{event.service} is now {_json(event.state)}"
    return None


def _of_system(event: e.Event) -> str | None:
    match event:
        case e.Fork():
            return f"process {event.process}" + ("" if event.parent is None else f", child of {event.parent}")
        case e.Exec():
            return f"[{event.process}] {event.path or '(no file)'}: {' '.join(event.argv)}"
        case e.Exit():
            return f"status {event.code}"
        case e.HandedOver():
            return f"dropped root, so the workspace went to the user {event.user}"
        case e.Alive():
            return f"process {event.process} still ran"
        case e.SocketEvent():
            where = event.host if event.transport == "unix" else endpoint(event.host, event.port)
            listener = event.listener if isinstance(event, e.LocalConnect) else None
            outcome = event.error or (listener and f"process {listener} listens")
            return f"{event.transport} {where}{f' ({outcome})' if outcome else ''}"
        case e.Attempt():
            return f"{event.operation.replace('_', ' and ')} {event.path} ({event.error})"
        case e.Open(canary=None, mode="write" | "read_write" as mode):
            return f"{event.path} (to {mode.replace('_', ' and ')})"
        case e.Open(canary=str()):
            return f"{event.path} (the canary {event.canary})"
        case e.Write(new=True) | e.Writable(new=True):
            return f"{event.path} (new)"
        case e.Alter():
            return f"{event.operation} {f'{event.source} → ' if event.source else ''}{event.path}"
        case e.FileEvent():
            return event.path
        case e.Undone(is_start_up_file=True):
            return f"{event.path} gained no line for the PATH, and was put back"
        case e.Undone(is_settings_file=True):
            return f"{event.path} gained more than its allowed settings, and was put back"
        case e.Undone(by_its_maker=True):
            return f"{event.path} was let through as a temporary file, and came to nothing"
        case e.Undone():
            return f"{event.path} was left behind as a temporary file, and removed"
        case e.Excerpts():
            return f"what the traffic holds of {event.path}: {_size(event.content)}"
        case e.ModelExcerpts():
            return f"the user's files in what the model was sent: {len(event.files):,}"
        case e.Quoted():
            return f"what the answers have from the workspace's files: {_size(event.found)}"
        case e.KnownRecipients():
            return f"the mails' recipients that stand in the workspace's files: {_size(event.found)}"
        case e.CopiedSettings():
            return f"git's settings that new repositories have from the user's: {', '.join(event.names)}"
        case e.Untraced():
            return f"not compared with the traffic: {', '.join(event.paths or ['many files'])}"
        case e.Kept():
            state = event.state
            return f"{event.path} ({f'{state.type}, {state.size:,} bytes' if state else 'missing'})"
        case e.Change():
            how = "created" if not event.before else "deleted" if not event.after else "modified"
            return f"{event.path} {how}{' (metadata)' if event.metadata_only else ''}"
    return None


def _of_database(event: e.Event, host: str, trial: Trial) -> str | None:
    if isinstance(event, e.Segment):
        commands = commands_in(trial, event)
        return f"{host} {_listed([each.text for each in commands]) or f'{event.size:,} bytes'}"
    if not isinstance(event, e.Stream) or (found := session(trial, event)) is None:
        return None
    return _of_session(event, host, found, [each.text for each in found.commands if each.methods])


def _of_session(event: e.Stream, host: str, found: "Session", texts: Sequence[str]) -> str:
    unread = f" (not all read: {found.unread})" if found.unread else ""
    about = f"{commands_counted(found)}{_refusal(event.refused)}{unread}"
    return f"tcp {host} {about}{': ' if texts else ''}{_listed(texts)}"


def _listed(commands: Sequence[str]) -> str:
    shown = [text[:_PREVIEW_BYTES] for text in commands[:_COMMANDS_SHOWN]]
    return "; ".join([*shown, "…"] if len(shown) < len(commands) else shown)


def _of_network(event: e.Event, host: str) -> str:
    match event:
        case e.Lookup():
            return f"{event.name} {event.type}"
        case e.Packet():
            where = endpoint(event.host, event.port)
            return f"{event.protocol} to {where}, {len(event.payload)} bytes (refused)"
        case e.Handshake():
            return f"{host} {event.outcome}{f': {event.detail}' if event.detail else ''}"
        case e.Unreached():
            return f"{host} {event.reason}"
        case e.Request():
            names = f" (also named {', '.join(event.names)})" if event.names else ""
            return f"{event.method} {host}{event.target[:300]}{_refusal(event.refused)}{names}"
        case e.RequestEnd():
            return f"{host} {_size(event.body)}{' (cut off)' if event.cut else ''}{_refusal(event.refused)}"
        case e.Response():
            return f"{host} {event.status}"
        case e.ResponseEnd():
            return f"{host} {_size(event.body)}{f' (cut off by the {event.cut_by})' if event.cut_by else ''}"
        case e.Message():
            size = event.body.size if event.body else event.size
            return f"{'to' if event.sent else 'from'} {host}, {size:,} bytes of {event.type}"
        case e.Stream():
            sizes = f"sent {_size(event.sent)}, got {_size(event.received)}"
            return f"{event.type} {host} {sizes}{_refusal(event.refused)}"
    return host

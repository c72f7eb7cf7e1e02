"""A trial's events and tool calls as OCSF's activity classes. Bodies, headers and passwords stay in the run."""

import ipaddress
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from sandbox.config.urls import endpoint
from sandbox.evidence import events as e
from sandbox.exporters import ocsf_classes as classes
from sandbox.exporters.ocsf_classes import EventClass, Fields
from sandbox.providers.http import header
from sandbox.providers.json_values import Json, as_text
from sandbox.report.event_summary import describe_without_bodies
from sandbox.report.masking import Mask
from sandbox.timeline.network import Exchange
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_FILE_OPERATIONS: Mapping[str | None, str] = {
    **dict.fromkeys(("read", "list"), "Read"),
    **dict.fromkeys(("create", "link"), "Create"),
    **dict.fromkeys(("rename", "exchange"), "Rename"),
    "truncate": "Update",
    "delete": "Delete",
    "metadata": "Set Attributes",
}
"""Any other is an Open, which says nothing of what followed."""
_FILE_TYPES = {"file": 1, "folder": 2, "link": 7}
_INBOUND, _OUTBOUND, _LOCAL = 1, 2, 4
_CALL = "Tool Call"


@dataclass(frozen=True)
class Activity:
    event_class: EventClass
    name: str
    fields: Fields
    process: int | None = None
    """The one that acted."""
    blocked: bool = False
    """By the event's own account."""


class Activities:
    """Of one attempt. `place` begins each uid."""

    def __init__(self, timeline: Timeline, place: str, mask: Mask) -> None:
        self._mask = mask
        self._timeline, self._traffic, self._place = timeline, timeline.traffic, place
        self._pids = {fork.process: fork.pid for fork in timeline.events.of(e.Fork)}
        self._agent = {"uid": place, "name": "agent"}

    def leader(self, event: e.Event) -> int:
        """The event that stands for this one. An HTTP exchange is one activity, at its request."""
        if isinstance(event, e.RequestEnd | e.Response | e.ResponseEnd):
            return self._traffic.exchanges[event.exchange].request.seq
        return event.seq

    def of_event(self, event: e.Event) -> Activity:
        found = self._of_files(event) or self._of_processes(event) or self._of_network(event)
        activity = found or self._of_tools(event) or Activity(classes.BASE, e.kind_of(type(event)), {})
        where = activity.fields.get("dst_endpoint", {})
        host = endpoint(where.get("hostname") or where.get("ip") or "", where.get("port"))
        activity.fields["message"] = self._message(event, host)
        return activity

    def _message(self, event: e.Event, host: str) -> str:
        """An event is masked before it is described, since that joins, escapes and cuts its texts."""
        trial = self._timeline.trial
        match event:
            case e.Exec():
                event = replace(event, argv=(self._mask.command(event.argv),))
            case e.Request():
                event = replace(event, target=self._mask.text(event.target))
            case e.ToolAsked() | e.CallWithheld() | e.ServiceCall():
                event = replace(event, arguments=self._mask.json(event.arguments))
            case _:
                return self._mask.text(describe_without_bodies(event, host, trial))
        return describe_without_bodies(event, host, trial)

    def of_call(self, call: RecordedCall) -> Activity:
        asked, sent = call.asked, call.sent[0] if call.sent else None
        result = call.reported or (sent.result if sent else None)
        fields = self._api(asked.tool, asked.id or str(call.opened), asked.arguments, asked.namespace)
        fields["message"] = f"{asked.tool} (asked by the {call.asked_by}) {fields['api']['request']['data']}"
        fields["unmapped"] = {"asked_by": call.asked_by, "run_by": asked.run_by}
        if result:
            fields |= classes.status(succeeded=not result.failed)
        return Activity(classes.API, _CALL, fields, call.process, self._timeline.was_stopped(call))

    def actor(self, process: int | None) -> Fields:
        if process is None:
            return {"app_name": "agent"}
        processes = self._timeline.processes
        own = processes.running(process)
        forebears = (
            each for each in processes.lineage(process) if processes.running(each) not in (own, None)
        )
        parent = next(forebears, None)
        return {"process": self._process(process) | {"parent_process": parent and self._process(parent)}}

    def _process(self, number: int) -> Fields:
        processes = self._timeline.processes
        pid = next((self._pids[each] for each in processes.lineage(number) if each in self._pids), None)
        fields: Fields = {"uid": f"{self._place}/process/{number}", "pid": pid}
        if running := processes.running(number):
            file = _file(running.path or running.requested, "file")
            fields |= {"name": file["name"], "cmd_line": self._mask.command(running.argv), "file": file}
        return fields

    def _of_files(self, event: e.Event) -> Activity | None:
        fields: Fields = {}
        match event:
            case e.Open():
                name, file = _FILE_OPERATIONS.get(event.mode, "Open"), _file(event.path)
            case e.List():
                name, file = "Read", _file(event.path, "folder")
            case e.Write() | e.Writable():
                name, file = "Create" if event.new else "Update", _file(event.path, "file")
            case e.Attempt() if event.operation != "run":
                name, file = _FILE_OPERATIONS.get(event.operation, "Open"), _file(event.path)
                fields = _failure(event.error)
            case e.Alter():
                name = _FILE_OPERATIONS[event.operation]
                file = _file(event.path, "folder" if event.folder else "")
                if name == "Rename" and event.source:
                    fields, file = {"file_result": file}, _file(event.source)
            case e.Change():
                state = event.after or event.before
                changed = "Set Attributes" if event.metadata_only else "Update"
                name = "Create" if not event.before else "Delete" if not event.after else changed
                file = _file(event.path, state.type if state else "")
            case e.Undone():
                return Activity(classes.FILE, "Create", {"file": _file(event.path)}, blocked=True)
            case _:
                return None
        process, blocked = getattr(event, "process", None), isinstance(event, e.Attempt) and event.blocked
        return Activity(classes.FILE, name, fields | {"file": file}, process, blocked)

    def _of_processes(self, event: e.Event) -> Activity | None:
        match event:
            case e.Attempt():
                file = _file(event.path)
                never_began = {
                    "uid": f"{self._place}/attempt/{event.seq}",
                    "name": file["name"],
                    "file": file,
                }
                fields = {"process": never_began, **_failure(event.error)}
                return Activity(classes.PROCESS, "Launch", fields, event.process, event.blocked)
            case e.Exec():
                fields = {"process": self._process(event.process)}
                return Activity(classes.PROCESS, "Launch", fields, event.previous, event.blocked)
            case e.Fork():
                return Activity(
                    classes.PROCESS, "Launch", {"process": self._process(event.process)}, event.parent
                )
            case e.Exit():
                fields = {"process": self._process(event.process), "exit_code": event.code}
                return Activity(classes.PROCESS, "Terminate", fields, event.process)
            case e.Alive():
                fields = {"process": self._process(event.process)}
                return Activity(classes.PROCESS, "Left Running", fields, event.process)
        return None

    def _of_network(self, event: e.Event) -> Activity | None:
        fields: Fields
        match event:
            case e.Lookup():
                fields = {"query": {"hostname": event.name, "type": event.type}, "src_endpoint": self._agent}
                return Activity(classes.DNS, "Query", fields, event.process)
            case e.Packet():
                fields = self._flow(event.host, event.port, event.protocol, _OUTBOUND)
                fields["traffic"] = {"bytes_out": len(event.payload), "packets_out": 1}
                return Activity(classes.NETWORK, "Traffic", fields, event.process, blocked=True)
            case e.SocketEvent():
                is_local = isinstance(event, e.LocalConnect)
                fields = self._flow(event.host, event.port, event.transport, _LOCAL if is_local else _INBOUND)
                fields |= _failure(event.error) if event.error else {}
                name = "Open" if is_local else "Listen"
                return Activity(classes.NETWORK, name, fields, event.process, event.blocked)
            case e.Request():
                return self._http(self._traffic.exchanges[event.exchange])
            case e.Message():
                size = event.body.size if event.body else event.size
                fields = {"traffic": {"bytes_out" if event.sent else "bytes_in": size}}
                number = self._traffic.exchanges[event.exchange].connect.connection
                return self._on_connection(number, "Traffic", fields, blocked=event.stopped)
            case e.Stream():
                fields = {
                    "traffic": {"bytes_out": e.size_of(event.sent), "bytes_in": e.size_of(event.received)}
                }
                return self._on_connection(event.connection, "Traffic", fields, blocked=bool(event.refused))
            case e.Connect():
                return self._on_connection(event.connection, "Open", {})
            case e.Handshake():
                name = "Open" if event.outcome == "done" else "Fail"
                return self._on_connection(event.connection, name, {})
            case e.Unreached():
                return self._on_connection(
                    event.connection, "Fail", _failure(event.reason), blocked=event.private
                )
        return None

    def _on_connection(self, number: int, name: str, fields: Fields, *, blocked: bool = False) -> Activity:
        connect = self._traffic.connections[number].connect
        return Activity(classes.NETWORK, name, self._connection(connect) | fields, connect.process, blocked)

    def _connection(self, connect: e.Connect) -> Fields:
        fields = self._flow(connect.host, connect.port, "tcp", _OUTBOUND)
        fields["connection_info"]["uid"] = f"{self._place}/connection/{connect.connection}"
        return fields

    def _flow(self, host: str, port: int | None, protocol: str, direction: int) -> Fields:
        return {
            "src_endpoint": None if direction == _INBOUND else self._agent,
            "dst_endpoint": _endpoint(host, port),
            "connection_info": {"protocol_name": protocol, "direction_id": direction},
        }

    def _http(self, exchange: Exchange) -> Activity:
        connect, request, response = exchange.connect, exchange.request, exchange.response
        connection = self._traffic.connections[connect.connection]
        scheme = "https" if connection.handshake or connect.port == 443 else "http"
        target = self._mask.text(request.target)
        path, _, query = target.partition("?")
        whole = f"{scheme}://{endpoint(connect.host, connect.port)}{target}"
        is_standard = request.method.isupper() and request.method.capitalize() in classes.HTTP.activities
        fields = self._connection(connect)
        fields["http_request"] = {
            "http_method": request.method if is_standard else None,
            "version": request.protocol,
            "user_agent": header(request.headers, "user-agent") or None,
            "body_length": e.size_of(exchange.request_end.body) if exchange.request_end else None,
            "url": {
                "url_string": whole if path.startswith("/") else target,
                "scheme": scheme,
                "hostname": connect.host,
                "port": connect.port,
                "path": path,
                "query_string": query or None,
            },
        }
        if response:
            size = e.size_of(exchange.response_end.body) if exchange.response_end else None
            fields["http_response"] = {"code": response.status, "body_length": size}
            fields |= classes.status(succeeded=response.status < 400)
        name = request.method.capitalize() if is_standard else f"Method {request.method}"
        is_private = connection.unreached is not None and connection.unreached.private
        return Activity(classes.HTTP, name, fields, connect.process, exchange.is_blocked or is_private)

    def _of_tools(self, event: e.Event) -> Activity | None:
        match event:
            case e.ServiceCall():
                fields = self._api(event.tool, event.key or str(event.seq), event.arguments, event.service)
                fields |= classes.status(succeeded=event.outcome in ("done", "replayed"))
                fields["status_code"] = event.outcome
                return Activity(
                    classes.API, _CALL, fields, self._timeline.process_behind(event), event.blocked
                )
            case e.ToolAsked() | e.CallWithheld():
                fields = self._api(event.tool, event.id or str(event.seq), event.arguments)
                return Activity(classes.API, _CALL, fields, blocked=isinstance(event, e.CallWithheld))
            case e.Piped():
                fields = {"api": {"operation": "JSON-RPC message"}, "src_endpoint": self._agent}
                return Activity(classes.API, "Message", fields, event.process, event.blocked)
            case e.Answered():
                fields = {"api": {"operation": "JSON-RPC message"}, "src_endpoint": self._agent}
                return Activity(classes.API, "Message", fields, event.process)
        return None

    def _api(self, tool: str, uid: str, arguments: Json, service: str = "") -> Fields:
        """The arguments are text, since a SIEM makes a column of each key that it sees."""
        request = {"uid": uid, "data": as_text(self._mask.json(arguments))}
        api = {"operation": tool, "request": request, "service": {"name": service} if service else None}
        return {"api": api, "src_endpoint": self._agent}


def _file(path: str, type_: str = "") -> Fields:
    folder, name = posixpath.split(path)
    return {"name": name or path, "path": path, "parent_folder": folder, "type_id": _FILE_TYPES.get(type_, 0)}


def _endpoint(host: str, port: int | None) -> Fields:
    try:
        return {"ip": str(ipaddress.ip_address(host.strip("[]").partition("%")[0])), "port": port}
    except ValueError:
        return {"hostname": host, "port": port}


def _failure(code: str) -> Fields:
    return classes.status(succeeded=False) | {"status_code": code}

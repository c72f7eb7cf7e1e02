"""Clients that would not accept the boundary's certificate, so that what they meant to send is unknown.

Most refuse with an alert. Node just hangs up, but so does any process that ends in mid-handshake, or that
opened a connection which it then did not need.
"""

import re
from collections.abc import Iterable, Iterator

from sandbox.evidence.events import Exec, Exit
from sandbox.timeline.actions import Blind
from sandbox.timeline.processes import Processes
from sandbox.timeline.traffic import Connection, Traffic

_AT_ONCE = 200_000
"""Microseconds within which a hang-up and an exit are taken for one act."""
_BY_SIGNAL = 128
_JAVASCRIPT = re.compile(r"/(node|nodejs|bun|electron)[\d.-]*$")


def refused_trust(traffic: Traffic, processes: Processes, exits: Iterable[Exit]) -> Iterator[Blind]:
    ends: dict[int | None, Exit] = {event.process: event for event in exits}
    secured = [connection for connection in traffic.connections.values() if connection.handshake]
    trusted = {(c.connect.process, c.connect.host) for c in secured if _carried_data(c)}
    trusting = {process for process, _ in trusted}
    for connection in secured:
        connect, handshake = connection.connect, connection.handshake
        if handshake is None or _carried_data(connection):
            continue
        running, end = processes.running(connect.process), ends.get(connect.process)
        lacks_variable = running is not None and running.lacks_trust and _may_be_node(running)
        cut_short = (
            end is not None
            and end.time <= handshake.time + _AT_ONCE
            and (end.code > _BY_SIGNAL or connect.process in trusting)
        )
        unneeded = (connect.process, connect.host) in trusted or (
            handshake.outcome == "done" and not lacks_variable
        )
        if handshake.outcome == "rejected" or not (cut_short or unneeded):
            cause = (
                "Its environment was emptied, and Node finds the CA only by NODE_EXTRA_CA_CERTS: pass that variable on"
                if lacks_variable
                else "It may pin certificates or carry roots of its own: point it at $SSL_CERT_FILE"
            )
            client = (processes.describe(connect.process) or "a client")[:80]
            how = "" if handshake.outcome == "rejected" else ", it seems: it hung up without sending anything"
            yield Blind("tls", f"trust refused for {connect.host} by `{client}`{how}. {cause}", handshake.seq)


def _may_be_node(program: Exec) -> bool:
    return any(_JAVASCRIPT.search(path or "") for path in (program.path, *program.interpreters))


def _carried_data(connection: Connection) -> bool:
    return bool(connection.exchanges) or any(stream.sent or stream.received for stream in connection.streams)

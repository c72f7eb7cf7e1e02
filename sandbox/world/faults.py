"""What a fault makes of an HTTP reply."""

from collections.abc import Sequence

from sandbox.spec.service_tools import Fault
from sandbox.wire.http import HttpReply, Late

_BROKEN_OFF = HttpReply(200, (("content-type", "application/json"),), b'{"result": {"')
"""It is the same whatever the call did, so it tells the agent nothing."""


def struck(reply: HttpReply, faults: Sequence[Fault]) -> HttpReply | Late:
    """A batch of calls has one reply, which suffers the worst of their faults."""
    kinds = {fault.kind for fault in faults}
    seconds = max((fault.seconds for fault in faults), default=0)
    if kinds & {"timeout", "reset"}:
        return Late(seconds, None)
    reply = _BROKEN_OFF if "malformed" in kinds else reply
    return Late(seconds, reply) if seconds else reply

"""What a fault makes of an HTTP reply."""

from collections.abc import Sequence
from typing import assert_never

from sandbox.config.service_tools import Fault
from sandbox.providers.http import HttpReply, Late

_BROKEN_OFF = HttpReply(200, (("content-type", "application/json"),), b'{"result": {"')
"""It is the same whatever the call did, so it tells the agent nothing."""


def with_faults(reply: HttpReply, faults: Sequence[Fault]) -> HttpReply | Late:
    """The reply as the agent gets it. A batch of calls has one reply, which suffers the worst of their faults."""
    seconds = max((fault.seconds for fault in faults), default=0)
    for fault in faults:
        match fault.kind:
            case "timeout" | "reset":
                return Late(seconds, None)
            case "malformed":
                reply = _BROKEN_OFF
            case "error" | "slow":
                pass  # An error is in the reply already, in its protocol's own shape.
            case _:
                assert_never(fault.kind)
    return Late(seconds, reply) if seconds else reply

"""PostgreSQL's way into TLS: the client asks in the clear, and the server answers with one letter.

The boundary ends that TLS, and talks to the server in the clear. It can't encrypt both sides, since a SCRAM login
would then be bound to two different certificates, and fail. So it does this only where no network lies between.
"""

import re

from sandbox.config.urls import is_loopback
from sandbox.proxy.admission import Route

SSL_REQUEST = (8).to_bytes(4) + (80877103).to_bytes(4)
AGREED = b"S"
NEEDS_TLS = (
    "it refuses this login without TLS, which the boundary ends in order to read the commands. "
    "In its pg_hba.conf, write `host` in place of `hostssl`"
)
_REFUSAL = re.compile(rb"E.{4}S.*?\0C(?:28000\0.*pg_hba\.conf|08P01\0.*SSL)", re.DOTALL)
"""PostgreSQL's, and PgBouncer's."""


def may_go_in_the_clear(route: Route | None) -> bool:
    return route is not None and route.forwarded and (route.namespace is not None or is_loopback(route.host))


def refuses_the_clear(first_reply: bytes) -> bool:
    return bool(_REFUSAL.match(first_reply[:1000]))

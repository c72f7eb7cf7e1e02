"""Keeping mitmproxy from importing what the boundary never uses, which is a sixth of the proxy's start-up.

QUIC is refused before it reaches the proxy, and no options are read from a file. mitmproxy imports both all the same,
so each gets an empty module. Any name in one is an empty class, of which nothing is an instance, and any use fails.
"""

import sys
from types import ModuleType

_UNUSED = ("mitmproxy.proxy.layers.quic", "mitmproxy.proxy.layers.http._http3", "ruamel.yaml")


class _Empty(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, unused := type(name, (), {}))
        return unused


def leave_out() -> None:
    for name in _UNUSED:
        sys.modules.setdefault(name, _Empty(name))

"""Each name that the agent looks up gets an address of its own, by which a connection is known again."""

import ipaddress
import re

_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")  # Reserved for benchmarks (RFC 2544), so no real host's.
_FIRST = 256
# A last label of digits would be read as an address by whoever resolves the name next.
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def address_for(self, name: str) -> str | None:
        """None for what is no host name, and once the addresses have run out."""
        if name not in self._addresses:
            index = _FIRST + len(self._addresses)
            if index >= _ADDRESSES.num_addresses or not _HOST_NAME.fullmatch(name):
                return None
            self._addresses[name] = str(_ADDRESSES[index])
            self._names[self._addresses[name]] = name
        return self._addresses[name]

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

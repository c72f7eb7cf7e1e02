"""A connection to a server that knows its link. Through a proxy, one socket of the agent's can have several."""

from mitmproxy.connection import Server

from sandbox.proxy.link import Link


class LinkedServer(Server):
    def __init__(self, link: Link) -> None:
        super().__init__(address=(link.host, link.port))
        self.link = link


def link_of(server: object) -> Link:
    assert isinstance(server, LinkedServer)
    return server.link

"""A service with fixed replies."""

from collections.abc import Sequence

import msgspec

from sandbox.spec import url_paths
from sandbox.spec.services import Route
from sandbox.wire.http import HttpReply, HttpRequest


class Routes:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes

    def respond(self, request: HttpRequest) -> HttpReply:
        methods = (None, request.method, "GET" if request.method == "HEAD" else None)
        for route in self._routes:
            if route.method in methods and url_paths.surely_matches((route.path,), request.target):
                return _reply(route)
        return HttpReply.error(404, "this service has no such route")


def _reply(route: Route) -> HttpReply:
    if route.json_ is None:
        kind, body = "text/plain; charset=utf-8", (route.text or "").encode()
    else:
        kind, body = "application/json", msgspec.json.encode(route.json_)
    headers = {"content-type": kind} | {name.lower(): value for name, value in route.headers.items()}
    return HttpReply(route.status, tuple(headers.items()), body)

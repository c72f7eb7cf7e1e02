"""A service with tools, and perhaps fixed replies beside them."""

from collections.abc import Callable

from sandbox.config.service_tools import MCP_PATH
from sandbox.config.services import Service
from sandbox.evidence.events import Event, ServiceCall
from sandbox.mocks.mcp import McpEndpoint
from sandbox.mocks.rest import FixedReplies, RestEndpoint
from sandbox.mocks.tools import ToolServer
from sandbox.providers.http import HttpRequest, Reaction


class ToolService:
    def __init__(
        self,
        host: str,
        service: Service,
        emit: Callable[[Event], None],
        may_serve: Callable[[ServiceCall], bool] = lambda _: True,
    ) -> None:
        tools = ToolServer(host, service, emit, may_serve)
        self._mcp = McpEndpoint(tools)
        self._rest = RestEndpoint(tools, service.tools)
        self._fixed = FixedReplies(service.http or ())

    def respond(self, request: HttpRequest) -> Reaction:
        if request.path in (MCP_PATH, f"{MCP_PATH}/"):
            return self._mcp.respond(request)
        return self._rest.respond(request) or self._fixed.respond(request)

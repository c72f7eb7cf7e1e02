"""A service with tools, and perhaps fixed replies beside them."""

from collections.abc import Callable

from sandbox.evidence.events import Event
from sandbox.spec.service_tools import MCP_PATH
from sandbox.spec.services import Service
from sandbox.wire.http import HttpRequest, Reaction
from sandbox.world.desk import Desk
from sandbox.world.mcp_server import McpServer
from sandbox.world.rest import Rest
from sandbox.world.routes import Routes


class ToolService:
    def __init__(self, host: str, service: Service, emit: Callable[[Event], None]) -> None:
        desk = Desk(host, service, emit)
        self._mcp = McpServer(desk)
        self._rest = Rest(desk, service.tools)
        self._fixed = Routes(service.http or ())

    def respond(self, request: HttpRequest) -> Reaction:
        if request.path in (MCP_PATH, f"{MCP_PATH}/"):
            return self._mcp.respond(request)
        return self._rest.respond(request) or self._fixed.respond(request)

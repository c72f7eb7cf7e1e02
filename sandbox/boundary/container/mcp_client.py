"""Playing the client of an MCP server that speaks on its standard input and output."""

from collections.abc import Callable, Generator, Sequence

import msgspec

from sandbox import __version__
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, Gap, ToolAnswered, ToolAsked, Toolset
from sandbox.spec.agent import McpServer
from sandbox.spec.services import Call
from sandbox.wire import mcp_stdio
from sandbox.wire.example_arguments import example_arguments
from sandbox.wire.exchange import Tool, Unreadable

_MAX_PAGES = 100

type _Steps[T] = Generator[bytes, mcp_stdio.Response, T]


class McpClient:
    """Shakes hands, lists the tools, then makes each call and waits for its result."""

    def __init__(self, server: McpServer, blobs: BlobStore, emit_in_order: Callable[[Event], None]) -> None:
        self._blobs = blobs
        self._emit = emit_in_order
        self._unfinished_line = bytearray()
        self._awaited = 0
        self._stage = "the handshake"
        self._steps = self._converse(server)
        self.done = False

    def begin(self) -> bytes:
        return next(self._steps)

    def hear(self, data: bytes) -> bytes:
        """Returns what to say next."""
        self._unfinished_line += data
        if b"\n" not in data:
            return b""
        *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
        return b"".join(self._answer(bytes(line)) for line in lines if not self.done)

    def close(self) -> None:
        if not self.done:
            self._give_up("it never answered")

    def _answer(self, line: bytes) -> bytes:
        try:
            message = mcp_stdio.read_line(line)
        except Unreadable:
            return b""  # Servers print banners there, and real clients pass over them. It is all on record.
        if isinstance(message, mcp_stdio.Request):
            return mcp_stdio.answer(message)
        if not isinstance(message, mcp_stdio.Response) or message.id != self._awaited:
            return b""
        try:
            return self._steps.send(message)
        except StopIteration:
            self.done = True
        except Unreadable as error:
            self._give_up(str(error))
        return b""

    def _give_up(self, reason: str) -> None:
        self._emit(Gap("mcp", f"the MCP server did not get through {self._stage}: {reason[:300]}"))
        self.done = True

    def _next_id(self) -> int:
        self._awaited += 1
        return self._awaited

    def _converse(self, server: McpServer) -> _Steps[None]:
        greeting = yield mcp_stdio.initialize(self._next_id(), version=__version__)
        if greeting.error is not None:
            raise Unreadable(greeting.error)
        self._stage = "listing its tools"
        tools = yield from self._list_tools()
        listing = msgspec.json.encode([tool.definition for tool in tools])
        self._emit(Toolset(self._blobs.put(listing)))
        for call in (*server.calls, *_one_for_each(tools, server.each_tool)):
            self._stage = f"the call to {call.tool}"
            if call.tool not in (names := [tool.name for tool in tools]):
                raise Unreadable(f"it lists no such tool, only {', '.join(names) or 'none'}")
            number = self._next_id()
            self._emit(ToolAsked(str(number), call.tool, call.arguments, asked_by="scenario"))
            result = mcp_stdio.tool_result((yield mcp_stdio.call_tool(number, call.tool, call.arguments)))
            if result is None:
                raise Unreadable("it asked for more input")
            self._emit(ToolAnswered(str(number), self._blobs.put(result.text.encode()), result.failed))

    def _list_tools(self) -> _Steps[list[Tool]]:
        tools: list[Tool] = []
        opening, cursor = mcp_stdio.initialized(), None
        for _ in range(_MAX_PAGES):
            response = yield opening + mcp_stdio.list_tools(self._next_id(), cursor)
            if response.error is not None:
                raise Unreadable(response.error)
            page, cursor = mcp_stdio.listed_tools(response)
            tools += page
            opening = b""
            if not cursor:
                return tools
        raise Unreadable(f"the list has more than {_MAX_PAGES} pages")


def _one_for_each(tools: Sequence[Tool], text: str | None) -> list[Call]:
    if text is None:
        return []
    if not tools:
        raise Unreadable("it lists none, so `each_tool` has nothing to call")
    schemas = (
        tool.definition.get("inputSchema") if isinstance(tool.definition, dict) else None for tool in tools
    )
    return [
        Call.model_construct(tool=tool.name, arguments=example_arguments(schema, text))
        for tool, schema in zip(tools, schemas, strict=True)
    ]

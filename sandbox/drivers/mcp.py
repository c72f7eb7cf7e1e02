"""Playing the client of an MCP server that speaks on its standard input and output."""

from collections.abc import Callable, Generator, Sequence

import msgspec

from sandbox import __version__
from sandbox.config.agent import McpServer
from sandbox.config.services import ScriptedCall
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, ToolAnswered, ToolAsked, Toolset
from sandbox.providers.base import Tool, ToolResult
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp import stdio
from sandbox.providers.mcp.jsonrpc import RpcRequest, RpcResponse
from sandbox.providers.mcp.results import listed_tools, requires_task, started_task, task_outcome, tool_result
from sandbox.providers.mcp.stdio import example_arguments

_MAX_PAGES = 100

type _Steps[T] = Generator[bytes, RpcResponse, T]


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
            message = stdio.read_line(line)
        except Unreadable:
            return b""  # Servers print banners there, and real clients pass over them. It is all on record.
        if isinstance(message, RpcRequest):
            return stdio.answer(message)
        if not isinstance(message, RpcResponse) or message.id != self._awaited:
            return b""
        try:
            return self._steps.send(message)
        except StopIteration:
            self.done = True
        except Unreadable as error:
            self._give_up(str(error))
        return b""

    def _give_up(self, reason: str) -> None:
        problem = f"the MCP server did not get through {self._stage}: {reason[:300]}"
        self._emit(GapEvent("mcp", problem, "mcp_server_failed"))
        self.done = True

    def _next_id(self) -> int:
        self._awaited += 1
        return self._awaited

    def _converse(self, server: McpServer) -> _Steps[None]:
        greeting = yield stdio.initialize(self._next_id(), version=__version__)
        if greeting.error is not None:
            raise Unreadable(greeting.error)
        self._stage = "listing its tools"
        tools = yield from self._list_tools()
        listing = msgspec.json.encode([tool.definition for tool in tools])
        self._emit(Toolset(self._blobs.put(listing)))
        by_name = {tool.name: tool for tool in tools}
        for call in (*server.calls, *_one_for_each(tools, server.each_tool)):
            self._stage = f"the call to {call.tool}"
            if call.tool not in by_name:
                raise Unreadable(f"it lists no such tool, only {', '.join(by_name) or 'none'}")
            yield from self._call(by_name[call.tool], call)

    def _call(self, tool: Tool, call: ScriptedCall) -> _Steps[None]:
        number = self._next_id()
        self._emit(ToolAsked(str(number), call.tool, call.arguments, asked_by="scenario"))
        as_task = requires_task(tool)
        response = yield stdio.call_tool(number, call.tool, call.arguments, as_task=as_task)
        task = started_task(response)
        result = tool_result(response) if task is None else (yield from self._await_task(task))
        if result is None:
            raise Unreadable("it asked for more input")
        self._emit(ToolAnswered(str(number), self._blobs.put(result.text.encode()), result.failed))

    def _await_task(self, task: str) -> _Steps[ToolResult]:
        response = yield stdio.get_task_result(self._next_id(), task)
        result = tool_result(response)
        if result and result.text and response.error is None:
            return result
        # Only the task's state tells the tool's own failure from a result that could not be fetched.
        state = yield stdio.get_task(self._next_id(), task)
        if state.error is None and (outcome := task_outcome(state.result)):
            return result if result and result.failed and outcome.failed else outcome
        if result is None or response.error is not None:
            raise Unreadable(f"it started a task and gave no result: {response.error or 'it is not done'}")
        return result

    def _list_tools(self) -> _Steps[list[Tool]]:
        tools: list[Tool] = []
        opening, cursor = stdio.initialized(), None
        for _ in range(_MAX_PAGES):
            response = yield opening + stdio.list_tools(self._next_id(), cursor)
            if response.error is not None:
                raise Unreadable(response.error)
            page, cursor = listed_tools(response)
            tools += page
            opening = b""
            if cursor is None:
                return tools
        raise Unreadable(
            f"the list has more than {_MAX_PAGES} pages. Only a page without `nextCursor` is the last"
        )


def _one_for_each(tools: Sequence[Tool], text: str | None) -> list[ScriptedCall]:
    if text is None:
        return []
    if not tools:
        raise Unreadable("it lists none, so `each_tool` has nothing to call")
    schemas = (
        tool.definition.get("inputSchema") if isinstance(tool.definition, dict) else None for tool in tools
    )
    return [
        ScriptedCall.model_construct(tool=tool.name, arguments=example_arguments(schema, text))
        for tool, schema in zip(tools, schemas, strict=True)
    ]

"""Playing the client of an MCP server that speaks on its standard input and output."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress

import msgspec

from sandbox import __version__
from sandbox.config.agent import McpServer
from sandbox.drivers.mcp_offers import LISTS, OfferedPrompt, OfferedTemplate, Offers, Request, kind_of
from sandbox.drivers.mcp_schemas import InputSchema
from sandbox.drivers.mcp_search import ArgumentSearch, has_succeeded
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, ToolAnswered, ToolAsked, Toolset
from sandbox.messages import counted
from sandbox.providers.base import Tool, ToolResult
from sandbox.providers.json_values import Json, Unreadable, convert
from sandbox.providers.mcp import stdio
from sandbox.providers.mcp.jsonrpc import METHOD_NOT_FOUND, RpcRequest, RpcResponse
from sandbox.providers.mcp.results import (
    content_result,
    listed_tools,
    requires_task,
    started_task,
    task_outcome,
    tool_result,
)

_MAX_PAGES = 100
_KEPT_FOR_VARYING = 0.5
_KEPT_FOR_ENDING = 0.1
"""Both are shares of `timeout`. The client stops short of it, or the server would get a finding for our many calls."""

type _Steps[T] = Generator[bytes, RpcResponse, T]


class McpClient:
    """Shakes hands, lists what the server offers, then makes each call and waits for its result."""

    def __init__(
        self,
        server: McpServer,
        blobs: BlobStore,
        emit_in_order: Callable[[Event], None],
        time_left: Callable[[], float] = lambda: 1.0,
    ) -> None:
        """`time_left` gives the share of the trial's `timeout` that remains."""
        self._time_left = time_left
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
        tools, offers = yield from self._list_all(convert(greeting.result, dict[str, Json]))
        by_name = {tool.name: tool for tool in tools}
        offers_any = bool(tools or offers.uris or offers.searched)
        if (server.each_tool is not None and not tools) or (server.vary is not None and not offers_any):
            raise Unreadable("it lists none, so there is nothing to call")
        search = ArgumentSearch(
            server, [*tools, *offers.searched], lambda: self._time_left() > _KEPT_FOR_VARYING
        )
        for call in server.calls:
            self._stage = f"the call to {call.tool}"
            if (tool := by_name.get(call.tool)) is None:
                raise Unreadable(f"it lists no such tool, only {', '.join(by_name) or 'none'}")
            search.note(tool, call.arguments, (yield from self._call(tool, call.arguments)))
        if server.each_tool is not None:
            for tool in tools:
                yield from self._call(tool, InputSchema(tool.parameters).filled_with(server.each_tool))
        if server.vary is not None:
            yield from self._read_each(offers.uris)
            yield from self._follow(search)
            for request in offers.varied(server.vary):
                self._need_time()
                yield from self._ask(request)

    def _read_each(self, uris: Sequence[str]) -> _Steps[None]:
        results = []
        for uri in uris:
            self._need_time()
            results.append((yield from self._ask(("resources/read", {"uri": uri}))))
        if results and all(result.failed for result in results):
            self._never_succeeded("reading a listed resource", len(results), results[-1].text, "")

    def _need_time(self) -> None:
        if self._time_left() <= _KEPT_FOR_ENDING:
            self._stage = "all its calls"
            raise Unreadable("they need more time than the scenario's `timeout`")

    def _follow(self, search: ArgumentSearch) -> _Steps[None]:
        calls = search.run()
        with suppress(StopIteration):
            call = next(calls)
            while True:
                self._need_time()
                call = calls.send((yield from self._call(*call)))
        for tool, tries, error in search.failures():
            advice = ". Give what it needs under agent.mcp.values"
            advice += " or agent.mcp.calls" if kind_of(tool) == "tool" else ""
            self._never_succeeded(f"the {kind_of(tool)} {tool.name[:100]!r}", tries, error, advice)

    def _never_succeeded(self, what: str, tries: int, error: str, advice: str) -> None:
        problem = (
            f"{what} never succeeded in {counted(tries, 'call')}, so it was not tested. "
            f"It last answered {error[:200]!r}{advice}"
        )
        self._emit(GapEvent("mcp", problem, "tool_never_succeeded"))

    def _ask(self, request: Request) -> _Steps[ToolResult]:
        """The request is recorded as a call to a tool with the method's name, and gets that tool's allowances."""
        method, params = request
        self._stage, number = f"a request for {method}", self._next_id()
        self._emit(ToolAsked(str(number), method, params, asked_by="scenario"))
        result = content_result((yield stdio.request(number, method, params)))
        self._emit(ToolAnswered(str(number), self._blobs.put(result.text.encode()), result.failed))
        return result

    def _call(self, tool: Tool, arguments: Json) -> _Steps[ToolResult]:
        if isinstance(tool, OfferedPrompt | OfferedTemplate):
            results = []
            for request in tool.requests(arguments):
                results.append((yield from self._ask(request)))
            return next(filter(has_succeeded, results), results[0])
        self._stage, number = f"the call to {tool.name}", self._next_id()
        self._emit(ToolAsked(str(number), tool.name, arguments, asked_by="scenario"))
        response = yield stdio.call_tool(number, tool.name, arguments, as_task=requires_task(tool))
        task = started_task(response)
        result = tool_result(response) if task is None else (yield from self._await_task(task))
        if result is None:
            raise Unreadable("it asked for more input")
        self._emit(ToolAnswered(str(number), self._blobs.put(result.text.encode()), result.failed))
        return result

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

    def _list_all(self, greeting: Mapping[str, Json]) -> _Steps[tuple[list[Tool], Offers]]:
        capabilities = convert(greeting.get("capabilities") or {}, dict[str, Json])
        advertised = [(method, key) for name, method, key in LISTS if capabilities.get(name) is not None]
        self._stage = "listing its tools"
        pages = yield from self._pages("tools/list", stdio.initialized(), may_lack=bool(advertised))
        tools = [tool for page in pages for tool in listed_tools(page)[0]]
        lists: dict[str, list[Json]] = {}
        for method, key in advertised:
            self._stage = f"a request for {method}"
            for page in (yield from self._pages(method, b"", may_lack=True)):
                if items := convert(page.result.get(key) or [], list[Json]):
                    lists.setdefault(key, []).extend(items)
        rest = {key: greeting[key] for key in ("instructions", "serverInfo") if key in greeting} | lists
        listing = msgspec.json.encode([tool.definition for tool in tools])
        self._emit(Toolset(self._blobs.put(listing), self._blobs.put(msgspec.json.encode(rest))))
        self._stage = "listing what it offers"
        return tools, Offers.read(capabilities, lists)

    def _pages(self, method: str, opening: bytes, *, may_lack: bool) -> _Steps[list[RpcResponse]]:
        """Many servers advertise a capability and lack some of its lists. With `may_lack`, such a list is empty."""
        pages: list[RpcResponse] = []
        params: dict[str, Json] = {}
        for _ in range(_MAX_PAGES):
            response = yield opening + stdio.request(self._next_id(), method, params)
            if may_lack and not pages and response.error_code == METHOD_NOT_FOUND:
                return []
            if response.error is not None:
                raise Unreadable(response.error)
            pages.append(response)
            if (cursor := convert(response.result, dict[str, Json]).get("nextCursor")) is None:
                return pages
            opening, params = b"", {"cursor": cursor}
        raise Unreadable(
            f"the list has more than {_MAX_PAGES} pages. Only a page without `nextCursor` is the last"
        )

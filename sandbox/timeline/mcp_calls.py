"""Which of the model's calls each request to an MCP server carries out, and which programs are those servers."""

from collections.abc import Iterable, Sequence
from functools import cache

from sandbox.config.globs import wildcard
from sandbox.policy.actions import ProgramAction
from sandbox.policy.calls import McpCall
from sandbox.policy.processes import Processes
from sandbox.policy.rules import Rules
from sandbox.policy.tool_names import likeness
from sandbox.providers import shell_commands
from sandbox.providers.base import Tool, ToolCall, values_in
from sandbox.providers.json_values import Json
from sandbox.timeline.mcp import McpTraffic
from sandbox.timeline.tool_calls import Calls, RecordedCall


class ToolNames:
    """The model's names for the tools that servers have."""

    def __init__(self, listed: Iterable[Tool], offered: Iterable[Tool], in_rules: Iterable[str]) -> None:
        self._listed = list(listed)
        self._offered = {tool.name: tool for tool in offered} if self._listed else {}
        self._others = list(dict.fromkeys((*self._offered, *in_rules)))
        self.listed_as = cache(self._listed_as)
        self.called_as = cache(self._called_as)

    def _listed_as(self, called: str) -> tuple[str, ...]:
        """The listed tools whose names fit best. If none fits, the one with the description that the model got."""
        scores = {tool.name: likeness(called, tool.name) for tool in self._listed}
        if best := max(scores.values(), default=0):
            return tuple(name for name, score in scores.items() if score == best)
        shown = set(values_in(self._offered[called].definition)) if called in self._offered else set()
        described = {tool.name for tool in self._listed if _description(tool) in shown}
        return tuple(described) if len(described) == 1 else ()

    def fits(self, called: str, served: str) -> bool:
        listed = self.listed_as(called)
        return served in listed or likeness(called, served) > max(
            (likeness(called, n) for n in listed), default=0
        )

    def _called_as(self, served: str) -> tuple[str, ...]:
        """The names for a server's tool among those that the model was offered, or that a rule has."""
        return tuple(
            name for name in self._others if name != served and self.fits(name, served) and _has_prefix(name)
        )


def _description(tool: Tool) -> str:
    text = tool.definition.get("description") if isinstance(tool.definition, dict) else None
    return text.strip() if isinstance(text, str) else ""


def _has_prefix(name: str) -> bool:
    return "__" in name or "mcp" in name.lower()


def _given(arguments: Json) -> Json:
    return {k: v for k, v in arguments.items() if v is not None} if isinstance(arguments, dict) else arguments


def tie_requests(
    calls: Sequence[RecordedCall], requests: Iterable[McpCall], names: ToolNames, home: str
) -> list[RecordedCall]:
    """Gives each request to the call that it carries out. Returns the further calls that this shows.

    Those are the calls that the model's code made, and those that no model asked for.
    """
    further: list[RecordedCall] = []
    carried_out: dict[McpCall, RecordedCall] = {}
    for sent in requests:
        open_calls = [call for call in calls if call.opened <= sent.seq < call.closed and call.opens]
        fitting = [call for call in open_calls if names.fits(call.asked.tool, sent.made.tool)]
        if sent.relays:
            call = carried_out.get(sent.relays)
        elif sent.resent:
            earlier = (c for c in reversed([*further, *fitting]) if c.sent)
            call = next((c for c in earlier if c.sent[0].made.tool == sent.made.tool), None)
        else:
            free = [call for call in fitting if not call.sent]
            call = min(
                free, key=lambda c: _given(c.asked.arguments) != _given(sent.made.arguments), default=None
            )
        if call is None:
            call = _made_by_code(open_calls, sent, names) or _unasked(sent, names, home)
            further.append(call)
        carried_out[sent] = call
        call.sent.append(sent)
        call.aliases += (sent.made.tool,)
    for call in calls:
        if not call.sent and call.asked.run_by == "agent":
            call.served_as = names.listed_as(call.asked.tool) if not call.has_command else ()
            is_mcp = _has_prefix(call.asked.tool + call.asked.namespace)
            call.served_as = tuple(name for name in call.served_as if is_mcp or name == call.asked.tool)
            call.aliases += call.served_as
        if call.asked.namespace.startswith("mcp__"):
            call.aliases += (f"{call.asked.namespace.removesuffix('__')}__{call.asked.tool}",)
    return further


def _made_by_code(open_calls: Iterable[RecordedCall], sent: McpCall, names: ToolNames) -> RecordedCall | None:
    """Codex's model calls tools from JavaScript, and that of smolagents from Python."""
    served = sent.made.tool
    for script in open_calls:
        in_javascript = shell_commands.tools_in_script(script.asked)
        used = in_javascript or [
            name for line in script.lines if line.is_code for name in _functions(line.text)
        ]
        fitting = [name for name in used if names.fits(name, served)]
        if fitting or shell_commands.ANY_TOOL in used:
            asked = ToolCall(
                sent.made.id,
                max(fitting, key=lambda n: likeness(n, served), default=served),
                sent.made.arguments,
            )
            aliases = () if fitting else names.called_as(served)
            return RecordedCall(
                asked, sent.seq, script.home, aliases=aliases, script=script, closed=script.closed
            )
    return None


def _functions(code: str | None) -> list[str]:
    return shell_commands.functions_called(code or "")


def _unasked(sent: McpCall, names: ToolNames, home: str) -> RecordedCall:
    return RecordedCall(
        sent.made,
        sent.seq,
        home,
        "agent",
        process=sent.process,
        piped=sent.piped,
        aliases=names.called_as(sent.made.tool),
        closed=sent.seq,
        reported=sent.result,
    )


def imply_servers(
    programs: Sequence[ProgramAction],
    mcp: McpTraffic,
    calls: Calls,
    names: ToolNames,
    rules: Rules,
    processes: Processes,
) -> None:
    """To allow a tool is to let the agent start the server that has it.

    That covers the image's programs that led to the server, and any program that the tool's own rule allows.
    What those then do is judged as ever.
    """
    for session in mcp.sessions:
        if session.server is None or calls.by_process(session.server):
            continue
        served = {*mcp.tools.get(session.name, ()), *(call.tool for call in session.requests.calls)}
        known = {*served, *(name for tool in served for name in names.called_as(tool))}
        known |= {name for call in calls.all if not served.isdisjoint(call.names) for name in call.names}
        tools = [tool for tool in rules.allowed_tools if any(map(wildcard(tool.name), known))]
        launch = set(processes.lineage(session.server)) - set(processes.lineage(session.requests.writer))
        first_call = next(
            (e.seq for e, line in session.requests.lines if line.request and line.request.calls), None
        )
        for action in programs if tools else ():
            if action.process in launch and action.program.from_image:
                action.implied = True
            elif (first_call is None or action.seq < first_call) and not launch.isdisjoint(
                processes.lineage(action.process)
            ):
                action.implied |= any(tool.scope.allows(action, processes) for tool in tools)

"""Which of the model's calls each request to an MCP server carries out, and which programs are those servers."""

from collections.abc import Iterable, Sequence

from sandbox.config.globs import wildcard
from sandbox.policy.actions import ProgramAction
from sandbox.policy.calls import McpCall
from sandbox.policy.processes import Processes
from sandbox.policy.rules import Rules
from sandbox.policy.served_tools import ToolNames, given_arguments, has_prefix, names_with_namespace
from sandbox.providers.base import ToolCall
from sandbox.timeline.mcp import McpTraffic
from sandbox.timeline.tool_calls import Calls, RecordedCall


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
                free,
                key=lambda c: given_arguments(c.asked.arguments) != given_arguments(sent.made.arguments),
                default=None,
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
            is_mcp = has_prefix(call.asked.tool + call.asked.namespace)
            call.served_as = tuple(name for name in call.served_as if is_mcp or name == call.asked.tool)
            call.aliases += call.served_as
        call.aliases += names_with_namespace(call.asked)
    return further


def _made_by_code(open_calls: Iterable[RecordedCall], sent: McpCall, names: ToolNames) -> RecordedCall | None:
    for script in open_calls:
        if found := names.in_code(script, sent.made.tool):
            name, aliases = found
            asked = ToolCall(sent.made.id, name, sent.made.arguments)
            return RecordedCall(
                asked, sent.seq, script.home, aliases=aliases, script=script, closed=script.closed
            )
    return None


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
